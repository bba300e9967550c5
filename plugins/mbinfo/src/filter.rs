//! What the two in-place filters have in common.

use std::sync::LazyLock;

use gst::subclass::prelude::*;
use gst_mbinfo_pixels::{FORMATS, FrameError};

pub fn pad_templates() -> &'static [gst::PadTemplate] {
    static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
        let caps = gst_mbinfo_pixels::caps(FORMATS);
        [
            ("sink", gst::PadDirection::Sink),
            ("src", gst::PadDirection::Src),
        ]
        .map(|(name, direction)| {
            gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps)
                .expect("the template is valid")
        })
    });
    &*TEMPLATES
}

/// Posts the error for a buffer that does not hold the frame that its caps promise.
pub fn refuse(element: &impl ElementImpl, error: FrameError) -> gst::FlowError {
    gst::element_imp_error!(
        element,
        gst::StreamError::Format,
        ("Bad video frame: {error}")
    );
    gst::FlowError::Error
}
