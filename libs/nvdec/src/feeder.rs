//! Gives a session only what it can decode.

use gst_hw_bitstream::units::{Part, Role, Unit};
use gst_hw_device::error::Result;

use crate::session::{FrameId, Outcome, Packet, References, Session};

/// Which of the stream's pictures the session has decoded.
#[derive(Clone, Copy, PartialEq, Eq)]
enum History {
    None,
    /// Those since the latest start, which is not enough for its leading pictures.
    SinceStart,
    All,
}

pub struct Feeder {
    session: Box<dyn Session>,
    history: History,
    /// Frames to go until the picture has recovered from starting at a gradual refresh.
    recovering: u32,
}

impl Feeder {
    pub fn new(session: Box<dyn Session>) -> Self {
        Self {
            session,
            history: History::None,
            recovering: 0,
        }
    }

    pub fn feed(&mut self, packet: Packet, out: &mut Vec<Outcome>) -> Result<()> {
        let references = match packet.unit {
            Ok(unit) => self.decode(&unit, packet.frame, out)?,
            Err(fault) => {
                out.extend(packet.frame.map(|frame| Outcome::Damaged(frame, fault)));
                References::Broken
            }
        };
        match references {
            References::Intact => Ok(()),
            References::Broken => self.finish(out),
        }
    }

    pub fn collect(&mut self, out: &mut Vec<Outcome>) -> Result<bool> {
        self.session.collect(out)
    }

    pub fn finish(&mut self, out: &mut Vec<Outcome>) -> Result<()> {
        self.history = History::None;
        self.session.finish(out)
    }

    pub fn abandon(&mut self) {
        self.history = History::None;
        self.session.abandon();
    }

    fn decode(
        &mut self,
        unit: &Unit,
        mut frame: Option<FrameId>,
        out: &mut Vec<Outcome>,
    ) -> Result<References> {
        let is_decodable = self.admits(unit.role);
        if !is_decodable || self.recovering > 0 {
            out.extend(frame.take().map(Outcome::Lost));
        }
        if !is_decodable {
            return Ok(References::Intact);
        }
        if unit.role != Role::Empty && unit.part != Part::FirstField {
            self.recovering = self.recovering.saturating_sub(1);
        }
        self.session.decode(unit, frame, out)
    }

    fn admits(&mut self, role: Role) -> bool {
        match (role, self.history) {
            (Role::RecoveryPoint { frames }, History::None) => {
                (self.history, self.recovering) = (History::SinceStart, frames);
            }
            (Role::ClosedGop, _) | (Role::OpenGop, History::None) => {
                (self.history, self.recovering) = (History::SinceStart, 0);
            }
            (Role::OpenGop | Role::RecoveryPoint { .. }, _) => self.history = History::All,
            (Role::Leading, History::SinceStart) | (_, History::None) => return false,
            _ => {}
        }
        true
    }
}
