//! `xdamagesrc` captures an X11 screen, and reads only what was drawn on.
//!
//! When the `ticker` says so, `imp` takes a frame from the `screen`. That has a `capture` ask the
//! `display` what was damaged, fetch those blocks (`transport`), draw the `pointer` on them, and
//! put what differs into one of its `frames`.

mod capture;
mod display;
mod frames;
mod imp;
mod pointer;
mod screen;
mod settings;
mod ticker;
mod transport;

use std::sync::LazyLock;

use gst::prelude::*;
use x11rb::errors::{ConnectError, ConnectionError, ReplyError, ReplyOrIdError};

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "xdamagesrc",
        gst::DebugColorFlags::empty(),
        Some("X11 screen source"),
    )
});

/// The bytes of a BGRx pixel.
const PIXEL: usize = 4;

glib::wrapper! {
    pub struct XDamageSrc(ObjectSubclass<imp::XDamageSrc>)
        @extends gst_base::PushSrc, gst_base::BaseSrc, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "xdamagesrc",
        gst::Rank::NONE,
        XDamageSrc::static_type(),
    )
}

/// Why a display cannot be captured.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("it cannot be opened ({0}); check display-name, or DISPLAY and XAUTHORITY")]
    Connect(#[from] ConnectError),
    #[error("it has gone away ({0})")]
    Lost(#[from] ConnectionError),
    #[error("it has no {0} extension; use ximagesrc")]
    Extension(&'static str),
    #[error("its pixels, of depth {0}, are not 8-bit BGRx; run it at depth 24, or use ximagesrc")]
    Depth(u8),
    #[error("startx, starty, endx and endy leave nothing of its {0}x{1} pixels")]
    Region(u16, u16),
    #[error(transparent)]
    Size(#[from] gst_hw_meta::mb_info::Error),
    #[error("it refused a request: {0}")]
    Refused(String),
    #[error("no memory can be shared with it: {0}")]
    Memory(#[from] std::io::Error),
}

impl From<ReplyOrIdError> for Error {
    fn from(error: ReplyOrIdError) -> Self {
        match error {
            ReplyOrIdError::ConnectionError(error) => Self::Lost(error),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl From<ReplyError> for Error {
    fn from(error: ReplyError) -> Self {
        ReplyOrIdError::from(error).into()
    }
}
