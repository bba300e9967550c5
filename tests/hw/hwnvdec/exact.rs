//! Every frame and timestamp is what a software decoder gives.

use std::panic;
use std::path::Path;

use gst_hw_tests::Pipeline;

use super::clips::{generated, real};
use super::frames::{Frame, assert_same, reference, reference_with};
use super::{Decoding, ENGINES, decoding, parsed, reading, replaying, samples};

pub fn add(suite: &mut Decoding) {
    suite.on_real_clips(real_clips_give_a_software_decoders_frames);
    suite.on_real_clips(real_clips_of_inexact_codecs_are_above_45_db);
    suite.on_gpu(h264_is_exact);
    suite.on_gpu(hevc_is_exact);
    suite.on_gpu(vp8_and_vp9_are_exact);
    suite.on_gpu(mpeg_and_jpeg_are_above_45_db);
    suite.on_gpu(every_stream_format_is_exact);
    suite.on_gpu(size_and_depth_change_both_ways_without_losing_a_frame);
    suite.on_gpu(vp9_may_outgrow_its_keyframe);
    suite.on_gpu(the_codec_may_change_without_losing_a_frame);
    suite.on_gpu(a_stream_may_begin_anywhere);
    suite.on_gpu(skipped_frames_are_those_that_ffmpeg_skips);
}

/// Checks all the clips, so that one run names each that fails.
fn check_each(names: &[&str], check: impl Fn(&str) + panic::RefUnwindSafe) {
    let fails = |name: &&&str| panic::catch_unwind(|| check(name)).is_err();
    let failed: Vec<_> = names.iter().filter(fails).collect();
    assert!(failed.is_empty(), "failed: {failed:?}");
}

pub fn decode(clip: &Path, properties: &str) -> Vec<Frame> {
    let is_sound = |sample: &gst::Sample| {
        let flags = sample.buffer().unwrap().flags();
        assert!(
            !flags.contains(gst::BufferFlags::CORRUPTED),
            "{clip:?} is flagged as damaged"
        );
    };
    samples(&decoding(clip, properties))
        .inspect(is_sound)
        .map(|s| Frame::of(&s))
        .collect()
}

fn assert_exact(clip: &Path) {
    let name = clip.file_name().unwrap().to_string_lossy();
    let mut expected = reference(clip);
    // FFmpeg shows one frame past the end of this clip's edit.
    if name == "dv84_hlg_720p.mov" {
        expected.truncate(3);
    }
    let has_times = [".mp4", ".mov", ".mkv", ".webm", ".ts", "fps.ivf"]
        .iter()
        .any(|e| name.ends_with(e));
    for engines in ENGINES {
        let found = decode(clip, engines);
        assert_same(&format!("{name} with {engines}"), &found, &expected);
        for (ours, theirs) in found.iter().zip(&expected).filter(|_| has_times) {
            let (ours, theirs) = (ours.time - found[0].time, theirs.time - expected[0].time);
            assert!(
                (ours - theirs).abs() < 1.1e-3,
                "{name}: a frame at {ours} s belongs at {theirs} s"
            );
        }
    }
}

fn assert_close(clip: &Path) {
    let expected = reference(clip);
    let [alone, together] = ENGINES.map(|engines| decode(clip, engines));
    assert_eq!(alone.len(), expected.len(), "{clip:?}");
    let worst = alone
        .iter()
        .zip(&expected)
        .map(|(a, b)| a.psnr(b))
        .fold(f64::MAX, f64::min);
    assert!(worst > 45.0, "{clip:?} has a frame of {worst} dB");
    assert_same(&format!("{clip:?} on all engines"), &together, &alone);
}

