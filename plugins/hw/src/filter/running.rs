//! What a filter has from `start` to `stop`: its devices, its stream and its outlet.

use std::sync::Arc;

use gst_base::prelude::*;
use parking_lot::Mutex;

use super::stream::{Negotiated, Stream};
use super::{Filter, Stage};
use crate::outlet::FrameQueue;
use gst_hw_device::error::Result;
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer::{Engine, Output};
use gst_hw_device::{Binding, Device};

pub struct Running {
    pub outlet: FrameQueue,
    pub binding: Arc<Binding>,
    pub stream: Mutex<Stream>,
}

impl Running {
    /// Fails, with the cause and the cure, if `stage` has no device to run on.
    pub fn new(
        filter: &Filter,
        stage: &dyn Stage,
        device: &str,
        stats: Arc<Stats>,
    ) -> Result<Self> {
        let binding = Arc::new(Binding::new(filter, device)?);
        let gives_only_device_frames = stage.outputs(&[]).is_empty();
        if let Some(api) = stage.requires() {
            binding.require(api)?;
        } else if gives_only_device_frames {
            binding.apis()?;
        }
        let pad = filter.src_pad().clone();
        Ok(Self {
            outlet: FrameQueue::start(filter, move |buffer| pad.push(buffer))?,
            stream: Mutex::new(Stream::new(Engine::new(binding.clone(), stats))),
            binding,
        })
    }

    /// Where upstream's pixels go first, once the caps are known.
    pub fn first_device(&self) -> Option<Arc<Device>> {
        self.stream.lock().negotiated.as_ref()?.first_device.clone()
    }

    /// Changes what downstream takes, once the caps are known.
    pub fn with_output(&self, change: impl FnOnce(&mut Output)) {
        if let Some(Negotiated { output, .. }) = &mut self.stream.lock().negotiated {
            change(output);
        }
    }

    /// Starts the work on `input`. Gives the result if it may be pushed at once; otherwise the
    /// outlet pushes it when it has finished.
    pub fn process(
        &self,
        stage: &dyn Stage,
        input: gst::Buffer,
        header: gst::Buffer,
    ) -> Result<Option<gst::Buffer>, gst::FlowError> {
        if self.outlet.has_failed() {
            return Err(gst::FlowError::Error);
        }
        let pending = self.stream.lock().enqueue(stage, input, header);
        match pending {
            Ok(Some(pending)) => self.outlet.send(pending),
            Ok(None) => Err(gst::FlowError::NotNegotiated),
            Err(error) => {
                // The frames before a bad one are good.
                self.outlet.drain();
                self.outlet.fail(error);
                Err(gst::FlowError::Error)
            }
        }
    }
}
