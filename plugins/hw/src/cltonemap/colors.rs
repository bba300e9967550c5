//! The numbers that the kernels are told at each launch.

use bytemuck::{Pod, Zeroable};

use glam::{DAffine3, DMat4, DVec3};
use gst_hw_color::{Conversion, Space, ToneMap};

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
    fn new(conversion: &Conversion, stored_to_codes: DAffine3, dither: bool) -> Self {
        let rows =
            |affine: DAffine3| [0, 1, 2].map(|row| DMat4::from(affine).row(row).as_vec4().into());
        let mut to_signals = conversion.to_signals() * stored_to_codes;
        let mut to_codes = conversion.to.coding.to_codes();
        if !conversion.changes_light() {
            to_codes *= to_signals;
        }
        to_codes.translation -= 1.5;
        let mut neutral = 0.0;
        if conversion.is_from_ycbcr() {
            neutral = f64::from(1 << (conversion.from.coding.depth - 1)) / stored_to_codes.x_axis.x;
            to_signals.translation = to_signals.transform_point3(DVec3::new(0.0, neutral, neutral));
        }
        Self {
            to_signals: rows(to_signals),
            after_reshaping: conversion
                .reshaping
                .map(Conversion::after_reshaping)
                .map(rows)
                .unwrap_or_default(),
            to_output_light: rows(DAffine3::from_mat3(conversion.to_output_light())),
            to_codes: rows(to_codes),
            scene_luminance: conversion.from.primaries.luminance().as_vec3().into(),
            level_weights: conversion.level_weights().as_vec3().into(),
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
    reshaping: Option<(DAffine3, [[f32; 3]; 3])>,
    stored_to_codes: DAffine3,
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
        stored_to_codes: DAffine3,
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
            reshaping: reshaping.map(|r| (Conversion::after_reshaping(r), r.to_cones)),
            stored_to_codes,
            dither,
        };
        self.0.take_if(|(latest, _)| *latest != inputs);
        let compute = || (inputs, Colors::new(conversion, stored_to_codes, dither));
        self.0.get_or_insert_with(compute).1
    }
}
