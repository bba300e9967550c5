//! Makes the target's codes, with its chroma subsampled.

use gst_hw_color::Conversion;

use super::light::{Rows, rows};
use super::{Draw, Inputs, Step};
use crate::image::Image;
use crate::kernel::{Arguments, Listing};

/// Defines which samples a block of `target` has, and where they lie.
pub fn define(listing: &mut Listing, target: &Image) {
    listing.flag("OUT_SUBSAMPLED", target.is_subsampled());
    listing.flag("OUT_LEFT_SITED", target.chroma_origin[0] == 0.0);
    listing.flag("OUT_TOP_SITED", target.chroma_origin[1] == 0.0);
    listing.float("MAX_CODE", f64::from((1 << target.depth) - 1));
}

pub struct TakeSamples {
    to_codes: Rows,
    target: Image,
    /// Chroma of full resolution would alias without a filter, which needs the column before the
    /// block.
    filters_chroma: bool,
}

impl TakeSamples {
    pub fn new(conversion: &Conversion, picture: &Image, target: &Image) -> Self {
        let mut to_codes = conversion.to.coding.to_codes();
        if !conversion.changes_light() {
            to_codes *= conversion.to_signals() * picture.to_codes();
        }
        let is_left_sited = target.is_subsampled() && target.chroma_origin[0] == 0.0;
        Self {
            to_codes: rows(to_codes),
            target: *target,
            filters_chroma: is_left_sited && !picture.packings[1].half[0],
        }
    }
}

impl Step for TakeSamples {
    fn add_to(&self, draw: &mut Draw) {
        define(draw.listing, &self.target);
        draw.listing.flag("FILTERS_CHROMA", self.filters_chroma);
        draw.listing.include(include_str!("sample.cl"));
        draw.call("take_samples", &["Affine to_codes"]);
    }

    fn add_arguments(&self, _: &Inputs, arguments: &mut Arguments) {
        arguments.value(&self.to_codes);
    }
}
