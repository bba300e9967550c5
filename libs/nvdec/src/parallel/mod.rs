//! Runs the scheduler: one worker thread for each session, between the thread that submits
//! buffers and the one that takes frames.

mod state;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use gst_hw_device::error::Result;
use gst_hw_device::memory::Stats;
use parking_lot::{Condvar, Mutex};

pub use self::state::Usage;
use self::state::{Locked, Shared, State};
use crate::CAT;
use crate::governor::{Bounds, Governor, Verdict};
use crate::requirements::Requirements;
use crate::session::{Gpu, Outcome};
use crate::splitter::Command;

/// Decodes one stream on as many sessions as are of use, and gives its frames in order.
pub struct ParallelDecoder(Arc<Shared>);

impl ParallelDecoder {
    /// `wake_taker` says that [`ParallelDecoder::take`] may have something, and must not block.
    pub fn new(
        gpu: &dyn Gpu,
        requirements: &Requirements,
        live: bool,
        mut bounds: Bounds,
        stats: Arc<Stats>,
        wake_taker: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        if live {
            gst::info!(CAT, "using one session, as the stream is live");
            bounds.max_sessions = 1;
        }
        Ok(Self(Arc::new(Shared {
            factory: gpu.session_factory(requirements, live, stats)?,
            state: Mutex::new(State::new(Governor::new(gpu.budget()?, bounds))),
            for_submitter: Condvar::new(),
            for_workers: Condvar::new(),
            wake_taker: Box::new(wake_taker),
        })))
    }

    /// Queues `commands`, without waiting for room.
    pub fn submit(&self, commands: Vec<Command>) {
        let state = &mut self.0.state.lock();
        if state.interrupted || commands.is_empty() {
            return;
        }
        let has_jumped = commands.iter().any(|c| matches!(c, Command::Jump));
        let State {
            splitter,
            scheduler,
            governor,
            ..
        } = &mut **state;
        for command in commands {
            splitter.apply(scheduler, command);
        }
        if has_jumped {
            governor.ask_for(scheduler.scattered_pieces());
        }
        self.0.for_workers.notify_all();
        self.0.grow_if_asked(state);
        worker::add_if_needed(&self.0, state);
    }

    /// Waits until more input is wanted, or for an interruption.
    pub fn wait_for_room(&self) {
        self.wait_until(|state| state.scheduler.has_room());
    }

    /// Waits until all that can be decoded without more input is taken, or for an interruption.
    pub fn settle(&self) {
        self.wait_until(|state| state.scheduler.is_settled());
    }

    fn wait_until(&self, is_done: impl Fn(&State) -> bool) {
        let must_wait = |state: &mut State| !state.interrupted && !is_done(state);
        (self.0.for_submitter).wait_while(&mut self.0.state.lock(), must_wait);
    }

    /// The next outcome, if it is ready. A taker that `is_idle` has nothing else to do meanwhile.
    pub fn take(&self, is_idle: bool) -> Result<Option<Outcome>> {
        let state = &mut self.0.state.lock();
        let Some(outcome) = state.scheduler.pop() else {
            if is_idle && let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
            if is_idle && state.scheduler.has_backlog() {
                state.starved_since.get_or_insert_with(Instant::now);
            }
            return Ok(None);
        };
        self.0.for_workers.notify_all();
        if state.scheduler.has_room() {
            self.0.for_submitter.notify_all();
        }
        self.follow_demand(state);
        Ok(Some(outcome))
    }

    /// Tells the governor how long downstream worked and waited for the frame just taken. The wait
    /// for the first, as on the way to a seek's target, earns no session.
    fn follow_demand(&self, state: &mut Locked) {
        let now = Instant::now();
        let waited = (state.starved_since.take()).map_or(Duration::ZERO, |since| now - since);
        let Some(before) = state.taken_at.replace(now) else {
            return;
        };
        match (state.governor).observe((now - before).saturating_sub(waited), waited) {
            Verdict::More => {
                self.0
                    .grow(state, "downstream waits for frames, or min-engines asks");
                worker::add_if_needed(&self.0, state);
            }
            Verdict::Fewer => {
                state.governor.give_one_back();
                self.0.apply_limits(state, "downstream no longer waits");
            }
            Verdict::Steady => {}
        }
    }

    /// Gives back everything but one session, for others to use.
    pub fn release_extras(&self) {
        let state = &mut self.0.state.lock();
        state.governor.shrink(1);
        self.0.apply_limits(state, "the stream has ended");
    }

    /// Says whether downstream takes the frames in system memory.
    pub fn set_bound_for_host(&self, for_host: bool) {
        self.0.factory.set_bound_for_host(for_host);
    }

    pub fn usage(&self) -> Usage {
        self.0.state.lock().usage
    }

    /// Drops all that is queued, and ends every wait until [`ParallelDecoder::resume`].
    pub fn interrupt(&self) {
        let _freed_outside_the_lock = self.0.state.lock().interrupt();
        self.0.for_submitter.notify_all();
        self.0.for_workers.notify_all();
    }

    /// Takes input again, whatever has failed before.
    pub fn resume(&self) {
        let mut state = self.0.state.lock();
        (state.interrupted, state.failure) = (state.stopped, None);
    }

    /// Ends every wait for good, and closes the sessions.
    pub fn stop(&self) {
        self.0.state.lock().stopped = true;
        self.interrupt();
        let mut state = self.0.state.lock();
        (self.0.for_submitter).wait_while(&mut state, |state| state.spawning > 0);
        let workers = std::mem::take(&mut state.workers);
        drop(state);
        for worker in workers {
            // Each catches its own panics.
            let _ = worker.join();
        }
    }
}

impl Drop for ParallelDecoder {
    fn drop(&mut self) {
        self.stop();
    }
}
