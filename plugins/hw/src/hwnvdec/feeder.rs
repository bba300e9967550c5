//! Gives a session only what it can decode.

use super::session::{FrameId, Outcome, Packet, Session, Track};
use gst_hw_bitstream::units::{Part, Role, Unit};
use gst_hw_device::error::Result;

/// Which pictures the session has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    None,
    /// Those since the latest start, which is not enough for its leading pictures.
    SinceStart,
    All,
}

pub struct Feeder {
    session: Box<dyn Session>,
    memory: Memory,
    /// Frames to go until the picture has recovered from starting at a gradual refresh.
    unsettled: u32,
}

impl Feeder {
    pub fn new(session: Box<dyn Session>) -> Self {
        Self {
            session,
            memory: Memory::None,
            unsettled: 0,
        }
    }

    pub fn feed(&mut self, packet: Packet, out: &mut Vec<Outcome>) -> Result<()> {
        let track = match packet {
            Packet::Shown(frame, unit) => self.decode(&unit, Some(frame), out)?,
            Packet::Hidden(unit) => self.decode(&unit, None, out)?,
            Packet::Skipped(frame) => {
                out.push(Outcome::Nothing(frame));
                Track::Kept
            }
            Packet::Malformed(frame, fault) => {
                out.push(Outcome::Damaged(frame, fault));
                Track::Lost
            }
        };
        match track {
            Track::Kept => Ok(()),
            Track::Lost => self.finish(out),
        }
    }

    pub fn collect(&mut self, out: &mut Vec<Outcome>) -> Result<bool> {
        self.session.collect(out)
    }

    pub fn finish(&mut self, out: &mut Vec<Outcome>) -> Result<()> {
        self.memory = Memory::None;
        self.session.finish(out)
    }

    pub fn abandon(&mut self) {
        self.memory = Memory::None;
        self.session.abandon();
    }

    fn decode(
        &mut self,
        unit: &Unit,
        mut frame: Option<FrameId>,
        out: &mut Vec<Outcome>,
    ) -> Result<Track> {
        let decodable = self.admits(unit.role);
        if !decodable || self.unsettled > 0 {
            out.extend(frame.take().map(Outcome::Nothing));
        }
        if !decodable {
            return Ok(Track::Kept);
        }
        if unit.role != Role::Empty && unit.part != Part::FirstField {
            self.unsettled = self.unsettled.saturating_sub(1);
        }
        self.session.decode(unit, frame, out)
    }

    fn admits(&mut self, role: Role) -> bool {
        match (role, self.memory) {
            (Role::RecoveryPoint { frames }, Memory::None) => {
                (self.memory, self.unsettled) = (Memory::SinceStart, frames);
            }
            (Role::ClosedGop, _) | (Role::OpenGop, Memory::None) => {
                (self.memory, self.unsettled) = (Memory::SinceStart, 0);
            }
            (Role::OpenGop | Role::RecoveryPoint { .. }, _) => self.memory = Memory::All,
            (Role::Leading, Memory::SinceStart) | (_, Memory::None) => return false,
            _ => {}
        }
        true
    }
}
