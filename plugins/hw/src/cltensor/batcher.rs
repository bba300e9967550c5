//! The open batch, which the streams fill in turn, and the closed ones that wait for downstream.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst_hw_device::Device;
use gst_hw_device::error::Result;
use gst_hw_device::memory::Residence;
use gst_hw_device::transfer::{Engine, Frame};
use gst_hw_meta::batch::Slot;
use gst_hw_render::Target;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::shape::Shape;
use crate::outlet::{Flow, Outlet};

/// The streams wait while this many batches and events do.
const MAX_CLOSED: usize = 2;

pub struct Batch {
    pub shape: Shape,
    pub memory: Frame,
    /// Those that are filled, by their place.
    pub slots: BTreeMap<usize, Slot>,
    deadline: Option<Instant>,
}

impl Batch {
    /// The slots that `entry` would fill, unless it must go into another batch.
    fn places_for(&self, entry: &Entry) -> Option<Vec<usize>> {
        let next = self.slots.last_key_value().map_or(0, |(last, _)| last + 1);
        let places = entry.aim.clone().unwrap_or(vec![next]);
        let is_free = |place: &usize| *place < self.shape.slots && !self.slots.contains_key(place);
        (self.shape == entry.shape && places.iter().all(is_free)).then_some(places)
    }

    /// Each run of slots that are not filled.
    pub fn gaps(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.slots.keys().map(|at| at + 1));
        let ends = self.slots.keys().copied().chain([self.shape.slots]);
        let runs = starts.zip(ends).map(|(start, end)| start..end);
        runs.filter(|run| !run.is_empty())
    }
}

pub enum Item {
    Batch(Box<Batch>),
    Event(gst::Event),
}

/// A frame that is ready to be drawn.
pub struct Entry<'a> {
    pub device: &'a Arc<Device>,
    pub shape: Shape,
    pub slot: Slot,
    /// The slots that it asks for, all within the shape.
    pub aim: Option<Vec<usize>>,
    /// How long a batch that it opens may wait for more.
    pub timeout: Option<Duration>,
}

pub struct Batcher {
    pub outlet: Arc<Outlet>,
    state: Mutex<State>,
    /// Tells the outlet's thread that a batch has closed or gone.
    changed: Condvar,
}

struct State {
    /// Every slot is drawn through it, so that a batch's last fence covers them all.
    engine: Engine,
    open: Option<Box<Batch>>,
    closed: VecDeque<Item>,
    /// The streams that wait for room, in the order in which they came.
    line: VecDeque<Arc<Waiter>>,
}

/// Each is woken by itself. With many streams, waking them all takes longer than drawing a frame.
struct Waiter {
    batch_size: usize,
    called: Condvar,
}

impl State {
    /// Those at the head of the line for whom a slot is free. They may take those in any order.
    fn admitted(&self) -> impl Iterator<Item = &Arc<Waiter>> {
        let free = match (&self.open, self.line.front()) {
            _ if self.closed.len() >= MAX_CLOSED => 0,
            (Some(open), _) => open.shape.slots - open.slots.len(),
            (None, first) => first.map_or(0, |first| first.batch_size),
        };
        self.line.iter().take(free)
    }

    fn call_admitted(&self) {
        for waiter in self.admitted() {
            waiter.called.notify_one();
        }
    }
}

