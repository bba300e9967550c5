//! What the submitter, the workers and the taker share.

use std::thread::JoinHandle;
use std::time::Instant;

use gst_hw_device::error::Error;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::CAT;
use crate::governor::Governor;
use crate::scheduler::Scheduler;
use crate::session::{Outcome, Packet, SessionFactory};
use crate::splitter::Splitter;

/// What parallel decoding has come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub sessions: usize,
    pub peak_sessions: usize,
    pub peak_bytes: u64,
    pub pieces: u64,
    /// Buffers that went to a session.
    pub units: u64,
}

/// One lock guards all of this. No driver is called under it, and no thread started.
pub struct State {
    pub scheduler: Scheduler<Packet, Outcome>,
    pub splitter: Splitter,
    pub governor: Governor,
    pub usage: Usage,
    pub interrupted: bool,
    pub stopped: bool,
    /// The first failure since the last interruption.
    pub failure: Option<Error>,
    pub workers: Vec<JoinHandle<()>>,
    /// Workers that are being started, and are not yet in `workers`.
    pub spawning: usize,
    /// A worker is opening its session.
    pub opening: bool,
    pub idle_workers: usize,
    /// When the taker last got a frame.
    pub taken_at: Option<Instant>,
    /// Since when it has waited for the workers, with nothing else to do.
    pub starved_since: Option<Instant>,
}

impl State {
    pub fn new(governor: Governor) -> Self {
        Self {
            scheduler: Scheduler::new(governor.limits()),
            splitter: Splitter::default(),
            governor,
            usage: Usage::default(),
            interrupted: false,
            stopped: false,
            failure: None,
            workers: Vec::new(),
            spawning: 0,
            opening: false,
            idle_workers: 0,
            taken_at: None,
            starved_since: None,
        }
    }

    /// Drops all that is queued, and ends every wait. Dropping the result frees the frames.
    pub fn interrupt(&mut self) -> impl Sized + use<> {
        self.interrupted = true;
        self.splitter.forget_pieces();
        self.governor.forget();
        (self.taken_at, self.starved_since) = (None, None);
        self.scheduler.clear()
    }

    pub fn needs_worker(&self) -> bool {
        let is_allowed = self.usage.sessions < self.scheduler.limits.sessions;
        let is_covered = self.opening || self.idle_workers >= self.scheduler.unclaimed();
        is_allowed && !is_covered && self.failure.is_none()
    }
}

pub type Locked<'a> = MutexGuard<'a, State>;

pub struct Shared {
    pub factory: Box<dyn SessionFactory>,
    pub state: Mutex<State>,
    pub for_submitter: Condvar,
    pub for_workers: Condvar,
    pub wake_taker: Box<dyn Fn() + Send + Sync>,
}

impl Shared {
    /// Has the taker end the stream with `error`, unless it has failed already.
    pub fn fail(&self, state: &mut State, error: Error) {
        state.failure.get_or_insert(error);
        (self.wake_taker)();
    }

    /// Asks the governor for a session, and for as many more as scattered pieces wait for.
    pub fn grow(&self, state: &mut Locked, reason: &str) {
        let Some(capacity) = MutexGuard::unlocked(state, || self.factory.capacity()) else {
            return;
        };
        let (running, piece_frames) = (state.usage.sessions, state.splitter.piece_frames());
        state.governor.grow(running, piece_frames, &capacity);
        while state.governor.is_asked_for_more() {
            state.governor.grow(running, piece_frames, &capacity);
        }
        self.apply_limits(state, reason);
    }

    pub fn grow_if_asked(&self, state: &mut Locked) {
        if state.governor.is_asked_for_more() {
            self.grow(state, "scattered pieces are waiting");
        }
    }

    /// Makes the scheduler follow the governor, which had this `reason` for any change.
    pub fn apply_limits(&self, state: &mut State, reason: &str) {
        let limits = state.governor.limits();
        if state.scheduler.limits != limits {
            let (sessions, mib) = (limits.sessions, limits.bytes >> 20);
            gst::info!(
                CAT,
                "allowing {sessions} sessions and {mib} MiB of frames: {reason}"
            );
            state.scheduler.limits = limits;
            self.wake_all();
        }
    }

    pub fn wake_all(&self) {
        self.for_submitter.notify_all();
        self.for_workers.notify_all();
        (self.wake_taker)();
    }
}
