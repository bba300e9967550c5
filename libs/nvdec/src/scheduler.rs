//! Decides which session decodes what, and how far ahead of the output it may run.
//!
//! The stream is a queue of pieces that decode independently. Sessions claim them in order, and
//! only the first piece's frames leave. This is plain state with no threads, clock or driver.
//!
//! It cannot deadlock, because the first piece is never held back: it is claimed before any
//! other, it may always decode a few frames whatever the budget, and input is always admitted
//! when it runs short. A piece is claimed out of turn only if it cannot keep its session waiting.

use std::collections::VecDeque;

/// Packets that may wait for one session, which is enough to keep it busy.
const SHORT_QUEUE: usize = 8;
/// Bounds on the input that is read ahead to find work for more sessions.
const MAX_QUEUED_PACKETS: usize = 2048;
const MAX_QUEUED_BYTES: u64 = 128 << 20;
/// How far to look for the end of a piece, which some streams never reach.
const MAX_SEARCH: usize = 600;
/// Complete pieces that may wait for their turn without keeping a session idle.
const MAX_COMPLETE: usize = 64;
/// Frames that each piece may have waiting outside the budget.
pub const FREE_FRAMES: usize = 3;

/// Something that takes up memory while it waits.
pub trait Weight {
    fn bytes(&self) -> u64;

    /// How many frames it stands for.
    fn frames(&self) -> usize {
        1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PieceId(u64);

/// How much the decoder may use at present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub sessions: usize,
    /// For decoded frames that wait for their turn.
    pub bytes: u64,
}

impl Limits {
    pub const ONE_SESSION: Self = Self {
        sessions: 1,
        bytes: 0,
    };
}

/// What a session should do next with the piece that it has claimed.
#[derive(Debug)]
pub enum Step<I> {
    Decode(I),
    /// There is no input, or no room for output.
    Wait,
    /// The piece has no more input: deliver the rest, then call [`Scheduler::complete`].
    Finish,
    /// The piece was flushed.
    Abandon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Unclaimed,
    Decoding,
    /// Its session has delivered all that it can without more input.
    Resting,
    Complete,
}

/// A first-in, first-out queue that knows its weight.
struct Queue<T> {
    items: VecDeque<T>,
    bytes: u64,
    frames: usize,
}

impl<T: Weight> Queue<T> {
    fn new() -> Self {
        Self {
            items: VecDeque::new(),
            bytes: 0,
            frames: 0,
        }
    }

    fn push(&mut self, item: T) {
        self.bytes += item.bytes();
        self.frames += item.frames();
        self.items.push_back(item);
    }

    fn pop(&mut self) -> Option<T> {
        let item = self.items.pop_front()?;
        self.bytes -= item.bytes();
        self.frames -= item.frames();
        Some(item)
    }

    fn len(&self) -> usize {
        self.items.len()
    }
}

struct Piece<I, O> {
    input: Queue<I>,
    output: Queue<O>,
    follows_jump: bool,
    closed: bool,
    progress: Progress,
}

impl<I, O> Piece<I, O> {
    /// Whether it may be claimed out of turn: its frames are so few that it never waits for room.
    fn is_movable(&self) -> bool {
        let is_small = self.closed && self.input.frames < FREE_FRAMES;
        self.follows_jump && is_small && self.progress == Progress::Unclaimed
    }
}

pub struct Scheduler<I, O> {
    pieces: VecDeque<Piece<I, O>>,
    /// The number of `pieces[0]`. Numbers are never reused, so a flushed piece stays unknown.
    first: u64,
    pub limits: Limits,
}

impl<I: Weight, O: Weight> Scheduler<I, O> {
    pub fn new(limits: Limits) -> Self {
        Self {
            pieces: VecDeque::new(),
            first: 0,
            limits,
        }
    }

    fn piece(&mut self, id: PieceId) -> Option<&mut Piece<I, O>> {
        let index = id.0.checked_sub(self.first)?;
        self.pieces.get_mut(index as usize)
    }

    fn queued_packets(&self) -> usize {
        self.pieces.iter().map(|piece| piece.input.len()).sum()
    }

