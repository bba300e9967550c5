//! Subtitles: text is kept as a track, and the user may choose some to burn in.

mod burn;
mod pgs;
mod script;
mod text;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use gst::prelude::*;
use gst_hw_container::{self as container, SECOND, Time};

use crate::elements::{self, media_type, on_buffer, running_time, src_pad};
use crate::mux::Container;
use crate::runner::check;
use crate::spool::Packets;
use crate::tracks::Track;

pub use burn::{burn, overlay};
pub use script::{Choice, Script};

/// How long a cue lasts that does not say.
const USUAL_LENGTH: Time = 3 * SECOND;

pub fn are_subtitles(caps: &gst::Caps) -> bool {
    const STARTS: [&str; 7] = [
        "text/x-raw",
        "application/x-ass",
        "application/x-ssa",
        "application/x-subtitle",
        "subpicture/",
        "subtitle/",
        "closedcaption/",
    ];
    STARTS
        .iter()
        .any(|start| media_type(caps).starts_with(start))
}

pub fn are_text(caps: &gst::Caps, header: &container::Track) -> bool {
    media_type(caps) == "text/x-raw" || text::is_styled(caps) || header.codec.contains("WEBVTT")
}

pub fn branch(track: &Arc<Track>) -> Result<gst::Bin> {
    let (bin, track) = (elements::bin("identity")?, track.clone());
    on_buffer(&src_pad(&bin), move |pad, cue| {
        check(pad, keep(&track, pad, cue));
        false
    });
    Ok(bin)
}

fn span(pad: &gst::Pad, cue: &gst::BufferRef) -> Option<Range<Time>> {
    let start = running_time(pad, cue.pts())?;
    let length = Some(elements::duration(cue)).filter(|&length| length > 0);
    Some(start..start + length.unwrap_or(USUAL_LENGTH))
}

fn keep(track: &Track, pad: &gst::Pad, cue: &gst::Buffer) -> Result<()> {
    let (Some(span), Some(caps)) = (span(pad, cue), pad.current_caps()) else {
        return Ok(());
    };
    let mut packets = track.packets.lock();
    for (_, played) in track.selection().pieces(span) {
        packets.add(caps.clone(), played.clone(), &cue.map_readable()?)?;
        packets.play(played);
    }
    Ok(())
}

/// The cues as `container` holds them from `start` on. Matroska keeps their styles. MP4 has plain text, one cue at
/// a time, so cues that overlap are shown together.
pub fn for_container(
    cues: &Packets,
    codec: &str,
    container: Container,
    start: Time,
) -> Result<Packets> {
    let utf8 = gst::Caps::builder("text/x-raw")
        .field("format", "utf8")
        .build();
    let mut result = cues.sibling();
    let mut texts = Vec::new();
    for cue in &cues.list {
        let data = cues.read(cue)?;
        if container == Container::Mkv && text::is_styled(&cue.caps) {
            result.add(cue.caps.clone(), cue.shown.clone(), &data)?;
            continue;
        }
        let markup = text::markup(&data, &cue.caps, codec);
        let text = match container {
            Container::Mkv => text::subrip(&markup),
            _ => text::plain(&markup),
        };
        if !text.trim().is_empty() {
            texts.push((cue.shown.clone(), text));
        }
    }
    if container != Container::Mkv {
        texts = without_overlaps(&texts);
        // FFmpeg takes a late start off the last cue, so the track starts with the movie.
        if let Some(first) = texts
            .first()
            .map(|(shown, _)| shown.start)
            .filter(|&first| first > start)
        {
            texts.insert(0, (start..first, String::new()));
        }
    }
    for (shown, text) in texts {
        result.add(utf8.clone(), shown, text.as_bytes())?;
    }
    for shown in Vec::from_iter(result.list.iter().map(|cue| cue.shown.clone())) {
        result.play(shown);
    }
    Ok(result)
}

type Cue = (Range<Time>, String);

fn without_overlaps(cues: &[Cue]) -> Vec<Cue> {
    let edges = cues.iter().enumerate();
    let mut edges: Vec<_> = edges
        .flat_map(|(n, (shown, _))| [(shown.start, n), (shown.end, n)])
        .collect();
    edges.sort();
    let (mut showing, mut result) = (BTreeMap::new(), Vec::new());
    for pair in edges.windows(2) {
        let ((start, index), (end, _)) = (pair[0], pair[1]);
        if showing.remove(&index).is_none() {
            showing.insert(index, cues[index].1.as_str());
        }
        if start < end && !showing.is_empty() {
            result.push((
                start..end,
                Vec::from_iter(showing.values().copied()).join("\n"),
            ));
        }
    }
    result
}
