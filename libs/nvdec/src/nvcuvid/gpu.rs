//! The decoder engines of a CUDA device.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gst_hw_bitstream::units::Codec;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::{Rect, Stats};
use gst_hw_device::transfer::{Frame, SurfaceCopier};
use gst_hw_device::{Api, Binding, Device, cuda};
use parking_lot::Mutex;

use super::decoder::CuvidDecoder;
use super::format::{Geometry, Support};
use super::hardware::{Decoder, Hardware};
use super::idle::IdleDecoders;
use super::library::library;
use super::session::{CuvidSession, PIPELINE_DEPTH};
use super::support::Abilities;
use super::surfaces::Surface;
use crate::CAT;
use crate::budget::{Budget, Capacity};
use crate::requirements::{Chroma, Requirements};
use crate::scheduler::FREE_FRAMES;
use crate::session::{Gpu, Session, SessionFactory};

/// Idle decoders may take the GPU's memory divided by this.
const IDLE_FRACTION: u64 = 8;
/// While this many live sessions wait in the driver, the others look at their pictures less often.
const WAITERS_AN_ENGINE: usize = 2;
const CROWDED_POLL: Duration = Duration::from_millis(4);

/// What a device keeps from one stream to the next.
#[derive(Default)]
struct Kept {
    abilities: Abilities,
    idle: IdleDecoders<CuvidDecoder>,
    total_bytes: OnceLock<u64>,
    /// The live sessions that wait for a picture inside the driver.
    waiters: AtomicUsize,
}

/// An element's CUDA device, which is opened when first needed.
pub struct Nvdec {
    binding: Arc<Binding>,
    opened: OnceLock<Opened>,
}

#[derive(Clone)]
struct Opened {
    kept: Arc<Kept>,
    context: Arc<cuda::Context>,
    device: Arc<Device>,
}

impl Opened {
    fn support(&self, requirements: &Requirements) -> Result<Support> {
        (self.kept.abilities).support(&self.context, self.device.adapter(), requirements)
    }
}

impl Nvdec {
    pub fn new(binding: Arc<Binding>) -> Result<Self> {
        library()?;
        binding.require(Api::Cuda)?;
        Ok(Self {
            binding,
            opened: OnceLock::new(),
        })
    }

    fn open(&self) -> Result<&Opened> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let device = self.binding.device(Api::Cuda, None)?;
        let context = device.native();
        let context = context.ok_or_else(|| Error::Settings(format!("{device:?} is not CUDA")))?;
        Ok(self.opened.get_or_init(|| Opened {
            kept: device.kept(),
            context,
            device,
        }))
    }
}

impl Gpu for Nvdec {
    fn check(&self, requirements: &Requirements) -> Result<()> {
        self.open()?.support(requirements).map(drop)
    }

    fn engines(&self) -> Result<usize> {
        let ordinary = Requirements {
            codec: Codec::H264,
            chroma: Chroma::Yuv420,
            depth: 8,
            rgb: false,
            size: None,
        };
        Ok(self.open()?.support(&ordinary)?.engines)
    }

    fn budget(&self) -> Result<Arc<Budget>> {
        Ok(self.open()?.device.family().shared(Budget::default))
    }

    fn session_factory(
        &self,
        requirements: &Requirements,
        live: bool,
        stats: Arc<Stats>,
    ) -> Result<Box<dyn SessionFactory>> {
        let gpu = self.open()?.clone();
        gst::info!(CAT, "decoding {requirements} on {:?}", gpu.device);
        stats.set_device(&gpu.device);
        Ok(Box::new(Arc::new(Factory {
            requirements: *requirements,
            live,
            copier: SurfaceCopier::new(gpu.device.clone(), stats),
            latest: Mutex::default(),
            gpu,
        })))
    }
}

/// What the sessions of one stream share.
struct Factory {
    /// By the stream's first caps.
    requirements: Requirements,
    live: bool,
    copier: SurfaceCopier,
    /// What a decoder was last acquired for.
    latest: Mutex<Option<Geometry>>,
    gpu: Opened,
}

