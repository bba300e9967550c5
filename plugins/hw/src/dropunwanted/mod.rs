//! `dropunwanted`: spares a software decoder the pictures that `hwnvdec` would not decode.

use gst::prelude::*;

mod imp;

glib::wrapper! {
    pub struct DropUnwanted(ObjectSubclass<imp::DropUnwanted>) @extends gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "dropunwanted",
        gst::Rank::NONE,
        DropUnwanted::static_type(),
    )
}
