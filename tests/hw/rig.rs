//! A filter in a harness, from and to system memory.

use gst::prelude::*;
use gst_hw_tests::codes::Codes;
use gst_hw_tests::{Errors, Picture, TestDevice, bare_harness, element_of};

/// Unless it is given a chain, it holds a `cltonemap`. The element under test is named `map`.
pub struct Rig(pub gst_check::Harness, pub Errors);

impl Rig {
    /// `output` is what downstream asks for besides raw video.
    pub fn new(device: &TestDevice, properties: &str, output: &str) -> Self {
        Self::on(&device.selector, properties, output)
    }

    pub fn on(device: &str, properties: &str, output: &str) -> Self {
        let chain = format!("cltonemap name=map device={device} {properties}");
        let mut rig = Self::of(&chain);
        rig.ask_for(output);
        rig
    }

    pub fn of(chain: &str) -> Self {
        let harness = bare_harness(chain);
        let errors = Errors::watch(&harness);
        Self(harness, errors)
    }

    pub fn ask_for(&mut self, output: &str) {
        self.0
            .set_sink_caps_str(format!("video/x-raw,{output}").trim_end_matches(','));
    }

    pub fn set(&self, property: &str, value: impl ToString) {
        element_of(&self.0, "map").set_property_from_str(property, &value.to_string());
    }

    pub fn output_caps(&self) -> gst::Caps {
        self.0.sinkpad().unwrap().current_caps().unwrap()
    }

    /// `fields` go into the input caps.
    pub fn map(&mut self, input: &Codes, fields: &str) -> Codes {
        self.map_buffer(input.0.to_buffer(), input.caps(fields))
    }

    pub fn map_buffer(&mut self, buffer: gst::Buffer, caps: gst::Caps) -> Codes {
        let output = self.pass(buffer, caps);
        Codes(Picture::read(&output, &self.output_caps()))
    }

    pub fn pass(&mut self, buffer: gst::Buffer, caps: gst::Caps) -> gst::Buffer {
        self.set_input(caps);
        assert!(self.0.push(buffer).is_ok(), "{:?}", self.1.take());
        self.0.pull().unwrap()
    }

    /// Unlike the harness's own way, this starts no new segment in the middle of the stream.
    pub fn set_input(&mut self, caps: gst::Caps) {
        match self.0.srcpad().unwrap().current_caps() {
            None => self.0.set_src_caps(caps),
            Some(current) if current == caps => {}
            Some(_) => assert!(self.0.push_event(gst::event::Caps::new(&caps))),
        }
    }
}
