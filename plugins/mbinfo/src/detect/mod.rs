//! `mbinfodetect` attaches the MB-info meta by comparing frames.

mod detector;
mod imp;

use gst::prelude::*;

glib::wrapper! {
    pub struct MbInfoDetect(ObjectSubclass<imp::MbInfoDetect>)
        @extends gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "mbinfodetect",
        gst::Rank::NONE,
        MbInfoDetect::static_type(),
    )
}
