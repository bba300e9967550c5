//! Sends batches downstream, in the memory that it takes, with the events that must precede them.

use std::sync::Arc;

use gst::event::{Caps, Eos, Segment, StreamStart};
use gst::prelude::*;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::transfer::{Engine, MemoryKind};
use gst_hw_device::{Api, Binding, Device, Fence};
use gst_hw_meta::batch;

use super::batcher::{Batch, Batcher, Item};
use super::shape::{self, Shape};
use crate::outlet::{Flow, Source};

pub const OUTPUTS: [MemoryKind; 3] = [
    MemoryKind::Device(Api::OpenCl),
    MemoryKind::Device(Api::Cuda),
    MemoryKind::System,
];

/// The memory in which the peer of `pad` wants batches that are made on `device`, and the device
/// that this is on, if any.
pub fn destination(
    pad: &gst::Pad,
    binding: &Binding,
    device: &Arc<Device>,
) -> Result<(MemoryKind, Option<Arc<Device>>)> {
    let downstream = pad.peer_query_caps(None);
    let mut kinds = OUTPUTS.to_vec();
    kinds.retain(|&kind| downstream.can_intersect(&shape::any_caps(&[kind])));
    if kinds.len() > 1 && !device.family().supports(Api::Cuda) {
        kinds.retain(|&kind| kind != MemoryKind::Device(Api::Cuda));
    }
    match MemoryKind::choose(&kinds, &downstream) {
        Some(kind @ MemoryKind::Device(api)) => {
            Ok((kind, Some(binding.device(api, Some(device))?)))
        }
        _ => Ok((MemoryKind::System, None)),
    }
}

pub struct Sender {
    pub pad: gst::Pad,
    pub batcher: Arc<Batcher>,
    pub engine: Engine,
    /// What the caps say, and the device that they name the memory of.
    pub negotiated: Option<(Shape, Option<Arc<Device>>)>,
    /// The fence of the last batch that was pushed.
    pub unfinished: Option<Fence>,
}

impl Sender {
    /// The streams come and go, so the output is a stream of its own, in running time.
    fn start_stream(&mut self) {
        let has_ended = self.pad.sticky_event::<Eos>(0).is_some();
        if has_ended || self.pad.sticky_event::<StreamStart>(0).is_none() {
            let name = format!("cltensor-{:08x}", glib::random_int());
            self.pad.push_event(
                StreamStart::builder(&name)
                    .group_id(gst::GroupId::next())
                    .build(),
            );
        }
    }

    fn start_segment(&self) {
        if self.pad.sticky_event::<Segment>(0).is_none() {
            self.pad
                .push_event(Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
        }
    }

    /// Gives the device on which downstream wants batches of this shape.
    fn negotiate(&mut self, shape: Shape, made_on: &Arc<Device>) -> Result<Option<Arc<Device>>> {
        let must_ask = self.pad.check_reconfigure();
        if let Some((_, device)) = self
            .negotiated
            .as_ref()
            .filter(|(old, _)| *old == shape && !must_ask)
        {
            return Ok(device.clone());
        }
        let (kind, device) = destination(&self.pad, self.engine.binding(), made_on)?;
        let caps = shape.caps(kind);
        let wanted = self.pad.peer_query_caps(None);
        if !wanted.can_intersect(&caps) {
            return Err(Error::Settings(format!(
                "the properties make {caps}, but downstream takes {wanted}"
            )));
        }
        if self.pad.current_caps().as_ref() != Some(&caps) {
            self.pad.push_event(Caps::new(&caps));
        }
        self.negotiated = Some((shape, device.clone()));
        Ok(device)
    }

    fn push(&mut self, batch: Batch) -> Result<Flow> {
        let (shape, gaps) = (batch.shape, Vec::from_iter(batch.gaps()));
        let (memory, slots) = (batch.memory, Vec::from_iter(batch.slots.into_values()));
        let made_on = memory
            .device()
            .expect("batches are made on a device")
            .clone();
        for gap in gaps {
            let unused = gap.start * shape.slot.bytes()..gap.end * shape.slot.bytes();
            gst_hw_render::clear(&mut self.engine, &made_on, memory.block(), unused)?;
        }
        let device = self.negotiate(shape, &made_on)?;
        self.start_segment();

        let mut header = gst::Buffer::new();
        let starts = slots.iter().filter_map(|slot| slot.running_time.get());
        let ends = slots
            .iter()
            .filter_map(|slot| slot.running_time.get().opt_add(slot.duration.get()));
        let start = starts.min();
        header.make_mut().set_pts(start);
        header
            .make_mut()
            .set_duration(ends.max().opt_saturating_sub(start));
        batch::attach(header.make_mut(), &slots);

        let delivery = self
            .engine
            .deliver_bytes((memory, shape.bytes()), header, device)?;
        self.unfinished = delivery.fence();
        let buffer = delivery.finish()?;
        slots.iter().for_each(|_| self.engine.stats().count_frame());
        Ok(self.pad.push(buffer))
    }
}

impl Source for Sender {
    fn push_next(&mut self) -> Result<Option<Flow>> {
        let Some(item) = self.batcher.next() else {
            return Ok(None);
        };
        // This bounds the unfinished work, and keeps the end from following a batch that failed.
        self.unfinished
            .take()
            .map_or(Ok(()), |fence| fence.wait())?;
        self.start_stream();
        match item {
            Item::Batch(batch) => self.push(*batch).map(Some),
            Item::Event(event) => {
                if self.negotiated.is_some() {
                    self.start_segment();
                }
                self.pad.push_event(event);
                Ok(Some(Ok(gst::FlowSuccess::Ok)))
            }
        }
    }

    fn discard(&mut self) {
        self.unfinished = None;
        self.batcher.clear();
    }
}
