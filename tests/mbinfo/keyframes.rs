//! Keyframes come where `x264enc`'s do, so recordings split and seek alike.

use std::path::Path;

use gst::prelude::*;
use gst_hw_tests::{Picture, Pipeline, Suite, element_of, harness, stat};
use gst_video::VideoFormat::I420;

use crate::scene::page;
use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(intervals_and_scene_cuts_are_those_of_x264enc);
    suite.test(recordings_split_where_x264encs_do);
    suite.test(seeks_land_where_they_do_with_x264enc);
    suite.test(a_screen_that_nobody_uses_costs_x264_nothing);
    suite.test(a_change_at_any_point_of_a_replay_shows);
    suite.test(a_keyframe_sharpens_on_any_number_of_threads);
}

/// `x264enc`, and then ours with and without frames left out.
fn encoders(settings: &str) -> [String; 3] {
    let theirs = format!("x264enc {SCREEN}");
    [&theirs, "x264mbenc", "x264mbenc max-idle-interval=5000"]
        .map(|encoder| format!("{encoder} {settings}"))
}

/// Twenty seconds with a little typing, and another picture from frame 410 on.
fn desktop() -> Vec<Picture> {
    let (typing, other) = (screen(I420, 320, 240, 20), page(1));
    let frame = |frame: usize| match frame {
        ..410 => typing[(frame / 5).min(9) + frame.saturating_sub(250).min(10)].clone(),
        _ => other.clone(),
    };
    (0..600).map(frame).collect()
}

fn intervals_and_scene_cuts_are_those_of_x264enc() {
    let clip = desktop();
    for (settings, expected) in [
        ("", vec![0, 300, 410]),
        (
            "pass=qual key-int-max=120",
            vec![0, 120, 240, 360, 410, 530],
        ),
        // The cut comes too soon after a keyframe.
        ("key-int-max=200", vec![0, 200, 400]),
        ("speed-preset=ultrafast", vec![0, 300]),
    ] {
        for encoder in encoders(settings) {
            assert_eq!(
                Stream::of(&encoder, &clip).keyframes(),
                expected,
                "{encoder}"
            );
        }
    }
}

/// Runs the clip through `chain`, whose sink is named `file`.
fn record(chain: &str, location: &Path) {
    let clip = desktop();
    let pipeline = Pipeline::new(&format!("appsrc name=src format=time ! {chain}"));
    pipeline.element("file").set_property("location", location);
    let source = pipeline.get::<gst_app::AppSrc>("src");
    source.set_caps(Some(&clip[0].caps()));
    pipeline.play();
    for buffer in buffers(&clip) {
        source.push_buffer(buffer).unwrap();
    }
    source.end_of_stream().unwrap();
    pipeline.wait().unwrap();
}

fn player(file: &Path) -> Pipeline {
    let pipeline = Pipeline::new(
        "filesrc name=file ! parsebin ! avdec_h264 ! appsink name=sink sync=false max-buffers=1",
    );
    pipeline.element("file").set_property("location", file);
    pipeline.set_state(gst::State::Paused).unwrap();
    pipeline.state(gst_hw_tests::TIMEOUT).0.unwrap();
    pipeline
}

fn in_frames(time: Option<gst::ClockTime>) -> usize {
    (time.unwrap().seconds_f64() * 30.0).round() as usize
}

fn recordings_split_where_x264encs_do() {
    for (settings, requests) in [("key-int-max=60", false), ("", true)] {
        let lengths = encoders(settings).map(|encoder| {
            let folder = tempfile::tempdir().unwrap();
            let chain = format!(
                "{encoder} ! h264parse ! splitmuxsink name=file max-size-time=4000000000 \
                 send-keyframe-requests={requests}"
            );
            record(&chain, &folder.path().join("%d.mp4"));
            let parts = (0..).map(|part| folder.path().join(format!("{part}.mp4")));
            let parts = parts.take_while(|part| part.exists());
            Vec::from_iter(parts.map(|part| in_frames(player(&part).query_duration())))
        });
        assert!(lengths[0].len() >= 5, "{lengths:?}");
        assert!(
            lengths.iter().all(|ours| *ours == lengths[0]),
            "{settings}: {lengths:?}"
        );
    }
}

