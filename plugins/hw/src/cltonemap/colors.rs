//! The numbers that the kernels are told at each launch.

use bytemuck::{Pod, Zeroable};

use crate::color::{Affine, Conversion, Matrix, Space, ToneMap};

/// The kernel's noise is a float from 1 to 2, made of a mask on random bits and of fixed bits.
/// Its 64 levels stop short of both ends, so that a value that is a whole code stays that code.
const NOISE: [u32; 2] = [0x3f << 17, (1.0f32 + 1.0 / 128.0).to_bits()];
const NO_NOISE: [u32; 2] = [0, 1.5f32.to_bits()];

/// As in `source.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Colors {
    to_signals: [[f32; 4]; 3],
    after_reshaping: [[f32; 4]; 3],
    to_output_light: [[f32; 4]; 3],
    to_codes: [[f32; 4]; 3],
    scene_luminance: [f32; 3],
    level_weights: [f32; 3],
    neutral: f32,
    noise: [u32; 2],
}

impl Colors {
    fn new(conversion: &Conversion, stored_to_codes: Affine, dither: bool) -> Self {
        let rows = |affine: Affine| {
            [0, 1, 2].map(|row| {
                let [a, b, c] = affine.matrix.0[row];
                [a, b, c, affine.offset[row]].map(|x| x as f32)
            })
        };
        let mut to_signals = conversion.to_signals() * stored_to_codes;
        let mut to_codes = conversion.to.coding.to_codes();
        if !conversion.changes_light() {
            to_codes = to_codes * to_signals;
        }
        to_codes.offset = to_codes.offset.map(|offset| offset - 1.5);
        let mut neutral = 0.0;
        if conversion.is_from_ycbcr() {
            neutral =
                f64::from(1 << (conversion.from.coding.depth - 1)) / stored_to_codes.matrix.0[0][0];
            to_signals.offset = to_signals * [0.0, neutral, neutral];
        }
        Self {
            to_signals: rows(to_signals),
            after_reshaping: conversion
                .reshaping
                .map(Conversion::after_reshaping)
                .map(rows)
                .unwrap_or_default(),
            to_output_light: rows(conversion.to_output_light().into()),
            to_codes: rows(to_codes),
            scene_luminance: conversion.from.primaries.luminance().map(|x| x as f32),
            level_weights: conversion.level_weights().map(|x| x as f32),
            neutral: neutral as f32,
            noise: if dither { NOISE } else { NO_NOISE },
        }
    }
}

/// All that [`Colors`] depend on.
#[derive(PartialEq)]
struct Inputs {
    spaces: [Space; 2],
    tone_map: Option<ToneMap>,
    /// What follows the reshaping's curves, which change far more often.
    reshaping: Option<(Affine, Matrix)>,
    stored_to_codes: Affine,
    dither: bool,
}

/// Keeps the last frame's [`Colors`], whose matrices take a tenth of the host's time for a frame.
#[derive(Default)]
pub struct LatestColors(Option<(Inputs, Colors)>);

impl LatestColors {
    /// `stored_to_codes` undoes the way in which the source stores its codes.
    pub fn get(
        &mut self,
        conversion: &Conversion,
        stored_to_codes: Affine,
        dither: bool,
    ) -> Colors {
        let Conversion {
            from,
            reshaping,
            to,
            tone_map,
        } = *conversion;
        let inputs = Inputs {
            spaces: [from, to],
            tone_map,
            reshaping: reshaping.map(|r| (Conversion::after_reshaping(r), r.to_cones.into())),
            stored_to_codes,
            dither,
        };
        self.0.take_if(|(latest, _)| *latest != inputs);
        let compute = || (inputs, Colors::new(conversion, stored_to_codes, dither));
        self.0.get_or_insert_with(compute).1
    }
}
