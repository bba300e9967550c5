//! Rounds the samples and stores them.

use super::{Draw, Inputs, Step};
use crate::kernel::{Arguments, Processor};
use crate::target::Form;

pub struct Write {
    form: Form,
    format: String,
    dither: bool,
}

impl Write {
    pub fn new(processor: &Processor, form: Form, dither: bool) -> Self {
        Self {
            format: form.image.format(processor, false, form.is_aligned),
            form,
            dither,
        }
    }

    /// How many words of two or four bytes a pair of pixels makes. Subsampled chroma makes one.
    fn words(&self) -> i32 {
        let bytes = 2 * self.form.image.packings[0].pitch;
        bytes / if bytes % 4 == 0 { 4 } else { 2 }
    }

    /// The fourth byte of a packed pixel, as alpha that hides what is behind it.
    fn opaque(&self) -> u32 {
        let packings = self.form.image.packings;
        if (packings[0].bytes, packings[0].pitch) != (1, 4) {
            return 0;
        }
        let colors = packings.map(|packing| 0xff << (8 * packing.at));
        !colors.into_iter().fold(0, |all, color| all | color)
    }
}

impl Step for Write {
    fn add_to(&self, draw: &mut Draw) {
        let listing = &mut *draw.listing;
        listing.define("TARGET", &self.format);
        listing.define("WORDS", self.words());
        listing.define("OUT_SHIFT", self.form.image.shift);
        listing.define("OUT_OPAQUE", format_args!("{:#x}u", self.opaque()));
        listing.flag("OUT_FLOAT", self.form.scaling.is_some());
        listing.flag("OUT_PADDED", self.form.is_padded);
        listing.include(include_str!("write.cl"));
        let target = "global uchar *restrict target";
        draw.call(
            "write_target",
            &[target, "ulong start", "Image out", "Rounding rounding"],
        );
    }

    fn add_arguments(&self, inputs: &Inputs, arguments: &mut Arguments) {
        let (buffer, start) = inputs.target;
        let [[a, b, c], [d, e, f]] = self.form.scaling.unwrap_or_default();
        let rounding = [a, b, c, 0.0, d, e, f, 0.0, f32::from(self.dither)];
        arguments.buffer(buffer).value(&start);
        arguments
            .value(&self.form.image.components)
            .value(&rounding);
    }
}
