//! Memory, threads, descriptors and GStreamer's objects stay flat.

use std::collections::BTreeMap;
use std::time::Instant;

use gst::prelude::*;
use gst_hw_tests::{Suite, TestDevice, Usage, rounds};

use crate::chains;

pub fn add(suite: &mut Suite) {
    suite.on_each_device(starting_and_stopping_leaks_nothing);
    suite.on_each_device(a_long_run_holds_no_more_than_a_short_one);
}

/// GStreamer's pool threads let go of a stopped pipeline's objects a moment after it has stopped.
pub fn let_threads_settle() {
    std::thread::sleep(std::time::Duration::from_millis(300));
}

/// Runs `work` under the leak tracer, which must see every object that it makes freed.
pub fn assert_no_leak(case: &str, work: impl FnOnce()) {
    // The bindings make an allocator on first use, and keep it.
    gst::Memory::from_slice([0]);
    let tracers = gst::active_tracers();
    let tracer = tracers
        .iter()
        .find(|tracer| tracer.type_().name() == "GstLeaksTracer")
        .unwrap();
    tracer.emit_by_name::<()>("activity-start-tracking", &[]);
    work();
    let_threads_settle();
    let report: gst::Structure = tracer.emit_by_name("activity-get-checkpoint", &[]);
    tracer.emit_by_name::<()>("activity-stop-tracking", &[]);

    let mut alive = BTreeMap::<String, i64>::new();
    for (list, change) in [("objects-created-list", 1), ("objects-removed-list", -1)] {
        for entry in report.get::<gst::List>(list).unwrap().iter() {
            let entry = entry.get::<gst::Structure>().unwrap();
            *alive.entry(entry.get("type-name").unwrap()).or_default() += change;
        }
    }
    assert!(!alive.is_empty(), "the tracer saw nothing");
    alive.retain(|_, count| *count > 0);
    assert!(alive.is_empty(), "{case} leaks {alive:?}");
}

/// Allocators keep a little, and GLib's thread pool a few threads.
pub fn assert_flat(before: Usage, after: Usage, chain: &str) {
    let is_flat = after.resident_mib <= before.resident_mib + 8
        && after.gpu_mib <= before.gpu_mib + 16
        && after.threads <= before.threads + 2
        && after.descriptors <= before.descriptors;
    assert!(is_flat, "{chain}\nfrom {before}\nto {after}");
    println!("{chain}\n  from {before}\n  to   {after}");
}

fn starting_and_stopping_leaks_nothing(device: &TestDevice) {
    let all = chains::longest(device, 3);
    let cycle = || chains::build(&all, "fakesink").run().unwrap();
    (0..20).for_each(|_| cycle());
    let_threads_settle();
    let before = Usage::now();
    let (cycles, start) = (rounds(50), Instant::now());
    (0..cycles).for_each(|_| cycle());
    let took = start.elapsed();
    let_threads_settle();
    assert_flat(before, Usage::now(), &all);
    println!("  {cycles} cycles in {took:.1?}");
    assert_no_leak(&all, cycle);
}

/// `HW_TEST_ROUNDS=500` gives 100,000 frames.
fn a_long_run_holds_no_more_than_a_short_one(device: &TestDevice) {
    let frames = 200 * rounds(10);
    let longest = chains::longest(device, 2 * frames);
    let pipeline = chains::build(&longest, "appsink name=out sync=false max-buffers=2");
    let pull = |count| assert!((0..count).all(|_| pipeline.pull("out").is_some()));
    pipeline.play();
    pull(frames / 10);
    let before = Usage::now();
    let quarters = [(); 4].map(|()| {
        let start = Instant::now();
        pull(frames / 4);
        start.elapsed()
    });
    assert_flat(before, Usage::now(), &longest);
    println!("  {frames} frames, by quarters in {quarters:.2?}");
}
