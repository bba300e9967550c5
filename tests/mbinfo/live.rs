//! A live source that goes silent.

use std::time::{Duration, Instant};

use gst::ClockTime;
use gst::prelude::*;
use gst_check::Harness;
use gst_hw_tests::{Picture, Pipeline, Suite, TIMEOUT, element_of, harness, stat};
use gst_video::VideoFormat::*;

use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(the_last_frame_comes_out_and_is_then_repeated_with_keyframes_on_time);
    suite.test(a_frame_that_a_repeat_overtook_is_kept_and_in_order);
    suite.test(repeats_do_not_carry_a_wrong_timestamp_on_to_later_frames);
    suite.test(a_source_that_is_not_live_is_not_repeated);
    suite.test(a_request_is_answered_long_before_a_slow_source_sends_again);
    suite.test(a_viewer_who_joins_over_rtp_gets_a_picture_at_once);
    suite.test(stopping_does_not_hang_while_a_repeat_is_blocked_downstream);
}

fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < TIMEOUT.into(), "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Runs the harness's clock forward through this many of the encoder's repeats.
fn repeat(harness: &mut Harness, count: usize) {
    for _ in 0..count {
        harness.crank_single_clock_wait().unwrap();
    }
    harness
        .wait_for_clock_id_waits(1, TIMEOUT.seconds() as u32)
        .unwrap();
}

fn the_last_frame_comes_out_and_is_then_repeated_with_keyframes_on_time() {
    let picture = backdrop(I420, 96, 64);
    for (settings, longest_pause) in [
        ("max-idle-interval=1000", 30),
        ("", 3),
        ("tune=0 threads=2", 3),
    ] {
        let chain = format!("x264mbenc pass=quant quantizer=8 key-int-max=100 {settings}");
        let mut harness = harness(&chain, &picture.caps());
        harness.push(stamped(picture.to_buffer(), 0)).unwrap();
        repeat(&mut harness, 150);
        let before_the_end = harness.buffers_in_queue() as usize;

        let stream = Stream::finish(&mut harness, []);
        let frames = stream.decoded().frames();
        assert!(frames[before_the_end - 1] > 120, "{settings}: {frames:?}");
        let pauses = frames.windows(2).map(|pair| pair[1] - pair[0]);
        assert_eq!(pauses.max(), Some(longest_pause), "{settings}");
        assert_eq!(stream.keyframes(), [0, 102], "{settings}");
        assert!(worst_error(&stream.viewed(), &vec![picture.clone(); 153]) < 12);
    }
}

fn a_frame_that_a_repeat_overtook_is_kept_and_in_order() {
    let clip = screen(I420, 96, 64, 2);
    let mut harness = harness(LOSSLESS, &clip[0].caps());
    harness.push(stamped(clip[0].to_buffer(), 0)).unwrap();
    repeat(&mut harness, 8);
    let stream = Stream::finish(&mut harness, [stamped(clip[1].to_buffer(), 1)]);
    assert!(stream.buffers.is_sorted_by(|a, b| a.pts() < b.pts()));
    assert_eq!(stream.decoded().pictures()[8..], clip);
}

fn repeats_do_not_carry_a_wrong_timestamp_on_to_later_frames() {
    let clip = screen(I420, 96, 64, 5);
    const HOUR: usize = 30 * 3600;
    for is_gap in [false, true] {
        let mut harness = harness(LOSSLESS, &clip[0].caps());
        harness.push(stamped(clip[0].to_buffer(), 0)).unwrap();
        if is_gap {
            harness.push_event(gst::event::Gap::new(time(HOUR), time(1)));
        } else {
            harness.push(stamped(clip[1].to_buffer(), HOUR)).unwrap();
        }
        repeat(&mut harness, 3);
        let later = [30, 31].map(|frame| stamped(clip[frame - 27].to_buffer(), frame));
        let frames = Stream::finish(&mut harness, later).frames();
        assert!(frames.ends_with(&[30, 31]), "{frames:?}");
    }
}

