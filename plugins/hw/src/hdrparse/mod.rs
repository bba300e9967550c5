//! `hdrparse`: the colour description from the bitstream into the caps, and HDR10+ and Dolby Vision
//! data into a meta. `hdrautoparse` is the same element for autopluggers.

use gst::prelude::*;

mod auto;
mod imp;

glib::wrapper! {
    pub struct HdrParse(ObjectSubclass<imp::HdrParse>) @extends gst::Element, gst::Object;
}

glib::wrapper! {
    pub struct HdrAutoParse(ObjectSubclass<auto::HdrAutoParse>)
        @extends HdrParse, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst_hw_meta::hdr::register();
    let register = |name, rank, type_| gst::Element::register(Some(plugin), name, rank, type_);
    register("hdrparse", gst::Rank::NONE, HdrParse::static_type())?;
    // The lowest rank that is autoplugged. Parsers go ahead of decoders whatever their rank.
    register(
        "hdrautoparse",
        gst::Rank::MARGINAL,
        HdrAutoParse::static_type(),
    )
}
