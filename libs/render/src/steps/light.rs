//! What `light.cl` and `exact.cl` are told. Both drawing and measuring use them.

use bytemuck::{Pod, Zeroable};
use glam::{DAffine3, DMat4, DVec3};
use gst_hw_color::transfer::{C1, C2, C3, HLG_A, HLG_B, HLG_C, HLG_GAMMA, M1, M2};
use gst_hw_color::{Conversion, Mode, Space, Transfer, fit};

use super::reshape;
use crate::image::Image;
use crate::kernel::Listing;

/// An `Affine` of `math.cl`.
pub type Rows = [[f32; 4]; 3];

pub fn rows(affine: DAffine3) -> Rows {
    [0, 1, 2].map(|row| DMat4::from(affine).row(row).as_vec4().into())
}

/// A `Weights` of `math.cl`.
pub fn weights(weights: DVec3) -> [f32; 4] {
    weights.as_vec3().extend(0.0).into()
}

/// As in `light.cl`. These vary freely, so they are arguments: a few programs then cover all
/// streams, and the caches have them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Colors {
    to_signals: Rows,
    after_reshaping: Rows,
    to_output_light: Rows,
    source_luminance: [f32; 4],
    level: [f32; 4],
    neutral: f32,
    headroom: f32,
}

impl Colors {
    /// For the source's codes as `image` stores them.
    pub fn new(conversion: &Conversion, image: &Image) -> Self {
        let mut to_signals = conversion.to_signals() * image.to_codes();
        let mut neutral = 0.0;
        if conversion.is_from_ycbcr() {
            neutral = f64::from(1 << (image.depth + image.shift - 1));
            to_signals.translation = to_signals.transform_point3(DVec3::new(0.0, neutral, neutral));
        }
        let after_reshaping = conversion.reshaping.map(Conversion::after_reshaping);
        Self {
            to_signals: rows(to_signals),
            after_reshaping: after_reshaping.map(rows).unwrap_or_default(),
            to_output_light: rows(DAffine3::from_mat3(conversion.to_output_light())),
            source_luminance: weights(conversion.from.primaries.luminance()),
            level: weights(conversion.level_weights()),
            neutral: neutral as f32,
            headroom: conversion.headroom() as f32,
        }
    }
}

/// Adds the way from the source's samples to light.
pub fn add_to(listing: &mut Listing, conversion: &Conversion) {
    let from = conversion.from.transfer;
    listing.flag("IN_YCBCR", conversion.is_from_ycbcr());
    listing.flag("IN_PQ", from == Transfer::Pq);
    listing.flag("IN_HLG", from == Transfer::Hlg);
    listing.flag("MODE_MAX", conversion.mode() == Mode::Max);
    listing.flag("MODE_RGB", conversion.mode() == Mode::Rgb);
    reshape::add_to(listing, conversion.reshaping);

    listing.flag("EXACT", conversion.to.transfer.is_hdr());
    if conversion.to.transfer.is_hdr() {
        add_formulas(listing, from, conversion.to);
    } else {
        listing.polynomial("DECODER", &fit::decoder(from).0);
        if let Some(toe) = from.toe() {
            listing.float("DECODER_TOE_END", toe.end);
            listing.polynomial("DECODER_TOE", &[toe.linear, toe.square]);
        }
        if from == Transfer::Hlg {
            listing.polynomial("HLG_GAIN", &fit::hlg_gain().0);
        }
    }
    listing.include(include_str!("light.cl"));
}

/// Adds `exact.cl`, for these two ends.
pub fn add_formulas(listing: &mut Listing, from: Transfer, to: Space) {
    for (name, value) in [
        ("PQ_M1", M1),
        ("PQ_M2", M2),
        ("PQ_C1", C1),
        ("PQ_C2", C2),
        ("PQ_C3", C3),
        ("HLG_A", HLG_A),
        ("HLG_B", HLG_B),
        ("HLG_C", HLG_C),
        ("HLG_GAMMA", HLG_GAMMA),
    ] {
        listing.float(name, value);
    }
    for (name, transfer) in [("IN_TRANSFER", from), ("OUT_TRANSFER", to.transfer)] {
        let (kind, gamma) = match transfer {
            Transfer::Pq => ("PQ", 1.0),
            Transfer::Hlg => ("HLG", 1.0),
            Transfer::Srgb => ("SRGB", 1.0),
            Transfer::Power(gamma) => ("POWER", gamma),
        };
        listing.define(name, format_args!("((Transfer){{{kind}, {gamma:?}f}})"));
    }
    let [r, g, b, _] = weights(to.primaries.luminance());
    listing.define(
        "OUT_LUMINANCE",
        format_args!("((Weights){{{r:?}f, {g:?}f, {b:?}f}})"),
    );
    listing.include(include_str!("exact.cl"));
}
