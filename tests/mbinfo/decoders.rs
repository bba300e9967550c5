//! OpenH264 and NVDEC make the same pixels of the stream as FFmpeg does.
//!
//! These need no other program. `HW_TEST_ROUNDS` sets the seeds, and the minutes of idling.

use std::collections::VecDeque;

use gst::prelude::*;
use gst_check::Harness;
use gst_hw_meta::Api;
use gst_hw_tests::{Picture, Suite, TestDevice, element_of, harness, rounds, stat};
use gst_video::VideoFormat::I420;

use crate::scene::Scene;
use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(openh264_agrees_on_seeded_changes);
    suite.test(openh264_agrees_on_a_long_idle_stream);
    suite.test(openh264_agrees_once_frame_numbers_wrap);
    let is_tried = has_gpu() || std::env::var_os("HW_TEST_REQUIRE_GPU").is_some();
    suite.test_if(is_tried, "an NVIDIA GPU", hwnvdec_agrees_on_seeded_changes);
    suite.test_if(
        is_tried,
        "an NVIDIA GPU",
        hwnvdec_agrees_on_a_long_idle_stream,
    );
    suite.test_if(
        is_tried,
        "an NVIDIA GPU",
        hwnvdec_agrees_once_frame_numbers_wrap,
    );
}

const OPENH264: &str = "h264parse ! openh264dec";

fn has_gpu() -> bool {
    TestDevice::all()
        .iter()
        .any(|device| device.api == Api::Cuda)
}

fn nvdec() -> &'static str {
    assert!(has_gpu(), "there is no NVIDIA GPU");
    "h264parse ! hwnvdec ! capsfilter caps=video/x-raw \
     ! videoconvert dither=none chroma-mode=none matrix-mode=none \
     ! capsfilter caps=video/x-raw,format=I420"
}

fn openh264_agrees_on_seeded_changes() {
    seeded_changes(OPENH264);
}

fn hwnvdec_agrees_on_seeded_changes() {
    seeded_changes(nvdec());
}

fn openh264_agrees_on_a_long_idle_stream() {
    long_idle_stream(OPENH264);
}

fn hwnvdec_agrees_on_a_long_idle_stream() {
    long_idle_stream(nvdec());
}

fn openh264_agrees_once_frame_numbers_wrap() {
    blinking_stream(OPENH264);
}

fn hwnvdec_agrees_once_frame_numbers_wrap() {
    blinking_stream(nvdec());
}

/// Coding errors at `FINE` stay below this, and the changes in a clip are far above it.
const STALE: u8 = 16;
const FINE: &str = "pass=quant quantizer=10";

fn seeded_changes(decoder: &str) {
    let settings = [
        FINE.into(),
        format!("{FINE} speed-preset=ultrafast key-int-max=70"),
        format!("{FINE} speed-preset=medium"),
        format!("{FINE} ! capsfilter caps=video/x-h264,profile=constrained-baseline"),
        "bitrate=200".into(),
        "pass=qual threads=3".into(),
    ];
    for (seed, settings) in (0..rounds(12)).zip(settings.iter().cycle()) {
        let scene = Scene::new(seed, backdrop(I420, 202, 118));
        // The pause is long enough for a keyframe to be replayed.
        let mut clip: Vec<_> = scene.take(400).collect();
        clip.splice(200..200, vec![clip[199].clone(); 700 * (seed % 2) as usize]);
        let encoder = judge(decoder, settings, clip.iter());
        assert!(stat(&encoder, "patched-frames") > 10, "seed {seed}");
    }
}

/// 1440 rounds make a day. In 20 the order count wraps, if there is no keyframe.
fn long_idle_stream(decoder: &str) {
    let (picture, frames) = (backdrop(I420, 64, 64), 1800 * rounds(20) as usize);
    for keyframes in ["", "key-int-max=2147483647"] {
        let clip = std::iter::repeat_n(&picture, frames);
        let encoder = judge(decoder, &format!("{FINE} {keyframes}"), clip);
        assert!(stat(&encoder, "still-frames") > frames as u64 * 9 / 10);
    }
}

fn blinking_stream(decoder: &str) {
    let pictures = screen(I420, 64, 64, 2);
    let clip = pictures.iter().cycle().take(67_000);
    let encoder = judge(
        decoder,
        &format!("{FINE} key-int-max=2147483647 ref=3"),
        clip,
    );
    assert!(stat(&encoder, "patched-frames") > 66_000);
}

/// A decoder, and the pictures that have yet to come out of it.
struct Judge {
    harness: Harness,
    expected: VecDeque<Picture>,
    seen: usize,
}

impl Judge {
    fn check(&mut self, buffer: &gst::Buffer, case: &str) {
        let caps = self.harness.sinkpad().unwrap().current_caps().unwrap();
        let picture = Picture::read(buffer, &caps);
        assert!(
            Some(picture) == self.expected.pop_front(),
            "{case}: frame {}",
            self.seen
        );
        self.seen += 1;
    }
}

/// Encodes and decodes frame by frame, so that a clip of any length fits in memory.
fn judge<'a>(
    decoder: &str,
    settings: &str,
    clip: impl Iterator<Item = &'a Picture>,
) -> gst::Element {
    let mut clip = clip.peekable();
    let chain = format!(
        "x264mbenc name=enc {settings} ! capsfilter caps=video/x-h264,stream-format=byte-stream"
    );
    let mut encoder = harness(&chain, &clip.peek().unwrap().caps());
    let caps = "video/x-h264,stream-format=byte-stream,alignment=au"
        .parse()
        .unwrap();
    let mut ffmpeg = harness("avdec_h264 max-threads=1", &caps);
    let mut other = Judge {
        harness: harness(decoder, &caps),
        expected: VecDeque::new(),
        seen: 0,
    };
    for (frame, source) in clip.enumerate() {
        let coded = encoder
            .push_and_pull(stamped(source.to_buffer(), frame))
            .unwrap();
        let decoded = ffmpeg.push_and_pull(coded.clone()).unwrap();
        let picture = Picture::read(&decoded, &ffmpeg.sinkpad().unwrap().current_caps().unwrap());
        if settings.starts_with(FINE) {
            let error = worst_error(std::slice::from_ref(&picture), std::slice::from_ref(source));
            assert!(error < STALE, "{settings}: frame {frame} is off by {error}");
        }
        other.expected.push_back(picture);
        other.harness.push(coded).unwrap();
        while let Some(buffer) = other.harness.try_pull() {
            other.check(&buffer, settings);
        }
    }
    other.harness.push_event(gst::event::Eos::new());
    while !other.expected.is_empty() {
        let buffer = other.harness.pull().expect("every picture comes out");
        other.check(&buffer, settings);
    }
    element_of(&encoder, "enc")
}
