//! `cltensor`: the frames of one stream or many, as batches for a model.
//!
//! Each sink pad's thread gets its frame ready by itself, in a [`stream`]. It then takes its turn at
//! the [`batcher`] to draw the frame into the open batch. The outlet's thread hands closed batches to
//! the [`sender`], so no stream ever waits for downstream where a flush could not release it.

mod batcher;
mod fit;
mod imp;
mod running;
mod sender;
mod settings;
mod shape;
mod stream;

use gst::prelude::*;

glib::wrapper! {
    pub struct ClTensor(ObjectSubclass<imp::ClTensor>) @extends gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst_hw_meta::batch::register();
    gst::Element::register(
        Some(plugin),
        "cltensor",
        gst::Rank::NONE,
        ClTensor::static_type(),
    )
}
