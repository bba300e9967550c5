//! What upstream hears of frames that an element pushes later, on its own thread.

use gst::prelude::*;
use gst_hw_tests::{Picture, Pipeline, Suite, harness};

pub fn add(suite: &mut Suite) {
    suite.test(an_unlinked_branch_ends_cleanly);
    suite.test(an_unlinked_pipeline_still_stops);
    suite.test(downstream_may_end_one_segment_and_take_the_next);
    suite.test(a_snapshot_is_one_frame);
}

const CONVERTING: &str = "cltonemap ! capsfilter caps=video/x-raw,format=NV12";

fn an_unlinked_branch_ends_cleanly() {
    for frames in [1, 10] {
        let pipeline = Pipeline::new(&format!(
            "videotestsrc num-buffers={frames} ! video/x-raw,format=I420 ! tee name=t \
             ! {CONVERTING} t. ! fakesink"
        ));
        assert_eq!(pipeline.run(), Ok(()));
    }
}

fn an_unlinked_pipeline_still_stops() {
    let description = format!("videotestsrc ! video/x-raw,format=I420 ! {CONVERTING}");
    let error = Pipeline::new(&description).run().unwrap_err();
    assert!(error.contains("not-linked"), "{error}");
}

fn downstream_may_end_one_segment_and_take_the_next() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let picture = Picture::random(rng, gst_video::VideoFormat::I420, 64, 48);
    let mut harness = harness(CONVERTING, &picture.caps());
    let pad = harness.element().unwrap().static_pad("src").unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = parking_lot::Mutex::new(released);
    let ending = pad.add_probe(gst::PadProbeType::BUFFER, move |_, probe| {
        // The answer comes only after upstream's push has returned.
        let _ = released.lock().recv();
        probe.flow_res = Err(gst::FlowError::Eos);
        gst::PadProbeReturn::Handled
    });
    harness.push(picture.to_buffer()).unwrap();
    drop(release);
    let segment = gst::FormattedSegment::<gst::ClockTime>::new();
    assert!(harness.push_event(gst::event::Segment::new(&segment)));
    pad.remove_probe(ending.unwrap());
    assert!(harness.push_and_pull(picture.to_buffer()).is_ok());
}

fn a_snapshot_is_one_frame() {
    let pipeline = Pipeline::new(
        "videotestsrc ! video/x-raw,format=I420 ! cltonemap ! identity sleep-time=50000 \
         ! pngenc snapshot=true ! appsink name=out sync=false",
    );
    pipeline.play();
    assert_eq!(std::iter::from_fn(|| pipeline.pull("out")).count(), 1);
}
