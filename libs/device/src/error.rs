//! The errors of every layer, and how they appear on the bus.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gst::prelude::*;

/// Cloneable, because a failed fence reports the same error to everyone who waits on it.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// A device or its driver is missing.
    #[error("{0}")]
    NotFound(String),
    /// A device's driver cannot run our kernels, or gets them wrong.
    #[error("{0}")]
    Unfit(String),
    /// A property or a context from the application cannot be honoured.
    #[error("{0}")]
    Settings(String),
    /// A buffer or its caps do not describe a frame that we can read.
    #[error("{0}")]
    BadFrame(String),
    /// Downstream's pool gives no buffer during a flush. That is a flow, not a failure.
    #[error("the stream is flushing")]
    Flushing,
    #[error("out of device memory in {call}: close other streams, or hold fewer frames")]
    OutOfMemory { call: &'static str },
    #[error("{call} failed: {cause}")]
    Driver {
        call: &'static str,
        cause: String,
        posted: Arc<AtomicBool>,
    },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn driver(call: &'static str, cause: impl ToString) -> Self {
        let cause = cause.to_string();
        Self::Driver {
            call,
            cause,
            posted: Arc::default(),
        }
    }

    /// Posts the error, unless another element that waited on the same fence has.
    pub fn post(self, element: &impl IsA<gst::Element>) {
        if !matches!(&self, Self::Driver { posted, .. } if posted.swap(true, Relaxed)) {
            element.post_error_message(self.into());
        }
    }
}

impl From<Error> for gst::ErrorMessage {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(_) => gst::error_msg!(gst::ResourceError::NotFound, ("{error}")),
            Error::Settings(_) => gst::error_msg!(gst::ResourceError::Settings, ("{error}")),
            Error::BadFrame(_) => gst::error_msg!(gst::StreamError::Format, ("{error}")),
            Error::OutOfMemory { .. } => {
                gst::error_msg!(gst::ResourceError::NoSpaceLeft, ("{error}"))
            }
            Error::Unfit(_) | Error::Flushing | Error::Driver { .. } => {
                gst::error_msg!(gst::LibraryError::Failed, ("{error}"))
            }
        }
    }
}

/// Precedes each driver call, so that tests can make any one of them fail, or all of one name.
/// Outside test builds it compiles to nothing.
#[inline]
pub fn fault_point(_call: &'static str) -> Result<()> {
    fail::fail_point!("driver-call", |only: Option<String>| match only {
        Some(only) if only != _call => Ok(()),
        _ => Err(Error::driver(_call, "injected fault")),
    });
    Ok(())
}

impl From<gst_hw_planes::FrameError> for Error {
    fn from(error: gst_hw_planes::FrameError) -> Self {
        Self::BadFrame(error.to_string())
    }
}