impl Batcher {
    pub fn new(engine: Engine, outlet: Arc<Outlet>) -> Self {
        let state = State {
            engine,
            open: None,
            closed: VecDeque::new(),
            line: VecDeque::new(),
        };
        Self {
            outlet,
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// Waits for the turn of `pad`, and has `draw` fill the entry's slots. A failure here is the
    /// device's, and ends every stream.
    pub fn add(
        &self,
        pad: &gst::Pad,
        entry: Entry,
        draw: impl FnMut(&mut Engine, &Target) -> Result<()>,
    ) -> Flow {
        self.try_add(pad, entry, draw).unwrap_or_else(|error| {
            self.outlet.fail(error);
            self.clear();
            Err(gst::FlowError::Error)
        })
    }

    fn try_add(
        &self,
        pad: &gst::Pad,
        entry: Entry,
        mut draw: impl FnMut(&mut Engine, &Target) -> Result<()>,
    ) -> Result<Flow> {
        let mut guard = self.state.lock();
        if let Err(refusal) = self.wait_for_turn(&mut guard, pad, entry.shape.slots) {
            guard.call_admitted();
            return Ok(Err(refusal));
        }
        let state = &mut *guard;
        if (state.open.as_ref()).is_some_and(|open| open.places_for(&entry).is_none()) {
            self.close(state);
        }
        let open = match &mut state.open {
            Some(open) => open,
            none => none.insert(Box::new(Batch {
                shape: entry.shape,
                memory: (state.engine)
                    .allocate_bytes(Residence::Device(entry.device.clone()), entry.shape.bytes())?,
                slots: BTreeMap::new(),
                deadline: None,
            })),
        };
        for place in open.places_for(&entry).expect("an empty batch has room") {
            let (block, tensor) = (open.memory.block(), &entry.shape.slot);
            let target = Target::tensor(block, place * tensor.bytes(), tensor)?;
            draw(&mut state.engine, &target)?;
            let index = place as u64;
            open.slots.insert(
                place,
                Slot {
                    index,
                    ..entry.slot
                },
            );
        }

        if open.slots.len() == open.shape.slots {
            self.close(state);
        } else if let (None, Some(timeout)) = (open.deadline, entry.timeout) {
            open.deadline = Instant::now().checked_add(timeout);
            self.outlet.wake();
        }
        state.call_admitted();
        Ok(Ok(gst::FlowSuccess::Ok))
    }

    /// When downstream is the slower side, this gives each stream one slot in turn.
    fn wait_for_turn(
        &self,
        state: &mut MutexGuard<State>,
        pad: &gst::Pad,
        batch_size: usize,
    ) -> Flow {
        let is_flushing = || pad.pad_flags().contains(gst::PadFlags::FLUSHING);
        let waiter = Arc::new(Waiter {
            batch_size,
            called: Condvar::new(),
        });
        state.line.push_back(waiter.clone());
        while !is_flushing() && !state.admitted().any(|other| Arc::ptr_eq(other, &waiter)) {
            waiter.called.wait(state);
        }
        state.line.retain(|other| !Arc::ptr_eq(other, &waiter));
        match is_flushing() {
            true => Err(gst::FlowError::Flushing),
            false => self.outlet.flow(),
        }
    }

    /// Closes the open batch, and sends `event` after it.
    pub fn send_after_batch(&self, event: gst::Event) {
        let mut state = self.state.lock();
        self.close(&mut state);
        state.closed.push_back(Item::Event(event));
        self.outlet.wake();
    }

    pub fn end_batch(&self) {
        self.close(&mut self.state.lock());
    }

    fn close(&self, state: &mut State) {
        let filled = state.open.take().filter(|open| !open.slots.is_empty());
        state.closed.extend(filled.map(Item::Batch));
        state.call_admitted();
        self.changed.notify_all();
        self.outlet.wake();
    }

    /// What is to go downstream next. This waits for an open batch only if that has a deadline.
    pub fn next(&self) -> Option<Item> {
        let mut state = self.state.lock();
        while state.closed.is_empty() {
            let deadline = state.open.as_ref()?.deadline?;
            if Instant::now() < deadline {
                self.changed.wait_until(&mut state, deadline);
            } else {
                self.close(&mut state);
            }
        }
        let item = state.closed.pop_front();
        state.call_admitted();
        item
    }

    /// Lets a stream whose pad has begun to flush leave the line.
    pub fn interrupt(&self) {
        for waiter in &self.state.lock().line {
            waiter.called.notify_one();
        }
    }

    /// Drops all that has not gone downstream.
    pub fn clear(&self) {
        let mut state = self.state.lock();
        (state.open, state.closed) = Default::default();
        state.call_admitted();
        self.changed.notify_all();
    }
}
