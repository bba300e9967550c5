//! `max-idle-interval` with a source that keeps sending.

use gst::ClockTime;
use gst::prelude::*;
use gst_hw_tests::{Picture, Pipeline, Suite, element_of, harness, stat};
use gst_video::VideoFormat::*;

use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(still_frames_are_left_out_but_every_change_is_seen_on_time);
    suite.test(output_and_gaps_keep_up_with_the_input);
    suite.test(a_forced_keyframe_ends_the_silence_at_once);
    suite.test(nothing_is_left_out_while_the_stream_feeds_rtp);
    suite.test(a_muxer_keeps_running_and_the_recording_keeps_its_length);
    suite.test(a_gap_from_upstream_counts_as_a_still_frame);
    suite.test(idling_goes_on_after_a_timestamp_jumps);
}

const SETTINGS: [&str; 3] = ["", "threads=1 key-int-max=100", "speed-preset=medium"];

/// Ten seconds, with a few changes at the start and in the middle.
fn mostly_still() -> Vec<Picture> {
    let changes = screen(I420, 96, 64, 12);
    let change = |frame: usize| frame.min(4) + frame.saturating_sub(171).min(7);
    (0..300)
        .map(|frame| changes[change(frame)].clone())
        .collect()
}

fn still_frames_are_left_out_but_every_change_is_seen_on_time() {
    let clip = mostly_still();
    for settings in SETTINGS {
        let chain =
            format!("x264mbenc name=enc pass=quant quantizer=8 max-idle-interval=1000 {settings}");
        let mut harness = harness(&chain, &clip[0].caps());
        let bus = gst::Bus::new();
        harness.element().unwrap().set_bus(Some(&bus));
        let stream = Stream::finish(&mut harness, buffers(&clip));
        assert!(worst_error(&stream.viewed(), &clip) < 12, "{settings}");

        let frames = stream.decoded().frames();
        assert!(frames.len() < 100, "{settings}: {frames:?}");
        assert_eq!(
            frames.windows(2).map(|pair| pair[1] - pair[0]).max(),
            Some(30),
            "{settings}"
        );
        assert!(
            stream.buffers.is_sorted_by(|a, b| a.dts() < b.dts()),
            "{settings}"
        );
        assert!(
            stream
                .buffers
                .iter()
                .all(|buffer| buffer.dts() <= buffer.pts()),
            "{settings}"
        );

        let count = |field| stat(&element_of(&harness, "enc"), field) as usize;
        assert_eq!(
            [count("encoded-frames"), count("idle-frames")],
            [frames.len(), 300 - frames.len()]
        );
        assert!(bus.pop_filtered(&[gst::MessageType::Qos]).is_none());
    }
}

fn output_and_gaps_keep_up_with_the_input() {
    let clip = mostly_still();
    for settings in SETTINGS {
        let mut harness = harness(
            &format!("x264mbenc max-idle-interval=1000 {settings}"),
            &clip[0].caps(),
        );
        let latency = harness.query_latency().unwrap();
        let (mut origin, mut reached) = (None, ClockTime::ZERO);
        for (frame, buffer) in buffers(&clip).enumerate() {
            harness.push(buffer).unwrap();
            let mut times: Vec<_> = std::iter::from_fn(|| harness.try_pull()?.pts()).collect();
            while let Some(event) = harness.try_pull_event() {
                if let gst::EventView::Gap(gap) = event.view() {
                    times.push(gap.get().0);
                }
            }
            for time in times {
                reached = reached.max(time - *origin.get_or_insert(time));
            }
            assert!(
                reached + latency + time(2) >= time(frame),
                "{settings}: stuck at {reached}"
            );
        }
    }
}

fn a_forced_keyframe_ends_the_silence_at_once() {
    let picture = backdrop(I420, 96, 64);
    for settings in ["", "key-int-max=1000000"] {
        let chain = format!("x264mbenc pass=quant max-idle-interval=60000 {settings}");
        let mut harness = harness(&chain, &picture.caps());
        for frame in 0..60 {
            while harness.try_pull().is_some() {}
            harness.push(stamped(picture.to_buffer(), frame)).unwrap();
        }
        assert!(harness.try_pull().is_none());
        harness.push_upstream_event(force_keyframe());
        harness.push(stamped(picture.to_buffer(), 60)).unwrap();
        let sent = std::iter::from_fn(|| harness.try_pull());
        assert!(is_keyframe(&sent.last().unwrap()));
    }
}

