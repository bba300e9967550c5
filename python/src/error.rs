//! What can go wrong, by whose fault it is.

use std::fmt::Display;

use gst::prelude::*;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A file or a stream cannot be read. Others may be.
    #[error("{0}")]
    Video(String),
    /// A video has no such frame.
    #[error("{0}")]
    Index(String),
    /// A driver or a plugin is missing, or has failed.
    #[error("{0}")]
    System(String),
    /// Nobody waits for the result any more.
    #[error("the work was stopped")]
    Stopped,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn video(cause: impl Display) -> Self {
        Self::Video(cause.to_string())
    }

    /// Says which video it is about.
    pub fn naming(self, video: impl Display) -> Self {
        match self {
            Self::Video(cause) => Self::Video(format!("{video}: {cause}")),
            Self::Index(cause) => Self::Index(format!("{video}: {cause}")),
            other => other,
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::video(error)
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::video(format_args!("{error:#}"))
    }
}

impl From<glib::BoolError> for Error {
    fn from(error: glib::BoolError) -> Self {
        Self::System(error.message.into())
    }
}

impl From<gst::PadLinkError> for Error {
    fn from(error: gst::PadLinkError) -> Self {
        Self::video(format_args!("its format is not supported: {error}"))
    }
}

impl From<&gst::message::Error> for Error {
    fn from(message: &gst::message::Error) -> Self {
        let error = message.error();
        let element = message
            .src()
            .and_then(|from| from.downcast_ref::<gst::Element>());
        let plugin = element.and_then(|element| element.factory()?.plugin_name());
        let is_ours = plugin.is_some_and(|name| name == "hw");
        if is_ours && !error.is::<gst::StreamError>() {
            return Self::System(error.to_string());
        }
        // Stock elements often give the cause only after the place in their source.
        let debug = message.debug().unwrap_or_default();
        match debug.split_once('\n') {
            Some((_, detail)) => Self::video(format_args!("{error} ({})", detail.trim())),
            None => Self::video(error),
        }
    }
}
