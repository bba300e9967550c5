//! Lays subtitles over the frames as a meta, which `cltonemap` blends after it has mapped them.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use gst::prelude::*;
use gst_hw_container::{FOREVER, Time};
use parking_lot::Mutex;

use super::pgs;
use super::script::{Cue, PGS, Script};
use crate::elements::{media_type, on_buffer, on_caps, running_time, timestamp};
use crate::selection::Selection;
use crate::video::frame_size;

/// The element that renders `script`.
pub fn overlay(script: &Script) -> &'static str {
    match media_type(&script.caps) {
        PGS => "overlaycomposition",
        _ => "assrender",
    }
}

/// The file's timeline starts at `origin`, and `window` is the part of it that is converted.
pub fn burn(
    overlay: &gst::Element,
    script: &Script,
    origin: Time,
    window: Range<Time>,
) -> Result<()> {
    let (edits, shift) = match &script.track {
        Some((_, edits)) => (&edits[..], 0),
        None => (&[][..], origin),
    };
    let selection = Selection::new(edits, window)?;
    let mut cues = VecDeque::new();
    for Cue { shown, data } in &script.cues {
        let shown = shown.start + shift..shown.end + shift;
        if media_type(&script.caps) == PGS {
            // A picture stays until the next, and builds on those ahead of the cut.
            let next = selection.pieces(shown.start..FOREVER).next();
            cues.extend(next.map(|(_, shown)| Cue {
                shown,
                data: data.clone(),
            }));
            continue;
        }
        for (_, shown) in selection.pieces(shown) {
            // libass takes an event for a repeat unless its first field is new.
            let rest = data.iter().skip_while(|&&byte| byte != b',').copied();
            let data = cues.len().to_string().bytes().chain(rest).collect();
            cues.push_back(Cue { shown, data });
        }
    }
    cues.make_contiguous().sort_by_key(|cue| cue.shown.start);

    match media_type(&script.caps) {
        PGS => draw_pictures(overlay, cues),
        _ => feed(overlay, script, cues)?,
    }
    Ok(())
}

fn invert_pixel_shape(_: &gst::Pad, caps: &mut gst::StructureRef) {
    if let Ok(shape) = caps.get::<gst::Fraction>("pixel-aspect-ratio") {
        caps.set(
            "pixel-aspect-ratio",
            gst::Fraction::new(shape.denom(), shape.numer().max(1)),
        );
    }
}

fn take_due(cues: &mut VecDeque<Cue>, time: Time) -> impl Iterator<Item = Cue> {
    let due = cues.partition_point(|cue| cue.shown.start <= time);
    cues.drain(..due)
}

/// Gives `assrender` each cue just ahead of its first frame, so that neither waits for the other.
fn feed(overlay: &gst::Element, script: &Script, cues: VecDeque<Cue>) -> Result<()> {
    let pad = |name| overlay.static_pad(name).expect("`assrender` has it");
    // It widens text by the pixels' shape, where it should narrow it.
    on_caps(&pad("video_sink"), invert_pixel_shape);
    on_caps(&pad("src"), invert_pixel_shape);

    let source = gst::Pad::new(gst::PadDirection::Src);
    source.set_active(true)?;
    source.link_full(&pad("text_sink"), gst::PadLinkCheck::empty())?;
    for event in [
        gst::event::StreamStart::new("subtitles"),
        gst::event::Caps::new(&script.caps),
        gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()),
        gst::event::Tag::new(script.tags.clone()),
    ] {
        source.store_sticky_event(&event)?;
    }
    let cues = Mutex::new(cues);
    on_buffer(&pad("video_sink"), move |pad, frame| {
        let time = running_time(pad, frame.pts()).unwrap_or(0);
        for Cue { shown, data } in take_due(&mut cues.lock(), time) {
            let mut cue = gst::Buffer::from_mut_slice(data);
            cue.make_mut().set_pts(timestamp(shown.start));
            cue.make_mut()
                .set_duration(timestamp(shown.end - shown.start));
            // An element that fails says so on the bus.
            let _ = source.push(cue);
        }
        true
    });
    Ok(())
}

/// `dvdspu` would draw these, but in 1.22 only on system memory and only at their own size.
fn draw_pictures(overlay: &gst::Element, cues: VecDeque<Cue>) {
    let state = Mutex::new((cues, pgs::Decoder::default()));
    overlay.connect("draw", false, move |values| {
        let sample = values[1]
            .get::<&gst::SampleRef>()
            .expect("the signal gives a frame");
        let time = sample
            .buffer()
            .and_then(|frame| frame.pts())
            .unwrap_or_default();
        let size = sample
            .caps()
            .and_then(|caps| frame_size(caps.structure(0)?));
        let (cues, decoder) = &mut *state.lock();
        take_due(cues, time.nseconds() as Time).for_each(|cue| decoder.read(&cue.data));
        Some(decoder.composition(size.unwrap_or_default()).to_value())
    });
}