    /// The memory of the decoded frames that wait for their turn.
    pub fn held_bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.output.bytes).sum()
    }

    /// The scattered pieces that may be queued beside one for each session. They differ much in
    /// length, so many may be complete while the first is at work, and their order matters.
    fn extra_pieces(&self) -> usize {
        if self.held_bytes() >= self.limits.bytes {
            return 0;
        }
        let scattered = self.pieces.iter().filter(|piece| piece.follows_jump);
        let complete = (scattered.clone()).filter(|piece| piece.progress == Progress::Complete);
        let movable = scattered.filter(|piece| piece.is_movable());
        complete.count().min(MAX_COMPLETE) + movable.count().min(self.limits.sessions)
    }

    /// Whether more input is wanted.
    pub fn has_room(&self) -> bool {
        let Some(head) = self.pieces.front() else {
            return true;
        };
        if !head.closed && head.input.len() < SHORT_QUEUE {
            return true;
        }
        // One piece for each session, and one for whichever finishes first.
        if self.pieces.len() - self.extra_pieces() > self.limits.sessions + 1 {
            return false;
        }
        // Reading on through pictures that are not shown finds the next scattered piece early.
        let queued_frames: usize = self.pieces.iter().map(|piece| piece.input.frames).sum();
        if self.limits.sessions == 1 && queued_frames >= SHORT_QUEUE {
            return false;
        }
        let queued_bytes: u64 = self.pieces.iter().map(|piece| piece.input.bytes).sum();
        let searched = self.pieces.back().map_or(0, |tail| tail.input.len());
        self.queued_packets() < MAX_QUEUED_PACKETS
            && queued_bytes < MAX_QUEUED_BYTES
            && searched < MAX_SEARCH
    }

    /// Starts a piece after all others.
    pub fn open(&mut self, follows_jump: bool) -> PieceId {
        self.pieces.push_back(Piece {
            input: Queue::new(),
            output: Queue::new(),
            follows_jump,
            closed: false,
            progress: Progress::Unclaimed,
        });
        PieceId(self.first + self.pieces.len() as u64 - 1)
    }

    pub fn push(&mut self, id: PieceId, packet: I) {
        if let Some(piece) = self.piece(id) {
            piece.input.push(packet);
        }
    }

    /// Says that the piece gets no more input.
    pub fn close(&mut self, id: PieceId) {
        if let Some(piece) = self.piece(id) {
            piece.closed = true;
        }
    }

    pub fn unclaimed(&self) -> usize {
        let unclaimed = |piece: &&Piece<I, O>| piece.progress == Progress::Unclaimed;
        self.pieces.iter().filter(unclaimed).count()
    }

    /// How many parts of the stream are queued, with jumps between them.
    pub fn scattered_pieces(&self) -> usize {
        let later = self.pieces.iter().skip(1);
        1 + later.filter(|piece| piece.follows_jump).count()
    }

    /// Gives an idle session the earliest piece that has none. The last scattered pieces of a stream
    /// go longest first, so that the sessions finish together.
    pub fn claim(&mut self) -> Option<PieceId> {
        let pieces = self.pieces.iter().enumerate();
        let mut unclaimed = pieces.filter(|(_, piece)| piece.progress == Progress::Unclaimed);
        let (index, _) = match unclaimed.clone().all(|(_, piece)| piece.is_movable()) {
            true => unclaimed.max_by_key(|(index, piece)| (*index == 0, piece.input.len())),
            false => unclaimed.next(),
        }?;
        self.pieces[index].progress = Progress::Decoding;
        Some(PieceId(self.first + index as u64))
    }

    pub fn step(&mut self, id: PieceId) -> Step<I> {
        let within_budget = self.held_bytes() < self.limits.bytes;
        let Some(piece) = self.piece(id) else {
            return Step::Abandon;
        };
        if piece.closed && piece.input.len() == 0 {
            piece.progress = Progress::Decoding;
            return Step::Finish;
        }
        if (within_budget || piece.output.len() < FREE_FRAMES)
            && let Some(packet) = piece.input.pop()
        {
            piece.progress = Progress::Decoding;
            return Step::Decode(packet);
        }
        Step::Wait
    }

    /// Takes a session's results, in the order in which they are shown, unless its piece is gone.
    pub fn deliver(&mut self, id: PieceId, results: &mut Vec<O>) {
        if let Some(piece) = self.piece(id) {
            results.drain(..).for_each(|item| piece.output.push(item));
        }
    }

    /// Says that the piece's session has delivered all that it can for now.
    pub fn rest(&mut self, id: PieceId) {
        if let Some(piece) = self.piece(id) {
            piece.progress = Progress::Resting;
        }
    }

    /// Says that all of the piece has been delivered.
    pub fn complete(&mut self, id: PieceId) {
        if let Some(piece) = self.piece(id) {
            piece.progress = Progress::Complete;
        }
        self.remove_spent();
    }

    /// The stream's next result, if it is ready.
    pub fn pop(&mut self) -> Option<O> {
        let result = self.pieces.front_mut()?.output.pop();
        self.remove_spent();
        result
    }

    fn remove_spent(&mut self) {
        let spent =
            |piece: &Piece<I, O>| piece.progress == Progress::Complete && piece.output.len() == 0;
        while self.pieces.front().is_some_and(spent) {
            self.pieces.pop_front();
            self.first += 1;
        }
    }

    /// Whether input is waiting for a session, so that more sessions could be of use.
    pub fn has_backlog(&self) -> bool {
        self.queued_packets() >= SHORT_QUEUE / 2 || self.pieces.len() > self.limits.sessions
    }

    /// Whether nothing more can come out until more goes in.
    pub fn is_settled(&self) -> bool {
        self.pieces.front().is_none_or(|head| {
            let empty = head.input.len() == 0 && head.output.len() == 0;
            empty && !head.closed && head.progress == Progress::Resting
        })
    }

    /// Forgets every piece. Sessions that are still at work on one are told to abandon it.
    /// Dropping the result frees their frames.
    pub fn clear(&mut self) -> impl Sized + use<I, O> {
        self.first += self.pieces.len() as u64;
        std::mem::take(&mut self.pieces)
    }
}