fn a_source_that_is_not_live_is_not_repeated() {
    let picture = backdrop(I420, 96, 64);
    let mut harness = harness(LOSSLESS, &picture.caps());
    harness.set_live(false);
    harness.push(stamped(picture.to_buffer(), 0)).unwrap();
    harness.push_event(gst::event::Gap::new(time(1), time(1)));
    harness.crank_single_clock_wait().unwrap();
    assert!(harness.wait_for_clock_id_waits(1, 1).is_err());
    assert_eq!(stat(&element_of(&harness, "enc"), "repeated-frames"), 1);
}

fn a_request_is_answered_long_before_a_slow_source_sends_again() {
    let picture = backdrop(I420, 96, 64);
    let mut caps = picture.caps();
    caps.make_mut().set("framerate", gst::Fraction::new(1, 60));
    let mut harness = harness(&format!("{LOSSLESS} max-idle-interval=600000"), &caps);
    harness
        .push_and_pull(stamped(picture.to_buffer(), 0))
        .unwrap();
    harness.set_time(ClockTime::SECOND).unwrap();
    harness.push_upstream_event(force_keyframe());
    // The test's clock stands still, so the alarm that is already due has to be rung.
    wait_until("a keyframe", || {
        harness.testclock().unwrap().process_next_clock_id();
        harness.buffers_in_queue() > 0
    });
    assert!(is_keyframe(&harness.pull().unwrap()));
}

const SOURCE: &str = "appsrc name=src is-live=true do-timestamp=true format=time";

fn a_viewer_who_joins_over_rtp_gets_a_picture_at_once() {
    let picture = backdrop(I420, 320, 240);
    for (is_sending, interval) in [(true, 0), (false, 0), (true, 600_000), (false, 600_000)] {
        // Nothing but the request can cause a keyframe before the test times out.
        let pipeline = Pipeline::new(&format!(
            "{SOURCE} ! x264mbenc name=enc pass=quant quantizer=8 key-int-max=1000000 \
             max-idle-interval={interval} ! rtph264pay ! appsink name=network sync=false"
        ));
        let source = pipeline.get::<gst_app::AppSrc>("src");
        source.set_caps(Some(&picture.caps()));
        pipeline.play();
        source.push_buffer(picture.to_buffer()).unwrap();
        let send = || {
            if is_sending {
                source.push_buffer(picture.to_buffer()).unwrap();
                std::thread::sleep(time(1).into());
            }
        };
        wait_until("a still screen", || {
            send();
            pipeline.stat("enc", "still-frames") > 10
        });
        let network = pipeline.get::<gst_app::AppSink>("network");
        while network.try_pull_sample(ClockTime::ZERO).is_some() {}

        // The viewer has missed every packet so far, and the parameter sets in the caps too.
        let caps = "application/x-rtp,media=video,clock-rate=90000,encoding-name=H264";
        let mut viewer = harness(
            "rtph264depay ! avdec_h264 max-threads=1",
            &caps.parse().unwrap(),
        );
        assert!(network.send_event(force_keyframe()));
        send();
        while viewer.buffers_in_queue() == 0 {
            viewer
                .push(pipeline.pull("network").unwrap().buffer_owned().unwrap())
                .unwrap();
        }
        let caps = viewer.sinkpad().unwrap().current_caps().unwrap();
        let seen = Picture::read(&viewer.pull().unwrap(), &caps);
        assert!(worst_error(&[seen], std::slice::from_ref(&picture)) < 12);
    }
}

fn stopping_does_not_hang_while_a_repeat_is_blocked_downstream() {
    let picture = backdrop(I420, 96, 64);
    let pipeline = Pipeline::new(&format!(
        "{SOURCE} ! {LOSSLESS} ! appsink max-buffers=3 sync=false"
    ));
    let source = pipeline.get::<gst_app::AppSrc>("src");
    source.set_caps(Some(&picture.caps()));
    for _ in 0..3 {
        pipeline.play();
        source.push_buffer(picture.to_buffer()).unwrap();
        wait_until("a full sink", || {
            pipeline.stat("enc", "encoded-frames") == 4
        });
        pipeline.set_state(gst::State::Null).unwrap();
        source.set_caps(Some(&picture.caps()));
    }
}
