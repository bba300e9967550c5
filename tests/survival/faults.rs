//! Makes each driver call fail in turn.

use gst::prelude::*;
use gst_hw_tests::{Suite, TIMEOUT, TestDevice};

use crate::{chains, resources};

pub fn add(suite: &mut Suite) {
    suite.on_each_device(a_failed_driver_call_is_one_error_and_never_a_wrong_frame);
}

struct Outcome {
    /// `None` for a frame that refuses to be read.
    frames: Vec<Option<Vec<u8>>>,
    our_errors: Vec<String>,
    any_error: bool,
}

/// Plays `chain`, with the driver call of this number failing.
fn play(chain: &str, failing: Option<usize>) -> (Outcome, bool) {
    let pipeline = chains::build(chain, "appsink name=out sync=false wait-on-eos=false");
    if let Some(failing) = failing {
        fail::cfg("driver-call", &format!("{failing}*off->1*return->off")).unwrap();
    }
    let (sink, bus) = (
        pipeline.get::<gst_app::AppSink>("out"),
        pipeline.bus().unwrap(),
    );
    let _ = pipeline.set_state(gst::State::Playing);
    let first = bus.timed_pop_filtered(TIMEOUT, &[gst::MessageType::Eos, gst::MessageType::Error]);
    let first = first.unwrap_or_else(|| panic!("call {failing:?} hangs {chain}"));
    let samples = std::iter::from_fn(|| sink.try_pull_sample(gst::ClockTime::ZERO));
    let read = |sample: gst::Sample| {
        // Only this map may be the one that fails: it keeps the pixels for the next.
        let is_readable = sample.buffer().unwrap().map_readable().is_ok();
        is_readable.then(|| chains::contents(&sample))
    };
    let frames = samples.map(read).collect();
    pipeline.set_auto_flush_bus(false);
    pipeline.set_state(gst::State::Null).unwrap();

    let messages: Vec<_> = [first].into_iter().chain(bus.iter()).collect();
    let errors = messages.iter().filter_map(|message| match message.view() {
        gst::MessageView::Error(error) => Some(error),
        _ => None,
    });
    let is_ours = |error: &&gst::message::Error| {
        ["GstHw", "GstCl"]
            .iter()
            .any(|p| error.src().unwrap().type_().name().starts_with(p))
    };
    let outcome = Outcome {
        frames,
        any_error: errors.clone().count() > 0,
        our_errors: errors
            .filter(is_ours)
            .map(|error| error.error().to_string())
            .collect(),
    };
    // The fault is spent if it no longer strikes within as many calls as it was to wait.
    let struck = failing.is_some_and(|calls| {
        (0..=calls).all(|_| gst_hw_device::error::fault_point("probe").is_ok())
    });
    fail::remove("driver-call");
    (outcome, struck)
}

fn a_failed_driver_call_is_one_error_and_never_a_wrong_frame(device: &TestDevice) {
    for chain in chains::whole(device, 3) {
        let (
            Outcome {
                frames: expected,
                our_errors,
                ..
            },
            _,
        ) = play(&chain, None);
        assert!(
            expected.iter().flatten().count() >= 2,
            "{chain}: {our_errors:?}"
        );
        resources::assert_no_leak(&chain, || {
            for call in 0.. {
                let (
                    Outcome {
                        frames,
                        our_errors,
                        any_error,
                    },
                    struck,
                ) = play(&chain, Some(call));
                let case = format!("call {call} of {chain}: {our_errors:?}");
                assert!(
                    frames
                        .iter()
                        .zip(&expected)
                        .all(|(got, expected)| got.is_none() || got == expected),
                    "{case}"
                );
                assert!(our_errors.len() <= 1, "{case}");
                assert!(
                    any_error || frames.len() == expected.len(),
                    "a frame was lost silently: {case}"
                );
                if !struck {
                    assert!(!any_error && frames == expected, "{case}");
                    break;
                }
            }
        });
    }
}
