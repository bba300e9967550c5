//! Building blocks of the pipelines. Descriptions are the program's own text, never the user's.

use std::fs::File;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, anyhow};
use gst::prelude::*;
use gst_hw_container::{FOREVER, Time};

const STRICT: gst::ParseFlags = gst::ParseFlags::FATAL_ERRORS;

fn missing(error: glib::Error) -> anyhow::Error {
    anyhow!("{error}; install GStreamer's base, good, bad, ugly and libav plugins")
}

pub fn pipeline(description: &str) -> Result<gst::Pipeline> {
    let pipeline = gst::parse::launch_full(description, None, STRICT).map_err(missing)?;
    Ok(pipeline.downcast().expect("it has several elements"))
}

/// A pipeline that ends by writing to `output`.
pub fn writer(description: &str, output: &File) -> Result<gst::Pipeline> {
    let pipeline = pipeline(&format!("{description} ! fdsink name=sink"))?;
    child(&pipeline, "sink").set_properties(&[("fd", &output.as_raw_fd()), ("sync", &false)]);
    Ok(pipeline)
}

/// A name for an open file. Unlike the user's own name for it, this one is always UTF-8.
pub fn location(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// A chain of elements, with a pad at each end.
pub fn bin(description: &str) -> Result<gst::Bin> {
    let bin = gst::parse::bin_from_description_full(description, true, None, STRICT);
    Ok(bin.map_err(missing)?.downcast().expect("it is a bin"))
}

pub fn pipeline_of(pad: &gst::Pad) -> Result<gst::Pipeline> {
    let top = std::iter::successors(pad.parent(), |object| object.parent()).last();
    top.and_downcast().context("the job has ended")
}

/// Adds `element` to the running pipeline that `pad` is in.
pub fn insert(pad: &gst::Pad, element: &impl IsA<gst::Element>) -> Result<()> {
    // The pipeline could not stop while it had an element that fails to start.
    element.set_locked_state(true);
    pipeline_of(pad)?.add(element)?;
    if let Err(error) = element.set_state(gst::State::Playing) {
        element.set_state(gst::State::Null)?;
        return Err(error.into());
    }
    element.set_locked_state(false);
    Ok(())
}

/// A sink in the running pipeline that `pad` is in. The probes ahead of it take what they need.
pub fn discarding_sink(pad: &gst::Pad) -> Result<gst::Bin> {
    let sink = bin("fakesink sync=false async=false enable-last-sample=false")?;
    insert(pad, &sink).map(|()| sink)
}

/// The element that a description gave this name.
pub fn child(bin: &impl IsA<gst::Bin>, name: &str) -> gst::Element {
    bin.by_name(name).expect("the description names it")
}

pub fn sink_pad(element: &impl IsA<gst::Element>) -> gst::Pad {
    element.static_pad("sink").expect("it has a sink pad")
}

pub fn src_pad(element: &impl IsA<gst::Element>) -> gst::Pad {
    element.static_pad("src").expect("it has a source pad")
}

/// A [`bin`] with the best decoder that works between two chains. The second starts with an element
/// named `decoded`.
pub fn decoding_bin(before: &str, after: &str) -> Result<gst::Bin> {
    let (bin, head) = (self::bin(after)?, self::bin(before)?);
    let decoder = gst::ElementFactory::make("decodebin").build()?;
    let input: gst::GhostPad = sink_pad(&bin).downcast().expect("a bin's pads are ghosts");
    let next = sink_pad(&child(&bin, "decoded"));
    bin.add_many([head.upcast_ref(), &decoder])?;
    head.link(&decoder)?;
    input.set_target(Some(&sink_pad(&head)))?;
    // A decoder that starts late must not pause the pipeline.
    bin.set_property("async-handling", true);

    // A decoder chooses its output memory before `decodebin` links it. Answering for the next
    // element lets the very first frame stay on the GPU.
    let asked = next.clone();
    decoder.connect("autoplug-query", false, move |arguments| {
        let [_, _, element, query] = arguments else {
            unreachable!("the signal has four arguments");
        };
        let is_decoder = element
            .get::<gst::Element>()
            .is_ok_and(|element| element.is::<gst_video::VideoDecoder>());
        let query = query.get::<&gst::QueryRef>().expect("it is a query");
        // SAFETY: the signal lends its query, unshared, for the handler to answer.
        let query = unsafe { gst::QueryRef::from_mut_ptr(query.as_mut_ptr()) };
        Some((is_decoder && asked.query(query)).to_value())
    });
    decoder.connect_pad_added(move |decoder, pad| {
        let caps = pad.current_caps().unwrap_or_else(|| pad.query_caps(None));
        let is_linked = !next.query_caps(Some(&caps)).is_empty() && pad.link(&next).is_ok();
        if !is_linked && link_by_converter(decoder, pad, &next).is_err() {
            let unknown = anyhow!("its frames are of an unknown kind: {caps}");
            crate::runner::check(pad, Err(unknown));
        }
    });
    Ok(bin)
}

pub fn video_decoder(bin: &gst::Bin) -> Option<gst::Element> {
    let mut elements = bin.iterate_recurse().into_iter().flatten();
    elements.find(|element| element.is::<gst_video::VideoDecoder>())
}

/// For the pixel formats that `cltonemap` does not read, such as v210 and 4:1:1.
fn link_by_converter(decoder: &gst::Element, pad: &gst::Pad, next: &gst::Pad) -> Result<()> {
    let bin: gst::Bin = decoder
        .parent()
        .and_downcast()
        .context("the job has ended")?;
    let converter = gst::ElementFactory::make("videoconvert").build()?;
    bin.add(&converter)?;
    src_pad(&converter).link(next)?;
    converter.sync_state_with_parent()?;
    pad.link(&sink_pad(&converter))?;
    Ok(())
}

/// Shows `handle` each event on its way down through `pad`. It may change the event, or return
/// false to drop it.
pub fn on_event(
    pad: &gst::Pad,
    handle: impl Fn(&gst::Pad, &mut gst::Event) -> bool + Send + Sync + 'static,
) {
    let events = gst::PadProbeType::EVENT_DOWNSTREAM | gst::PadProbeType::EVENT_FLUSH;
    pad.add_probe(events, move |pad, info| {
        let is_kept = info.event_mut().is_none_or(|event| handle(pad, event));
        match is_kept {
            true => gst::PadProbeReturn::Ok,
            false => gst::PadProbeReturn::Handled,
        }
    });
}

/// As [`on_event`], for buffers.
pub fn on_buffer(
    pad: &gst::Pad,
    handle: impl Fn(&gst::Pad, &mut gst::Buffer) -> bool + Send + Sync + 'static,
) {
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
        match info.buffer_mut().is_none_or(|buffer| handle(pad, buffer)) {
            true => gst::PadProbeReturn::Ok,
            false => gst::PadProbeReturn::Drop,
        }
    });
}

