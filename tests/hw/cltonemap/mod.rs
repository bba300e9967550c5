//! `cltonemap`, and what its tests share.

mod accuracy;
mod geometry;
mod negotiation;
mod scenes;

use gst::prelude::*;
use gst_hw_color::transfer::pq;
use gst_hw_color::{Conversion, Curve, Mode, Primaries, Rgb, Scene, Space, ToneMap, Transfer};
use gst_hw_tests::codes::{Codes, distance, grid};
use gst_hw_tests::reference::{HDR10, SDR10, USUAL_SCENE, conversion, hdr10, with_depth};
use gst_hw_tests::{Errors, Picture, Suite, TestDevice, bare_harness, element_of};
use gst_video::{VideoFormat, VideoFormatInfo};

pub fn add(suite: &mut Suite) {
    accuracy::add(suite);
    geometry::add(suite);
    negotiation::add(suite);
    scenes::add(suite);
}

const PQ: &str = "colorimetry=bt2100-pq";
/// Settings under which each pixel depends on nothing but itself.
const PLAIN: &str = "peak-detect=false dither=none";
const P010: VideoFormat = VideoFormat::P01010le;

/// The element in a harness, from and to system memory.
struct Rig(gst_check::Harness, Errors);

impl Rig {
    /// `output` is what downstream asks for besides raw video.
    fn new(device: &TestDevice, properties: &str, output: &str) -> Self {
        Self::on(&device.selector, properties, output)
    }

    fn on(device: &str, properties: &str, output: &str) -> Self {
        let chain = format!("cltonemap name=map device={device} {properties}");
        let mut rig = Self::of(&chain);
        rig.ask_for(output);
        rig
    }

    fn of(chain: &str) -> Self {
        let harness = bare_harness(chain);
        let errors = Errors::watch(&harness);
        Self(harness, errors)
    }

    fn ask_for(&mut self, output: &str) {
        self.0
            .set_sink_caps_str(format!("video/x-raw,{output}").trim_end_matches(','));
    }

    fn set(&self, property: &str, value: impl ToString) {
        element_of(&self.0, "map").set_property_from_str(property, &value.to_string());
    }

    fn output_caps(&self) -> gst::Caps {
        self.0.sinkpad().unwrap().current_caps().unwrap()
    }

    /// `fields` go into the input caps.
    fn map(&mut self, input: &Codes, fields: &str) -> Codes {
        self.map_buffer(input.0.to_buffer(), input.caps(fields))
    }

    fn map_buffer(&mut self, buffer: gst::Buffer, caps: gst::Caps) -> Codes {
        let output = self.pass(buffer, caps);
        Codes(Picture::read(&output, &self.output_caps()))
    }

    fn pass(&mut self, buffer: gst::Buffer, caps: gst::Caps) -> gst::Buffer {
        self.set_input(caps);
        assert!(self.0.push(buffer).is_ok(), "{:?}", self.1.take());
        self.0.pull().unwrap()
    }

    /// Unlike the harness's own way, this starts no new segment in the middle of the stream.
    fn set_input(&mut self, caps: gst::Caps) {
        match self.0.srcpad().unwrap().current_caps() {
            None => self.0.set_src_caps(caps),
            Some(current) if current == caps => {}
            Some(_) => assert!(self.0.push_event(gst::event::Caps::new(&caps))),
        }
    }
}
