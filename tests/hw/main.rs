//! The tests of the `hw` plugin.

mod transfer;

fn main() -> std::process::ExitCode {
    // `FAILPOINTS=separate-device-memory=return` makes a CPU device copy as a GPU does.
    let _faults = fail::FailScenario::setup();
    let mut suite = gst_hw_tests::Suite::start();
    transfer::add(&mut suite);
    suite.run()
}
