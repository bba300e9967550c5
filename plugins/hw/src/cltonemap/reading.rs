//! What `source.cl` and `adapt.cl` are specialised for.

use super::kernel::Defines;
use super::planes::{Image, Layout};
use super::{reshaping, tone};
use gst_hw_color::{Conversion, Mode, Transfer, fit};

/// How a kernel gets from an image's samples to light, and to the level that the curve acts on.
#[derive(Clone, PartialEq)]
pub struct Reading {
    layouts: [Layout; 3],
    is_ycbcr: bool,
    pub aligned: bool,
    /// Where the first pixel lies among the chroma samples, or `None` to take those as they are.
    chroma: Option<[f32; 2]>,
    /// The source's transfer, if the light changes.
    transfer: Option<Transfer>,
    mode: Option<Mode>,
    /// With reshaping, whether it mixes the components.
    mmr: Option<bool>,
}

pub fn define_layouts(defines: &mut Defines, layouts: &[Layout; 3]) {
    for (component, layout) in layouts.iter().enumerate() {
        defines.set(format_args!("IN_{component}"), layout);
    }
}

impl Reading {
    pub const SOURCES: [&str; 2] = [
        include_str!("kernels/source.cl"),
        include_str!("kernels/adapt.cl"),
    ];

    pub fn new(conversion: &Conversion, source: &Image) -> Self {
        let is_summed = |mode| {
            if mode == Mode::Intensity {
                Mode::Luminance
            } else {
                mode
            }
        };
        Self {
            layouts: source.layouts,
            is_ycbcr: conversion.is_from_ycbcr(),
            aligned: source.is_aligned(),
            chroma: Some(source.chroma_origin.map(|origin| -origin / 2.0)),
            transfer: conversion
                .changes_light()
                .then_some(conversion.from.transfer),
            mode: conversion.tone_map.map(|tone_map| is_summed(tone_map.mode)),
            mmr: conversion.reshaping.map(reshaping::mixes_components),
        }
    }

    /// Takes the chroma samples as they are.
    pub fn keep_chroma(&mut self) {
        self.chroma = None;
    }

    pub fn maps_tone(&self) -> bool {
        self.mode.is_some()
    }

    pub fn define(&self, defines: &mut Defines) {
        define_layouts(defines, &self.layouts);
        defines.flag("IN_YCBCR", self.is_ycbcr);
        defines.flag("IN_SUBSAMPLED", self.layouts[1].half[0]);
        let [x, y] = self.chroma.unwrap_or_default();
        defines.float("CHROMA_X", x.into());
        defines.float("CHROMA_Y", y.into());
        defines.float("CHROMA_STEP", self.chroma.map_or(0.0, |_| 0.5));

        defines.flag("CHANGES_LIGHT", self.transfer.is_some());
        defines.flag("TONE_MAP", self.maps_tone());
        defines.flag("MODE_MAX", self.mode == Some(Mode::Max));
        defines.flag("MODE_RGB", self.mode == Some(Mode::Rgb));
        defines.flag("RESHAPE", self.mmr.is_some());
        defines.flag("RESHAPE_MMR", self.mmr == Some(true));
        tone::define(defines);
        let Some(from) = self.transfer else {
            return;
        };
        defines.flag("PQ", from == Transfer::Pq);
        defines.polynomial("DECODER", &fit::decoder(from).0);
        if let Some(toe) = from.toe() {
            defines.float("DECODER_TOE_END", toe.end);
            defines.polynomial("DECODER_TOE", &[toe.linear, toe.square]);
        }
        if from == Transfer::Hlg {
            defines.polynomial("HLG_GAIN", &fit::hlg_gain().0);
        }
    }
}
