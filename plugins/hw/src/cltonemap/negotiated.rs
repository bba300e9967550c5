//! What was agreed for a stream, and the job that follows from it for each frame.

use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::Rect;
use gst_hw_meta::hdr::{HdrMeta, Levels};
use gst_hw_render::{Job, Overlay};

use super::caps;
use super::input::{Hints, Input};
use super::settings::Settings;
use super::size;
use crate::picture::{self, Picture};

pub struct Negotiated {
    /// Both pads' plain caps.
    pub caps: [gst::Caps; 2],
    pub input: Input,
    pub output: Picture,
    /// Where the picture goes, if there are borders.
    borders: Option<Rect>,
    levels: Levels,
    display_peak: f64,
    pub keeps_light: bool,
    /// Whether a frame with no overlay is right as it is.
    pub keeps_pixels: bool,
}

impl Negotiated {
    pub fn new(caps: [gst::Caps; 2], hints: Hints) -> Result<Self> {
        let is_unknown = |name: &&String| picture::colorimetry_named(name).is_none();
        if let Some(name) = hints.colorimetry.as_ref().filter(is_unknown) {
            return Err(Error::Settings(format!(
                "input-colorimetry={name} is unknown; use bt2100-pq, bt2100-hlg, bt2020, bt709, \
                 bt601 or range:matrix:transfer:primaries"
            )));
        }
        let (input, output) = (Input::new(&caps[0], hints)?, Picture::of(&caps[1])?);
        let borders =
            size::between_borders(&input.upright, &output).filter(|_| input.hints.add_borders);
        Ok(Self {
            levels: input.levels(),
            display_peak: input.display_peak(&output, &caps[1]),
            keeps_light: input.keeps_light(&output, &caps[1]),
            keeps_pixels: input.keeps_pixels(&output, &caps[1]) && borders.is_none(),
            borders,
            caps,
            input,
            output,
        })
    }

    /// Fails, with the cause, unless frames can be drawn.
    pub fn check(&self) -> Result<()> {
        let (input, output) = (&self.input.picture, &self.output);
        input.check().and(output.check())?;
        match caps::can_convert(input, output) {
            true => Ok(()),
            false => Err(Error::Settings(format!(
                "cannot make {} {} of {} {}: ask for NV12 or P010_10LE, or put videoconvert first",
                output.colorimetry, output.format, input.colorimetry, input.format
            ))),
        }
    }

    /// The part of the output that the picture fills.
    pub fn place(&self) -> Rect {
        self.borders.unwrap_or(Rect {
            x: 0,
            y: 0,
            width: self.output.width,
            height: self.output.height,
        })
    }

    pub fn job<'a>(
        &self,
        settings: &Settings,
        buffer: &gst::BufferRef,
        meta: Option<&'a HdrMeta>,
        overlays: &'a [Overlay],
    ) -> Job<'a> {
        let (picture, orientation) = (&self.input.picture, self.input.hints.orientation);
        let (from, to) = picture.spaces(&self.output);
        let mut tone = settings.tone;
        tone.map.white = self.display_peak;
        Job {
            siting: picture.siting,
            interlaced: picture.is_interlaced(buffer) && !orientation.transposed,
            meta,
            stream_levels: self.levels,
            orientation,
            place: self.borders,
            tone,
            dither: settings.dithers(to.coding.depth),
            overlays: (self.input.has_overlays || !overlays.is_empty()).then_some(overlays),
            ..Job::new(from, to)
        }
    }
}
