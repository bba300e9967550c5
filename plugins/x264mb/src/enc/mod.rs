//! `x264mbenc`: an H.264 encoder whose cost follows what changed.
//!
//! `imp` passes each frame to a `session`, which finds what changed (`changes`, `canvas`) and has
//! a `coder` encode it. That is `screen`, which spares x264 most frames, unless the settings hold
//! one of the `obstacles`; then it is `direct`. `timeline` stamps the result, `idle` may leave it
//! out, and `output` sends it on.

mod canvas;
mod changes;
mod coder;
mod config;
mod direct;
mod enums;
mod format;
mod hints;
mod idle;
mod imp;
mod obstacles;
mod output;
mod repeater;
mod screen;
mod session;
mod settings;
mod stats;
mod timeline;

use gst::prelude::*;

glib::wrapper! {
    pub struct X264MbEnc(ObjectSubclass<imp::X264MbEnc>)
        @extends gst_video::VideoEncoder, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "x264mbenc",
        gst::Rank::NONE,
        X264MbEnc::static_type(),
    )
}

/// Why a stream cannot be encoded.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    X264(#[from] crate::x264::Error),
    #[error("x264's output cannot be spliced, as {0}; mb-info=off does without that")]
    Splice(#[from] std::io::Error),
    #[error(transparent)]
    Geometry(#[from] gst_hw_meta::mb_info::Error),
    #[error("bad video frame: {0}")]
    Frame(#[from] gst_mbinfo_pixels::FrameError),
    #[error("cannot convert from RGB: {0}")]
    Convert(#[from] yuv::YuvError),
    #[error(
        "downstream takes no H.264 profile that holds {0}; put videoconvert before the encoder"
    )]
    NoProfile(gst_video::VideoFormat),
    #[error(
        "the frame size or rate is too high for level {0}; ask for a higher level, or for none"
    )]
    Level(String),
    #[error(transparent)]
    Caps(#[from] glib::BoolError),
}
