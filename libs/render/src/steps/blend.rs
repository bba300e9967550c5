//! Lays the [canvas](crate::overlay) of the overlays over the picture.

use super::{Draw, Inputs, Step};
use crate::kernel::Arguments;

pub struct Blend;

impl Step for Blend {
    fn add_to(&self, draw: &mut Draw) {
        draw.listing.include(include_str!("../overlay/canvas.cl"));
        draw.listing.include(include_str!("blend.cl"));
        let canvas = "global const uints *restrict canvas";
        draw.call("blend_overlays", &[canvas, "Strips strips"]);
    }

    fn add_arguments(&self, inputs: &Inputs, arguments: &mut Arguments) {
        let (canvas, strips) = &inputs.canvas;
        arguments.buffer(*canvas).value(strips);
    }
}
