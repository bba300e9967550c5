//! A playing `cltensor`, whose batches go to a function.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use gst::prelude::*;
use gst_hw_meta::Api;
use parking_lot::Mutex;

use crate::batch::Batch;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::pipeline::{Pipeline, element, pad};
use crate::task::{POLL, Stop};

type Consumer = Box<dyn FnMut(Batch) -> Result<()> + Send>;

pub struct Batcher {
    pub pipeline: Pipeline,
    pub cltensor: gst::Element,
    consumer: Arc<Mutex<Option<Consumer>>>,
    ends: Receiver<()>,
    /// An `appsink` would hold on to the last batch.
    _sink: gst::Pad,
}

impl Batcher {
    /// Fails, with the cause and the cure, if OpenCL does not have the device.
    pub fn new(device: &Device) -> Result<Self> {
        let (pipeline, cltensor) = (device.pipeline(), element("cltensor")?);
        cltensor.set_property("device", &device.selector);
        pipeline.bin.add(&cltensor)?;

        let memory = device.gpu.map(|_| Api::Cuda.caps_feature());
        let caps =
            gst::Caps::builder("other/tensors").features([memory.unwrap_or("memory:SystemMemory")]);
        let (direction, always) = (gst::PadDirection::Sink, gst::PadPresence::Always);
        let template = gst::PadTemplate::new("sink", direction, always, &caps.build())?;
        let consumer = Arc::<Mutex<Option<Consumer>>>::default();
        let (current, failure, gpu) = (consumer.clone(), pipeline.failure.clone(), device.gpu);
        let (ended, ends) = crossbeam_channel::unbounded();
        let sink = gst::Pad::builder_from_template(&template)
            .flags(gst::PadFlags::ACCEPT_INTERSECT)
            .chain_function(move |pad, _, buffer| {
                let caps = pad.current_caps().ok_or(gst::FlowError::NotNegotiated)?;
                let mut current = current.lock();
                let consume = current.as_mut().ok_or(gst::FlowError::Flushing)?;
                Batch::finished(buffer, &caps, gpu)
                    .and_then(consume)
                    .map_err(|error| {
                        failure.note(Err(error));
                        *current = None;
                        gst::FlowError::Flushing
                    })?;
                Ok(gst::FlowSuccess::Ok)
            })
            .event_function(move |_, _, event| {
                event.type_() != gst::EventType::Eos || ended.send(()).is_ok()
            })
            .build();
        sink.set_active(true)?;
        pad(&cltensor, "src").link(&sink)?;
        pipeline.play()?;
        Ok(Self {
            pipeline,
            cltensor,
            consumer,
            ends,
            _sink: sink,
        })
    }

    /// It gets no more batches once it has failed.
    pub fn set_consumer(&self, consumer: impl FnMut(Batch) -> Result<()> + Send + 'static) {
        *self.consumer.lock() = Some(Box::new(consumer));
    }

    pub fn new_input(&self) -> Result<gst::Pad> {
        let refused = || Error::System("cltensor gives no pad".into());
        self.cltensor
            .request_pad_simple("sink_%u")
            .ok_or_else(refused)
    }

    /// Waits until the last batch has been consumed, once every input has ended.
    pub fn wait_for_end(&self, stop: &Stop) -> Result<()> {
        loop {
            let has_ended = self.ends.recv_timeout(POLL).is_ok();
            self.pipeline.failure.take()?;
            if has_ended {
                return Ok(());
            }
            stop.check()?;
        }
    }

    /// Forgets the last consumer and how it fared, after a flush.
    pub fn reset(&self) {
        *self.consumer.lock() = None;
        self.ends.try_iter().count();
        let _ = self.pipeline.failure.take();
    }
}
