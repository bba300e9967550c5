//! The video track: decoded, tone-mapped, and made into H.264 that every player takes.

use std::sync::Arc;

use anyhow::{Result, ensure};
use gst::prelude::*;
use parking_lot::Mutex;

use crate::elements::{self, child, on_caps, sink_pad};
use crate::tally::Tally;
use crate::timing::{self, Timeline};
use crate::{hardware, runner};

const LARGEST_SIDE: i32 = gst_hw_meta::MAX_DIMENSION as i32;
/// H.264's macroblock, and the least that x264 encodes.
const SMALLEST_SIDE: i32 = 16;

/// After `cltonemap`, each element passes frames through untouched unless the file needs it.
///
/// Without `vbv-buf-capacity=0`, `x264enc` caps constant quality at its default 2 Mbit/s.
const DESCRIPTION: &str = "\
    cltonemap name=tonemap ! video/x-raw, format=I420, colorimetry=bt709, chroma-site=mpeg2 \
    ! queue max-size-buffers=3 max-size-bytes=0 max-size-time=0 \
    ! identity name=retime single-segment=true \
    ! capssetter name=rate \
    ! deinterlace fields=top method=linear \
    ! videocrop name=crop \
    ! videoflip name=flip \
    ! videoscale name=scale method=lanczos ! capsfilter name=size \
    ! x264enc pass=qual quantizer=19 vbv-buf-capacity=0 speed-preset=veryfast \
    ! capsfilter caps=video/x-h264,profile=high";

pub fn branch(caps: &gst::Caps, tally: Arc<Tally>) -> Result<gst::Bin> {
    let (width, height) = size(caps).unwrap_or_default();
    ensure!(
        width.max(height) <= LARGEST_SIDE,
        "its frames are {width}x{height}, and the limit is {LARGEST_SIDE} a side; scale it down first"
    );
    let bin = elements::bin(DESCRIPTION)?;
    elements::prepend_decoder(&bin)?;
    let parser = gst::ElementFactory::make("hdrparse").build()?;
    if caps.can_intersect(&sink_pad(&parser).pad_template_caps()) {
        let decoder = elements::prepend(&bin, &parser)?;
        parser.src_pads()[0].link(&decoder)?;
    }

    let input = sink_pad(&bin);
    // A gap before the first frame makes a decoder guess its output's size.
    elements::drop_gaps(&input, |_| true);
    hide_downstream(&child(&bin, "retime"));
    turn_upright(&input, child(&bin, "flip"));
    tally.clone().count_pictures(&input, caps);
    retime(&input, &bin, rate(caps), tally);
    crop_to_even(&child(&bin, "crop"));
    keep_first_size(&child(&bin, "scale"), child(&bin, "size"));
    cover_every_frame(&bin.src_pads()[0]);
    Ok(bin)
}

fn size(caps: &gst::CapsRef) -> Option<(i32, i32)> {
    let fields = caps.structure(0)?;
    fields.get("width").ok().zip(fields.get("height").ok())
}

fn rate(caps: &gst::CapsRef) -> Option<gst::Fraction> {
    timing::real_rate(caps.structure(0)?.get("framerate").ok()?)
}

