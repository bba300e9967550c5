//! What `map.cl` is specialised for.

use super::kernel::{Defines, Kernel, Processor};
use super::planes::{Image, Layout};
use super::reading::Reading;
use super::tone;
use gst_hw_color::{self as color, Conversion, Transfer, fit};
use gst_hw_device::error::Result;

/// All that a program depends on. Numbers that vary freely are in `Colors`, so that a few
/// programs cover all streams, and the drivers' caches have them.
#[derive(Clone, PartialEq)]
pub struct Variant {
    reading: Reading,
    output: [Layout; 3],
    output_origin: [f32; 2],
    output_bits: (u32, u32),
    /// The output's transfer, if the light changes.
    transfer: Option<Transfer>,
}

pub struct Kernels {
    pub map: Kernel,
    pub tone: Option<tone::Kernels>,
}

impl Variant {
    pub fn new(conversion: &Conversion, source: &Image, target: &Image) -> Self {
        let mut reading = Reading::new(conversion, source);
        let grid = |image: &Image| (image.layouts[1].half, image.chroma_origin);
        if !conversion.changes_light() && grid(source) == grid(target) {
            reading.keep_chroma();
        }
        Self {
            reading,
            output: target.layouts,
            output_origin: target.chroma_origin,
            output_bits: (conversion.to.coding.depth, target.shift),
            transfer: conversion.changes_light().then_some(conversion.to.transfer),
        }
    }

    pub fn build(&self, processor: &Processor) -> Result<Kernels> {
        let mut defines = Defines::default();
        self.reading.define(&mut defines);
        self.define_frame(&mut defines);
        self.define_light(&mut defines);
        let sources = [&Reading::SOURCES[..], &[include_str!("kernels/map.cl")]].concat();
        let program = processor.build(defines, self.reading.aligned, &sources)?;
        let tone = self
            .reading
            .maps_tone()
            .then(|| tone::Kernels::new(&program));
        Ok(Kernels {
            map: Kernel::new(&program, "map")?.ending_frame(),
            tone: tone.transpose()?,
        })
    }

    fn define_frame(&self, defines: &mut Defines) {
        for (component, layout) in self.output.iter().enumerate() {
            defines.set(format_args!("OUT_AT_{component}"), layout.at);
        }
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
        let Some(to) = self.transfer else {
            return;
        };
        defines.float("BLUE_FOR_RED", color::BLUE_FOR_RED);
        defines.float("BLUE_FOR_GREEN", color::BLUE_FOR_GREEN);
        defines.float("BLUE_WHITENING", color::BLUE_WHITENING);
        defines.polynomial("ENCODER", &fit::encoder(to).0);
        if let Some(toe) = to.toe() {
            defines.float("ENCODER_TOE_END", to.decode(toe.end).powf(0.25));
            defines.float("ENCODER_TOE_SLOPE", 1.0 / toe.linear);
        }
    }
}
