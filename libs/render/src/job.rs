//! What is to be done with one frame.

use gst_hw_color::transfer::REFERENCE_WHITE;
use gst_hw_color::{Conversion, Curve, Mode, Space, ToneMap};
use gst_hw_device::memory::Rect;
use gst_hw_meta::hdr::{HdrMeta, Levels};

use crate::{Orientation, Overlay, Siting};

/// How light is fitted to the target display.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToneSettings {
    /// Its `white` is the display's peak.
    pub map: ToneMap,
    /// The source's peak in nits, in place of both measurement and metadata.
    pub peak: Option<f64>,
    /// Whether frames are measured, rather than their metadata trusted.
    pub peak_detect: bool,
}

impl Default for ToneSettings {
    fn default() -> Self {
        Self {
            map: ToneMap {
                curve: Curve::default(),
                param: None,
                mode: Mode::default(),
                white: REFERENCE_WHITE,
            },
            peak: None,
            peak_detect: true,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub from: Space,
    pub siting: Siting,
    /// Whether the source's alternate rows belong to different moments.
    pub interlaced: bool,
    /// The frame's own HDR metadata.
    pub meta: Option<&'a HdrMeta>,
    /// What is known of the whole stream's light, for where the frame's metadata says nothing.
    pub stream_levels: Levels,
    /// The part of the visible picture to draw, or `None` for all of it.
    pub region: Option<Rect>,
    pub orientation: Orientation,
    /// The part of the target that the picture is scaled to, or `None` for all of it. The rest
    /// becomes black. It must start on a chroma sample.
    pub place: Option<Rect>,
    pub to: Space,
    pub tone: ToneSettings,
    pub dither: bool,
    /// From the lowest up. A stream that may have some gives `Some` for every frame, so that its
    /// program is ready when the first appears.
    pub overlays: Option<&'a [Overlay]>,
}

impl<'a> Job<'a> {
    /// Converts a whole progressive picture, with the default tone curve and no dither.
    pub fn new(from: Space, to: Space) -> Self {
        Self {
            from,
            siting: Siting::MPEG2,
            interlaced: false,
            meta: None,
            stream_levels: Levels::default(),
            region: None,
            orientation: Orientation::default(),
            place: None,
            to,
            tone: ToneSettings::default(),
            dither: false,
            overlays: None,
        }
    }

    pub(crate) fn conversion(&self) -> Conversion<'a> {
        let reshaping = self.meta.and_then(|meta| meta.reshaping.as_deref());
        Conversion::new(self.from, reshaping, self.to, self.tone.map)
    }
}