fn a_muxer_keeps_running_and_the_recording_keeps_its_length() {
    // `tsdemux` takes half a second without a frame for a break in the stream.
    for (muxer, demuxer, interval) in [
        ("mp4mux", "qtdemux", 1000),
        ("matroskamux", "matroskademux", 1000),
        ("mpegtsmux", "tsdemux", 400),
    ] {
        for settings in ["", "key-int-max=100"] {
            let file = tempfile::NamedTempFile::new().unwrap();
            // One thread feeds both streams, so a muxer that waits long for video blocks it.
            let writer = Pipeline::new(&format!(
                "videotestsrc num-buffers=290 pattern=smpte75 ! video/x-raw,width=96,height=64 \
                 ! tee name=t ! x264mbenc name=enc pass=quant max-idle-interval={interval} {settings} \
                 ! queue ! {muxer} name=mux ! filesink name=file \
                 t. ! queue max-size-time=2000000000 ! x264enc tune=zerolatency ! mux."
            ));
            writer.element("file").set_property("location", file.path());
            writer.run().unwrap();
            assert!(writer.stat("enc", "encoded-frames") < 60);

            let reader = Pipeline::new(&format!(
                "filesrc name=file ! {demuxer} ! h264parse ! avdec_h264 ! appsink name=sink sync=false"
            ));
            reader.element("file").set_property("location", file.path());
            reader.play();
            let samples = std::iter::from_fn(|| reader.pull("sink"));
            let times: Vec<_> = samples
                .map(|sample| sample.buffer().unwrap().pts().unwrap())
                .collect();
            assert_eq!(
                times.len() as u64,
                writer.stat("enc", "encoded-frames"),
                "{muxer} {settings}"
            );
            let length = times[times.len() - 1] - times[0];
            assert!(
                length.absdiff(time(289)) < ClockTime::from_mseconds(2),
                "{muxer} {settings}: {length}"
            );
        }
    }
}

fn a_gap_from_upstream_counts_as_a_still_frame() {
    let picture = backdrop(I420, 96, 64);
    let mut harness = harness(
        &format!("{LOSSLESS} max-idle-interval=1000"),
        &picture.caps(),
    );
    harness.push(stamped(picture.to_buffer(), 0)).unwrap();
    for frame in 1..100 {
        assert!(harness.push_event(gst::event::Gap::new(time(frame), time(1))));
    }
    let stream = Stream::finish(&mut harness, []);
    assert!(stream.buffers.len() < 10);
    assert_eq!(stream.viewed(), vec![picture; 100]);
}

fn idling_goes_on_after_a_timestamp_jumps() {
    let picture = backdrop(I420, 96, 64);
    const HOUR: usize = 30 * 3600;
    let jumps: [(&str, Vec<usize>); 3] = [
        ("back", (HOUR..HOUR + 100).chain(0..300).collect()),
        ("forward", (0..100).chain(HOUR..HOUR + 300).collect()),
        ("spike", (0..99).chain([HOUR]).chain(100..400).collect()),
    ];
    for (jump, frames) in jumps {
        for settings in ["key-int-max=1000", "key-int-max=1000 speed-preset=medium"] {
            let chain = format!("x264mbenc pass=quant max-idle-interval=1000 {settings}");
            let stamp = |&frame: &usize| stamped(picture.to_buffer(), frame);
            let mut harness = harness(&chain, &picture.caps());
            let sent = Stream::finish(&mut harness, frames.iter().map(stamp)).frames();
            let five_seconds = &frames[240..390];
            let sent = sent.iter().filter(|frame| five_seconds.contains(frame));
            let sent: Vec<_> = sent.collect();
            assert_eq!(sent.len(), 5, "{jump}, {settings}: {sent:?}");
        }
    }
}

fn nothing_is_left_out_while_the_stream_feeds_rtp() {
    let pipeline = Pipeline::new(
        "videotestsrc num-buffers=100 pattern=smpte75 ! x264mbenc name=enc max-idle-interval=1000 \
         ! tee name=t ! queue ! fakesink t. ! queue ! h264parse ! rtph264pay ! fakesink",
    );
    pipeline.run().unwrap();
    assert_eq!(pipeline.stat("enc", "encoded-frames"), 100);
}
