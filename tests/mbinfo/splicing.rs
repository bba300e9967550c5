//! Stills and patches make a valid stream with x264's pictures, in every profile and format.

use std::io::Read;
use std::process::Command;

use gst_hw_tests::{Picture, Suite, element_of, harness, rounds, stat};
use gst_video::VideoFormat::{self, *};

use crate::scene::Scene;
use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(lossless_streams_come_back_exactly);
    suite.test(every_profile_is_as_good_as_from_x264_alone);
    suite.test(patches_are_right_at_every_quantiser);
    suite.test(a_parser_finds_keyframes_only_where_they_are);
    suite.test(the_references_fit_the_level);
    suite.test(losing_one_still_or_patch_loses_no_change);
}

const FORMATS: [VideoFormat; 8] = [I420, Yv12, Nv12, Y42b, Y444, I42010le, I42210le, Y44410le];

fn scene(seed: u64, format: VideoFormat, frames: usize) -> Vec<Picture> {
    Scene::new(seed, backdrop(format, 106, 74))
        .take(frames)
        .collect()
}

fn to_file(stream: &Stream) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    let bytes = |buffer: &gst::Buffer| buffer.map_readable().unwrap().to_vec();
    std::fs::write(&file, Vec::from_iter(stream.buffers.iter().flat_map(bytes))).unwrap();
    file
}

/// Encodes a clip with some patches in it, and decodes it with all of FFmpeg's checks on.
fn round_trip(settings: &str, clip: &[Picture]) -> Vec<Picture> {
    let mut harness = harness(&format!("x264mbenc name=enc {settings}"), &clip[0].caps());
    let stream = Stream::finish(&mut harness, buffers(clip));
    let patches = stat(&element_of(&harness, "enc"), "patched-frames");
    assert!(
        patches > 5 || settings.contains("mb-info=off"),
        "{settings}"
    );

    let Picture {
        format,
        width,
        height,
        ..
    } = clip[0];
    let decoded = Command::new("ffmpeg")
        .args("-v warning -err_detect +bitstream+buffer+compliant+aggressive+explode".split(' '))
        .args(["-threads", "1", "-f", "h264", "-i"])
        .arg(to_file(&stream).path())
        .args(["-fps_mode", "passthrough", "-f", "rawvideo"])
        .args(
            (format == Nv12)
                .then_some(["-pix_fmt", "nv12"])
                .into_iter()
                .flatten(),
        )
        .arg("-")
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&decoded.stderr),
        "",
        "{format} {settings}"
    );
    let mut bytes = &decoded.stdout[..];
    let next = |_| {
        let mut picture = Picture::new(format, width, height, |row| bytes.read_exact(row).unwrap());
        if format == Yv12 {
            picture.planes.swap(1, 2);
        }
        picture
    };
    let pictures = clip.iter().map(next).collect();
    assert!(bytes.is_empty());
    pictures
}

fn lossless_streams_come_back_exactly() {
    for (seed, format) in (0..rounds(8)).zip(FORMATS.into_iter().cycle()) {
        let clip = scene(seed, format, 200);
        // With the last of these x264 would choose I_PCM, if it were let.
        for settings in ["", "speed-preset=medium", "speed-preset=slow cabac=false"] {
            let settings = format!("pass=quant quantizer=0 key-int-max=90 {settings}");
            assert!(round_trip(&settings, &clip) == clip, "{format} {settings}");
        }
    }
}

/// The mean square error of a clip's worst run of 16 samples, which a stale block spoils.
fn worst_error_in_a_block(a: &[Picture], b: &[Picture]) -> f64 {
    let is_deep = a[0].info().comp_depth(0) > 8;
    let samples = |row: &[u8]| -> Vec<f64> {
        let deep = |pair: &[u8]| f64::from(u16::from_le_bytes([pair[0], pair[1]])) / 4.0;
        match is_deep {
            true => row.chunks(2).map(deep).collect(),
            false => row.iter().map(|&sample| sample.into()).collect(),
        }
    };
    let rows = |clip: &[Picture]| -> Vec<_> {
        let planes = clip.iter().flat_map(|picture| &picture.planes);
        planes.flatten().map(|row| samples(row)).collect()
    };
    let mut worst = 0.0;
    for (a, b) in rows(a).into_iter().zip(rows(b)) {
        for (a, b) in a.chunks(16).zip(b.chunks(16)) {
            let squares = a.iter().zip(b).map(|(a, b)| (a - b).powi(2));
            worst = f64::max(worst, squares.sum::<f64>() / 16.0);
        }
    }
    worst
}

