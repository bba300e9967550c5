//! The tests of the `hw` plugin.

mod application;
mod bad_input;
mod cldeinterlace;
mod cltensor;
mod cltonemap;
mod color;
mod devices;
mod foreign;
mod hdrparse;
mod hwnvdec;
mod mapping;
mod outlet;
mod rig;
mod transfer;

fn main() -> std::process::ExitCode {
    // `FAILPOINTS=separate-device-memory=return` makes a CPU device copy as a GPU does.
    let _faults = fail::FailScenario::setup();
    let mut suite = gst_hw_tests::Suite::start();
    devices::add(&mut suite);
    hwnvdec::add(&mut suite);
    transfer::add(&mut suite);
    mapping::add(&mut suite);
    outlet::add(&mut suite);
    application::add(&mut suite);
    foreign::add(&mut suite);
    bad_input::add(&mut suite);
    cltensor::add(&mut suite);
    cltonemap::add(&mut suite);
    color::add(&mut suite);
    cldeinterlace::add(&mut suite);
    hdrparse::add(&mut suite);
    suite.run()
}
