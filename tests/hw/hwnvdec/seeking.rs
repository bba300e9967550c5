//! Seeks, loops and trick modes.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use gst::prelude::*;
use gst::{ClockTime, SeekFlags, SeekType};
use gst_hw_tests::{Pipeline, TIMEOUT, rounds};

use super::clips::generated;
use super::frames::{Frame, assert_same, reference};
use super::{Decoding, ENGINES, decoding, reading, samples};

const FRAME: ClockTime = ClockTime::from_mseconds(40);

pub fn add(suite: &mut Decoding) {
    suite.on_gpu(the_first_frame_after_a_random_seek_is_the_right_one);
    suite.on_gpu(a_segment_loops_with_every_frame);
    suite.on_gpu(key_unit_trick_mode_gives_the_keyframes);
    suite.on_gpu(reverse_playback_gives_every_frame_backwards);
}

fn paused(pipeline: Pipeline) -> Pipeline {
    pipeline.set_state(gst::State::Paused).unwrap();
    pipeline.state(TIMEOUT).0.unwrap();
    pipeline
}

/// The stream time of the first buffer that reached the decoder after the latest seek.
fn watch_landing(pipeline: &Pipeline) -> Arc<Mutex<Option<ClockTime>>> {
    let landing = Arc::new(Mutex::new(None));
    let (noted, pad) = (
        landing.clone(),
        pipeline.element("dec").static_pad("sink").unwrap(),
    );
    pad.add_probe(gst::PadProbeType::DATA_DOWNSTREAM, move |pad, info| {
        let mut noted = noted.lock().unwrap();
        if info
            .event()
            .is_some_and(|event| event.type_() == gst::EventType::Segment)
        {
            *noted = None;
        } else if let (None, Some(buffer)) = (*noted, info.buffer()) {
            let event = pad.sticky_event::<gst::event::Segment>(0).unwrap();
            let segment = event.segment().downcast_ref::<ClockTime>().unwrap();
            *noted = segment
                .to_stream_time_full(buffer.pts())
                .and_then(gst::Signed::positive);
        }
        gst::PadProbeReturn::Ok
    });
    landing
}

fn the_first_frame_after_a_random_seek_is_the_right_one() {
    for (name, group) in [
        ("closed.h264.mp4", 20),
        ("open.h264.mkv", 20),
        ("open.h265.mp4", 20),
        ("open.h265.mkv", 21),
    ] {
        let expected = reference(&generated(name));
        for engines in ENGINES {
            let (rng, pipeline) = (
                &mut Rng::with_seed(group),
                paused(decoding(&generated(name), engines)),
            );
            let landing = watch_landing(&pipeline);
            pipeline.play();
            for _ in 0..rounds(100) {
                let (target, accurate) = (rng.u64(..140), rng.bool());
                let how = if accurate {
                    SeekFlags::ACCURATE
                } else {
                    SeekFlags::KEY_UNIT | SeekFlags::SNAP_BEFORE
                };
                pipeline
                    .seek_simple(SeekFlags::FLUSH | how, FRAME * target + FRAME / 2)
                    .unwrap();

                let found: Vec<_> = (0..rng.u8(1..8))
                    .map(|_| Frame::of(&pipeline.pull("sink").unwrap()))
                    .collect();
                let first = found[0].index_in(&expected).expect("a frame of the clip") as u64;
                let what = format!("{name}, {engines}: seek to {target}, accurate: {accurate}");
                // qtdemux sends a seek to a leading picture on to the keyframe after it.
                let landing = landing.lock().unwrap().unwrap() / FRAME;
                let right = if accurate {
                    target
                } else {
                    target / group * group
                };
                assert!(landing <= right || name == "open.h265.mp4", "{what}");
                assert_eq!(first, right.max(landing), "{what}");
                assert_same(&what, &found, &expected[first as usize..][..found.len()]);
            }
        }
    }
}

fn a_segment_loops_with_every_frame() {
    let clip = generated("open.h265.mp4");
    let expected = &reference(&clip)[25..90];
    for engines in ENGINES {
        let rest = format!("qtdemux ! hwnvdec {engines} ! appsink name=sink sync=false");
        let pipeline = paused(reading(&clip, &rest));
        let mut flags = SeekFlags::FLUSH | SeekFlags::SEGMENT | SeekFlags::ACCURATE;
        for _ in 0..3 {
            pipeline
                .seek(
                    1.0,
                    flags,
                    SeekType::Set,
                    FRAME * 25,
                    SeekType::Set,
                    FRAME * 90,
                )
                .unwrap();
            pipeline.play();
            pipeline
                .bus()
                .unwrap()
                .timed_pop_filtered(TIMEOUT, &[gst::MessageType::SegmentDone])
                .unwrap();
            flags.remove(SeekFlags::FLUSH);
        }
        for _ in 0..3 {
            let found: Vec<_> = expected
                .iter()
                .map(|_| Frame::of(&pipeline.pull("sink").unwrap()))
                .collect();
            assert_same(engines, &found, expected);
        }
    }
}

fn key_unit_trick_mode_gives_the_keyframes() {
    for name in ["open.h265.mp4", "open.h264.mkv"] {
        let expected: Vec<_> = reference(&generated(name))
            .into_iter()
            .step_by(20)
            .collect();
        let pipeline = paused(decoding(&generated(name), ""));
        let flags = SeekFlags::FLUSH | SeekFlags::TRICKMODE | SeekFlags::TRICKMODE_KEY_UNITS;
        pipeline
            .seek(
                4.0,
                flags,
                SeekType::Set,
                ClockTime::ZERO,
                SeekType::None,
                ClockTime::ZERO,
            )
            .unwrap();
        let found: Vec<_> = samples(&pipeline).map(|s| Frame::of(&s)).collect();
        assert_same(name, &found, &expected);
    }
}

fn reverse_playback_gives_every_frame_backwards() {
    let clip = generated("closed.h264.mp4");
    let expected: Vec<_> = reference(&clip).into_iter().take(100).rev().collect();
    let pipeline = paused(decoding(&clip, ""));
    let flags = SeekFlags::FLUSH | SeekFlags::ACCURATE;
    pipeline
        .seek(
            -1.0,
            flags,
            SeekType::Set,
            ClockTime::ZERO,
            SeekType::Set,
            FRAME * 100,
        )
        .unwrap();
    let found: Vec<_> = samples(&pipeline).map(|s| Frame::of(&s)).collect();
    assert_same("reverse", &found, &expected);
}
