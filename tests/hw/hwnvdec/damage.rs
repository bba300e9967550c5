//! Damaged streams.

use std::path::Path;

use fastrand::Rng;
use gst::prelude::*;
use gst_hw_tests::{Pipeline, rounds};

use super::clips::{generated, real};
use super::frames::{Frame, assert_same, reference};
use super::{Decoding, ENGINES, parsed, replaying, samples};

pub fn add(suite: &mut Decoding) {
    suite.on_real_clips(corrupted_real_streams_end_in_frames_or_an_error);
    suite.on_gpu(decoding_resumes_exactly_at_the_keyframe_after_damage);
    suite.on_gpu(damage_counts_towards_max_errors);
}

fn edited(buffer: &gst::Buffer, edit: impl FnOnce(&mut Vec<u8>)) -> gst::Buffer {
    let mut bytes = buffer.map_readable().unwrap().to_vec();
    edit(&mut bytes);
    let mut edited = gst::Buffer::from_mut_slice(bytes);
    buffer
        .copy_into(edited.make_mut(), gst::BUFFER_COPY_METADATA, ..)
        .unwrap();
    edited
}

fn corrupt(rng: &mut Rng, buffers: &mut Vec<gst::Buffer>) {
    for _ in 0..rng.usize(1..8) {
        // The first buffer has the headers, where damage does the most.
        let at = if rng.u8(..8) == 0 {
            0
        } else {
            rng.usize(..buffers.len())
        };
        let size = buffers[at].size().max(1);
        let reach = rng.choice([size.min(48), size]).unwrap();
        buffers[at] = match rng.u8(..5) {
            0 => edited(&buffers[at], |bytes| bytes.truncate(rng.usize(..size))),
            1 => buffers[rng.usize(..buffers.len())].clone(),
            2 => {
                buffers.remove(at);
                continue;
            }
            _ => edited(&buffers[at], |bytes| {
                for _ in 0..rng.usize(1..10) {
                    bytes
                        .get_mut(rng.usize(..reach))
                        .into_iter()
                        .for_each(|byte| *byte = rng.u8(..));
                }
            }),
        };
    }
}

/// Runs to the end or to an error, with frames going nowhere.
fn outcome(pipeline: &Pipeline) -> Result<(), String> {
    let sink = pipeline.element("sink");
    sink.set_property("drop", true);
    sink.set_property("wait-on-eos", false);
    pipeline.wait()
}

fn corrupted_real_streams_end_in_frames_or_an_error() {
    let parse = |(name, parser)| parsed(&real(name), parser);
    let streams = [
        (
            "h264_25fps.h264",
            "h264parse ! video/x-h264,stream-format=byte-stream,alignment=au",
        ),
        (
            "h264_interlaced.h264",
            "h264parse ! video/x-h264,stream-format=avc",
        ),
        (
            "hevc_25fps.h265",
            "h265parse ! video/x-h265,stream-format=byte-stream,alignment=au",
        ),
        ("dv81_256x144.mkv", "parsebin"),
        ("vp8_25fps.ivf", "parsebin"),
        ("vp9_25fps.ivf", "parsebin"),
        ("mpeg4_part2.avi", "parsebin ! video/mpeg"),
        ("mjpeg_cars.mjpeg", "jpegparse"),
    ];
    let mut streams = streams.map(parse).to_vec();
    streams.push(parsed(&generated("open.mpeg2.ts"), "parsebin"));
    // Something must hold the GPU's context, or each round would spend its time making one.
    let keeper = replaying(&streams[0].0, &streams[0].1[..8], "");
    outcome(&keeper).unwrap();

    let mut errors = 0;
    for (seed, (caps, buffers)) in (0..rounds(200)).zip(streams.iter().cycle()) {
        let (rng, mut buffers) = (
            &mut Rng::with_seed(seed),
            buffers[..buffers.len().min(80)].to_vec(),
        );
        corrupt(rng, &mut buffers);
        let pipeline = replaying(caps, &buffers, ENGINES[usize::from(seed % 4 == 0)]);
        match outcome(&pipeline) {
            Ok(()) => assert!(pipeline.stat("dec", "frames") > 0, "seed {seed}"),
            Err(_) => errors += 1,
        }
    }
    assert!(errors * 4 < rounds(200).max(8), "{errors} streams gave up");
}

/// Frame 30 of `clip` replaced by a buffer that no decoder can read.
fn with_a_bad_frame(clip: &Path) -> (gst::Caps, Vec<gst::Buffer>) {
    let (caps, mut buffers) = parsed(clip, "parsebin");
    buffers[30] = edited(&buffers[30], |bytes| bytes.fill(0));
    (caps, buffers)
}

fn decoding_resumes_exactly_at_the_keyframe_after_damage() {
    for (name, keyframe) in [
        ("closed.h264.mp4", 40),
        ("open.h265.mp4", 40),
        ("repeats.vp9.webm", 48),
    ] {
        let expected = reference(&generated(name));
        let (caps, intact) = parsed(&generated(name), "parsebin");
        for (engines, keep) in ENGINES.into_iter().zip([2, 50]) {
            let mut buffers = intact.clone();
            for buffer in &mut buffers[25..30] {
                *buffer = edited(buffer, |bytes| bytes.truncate(bytes.len() * keep / 100));
            }
            let found: Vec<_> = samples(&replaying(&caps, &buffers, engines))
                .map(|s| Frame::of(&s))
                .collect();
            assert_same(name, &found[..20], &expected[..20]);
            let after = expected.len() - keyframe;
            assert_same(name, &found[found.len() - after..], &expected[keyframe..]);
        }
    }
}

fn damage_counts_towards_max_errors() {
    let (caps, buffers) = with_a_bad_frame(&generated("repeats.vp9.webm"));
    assert_eq!(outcome(&replaying(&caps, &buffers, "")), Ok(()));
    let error = outcome(&replaying(&caps, &buffers, "max-errors=0")).unwrap_err();
    assert!(error.contains("damaged video"), "{error}");
}
