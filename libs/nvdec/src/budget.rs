//! What all the decoders on one GPU may use between them for parallel decoding.

use std::sync::Arc;

use parking_lot::Mutex;

/// The budget is the GPU's free memory divided by this.
const FRACTION: u64 = 4;
/// A second session on an engine fills the first one's pauses; a third only takes memory.
pub const SESSIONS_PER_ENGINE: usize = 2;

/// What the GPU has to offer a stream, and at what price.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub engines: usize,
    pub free_bytes: u64,
    pub session_bytes: u64,
    pub frame_bytes: u64,
}

impl Capacity {
    /// What no decoder may exceed, whatever it was granted. Other pipelines and processes keep
    /// budgets of their own, and while each stays below this, some memory is always left.
    pub fn ceiling(&self) -> u64 {
        self.free_bytes / 2
    }
}

#[derive(Default)]
pub struct Budget(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    total: u64,
    used: u64,
    sessions: usize,
}

/// One decoder's part of the budget. Its first session is always granted, and costs nothing.
pub struct Share {
    budget: Arc<Budget>,
    /// The user's own bound, which replaces the common one.
    max_bytes: Option<u64>,
    sessions: usize,
    bytes: u64,
}

impl Share {
    pub fn new(budget: Arc<Budget>, max_bytes: Option<u64>) -> Self {
        budget.0.lock().sessions += 1;
        Self {
            budget,
            max_bytes,
            sessions: 1,
            bytes: 0,
        }
    }

    /// Grows to `sessions` and to as near `wanted` bytes as there is room for, unless that is
    /// less than `least`. Returns the bytes that it then has.
    pub fn grow(
        &mut self,
        sessions: usize,
        least: u64,
        wanted: u64,
        capacity: &Capacity,
    ) -> Option<u64> {
        let mut ledger = self.budget.0.lock();
        if ledger.used == 0 {
            ledger.total = capacity.free_bytes / FRACTION;
        }
        let common = self.bytes + ledger.total.saturating_sub(ledger.used);
        let allowed = self.max_bytes.unwrap_or(common).min(capacity.ceiling());
        let bytes = wanted.min(allowed).max(self.bytes);

        let all_sessions = ledger.sessions - self.sessions + sessions;
        let crowded = all_sessions > capacity.engines * SESSIONS_PER_ENGINE;
        if bytes < least || (sessions > self.sessions && crowded) {
            return None;
        }
        ledger.sessions = all_sessions;
        ledger.used += bytes - self.bytes;
        (self.sessions, self.bytes) = (sessions, bytes);
        Some(bytes)
    }

    /// Gives back all beyond `sessions` and `bytes`.
    pub fn shrink(&mut self, sessions: usize, bytes: u64) {
        let (sessions, bytes) = (sessions.min(self.sessions), bytes.min(self.bytes));
        let mut ledger = self.budget.0.lock();
        ledger.sessions -= self.sessions - sessions;
        ledger.used -= self.bytes - bytes;
        (self.sessions, self.bytes) = (sessions, bytes);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink(0, 0);
    }
}
