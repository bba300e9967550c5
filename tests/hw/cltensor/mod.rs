//! `cltensor`, and what its tests share.

mod pictures;
mod streams;

use gst::ClockTime;
use gst::prelude::*;
use gst_hw_meta::Api;
use gst_hw_meta::batch::{self, Slot};
use gst_hw_tests::codes::{Codes, grid};
use gst_hw_tests::{Pipeline, Suite, TestDevice};
use gst_video::VideoFormat;

pub fn add(suite: &mut Suite) {
    pictures::add(suite);
    streams::add(suite);
}

/// A playing `cltensor` whose sink pads the test feeds.
struct Batching(Pipeline);

/// The source pad that feeds one stream.
struct Feed(gst::Pad);

struct Batch {
    slots: Vec<Slot>,
    caps: gst::Caps,
    buffer: gst::Buffer,
}

impl Batching {
    /// `downstream` is any caps that the output is held to.
    fn new(device: &TestDevice, properties: &str, downstream: &str) -> Self {
        let pipeline = Pipeline::new(&format!(
            "cltensor name=batch device={} {properties} ! appsink name=out caps={downstream} \
             sync=false async=false max-buffers=1 wait-on-eos=false",
            device.selector
        ));
        pipeline.play();
        Self(pipeline)
    }

    fn feed(&self) -> Feed {
        let pad = gst::Pad::builder(gst::PadDirection::Src).build();
        let sink = self.0.element("batch").request_pad_simple("sink_%u");
        pad.link(&sink.unwrap()).unwrap();
        pad.set_active(true).unwrap();
        assert!(pad.push_event(gst::event::StreamStart::new("test")));
        Feed(pad)
    }

    fn release(&self, feed: &Feed) {
        self.0
            .element("batch")
            .release_request_pad(&feed.0.peer().unwrap());
    }

    /// `None` at the end of the stream.
    fn next(&self) -> Option<Batch> {
        let sample = self.0.pull("out")?;
        let buffer = sample.buffer_owned().unwrap();
        Some(Batch {
            slots: batch::slots(&buffer).unwrap(),
            caps: sample.caps_owned().unwrap(),
            buffer,
        })
    }

    fn errors(&self) -> Vec<String> {
        let text = |message: gst::Message| match message.view() {
            gst::MessageView::Error(error) => Some(error.error().to_string()),
            _ => None,
        };
        self.0.bus().unwrap().iter().filter_map(text).collect()
    }
}

impl Feed {
    fn push_buffer(
        &self,
        buffer: gst::Buffer,
        caps: &gst::Caps,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        self.0.push_event(gst::event::Caps::new(caps));
        if self.0.sticky_event::<gst::event::Segment>(0).is_none() {
            self.0.push_event(gst::event::Segment::new(
                &gst::FormattedSegment::<ClockTime>::new(),
            ));
        }
        self.0.push(buffer)
    }

    /// A grey frame whose code is `number`, and whose time is as many seconds.
    fn push_grey(&self, number: u8, width: u32) -> Result<gst::FlowSuccess, gst::FlowError> {
        let grey = Codes::new(VideoFormat::Rgbx, (width, 8), |_, _| [number.into(); 3]);
        let mut buffer = grey.0.to_buffer();
        buffer
            .make_mut()
            .set_pts(ClockTime::from_seconds(number.into()));
        buffer.make_mut().set_duration(ClockTime::SECOND);
        self.push_buffer(buffer, &grey.caps(""))
    }

    fn end(&self) {
        assert!(self.0.push_event(gst::event::Eos::new()));
    }
}

impl Batch {
    fn field(&self, name: &str) -> &str {
        self.caps.structure(0).unwrap().get(name).unwrap()
    }

    fn elements(&self) -> Vec<f64> {
        let bytes = self.buffer.map_readable().unwrap();
        match self.field("types") {
            "uint8" => bytes.iter().map(|&byte| byte.into()).collect(),
            "float16" => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&two| half::f16::from_ne_bytes(two).into())
                .collect(),
            _ => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&four| f32::from_ne_bytes(four).into())
                .collect(),
        }
    }

    /// The code of each slot of a batch of bytes, which must be the same all over that slot.
    fn greys(&self) -> Vec<u8> {
        let count: usize = self
            .field("dimensions")
            .rsplit(':')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let bytes = self.buffer.map_readable().unwrap();
        let code = |slot: &[u8]| {
            assert!(slot.iter().all(|&byte| byte == slot[0]), "{slot:?}");
            slot[0]
        };
        bytes.chunks(bytes.len() / count).map(code).collect()
    }

    fn pads(&self) -> Vec<u64> {
        self.slots.iter().map(|slot| slot.pad).collect()
    }
}