fn assert_as_good_as_x264(settings: &str, clip: &[Picture]) {
    let [ours, plain] = ["auto", "off"].map(|mode| {
        let settings = format!("{SCREEN} mb-info={mode} threads=2 {settings}");
        worst_error_in_a_block(&round_trip(&settings, clip), clip)
    });
    assert!(
        ours <= 2.0 * plain + 1.0,
        "{} {settings}: {ours} against {plain}",
        clip[0].format
    );
}

fn every_profile_is_as_good_as_from_x264_alone() {
    for (seed, (format, profile, settings)) in (0..).zip([
        (I420, "constrained-baseline", "speed-preset=ultrafast"),
        (I420, "baseline", "speed-preset=slow psy-tune=psnr"),
        (Nv12, "main", "speed-preset=medium aud=false sps-id=31"),
        (I420, "high", "speed-preset=veryslow option-string=cqm=jvt"),
        (
            I420,
            "high",
            "option-string=slice-max-size=200:chroma-qp-offset=-4",
        ),
        (I42010le, "high-10", "speed-preset=fast"),
        (Y42b, "high-4:2:2", "cabac=false"),
        (I42210le, "high-4:2:2", ""),
        (Y444, "high-4:4:4", "speed-preset=medium"),
        (Y44410le, "high-4:4:4", "cabac=false"),
    ]) {
        let caps = format!("video/x-h264,stream-format=byte-stream,profile={profile}");
        let settings = format!("pass=quant quantizer=16 {settings} ! capsfilter caps={caps}");
        assert_as_good_as_x264(&settings, &scene(seed, format, 200));
    }
}

fn patches_are_right_at_every_quantiser() {
    // Each range has every remainder of 6. From 30 up, chroma gets a lower quantiser than luma.
    for (format, quantizers) in [(I420, 1..7), (Y42b, 28..34), (Y44410le, 45..51)] {
        for quantizer in quantizers {
            let settings = format!("pass=quant quantizer={quantizer}");
            assert_as_good_as_x264(&settings, &scene(quantizer, format, 120));
        }
    }
}

fn a_parser_finds_keyframes_only_where_they_are() {
    let stream = Stream::of("x264mbenc key-int-max=70", &scene(1, I420, 300));
    assert!(stream.keyframes().len() < 10);
    assert_eq!(stream.through("h264parse").keyframes(), stream.keyframes());
}

fn the_references_fit_the_level() {
    // Level 1.2 holds 2376 macroblocks, which is six of these pictures.
    let mut caps = backdrop(I420, 352, 288).caps();
    caps.make_mut().set("framerate", gst::Fraction::new(15, 1));
    let chain = "x264mbenc ref=16 ! capsfilter caps=video/x-h264,stream-format=byte-stream,level=(string)1.2";
    let frame = stamped(backdrop(I420, 352, 288).to_buffer(), 0);
    let file = to_file(&Stream::finish(&mut harness(chain, &caps), [frame]));
    let headers = Command::new("ffmpeg")
        .args(["-f", "h264", "-i"])
        .arg(file.path())
        .args("-c copy -bsf trace_headers -f null -".split(' '))
        .output()
        .unwrap();
    let headers = String::from_utf8_lossy(&headers.stderr);
    for field in ["max_num_ref_frames", "max_dec_frame_buffering"] {
        let line = headers.lines().find(|line| line.contains(field)).unwrap();
        assert!(line.ends_with("= 6"), "{line}");
    }
}

/// `webrtcbin` fails to repair a few losses, among them the first of every session.
fn losing_one_still_or_patch_loses_no_change() {
    let mut clip = screen(I420, 96, 64, 24);
    clip.splice(0..0, vec![clip[0].clone(); 3]);
    clip.extend(vec![clip[clip.len() - 1].clone(); 3]);
    let mut harness = harness(LOSSLESS, &clip[0].caps());
    let stream = Stream::finish(&mut harness, buffers(&clip));
    assert_eq!(x264_frames(&harness), 2);
    for lost in 2..clip.len() - 1 {
        let mut received = stream.clone();
        received.buffers.remove(lost);
        let viewed = received.viewed();
        assert!(
            viewed[lost + 1..] == clip[lost + 1..],
            "without frame {lost}"
        );
    }
}
