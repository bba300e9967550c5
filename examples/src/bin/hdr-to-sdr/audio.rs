//! An audio track: copied if every MP4 player knows its codec, and otherwise encoded as AAC.

use anyhow::Result;
use gst::prelude::*;

use crate::elements::{self, child};

/// Returns the track's branch and a word on what it does.
pub fn branch(caps: &gst::Caps) -> Result<(gst::Bin, &'static str)> {
    let is = |pattern: &str| {
        pattern
            .parse()
            .is_ok_and(|pattern: gst::Caps| caps.is_subset(&pattern))
    };
    if is("audio/mpeg, mpegversion={2, 4}, stream-format={raw, adts}") {
        return Ok((elements::bin("aacparse")?, "copied"));
    }
    if is("audio/mpeg, mpegversion=1, layer=3") {
        return Ok((elements::bin("identity")?, "copied"));
    }

    // `audiorate` fills holes, which would otherwise put the sound ahead of the picture.
    let bin = elements::bin(
        "audioconvert ! audioresample ! audiorate skip-to-first=true \
         ! avenc_aac name=encoder",
    )?;
    let channels = caps
        .structure(0)
        .and_then(|fields| fields.get("channels").ok());
    let bitrate: i32 = 96_000 * channels.unwrap_or(2).clamp(1, 5);
    child(&bin, "encoder").set_property("bitrate", bitrate);
    elements::prepend_decoder(&bin)?;
    match channels {
        Some(7..) => Ok((bin, "mixed down to 5.1 and encoded as AAC")),
        _ => Ok((bin, "encoded as AAC")),
    }
}
