//! `hwdownload`: frames into system memory.

mod imp;

use gst::prelude::*;

use crate::filter::Filter;

glib::wrapper! {
    pub struct HwDownload(ObjectSubclass<imp::HwDownload>) @extends Filter, gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "hwdownload",
        gst::Rank::NONE,
        HwDownload::static_type(),
    )
}