fn real_clips_give_a_software_decoders_frames() {
    let names = [
        "dv5_sparks.mp4",
        "dv8_sparks.mp4",
        "dv81_256x144.mkv",
        "dv84_hlg_720p.mov",
        "h264_25fps.h264",
        "h264_720p_bear.mp4",
        "h264_interlaced.h264",
        "h264_res_change.h264",
        "hdr10_hevc_1080p_sdr_container.mp4",
        "hdr10plus_256x144.hevc",
        "hdr10plus_tos_s01.h265",
        "hevc_25fps.h265",
        "hevc_720p_bear.mp4",
        "pq_no_metadata_bear.mp4",
        "vp8_25fps.ivf",
        "vp9_10bit.webm",
        "vp9_25fps.ivf",
        "vp9_res_change.ivf",
        "vp9_show_existing_frame.ivf",
    ];
    check_each(&names, |name| assert_exact(&real(name)));
}

fn real_clips_of_inexact_codecs_are_above_45_db() {
    let names = ["mpeg2.ts", "mpeg4_part2.avi", "mjpeg_cars.mjpeg"];
    check_each(&names, |name| assert_close(&real(name)));
}

fn h264_is_exact() {
    let names = [
        "closed.h264.mp4",
        "open.h264.mkv",
        "refresh.h264.mkv",
        "interlaced.h264.ts",
        "wide.h264.mp4",
        "cropped.h264",
    ];
    check_each(&names, |name| assert_exact(&generated(name)));
}

fn hevc_is_exact() {
    let names = [
        "open.h265.mp4",
        "open.h265.mkv",
        "closed.h265.mp4",
        "once.h265",
        "cropped.h265",
        "444.h265.mp4",
        "444p10.h265.mp4",
        "444p12.h265.mp4",
        "420p12.h265.mp4",
        "rgb.h265.mp4",
    ];
    check_each(&names, |name| assert_exact(&generated(name)));
}

fn vp8_and_vp9_are_exact() {
    let names = [
        "hidden.vp8.webm",
        "repeats.vp9.webm",
        "odd.vp9.webm",
        "scaled.vp9.webm",
        "420p12.vp9.webm",
    ];
    check_each(&names, |name| assert_exact(&generated(name)));
}

fn mpeg_and_jpeg_are_above_45_db() {
    let names = [
        "open.mpeg1.mkv",
        "open.mpeg2.ts",
        "open.mpeg4.mp4",
        "420.mjpeg",
        "large.mjpeg",
        "422.mjpeg",
        "444.mjpeg",
    ];
    check_each(&names, |name| assert_close(&generated(name)));
}

fn every_stream_format_is_exact() {
    let h264 = ["avc", "avc3", "byte-stream"]
        .map(|f| format!("h264parse ! video/x-h264,stream-format={f} !"));
    let h265 = ["hvc1", "hev1", "byte-stream"]
        .map(|f| format!("h265parse ! video/x-h265,stream-format={f} !"));
    let vp9 = ["frame", "super-frame"].map(|a| format!("vp9parse ! video/x-vp9,alignment={a} !"));
    for (name, demuxer, parsers) in [
        ("closed.h264.mp4", "qtdemux", &h264[..]),
        ("open.h265.mkv", "matroskademux", &h265),
        ("repeats.vp9.webm", "matroskademux", &vp9),
    ] {
        let expected = reference(&generated(name));
        for parser in parsers.iter().map(String::as_str).chain([""]) {
            let rest = format!(
                "{demuxer} ! {parser} hwnvdec {} ! appsink name=sink sync=false",
                ENGINES[1]
            );
            let found: Vec<_> = samples(&reading(&generated(name), &rest))
                .map(|s| Frame::of(&s))
                .collect();
            assert_same(&rest, &found, &expected);
        }
    }
}

fn size_and_depth_change_both_ways_without_losing_a_frame() {
    let parts = [
        "once.h265",
        "large10.h265",
        "large8.h265",
        "large10.h265",
        "once.h265",
    ]
    .map(generated);
    let joined = tempfile::NamedTempFile::with_suffix(".h265").unwrap();
    std::fs::write(
        &joined,
        parts
            .each_ref()
            .map(|part| std::fs::read(part).unwrap())
            .concat(),
    )
    .unwrap();
    let expected: Vec<_> = parts.iter().flat_map(|part| reference(part)).collect();
    for engines in ENGINES {
        assert_same(engines, &decode(joined.path(), engines), &expected);
    }
}

