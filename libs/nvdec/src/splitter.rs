//! Cuts a stream into pieces that decode independently.
//!
//! A cut at an open start is exact because of an overlap. The leading pictures, which need both
//! groups, go to the earlier piece, after a second copy of the start that is decoded but not shown.
//!
//! ```text
//! coded order     ... P  B  B | CRA   RASL RASL  P  B ...
//! earlier piece   ... P  B  B  (CRA)  RASL RASL
//! later piece                   CRA              P  B ...
//! ```

use gst_hw_bitstream::units::Role;

use crate::scheduler::{PieceId, Scheduler, Weight};
use crate::session::Packet;

/// A cut empties an engine's pipeline, so pieces shorter than this would cost more than they gain.
const MIN_PIECE: usize = 16;
/// No real stream has this many pictures between an open start and its last leading picture.
const MAX_OVERLAP: usize = 64;

/// One step of a stream.
#[derive(Debug)]
pub enum Command {
    Decode(Packet),
    /// All frames so far are to come out, and decoding goes on at the next start.
    EndPiece,
    /// The same, as the stream goes on somewhere else. Such scattered pieces get a session each.
    Jump,
}

/// The piece before an open start, while leading pictures may still come for it.
struct Overlap {
    piece: PieceId,
    /// Packets of the later piece, sent to the earlier one only if a leading picture does come.
    unsent: Vec<Packet>,
    length: usize,
}

#[derive(Default)]
pub struct Splitter {
    current: Option<PieceId>,
    /// Packets in the current piece.
    length: usize,
    overlap: Option<Overlap>,
    has_jumped: bool,
    /// The packets, and the frames among them, since the last point where a cut was possible.
    run: (usize, usize),
    /// The most frames that have lately been between two such points.
    piece_frames: Option<usize>,
}

impl Splitter {
    /// How many frames a piece of this stream gives, once one is known to end.
    pub fn piece_frames(&self) -> Option<usize> {
        self.piece_frames
    }

    pub fn apply<O: Weight>(&mut self, scheduler: &mut Scheduler<Packet, O>, command: Command) {
        match command {
            Command::Decode(packet) => self.push(scheduler, packet),
            Command::EndPiece => self.end(scheduler),
            Command::Jump => {
                self.end(scheduler);
                self.end_run();
                self.has_jumped = true;
            }
        }
    }

    /// Follows [`Scheduler::clear`].
    pub fn forget_pieces(&mut self) {
        *self = Self {
            piece_frames: self.piece_frames,
            ..Self::default()
        };
    }

    fn push<O: Weight>(&mut self, scheduler: &mut Scheduler<Packet, O>, packet: Packet) {
        let role = packet.unit.as_ref().map_or(Role::Empty, |unit| unit.role);
        if matches!(role, Role::ClosedGop | Role::OpenGop) && self.run.0 >= MIN_PIECE {
            self.end_run();
        }
        self.run = (self.run.0 + 1, self.run.1 + packet.frames());
        if !matches!(role, Role::Leading | Role::DecodableLeading | Role::Empty) {
            self.end_overlap(scheduler);
        }

        let may_cut = scheduler.limits.sessions > 1 && self.length >= MIN_PIECE;
        if may_cut && role == Role::ClosedGop {
            self.end(scheduler);
        } else if may_cut && role == Role::OpenGop {
            self.length = 0;
            self.overlap = self.current.take().map(|piece| Overlap {
                piece,
                unsent: Vec::new(),
                length: 0,
            });
        }

        match &mut self.overlap {
            Some(overlap) if role == Role::Leading => {
                for earlier in overlap.unsent.drain(..).chain([packet]) {
                    scheduler.push(overlap.piece, earlier);
                }
            }
            Some(overlap) => {
                overlap.unsent.push(Packet {
                    frame: None,
                    unit: packet.unit.clone(),
                });
                overlap.length += 1;
                if overlap.length > MAX_OVERLAP {
                    self.end_overlap(scheduler);
                }
                self.append(scheduler, packet);
            }
            None => self.append(scheduler, packet),
        }
    }

    fn append<O: Weight>(&mut self, scheduler: &mut Scheduler<Packet, O>, packet: Packet) {
        let follows_jump = std::mem::take(&mut self.has_jumped);
        let piece = *(self.current).get_or_insert_with(|| scheduler.open(follows_jump));
        scheduler.push(piece, packet);
        self.length += 1;
    }

    fn end<O: Weight>(&mut self, scheduler: &mut Scheduler<Packet, O>) {
        self.end_overlap(scheduler);
        self.length = 0;
        if let Some(piece) = self.current.take() {
            scheduler.close(piece);
        }
    }

    fn end_overlap<O: Weight>(&mut self, scheduler: &mut Scheduler<Packet, O>) {
        if let Some(overlap) = self.overlap.take() {
            scheduler.close(overlap.piece);
        }
    }

    fn end_run(&mut self) {
        let (packets, frames) = std::mem::take(&mut self.run);
        if packets > 0 {
            let fading = self.piece_frames.map_or(0, |earlier| earlier - earlier / 4);
            self.piece_frames = Some(frames.max(fading));
        }
    }
}
