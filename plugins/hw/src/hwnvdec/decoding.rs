//! All that lives for as long as one stream of one codec: its inspector, decoder and outlet.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use gst_hw_bitstream::Inspector;
use gst_hw_bitstream::units::Codec;
use gst_hw_device::error::Result;
use gst_hw_device::transfer;
use gst_hw_meta::color::UnnamedColor;
use gst_hw_meta::hdr::HdrMeta;
use gst_hw_nvdec::{Bounds, CAT, FrameId, Gpu, ParallelDecoder, Requirements, Selector, Skip};
use parking_lot::Mutex;

use super::emitter::Emitter;
use super::tickets::{Input, Shared, Ticket};
use crate::outlet::{Flow, Outlet};

/// What only the streaming thread uses.
struct Reading {
    input: Arc<Input>,
    inspector: Option<Inspector>,
    selector: Selector,
}

pub struct Decoding {
    pub codec: Codec,
    pub shared: Arc<Shared>,
    pub outlet: Arc<Outlet>,
    reading: Mutex<Reading>,
}

impl Decoding {
    /// The threads run until [`Decoding::stop`].
    pub fn start(
        element: &gst_video::VideoDecoder,
        gpu: &dyn Gpu,
        transfer: transfer::Engine,
        (input, requirements): (Input, &Requirements),
        live: bool,
        bounds: Bounds,
    ) -> Result<Self> {
        let (outlet, stats) = (Outlet::new(element), transfer.stats().clone());
        let waker = outlet.clone();
        let decoder =
            ParallelDecoder::new(gpu, requirements, live, bounds, stats, move || waker.wake())?;
        let shared = Arc::new(Shared {
            decoder,
            live,
            tickets: Mutex::default(),
            segment: 0.into(),
            allocation: Mutex::default(),
        });
        outlet.start(Emitter::new(element.clone(), shared.clone(), transfer))?;
        Ok(Self {
            codec: requirements.codec,
            shared,
            outlet,
            reading: Mutex::new(Reading {
                inspector: Inspector::new(&input.caps, None),
                input: Arc::new(input),
                selector: Selector::new(live),
            }),
        })
    }

    pub fn set_input(&self, input: Input) {
        let mut reading = self.reading.lock();
        reading.inspector = Inspector::new(&input.caps, reading.inspector.take());
        reading.input = Arc::new(input);
    }

    /// Queues a buffer for decoding if it is needed. Returns whether the emitter will end its frame.
    pub fn submit(
        &self,
        id: FrameId,
        buffer: &gst::Buffer,
        segment: &gst::Segment,
        skip: Skip,
    ) -> bool {
        let Reading {
            input,
            inspector: Some(inspector),
            selector,
        } = &mut *self.reading.lock()
        else {
            return false;
        };
        // Every buffer is read, as one that is dropped may hold headers or metadata for later ones.
        let found = inspector.inspect(buffer);
        (found.hdr_damage).inspect(|damage| gst::warning!(CAT, "{damage}"));
        let single_field = found.unit.as_ref().ok().and_then(|unit| unit.single_field);
        let is_awaited = selector.select(id, buffer, found.unit, segment, skip);
        if is_awaited {
            let color = inspector.color();
            let ticket = Ticket {
                input: input.clone(),
                segment: self.shared.segment.load(SeqCst),
                color,
                single_field,
                unnamed: Some(color.unnamed)
                    .filter(|&own| own != UnnamedColor::from_buffer(buffer)),
                hdr: found.hdr.filter(|_| HdrMeta::from_buffer(buffer).is_none()),
            };
            self.shared.tickets.lock().insert(id, ticket);
        }
        self.shared.decoder.submit(selector.take_commands());
        is_awaited
    }

    /// Waits until another buffer is wanted. The result is that of an earlier push.
    pub fn wait_for_room(&self) -> Flow {
        self.shared.decoder.wait_for_room();
        self.outlet.flow()
    }

    /// Waits until all that can be decoded without more input has been pushed.
    pub fn settle(&self) {
        self.push_out(Selector::settle);
    }

    /// Waits until every frame has been pushed. Decoding goes on from the next keyframe.
    pub fn drain(&self) {
        self.push_out(Selector::end_piece);
    }

    fn push_out(&self, release: fn(&mut Selector)) {
        let mut reading = self.reading.lock();
        release(&mut reading.selector);
        self.shared.decoder.submit(reading.selector.take_commands());
        drop(reading);
        self.shared.decoder.settle();
        self.outlet.drain();
    }

    /// Follows the stream by an event, before that goes on.
    pub fn follow(&self, event: &gst::EventRef) {
        if event.type_() == gst::EventType::Segment {
            // Frames of the old segment may still come, so that its pieces overlap with the new
            // one's. Once the push that is under way has ended, none of them ends the stream.
            self.shared.segment.fetch_add(1, SeqCst);
            self.outlet.drain();
        }
        self.outlet.follow(event);
        if event.type_() == gst::EventType::StreamStart {
            self.reading
                .lock()
                .inspector
                .iter_mut()
                .for_each(Inspector::restart);
        } else if event.type_() == gst::EventType::FlushStop {
            let mut reading = self.reading.lock();
            reading.inspector.iter_mut().for_each(Inspector::flush);
            reading.selector.clear();
            self.shared.tickets.lock().clear();
            self.shared.decoder.resume();
        }
    }

    pub fn stop(&self) {
        self.outlet.close();
        self.shared.decoder.stop();
    }
}
