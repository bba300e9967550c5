//! Pipelines on the device that is being checked.

use anyhow::{Context, Result, bail};
use gst::prelude::*;

pub const ON_DEVICE: &str = "video/x-raw(memory:HwOpenCL)";
/// Some drivers compile for minutes.
const PATIENCE: gst::ClockTime = gst::ClockTime::from_seconds(600);

/// A source of `frames` HDR frames of many colours.
pub fn hdr_source(frames: u32, [width, height]: [u32; 2]) -> String {
    format!(
        "videotestsrc pattern=colors horizontal-speed=8 num-buffers={frames} ! \
         video/x-raw,format=P010_10LE,colorimetry=bt2100-pq,width={width},height={height}"
    )
}

pub struct Bench {
    selector: String,
    /// All pipelines share them, so that a program is built once.
    pub devices: gst::Context,
}

impl Bench {
    pub fn new(selector: &str) -> Self {
        Self {
            selector: selector.into(),
            devices: gst_hw_device::lasting_context(),
        }
    }

    pub fn pipeline(&self, description: &str) -> Result<Pipeline> {
        let pipeline = gst::parse::launch_full(description, None, gst::ParseFlags::FATAL_ERRORS)?;
        let pipeline: gst::Pipeline = pipeline.downcast().ok().context("it is one element")?;
        pipeline.set_context(&self.devices);
        for element in pipeline.children() {
            if element.has_property("device") {
                element.set_property("device", &self.selector);
            }
        }
        Ok(Pipeline(pipeline))
    }
}

/// Stops on drop.
pub struct Pipeline(gst::Pipeline);

impl Pipeline {
    pub fn get<T: IsA<gst::Element>>(&self, name: &str) -> T {
        let element = self.0.by_name(name).and_downcast();
        element.expect("the description has it")
    }

    /// A counter in the `stats` of the element named `it`.
    pub fn stat(&self, field: &str) -> u64 {
        let stats: gst::Structure = self.get::<gst::Element>("it").property("stats");
        stats.get(field).expect("the element counts that")
    }

    /// Plays for at most `time`. Says whether the stream has ended.
    pub fn play(&self, time: gst::ClockTime) -> Result<bool> {
        // The bus has the cause of a failure.
        let _ = self.0.set_state(gst::State::Playing);
        let bus = self.0.bus().expect("a pipeline has one");
        let message =
            bus.timed_pop_filtered(time, &[gst::MessageType::Eos, gst::MessageType::Error]);
        match message.as_ref().map(|message| message.view()) {
            Some(gst::MessageView::Error(error)) => Err(error.error().into()),
            ending => Ok(ending.is_some()),
        }
    }

    /// Plays to the end, and gives what came to the `appsink` named `out`.
    pub fn samples(&self) -> Result<Vec<gst::Sample>> {
        let sink: gst_app::AppSink = self.get("out");
        sink.set_sync(false);
        sink.set_wait_on_eos(false);
        if !self.play(PATIENCE)? {
            bail!("the pipeline hangs");
        }
        Ok(Vec::from_iter(std::iter::from_fn(|| {
            sink.pull_sample().ok()
        })))
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let _ = self.0.set_state(gst::State::Null);
    }
}
