//! `cldeinterlace`: progressive frames of interlaced ones, in OpenCL.
//!
//! [`fields`] says what each buffer holds and when its fields are shown, and [`history`] keeps the
//! frames around them.

mod caps;
mod fields;
mod history;
mod imp;

use gst::prelude::*;

use crate::filter::Filter;

/// The `fields` property.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwDeinterlaceFields")]
pub enum Fields {
    #[default]
    #[enum_value(name = "A frame for each field", nick = "all")]
    All,
    #[enum_value(name = "A frame for each top field", nick = "top")]
    Top,
    #[enum_value(name = "A frame for each bottom field", nick = "bottom")]
    Bottom,
    #[enum_value(
        name = "All, if downstream takes twice the rate; else each frame's first",
        nick = "auto"
    )]
    Auto,
}

/// The `mode` property.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwDeinterlaceMode")]
pub enum Mode {
    #[default]
    #[enum_value(name = "Deinterlace what is marked as interlaced", nick = "auto")]
    Auto,
    #[enum_value(name = "Deinterlace every frame", nick = "interlaced")]
    Interlaced,
    #[enum_value(name = "Pass every frame through", nick = "disabled")]
    Disabled,
    #[enum_value(name = "The same as auto", nick = "auto-strict")]
    AutoStrict,
}

glib::wrapper! {
    pub struct ClDeinterlace(ObjectSubclass<imp::ClDeinterlace>) @extends Filter, gst_base::BaseTransform, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst::Element::register(
        Some(plugin),
        "cldeinterlace",
        gst::Rank::NONE,
        ClDeinterlace::static_type(),
    )
}
