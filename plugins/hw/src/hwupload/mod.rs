//! `hwupload`: frames into device memory.

mod imp;

use gst::prelude::*;

use crate::filter::Filter;

glib::wrapper! {
    pub struct HwUpload(ObjectSubclass<imp::HwUpload>) @extends Filter, gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "hwupload",
        gst::Rank::NONE,
        HwUpload::static_type(),
    )
}
