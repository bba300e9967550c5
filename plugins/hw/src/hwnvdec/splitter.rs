//! Cuts a stream into pieces that decode independently, and leaves out the pictures to be skipped.
//!
//! A cut at an open start is exact because of an overlap. The leading pictures, which need both
//! groups, go to the earlier piece, after a second copy of the start that is decoded but not shown.
//!
//! ```text
//! coded order     ... P  B  B | CRA   RASL RASL  P  B ...
//! earlier piece   ... P  B  B  (CRA)  RASL RASL
//! later piece                   CRA              P  B ...
//! ```

use std::sync::Arc;

use super::SkipFrames;
use super::scheduler::{PieceId, Scheduler, Weight};
use super::session::{FrameId, Packet};
use gst_hw_bitstream::units::{Malformed, Part, Role, Unit};

/// A cut empties an engine's pipeline, so pieces shorter than this would cost more than they gain.
const MIN_PIECE: usize = 16;
/// No real stream has this many pictures between an open start and its last leading picture.
const MAX_OVERLAP: usize = 64;

/// The piece before an open start, while leading pictures may still come for it.
struct Overlap {
    piece: PieceId,
    /// Units of the later piece, sent to the earlier one only if a leading picture does come.
    unsent: Vec<Arc<Unit>>,
    units: usize,
}

#[derive(Default)]
pub struct Splitter {
    current: Option<PieceId>,
    /// Units to decode in the current piece.
    length: usize,
    overlap: Option<Overlap>,
    kept_last: bool,
    /// Units since the last point where a cut was possible.
    run: usize,
    /// The longest recent distance between two such points.
    spacing: Option<usize>,
}

impl Splitter {
    /// How many frames a piece of this stream has, once one is known to end.
    pub fn piece_length(&self) -> Option<usize> {
        self.spacing.map(|spacing| spacing.max(MIN_PIECE))
    }

    /// Hands the scheduler the next buffer of the stream.
    pub fn push<O: Weight>(
        &mut self,
        scheduler: &mut Scheduler<Packet, O>,
        frame: FrameId,
        unit: Result<Unit, Malformed>,
        skip: SkipFrames,
    ) {
        let unit = match unit {
            Ok(unit) => Arc::new(unit),
            Err(fault) => return self.append(scheduler, Packet::Malformed(frame, fault)),
        };
        self.measure(unit.role);
        if !matches!(
            unit.role,
            Role::Leading | Role::DecodableLeading | Role::Empty
        ) {
            self.end_overlap(scheduler);
        }
        // With the pictures between them gone, each keyframe is a piece of its own.
        let keys_only = skip == SkipFrames::NonKey;
        if !self.keeps(&unit, skip) {
            if keys_only && self.length > 0 {
                self.end(scheduler);
            }
            return self.append(scheduler, Packet::Skipped(frame));
        }

        let may_cut = scheduler.limits.engines > 1 && self.length >= MIN_PIECE;
        match unit.role {
            role if role.is_start() && keys_only && self.length > 0 => self.end(scheduler),
            Role::ClosedGop if may_cut => self.end(scheduler),
            Role::OpenGop if may_cut => {
                self.length = 0;
                self.overlap = self.current.take().map(|piece| Overlap {
                    piece,
                    unsent: Vec::new(),
                    units: 0,
                });
            }
            _ => {}
        }
        if self.overlaps(scheduler, frame, &unit) {
            return;
        }

        let whole_frame = unit.part != Part::FirstField;
        self.length += 1;
        self.append(scheduler, Packet::Shown(frame, unit));
        if keys_only && whole_frame {
            self.end(scheduler);
        }
    }

    /// Ends the current piece, so that all of its frames come out. The next begins at a start.
    pub fn end<O: Weight>(&mut self, scheduler: &mut Scheduler<Packet, O>) {
        self.end_overlap(scheduler);
        self.length = 0;
        if let Some(piece) = self.current.take() {
            scheduler.close(piece);
        }
    }

    /// Follows [`Scheduler::clear`].
    pub fn forget_pieces(&mut self) {
        *self = Self {
            spacing: self.spacing,
            ..Self::default()
        };
    }

    fn append<O: Weight>(&mut self, scheduler: &mut Scheduler<Packet, O>, packet: Packet) {
        let piece = *self.current.get_or_insert_with(|| scheduler.open());
        scheduler.push(piece, packet);
        if let Some(overlap) = &mut self.overlap {
            overlap.units += 1;
            if overlap.units > MAX_OVERLAP {
                self.end_overlap(scheduler);
            }
        }
    }

    /// Gives the earlier piece its share of `unit`. Returns whether that piece shows it.
    fn overlaps<O: Weight>(
        &mut self,
        scheduler: &mut Scheduler<Packet, O>,
        frame: FrameId,
        unit: &Arc<Unit>,
    ) -> bool {
        let Some(overlap) = &mut self.overlap else {
            return false;
        };
        if unit.role != Role::Leading {
            overlap.unsent.push(unit.clone());
            return false;
        }
        for earlier in overlap.unsent.drain(..) {
            scheduler.push(overlap.piece, Packet::Hidden(earlier));
        }
        scheduler.push(overlap.piece, Packet::Shown(frame, unit.clone()));
        true
    }

    fn end_overlap<O: Weight>(&mut self, scheduler: &mut Scheduler<Packet, O>) {
        if let Some(overlap) = self.overlap.take() {
            scheduler.close(overlap.piece);
        }
    }

    fn keeps(&mut self, unit: &Unit, skip: SkipFrames) -> bool {
        if unit.part == Part::SecondField {
            return self.kept_last;
        }
        self.kept_last = match (skip, unit.role) {
            (SkipFrames::NonKey, role) => {
                matches!(
                    role,
                    Role::ClosedGop | Role::OpenGop | Role::RecoveryPoint { frames: 0 }
                )
            }
            (SkipFrames::NonRef, _) => !unit.disposable,
            (SkipFrames::None, _) => true,
        };
        self.kept_last
    }

    fn measure(&mut self, role: Role) {
        if matches!(role, Role::ClosedGop | Role::OpenGop) && self.run >= MIN_PIECE {
            let fading = self.spacing.map_or(0, |spacing| spacing - spacing / 4);
            self.spacing = Some(self.run.max(fading));
            self.run = 0;
        }
        self.run += 1;
    }
}
