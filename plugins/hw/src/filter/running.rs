//! What a filter has from `start` to `stop`: its devices, its stream and its outlet.

use std::sync::Arc;

use gst_base::prelude::*;
use parking_lot::Mutex;

use super::outlet::Outlet;
use super::stream::{Negotiated, Stream};
use super::{Filter, Stage};
use gst_hw_device::error::{self, Result};
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer::{Delivery, Engine, Output};
use gst_hw_device::{Binding, Device};

pub struct Running {
    pub outlet: Outlet,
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
        Ok(Self {
            outlet: Outlet::new(filter.src_pad().clone())?,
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
        filter: &Filter,
        stage: &dyn Stage,
        input: gst::Buffer,
        header: gst::Buffer,
    ) -> Result<Option<gst::Buffer>, gst::FlowError> {
        if self.outlet.has_failed() {
            return Err(gst::FlowError::Error);
        }
        let fail = |error| {
            self.outlet.fail(filter, error);
            gst::FlowError::Error
        };
        let pending = self.stream.lock().enqueue(stage, input, header);
        let mut pending = pending
            // The frames before a bad one are good.
            .inspect_err(|_| self.outlet.drain())
            .map_err(fail)?
            .ok_or(gst::FlowError::NotNegotiated)?;
        let ready = pending.delivery.take_if(|delivery| !delivery.must_wait());
        if pending.delivery.is_some() || pending.input.is_some() {
            self.outlet.send(pending)?;
        }
        ready.map(Delivery::finish).transpose().map_err(fail)
    }

    /// Waits for the frames that were pushed unfinished. Returns whether the end of the stream
    /// may follow them.
    pub fn finish(&self, filter: &Filter) -> bool {
        let finished = self.stream.lock().finish();
        if let Err(error) = finished {
            self.outlet.fail(filter, error);
        }
        error::may_end_stream(filter, self.outlet.take_refusal())
    }
}
