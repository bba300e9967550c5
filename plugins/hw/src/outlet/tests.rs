use std::sync::mpsc;

use super::*;

/// A source whose every push has the result that the test sent it.
struct Scripted(mpsc::Receiver<Result<Flow>>);

impl Source for Scripted {
    fn push_next(&mut self) -> Result<Option<Flow>> {
        self.0.try_recv().ok().transpose()
    }

    fn discard(&mut self) {
        self.0.try_iter().for_each(drop);
    }
}

struct Rig {
    outlet: Arc<Outlet>,
    script: mpsc::Sender<Result<Flow>>,
    pipeline: gst::Pipeline,
}

impl Rig {
    fn new() -> Self {
        gst::init().unwrap();
        let (pipeline, (script, results)) = (gst::Pipeline::new(), mpsc::channel());
        let outlet = Outlet::new(&pipeline);
        outlet.start(Scripted(results)).unwrap();
        Self {
            outlet,
            script,
            pipeline,
        }
    }

    fn push(&self, result: Result<Flow>) {
        self.script.send(result).unwrap();
        self.outlet.wake();
        self.outlet.drain();
    }

    fn errors(&self) -> usize {
        self.pipeline.bus().unwrap().iter().count()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.outlet.close();
    }
}

#[test]
fn upstream_hears_of_a_refusal_once() {
    let rig = Rig::new();
    rig.push(Ok(Err(gst::FlowError::NotLinked)));
    assert_eq!(rig.outlet.flow(), Err(gst::FlowError::NotLinked));
    assert_eq!(rig.outlet.flow(), Ok(gst::FlowSuccess::Ok));
}

#[test]
fn a_new_segment_clears_only_the_end_of_the_old_one() {
    let rig = Rig::new();
    let segment = gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new());
    for refusal in [gst::FlowError::Eos, gst::FlowError::NotNegotiated] {
        rig.push(Ok(Err(refusal)));
        rig.outlet.follow(&segment);
        assert_eq!(rig.outlet.flow().is_ok(), refusal == gst::FlowError::Eos);
    }
}

#[test]
fn a_failure_is_one_error_and_lasts_until_a_flush() {
    let rig = Rig::new();
    for _ in 0..2 {
        rig.push(Err(Error::driver("a call", "it failed")));
        rig.outlet.fail(Error::driver("another", "so did this"));
        assert_eq!(rig.errors(), 1);
        assert_eq!(rig.outlet.flow(), Err(gst::FlowError::Error));
        assert!(!rig.outlet.may_end_stream());

        rig.outlet.follow(&gst::event::FlushStart::new());
        rig.outlet.follow(&gst::event::FlushStop::new(true));
        rig.push(Ok(Ok(gst::FlowSuccess::Ok)));
        assert!(rig.outlet.may_end_stream());
    }
}

#[test]
fn of_the_last_frames_refusals_only_that_of_the_format_is_an_error() {
    let rig = Rig::new();
    for (refusal, errors) in [
        (gst::FlowError::NotLinked, 0),
        (gst::FlowError::Eos, 0),
        (gst::FlowError::NotNegotiated, 1),
    ] {
        rig.push(Ok(Err(refusal)));
        assert!(rig.outlet.may_end_stream());
        assert_eq!(rig.errors(), errors, "{refusal}");
    }
}
