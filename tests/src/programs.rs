//! Runs the example programs.

use std::path::Path;
use std::process::Command;

/// What a command prints. It must succeed.
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Compiles a file of `examples/c` against `packages`, and runs it with the library `plugin`.
pub fn run_c_example(name: &str, packages: &[&str], plugin: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("example");
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../examples/c")
        .join(name);
    let usual = [
        "--cflags",
        "--libs",
        "gstreamer-app-1.0",
        "gstreamer-video-1.0",
    ];
    let flags = stdout(Command::new("pkg-config").args(usual).args(packages));
    let mut compiler = Command::new("cc");
    compiler
        .args(["-Wall", "-Wextra", "-Werror", "-o"])
        .arg(&program);
    stdout(compiler.arg(source).args(flags.split_whitespace()));

    // Cargo builds the plugins beside the test program.
    let plugin = std::env::current_exe().unwrap().with_file_name(plugin);
    stdout(Command::new(program).arg("--gst-plugin-load").arg(plugin))
}
