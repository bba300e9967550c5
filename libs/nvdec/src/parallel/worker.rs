//! The thread of one session: it claims pieces and decodes them, until it is one too many.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use gst_hw_device::error::{Error, Result};
use parking_lot::MutexGuard;

use super::state::{Locked, Shared};
use crate::CAT;
use crate::feeder::Feeder;
use crate::scheduler::{PieceId, Step};
use crate::session::Outcome;

/// Starts a worker, if a piece waits for one and the limits allow it.
pub fn add_if_needed(shared: &Arc<Shared>, state: &mut Locked) {
    if !state.needs_worker() {
        return;
    }
    state.opening = true;
    state.spawning += 1;
    let (theirs, thread) = (
        shared.clone(),
        thread::Builder::new().name("hwnvdec-worker".into()),
    );
    let spawned = MutexGuard::unlocked(state, || thread.spawn(move || run(&theirs)));
    state.spawning -= 1;
    shared.for_submitter.notify_all();
    match spawned {
        Ok(worker) => {
            state.workers.retain(|worker| !worker.is_finished());
            state.workers.push(worker);
        }
        Err(cause) => could_not_open(shared, state, Error::driver("starting a thread", cause)),
    }
}

/// Only the first session is needed; the stream goes on without the others.
fn could_not_open(shared: &Shared, state: &mut Locked, error: Error) {
    state.opening = false;
    let running = state.usage.sessions;
    if running == 0 {
        return shared.fail(state, error);
    }
    gst::warning!(CAT, "staying at {running} sessions: {error}");
    state.governor.cap(running);
    shared.apply_limits(state, "no other could be opened");
}

fn run(shared: &Arc<Shared>) {
    let session = catching_panic(|| shared.factory.open());
    let mut state = shared.state.lock();
    let mut feeder = match session {
        Ok(session) => Feeder::new(session),
        Err(error) => return could_not_open(shared, &mut state, error),
    };
    state.opening = false;
    state.usage.sessions += 1;
    state.usage.peak_sessions = state.usage.peak_sessions.max(state.usage.sessions);

    while !state.stopped && state.usage.sessions <= state.scheduler.limits.sessions {
        let Some(piece) = state.scheduler.claim() else {
            state.idle_workers += 1;
            shared.for_workers.wait(&mut state);
            state.idle_workers -= 1;
            continue;
        };
        state.usage.pieces += 1;
        add_if_needed(shared, &mut state);
        if let Err(error) = catching_panic(|| decode(shared, &mut state, &mut feeder, piece)) {
            shared.fail(&mut state, error);
            break;
        }
    }
    state.usage.sessions -= 1;
    let is_back_to_one = state.usage.sessions == 1 && !state.stopped;
    drop(state);
    drop(feeder);
    if is_back_to_one {
        shared.factory.trim();
    }
}

fn decode(
    shared: &Arc<Shared>,
    state: &mut Locked,
    feeder: &mut Feeder,
    piece: PieceId,
) -> Result<()> {
    let mut out = Vec::new();
    let mut may_have_more = false;
    loop {
        match state.scheduler.step(piece) {
            Step::Decode(packet) => {
                state.usage.units += 1;
                if state.scheduler.has_room() {
                    shared.for_submitter.notify_all();
                }
                MutexGuard::unlocked(state, || feeder.feed(packet, &mut out))?;
                may_have_more = true;
                // What a session costs is known only once one has read the stream's headers.
                shared.grow_if_asked(state);
                add_if_needed(shared, state);
            }
            Step::Wait if may_have_more => {
                may_have_more = MutexGuard::unlocked(state, || feeder.collect(&mut out))?;
            }
            Step::Wait => {
                state.scheduler.rest(piece);
                if state.scheduler.is_settled() {
                    shared.for_submitter.notify_all();
                }
                shared.for_workers.wait(state);
            }
            Step::Finish => {
                MutexGuard::unlocked(state, || feeder.finish(&mut out))?;
                deliver(shared, state, piece, &mut out);
                state.scheduler.complete(piece);
                shared.wake_all();
                return Ok(());
            }
            Step::Abandon => {
                MutexGuard::unlocked(state, || {
                    out.clear();
                    feeder.abandon();
                });
                return Ok(());
            }
        }
        deliver(shared, state, piece, &mut out);
    }
}

fn deliver(shared: &Shared, state: &mut Locked, piece: PieceId, out: &mut Vec<Outcome>) {
    if out.is_empty() {
        return;
    }
    state.scheduler.deliver(piece, out);
    (shared.wake_taker)();
    let held = state.scheduler.held_bytes();
    state.usage.peak_bytes = state.usage.peak_bytes.max(held);
    if state.governor.should_watch_memory(held)
        && let Some(capacity) = MutexGuard::unlocked(state, || shared.factory.capacity())
    {
        state.governor.watch_memory(held, &capacity);
        shared.apply_limits(state, "others have taken the memory");
    }
}

/// Makes an error of a panic, so that it leaves no other thread waiting.
fn catching_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |_| Err(Error::driver("a decoding thread", "it panicked"));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}
