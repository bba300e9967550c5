//! What a filter has from `start` to `stop`: its devices, its state and its outlet.

use std::sync::Arc;

use gst_base::prelude::*;
use parking_lot::Mutex;

use super::state::State;
use super::{Filter, Stage};
use crate::outlet::{Flow, FrameQueue, Pending};
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer::{Engine, MemoryKind, Output};
use gst_hw_device::{Binding, Device};

pub struct Running {
    pub outlet: FrameQueue,
    pub binding: Arc<Binding>,
    pub state: Mutex<State>,
    pad: gst::Pad,
}

impl Running {
    /// Fails, with the cause and the cure, if `stage` has no device to run on.
    pub fn new(
        filter: &Filter,
        stage: &dyn Stage,
        device: &str,
        stats: Arc<Stats>,
    ) -> Result<Self> {
        let mut binding = Binding::new(filter, device)?;
        if stage.computes_in().is_some() {
            binding = binding.checking(gst_hw_render::check_device)?;
        }
        let binding = Arc::new(binding);
        let gives_only_device_frames = !stage.outputs(&[]).contains(&MemoryKind::System);
        if let Some(api) = stage.requires() {
            binding.require(api)?;
        } else if gives_only_device_frames {
            binding.apis()?;
        }
        let pad = filter.src_pad().clone();
        Ok(Self {
            outlet: FrameQueue::start(filter, move |buffer| pad.push(buffer))?,
            state: Mutex::new(State::new(Engine::new(binding.clone(), stats))),
            binding,
            pad: filter.src_pad().clone(),
        })
    }

    /// Where upstream's pixels go first, once the caps are known.
    pub fn first_device(&self) -> Option<Arc<Device>> {
        self.state.lock().negotiated.as_ref()?.first_device.clone()
    }

    /// Reads or changes what downstream takes, once the caps are known.
    pub fn with_output<T>(&self, action: impl FnOnce(&mut Output) -> T) -> Option<T> {
        Some(action(&mut self.state.lock().negotiated.as_mut()?.output))
    }

    /// Starts the work on `input`. Gives the last result if it may be pushed at once; otherwise the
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
        let enqueued = self.state.lock().enqueue(stage, input, header);
        self.send(enqueued.transpose().ok_or(gst::FlowError::NotNegotiated)?)
    }

    /// Pushes the frames that `stage` has held back.
    pub fn drain(&self, stage: &dyn Stage) -> Flow {
        let enqueued = self.state.lock().drain(stage);
        match self.send(enqueued)? {
            Some(last) => self.pad.push(last),
            None => Ok(gst::FlowSuccess::Ok),
        }
    }

    pub fn fail(&self, error: Error) -> gst::FlowError {
        if let Error::Flushing = error {
            return gst::FlowError::Flushing;
        }
        // The frames before a bad one are good.
        self.outlet.drain();
        self.outlet.fail(error);
        gst::FlowError::Error
    }

    fn send(&self, enqueued: Result<Vec<Pending>>) -> Result<Option<gst::Buffer>, gst::FlowError> {
        let all = enqueued.map_err(|error| self.fail(error))?;
        let mut ready = None;
        for pending in all {
            if let Some(earlier) = ready {
                self.pad.push(earlier)?;
            }
            ready = self.outlet.send(pending)?;
        }
        Ok(ready)
    }
}
