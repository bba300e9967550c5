//! `cltonemap`: HDR to SDR, colour conversion and scaling, in OpenCL.
//!
//! [`caps`] negotiates, [`picture`] reads what was agreed, and [`mapper`] enqueues each frame's
//! kernels: first one that does the work of [`tone`] and of [`scale`], then `map.cl`.

mod caps;
mod colors;
mod imp;
mod kernel;
mod mapper;
mod picture;
mod planes;
mod reading;
mod resample;
mod reshaping;
mod scale;
mod settings;
mod tone;
mod variant;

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
