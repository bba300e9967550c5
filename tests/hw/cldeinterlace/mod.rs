//! `cldeinterlace`, and what its tests share.

mod pictures;
mod streams;

use gst::ClockTime;
use gst::prelude::*;
use gst_hw_meta::Api;
use gst_hw_tests::codes::{Codes, grid};
use gst_hw_tests::{Picture, Suite, TestDevice};
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags as Flags, VideoFormat};

use crate::rig::Rig;

pub fn add(suite: &mut Suite) {
    pictures::add(suite);
    streams::add(suite);
}

const FRAME: ClockTime = ClockTime::from_mseconds(60);
const TOP_FIRST: Flags = Flags::INTERLACED.union(Flags::TFF);
const BOTTOM_FIRST: Flags = Flags::INTERLACED;

fn rig(device: &TestDevice, properties: &str) -> Rig {
    Rig::of(&format!(
        "cldeinterlace name=map device={} {properties}",
        device.selector
    ))
}

fn stamped(mut buffer: gst::Buffer, start: ClockTime, flags: Flags) -> gst::Buffer {
    let own = buffer.make_mut();
    own.set_pts(start);
    own.set_duration(FRAME);
    own.set_video_flags(flags);
    buffer
}

/// What has come out so far, once the element has pushed what it holds at `event`.
fn pulled_after(rig: &mut Rig, event: gst::Event) -> Vec<(gst::Buffer, Codes)> {
    let caps = rig.output_caps();
    assert!(rig.0.push_event(event), "{:?}", rig.1.take());
    let read = |buffer: gst::Buffer| {
        let picture = Codes(Picture::read(&buffer, &caps));
        (buffer, picture)
    };
    std::iter::from_fn(|| rig.0.try_pull()).map(read).collect()
}

/// Plays a whole stream.
fn play(rig: &mut Rig, caps: gst::Caps, input: Vec<gst::Buffer>) -> Vec<(gst::Buffer, Codes)> {
    rig.set_input(caps);
    for buffer in input {
        assert!(rig.0.push(buffer).is_ok(), "{:?}", rig.1.take());
    }
    pulled_after(rig, gst::event::Eos::new())
}
