//! Only the wanted frames come out, bit for bit those of a full decode: from `hwnvdec`, and from a
//! software decoder behind `dropunwanted`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use gst::prelude::*;
use gst::{BufferFlags, ClockTime};
use gst_hw_bitstream::Inspector;
use gst_hw_bitstream::units::Unit;
use gst_hw_tests::{Pipeline, rounds};

use super::clips::{generated, real};
use super::fields::{Coding, synthesize};
use super::frames::{Frame, assert_same};
use super::{Decoding, parsed, samples};

pub fn add(suite: &mut Decoding) {
    (suite.suite).test(a_software_decoder_gives_any_set_of_frames_exactly);
    (suite.suite).test(a_software_decoder_is_spared_most_pictures);
    (suite.suite).test(the_mark_survives_the_parsers_in_decodebin);
    suite.on_gpu(hwnvdec_gives_any_set_of_frames_exactly);
    suite.on_real_clips(hwnvdec_gives_any_set_of_real_frames_exactly);
    suite.on_gpu(hwnvdec_decodes_and_copies_only_what_it_must);
    suite.on_gpu(scattered_pieces_get_a_session_each);
    suite.on_gpu(field_pairs_are_wanted_or_dropped_whole);
}

/// Each with its software decoder, and whether the standard fixes every bit of a frame.
const CLIPS: [(&str, &str, bool); 14] = [
    ("closed.h264.mp4", "avdec_h264", true),
    ("open.h264.mkv", "avdec_h264", true),
    ("interlaced.h264.ts", "avdec_h264", true),
    ("closed.h265.mp4", "avdec_h265", true),
    ("open.h265.mp4", "avdec_h265", true),
    ("open.h265.mkv", "avdec_h265", true),
    ("hidden.vp8.webm", "vp8dec", true),
    ("repeats.vp9.webm", "vp9dec", true),
    ("plain.av1.mkv", "av1dec", true),
    ("layered.av1.mkv", "av1dec", true),
    ("open.mpeg1.mkv", "avdec_mpegvideo", false),
    ("open.mpeg2.ts", "avdec_mpeg2video", false),
    ("open.mpeg4.mp4", "avdec_mpeg4", false),
    ("420.mjpeg", "jpegdec", false),
];

/// A parsed stream, as an application has it that has indexed a file.
struct Video {
    caps: gst::Caps,
    buffers: Vec<gst::Buffer>,
    units: Vec<Unit>,
    /// The buffer of each frame, in display order.
    frames: Vec<usize>,
}

impl Video {
    fn generated(name: &str) -> Self {
        if !name.ends_with("mjpeg") {
            return Self::new(parsed(&generated(name), "parsebin"));
        }
        let (caps, mut images) = parsed(&generated(name), "jpegparse");
        for (number, image) in (0..).zip(&mut images) {
            image.make_mut().set_pts(ClockTime::from_seconds(number));
        }
        Self::new((caps, images))
    }

    fn new((caps, mut buffers): (gst::Caps, Vec<gst::Buffer>)) -> Self {
        let mut inspector = Inspector::new(&caps, None).unwrap();
        let read = |buffer: &gst::Buffer| inspector.inspect(buffer).unit.unwrap();
        let units: Vec<_> = buffers.iter().map(read).collect();
        let mut frames: Vec<_> = (0..units.len())
            .filter(|&at| units[at].shows_frame())
            .collect();
        frames.sort_by_key(|&at| buffers[at].pts().expect("a timestamp"));
        (buffers.iter_mut()).for_each(|buffer| buffer.make_mut().unset_flags(BufferFlags::DISCONT));
        Self {
            caps,
            buffers,
            units,
            frames,
        }
    }

    fn time(&self, frame: usize) -> ClockTime {
        self.buffers[self.frames[frame]].pts().unwrap()
    }

    fn sample(&self, at: usize, flags: BufferFlags, start: ClockTime, base: u64) -> gst::Sample {
        let mut buffer = self.buffers[at].copy();
        buffer.make_mut().set_flags(flags);
        let mut segment = gst::FormattedSegment::<ClockTime>::new();
        segment.set_start(start);
        segment.set_base(ClockTime::from_seconds(100 * base));
        let sample = gst::Sample::builder().caps(&self.caps).segment(&segment);
        sample.buffer(&buffer).build()
    }

