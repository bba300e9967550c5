//! The bitrate is kept, and the bits that a still screen saves make it sharp.

use gst::prelude::*;
use gst_hw_tests::{Picture, Suite, element_of, harness, rounds, stat};
use gst_video::VideoFormat::*;

use crate::scene::{Scene, page};
use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(a_still_picture_gets_as_sharp_as_from_x264_in_few_frames);
    suite.test(sharpening_leaves_the_next_keyframe_the_whole_buffer);
    suite.test(no_mix_of_changes_overdraws_the_vbv_buffer);
    suite.test(without_a_frame_rate_the_buffer_fills_by_the_timestamps);
    suite.test(a_lower_bitrate_holds_for_patches_and_replays_too);
    suite.test(typing_costs_a_few_small_frames_and_none_of_x264s);
    suite.test(an_animation_is_not_much_larger_than_from_x264);
}

fn a_still_picture_gets_as_sharp_as_from_x264_in_few_frames() {
    let clip = [vec![page(1); 10], vec![page(2); 230]].concat();
    for settings in [
        "bitrate=150",
        "bitrate=150 pass=qual",
        "bitrate=150 vbv-buf-capacity=0",
        "bitrate=600 vbv-buf-capacity=100",
        "pass=qual vbv-buf-capacity=0",
        "pass=quant",
    ] {
        let [(ours, frames), (plain, _)] = ["auto", "off"].map(|mode| {
            let chain = format!("x264mbenc name=enc {SCREEN} {settings} mb-info={mode}");
            let mut harness = harness(&chain, &clip[0].caps());
            let stream = Stream::finish(&mut harness, buffers(&clip));
            (
                psnr(&stream.viewed()[239], &clip[239]),
                x264_frames(&harness),
            )
        });
        assert!(
            ours > plain.min(50.0) - 0.5,
            "{settings}: {ours} dB against {plain} dB"
        );
        assert!(frames < 100, "{settings}: {frames} frames");
    }
}

fn sharpening_leaves_the_next_keyframe_the_whole_buffer() {
    // The picture is far from sharp when each keyframe is due.
    let stream = Stream::of(
        "x264mbenc threads=1 bitrate=100 key-int-max=40",
        &vec![page(1); 200],
    );
    let capacity = 100 * 125 * 6 / 10;
    for keyframe in stream.buffers.iter().step_by(40).skip(1) {
        assert!(is_keyframe(keyframe));
        assert!(
            (capacity * 7 / 10..capacity).contains(&keyframe.size()),
            "{keyframe:?}"
        );
    }
}

/// Fails unless a buffer of 0.6 s, which fills at `kbit`, holds each of the frames from `first` on.
fn assert_within_vbv(stream: &Stream, kbit: u32, first: usize, case: &str) {
    let bitrate = f64::from(kbit) * 1000.0;
    let (capacity, per_frame) = (bitrate * 0.6, bitrate / 30.0);
    let (mut fill, mut previous) = (capacity, first);
    let frames = stream.frames().into_iter().zip(&stream.buffers);
    for (frame, buffer) in frames.filter(|(frame, _)| *frame >= first) {
        fill = f64::min(fill + (frame - previous) as f64 * per_frame, capacity);
        fill -= buffer.size() as f64 * 8.0;
        assert!(
            fill >= 0.0,
            "{case}: frame {frame} overdraws by {} bits",
            -fill
        );
        previous = frame;
    }
}

fn no_mix_of_changes_overdraws_the_vbv_buffer() {
    for seed in 0..rounds(4) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut pages = Vec::new();
        for seed in 0..50 {
            let frames = *rng.choice(&[1, 1, 1, 2, 3, 7, 32, 61]).unwrap();
            pages.extend(vec![page(seed); frames]);
        }
        let scene: Vec<_> = Scene::new(seed, page(0)).take(600).collect();
        for (clip, kbit, settings) in [
            (&pages, 400, "max-idle-interval=1000"),
            (&pages, 400, "pass=qual"),
            (&scene, 400, "key-int-max=45"),
            (&scene, 100, ""),
            (&scene, 100, "pass=qual max-idle-interval=1000"),
        ] {
            let chain = format!("x264mbenc threads=1 bitrate={kbit} {settings}");
            assert_within_vbv(
                &Stream::of(&chain, clip),
                kbit,
                0,
                &format!("seed {seed}, {chain}"),
            );
        }
    }
}

