//! The tests of the `mbinfo` and `x264mb` plugins.

mod bad_input;
mod filters;
mod hints;
mod idle;
mod live;
mod meta;
mod stream;
mod stress;
mod x264enc;

fn main() -> std::process::ExitCode {
    let mut suite = gst_hw_tests::Suite::start();
    gstmbinfo::plugin_register_static().expect("the plugin registers");
    gstx264mb::plugin_register_static().expect("the plugin registers");
    bad_input::add(&mut suite);
    filters::add(&mut suite);
    hints::add(&mut suite);
    idle::add(&mut suite);
    live::add(&mut suite);
    meta::add(&mut suite);
    stress::add(&mut suite);
    x264enc::add(&mut suite);
    suite.run()
}
