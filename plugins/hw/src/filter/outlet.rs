//! Waits for frames on a thread of its own, and pushes each as soon as it has finished.
//!
//! The streaming thread is then free to enqueue the next frame, with no `queue` in the pipeline,
//! and a finished frame never waits for more input.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use gst::prelude::*;
use parking_lot::{Condvar, Mutex};

use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::Block;
use gst_hw_device::transfer::Delivery;

/// One frame each in the upload, the kernel and the download, and one being pushed.
const IN_FLIGHT: usize = 4;

type Flow = Result<gst::FlowSuccess, gst::FlowError>;

pub struct Pending {
    /// `None` if the frame has been pushed already.
    pub delivery: Option<Delivery>,
    /// Upstream's memory, which goes back as soon as our work has read it.
    pub input: Option<Arc<Block>>,
}

pub struct Outlet {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Pending>,
    /// The queue's length, and the one that the thread has taken.
    unfinished: usize,
    /// A push's failure that upstream has not heard of yet.
    refusal: Option<gst::FlowError>,
    /// Whether frames are dropped, after a flush or a failure.
    discarding: Option<gst::FlowError>,
    closed: bool,
}

impl State {
    fn take_refusal(&mut self) -> Option<gst::FlowError> {
        self.discarding.or(self.refusal.take())
    }
}

impl Outlet {
    pub fn new(pad: gst::Pad) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let theirs = shared.clone();
        let thread = std::thread::Builder::new().name("hw-outlet".into());
        let thread = thread.spawn(move || theirs.run(&pad));
        let thread = thread.map_err(|cause| Error::driver("starting a thread", cause))?;
        let thread = Mutex::new(Some(thread));
        Ok(Self { shared, thread })
    }

    /// Blocks while too many frames are unfinished. The result is that of an earlier push.
    pub fn send(&self, pending: Pending) -> Flow {
        let mut state = self.shared.state.lock();
        state.queue.push_back(pending);
        state.unfinished += 1;
        self.shared.changed.notify_all();
        self.shared.changed.wait_while(&mut state, |state| {
            state.unfinished >= IN_FLIGHT && state.discarding.is_none()
        });
        state.take_refusal().map_or(Ok(gst::FlowSuccess::Ok), Err)
    }

    /// Blocks until every frame has gone.
    pub fn drain(&self) {
        let mut state = self.shared.state.lock();
        self.shared
            .changed
            .wait_while(&mut state, |state| state.unfinished > 0);
    }

    /// Why the stream should stop, if upstream has not been told.
    pub fn take_refusal(&self) -> Option<gst::FlowError> {
        self.shared.state.lock().take_refusal()
    }

    /// Drops the frames that have not gone yet, and those that follow, for this reason.
    pub fn discard(&self, reason: gst::FlowError) {
        self.shared.state.lock().discarding = Some(reason);
        self.shared.changed.notify_all();
    }

    /// Posts `error` unless one has been, and drops all frames until the next flush.
    pub fn fail(&self, element: &impl IsA<gst::Element>, error: Error) {
        self.shared.fail(element.as_ref(), error);
    }

    pub fn has_failed(&self) -> bool {
        self.shared.state.lock().discarding == Some(gst::FlowError::Error)
    }

    /// Drops the frames that are left, and ends the thread.
    pub fn close(&self) {
        self.shared.state.lock().closed = true;
        self.discard(gst::FlowError::Flushing);
        let thread = self.thread.lock().take();
        // The thread only panics if downstream does, which has then been reported.
        let _ = thread.map(JoinHandle::join);
    }

    /// Ends a flush.
    pub fn resume(&self) {
        self.drain();
        let mut state = self.shared.state.lock();
        (state.discarding, state.refusal) = (None, None);
    }
}

impl Shared {
    fn run(&self, pad: &gst::Pad) {
        while let Some(Pending { delivery, input }) = self.next() {
            let buffer = delivery.map(Delivery::finish);
            drop(input);
            let is_wanted = self.state.lock().discarding.is_none();
            let refusal = match buffer.filter(|_| is_wanted) {
                Some(Ok(buffer)) => pad.push(buffer).err(),
                Some(Err(error)) => {
                    pad.parent_element()
                        .inspect(|element| self.fail(element, error));
                    None
                }
                None => None,
            };
            let mut state = self.state.lock();
            state.refusal = refusal.or(state.refusal);
            state.unfinished -= 1;
            self.changed.notify_all();
        }
    }

    fn next(&self) -> Option<Pending> {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.queue.is_empty() && !state.closed);
        state.queue.pop_front()
    }

    fn fail(&self, element: &gst::Element, error: Error) {
        let earlier = self.state.lock().discarding.replace(gst::FlowError::Error);
        self.changed.notify_all();
        if earlier != Some(gst::FlowError::Error) {
            error.post(element);
        }
    }
}
