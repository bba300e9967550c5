//! Runs the scheduler: one thread for each decoder session, between the thread that submits
//! buffers and the one that takes frames.
//!
//! One lock guards all the state, and nothing slow is done under it.

mod worker;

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

/// A wait ended early, as [`Engines::interrupt`] was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupted;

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
    interrupted: bool,
    stopped: bool,
    /// The first failure since the last interruption.
    failure: Option<Error>,
    threads: Vec<JoinHandle<()>>,
    /// A thread is opening its session.
    opening: bool,
    idle: usize,
    usage: Usage,
    /// Since when the taker has waited for the engines, with nothing in hand.
    starved_since: Option<Instant>,
    /// When the taker last got something, if downstream has been using what it gets.
    taken_at: Option<Instant>,
}

impl State {
    fn check(&self) -> Result<(), Interrupted> {
        match self.interrupted {
            true => Err(Interrupted),
            false => Ok(()),
        }
    }

    fn clear(&mut self) {
        self.scheduler.clear();
        self.splitter.forget_pieces();
        (self.taken_at, self.starved_since) = (None, None);
        self.governor.forget();
    }
}

pub struct Engines {
    sessions: Box<dyn Sessions>,
    wake_taker: Box<dyn Fn() + Send + Sync>,
    state: Mutex<State>,
    for_submitter: Condvar,
    for_sessions: Condvar,
}

impl Engines {
    /// `wake_taker` says that [`Engines::take`] may have something, and must not block. The
    /// threads keep the result alive until [`Engines::stop`].
    pub fn new(
        sessions: Box<dyn Sessions>,
        governor: Governor,
        wake_taker: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        let mut scheduler = Scheduler::new();
        scheduler.limits = governor.limits();
        Arc::new(Self {
            sessions,
            wake_taker: Box::new(wake_taker),
            state: Mutex::new(State {
                scheduler,
                splitter: Splitter::default(),
                governor,
                interrupted: false,
                stopped: false,
                failure: None,
                threads: Vec::new(),
                opening: false,
                idle: 0,
                usage: Usage::default(),
                starved_since: None,
                taken_at: None,
            }),
            for_submitter: Condvar::new(),
            for_sessions: Condvar::new(),
        })
    }

    /// Queues a buffer, then waits until another is wanted.
    pub fn submit(
        self: &Arc<Self>,
        frame: FrameId,
        unit: Result<Unit, Malformed>,
        skip: SkipFrames,
    ) -> Result<(), Interrupted> {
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

    /// Waits until the taker has had all that can be decoded without more input.
    pub fn settle(&self) -> Result<(), Interrupted> {
        self.wait_until(self.state.lock(), |state| state.scheduler.is_settled())
    }

    fn wait_until(
        &self,
        mut state: MutexGuard<State>,
        done: impl Fn(&State) -> bool,
    ) -> Result<(), Interrupted> {
        while state.check().is_ok() && !done(&state) {
            self.for_submitter.wait(&mut state);
        }
        state.check()
    }

    /// The next outcome, if it is ready. A taker that `is_idle` has nothing else to do meanwhile.
    pub fn take(self: &Arc<Self>, is_idle: bool) -> Result<Option<Outcome>> {
        let state = &mut self.state.lock();
        let Some(outcome) = state.scheduler.pop() else {
            if let Some(failure) = state.failure.clone().filter(|_| is_idle) {
                return Err(failure);
            }
            if is_idle && state.scheduler.has_backlog() {
                state.starved_since.get_or_insert_with(Instant::now);
            }
            return Ok(None);
        };
        self.for_sessions.notify_all();
        if state.scheduler.has_room() {
            self.for_submitter.notify_all();
        }
        let starved = state.starved_since.take();
        let starved = starved.map_or(Duration::ZERO, |since| since.elapsed());
        if let Some(before) = state.taken_at {
            let now = *state.taken_at.insert(Instant::now());
            let worked = (now - before).saturating_sub(starved);
            let demand = state.governor.observe(worked, starved);
            self.meet(state, demand);
        }
        Ok(Some(outcome))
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

    /// Drops all that is queued, and ends every wait until [`Engines::resume`].
    pub fn interrupt(&self) {
        let mut state = self.state.lock();
        state.interrupted = true;
        state.clear();
        self.for_submitter.notify_all();
        self.for_sessions.notify_all();
    }

    /// Takes input again, whatever has failed before.
    pub fn resume(&self) {
        let mut state = self.state.lock();
        (state.interrupted, state.failure) = (false, None);
    }

    /// Has the taker end the stream with `error`, unless it has failed already.
    fn fail(&self, state: &mut State, error: Error) {
        state.failure.get_or_insert(error);
        (self.wake_taker)();
    }

    /// Ends every wait for good, and closes the sessions.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        (state.stopped, state.interrupted) = (true, true);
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
        (self.wake_taker)();
    }
}
