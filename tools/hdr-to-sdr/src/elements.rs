//! Building blocks of the pipelines. Descriptions are the program's own text, never the user's.

use std::fs::File;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, anyhow};
use gst::prelude::*;

const STRICT: gst::ParseFlags = gst::ParseFlags::FATAL_ERRORS;

fn missing(error: glib::Error) -> anyhow::Error {
    anyhow!("{error}; install GStreamer's base, good, bad, ugly and libav plugins")
}

/// A pipeline whose `fdsink`, named `sink`, writes to `output`.
pub fn pipeline(description: &str, output: &File) -> Result<gst::Pipeline> {
    let pipeline = gst::parse::launch_full(description, None, STRICT).map_err(missing)?;
    let pipeline: gst::Pipeline = pipeline
        .downcast()
        .expect("several elements make a pipeline");
    child(&pipeline, "sink").set_properties(&[("fd", &output.as_raw_fd()), ("sync", &false)]);
    Ok(pipeline)
}

/// A chain of elements, with a pad at each end.
pub fn bin(description: &str) -> Result<gst::Bin> {
    let bin = gst::parse::bin_from_description_full(description, true, None, STRICT);
    Ok(bin.map_err(missing)?.downcast().expect("it is a bin"))
}

/// The element that a description gave this name.
pub fn child(bin: &impl IsA<gst::Bin>, name: &str) -> gst::Element {
    bin.by_name(name).expect("the description names it")
}

pub fn sink_pad(element: &impl IsA<gst::Element>) -> gst::Pad {
    element.static_pad("sink").expect("it has a sink pad")
}

/// Makes `element` the first of a [`bin`]. Returns the pad that it has to feed.
pub fn prepend(bin: &gst::Bin, element: &gst::Element) -> Result<gst::Pad> {
    let input: gst::GhostPad = sink_pad(bin).downcast().expect("a bin's pads are ghosts");
    let next = input.target().expect("the bin is not empty");
    bin.add(element)?;
    input.set_target(Some(&sink_pad(element)))?;
    Ok(next)
}

/// Puts the best decoder that works at the start of a [`bin`].
pub fn prepend_decoder(bin: &gst::Bin) -> Result<()> {
    let decoder = gst::ElementFactory::make("decodebin").build()?;
    let next = prepend(bin, &decoder)?;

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
            crate::runner::fail(
                decoder,
                &anyhow!("its frames are of an unknown kind: {caps}"),
            );
        }
    });
    Ok(())
}

/// For the pixel formats that `cltonemap` does not read, such as v210 and 4:1:1.
fn link_by_converter(decoder: &gst::Element, pad: &gst::Pad, next: &gst::Pad) -> Result<()> {
    let bin: gst::Bin = decoder
        .parent()
        .and_downcast()
        .context("the job has ended")?;
    let converter = gst::ElementFactory::make("videoconvert").build()?;
    bin.add(&converter)?;
    converter.src_pads()[0].link(next)?;
    converter.sync_state_with_parent()?;
    pad.link(&sink_pad(&converter))?;
    Ok(())
}

/// Calls `handle` with `element` before that sees each new caps.
pub fn on_caps(
    element: &gst::Element,
    handle: impl Fn(&gst::Element, &gst::CapsRef) + Send + Sync + 'static,
) {
    sink_pad(element).add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |pad, info| {
        if let Some(gst::EventView::Caps(event)) = info.event().map(|event| event.view())
            && let Some(element) = pad.parent_element()
        {
            handle(&element, event.caps());
        }
        gst::PadProbeReturn::Ok
    });
}

pub fn drop_gaps(pad: &gst::Pad, when: fn(&gst::Pad) -> bool) {
    pad.add_probe(
        gst::PadProbeType::EVENT_DOWNSTREAM,
        move |pad, info| match info.event().map(|event| event.type_()) {
            Some(gst::EventType::Gap) if when(pad) => gst::PadProbeReturn::Handled,
            _ => gst::PadProbeReturn::Ok,
        },
    );
}

pub fn can_decode(caps: &gst::Caps) -> bool {
    let Some(name) = caps.structure(0).map(|fields| fields.name()) else {
        return false;
    };
    // Parsers convert between a codec's stream formats, so those do not count.
    let mut codec = caps.clone();
    for fields in codec.make_mut().iter_mut() {
        fields.remove_fields(["stream-format", "alignment", "parsed", "framed"]);
    }
    let decoders = gst::ElementFactory::factories_with_type(
        gst::ElementFactoryType::DECODER,
        gst::Rank::MARGINAL,
    );
    name.ends_with("/x-raw")
        || decoders
            .iter()
            .any(|decoder| decoder.can_sink_any_caps(&codec))
}
