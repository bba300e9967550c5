//! Runs the scheduler: one thread for each decoder session, between the thread that submits
//! buffers and the one that takes frames.
//!
//! One lock guards all the state, and nothing slow is done under it.

mod worker;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::governor::{Demand, Governor};
use super::scheduler::Scheduler;
use super::session::{FrameId, Outcome, Packet, Sessions};
use super::splitter::Splitter;
use super::{CAT, SkipFrames};
use gst_hw_bitstream::units::{Malformed, Unit};
use gst_hw_device::error::{Error, Result};

/// Why a wait ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Flushing,
    Stopped,
    Failed,
}

/// What parallel decoding has come to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub engines: usize,
    pub peak_engines: usize,
    pub peak_bytes: u64,
    pub pieces: u64,
}

struct State {
    scheduler: Scheduler<Packet, Outcome>,
    splitter: Splitter,
    governor: Governor,
    flushing: bool,
    stopped: bool,
    failed: bool,
    /// A failure is being reported, or has been.
    failing: bool,
    threads: Vec<JoinHandle<()>>,
    /// A thread is opening its session.
    opening: bool,
    idle: usize,
    usage: Usage,
    /// The taker has frames in hand.
    taker_busy: bool,
    /// When the taker last got something, if downstream has been using what it gets.
    taken_at: Option<Instant>,
}

impl State {
    fn check(&self) -> Result<(), Halt> {
        match self {
            Self { stopped: true, .. } => Err(Halt::Stopped),
            Self { flushing: true, .. } => Err(Halt::Flushing),
            Self { failed: true, .. } => Err(Halt::Failed),
            _ => Ok(()),
        }
    }

    fn clear(&mut self) {
        self.scheduler.clear();
        self.splitter.forget_pieces();
        self.taken_at = None;
        self.governor.forget();
    }
}

pub struct Engines {
    sessions: Box<dyn Sessions>,
    report: Box<dyn Fn(Error) + Send + Sync>,
    state: Mutex<State>,
    for_submitter: Condvar,
    for_sessions: Condvar,
    for_taker: Condvar,
}

impl Engines {
    /// `report` is told of the first failure, before anyone else learns of it. The threads keep
    /// the result alive until [`Engines::stop`].
    pub fn new(
        sessions: Box<dyn Sessions>,
        governor: Governor,
        report: impl Fn(Error) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let mut scheduler = Scheduler::new();
        scheduler.limits = governor.limits();
        Arc::new(Self {
            sessions,
            report: Box::new(report),
            state: Mutex::new(State {
                scheduler,
                splitter: Splitter::default(),
                governor,
                flushing: false,
                stopped: false,
                failed: false,
                failing: false,
                threads: Vec::new(),
                opening: false,
                idle: 0,
                usage: Usage::default(),
                taker_busy: false,
                taken_at: None,
            }),
            for_submitter: Condvar::new(),
            for_sessions: Condvar::new(),
            for_taker: Condvar::new(),
        })
    }

    /// Queues a buffer, then waits until another is wanted.
    pub fn submit(
        self: &Arc<Self>,
        frame: FrameId,
        unit: Result<Unit, Malformed>,
        skip: SkipFrames,
    ) -> Result<(), Halt> {
        let mut state = self.state.lock();
        state.check()?;
        let State {
            splitter,
            scheduler,
            ..
        } = &mut *state;
        splitter.push(scheduler, frame, unit, skip);
        self.add_thread_if_of_use(&mut state);
        self.for_sessions.notify_all();
        self.wait_until(state, |state| state.scheduler.has_room())
    }

    /// Ends the current piece: all of its frames come out, and decoding goes on at the next start.
    pub fn end_piece(&self) {
        let state = &mut *self.state.lock();
        state.splitter.end(&mut state.scheduler);
        self.for_sessions.notify_all();
    }

    /// Waits until the taker is done with all that can be decoded without more input.
    pub fn settle(&self) -> Result<(), Halt> {
        let settled = |state: &State| state.scheduler.is_settled() && !state.taker_busy;
        self.wait_until(self.state.lock(), settled)
    }

    fn wait_until(
        &self,
        mut state: MutexGuard<State>,
        done: impl Fn(&State) -> bool,
    ) -> Result<(), Halt> {
        while state.check().is_ok() && !done(&state) {
            self.for_submitter.wait(&mut state);
        }
        state.check()
    }

    /// For a taker that has frames in hand: whether they are still of use, and the next outcome
    /// if it is ready and the taker `wants_more`.
    pub fn try_take(self: &Arc<Self>, wants_more: bool) -> Result<Option<Outcome>, Halt> {
        let mut state = self.state.lock();
        state.check()?;
        Ok(wants_more
            .then(|| self.pop(&mut state, Duration::ZERO))
            .flatten())
    }

