//! All that lives for as long as one stream of one codec: its reader, engines and emitter.

use std::collections::HashMap;
use std::sync::Arc;

use gst_hw_meta::color::UnnamedColor;
use gst_hw_meta::hdr::HdrMeta;
use gst_video::video_codec_state::{Readable, VideoCodecState};
use parking_lot::Mutex;

use super::budget::Share;
use super::caps::Needs;
use super::emitter::Emitter;
use super::engines::Engines;
use super::governor::Governor;
use super::session::{FrameId, Gpu};
use super::settings::Bounds;
use super::{CAT, HwNvDec, SkipFrames};
use crate::outlet::{Flow, Outlet};
use gst_hw_bitstream::Inspector;
use gst_hw_bitstream::color::Color;
use gst_hw_bitstream::units::Codec;
use gst_hw_device::error::Result;
use gst_hw_device::transfer;

/// The sink pad's caps at some point of the stream.
pub struct Input {
    pub caps: gst::Caps,
    pub state: VideoCodecState<'static, Readable>,
}

impl Input {
    pub fn add_hdr_fields(&self, output: &mut gst::CapsRef) {
        for name in ["mastering-display-info", "content-light-level"] {
            if let Some(value) = self
                .caps
                .structure(0)
                .and_then(|s| s.get::<&str>(name).ok())
            {
                output.set(name, value);
            }
        }
    }
}

/// What was known of a frame when it came in, and is needed when it goes out.
pub struct Ticket {
    pub input: Arc<Input>,
    pub color: Color,
    /// The metas to attach.
    pub unnamed: UnnamedColor,
    pub hdr: Option<HdrMeta>,
}

/// What the streaming thread and the emitter both use.
pub struct Shared {
    pub engines: Arc<Engines>,
    pub live: bool,
    pub tickets: Mutex<HashMap<FrameId, Ticket>>,
    /// Downstream's answer to the latest allocation query, until the emitter has read it.
    pub allocation: Mutex<Option<gst::Query>>,
}

/// What only the streaming thread uses.
struct Reading {
    inspector: Option<Inspector>,
    input: Option<Arc<Input>>,
    /// No buffer has come since the segment changed.
    new_segment: bool,
}

pub struct Stream {
    pub codec: Codec,
    pub shared: Arc<Shared>,
    reading: Mutex<Reading>,
    pub outlet: Arc<Outlet>,
}

impl Stream {
    /// The threads run until [`Stream::stop`].
    pub fn start(
        element: &HwNvDec,
        gpu: &dyn Gpu,
        transfer: transfer::Engine,
        needs: &Needs,
        live: bool,
        bounds: Bounds,
    ) -> Result<Self> {
        let max_engines = if live { Some(1) } else { bounds.max_engines };
        let share = Share::new(gpu.budget()?, bounds.bytes);
        let governor = Governor::new(share, bounds.min_engines, max_engines.unwrap_or(usize::MAX));
        let sessions = gpu.sessions(needs, live, transfer.stats().clone())?;
        let outlet = Outlet::new(element);
        let waker = outlet.clone();
        let shared = Arc::new(Shared {
            engines: Engines::new(sessions, governor, move || waker.wake()),
            live,
            tickets: Mutex::default(),
            allocation: Mutex::default(),
        });
        outlet.start(Emitter::new(element.clone(), shared.clone(), transfer))?;
        Ok(Self {
            codec: needs.codec,
            shared,
            reading: Mutex::new(Reading {
                inspector: None,
                input: None,
                new_segment: false,
            }),
            outlet,
        })
    }

    pub fn set_input(&self, input: Input) {
        let reading = &mut *self.reading.lock();
        reading.inspector = Inspector::new(&input.caps, reading.inspector.take());
        reading.input = Some(Arc::new(input));
    }

    /// Queues a buffer for decoding, and waits until another is wanted. The result is that of an
    /// earlier push.
    pub fn decode(&self, id: FrameId, buffer: &gst::Buffer, skip: SkipFrames) -> Flow {
        let mut reading = self.reading.lock();
        let input = reading.input.clone().ok_or(gst::FlowError::NotNegotiated)?;
        let inspector = (reading.inspector.as_mut()).ok_or(gst::FlowError::NotNegotiated)?;
        let (found, color) = (inspector.inspect(buffer), inspector.color());
        let (unit, meta) = (found.unit, found.hdr);
        (found.hdr_damage).inspect(|damage| gst::warning!(CAT, "{damage}"));
        // The base class carries over the metas of an `hdrparse` upstream.
        let hdr = meta.filter(|_| HdrMeta::from_buffer(buffer).is_none());
        let unnamed = match UnnamedColor::from_buffer(buffer) == color.unnamed {
            true => UnnamedColor::default(),
            false => color.unnamed,
        };
        self.shared.tickets.lock().insert(
            id,
            Ticket {
                input,
                color,
                unnamed,
                hdr,
            },
        );

        // At an edit, an open start's leading pictures would refer to the wrong group.
        let jumped = std::mem::take(&mut reading.new_segment)
            && buffer.flags().contains(gst::BufferFlags::DISCONT);
        drop(reading);
        if jumped && unit.as_ref().is_ok_and(|unit| unit.role.is_start()) {
            self.shared.engines.end_piece();
        }
        // The outlet knows why a wait ends early.
        let _ = self.shared.engines.submit(id, unit, skip);
        self.outlet.flow()
    }

    /// Waits until all that can be decoded without more input has been pushed.
    pub fn settle(&self) {
        // Whatever ends the wait early also meets the next buffer.
        let _ = self.shared.engines.settle();
        self.outlet.drain();
    }

    /// Waits until every frame has been pushed. Decoding goes on from the next keyframe.
    pub fn drain(&self) {
        self.shared.engines.end_piece();
        self.settle();
    }

    pub fn begin_segment(&self) {
        self.settle();
        self.reading.lock().new_segment = true;
    }

    /// Forgets the HDR metadata, which belonged to another stream.
    pub fn begin_stream(&self) {
        self.reading
            .lock()
            .inspector
            .iter_mut()
            .for_each(Inspector::restart);
    }

    pub fn flush_stop(&self) {
        self.shared.engines.resume();
        self.shared.tickets.lock().clear();
        self.reading
            .lock()
            .inspector
            .iter_mut()
            .for_each(Inspector::flush);
    }

    pub fn stop(&self) {
        self.outlet.close();
        self.shared.engines.stop();
    }
}
