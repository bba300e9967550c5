//! What the streams share from `start` to `stop`.

use std::sync::Arc;

use gst_hw_device::error::Result;
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer::Engine;
use gst_hw_device::{Api, Binding, Device};
use parking_lot::Mutex;

use super::ClTensor;
use super::batcher::Batcher;
use super::sender::{self, Sender};
use crate::outlet::Outlet;

pub struct Running {
    pub batcher: Arc<Batcher>,
    /// The size of the first picture, which stands in for the sides that the properties leave open.
    pub first_size: Mutex<Option<[u32; 2]>>,
    binding: Arc<Binding>,
    stats: Arc<Stats>,
    source_pad: gst::Pad,
    device: Mutex<Option<Arc<Device>>>,
}

impl Running {
    /// Fails, with the cause and the cure, if there is no OpenCL device.
    pub fn new(
        element: &ClTensor,
        pad: &gst::Pad,
        device: &str,
        stats: Arc<Stats>,
    ) -> Result<Self> {
        let binding =
            Arc::new(Binding::new(element, device)?.checking(gst_hw_render::check_device)?);
        binding.require(Api::OpenCl)?;
        let engine = || Engine::new(binding.clone(), stats.clone());
        let batcher = Arc::new(Batcher::new(engine(), Outlet::new(element)));
        batcher.outlet.start(Sender {
            pad: pad.clone(),
            batcher: batcher.clone(),
            engine: engine(),
            negotiated: None,
            unfinished: None,
        })?;
        Ok(Self {
            batcher,
            first_size: Mutex::default(),
            binding,
            stats,
            source_pad: pad.clone(),
            device: Mutex::default(),
        })
    }

    pub fn new_engine(&self) -> Engine {
        Engine::new(self.binding.clone(), self.stats.clone())
    }

    /// The device of all batches. Unless one was chosen, it is that of the first frame: `near`.
    pub fn device(&self, near: Option<&Arc<Device>>) -> Result<Arc<Device>> {
        if let Some(device) = &*self.device.lock() {
            return Ok(device.clone());
        }
        let device = self.binding.device(Api::OpenCl, near)?;
        // Once downstream's view of the device is open, batches are allocated where it sees them.
        sender::destination(&self.source_pad, &self.binding, &device)?;
        let device = self.device.lock().get_or_insert(device).clone();
        self.stats.set_device(&device);
        Ok(device)
    }

    /// Drops what has not gone downstream, and takes nothing more until a flush ends.
    pub fn start_flushing(&self) {
        self.batcher.outlet.discard(gst::FlowError::Flushing);
        self.batcher.clear();
    }
}
