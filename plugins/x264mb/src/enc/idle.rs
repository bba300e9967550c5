//! Leaves stills out of the stream, for `max-idle-interval`.

use gst::ClockTime;
use gst::prelude::*;

use super::coder::Origin;
use super::output::Outcome;
use super::timeline::Stamped;

/// Whether the stream from a source pad reaches an RTP payloader, in which case nothing may be
/// left out. A receiver takes a pause for a loss: it spends its few requests on a packet that was
/// never sent, and drops the one that ends the pause.
pub fn leads_to_rtp(source: &gst::Pad) -> bool {
    let Some(sink) = source.peer() else {
        return false;
    };
    let factory = sink.parent_element().and_then(|element| element.factory());
    factory.is_some_and(|factory| factory.has_type(gst::ElementFactoryType::PAYLOADER))
        || sink.forward(leads_to_rtp)
}

pub struct Idle {
    interval: ClockTime,
    /// The latest still. It goes out if the stream ends, so that a recording keeps its length. It
    /// also goes ahead of a change, for an RTP receiver behind an `appsink` to drop in its place.
    held: Option<Stamped>,
    last_sent: ClockTime,
}

impl Idle {
    pub fn new(interval: ClockTime) -> Self {
        Self {
            interval,
            held: None,
            last_sent: ClockTime::ZERO,
        }
    }

    /// Takes the next frame, and returns the frames whose outcome that settles.
    pub fn push(&mut self, frame: Stamped, may_leave_out: bool) -> Vec<Outcome> {
        let is_needless = may_leave_out && frame.coded.origin == Origin::Still;
        let mut outcomes = Vec::from_iter(self.held.take().map(|held| match is_needless {
            true => Outcome::LeftOut(held.slot),
            false => Outcome::Sent(held),
        }));
        if is_needless && !self.is_due(&frame) {
            self.held = Some(frame);
        } else {
            self.last_sent = frame.slot.pts;
            outcomes.push(Outcome::Sent(frame));
        }
        outcomes
    }

    pub fn finish(&mut self) -> Option<Outcome> {
        self.held.take().map(Outcome::Sent)
    }

    /// Whether the pause would pass the interval without this frame, or time has jumped back.
    fn is_due(&self, frame: &Stamped) -> bool {
        let end = frame.slot.pts.saturating_add(frame.slot.duration);
        // Timestamps are rounded, so a frame that ends on the interval may seem to pass it.
        end.checked_sub(self.last_sent)
            .is_none_or(|pause| pause > self.interval + ClockTime::USECOND)
    }
}
