//! Chooses the units of a stream that are decoded, and those that are shown.

use std::sync::Arc;

use gst_hw_bitstream::prune::{Demand, Needed, Pruner};
use gst_hw_bitstream::units::{Malformed, Part, Role, Unit};

use crate::session::{FrameId, Packet};
use crate::splitter::Command;

/// The pictures to leave out, whether or not they are wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Skip {
    #[default]
    Nothing,
    NonReference,
    NonKey,
}

pub struct Selector {
    demand: Demand,
    pruner: Pruner<Packet>,
    /// A picture that others refer to was skipped, so they are too, up to the next keyframe.
    awaits_keyframe: bool,
    skipped_first_field: bool,
    /// What the decoder is to do, until it is taken.
    commands: Vec<Command>,
}

impl Selector {
    pub fn new(live: bool) -> Self {
        Self {
            demand: Demand::default(),
            pruner: Pruner::new(live),
            awaits_keyframe: false,
            skipped_first_field: false,
            commands: Vec::new(),
        }
    }

    /// Takes the next buffer, which holds `unit`. Returns whether `frame` will have an outcome.
    pub fn select(
        &mut self,
        frame: FrameId,
        buffer: &gst::BufferRef,
        unit: Result<Unit, Malformed>,
        segment: &gst::Segment,
        skip: Skip,
    ) -> bool {
        let fault = unit.as_ref().err().copied();
        let unit = Arc::new(unit.unwrap_or_else(|_| Unit::unreadable()));
        let is_wanted = self.demand.wants(buffer, &unit, segment);
        if fault.is_none() && self.skips(&unit, skip) {
            if self.awaits_keyframe {
                self.end_piece();
            }
            return false;
        }
        let frame = (is_wanted && unit.shows_frame()).then_some(frame);
        let packet = Packet {
            frame,
            unit: fault.map_or(Ok(unit.clone()), Err),
        };
        let needed = self
            .pruner
            .push(packet, &unit, is_wanted, unit.follows_jump(buffer));
        self.decode(needed);
        // With the pictures between them gone, each keyframe is a piece of its own.
        if skip == Skip::NonKey && unit.part != Part::FirstField {
            self.end_piece();
        }
        frame.is_some()
    }

    /// Has every frame so far come out. Decoding goes on from the next keyframe.
    pub fn end_piece(&mut self) {
        let needed = self.pruner.finish();
        self.decode(needed);
        self.commands.push(Command::EndPiece);
    }

    /// Has the frames come out that can without more input.
    pub fn settle(&mut self) {
        let needed = self.pruner.settle();
        self.decode(needed);
    }

    /// Forgets the pictures that are held back, after a flush.
    pub fn clear(&mut self) {
        self.pruner.clear();
        self.awaits_keyframe = false;
    }

    pub fn take_commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.commands)
    }

    fn decode(&mut self, needed: Vec<Needed<Packet>>) {
        for Needed { item, follows_gap } in needed {
            if follows_gap {
                self.commands.push(Command::Jump);
            }
            self.commands.push(Command::Decode(item));
        }
    }

    fn skips(&mut self, unit: &Unit, skip: Skip) -> bool {
        if unit.part == Part::SecondField {
            return self.skipped_first_field;
        }
        let is_key = matches!(
            unit.role,
            Role::ClosedGop | Role::OpenGop | Role::RecoveryPoint { frames: 0 }
        );
        self.skipped_first_field = match skip {
            Skip::NonKey => !is_key,
            _ if self.awaits_keyframe => !unit.role.is_start(),
            Skip::NonReference => unit.disposable,
            Skip::Nothing => false,
        };
        self.awaits_keyframe =
            skip == Skip::NonKey || self.awaits_keyframe && !unit.role.is_start();
        self.skipped_first_field
    }
}
