//! Live streams.

use gst::prelude::*;
use gst_check::Harness;

use super::clips::generated;
use super::fields::{Coding, synthesize};
use super::frames::{Frame, assert_same, reference};
use super::{Decoding, parsed};

pub fn add(suite: &mut Decoding) {
    suite.on_gpu(without_b_frames_each_frame_comes_out_before_the_next_goes_in);
    suite.on_gpu(with_b_frames_the_latency_is_the_delay);
    suite.on_gpu(a_picture_is_whole_when_it_comes_out);
    suite.on_gpu(frames_of_any_size_go_straight_to_system_memory);
    suite.on_gpu(stalling_or_restarting_one_stream_costs_the_others_no_frame);
}

/// A harness is live unless told otherwise.
fn harness(caps: &gst::Caps) -> Harness {
    gst_hw_tests::harness("hwnvdec", caps)
}

fn pull(harness: &mut Harness) -> Frame {
    let buffer = harness.pull().expect("a frame");
    let caps = harness.sinkpad().unwrap().current_caps().unwrap();
    let segment = gst::FormattedSegment::<gst::ClockTime>::new();
    Frame::of(
        &gst::Sample::builder()
            .buffer(&buffer)
            .caps(&caps)
            .segment(&segment)
            .build(),
    )
}

fn without_b_frames_each_frame_comes_out_before_the_next_goes_in() {
    let names = [
        "instant.h264.mkv",
        "instant.h265.mkv",
        "instant.mpeg4.mkv",
        "repeats.vp9.webm",
    ];
    let mut streams = names
        .map(|name| parsed(&generated(name), "parsebin"))
        .to_vec();
    // Like many cameras, this one does not say that it has no B-frames.
    let camera = synthesize(Coding::Frames, 12);
    streams.push((camera.caps, camera.buffers));
    for (caps, buffers) in streams {
        let mut harness = harness(&caps);
        for buffer in buffers {
            harness.push(buffer.clone()).unwrap();
            assert_eq!(
                harness.pull().expect("a frame").pts(),
                buffer.pts(),
                "{caps}"
            );
        }
        assert_eq!(
            harness.query_latency(),
            Some(gst::ClockTime::ZERO),
            "{caps}"
        );
    }
}

/// A live picture is copied straight after it is decoded, so a missing wait shows here first.
fn a_picture_is_whole_when_it_comes_out() {
    for (name, parser) in [
        ("420.mjpeg", "jpegparse"),
        ("large.mjpeg", "jpegparse"),
        ("instant.h264.mkv", "parsebin"),
        ("instant.h265.mkv", "parsebin"),
        ("instant.mpeg4.mkv", "parsebin"),
        ("open.mpeg2.ts", "parsebin"),
        ("hidden.vp8.webm", "parsebin"),
        ("repeats.vp9.webm", "parsebin"),
    ] {
        let (caps, buffers) = parsed(&generated(name), parser);
        let mut harness = harness(&caps);
        for buffer in buffers {
            harness.push(buffer).unwrap();
        }
        harness.push_event(gst::event::Eos::new());
        for (number, expected) in reference(&generated(name)).iter().enumerate() {
            let psnr = pull(&mut harness).psnr(expected);
            assert!(psnr > 45.0, "frame {number} of {name} has {psnr} dB");
        }
    }
}

fn with_b_frames_the_latency_is_the_delay() {
    for name in ["closed.h264.mp4", "open.h265.mp4"] {
        let (caps, buffers) = parsed(&generated(name), "parsebin");
        let (mut harness, mut found) = (harness(&caps), Vec::new());
        for (index, buffer) in buffers.into_iter().enumerate() {
            harness.push(buffer).unwrap();
            if index >= 2 {
                found.push(pull(&mut harness));
                assert_eq!(
                    harness.query_latency(),
                    Some(gst::ClockTime::from_mseconds(80)),
                    "{name}"
                );
            }
        }
        assert_same(name, &found, &reference(&generated(name))[..148]);
    }
}

fn frames_of_any_size_go_straight_to_system_memory() {
    let clip = generated("odd.vp9.webm");
    let (caps, buffers) = parsed(&clip, "parsebin");
    let mut harness = harness(&caps);
    let decode = |buffer| {
        harness.push(buffer).unwrap();
        pull(&mut harness)
    };
    let found: Vec<_> = buffers.into_iter().map(decode).collect();
    assert_same("odd size", &found, &reference(&clip));

    // Only the first frame, decoded before downstream was asked, has been in a frame on the GPU.
    let decoder = harness.find_element("hwnvdec").unwrap();
    let bytes = |route| gst_hw_tests::stat(&decoder, &format!("bytes-{route}"));
    assert_eq!(bytes("downloaded"), 50 * bytes("copied-on-device"));
    assert_eq!(bytes("copied-on-host"), 0);
}

fn stalling_or_restarting_one_stream_costs_the_others_no_frame() {
    let clip = generated("instant.h264.mkv");
    let ((caps, buffers), expected) = (parsed(&clip, "parsebin"), reference(&clip));
    let steady: Vec<_> = (0..30).map(|number| format!("steady{number}")).collect();
    let names = || {
        steady
            .iter()
            .map(String::as_str)
            .chain(["stalled", "restarted"])
    };
    let branch = |name| {
        format!(
            "appsrc name={name} is-live=true format=time ! hwnvdec name={name}-dec ! appsink name={name}-sink sync=false async=false max-buffers=1 "
        )
    };
    let pipeline = gst_hw_tests::Pipeline::new(&names().map(branch).collect::<String>());
    let source = |name| pipeline.get::<gst_app::AppSrc>(name);
    for name in names() {
        source(name).set_caps(Some(&caps));
    }
    pipeline.play();
    for (index, buffer) in buffers.iter().enumerate() {
        if index % 10 == 5 {
            let branch =
                ["restarted-sink", "restarted-dec", "restarted"].map(|name| pipeline.element(name));
            for element in &branch {
                element.set_state(gst::State::Null).unwrap();
            }
            branch
                .iter()
                .for_each(|element| element.sync_state_with_parent().unwrap());
            source("restarted").set_caps(Some(&caps));
            source("restarted").push_buffer(buffers[0].clone()).unwrap();
            assert!(Frame::of(&pipeline.pull("restarted-sink").unwrap()).is(&expected[0]));
        }
        source("stalled").push_buffer(buffer.clone()).unwrap();
        for name in &steady {
            source(name).push_buffer(buffer.clone()).unwrap();
        }
        for name in &steady {
            let frame = Frame::of(&pipeline.pull(&format!("{name}-sink")).unwrap());
            assert!(frame.is(&expected[index]), "frame {index} of {name}");
        }
    }
}