fn seeks_land_where_they_do_with_x264enc() {
    let clip = desktop();
    for muxer in ["mp4mux", "matroskamux"] {
        for encoder in encoders("key-int-max=120") {
            let file = tempfile::NamedTempFile::new().unwrap();
            record(
                &format!("{encoder} ! {muxer} ! filesink name=file"),
                file.path(),
            );
            let player = player(file.path());
            for (target, keyframe) in [(500, 410), (130, 120), (359, 240), (590, 530)] {
                let flags =
                    gst::SeekFlags::FLUSH | gst::SeekFlags::KEY_UNIT | gst::SeekFlags::SNAP_BEFORE;
                player.seek_simple(flags, time(target)).unwrap();
                let sample = player
                    .get::<gst_app::AppSink>("sink")
                    .pull_preroll()
                    .unwrap();
                let segment = sample
                    .segment()
                    .unwrap()
                    .downcast_ref::<gst::ClockTime>()
                    .unwrap();
                let landed = in_frames(segment.to_stream_time(sample.buffer().unwrap().pts()));
                assert_eq!(landed, keyframe, "{encoder} ! {muxer}");
                assert!(psnr(&Picture::of(&sample), &clip[keyframe]) > 30.0);
            }
        }
    }
}

fn a_screen_that_nobody_uses_costs_x264_nothing() {
    let clip = vec![page(1); 1200];
    let mut harness = harness("x264mbenc name=enc bitrate=300", &clip[0].caps());
    for buffer in buffers(&clip).take(300) {
        harness.push(buffer).unwrap();
    }
    let before = x264_frames(&harness);
    let mut stream = Stream::finish(&mut harness, buffers(&clip).skip(300));
    assert_eq!(x264_frames(&harness), before);
    assert_eq!(stream.keyframes(), [0, 300, 600, 900]);

    // A viewer who joins at a replayed keyframe ends up with the same picture.
    let sharp = stream.viewed().swap_remove(299);
    assert!(psnr(&sharp, &clip[0]) > 45.0);
    stream.buffers.drain(..900);
    assert_eq!(stream.decoded().pictures().pop(), Some(sharp));
}

fn a_keyframe_sharpens_on_any_number_of_threads() {
    let clip = vec![page(1); 290];
    for threads in 0..=3 {
        let chain = format!("x264mbenc bitrate=300 threads={threads}");
        let stream = Stream::finish(&mut harness(&chain, &clip[0].caps()), buffers(&clip));
        let quality = psnr(&stream.viewed()[289], &clip[0]);
        assert!(quality > 50.0, "{quality:.1} dB on {threads} threads");
    }
}

fn a_change_at_any_point_of_a_replay_shows() {
    let mut typed = page(1);
    typed.planes[0][100..108]
        .iter_mut()
        .for_each(|row| row[100..108].fill(250));
    for (changed, least_at_once) in [(typed, 25.0), (page(2), 10.0)] {
        for frame in [300, 301, 303, 310, 320, 340] {
            let clip = [vec![page(1); frame], vec![changed.clone(); 450 - frame]].concat();
            let chain = "x264mbenc name=enc bitrate=300 option-string=scenecut=0";
            let mut harness = harness(chain, &clip[0].caps());
            let stream = Stream::finish(&mut harness, buffers(&clip));
            let replayed = stat(&element_of(&harness, "enc"), "replayed-frames");
            assert_eq!(replayed > 0, frame > 300);
            assert_eq!(stream.keyframes(), [0, 300]);

            let viewed = stream.viewed();
            let spot = |clip: &[Picture]| clip[frame].cropped((100, 100, 8, 8));
            assert!(
                psnr(&spot(&viewed), &spot(&clip)) > least_at_once,
                "frame {frame}"
            );
            assert!(psnr(&viewed[449], &changed) > 45.0, "frame {frame}");
        }
    }
}
