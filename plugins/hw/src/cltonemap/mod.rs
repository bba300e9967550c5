//! `cltonemap`: tone mapping, colour conversion, turning, scaling and overlays, in OpenCL.
//!
//! The element only describes the job, and `gst_hw_render` does it. [`caps`] negotiates, from the
//! [`input`] as it will look, and [`negotiated`] holds what was agreed.

mod caps;
mod imp;
mod input;
mod metas;
mod negotiated;
mod overlays;
mod settings;
mod size;
mod sticky;

use gst::prelude::*;

use crate::filter::Filter;

glib::wrapper! {
    pub struct ClToneMap(ObjectSubclass<imp::ClToneMap>) @extends Filter, gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "cltonemap",
        gst::Rank::NONE,
        ClToneMap::static_type(),
    )
}
