use std::process::Command;

/// Whether the command succeeded, and what it printed.
fn report(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_gst-hw-check"))
}

#[test]
fn each_device_gets_its_check_its_routes_and_its_speed() {
    let (succeeded, text) = report(&mut command());
    assert!(succeeded, "{text}");
    let devices = text.matches("\nopencl:").count();
    for label in [
        "Test picture",
        "From system memory",
        "To system memory",
        "frames a second",
    ] {
        assert!(
            devices > 0 && text.matches(label).count() == devices,
            "{text}"
        );
    }
    let last_route = text.lines().rfind(|line| line.contains("To system memory"));
    assert!(
        last_route.unwrap().ends_with("no copy"),
        "the CPU's needs none: {text}"
    );
}

#[test]
fn what_is_missing_is_named() {
    let (succeeded, text) = report(command().args(["--device", "opencl:99"]));
    assert!(!succeeded && text.contains("opencl:99 not found"), "{text}");
    let (succeeded, text) = report(command().env("OCL_ICD_VENDORS", "/nonexistent"));
    assert!(
        !succeeded && text.contains("no driver lists a device"),
        "{text}"
    );
}

#[test]
fn with_a_read_only_home_the_cpu_is_still_listed() {
    let mut command = command();
    command.args(["--device", "opencl:99"]).env_clear();
    command.envs([("HOME", "/proc"), ("GST_PLUGIN_SYSTEM_PATH", "")]);
    let (_, text) = report(command.env("TMPDIR", env!("CARGO_TARGET_TMPDIR")));
    assert!(
        text.contains("present: ") && text.contains("opencl:0 ("),
        "{text}"
    );
}
