//! Runs the examples that bring a context of their own.

use std::process::{Command, ExitCode};

use gst_hw_tests::{Suite, run_c_example, stdout};

fn main() -> ExitCode {
    let mut suite = Suite::start();
    suite.test(the_c_program_reads_a_device_frame);
    suite.on_gpu(eight_decoders_on_an_own_context_tear_no_frame);
    suite.run()
}

fn the_c_program_reads_a_device_frame() {
    let printed = run_c_example("read-frame.c", &["OpenCL"], "libgsthw.so");
    assert_eq!(printed, "red 255, green 0, blue 0\n");
}

fn eight_decoders_on_an_own_context_tear_no_frame() {
    let printed = stdout(&mut Command::new(env!("CARGO_BIN_EXE_own-context")));
    assert!(
        printed.ends_with("10000 frames, 0 torn\nthe context still works\n"),
        "{printed}"
    );
}
