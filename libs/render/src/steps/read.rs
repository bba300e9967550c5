//! Reads the picture, in its orientation and at its place.

use gst_hw_device::memory::Rect;

use super::{Draw, Inputs, Step};
use crate::Area;
use crate::kernel::Arguments;

pub struct Read {
    /// The picture's, from [`Image::format`](crate::image::Image::format).
    pub format: String,
    pub place: Rect,
}

impl Step for Read {
    fn add_to(&self, draw: &mut Draw) {
        draw.listing.define("PICTURE", &self.format);
        draw.listing
            .flag("IS_MOVED", (self.place.x, self.place.y) != (0, 0));
        draw.listing.include(include_str!("read.cl"));
        let picture = "global const uchar *restrict picture";
        draw.call("read_picture", &[picture, "Image in", "Area from"]);
    }

    fn add_arguments(&self, inputs: &Inputs, arguments: &mut Arguments) {
        let (buffer, image) = &inputs.picture;
        let place = Area::from(self.place);
        arguments
            .buffer(*buffer)
            .value(&image.components)
            .value(&place);
    }
}