    /// The whole stream, with all but the `wanted` frames flagged.
    fn flagged(&self, wanted: &[usize]) -> Vec<gst::Sample> {
        let sample = |at| {
            let is_wanted = wanted.iter().any(|&frame| self.frames[frame] == at);
            let flags = if is_wanted {
                BufferFlags::empty()
            } else {
                BufferFlags::DECODE_ONLY
            };
            self.sample(at, flags, ClockTime::ZERO, 0)
        };
        (0..self.buffers.len()).map(sample).collect()
    }

    /// For each of the `wanted` frames, in any order, a segment that starts at it, and the buffers
    /// from its keyframe on.
    fn scattered(&self, wanted: &[usize]) -> Vec<gst::Sample> {
        let mut samples = Vec::new();
        for (piece, &frame) in (0..).zip(wanted) {
            let (last, time) = (self.frames[frame], self.time(frame));
            let is_keyframe = |&at: &usize| {
                self.units[at].role.is_start() && self.buffers[at].pts() <= Some(time)
            };
            let first = (0..=last).rfind(is_keyframe).unwrap();
            for at in first..=last {
                let mut flags = BufferFlags::empty();
                flags.set(BufferFlags::DISCONT, at == first);
                // Every other piece leaves the earlier frames to its segment.
                let ends = self.buffers[at].pts().zip(self.buffers[at].duration());
                let is_clipped =
                    piece % 2 == 1 && ends.is_some_and(|(pts, length)| pts + length <= time);
                flags.set(BufferFlags::DECODE_ONLY, at != last && !is_clipped);
                samples.push(self.sample(at, flags, time, piece));
            }
        }
        samples
    }

    fn all(&self) -> Vec<gst::Sample> {
        self.flagged(&Vec::from_iter(0..self.frames.len()))
    }
}

fn open(chain: &str) -> Pipeline {
    Pipeline::new(&format!(
        "appsrc name=src format=time max-bytes=0 handle-segment-change=true ! {chain} \
         ! appsink name=sink sync=false caps=video/x-raw"
    ))
}

/// The frames and their timestamps.
fn decode(pipeline: &Pipeline, input: &[gst::Sample]) -> (Vec<Frame>, Vec<ClockTime>) {
    let source = pipeline.get::<gst_app::AppSrc>("src");
    pipeline.play();
    for sample in input {
        source.push_sample(sample).unwrap();
    }
    source.end_of_stream().unwrap();
    let read = |sample: gst::Sample| (Frame::of(&sample), sample.buffer().unwrap().pts().unwrap());
    let found = samples(pipeline).map(read).unzip();
    let error = pipeline
        .bus()
        .unwrap()
        .pop_filtered(&[gst::MessageType::Error]);
    assert!(error.is_none(), "{error:?}");
    found
}

/// Decodes seeded sets of frames through `chain`, and compares them with all that `judge` gives.
fn assert_any_set_is_exact(name: &str, video: &Video, chain: &str, judge: &str) {
    // Making decoders afresh would take most of the time.
    let devices = gst_hw_meta::context::lasting_devices().unwrap();
    let open = |chain| {
        let pipeline = open(chain);
        pipeline.set_context(&devices);
        pipeline
    };
    let (all, _) = decode(&open(judge), &video.all());
    assert_eq!(all.len(), video.frames.len(), "{name}");
    for seed in 0..rounds(6) {
        let rng = &mut Rng::with_seed(seed);
        let one_in = [3, 12, 50][seed as usize % 3];
        let mut wanted: Vec<_> = (0..all.len()).filter(|_| rng.u8(..one_in) == 0).collect();
        let input = if seed % 2 == 0 {
            video.flagged(&wanted)
        } else {
            rng.shuffle(&mut wanted);
            wanted.truncate(12);
            video.scattered(&wanted)
        };
        let (frames, times) = decode(&open(chain), &input);
        let what = format!("{name}, seed {seed}, frames {wanted:?}");
        let expected: Vec<_> = wanted.iter().map(|&frame| all[frame].clone()).collect();
        assert_same(&what, &frames, &expected);
        let expected: Vec<_> = wanted.iter().map(|&frame| video.time(frame)).collect();
        assert_eq!(times, expected, "{what}");
    }
}

fn sparing(decoder: &str) -> String {
    // As on a large machine, where a decoder holds many frames.
    let threads = match decoder.starts_with("avdec_h26") {
        true => "max-threads=16",
        false => "",
    };
    format!("dropunwanted ! {decoder} {threads} name=dec ! dropunwanted")
}

