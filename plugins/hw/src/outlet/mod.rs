//! The thread that pushes an element's frames as they finish, and keeps their flow for upstream.
//!
//! The streaming thread is then free to start on the next frame, with no `queue` in the pipeline,
//! and a finished frame never waits for more input. Upstream learns of a refusal with a later
//! buffer. An element whose frames are in order as it enqueues them needs only a [`FrameQueue`].

mod queue;
#[cfg(test)]
mod tests;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use gst::prelude::*;
use gst_hw_device::error::{Error, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

pub use queue::{FrameQueue, Pending};

pub type Flow = Result<gst::FlowSuccess, gst::FlowError>;

/// Where an outlet's frames come from. The outlet's thread calls it, with no lock held.
pub trait Source: Send + 'static {
    /// Waits for the oldest frame's pixels, and pushes it. Gives nothing if there is no frame,
    /// after which the outlet sleeps until [`Outlet::wake`].
    fn push_next(&mut self) -> Result<Option<Flow>>;

    /// Drops every frame, as the stream is flushing, has failed or has stopped.
    fn discard(&mut self);
}

pub struct Outlet {
    element: glib::WeakRef<gst::Element>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    thread: Option<JoinHandle<()>>,
    /// The source may have a frame that the thread has not seen.
    woken: bool,
    /// The thread is calling the source.
    busy: bool,
    /// A push's failure that upstream has not heard of yet.
    refusal: Option<gst::FlowError>,
    /// Why frames are dropped: a flush, or a failure since the last flush.
    discarding: Option<gst::FlowError>,
    has_posted_error: bool,
    closed: bool,
}

impl Outlet {
    pub fn new(element: &impl IsA<gst::Element>) -> Arc<Self> {
        Arc::new(Self {
            element: element.as_ref().downgrade(),
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    /// Starts the thread, which runs until [`Outlet::close`].
    pub fn start(self: &Arc<Self>, source: impl Source) -> Result<()> {
        let outlet = self.clone();
        let thread = thread::Builder::new().name("hw-outlet".into());
        let thread = thread.spawn(move || outlet.run(source));
        let thread = thread.map_err(|cause| Error::driver("starting a thread", cause))?;
        self.state.lock().thread = Some(thread);
        Ok(())
    }

    /// Says that the source has a frame.
    pub fn wake(&self) {
        self.state.lock().woken = true;
        self.changed.notify_all();
    }

    /// What to tell upstream: why frames are being dropped, or else the refusal of an earlier push.
    pub fn flow(&self) -> Flow {
        let mut state = self.state.lock();
        let refusal = state.discarding.or(state.refusal.take());
        refusal.map_or(Ok(gst::FlowSuccess::Ok), Err)
    }

    /// Keeps the failure of a push that another thread made, for upstream's next buffer.
    pub fn refuse(&self, refusal: gst::FlowError) {
        self.state.lock().refusal = Some(refusal);
    }

    /// Blocks until the source has no frame left.
    pub fn drain(&self) {
        let mut state = self.state.lock();
        let is_at_work = |state: &mut State| state.busy || (state.woken && !state.closed);
        self.changed.wait_while(&mut state, is_at_work);
    }

    /// Follows the stream by an event on its way downstream. Call it before the event goes on.
    pub fn follow(&self, event: &gst::EventRef) {
        match event.type_() {
            gst::EventType::FlushStart => self.discard(gst::FlowError::Flushing),
            gst::EventType::FlushStop => {
                self.discard(gst::FlowError::Flushing);
                self.drain();
                let mut state = self.state.lock();
                (state.discarding, state.refusal) = (None, None);
                state.has_posted_error = false;
            }
            // Downstream had had enough of the old segment only.
            gst::EventType::Segment | gst::EventType::StreamStart => {
                let refusal = &mut self.state.lock().refusal;
                refusal.take_if(|flow| *flow == gst::FlowError::Eos);
            }
            _ => {}
        }
    }

    /// Waits for the last frames, and says whether the end of the stream may follow them.
    pub fn may_end_stream(&self) -> bool {
        self.drain();
        let flow = self.flow();
        // Upstream has no buffer left with which to learn of this, and would post the same. An
        // unlinked pad is no error, as only upstream knows whether it has other branches.
        if flow == Err(gst::FlowError::NotNegotiated)
            && let Some(element) = self.element.upgrade()
        {
            let reason = "streaming stopped, reason not-negotiated";
            gst::element_error!(element, gst::StreamError::Failed, ["{reason}"]);
        }
        // After a failure, the end of the stream would make a cut-off result look whole.
        flow != Err(gst::FlowError::Error)
    }

    /// Drops the frames that have not gone yet, and all others until a flush ends.
    pub fn discard(&self, reason: gst::FlowError) {
        self.state.lock().discarding = Some(reason);
        self.wake();
    }

    /// Posts `error`, unless one has been since the last flush, and drops all frames until the next.
    pub fn fail(&self, error: Error) {
        let is_first = !std::mem::replace(&mut self.state.lock().has_posted_error, true);
        // The cause goes on the bus before upstream can add its own, vaguer error.
        if is_first && let Some(element) = self.element.upgrade() {
            error.post(&element);
        }
        self.discard(gst::FlowError::Error);
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().discarding == Some(gst::FlowError::Error)
    }

    /// Drops the frames that are left, ends the thread and drops the source.
    pub fn close(&self) {
        let mut state = self.state.lock();
        (state.closed, state.discarding) = (true, Some(gst::FlowError::Flushing));
        let thread = state.thread.take();
        drop(state);
        self.changed.notify_all();
        // The thread catches the panics of pushing.
        let _ = thread.map(JoinHandle::join);
    }

    /// Blocks until a push has made `has_room` true, or frames are being dropped.
    fn wait_for_room(&self, has_room: impl Fn() -> bool) {
        let mut state = self.state.lock();
        let must_wait = |state: &mut State| state.discarding.is_none() && !has_room();
        self.changed.wait_while(&mut state, must_wait);
    }

    fn run(&self, mut source: impl Source) {
        let mut state = self.state.lock();
        while !state.closed {
            if !std::mem::take(&mut state.woken) {
                self.changed.wait(&mut state);
                continue;
            }
            state.busy = true;
            if state.discarding.is_some() {
                MutexGuard::unlocked(&mut state, || source.discard());
            } else if let Some(flow) = MutexGuard::unlocked(&mut state, || self.push(&mut source)) {
                state.refusal = flow.err().or(state.refusal);
                state.woken = true;
            }
            state.busy = false;
            self.changed.notify_all();
        }
        drop(state);
        source.discard();
    }

    fn push(&self, source: &mut impl Source) -> Option<Flow> {
        let panicked = |_| Err(Error::driver("pushing a frame", "it panicked"));
        let pushed = panic::catch_unwind(AssertUnwindSafe(|| source.push_next()));
        let pushed = pushed.unwrap_or_else(panicked);
        pushed.map_err(|error| self.fail(error)).ok().flatten()
    }
}
