//! Hands what a session made of each frame to the base class.

use gst_video::VideoCodecFrameFlags;
use gst_video::prelude::*;

use super::timeline::{Slot, Stamped};
use super::{Error, X264MbEnc};

/// What became of a frame.
pub enum Outcome {
    Sent(Stamped),
    LeftOut(Slot),
}

pub type Flow = Result<gst::FlowSuccess, gst::FlowError>;

/// Finishes every frame, even after a failure downstream, and returns the first failure.
pub fn send(element: &X264MbEnc, outcomes: Result<Vec<Outcome>, Error>) -> Flow {
    let outcomes = outcomes
        .inspect_err(|error| report(element, error))
        .or(Err(gst::FlowError::Error))?;
    let flows = outcomes
        .into_iter()
        .map(|outcome| finish_frame(element, outcome));
    flows.fold(Ok(gst::FlowSuccess::Ok), Result::and)
}

fn finish_frame(element: &X264MbEnc, outcome: Outcome) -> Flow {
    let (Outcome::Sent(Stamped { slot, .. }) | Outcome::LeftOut(slot)) = outcome;
    let mut frame = element
        .frame(slot.number as i32)
        .ok_or(gst::FlowError::Flushing)?;
    match outcome {
        Outcome::Sent(Stamped { dts, coded, .. }) => {
            if coded.is_keyframe {
                frame.set_flags(VideoCodecFrameFlags::SYNC_POINT);
            }
            let mut buffer = gst::Buffer::from_mut_slice(coded.data);
            if let Some(feedback) = coded.feedback {
                feedback.attach(buffer.make_mut());
            }
            frame.set_dts(dts);
            frame.set_duration(slot.duration);
            frame.set_output_buffer(buffer);
            element.finish_frame(frame)
        }
        Outcome::LeftOut(_) => {
            element.finish_frame(frame)?;
            // Without this a muxer would hold its other streams back until our next frame.
            element
                .src_pad()
                .push_event(gst::event::Gap::new(slot.pts, slot.duration));
            Ok(gst::FlowSuccess::Ok)
        }
    }
}

pub fn report(element: &X264MbEnc, error: &Error) {
    let kind = match error {
        Error::Frame(_) | Error::NoProfile(_) => gst::StreamError::Format,
        _ => gst::StreamError::Encode,
    };
    gst::element_error!(element, kind, ("Cannot encode: {error}"));
}
