//! The thread of one session: it claims pieces and decodes them, until it is one too many.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use parking_lot::MutexGuard;

use super::{Engines, State};
use crate::hwnvdec::CAT;
use crate::hwnvdec::feeder::Feeder;
use crate::hwnvdec::scheduler::{PieceId, Step};
use crate::hwnvdec::session::Outcome;
use gst_hw_device::error::{Error, Result};

/// Makes an error of a panic, so that it leaves no other thread waiting.
fn catching_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |_| Err(Error::driver("a decoding thread", "it panicked"));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}

impl Engines {
    pub(super) fn add_thread_if_of_use(self: &Arc<Self>, state: &mut MutexGuard<State>) {
        let allowed = state.usage.engines < state.scheduler.limits.engines;
        let covered = state.opening || state.idle > 0 || state.failure.is_some();
        if !allowed || covered || !state.scheduler.has_unclaimed() {
            return;
        }
        let engines = self.clone();
        let thread = thread::Builder::new().name("hwnvdec-engine".into());
        match thread.spawn(move || engines.run_session()) {
            Ok(thread) => {
                state.opening = true;
                state.threads.retain(|thread| !thread.is_finished());
                state.threads.push(thread);
            }
            Err(error) => self.could_not_open(state, Error::driver("starting a thread", error)),
        }
    }

    /// Only the first session is needed; the stream goes on without the others.
    fn could_not_open(&self, state: &mut MutexGuard<State>, error: Error) {
        if state.usage.engines == 0 {
            return self.fail(state, error);
        }
        gst::warning!(CAT, "staying at {} engines: {error}", state.usage.engines);
        let running = state.usage.engines;
        state.governor.cap(running);
        self.apply_limits(state);
    }

    fn run_session(self: &Arc<Self>) {
        let session = catching_panic(|| self.sessions.open());
        let mut state = self.state.lock();
        state.opening = false;
        let mut feeder = match session {
            Ok(session) => Feeder::new(session),
            Err(error) => return self.could_not_open(&mut state, error),
        };
        state.usage.engines += 1;
        state.usage.peak_engines = state.usage.peak_engines.max(state.usage.engines);

        let mut result = Ok(());
        while result.is_ok()
            && !state.stopped
            && state.usage.engines <= state.scheduler.limits.engines
        {
            if let Some(piece) = state.scheduler.claim() {
                state.usage.pieces += 1;
                self.add_thread_if_of_use(&mut state);
                result = catching_panic(|| self.decode_piece(&mut state, &mut feeder, piece));
            } else {
                state.idle += 1;
                self.for_sessions.wait(&mut state);
                state.idle -= 1;
            }
        }
        if let Err(error) = result {
            self.fail(&mut state, error);
        }
        state.usage.engines -= 1;
        let back_to_one = state.usage.engines == 1;
        drop(state);
        if back_to_one {
            self.sessions.trim();
        }
    }

    fn decode_piece(
        &self,
        state: &mut MutexGuard<State>,
        feeder: &mut Feeder,
        piece: PieceId,
    ) -> Result<()> {
        let mut out = Vec::new();
        let mut may_have_more = false;
        loop {
            match state.scheduler.step(piece) {
                Step::Decode(packet) => {
                    if state.scheduler.has_room() {
                        self.for_submitter.notify_all();
                    }
                    MutexGuard::unlocked(state, || feeder.feed(packet, &mut out))?;
                    may_have_more = true;
                }
                Step::Wait if may_have_more => {
                    may_have_more = MutexGuard::unlocked(state, || feeder.collect(&mut out))?;
                }
                Step::Wait => {
                    state.scheduler.rest(piece);
                    if state.scheduler.is_settled() {
                        self.for_submitter.notify_all();
                    }
                    self.for_sessions.wait(state);
                }
                Step::Finish => {
                    MutexGuard::unlocked(state, || feeder.finish(&mut out))?;
                    self.deliver(state, piece, &mut out);
                    state.scheduler.complete(piece);
                    self.wake_all();
                    return Ok(());
                }
                Step::Abandon => {
                    MutexGuard::unlocked(state, || feeder.abandon());
                    return Ok(());
                }
            }
            self.deliver(state, piece, &mut out);
        }
    }

    fn deliver(&self, state: &mut State, piece: PieceId, out: &mut Vec<Outcome>) {
        if !out.is_empty() {
            state.scheduler.deliver(piece, out.drain(..));
            let held = state.scheduler.held_bytes();
            state.usage.peak_bytes = state.usage.peak_bytes.max(held);
            state
                .governor
                .watch_memory(held, || self.sessions.capacity());
            self.apply_limits(state);
            (self.wake_taker)();
        }
    }
}
