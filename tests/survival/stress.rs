//! Random state changes, flushes, seeks, renegotiations, relinking and early ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fastrand::Rng;
use gst::prelude::*;
use gst_hw_tests::{Pipeline, Suite, TIMEOUT, TestDevice, rounds};

use crate::chains::{self, HDR};

pub fn add(suite: &mut Suite) {
    suite.on_each_device(no_sequence_of_steps_hangs_or_fails);
}

/// The sink blocks after two frames, and the steps rarely read it: most meet a blocked downstream.
pub const SINK: &str =
    "identity name=last ! appsink name=out sync=false async=false max-buffers=2 wait-on-eos=false";

/// `HW_TEST_ROUNDS` is the number of steps for each chain.
fn no_sequence_of_steps_hangs_or_fails(device: &TestDevice) {
    for (seed, chain) in (0..).zip(chains::raw(device)) {
        let source = format!(
            "videotestsrc name=in pattern=snow ! capsfilter name=size caps-change-mode=delayed caps={HDR},width=64,height=48"
        );
        survive(
            chains::build(&format!("{source} ! {chain}"), SINK),
            &chain,
            seed,
        );
    }
}

/// `pipeline` has a source named `in` and ends in [`SINK`]. It may have a capsfilter named `size`.
pub fn survive(pipeline: Pipeline, chain: &str, seed: u64) {
    let ends_early = end_on_demand(&pipeline);
    let (progress, watched) = mpsc::channel();
    let steps = std::thread::spawn(move || {
        let (rng, mut kept) = (&mut Rng::with_seed(seed), Vec::new());
        for number in 0..rounds(600) {
            let choice = rng.u8(..12);
            progress.send((number, choice)).unwrap();
            step(&pipeline, choice, rng, &mut kept, &ends_early);
            if let Some(error) = pipeline
                .bus()
                .unwrap()
                .pop_filtered(&[gst::MessageType::Error])
            {
                // Any decoder says so when its stream ends before the first keyframe.
                let is_fair = format!("{error:?}").contains("no valid frames found");
                assert!(
                    is_fair || pipeline.is_race_with_stop(&error, "in"),
                    "step {number}: {error:?}"
                );
            }
        }
        pipeline.set_state(gst::State::Null).unwrap();
        ends_early.store(false, Relaxed);
        pipeline.play();
        assert!(pipeline.pull("out").is_some(), "the pipeline still works");
        drop(pipeline);
        assert!(
            kept.iter()
                .all(|(sample, picture)| chains::contents(sample) == *picture),
            "a kept frame changed"
        );
    });
    let mut last = None;
    loop {
        match watched.recv_timeout(TIMEOUT.into()) {
            Ok(step) => last = Some(step),
            Err(mpsc::RecvTimeoutError::Disconnected) => break,
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("{chain} hangs in step {last:?}"),
        }
    }
    assert!(steps.join().is_ok(), "{chain}");
}

/// Setting the flag ends the stream at its next buffer. An event to the source would do the same,
/// but 1.22 aborts if a seek follows that at once.
fn end_on_demand(pipeline: &Pipeline) -> Arc<AtomicBool> {
    let flag = Arc::<AtomicBool>::default();
    let (source, is_set) = (
        pipeline.element("in").static_pad("src").unwrap(),
        flag.clone(),
    );
    source.add_probe(gst::PadProbeType::BUFFER, move |_, probe| {
        if !is_set.swap(false, Relaxed) {
            return gst::PadProbeReturn::Ok;
        }
        probe.flow_res = Err(gst::FlowError::Eos);
        gst::PadProbeReturn::Handled
    });
    flag
}

fn step(
    pipeline: &Pipeline,
    choice: u8,
    rng: &mut Rng,
    kept: &mut Vec<(gst::Sample, Vec<u8>)>,
    ends_early: &AtomicBool,
) {
    use gst::State::{Null, Paused, Playing, Ready};
    let sink: gst_app::AppSink = pipeline.get("out");
    match choice {
        0 => drop(pipeline.set_state([Null, Ready, Paused][rng.usize(..3)])),
        1..=3 => {
            // Starting the sink takes a lock that a blocked push holds.
            sink.set_drop(true);
            let _ = pipeline.set_state(Playing);
            sink.set_drop(false);
        }
        4 => drop(pipeline.seek_simple(
            gst::SeekFlags::FLUSH,
            gst::ClockTime::from_seconds(rng.u64(..100)),
        )),
        5 => {
            let caps = format!("{HDR},width={},height={}", rng.u32(1..200), rng.u32(1..100));
            if let Some(filter) = pipeline.by_name("size") {
                // From the streaming thread, as a change amid a negotiation fails in any pipeline.
                let pad = filter.static_pad("src").unwrap();
                pad.add_probe(gst::PadProbeType::BUFFER, move |pad, _| {
                    let caps: gst::Caps = caps.parse().unwrap();
                    pad.parent_element().unwrap().set_property("caps", caps);
                    gst::PadProbeReturn::Remove
                });
            }
        }
        6 => drop(
            sink.static_pad("sink")
                .unwrap()
                .push_event(gst::event::Reconfigure::new()),
        ),
        7 => {
            let pad = pipeline.element("last").static_pad("src").unwrap();
            pad.add_probe(gst::PadProbeType::IDLE, |pad, _| {
                if let Some(peer) = pad.peer().filter(|peer| pad.unlink(peer).is_ok()) {
                    pad.link_full(&peer, gst::PadLinkCheck::empty()).unwrap();
                }
                gst::PadProbeReturn::Remove
            });
        }
        8 => ends_early.store(true, Relaxed),
        9 => std::thread::sleep(Duration::from_micros(rng.u64(..2000))),
        _ => {
            for sample in (0..rng.u8(1..6))
                .map_while(|_| sink.try_pull_sample(gst::ClockTime::from_mseconds(2)))
            {
                // A flush can cost appsink the caps that it had queued.
                let fields = sample.caps().and_then(|caps| caps.structure(0));
                if fields.is_none_or(|fields| {
                    !["video/x-raw", "other/tensors"].contains(&fields.name().as_str())
                }) {
                    continue;
                }
                let picture = chains::contents(&sample);
                // In 1.22, appsink cannot restart while its own sample is held.
                kept.push((sample.copy(), picture));
            }
            kept.drain(..kept.len().saturating_sub(30));
        }
    }
}
