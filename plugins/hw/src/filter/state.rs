//! A frame's way through an element: in from any memory, through the stage, and out.

use std::sync::Arc;

use gst_hw_meta::MAX_DIMENSION;
use gst_video::{VideoCropMeta, VideoInfo};

use super::{Stage, Stamped};
use crate::outlet::Pending;
use gst_hw_device::Device;
use gst_hw_device::error::Result;
use gst_hw_device::memory::Access;
use gst_hw_device::transfer::{Engine, Output};

pub struct Negotiated {
    pub input: VideoInfo,
    pub output: Output,
    /// Where upstream's pixels go first.
    pub first_device: Option<Arc<Device>>,
}

/// What only the streaming thread uses.
pub struct State {
    engine: Engine,
    pub negotiated: Option<Negotiated>,
}

impl State {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            negotiated: None,
        }
    }

    /// The size of the buffer's crop, if it is applied here and the caps state another size.
    pub fn unannounced_crop(
        &self,
        stage: &dyn Stage,
        buffer: &gst::BufferRef,
    ) -> Option<(u32, u32)> {
        let Negotiated { input, output, .. } = self.negotiated.as_ref()?;
        let (.., width, height) = buffer.meta::<VideoCropMeta>()?.rect();
        let is_applied = !output.takes_crop() || stage.computes_in().is_some();
        let is_other = (width, height) != (input.width(), input.height());
        let is_possible = [width, height]
            .iter()
            .all(|size| (1..=MAX_DIMENSION).contains(size));
        (is_applied && is_other && is_possible).then_some((width, height))
    }

    /// Starts the work on one buffer. `None` before negotiation.
    pub fn enqueue(
        &mut self,
        stage: &dyn Stage,
        buffer: gst::Buffer,
        header: gst::Buffer,
    ) -> Result<Option<Vec<Pending>>> {
        let Some(Negotiated { input, output, .. }) = &self.negotiated else {
            return Ok(None);
        };
        let access = match stage.policy().write {
            true => Access::Write,
            false => Access::Read,
        };
        let frame = self.engine.receive(&buffer, input, access)?;
        let blocks = frame.blocks();
        let results =
            stage.process(&mut self.engine, Stamped { frame, header }, &buffer, output)?;
        let mut all = self.deliver(stage, results)?;
        if let Some(last) = all.last_mut() {
            last.inputs = blocks;
        }
        Ok(Some(all))
    }

    /// Starts the work on the frames that the stage has held back.
    pub fn drain(&mut self, stage: &dyn Stage) -> Result<Vec<Pending>> {
        let results = stage.drain(&mut self.engine)?;
        self.deliver(stage, results)
    }

    fn deliver(&mut self, stage: &dyn Stage, results: Vec<Stamped>) -> Result<Vec<Pending>> {
        let Some(Negotiated { output, .. }) = &mut self.negotiated else {
            return Ok(Vec::new());
        };
        let mut all = Vec::with_capacity(results.len());
        for Stamped { frame, header } in results {
            let holder = frame.holder().cloned();
            let computed_on = holder
                .clone()
                .filter(|on| stage.computes_in() == Some(on.api()));
            let delivery = self.engine.deliver(frame, header, output, stage.policy())?;
            if let Some(device) = computed_on.or(delivery.device.clone()).or(holder) {
                self.engine.stats().set_device(&device);
            }
            all.push(Pending {
                delivery: Some(delivery),
                inputs: Vec::new(),
            });
        }
        Ok(all)
    }
}