impl Factory {
    fn reuse(&self, wanted: &Geometry) -> Option<CuvidDecoder> {
        let mut decoder = self.gpu.kept.idle.take(wanted)?;
        gst::debug!(CAT, "reusing the decoder of {}", decoder.geometry());
        let resized = decoder.resize(wanted.size);
        let resized =
            resized.inspect_err(|error| gst::info!(CAT, "dropping that decoder: {error}"));
        resized.ok().map(|()| decoder)
    }
}

impl Hardware for Factory {
    type Decoder = CuvidDecoder;

    fn support(&self, requirements: &Requirements) -> Result<Support> {
        self.gpu.support(requirements)
    }

    fn acquire(&self, wanted: Geometry) -> Result<CuvidDecoder> {
        *self.latest.lock() = Some(wanted);
        if let Some(decoder) = self.reuse(&wanted) {
            return Ok(decoder);
        }
        let Opened {
            kept,
            context,
            device,
        } = &self.gpu;
        let geometry = kept.idle.outgrow(&wanted).unwrap_or(wanted);
        gst::info!(CAT, "making a decoder of {geometry}, as no idle one fits");
        match CuvidDecoder::new(device, context.clone(), geometry) {
            Err(Error::OutOfMemory { .. }) if kept.idle.clear() || geometry != wanted => {
                CuvidDecoder::new(device, context.clone(), wanted)
            }
            made => made,
        }
    }

    fn release(&self, decoder: CuvidDecoder) {
        let Opened { kept, context, .. } = &self.gpu;
        let total = || {
            context
                .memory()
                .map(|(_, total)| *kept.total_bytes.get_or_init(|| total))
        };
        if let Some(total) = kept.total_bytes.get().copied().or_else(|| total().ok()) {
            kept.idle.put(decoder, total / IDLE_FRACTION);
        }
    }

    fn copy_out(
        &self,
        decoder: &mut CuvidDecoder,
        surface: Surface,
        visible: Rect,
    ) -> Result<(Frame, bool)> {
        if !self.live {
            return decoder.copy_out(surface, visible, &self.copier);
        }
        // The driver waits by polling, which takes several cores once a hundred streams do it.
        let waiters = &self.gpu.kept.waiters;
        let most = WAITERS_AN_ENGINE * decoder.geometry().support.engines;
        while waiters.load(Relaxed) >= most.max(1) && decoder.is_decoding(surface) {
            std::thread::sleep(CROWDED_POLL);
        }
        waiters.fetch_add(1, Relaxed);
        let copied = decoder.copy_out(surface, visible, &self.copier);
        waiters.fetch_sub(1, Relaxed);
        copied
    }
}

impl SessionFactory for Arc<Factory> {
    fn open(&self) -> Result<Box<dyn Session>> {
        let latest = *self.latest.lock();
        let decoder = latest.map(|geometry| self.acquire(geometry)).transpose()?;
        let session = CuvidSession::new(self.clone(), self.requirements, self.live, decoder);
        Ok(Box::new(session))
    }

    fn capacity(&self) -> Option<Capacity> {
        let geometry = (*self.latest.lock())?;
        let (free_bytes, _) = self.gpu.context.memory().ok()?;
        // Beside its decoder, a session has frames that the budget does not count.
        let frame_bytes = geometry.frame_bytes(geometry.size);
        Some(Capacity {
            engines: geometry.support.engines,
            free_bytes,
            session_bytes: geometry.bytes() + (FREE_FRAMES + PIPELINE_DEPTH) as u64 * frame_bytes,
            frame_bytes,
        })
    }

    /// A live stream's frames never wait for their turn, so they need no stop in GPU memory.
    fn set_bound_for_host(&self, for_host: bool) {
        self.copier.set_downloading(for_host && self.live);
    }

    fn trim(&self) {
        self.copier.trim();
    }
}