fn a_software_decoder_gives_any_set_of_frames_exactly() {
    for (name, decoder, _) in CLIPS {
        assert_any_set_is_exact(name, &Video::generated(name), &sparing(decoder), decoder);
    }
}

fn the_mark_survives_the_parsers_in_decodebin() {
    for name in [
        "closed.h264.mp4",
        "closed.h265.mp4",
        "repeats.vp9.webm",
        "plain.av1.mkv",
    ] {
        let (video, wanted) = (Video::generated(name), [5, 6, 31, 44]);
        let (_, times) = decode(&open(&sparing("decodebin")), &video.flagged(&wanted));
        assert_eq!(times, wanted.map(|frame| video.time(frame)), "{name}");
    }
}

fn a_software_decoder_is_spared_most_pictures() {
    // The last frame of a group, which needs all of its reference pictures, and no others.
    for (name, decoder, frame, most) in [
        ("closed.h264.mp4", "avdec_h264", 59, 14),
        ("open.h265.mp4", "avdec_h265", 55, 8),
        ("layered.av1.mkv", "av1dec", 47, 20),
        ("repeats.vp9.webm", "vp9dec", 71, 24),
    ] {
        let (pipeline, count) = (open(&sparing(decoder)), Arc::new(AtomicUsize::new(0)));
        let (pad, counted) = (
            pipeline.element("dec").static_pad("sink").unwrap(),
            count.clone(),
        );
        pad.add_probe(gst::PadProbeType::BUFFER, move |_, _| {
            counted.fetch_add(1, Relaxed);
            gst::PadProbeReturn::Ok
        });
        let (frames, _) = decode(&pipeline, &Video::generated(name).flagged(&[frame]));
        assert_eq!(frames.len(), 1);
        assert!(count.load(Relaxed) <= most, "{name}: {count:?}");
    }
}

const STRICT: &str = "hwnvdec name=dec max-errors=0";

fn hwnvdec_gives_any_set_of_frames_exactly() {
    // Not every GPU decodes AV1.
    for (name, decoder, is_exact) in CLIPS.into_iter().filter(|clip| !clip.0.contains("av1")) {
        let judge = if is_exact { decoder } else { STRICT };
        assert_any_set_is_exact(name, &Video::generated(name), STRICT, judge);
    }
}

fn hwnvdec_gives_any_set_of_real_frames_exactly() {
    for (name, parser, judge) in [
        (
            "h264_720p_bear.mp4",
            "parsebin ! video/x-h264",
            "avdec_h264",
        ),
        (
            "hevc_720p_bear.mp4",
            "parsebin ! video/x-h265",
            "avdec_h265",
        ),
        ("dv81_256x144.mkv", "parsebin", "avdec_h265"),
        ("vp9_10bit.webm", "matroskademux", "avdec_vp9"),
        ("vp9_show_existing_frame.ivf", "ivfparse", "avdec_vp9"),
    ] {
        assert_any_set_is_exact(
            name,
            &Video::new(parsed(&real(name), parser)),
            STRICT,
            judge,
        );
    }
}

fn hwnvdec_decodes_and_copies_only_what_it_must() {
    let (video, pipeline) = (Video::generated("open.h265.mp4"), open(STRICT));
    assert_eq!(decode(&pipeline, &video.flagged(&[55])).0.len(), 1);
    assert!(pipeline.stat("dec", "decoded") <= 8);
    assert_eq!(
        pipeline.stat("dec", "bytes-copied-on-device"),
        320 * 180 * 3 / 2
    );
}

fn scattered_pieces_get_a_session_each() {
    let (video, pipeline) = (Video::generated("closed.h264.mp4"), open(STRICT));
    let wanted: Vec<_> = (19..140).step_by(20).cycle().take(200).collect();
    assert_eq!(
        decode(&pipeline, &video.scattered(&wanted)).0.len(),
        wanted.len()
    );
    assert!(pipeline.stat("dec", "peak-sessions") > 1);
}

fn field_pairs_are_wanted_or_dropped_whole() {
    for coding in [Coding::Fields, Coding::FieldPairs] {
        let stream = synthesize(coding, 70);
        let video = Video::new((stream.caps, stream.buffers));
        let (all, _) = decode(&open(STRICT), &video.all());
        let wanted = [3, 19, 20, 65];
        let (found, _) = decode(&open(STRICT), &video.flagged(&wanted));
        assert_same("fields", &found, &wanted.map(|frame| all[frame].clone()));
    }
}
