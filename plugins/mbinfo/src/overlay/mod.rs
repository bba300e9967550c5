//! `mbinfooverlay` paints the MB-info meta on the picture.

mod imp;
mod paint;

use gst::prelude::*;

glib::wrapper! {
    pub struct MbInfoOverlay(ObjectSubclass<imp::MbInfoOverlay>)
        @extends gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "mbinfooverlay",
        gst::Rank::NONE,
        MbInfoOverlay::static_type(),
    )
}
