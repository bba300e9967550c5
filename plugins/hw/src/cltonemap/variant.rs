//! What `map.cl` is specialised for, and what it is told at each launch.

use bytemuck::{Pod, Zeroable};

use super::kernel::{Defines, Kernel, Processor};
use super::planes::{Image, Layout};
use super::{reshaping, tone};
use crate::color::{self, Affine, Conversion, Mode, Transfer, fit};
use crate::error::Result;

/// The kernel's noise is a float from 1 to 2, made of a mask on random bits and of fixed bits.
/// Its 64 levels stop short of both ends, so that a value that is a whole code stays that code.
const NOISE: [u32; 2] = [0x3f << 17, (1.0f32 + 1.0 / 128.0).to_bits()];
const NO_NOISE: [u32; 2] = [0, 1.5f32.to_bits()];

/// All that a program depends on. Numbers that vary freely are in [`Colors`], so that a few
/// programs cover all streams, and the drivers' caches have them.
#[derive(Clone, PartialEq)]
pub struct Variant {
    input: [Layout; 3],
    is_ycbcr: bool,
    aligned: bool,
    /// Where the first pixel lies among the chroma samples, or `None` to take those as they are.
    chroma: Option<[f32; 2]>,
    output: [Layout; 3],
    output_origin: [f32; 2],
    output_bits: (u32, u32),
    /// From the source's transfer to the output's, if the light changes.
    transfers: Option<(Transfer, Transfer)>,
    mode: Option<Mode>,
    /// With reshaping, whether it mixes the components.
    mmr: Option<bool>,
}

fn is_ycbcr(conversion: &Conversion) -> bool {
    conversion.from.coding.luma_weights.is_some() && conversion.reshaping.is_none()
}

pub struct Kernels {
    pub map: Kernel,
    pub tone: Option<tone::Kernels>,
}

impl Variant {
    pub fn new(conversion: &Conversion, source: &Image, target: &Image) -> Self {
        let grid = |image: &Image| (image.layouts[1].half, image.chroma_origin);
        let keeps_chroma = !conversion.changes_light() && grid(source) == grid(target);
        let is_summed = |mode| {
            if mode == Mode::Intensity {
                Mode::Luminance
            } else {
                mode
            }
        };
        Self {
            input: source.layouts,
            is_ycbcr: is_ycbcr(conversion),
            aligned: source.is_aligned(),
            chroma: (!keeps_chroma).then_some(source.chroma_origin.map(|origin| -origin / 2.0)),
            output: target.layouts,
            output_origin: target.chroma_origin,
            output_bits: (conversion.to.coding.depth, target.shift),
            transfers: conversion
                .changes_light()
                .then_some((conversion.from.transfer, conversion.to.transfer)),
            mode: conversion.tone_map.map(|tone_map| is_summed(tone_map.mode)),
            mmr: conversion.reshaping.map(reshaping::mixes_components),
        }
    }

    pub fn build(&self, processor: &Processor) -> Result<Kernels> {
        let mut defines = Defines::default();
        self.define_frames(&mut defines);
        self.define_light(&mut defines);
        tone::define(&mut defines);
        let sources = [
            include_str!("kernels/source.cl"),
            include_str!("kernels/map.cl"),
            include_str!("kernels/adapt.cl"),
        ];
        let program = processor.build(defines, self.aligned, &sources)?;
        Ok(Kernels {
            map: Kernel::new(&program, "map")?.ending_frame(),
            tone: self
                .mode
                .map(|_| tone::Kernels::new(&program))
                .transpose()?,
        })
    }

    fn define_frames(&self, defines: &mut Defines) {
        for component in 0..3 {
            defines.set(format_args!("IN_{component}"), self.input[component]);
            defines.set(
                format_args!("OUT_AT_{component}"),
                self.output[component].at,
            );
        }
        defines.flag("IN_YCBCR", self.is_ycbcr);
        defines.flag("IN_SUBSAMPLED", self.input[1].half[0]);
        let [x, y] = self.chroma.unwrap_or_default();
        defines.float("CHROMA_X", x.into());
        defines.float("CHROMA_Y", y.into());
        defines.float("CHROMA_STEP", self.chroma.map_or(0.0, |_| 0.5));

        let ([first, second, _], (depth, shift)) = (self.output, self.output_bits);
        defines.set("OUT_BYTES", first.bytes);
        defines.set("OUT_SHIFT", shift);
        defines.float("MAX_CODE", f64::from((1 << depth) - 1));
        defines.set(
            "OUT_PACKED",
            if first.pitch > first.bytes {
                first.pitch
            } else {
                0
            },
        );
        defines.flag("OUT_SUBSAMPLED", second.half[0]);
        defines.flag("OUT_INTERLEAVED", second.pitch > second.bytes);
        defines.flag("OUT_LEFT_SITED", self.output_origin[0] == 0.0);
        defines.flag("OUT_TOP_SITED", self.output_origin[1] == 0.0);
    }

    fn define_light(&self, defines: &mut Defines) {
        defines.flag("CHANGES_LIGHT", self.transfers.is_some());
        defines.flag("TONE_MAP", self.mode.is_some());
        defines.flag("MODE_MAX", self.mode == Some(Mode::Max));
        defines.flag("MODE_RGB", self.mode == Some(Mode::Rgb));
        defines.flag("RESHAPE", self.mmr.is_some());
        defines.flag("RESHAPE_MMR", self.mmr == Some(true));
        let Some((from, to)) = self.transfers else {
            return;
        };
        defines.float("BLUE_FOR_RED", color::BLUE_FOR_RED);
        defines.float("BLUE_FOR_GREEN", color::BLUE_FOR_GREEN);
        defines.float("BLUE_WHITENING", color::BLUE_WHITENING);
        defines.flag("PQ", from == Transfer::Pq);
        defines.polynomial("DECODER", &fit::decoder(from).0);
        defines.polynomial("ENCODER", &fit::encoder(to).0);
        if let Some(toe) = from.toe() {
            defines.float("DECODER_TOE_END", toe.end);
            defines.polynomial("DECODER_TOE", &[toe.linear, toe.square]);
        }
        if let Some(toe) = to.toe() {
            defines.float("ENCODER_TOE_END", to.decode(toe.end).powf(0.25));
            defines.float("ENCODER_TOE_SLOPE", 1.0 / toe.linear);
        }
        if from == Transfer::Hlg {
            defines.polynomial("HLG_GAIN", &fit::hlg_gain().0);
        }
    }
}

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
    /// `stored_to_codes` undoes the way in which the source stores its codes.
    pub fn new(conversion: &Conversion, stored_to_codes: Affine, dither: bool) -> Self {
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
        if is_ycbcr(conversion) {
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
