//! `hwnvdec` on a GPU, against FFmpeg's software decoders, and its absence without one.

mod absent;
mod av1;
mod bitstream;
pub mod clips;
mod damage;
mod exact;
mod fields;
mod frames;
mod live;
mod metadata;
mod parallel;
mod reuse;
mod routes;
mod seeking;
mod wanted;

use std::path::Path;

use gst::prelude::*;
use gst_hw_meta::Api;
use gst_hw_tests::{Pipeline, Suite};

/// The two ends of the range, as `hwnvdec`'s properties.
const ENGINES: [&str; 2] = ["max-engines=1", "min-engines=16"];

pub fn add(suite: &mut Suite) {
    av1::add(suite);
    bitstream::add(suite);
    let present = suite.devices().iter().any(|device| device.api == Api::Cuda);
    let suite = &mut Decoding { suite, present };
    absent::add(suite);
    damage::add(suite);
    exact::add(suite);
    fields::add(suite);
    live::add(suite);
    metadata::add(suite);
    parallel::add(suite);
    reuse::add(suite);
    routes::add(suite);
    seeking::add(suite);
    wanted::add(suite);
}

struct Decoding<'a> {
    suite: &'a mut Suite,
    present: bool,
}

impl Decoding<'_> {
    fn on_gpu(&mut self, test: impl FnOnce() + Send + 'static) {
        self.suite.test_if(self.present, "an NVIDIA GPU", test);
    }

    fn on_real_clips(&mut self, test: impl FnOnce() + Send + 'static) {
        let possible = self.present && gst_hw_tests::media().is_some();
        self.suite
            .test_if(possible, "an NVIDIA GPU and HW_TEST_MEDIA", test);
    }

    fn without_gpu(&mut self, test: impl FnOnce() + Send + 'static) {
        self.suite
            .test_if(!self.present, "a machine with no NVIDIA GPU", test);
    }
}

/// A pipeline that reads `clip` into `rest`.
fn reading(clip: &Path, rest: &str) -> Pipeline {
    let pipeline = Pipeline::isolated(&format!("filesrc name=file ! {rest}"));
    pipeline.element("file").set_property("location", clip);
    pipeline
}

/// A pipeline from `clip` through `dec`, an `hwnvdec` with these properties, to the appsink `sink`.
fn decoding(clip: &Path, properties: &str) -> Pipeline {
    let is_jpeg = clip
        .extension()
        .is_some_and(|extension| extension == "mjpeg");
    let parser = if is_jpeg { "jpegparse" } else { "parsebin" };
    let sink = "appsink name=sink sync=false max-buffers=4";
    reading(
        clip,
        &format!("{parser} ! hwnvdec name=dec {properties} ! {sink}"),
    )
}

/// Plays `pipeline` to its end.
fn samples(pipeline: &Pipeline) -> impl Iterator<Item = gst::Sample> {
    pipeline.play();
    std::iter::from_fn(|| pipeline.pull("sink"))
}

/// The caps and buffers that `parser` makes of `clip`.
fn parsed(clip: &Path, parser: &str) -> (gst::Caps, Vec<gst::Buffer>) {
    let pipeline = reading(clip, &format!("{parser} ! appsink name=sink sync=false"));
    let samples: Vec<_> = samples(&pipeline).collect();
    let buffers = samples.iter().filter_map(|sample| sample.buffer_owned());
    (samples[0].caps_owned().unwrap(), buffers.collect())
}

/// A pipeline that pushes `buffers` through `dec` as if from a file, and then ends.
fn replaying(caps: &gst::Caps, buffers: &[gst::Buffer], properties: &str) -> Pipeline {
    let pipeline = Pipeline::isolated(&format!(
        "appsrc name=src format=time max-bytes=0 ! hwnvdec name=dec {properties} \
         ! appsink name=sink sync=false max-buffers=4"
    ));
    let source = pipeline.get::<gst_app::AppSrc>("src");
    source.set_caps(Some(caps));
    pipeline.play();
    // A failure shows on the bus.
    let _ = buffers
        .iter()
        .try_for_each(|buffer| source.push_buffer(buffer.clone()).map(drop));
    let _ = source.end_of_stream();
    pipeline
}