fn without_a_frame_rate_the_buffer_fills_by_the_timestamps() {
    let mut caps = page(0).caps();
    caps.make_mut().set("framerate", gst::Fraction::new(0, 1));
    // x264 assumes 25 frames a second. These come at 30, and then at 3.
    for (spacing, least_kbit) in [(1, 300), (10, 100)] {
        let mut harness = harness("x264mbenc threads=1 bitrate=400", &caps);
        assert_eq!(harness.query_latency(), Some(gst::ClockTime::ZERO));
        let frames = (0..150).map(|seed| stamped(page(seed).to_buffer(), seed as usize * spacing));
        let stream = Stream::finish(&mut harness, frames);
        assert_within_vbv(&stream, 400, 0, "no frame rate");
        let kbit = stream.bytes() / 125 / (5 * spacing);
        assert!(
            kbit > least_kbit,
            "{kbit} kbit/s at every frame in {spacing}"
        );
    }
}

fn a_lower_bitrate_holds_for_patches_and_replays_too() {
    let still = vec![page(1); 700];
    let scene: Vec<_> = Scene::new(1, page(0)).take(700).collect();
    // For the still picture, the second of these is in the middle of a replay.
    for (clip, change) in [(&scene, 100), (&still, 100), (&still, 301)] {
        let mut harness = harness("x264mbenc name=enc threads=1 bitrate=1000", &clip[0].caps());
        for buffer in buffers(clip).take(change) {
            harness.push(buffer).unwrap();
        }
        element_of(&harness, "enc").set_property("bitrate", 100u32);
        let stream = Stream::finish(&mut harness, buffers(clip).skip(change));
        assert_within_vbv(&stream, 100, change, &format!("from frame {change}"));
        assert!(*clip == scene || psnr(&stream.viewed()[599], &clip[599]) > 30.0);
    }
}

/// Fills a square of `picture` with noise, the dearest thing that a block can hold.
fn scribble(picture: &mut Picture, (left, top): (usize, usize), side: usize, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    for row in &mut picture.planes[0][top..top + side] {
        rng.fill(&mut row[left..left + side]);
    }
}

fn typing_costs_a_few_small_frames_and_none_of_x264s() {
    let mut clip = vec![page(1); 90];
    for key in 0..40 {
        let mut picture = clip[clip.len() - 1].clone();
        scribble(&mut picture, (key * 8, 100), 8, key as u64);
        clip.extend(vec![picture; 5]);
    }
    let mut harness = harness("x264mbenc name=enc bitrate=600", &clip[0].caps());
    for buffer in buffers(&clip).take(90) {
        harness.push(buffer).unwrap();
    }
    let before = x264_frames(&harness);
    let stream = Stream::finish(&mut harness, buffers(&clip).skip(90));
    assert_eq!(x264_frames(&harness), before);
    assert_eq!(stat(&element_of(&harness, "enc"), "patched-frames"), 80);
    for (frame, buffer) in stream.buffers.iter().enumerate().skip(90) {
        let most = if frame % 5 < 2 { 300 } else { 24 };
        assert!(buffer.size() <= most, "frame {frame}: {}", buffer.size());
    }
    assert!(psnr(&stream.viewed()[289], &clip[289]) > 50.0);
}

fn an_animation_is_not_much_larger_than_from_x264() {
    // x264 codes this as motion, for next to nothing. As patches it would take 500 kbit/s.
    let frame = |frame: usize| {
        let mut picture = backdrop(I420, 640, 480);
        scribble(&mut picture, (frame * 2, 96), 48, 1);
        picture
    };
    let clip: Vec<_> = (0..240).map(frame).collect();
    let [ours, plain] = ["auto", "off"].map(|mode| {
        Stream::of(
            &format!("x264mbenc {SCREEN} pass=qual mb-info={mode}"),
            &clip,
        )
        .bytes()
            / 125
            / 8
    });
    assert!(ours < plain + 200, "{ours} kbit/s against {plain}");
}