fn vp9_may_outgrow_its_keyframe() {
    let clip = generated("scaled.vp9.webm");
    let (_, buffers) = parsed(&clip, "matroskademux");
    let is_key = |buffer: &gst::Buffer| !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT);
    let from = buffers.iter().rposition(is_key).unwrap();
    let expected = &reference(&clip)[from..];
    assert!(expected[0].size < expected[expected.len() - 1].size);
    let pipeline = replaying(
        &gst::Caps::new_empty_simple("video/x-vp9"),
        &buffers[from..],
        "",
    );
    let found: Vec<_> = samples(&pipeline).map(|s| Frame::of(&s)).collect();
    assert_same("from a small keyframe", &found, expected);
}

fn the_codec_may_change_without_losing_a_frame() {
    let clips = ["open.h265.mp4", "closed.h264.mp4", "odd.vp9.webm"].map(generated);
    let pipeline = Pipeline::new(
        "appsrc name=src format=time max-bytes=0 ! hwnvdec ! appsink name=sink sync=false",
    );
    let source = pipeline.get::<gst_app::AppSrc>("src");
    pipeline.play();
    for (caps, buffers) in clips.iter().map(|clip| parsed(clip, "parsebin")) {
        source.set_caps(Some(&caps));
        buffers
            .into_iter()
            .for_each(|buffer| _ = source.push_buffer(buffer).unwrap());
    }
    source.end_of_stream().unwrap();
    let found: Vec<_> = samples(&pipeline).map(|s| Frame::of(&s)).collect();
    assert_same(
        "three codecs",
        &found,
        &clips.map(|clip| reference(&clip)).concat(),
    );
}

/// What comes out is the end of the stream, from no later than one group after the cut.
fn a_stream_may_begin_anywhere() {
    let names = [
        "closed.h264.mp4",
        "open.h264.mkv",
        "refresh.h264.mkv",
        "open.h265.mp4",
        "repeats.vp9.webm",
    ];
    check_each(&names, |name| {
        let expected = reference(&generated(name));
        let (caps, buffers) = parsed(&generated(name), "parsebin");
        for cut in [1, 17, 30] {
            let pipeline = replaying(&caps, &buffers[cut..], "");
            let found: Vec<_> = samples(&pipeline).map(|s| Frame::of(&s)).collect();
            let first = expected.len() - found.len();
            let groups = if name.starts_with("refresh") { 2 } else { 1 };
            assert!(
                first <= cut + groups * 24,
                "{name} from {cut} begins at {first}"
            );
            assert_same(&format!("{name} from {cut}"), &found, &expected[first..]);
        }
    });
}

fn skipped_frames_are_those_that_ffmpeg_skips() {
    for (name, ours, theirs) in [
        ("closed.h264.mp4", "non-ref", "noref"),
        ("open.h265.mp4", "non-ref", "noref"),
        ("closed.h264.mp4", "non-key", "nokey"),
        ("closed.h265.mp4", "non-key", "nokey"),
    ] {
        let clip = generated(name);
        let expected = reference_with(&clip, &["-skip_frame", theirs]);
        assert!(expected.len() < 150, "{name}");
        for engines in ENGINES {
            let found = decode(&clip, &format!("skip-frames={ours} {engines}"));
            assert_same(&format!("{name}, {ours}, {engines}"), &found, &expected);
        }
    }
    for (name, group) in [("open.h265.mp4", 20), ("repeats.vp9.webm", 24)] {
        let keys: Vec<_> = reference(&generated(name))
            .into_iter()
            .step_by(group)
            .collect();
        assert_same(
            name,
            &decode(&generated(name), "skip-frames=non-key"),
            &keys,
        );
    }
}
