//! Puts black around a picture that does not fill the target.

use gst_hw_color::Coding;
use gst_hw_device::memory::Rect;

use super::light::weights;
use super::{Draw, Inputs, Step};
use crate::Area;
use crate::kernel::Arguments;

pub struct Borders {
    pub place: Rect,
    pub coding: Coding,
}

impl Step for Borders {
    fn add_to(&self, draw: &mut Draw) {
        draw.listing.include(include_str!("borders.cl"));
        draw.only_if("touches(&block, place)");
        draw.call("fill_borders", &["Area place", "Weights black"]);
    }

    fn add_arguments(&self, _: &Inputs, arguments: &mut Arguments) {
        let black = weights(self.coding.encode([0.0; 3]).into());
        arguments.value(&Area::from(self.place)).value(&black);
    }
}
