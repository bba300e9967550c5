//! The tests of the `mbinfo` and `x264mb` plugins.

mod bad_input;
mod decoders;
mod defaults;
mod filters;
mod hints;
mod idle;
mod keyframes;
mod leaks;
mod live;
mod meta;
mod rates;
mod scene;
mod splicing;
mod stream;
mod stress;
mod x264enc;
mod xdamagesrc;

fn main() -> std::process::ExitCode {
    let mut suite = gst_hw_tests::Suite::start();
    gstmbinfo::plugin_register_static().expect("the plugin registers");
    gstx264mb::plugin_register_static().expect("the plugin registers");
    bad_input::add(&mut suite);
    decoders::add(&mut suite);
    defaults::add(&mut suite);
    filters::add(&mut suite);
    hints::add(&mut suite);
    idle::add(&mut suite);
    keyframes::add(&mut suite);
    leaks::add(&mut suite);
    live::add(&mut suite);
    meta::add(&mut suite);
    rates::add(&mut suite);
    splicing::add(&mut suite);
    stress::add(&mut suite);
    x264enc::add(&mut suite);
    xdamagesrc::add(&mut suite);
    suite.run()
}
