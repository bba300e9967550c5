//! `hwmap`: the same frame, seen through another API or by the CPU.

mod imp;

use gst::prelude::*;

use crate::filter::Filter;

glib::wrapper! {
    pub struct HwMap(ObjectSubclass<imp::HwMap>) @extends Filter, gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(Some(plugin), "hwmap", gst::Rank::NONE, HwMap::static_type())
}
