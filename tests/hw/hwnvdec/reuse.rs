//! Decoders outlive their files, for as long as their device does.

use std::time::Instant;

use gst::prelude::*;
use gst_hw_device::DeviceSet;
use gst_hw_meta::context::lasting_devices;

use super::clips::generated;
use super::frames::{Frame, assert_same, reference};
use super::{Decoding, decoding, samples};

pub fn add(suite: &mut Decoding) {
    (suite.suite).test(a_lasting_context_keeps_its_devices_until_it_goes);
    suite.on_gpu(files_of_any_size_and_kind_follow_each_other_exactly);
    suite.on_gpu(an_element_keeps_its_device_through_the_ready_state);
}

fn a_lasting_context_keeps_its_devices_until_it_goes() {
    let context = lasting_devices().unwrap();
    let device_of_a_run = || {
        let description = "videotestsrc num-buffers=2 ! hwupload name=up ! hwdownload ! fakesink";
        let pipeline = gst_hw_tests::Pipeline::isolated(description);
        pipeline.set_context(&context);
        pipeline.run().unwrap();
        pipeline.stat("up", "device-id")
    };
    assert_eq!(device_of_a_run(), device_of_a_run());

    let set = context.structure().get::<DeviceSet>("devices").unwrap();
    let family = std::sync::Arc::downgrade(&set.families()[0]);
    drop((set, context));
    // GStreamer's threads let go of a pipeline a moment after it has stopped.
    let start = Instant::now();
    while family.strong_count() > 0 {
        assert!(
            start.elapsed() < gst_hw_tests::TIMEOUT.into(),
            "the device stays open"
        );
        std::thread::yield_now();
    }
}

fn files_of_any_size_and_kind_follow_each_other_exactly() {
    let context = lasting_devices().unwrap();
    let names = [
        "wide.h264.mp4",
        "tall.h264.mp4",
        "closed.h264.mp4",
        "interlaced.h264.ts",
        "cropped.h264",
        "large8.h265",
        "open.h265.mkv",
        "large10.h265",
        "closed-hdr.h265.mp4",
        "odd.vp9.webm",
        "repeats.vp9.webm",
    ];
    let mut clips = names.map(|name| (name, reference(&generated(name))));
    for seed in 0..3 {
        for (name, expected) in &clips {
            let pipeline = decoding(&generated(name), "min-engines=2");
            pipeline.set_context(&context);
            // The first round leaves each file in the middle.
            let count = if seed == 0 { 10 } else { expected.len() };
            let found: Vec<_> = samples(&pipeline)
                .take(count)
                .map(|s| Frame::of(&s))
                .collect();
            assert_same(name, &found, &expected[..count]);
        }
        fastrand::Rng::with_seed(seed).shuffle(&mut clips);
    }
}

fn an_element_keeps_its_device_through_the_ready_state() {
    let rest = "qtdemux name=demux hwnvdec name=dec ! fakesink";
    let pipeline = super::reading(&generated("closed.h264.mp4"), rest);
    let pad = pipeline.element("dec").static_pad("sink").unwrap();
    (pipeline.element("demux")).connect_pad_added(move |_, new| _ = new.link(&pad).unwrap());
    let device_after = |state| {
        pipeline.set_state(state).unwrap();
        pipeline.run().unwrap();
        assert_eq!(pipeline.stat("dec", "frames"), 150);
        pipeline.stat("dec", "device-id")
    };
    let first = device_after(gst::State::Null);
    assert_eq!(device_after(gst::State::Ready), first);
    assert_ne!(device_after(gst::State::Null), first);
}
