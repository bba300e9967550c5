//! `x264mbenc`: libx264, told which macroblocks are unchanged and spared unchanged frames.
//!
//! `imp` passes each frame to a `session`, which finds what changed (`changes`, `canvas`), decides
//! whether to encode and how finely (`sharpness`, `budget`), spares x264 what work it can (`hints`,
//! `planning`) and stamps the result (`timeline`), which `output` sends on.

mod budget;
mod canvas;
mod changes;
mod config;
mod enums;
mod format;
mod hints;
mod imp;
mod output;
mod planning;
mod repeater;
mod session;
mod settings;
mod sharpness;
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
