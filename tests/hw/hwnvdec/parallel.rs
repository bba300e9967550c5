//! When more engines are used, and what downstream may do meanwhile.

use gst::prelude::*;
use gst_hw_tests::TIMEOUT;

use super::clips::generated;
use super::frames::{Frame, assert_same, reference};
use super::{Decoding, ENGINES, decoding, parsed, reading, replaying, samples};

pub fn add(suite: &mut Decoding) {
    suite.on_gpu(a_long_stream_is_spread_over_engines_and_stays_exact);
    suite.on_gpu(a_player_gets_one_engine);
    suite.on_gpu(max_memory_bounds_the_frames_that_wait);
    suite.on_gpu(a_full_audio_queue_does_not_hold_frames_back);
    suite.on_gpu(downstream_may_hold_every_frame_until_the_pipeline_is_gone);
    suite.on_gpu(it_stops_while_downstream_is_blocked);
}

/// An open-GOP clip twenty times over, and its frames.
fn long_stream() -> (gst::Caps, Vec<gst::Buffer>, Vec<Frame>) {
    let clip = generated("once.h265");
    let (caps, buffers) = parsed(
        &clip,
        "h265parse ! video/x-h265,stream-format=byte-stream,alignment=au",
    );
    let untimed = |mut buffer: gst::Buffer| {
        buffer.make_mut().set_pts(None);
        buffer.make_mut().set_dts(None);
        buffer.make_mut().unset_flags(gst::BufferFlags::DISCONT);
        buffer
    };
    let count = buffers.len() * 20;
    (
        caps,
        buffers
            .into_iter()
            .map(untimed)
            .cycle()
            .take(count)
            .collect(),
        reference(&clip),
    )
}

/// Decodes the long stream, checks it, and returns the `stats` of the decoder.
fn decode_long(properties: &str) -> impl Fn(&str) -> u64 {
    let (caps, buffers, expected) = long_stream();
    let pipeline = replaying(&caps, &buffers, properties);
    let is_right = |(sample, expected): &(gst::Sample, &Frame)| Frame::of(sample).is(expected);
    let right = samples(&pipeline)
        .zip(expected.iter().cycle())
        .take_while(is_right);
    assert_eq!(right.count(), buffers.len());
    move |field| pipeline.stat("dec", field)
}

fn a_long_stream_is_spread_over_engines_and_stays_exact() {
    let stat = decode_long("min-engines=3 max-engines=3");
    // A GPU with one engine has nothing to spread the stream over.
    if stat("peak-sessions") > 1 {
        assert!(
            stat("peak-sessions") <= 3 && stat("pieces") > 100,
            "{}",
            stat("pieces")
        );
    } else {
        assert_eq!(stat("pieces"), 1);
    }
}

fn max_memory_bounds_the_frames_that_wait() {
    let stat = decode_long("min-engines=16 max-memory=1");
    assert_eq!((stat("peak-sessions"), stat("pieces")), (1, 1));
    let stat = decode_long("min-engines=16 max-memory=200000000");
    assert!(stat("peak-sessions") < 4 && stat("peak-queued-bytes") < 200_000_000);
}

fn a_player_gets_one_engine() {
    let rest = "parsebin ! hwnvdec name=dec ! queue ! fakesink sync=true";
    let pipeline = reading(&generated("hdr.h265.mp4"), rest);
    pipeline.run().unwrap();
    assert_eq!(
        (
            pipeline.stat("dec", "peak-sessions"),
            pipeline.stat("dec", "pieces")
        ),
        (1, 1)
    );
}

fn a_full_audio_queue_does_not_hold_frames_back() {
    for engines in ENGINES {
        let pipeline = reading(
            &generated("audio.h264.mp4"),
            &format!(
                "qtdemux name=demux demux.video_0 ! hwnvdec {engines} ! appsink name=sink sync=false \
                 demux.audio_0 ! queue ! appsink name=audio sync=false max-buffers=1"
            ),
        );
        pipeline.play();
        // The audio is taken only as far as the video has come, as by a muxer.
        let mut audio_time = gst::ClockTime::ZERO;
        for _ in 0..480 {
            let video_time = pipeline
                .pull("sink")
                .unwrap()
                .buffer()
                .unwrap()
                .pts()
                .unwrap();
            while audio_time < video_time
                && let Some(sample) = pipeline.pull("audio")
            {
                audio_time = sample.buffer().unwrap().pts().unwrap();
            }
        }
    }
}

fn downstream_may_hold_every_frame_until_the_pipeline_is_gone() {
    let clip = generated("open.h265.mp4");
    for (memory, downloads) in [("video/x-raw", true), ("video/x-raw(memory:HwCuda)", false)] {
        let pipeline = decoding(&clip, &format!("{} ! {memory}", ENGINES[1]));
        let held: Vec<_> = samples(&pipeline).collect();
        assert_eq!(pipeline.stat("dec", "bytes-downloaded") > 0, downloads);
        drop(pipeline);
        assert_same(
            memory,
            &held.iter().map(Frame::of).collect::<Vec<_>>(),
            &reference(&clip),
        );
    }
}

fn it_stops_while_downstream_is_blocked() {
    let rest = format!(
        "h265parse ! hwnvdec {} ! appsink name=sink sync=false max-buffers=1",
        ENGINES[1]
    );
    let pipeline = reading(&generated("once.h265"), &rest);
    for frames in [0, 1, 30, 140] {
        pipeline.play();
        pipeline.state(TIMEOUT).0.unwrap();
        assert_eq!(samples(&pipeline).take(frames).count(), frames);
        assert_eq!(
            pipeline.set_state(gst::State::Null),
            Ok(gst::StateChangeSuccess::Success)
        );
    }
}
