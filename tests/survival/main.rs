//! Faults, random abuse and long runs. These watch the whole process, so they run one at a time.

mod chains;
mod compressed;
mod faults;
mod neighbours;
mod resources;
mod sharing;
mod short_files;
mod stress;

fn main() -> std::process::ExitCode {
    let _faults = fail::FailScenario::setup();
    // SAFETY: the process has one thread.
    unsafe {
        std::env::set_var(
            "GST_TRACERS",
            "leaks(check-refs=false,log-leaks-on-deinit=false)",
        )
    };
    let mut suite = gst_hw_tests::Suite::start();
    faults::add(&mut suite);
    stress::add(&mut suite);
    compressed::add(&mut suite);
    neighbours::add(&mut suite);
    sharing::add(&mut suite);
    resources::add(&mut suite);
    short_files::add(&mut suite);
    suite.run_in_turn()
}
