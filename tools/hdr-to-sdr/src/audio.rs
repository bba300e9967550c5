//! An audio track: copied if every MP4 player knows its codec, and otherwise encoded as AAC.

use anyhow::Result;
use gst::prelude::*;

use crate::elements::{self, child, on_caps, sink_pad};

/// AAC in ADTS is not among these: broadcasts change its channels on the way, and MP4 cannot.
const COPIED: &str =
    "audio/mpeg, mpegversion=4, stream-format=raw; audio/mpeg, mpegversion=1, layer=3";
/// `audiorate` fills holes, which would otherwise put the sound ahead of the picture.
const ENCODER: &str = "\
    audioconvert ! audioresample ! capsfilter name=format ! audiorate name=fill skip-to-first=true \
    ! avenc_aac name=encoder";
const BITS_A_CHANNEL: i32 = 96_000;

/// Returns the track's branch and a word on what it does.
pub fn branch(caps: &gst::Caps) -> Result<(gst::Bin, &'static str)> {
    let copied: gst::Caps = COPIED.parse()?;
    if caps.is_subset(&copied) {
        return Ok((elements::bin("identity")?, "copied"));
    }

    let bin = elements::bin(ENCODER)?;
    elements::prepend_decoder(&bin)?;
    let channels = caps
        .structure(0)
        .and_then(|fields| fields.get("channels").ok());
    let bitrate = BITS_A_CHANNEL * channels.unwrap_or(2).clamp(1, 5);
    child(&bin, "encoder").set_property("bitrate", bitrate);

    // Later rates and channels are converted to the first.
    let format = child(&bin, "format");
    on_caps(&child(&bin, "fill"), move |fill, caps| {
        if !sink_pad(fill).has_current_caps() {
            format.set_property("caps", caps.to_owned());
        }
    });

    match channels {
        Some(7..) => Ok((bin, "mixed down to 5.1 and encoded as AAC")),
        _ => Ok((bin, "encoded as AAC")),
    }
}
