//! Objects, memory, threads and descriptors stay flat, in a process that runs nothing else.

use std::process::Command;

use gst::prelude::*;
use gst_hw_desktop::Desktop;
use gst_hw_tests::{Pipeline, Suite, Usage, rounds, stdout};

pub fn add(suite: &mut Suite) {
    suite.test(capturing_and_encoding_leak_nothing);
}

fn capturing_and_encoding_leak_nothing() {
    let is_leak_tracer = |tracer: &gst::Tracer| tracer.type_().name() == "GstLeaksTracer";
    let Some(tracer) = gst::active_tracers().into_iter().find(is_leak_tracer) else {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone.env(
            "GST_TRACERS",
            "leaks(check-refs=false,log-leaks-on-deinit=false)",
        );
        // With an arena for each thread, what stays resident varies by several MiB.
        alone.env("MALLOC_ARENA_MAX", "1");
        let printed = stdout(alone.arg("capturing_and_encoding_leak_nothing"));
        return assert!(printed.contains("1 passed"), "{printed}");
    };
    let desktop = Desktop::start(640, 480).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut usage_after = |runs: u64, frames: u32| {
        (0..runs).for_each(|_| run(&desktop, frames, &mut rng));
        // GStreamer's pool threads let go of a pipeline a moment after it has stopped.
        std::thread::sleep(std::time::Duration::from_millis(300));
        Usage::now()
    };
    let before = usage_after(3, 20);
    for (runs, frames) in [(rounds(20), 20), (1, 50 * rounds(20) as u32)] {
        let now = usage_after(runs, frames);
        let is_flat = now.resident_mib <= before.resident_mib + 8
            && now.threads <= before.threads + 2
            && now.descriptors <= before.descriptors;
        assert!(is_flat, "from {before}\nto {now}");
    }

    tracer.emit_by_name::<()>("activity-start-tracking", &[]);
    usage_after(1, 60);
    let report: gst::Structure = tracer.emit_by_name("activity-get-checkpoint", &[]);
    let [made, freed] = ["objects-created-list", "objects-removed-list"]
        .map(|list| report.get::<gst::List>(list).unwrap().len());
    assert!(
        made > 0 && freed == made,
        "{freed} of {made} objects were freed"
    );
}

/// Captures a busy screen whose size changes now and then, and checks that a run stays flat too.
fn run(desktop: &Desktop, frames: u32, rng: &mut fastrand::Rng) {
    let pipeline = Pipeline::new(
        "xdamagesrc name=src ! video/x-raw,framerate=500/1 ! queue max-size-buffers=4 \
         ! x264mbenc key-int-max=200 ! appsink name=sink max-buffers=1 sync=false",
    );
    pipeline
        .element("src")
        .set_property("display-name", &desktop.name);
    pipeline.play();
    let mut early = None;
    for frame in 0..frames {
        let (x, y) = (rng.i16(0..640), rng.i16(0..480));
        desktop.fill((x, y, 12, 12), rng.u32(..1 << 24)).unwrap();
        if frame % 50 == 10 {
            desktop.resize(rng.u16(600..=640), 480).unwrap();
        }
        pipeline.pull("sink").unwrap();
        if frame == 100 {
            early = Some(Usage::now());
        }
    }
    if let Some(early) = early {
        let late = Usage::now();
        assert!(
            late.resident_mib <= early.resident_mib + 16,
            "from {early}\nto {late}"
        );
    }
}
