//! A frame's way through an element: in from any memory, through the stage, and out.

use std::sync::Arc;

use gst_hw_meta::MAX_DIMENSION;
use gst_video::{VideoCropMeta, VideoInfo};

use super::Stage;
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
pub struct Stream {
    engine: Engine,
    pub negotiated: Option<Negotiated>,
}

impl Stream {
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
    ) -> Result<Option<Pending>> {
        let Some(Negotiated { input, output, .. }) = &mut self.negotiated else {
            return Ok(None);
        };
        let (engine, policy) = (&mut self.engine, stage.policy());
        let access = match policy.write {
            true => Access::Write,
            false => Access::Read,
        };
        let frame = engine.receive(&buffer, input, access)?;
        let (block, holder) = (frame.block().clone(), frame.holder().cloned());

        let frame = stage.process(engine, frame, &buffer)?;
        let is_new = !Arc::ptr_eq(frame.block(), &block);
        let computed_on = frame.device().cloned().filter(|_| is_new);
        let delivery = engine.deliver(frame, header, output, policy)?;
        if let Some(device) = computed_on.or(delivery.device.clone()).or(holder) {
            engine.stats().set_device(&device);
        }
        Ok(Some(Pending {
            delivery: Some(delivery),
            inputs: vec![block],
        }))
    }
}
