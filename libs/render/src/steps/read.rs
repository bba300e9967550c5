//! Reads the picture, in its orientation and at its place.

use gst_hw_device::memory::Rect;

use super::{Draw, Inputs, Step};
use crate::Area;
use crate::kernel::Arguments;

pub struct Read {
    /// The picture's, from [`Image::format`](crate::image::Image::format).
    pub format: String,
    pub place: Rect,
    /// Whether it goes through `tile.cl`.
    pub is_tiled: bool,
}

impl Step for Read {
    fn add_to(&self, draw: &mut Draw) {
        draw.listing.define("PICTURE", &self.format);
        draw.listing
            .flag("IS_MOVED", (self.place.x, self.place.y) != (0, 0));
        draw.listing.flag("IS_TILED", self.is_tiled);
        draw.listing
            .define("STRIP", if self.is_tiled { 32 } else { 2 });
        if self.is_tiled {
            draw.listing.include(include_str!("tile.cl"));
            draw.before_column = "Tile tile; turn_tile(&block, &tile, picture, in, from);";
        }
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
