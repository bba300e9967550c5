//! The outlet of an element that enqueues its frames in the order in which they leave.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;

use gst::prelude::*;
use gst_hw_device::Fence;
use gst_hw_device::error::Result;
use gst_hw_device::memory::Block;
use gst_hw_device::transfer::{Delivery, IN_FLIGHT};
use parking_lot::Mutex;

use super::{Flow, Outlet, Source};

/// How many pushed device frames may still be unfinished.
const MAX_UNFINISHED: usize = 8;

/// Work that has been enqueued.
#[derive(Default)]
pub struct Pending {
    /// The frame that it gives, if any.
    pub delivery: Option<Delivery>,
    /// What it reads. Upstream's own memory goes back only when that is over.
    pub inputs: Vec<Arc<Block>>,
}

/// Pushes frames in order, each as soon as downstream may have it, and bounds the unfinished work.
/// Drain it before a serialized event or query goes on.
pub struct FrameQueue {
    outlet: Arc<Outlet>,
    waiting: Arc<Mutex<Waiting>>,
    /// The fences of the device frames that have been pushed, oldest first.
    unfinished: Mutex<VecDeque<Fence>>,
}

#[derive(Default)]
struct Waiting {
    queue: VecDeque<Pending>,
    /// The queue's length, and the one that the thread has taken.
    count: usize,
    /// How many of those have a frame.
    frames: usize,
    /// Downstream has ended this segment. An encoder that takes a snapshot would take any more too.
    has_had_enough: bool,
}

impl FrameQueue {
    /// The outlet's thread calls `push`, until [`Outlet::close`].
    pub fn start(
        element: &impl IsA<gst::Element>,
        push: impl FnMut(gst::Buffer) -> Flow + Send + 'static,
    ) -> Result<Self> {
        let (outlet, waiting) = (Outlet::new(element), Arc::<Mutex<Waiting>>::default());
        outlet.start(Pusher(waiting.clone(), push))?;
        Ok(Self {
            outlet,
            waiting,
            unfinished: Mutex::default(),
        })
    }

    /// Gives back a frame that the caller is to push at once, such as one on a device. Any other
    /// is pushed when it has finished. This blocks while too much is unfinished, and its failure
    /// may be that of an earlier push.
    pub fn send(&self, mut pending: Pending) -> Result<Option<gst::Buffer>, gst::FlowError> {
        let is_next = self.waiting.lock().frames == 0;
        let ready = (pending.delivery).take_if(|frame| is_next && !frame.must_wait());
        pending.inputs.retain(|input| input.would_block_on_drop());
        if pending.delivery.is_some() || !pending.inputs.is_empty() {
            self.enqueue(pending);
        }
        self.flow()?;

        let Some(ready) = ready else {
            return Ok(None);
        };
        self.unfinished.lock().extend(ready.fence());
        let buffer = self.wait_for_all_but(MAX_UNFINISHED).and(ready.finish());
        buffer.map(Some).map_err(|error| {
            self.fail(error);
            gst::FlowError::Error
        })
    }

    /// As [`Outlet::may_end_stream`], once the work on the frames that were pushed has ended too.
    pub fn may_end_stream(&self) -> bool {
        if let Err(error) = self.wait_for_all_but(0) {
            self.fail(error);
        }
        self.outlet.may_end_stream()
    }

    /// As [`Outlet::follow`]. A serialized event also waits here for the frames before it.
    pub fn follow(&self, event: &gst::EventRef) {
        if event.type_() == gst::EventType::FlushStop {
            // A failure of flushed work must not end the stream that follows.
            self.unfinished.lock().clear();
        } else if event.is_serialized() {
            self.drain();
        }
        if matches!(
            event.type_(),
            gst::EventType::Segment | gst::EventType::StreamStart
        ) {
            self.waiting.lock().has_had_enough = false;
        }
        self.outlet.follow(event);
    }

    fn enqueue(&self, pending: Pending) {
        let mut waiting = self.waiting.lock();
        waiting.count += 1;
        waiting.frames += usize::from(pending.delivery.is_some());
        waiting.queue.push_back(pending);
        drop(waiting);
        self.wake();
        self.wait_for_room(|| self.waiting.lock().count < IN_FLIGHT);
    }

    fn wait_for_all_but(&self, left: usize) -> Result<()> {
        let mut unfinished = self.unfinished.lock();
        let excess = unfinished.len().saturating_sub(left);
        let mut oldest = unfinished.drain(..excess);
        oldest.try_for_each(|fence| fence.wait())
    }
}

impl Deref for FrameQueue {
    type Target = Outlet;

    fn deref(&self) -> &Outlet {
        &self.outlet
    }
}

struct Pusher<P>(Arc<Mutex<Waiting>>, P);

impl<P: FnMut(gst::Buffer) -> Flow + Send + 'static> Source for Pusher<P> {
    fn push_next(&mut self) -> Result<Option<Flow>> {
        let Self(waiting, push) = self;
        let Some(Pending { delivery, inputs }) = waiting.lock().queue.pop_front() else {
            return Ok(None);
        };
        let buffer = delivery.map(Delivery::finish).transpose()?;
        drop(inputs);
        let has_had_enough = waiting.lock().has_had_enough;
        let pushed = buffer.map(|buffer| match has_had_enough {
            true => Err(gst::FlowError::Eos),
            false => push(buffer),
        });

        let mut waiting = waiting.lock();
        waiting.has_had_enough |= pushed == Some(Err(gst::FlowError::Eos));
        waiting.count -= 1;
        waiting.frames -= usize::from(pushed.is_some());
        Ok(Some(pushed.unwrap_or(Ok(gst::FlowSuccess::Ok))))
    }

    fn discard(&mut self) {
        // Dropping these waits for the work on them, so it is done outside the lock.
        let _frames = std::mem::take(&mut *self.0.lock());
    }
}