/// Calls `link` when the first packet, or else the end, is about to leave through `pad`.
pub fn on_first_packet(
    pad: &gst::Pad,
    link: impl Fn(&gst::Pad, bool) -> Result<()> + Send + Sync + 'static,
) {
    pad.add_probe(gst::PadProbeType::BLOCK_DOWNSTREAM, move |pad, info| {
        if info
            .event()
            .is_some_and(|event| event.type_() != gst::EventType::Eos)
        {
            return gst::PadProbeReturn::Pass;
        }
        crate::runner::check(pad, link(pad, info.event().is_none()));
        gst::PadProbeReturn::Remove
    });
}

/// Lets `change` see and change each new caps on their way through `pad`.
pub fn on_caps(
    pad: &gst::Pad,
    change: impl Fn(&gst::Pad, &mut gst::StructureRef) + Send + Sync + 'static,
) {
    on_event(pad, move |pad, event| {
        if let gst::EventView::Caps(caps) = event.view() {
            let mut caps = caps.caps_owned();
            if let Some(fields) = caps.make_mut().structure_mut(0) {
                change(pad, fields);
            }
            *event = gst::event::Caps::new(&caps);
        }
        true
    });
}

/// Makes `pad` say that it takes anything.
pub fn hide_downstream(pad: &gst::Pad) {
    let kind = gst::PadProbeType::QUERY_DOWNSTREAM;
    pad.add_probe(kind, |_, info| {
        match info.query_mut().map(|query| query.view_mut()) {
            Some(gst::QueryViewMut::Caps(query)) => {
                query.set_result(&query.filter_owned().unwrap_or(gst::Caps::new_any()));
            }
            Some(gst::QueryViewMut::AcceptCaps(query)) => query.set_result(true),
            _ => return gst::PadProbeReturn::Ok,
        }
        gst::PadProbeReturn::Handled
    });
}

/// For a pad whose buffers are given new times: what follows it sees one segment, from zero.
pub fn restart_segment(pad: &gst::Pad) {
    on_event(pad, |pad, event| {
        if event.type_() != gst::EventType::Segment {
            return true;
        }
        *event = gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new());
        pad.sticky_event::<gst::event::Segment>(0).is_none()
    });
}

/// Where a timestamp of a buffer on `pad` is on its track's timeline.
pub fn running_time(pad: &gst::Pad, timestamp: Option<gst::ClockTime>) -> Option<Time> {
    let event = pad.sticky_event::<gst::event::Segment>(0)?;
    running_time_in(event.segment().downcast_ref()?, timestamp)
}

pub fn running_time_in(
    segment: &gst::FormattedSegment<gst::ClockTime>,
    timestamp: Option<gst::ClockTime>,
) -> Option<Time> {
    let time: Time = segment.to_running_time_full(timestamp)?.try_into().ok()?;
    (-FOREVER..FOREVER).contains(&time).then_some(time)
}

pub fn duration(buffer: &gst::BufferRef) -> Time {
    let length = buffer.duration().unwrap_or_default().nseconds();
    length.min(FOREVER as u64) as Time
}

pub fn timestamp(time: Time) -> gst::ClockTime {
    gst::ClockTime::from_nseconds(time.max(0) as u64)
}

pub fn caps(pad: &gst::Pad) -> gst::Caps {
    pad.current_caps().unwrap_or_else(|| pad.query_caps(None))
}

/// How long the track on `pad` says that it lasts.
pub fn length(pad: &gst::Pad) -> Option<Time> {
    let length = pad.query_duration::<gst::ClockTime>()?.nseconds();
    (length > 0).then_some(length as Time)
}

pub fn is_video(caps: &gst::Caps) -> bool {
    matches!(media_type(caps).split('/').next(), Some("video" | "image"))
}

pub fn media_type(caps: &gst::CapsRef) -> &str {
    caps.structure(0).map_or("", |fields| fields.name())
}

/// Parsers convert between a codec's stream formats, so those do not count.
pub fn codec(caps: &gst::Caps) -> gst::Caps {
    let mut codec = caps.clone();
    for fields in codec.make_mut().iter_mut() {
        fields.remove_fields(["stream-format", "alignment", "parsed", "framed"]);
    }
    codec
}

pub fn can_decode(caps: &gst::Caps) -> bool {
    let codec = codec(caps);
    let decoders = gst::ElementFactory::factories_with_type(
        gst::ElementFactoryType::DECODER,
        gst::Rank::MARGINAL,
    );
    media_type(caps).ends_with("/x-raw")
        || decoders
            .iter()
            .any(|decoder| decoder.can_sink_any_caps(&codec))
}