    /// Waits for the next outcome, through any flush, for a taker that has no frame in hand.
    /// Gives nothing once decoding has stopped.
    pub fn take(self: &Arc<Self>) -> Option<Outcome> {
        let mut state = self.state.lock();
        let mut starved = Duration::ZERO;
        while !state.stopped {
            if let Some(outcome) = self.pop(&mut state, starved) {
                state.taker_busy = true;
                return Some(outcome);
            }
            state.taker_busy = false;
            self.for_submitter.notify_all();

            let (engine_bound, since) = (state.scheduler.has_backlog(), Instant::now());
            self.for_taker.wait(&mut state);
            if engine_bound {
                starved += since.elapsed();
            }
        }
        state.taker_busy = false;
        None
    }

    fn pop(self: &Arc<Self>, state: &mut MutexGuard<State>, starved: Duration) -> Option<Outcome> {
        let outcome = state.scheduler.pop()?;
        self.for_sessions.notify_all();
        if state.scheduler.has_room() {
            self.for_submitter.notify_all();
        }
        if let Some(before) = state.taken_at {
            let now = *state.taken_at.insert(Instant::now());
            let worked = (now - before).saturating_sub(starved);
            let demand = state.governor.observe(worked, starved);
            self.meet(state, demand);
        }
        Some(outcome)
    }

    /// Says whether downstream got the last frame. Waiting for those that it does not get, as on
    /// the way to a seek's target, earns no engine.
    pub fn set_in_demand(&self, in_demand: bool) {
        let mut state = self.state.lock();
        state.taken_at = in_demand.then(|| state.taken_at.unwrap_or_else(Instant::now));
    }

    fn meet(self: &Arc<Self>, state: &mut MutexGuard<State>, demand: Demand) {
        match demand {
            Demand::More => {
                let Some(capacity) = self.sessions.capacity() else {
                    return;
                };
                let (running, length) = (state.usage.engines, state.splitter.piece_length());
                state.governor.grow(running, length, &capacity);
            }
            Demand::Less => state.governor.give_one_back(),
            Demand::Steady => return,
        }
        self.apply_limits(state);
        self.add_thread_if_of_use(state);
    }

    /// Gives back everything but one engine, for others to use.
    pub fn release_extras(&self) {
        let mut state = self.state.lock();
        state.governor.shrink(1);
        self.apply_limits(&mut state);
    }

    fn apply_limits(&self, state: &mut State) {
        let limits = state.governor.limits();
        if state.scheduler.limits != limits {
            gst::debug!(CAT, "now allowed: {limits:?}");
            state.scheduler.limits = limits;
            self.wake_all();
        }
    }

    pub fn sessions(&self) -> &dyn Sessions {
        &*self.sessions
    }

    pub fn usage(&self) -> Usage {
        self.state.lock().usage
    }

    /// Drops all that is queued, and ends every wait until [`Engines::flush_stop`].
    pub fn flush_start(&self) {
        let mut state = self.state.lock();
        state.flushing = true;
        state.clear();
        self.wake_all();
    }

    /// Waits for the taker to drop what it has in hand, then takes input again.
    pub fn flush_stop(&self) {
        self.flush_start();
        let mut state = self.state.lock();
        while state.taker_busy && !state.stopped && !state.failed {
            self.for_submitter.wait(&mut state);
        }
        state.flushing = false;
    }

    /// Ends the stream with `error`, unless it has failed already.
    pub fn fail(&self, error: Error) {
        self.fail_locked(&mut self.state.lock(), error);
    }

    /// Runs a thread's body, so that a panic leaves no other thread waiting.
    pub fn failing_on_panic(&self, body: impl FnOnce()) {
        if panic::catch_unwind(AssertUnwindSafe(body)).is_err() {
            self.fail(Error::driver("a decoding thread", "it panicked"));
        }
    }

    fn fail_locked(&self, state: &mut MutexGuard<State>, error: Error) {
        if !std::mem::replace(&mut state.failing, true) {
            MutexGuard::unlocked(state, || (self.report)(error));
            state.failed = true;
            state.clear();
            self.wake_all();
        }
    }

    /// Ends every wait for good, and closes the sessions.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.stopped = true;
        state.clear();
        self.wake_all();
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        for thread in threads {
            // Each thread catches its own panics.
            let _ = thread.join();
        }
    }

    fn wake_all(&self) {
        self.for_submitter.notify_all();
        self.for_sessions.notify_all();
        self.for_taker.notify_all();
    }
}
