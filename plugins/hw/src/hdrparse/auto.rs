//! `hdrparse` as autopluggers take it: after a stock parser, and never in place of one.

use std::sync::LazyLock;

use gst::subclass::prelude::*;

/// VP8 has no parser.
const CAPS: &str = "
    video/x-h264, parsed=true, alignment=au;
    video/x-h265, parsed=true, alignment=au;
    video/x-av1, parsed=true, stream-format=obu-stream, alignment={tu, frame};
    video/x-vp9, parsed=true;
    video/x-vp8;
    video/mpeg, parsed=true, mpegversion={2, 4}, systemstream=false";

#[derive(Default)]
pub struct HdrAutoParse;

#[glib::object_subclass]
impl ObjectSubclass for HdrAutoParse {
    const NAME: &'static str = "GstHdrAutoParse";
    type Type = super::HdrAutoParse;
    type ParentType = super::HdrParse;
}

// SAFETY: the parent has no virtual methods of its own.
unsafe impl IsSubclassable<HdrAutoParse> for super::HdrParse {}

impl ObjectImpl for HdrAutoParse {}

impl GstObjectImpl for HdrAutoParse {}

impl ElementImpl for HdrAutoParse {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "Autoplugged colour and HDR metadata parser",
                "Codec/Parser/Video",
                "hdrparse for decodebin and playbin, which put it after the codec's own parser",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> =
            LazyLock::new(|| crate::passing::pad_templates(CAPS));
        &*TEMPLATES
    }
}
