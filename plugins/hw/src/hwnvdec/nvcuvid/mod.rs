//! Decoding through NVIDIA's nvcuvid library.

mod decoder;
mod format;
mod library;
mod parser;
mod session;
mod support;
mod surfaces;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use self::decoder::Decoder;
use self::format::Geometry;
pub use self::library::FILE_NAME as LIBRARY;
use self::library::library;
use self::support::{Abilities, Support};
use super::budget::Budget;
use super::caps::Needs;
use super::scheduler::FREE_FRAMES;
use super::session::{Capacity, Gpu, Session, Sessions};
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer::SurfaceCopier;
use gst_hw_device::{Api, Binding, Device, cuda};

pub fn is_installed() -> bool {
    library().is_ok()
}

/// The decoder engines of the element's CUDA device, which is opened when first needed.
pub struct Nvdec {
    binding: Arc<Binding>,
    opened: OnceLock<Opened>,
}

#[derive(Clone)]
struct Opened {
    abilities: Arc<Abilities>,
    context: Arc<cuda::Context>,
    device: Arc<Device>,
}

impl Opened {
    fn support(&self, needs: &Needs) -> Result<Support> {
        self.abilities
            .support(&self.context, self.device.adapter(), needs)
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
            abilities: device.family().shared(Abilities::default),
            context,
            device,
        }))
    }
}

impl Gpu for Nvdec {
    fn check(&self, needs: &Needs) -> Result<()> {
        self.open()?.support(needs).map(drop)
    }

    fn budget(&self) -> Result<Arc<Budget>> {
        Ok(self.open()?.device.family().shared(Budget::default))
    }

    fn sessions(&self, needs: &Needs, live: bool, stats: Arc<Stats>) -> Result<Box<dyn Sessions>> {
        let gpu = self.open()?.clone();
        stats.set_device(&gpu.device);
        Ok(Box::new(Arc::new(Common {
            needs: *needs,
            live,
            copier: SurfaceCopier::new(gpu.device.clone(), stats),
            latest: Mutex::default(),
            gpu,
        })))
    }
}

/// What the sessions of one stream share.
struct Common {
    /// By the stream's first caps.
    needs: Needs,
    live: bool,
    copier: SurfaceCopier,
    /// The format for which a decoder was last made.
    latest: Mutex<Option<Geometry>>,
    gpu: Opened,
}

impl Sessions for Arc<Common> {
    fn open(&self) -> Result<Box<dyn Session>> {
        let latest = *self.latest.lock();
        let decoder = latest.map(|geometry| Decoder::new(self.gpu.context.clone(), geometry));
        Ok(Box::new(session::Session::new(
            self.clone(),
            decoder.transpose()?,
        )?))
    }

    fn capacity(&self) -> Option<Capacity> {
        let geometry = (*self.latest.lock())?;
        let (free_bytes, _) = self.gpu.context.memory().ok()?;
        // Beside its surfaces, a session has one to map, and frames that the budget does not count.
        let surfaces = u64::from(geometry.surfaces + 1) * geometry.frame_bytes(geometry.largest);
        let frame_bytes = geometry.frame_bytes(geometry.size);
        let frames = (FREE_FRAMES + session::PIPELINE_DEPTH) as u64 * frame_bytes;
        Some(Capacity {
            engines: geometry.support.engines,
            free_bytes,
            session_bytes: surfaces + frames + decoder::OVERHEAD_BYTES,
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
