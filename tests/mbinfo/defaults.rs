//! `x264mbenc` suits a screen with no property set, and says so when a setting spoils that.

use gst::prelude::*;
use gst_hw_meta::mb_info::MbFeedback;
use gst_hw_tests::{Suite, harness};
use gst_video::VideoFormat::*;

use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(by_default_each_frame_comes_out_at_once_and_x264_gets_few);
    suite.test(settings_that_spoil_the_gain_post_one_warning);
}

fn by_default_each_frame_comes_out_at_once_and_x264_gets_few() {
    let clip = screen(Bgrx, 320, 240, 100);
    let mut harness = harness("x264mbenc name=enc", &clip[0].caps());
    assert_eq!(harness.query_latency(), Some(gst::ClockTime::ZERO));
    for buffer in buffers(&clip) {
        harness.push(buffer).unwrap();
        assert!(harness.try_pull().is_some());
    }
    assert!(x264_frames(&harness) < 15);
}

fn settings_that_spoil_the_gain_post_one_warning() {
    let (first, second) = (screen(I420, 64, 64, 9), screen(I420, 96, 64, 9));
    for (settings, cause, has_hints) in [
        ("", None, true),
        (
            "speed-preset=slower tune=zerolatency+stillimage",
            None,
            true,
        ),
        ("mb-info=off", None, false),
        ("tune=0", Some("B-frames"), false),
        ("bframes=2", Some("B-frames"), false),
        ("key-int-max=1", Some("keyframe"), false),
        ("option-string=fake-interlaced", Some("interlaced"), false),
        ("tune=0 bframes=0", Some("holds frames back"), true),
        ("rc-lookahead=5", Some("holds frames back"), true),
        ("intra-refresh=true", Some("intra-refresh"), true),
        ("option-string=nal-hrd=vbr", Some("timing messages"), true),
    ] {
        let mut harness = gst_check::Harness::new_parse(&format!("x264mbenc {settings}"));
        let bus = gst::Bus::new();
        harness.element().unwrap().set_bus(Some(&bus));
        harness.set_src_caps(first[0].caps());
        for buffer in buffers(&first) {
            harness.push(buffer).unwrap();
        }
        harness.set_src_caps(second[0].caps());
        let stream = Stream::finish(&mut harness, buffers(&second));
        for buffer in &stream.buffers {
            let feedback = MbFeedback::from_buffer(buffer).unwrap();
            assert_eq!(feedback.is_some(), has_hints, "{settings}");
        }
        let warnings = bus.iter_filtered(&[gst::MessageType::Warning]);
        let warnings: Vec<_> = warnings
            .map(|warning| match warning.view() {
                gst::MessageView::Warning(warning) => warning.error().to_string(),
                _ => unreachable!(),
            })
            .collect();
        assert_eq!(warnings.len(), usize::from(cause.is_some()), "{settings}");
        assert!(
            cause.is_none_or(|cause| warnings[0].contains(cause)),
            "{warnings:?}"
        );
        bus.set_flushing(true);
    }
}
