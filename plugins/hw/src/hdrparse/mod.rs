//! `hdrparse`: HDR10+ and Dolby Vision data from the bitstream into a meta.

use gst::prelude::*;

mod imp;

glib::wrapper! {
    pub struct HdrParse(ObjectSubclass<imp::HdrParse>) @extends gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst_hw_meta::hdr::register();
    gst::Element::register(
        Some(plugin),
        "hdrparse",
        gst::Rank::NONE,
        HdrParse::static_type(),
    )
}
