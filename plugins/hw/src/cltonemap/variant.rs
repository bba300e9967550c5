//! What `map.cl` is specialised for.

use super::kernel::{Defines, Kernel, Processor};
use super::planes::{Image, Layout};
use super::{reshaping, tone};
use crate::color::{self, Conversion, Mode, Transfer, fit};
use crate::error::Result;

/// All that a program depends on. Numbers that vary freely are in `Colors`, so that a few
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
            is_ycbcr: conversion.is_from_ycbcr(),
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