/// Keeps the encoder's fixed size from `cltonemap`, which would stretch the picture to it.
fn hide_downstream(element: &gst::Element) {
    let kind = gst::PadProbeType::QUERY_DOWNSTREAM;
    sink_pad(element).add_probe(kind, |_, info| {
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

/// Takes the orientation out of the tags, ahead of the decoder, so that it is known before the
/// first frame's size is fixed and no muxer turns the picture a second time.
fn turn_upright(input: &gst::Pad, flip: gst::Element) {
    use gst::tags::ImageOrientation;

    input.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
        if let Some(event) = info.event_mut()
            && let gst::EventView::Tag(tags) = event.view()
            && let Some(turn) = gst_video::VideoOrientationMethod::from_tag(tags.tag())
        {
            flip.set_property("video-direction", turn);
            let mut tags = tags.tag_owned();
            tags.make_mut().remove::<ImageOrientation>();
            *event = gst::event::Tag::new(tags);
        }
        gst::PadProbeReturn::Ok
    });
}

fn retime(input: &gst::Pad, bin: &gst::Bin, stated: Option<gst::Fraction>, tally: Arc<Tally>) {
    let timeline = Arc::new(Mutex::new(Timeline::default()));
    timeline.lock().rate = stated;

    let observed = timeline.clone();
    input.add_probe(gst::PadProbeType::BUFFER, move |_, info| {
        if let Some(packet) = info.buffer_mut() {
            let mut timeline = observed.lock();
            timeline.observe(packet.pts(), packet.dts());
            // AVI's keyframes claim to be shown as they are decoded, ahead of their B-frames.
            let is_key = !packet.flags().contains(gst::BufferFlags::DELTA_UNIT);
            if timeline.lacks_shown_times && is_key && packet.pts() == packet.dts() {
                packet.make_mut().set_pts(None);
            }
        }
        gst::PadProbeReturn::Ok
    });

    // The encoder is told the first rate only, as it would start a new stream for another.
    let (setter, rated) = (child(bin, "rate"), timeline.clone());
    on_caps(&setter, move |setter, caps| {
        let rate = rate(caps);
        rated.lock().rate = rate;
        if !sink_pad(setter).has_current_caps() {
            let caps = gst::Caps::builder("video/x-raw")
                .field("framerate", rate.unwrap_or(0.into()))
                .build();
            setter.set_property("caps", caps);
        }
    });

    let bin = bin.downgrade();
    sink_pad(&setter).add_probe(gst::PadProbeType::BUFFER, move |_, info| {
        let (Some(frame), Some(bin)) = (info.buffer_mut(), bin.upgrade()) else {
            return gst::PadProbeReturn::Ok;
        };
        let mut timeline = timeline.lock();
        let (time, duration) = timeline.place(frame.pts(), frame.duration());
        let is_guessing = timeline.is_guessing();
        drop(timeline);
        let frame = frame.make_mut();
        frame.set_pts(time);
        frame.set_dts(None);
        frame.set_duration(duration);

        match tally.count_frame(time + duration) {
            0 => runner::say(&bin, &hardware::describe(&bin)),
            1 if is_guessing => {
                let rate = timing::DEFAULT_RATE;
                runner::say(
                    &bin,
                    &format!("The video has no timing: using {rate} frames a second"),
                );
            }
            _ => {}
        }
        gst::PadProbeReturn::Ok
    });
}

/// `mp4mux` ends a track where its last packet's decoding does. At a variable rate, B-frames are
/// shown long after that and would be hidden, so each packet lasts until all so far were shown.
fn cover_every_frame(output: &gst::Pad) {
    let span = Mutex::new(None);
    output.add_probe(gst::PadProbeType::BUFFER, move |_, info| {
        if let Some(packet) = info.buffer_mut()
            && let (Some(shown), Some(decoded)) = (packet.pts(), packet.dts())
        {
            let mut span = span.lock();
            let (delay, end) = span.get_or_insert((shown.saturating_sub(decoded), shown));
            *end = (shown + packet.duration().unwrap_or_default()).max(*end);
            packet
                .make_mut()
                .set_duration(end.saturating_sub(decoded + *delay));
        }
        gst::PadProbeReturn::Ok
    });
}

/// 4:2:0 H.264 has no odd sizes. Losing the last row or column keeps the rest sharp.
fn crop_to_even(crop: &gst::Element) {
    on_caps(crop, |crop, caps| {
        let (width, height) = size(caps).unwrap_or_default();
        let excess = |side| i32::from(side > 1 && side % 2 == 1);
        crop.set_properties(&[("right", &excess(width)), ("bottom", &excess(height))]);
    });
}

/// Many players cannot follow a change of size, so later frames are fitted into the first.
fn keep_first_size(scaler: &gst::Element, filter: gst::Element) {
    on_caps(scaler, move |scaler, caps| {
        if sink_pad(scaler).has_current_caps() {
            return;
        }
        let (width, height) = size(caps).unwrap_or_default();
        let aspect = caps
            .structure(0)
            .and_then(|fields| fields.get("pixel-aspect-ratio").ok());
        let caps = gst_video::VideoCapsBuilder::new()
            .width(width.max(SMALLEST_SIDE))
            .height(height.max(SMALLEST_SIDE))
            .pixel_aspect_ratio(aspect.unwrap_or(1.into()))
            .build();
        filter.set_property("caps", caps);
    });
}
