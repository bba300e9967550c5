//! Changes the light: the gamut, the tone curve and the transfer.

use gst_hw_color::{BLUE_FOR_GREEN, BLUE_FOR_RED, BLUE_WHITENING, Conversion, Transfer, fit};

use super::light::Colors;
use super::{Draw, Inputs, Step};
use crate::image::Image;
use crate::kernel::Arguments;

/// Its program must have [`light`](super::light), and the tone curve's constants if it has a curve.
pub struct ConvertColors {
    colors: Colors,
    has_curve: bool,
    to: Transfer,
}

impl ConvertColors {
    pub fn new(conversion: &Conversion, picture: &Image) -> Self {
        Self {
            colors: Colors::new(conversion, picture),
            has_curve: conversion.tone_map.is_some(),
            to: conversion.to.transfer,
        }
    }
}

impl Step for ConvertColors {
    fn add_to(&self, draw: &mut Draw) {
        let (listing, to) = (&mut *draw.listing, self.to);
        listing.flag("TONE_MAP", self.has_curve);
        listing.float("BLUE_FOR_RED", BLUE_FOR_RED);
        listing.float("BLUE_FOR_GREEN", BLUE_FOR_GREEN);
        listing.float("BLUE_WHITENING", BLUE_WHITENING);
        if !to.is_hdr() {
            listing.polynomial("ENCODER", &fit::encoder(to).0);
            if let Some(toe) = to.toe() {
                listing.float("ENCODER_TOE_END", to.decode(toe.end).powf(0.25));
                listing.float("ENCODER_TOE_SLOPE", 1.0 / toe.linear);
            }
        }
        listing.include(include_str!("color.cl"));
        let curves = "constant ReshapingCurve *curves";
        let segments = "global const float2 *restrict segments";
        draw.call("convert_colors", &["Colors colors", curves, segments]);
    }

    fn add_arguments(&self, inputs: &Inputs, arguments: &mut Arguments) {
        arguments.value(&self.colors);
        arguments
            .buffer(inputs.reshaping_curves)
            .buffer(inputs.tone_curve);
    }
}
