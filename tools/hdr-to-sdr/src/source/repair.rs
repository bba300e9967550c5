//! Puts right what GStreamer's demuxers get wrong.

use std::sync::Arc;

use gst::prelude::*;
use gst_hw_container::{Format, SECOND, Time, Track};

use crate::convert::Job;
use crate::elements::{self, on_buffer, on_event};

/// Leaves room for packets that are shown ahead of a stream's first.
const LIVE_START: Time = 30 * SECOND;

/// Shows the demuxer the file as its headers' patches have it.
pub fn patch(file: &gst::Pad, job: Arc<Job>) {
    let pulled = gst::PadProbeType::BUFFER | gst::PadProbeType::PULL;
    file.add_probe(pulled, move |_, info| {
        let start = info.offset;
        let buffer = info.buffer_mut().expect("the probe is for buffers");
        for (at, bytes) in job.input.headers.patches_in(start, buffer.size()) {
            let written = buffer.make_mut().copy_from_slice(at, bytes);
            written.expect("the bytes fit");
        }
        gst::PadProbeReturn::Ok
    });
}

/// Given a time to start from, as by a live source, `tsdemux` needs no clock in the stream.
pub fn pose_as_live(file: &gst::Pad) {
    on_event(file, |_, event| {
        if event.type_() == gst::EventType::Segment {
            *event = gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new());
        }
        true
    });
    on_buffer(file, |_, bytes| {
        if bytes.offset() == 0 {
            bytes.make_mut().set_dts(elements::timestamp(LIVE_START));
        }
        true
    });
}

/// Makes running time the track's own time, after a seek too, and lets nothing be clipped: only a
/// `Selection` does that. `qtdemux` adds a constant to its timestamps, which the start takes off.
pub fn open_segment(event: &mut gst::Event, format: Format) {
    if let gst::EventView::Segment(given) = event.view()
        && let Some(given) = given.segment().downcast_ref::<gst::ClockTime>()
    {
        let mut segment = gst::FormattedSegment::<gst::ClockTime>::new();
        if format == Format::Mp4 {
            segment.set_start(given.start().opt_saturating_sub(given.time()));
        }
        let builder = gst::event::Segment::builder(&segment);
        *event = builder.seqnum(event.seqnum()).build();
    }
}

pub fn correct_caps(caps: &mut gst::StructureRef, header: &Track) {
    if let Some(is_little_endian) = header.is_little_endian
        && let Ok(format) = caps.get::<String>("format")
        && let Some(sample) = format.strip_suffix("BE").or(format.strip_suffix("LE"))
    {
        let order = if is_little_endian { "LE" } else { "BE" };
        caps.set("format", format!("{sample}{order}"));
    }

    // Matroska names no speakers, and its demuxer guesses that a third is the subwoofer.
    if header.codec.starts_with("A_PCM") && caps.get::<i32>("channels").is_ok_and(|count| count > 2)
    {
        caps.set("channel-mask", gst::Bitmask::new(0));
    }

    header.picture.correct_caps(caps);
    // The parser would prefer the container's size to the stream's, which has the crop.
    if matches!(caps.name().as_str(), "video/x-h264" | "video/x-h265") {
        caps.remove_fields(["width", "height"]);
    }
}
