//! The input as it will look: with its true colours, and upright.

use gst_hw_color::Transfer;
use gst_hw_color::transfer::{PQ_PEAK, REFERENCE_WHITE};
use gst_hw_device::error::Result;
use gst_hw_device::transfer::caps;
use gst_hw_meta::hdr::Levels;
use gst_hw_render::Orientation;
use gst_video::{VideoContentLightLevel, VideoMasteringDisplayInfo};

use super::settings::MIN_TARGET_PEAK;
use crate::filter::OVERLAYS;
use crate::picture::{self, Picture};

pub const STATIC_METADATA: [&str; 2] = ["mastering-display-info", "content-light-level"];

/// All that the output depends on besides the caps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hints {
    /// The application's colorimetry.
    pub colorimetry: Option<String>,
    /// Dolby Vision's profile 5 shows only in the frames' meta, as does its mastering peak.
    pub reshaped: Option<f32>,
    pub orientation: Orientation,
    pub target_peak: Option<f64>,
    pub add_borders: bool,
}

impl Hints {
    /// `caps` with the colorimetry that the frames really have.
    pub fn corrected(&self, mut caps: gst::Caps) -> gst::Caps {
        let reshaped = self.reshaped.map(|_| "bt2100-pq");
        if let Some(colorimetry) = reshaped.or(self.colorimetry.as_deref()) {
            caps.make_mut().set("colorimetry", colorimetry);
        }
        caps
    }

    /// `caps` as they are once the picture is turned.
    pub fn turned(&self, mut caps: gst::Caps) -> gst::Caps {
        for fields in caps.make_mut().iter_mut() {
            if self.orientation.transposed {
                transpose(fields);
            } else if self.orientation.reversed[1] {
                match fields.get("field-order") {
                    Ok("top-field-first") => fields.set("field-order", "bottom-field-first"),
                    Ok("bottom-field-first") => fields.set("field-order", "top-field-first"),
                    _ => {}
                }
            }
        }
        caps
    }
}

fn transpose(fields: &mut gst::StructureRef) {
    let sides = ["width", "height"].map(|side| fields.value(side).ok().cloned());
    fields.remove_fields(["width", "height", "field-order"]);
    for (name, side) in ["height", "width"].into_iter().zip(sides) {
        fields.set_value_if_some(name, side);
    }
    if let Ok(shape) = fields.get::<gst::Fraction>("pixel-aspect-ratio")
        && shape.numer() > 0
    {
        fields.set(
            "pixel-aspect-ratio",
            gst::Fraction::new(shape.denom(), shape.numer()),
        );
    }
    // Fields that have become columns are no longer fields to anyone.
    if fields.has_field("interlace-mode") {
        fields.set("interlace-mode", "progressive");
    }
}

/// One input with fixed caps.
pub struct Input {
    /// As the frames come.
    pub picture: Picture,
    /// As they are to be shown.
    pub upright: Picture,
    pub upright_caps: gst::Caps,
    pub has_overlays: bool,
    pub hints: Hints,
}

impl Input {
    pub fn new(caps: &gst::Caps, hints: Hints) -> Result<Self> {
        let corrected = hints.corrected(caps::with_feature(caps.clone(), None));
        let upright_caps = hints.turned(corrected.clone());
        Ok(Self {
            picture: Picture::of(&corrected)?,
            upright: Picture::of(&upright_caps)?,
            upright_caps,
            has_overlays: caps::has_feature(caps, OVERLAYS),
            hints,
        })
    }

    pub fn levels(&self) -> Levels {
        picture::levels(&self.upright_caps)
    }

    fn transfer(&self) -> Transfer {
        self.picture.space().transfer
    }

    /// The peak of the display that the input says it was graded on, in nits.
    fn mastering_peak(&self) -> Option<f64> {
        let stated = self.hints.reshaped.unwrap_or(self.levels().mastering_peak);
        match self.transfer() {
            Transfer::Pq => (stated > 0.0).then_some(stated.into()),
            other => Some(other.peak()),
        }
    }

    /// The peak in nits of the display that an output is for. HDR output is for any display, unless
    /// the property or a mastering display that is dimmer than the input's says otherwise.
    pub fn display_peak(&self, output: &Picture, output_caps: &gst::CapsRef) -> f64 {
        if !picture::is_hdr(output.colorimetry) {
            return self.hints.target_peak.unwrap_or(REFERENCE_WHITE);
        }
        let in_caps = f64::from(picture::levels(output_caps).mastering_peak);
        let dimmer = MIN_TARGET_PEAK..self.mastering_peak().unwrap_or(PQ_PEAK) - 1.0;
        let asked = dimmer.contains(&in_caps).then_some(in_caps);
        let peak = [self.hints.target_peak, asked].into_iter().flatten();
        peak.fold(output.space().transfer.peak(), f64::min)
    }

    /// Whether the output shows the same light as the input, HDR or not.
    pub fn keeps_light(&self, output: &Picture, output_caps: &gst::CapsRef) -> bool {
        let (from, to) = self.picture.spaces(output);
        let is_dimmed =
            from.transfer.is_hdr() && self.display_peak(output, output_caps) < from.transfer.peak();
        (from.transfer, from.primaries) == (to.transfer, to.primaries)
            && self.hints.reshaped.is_none()
            && !is_dimmed
    }

    /// Whether the frames' own bytes are right for the output, but for overlays and borders.
    pub fn keeps_pixels(&self, output: &Picture, output_caps: &gst::CapsRef) -> bool {
        self.hints.orientation == Orientation::default()
            && self.picture.is_same_as(output)
            && self.keeps_light(output, output_caps)
    }

    /// The static HDR metadata that is true of an output, as caps with no other fields.
    pub fn static_metadata(&self, output: &Picture, output_caps: &gst::CapsRef) -> gst::Caps {
        let mut metadata = gst::Caps::new_empty_simple("video/x-raw");
        let mut display = VideoMasteringDisplayInfo::from_caps(&self.upright_caps).ok();
        let mut content = VideoContentLightLevel::from_caps(&self.upright_caps).ok();
        let to = output.space().transfer;
        if to == Transfer::Pq && !self.keeps_light(output, output_caps) {
            let limit = self.display_peak(output, output_caps);
            let peak = self
                .mastering_peak()
                .filter(|&peak| peak >= MIN_TARGET_PEAK);
            let peak = peak.unwrap_or(PQ_PEAK).min(limit);
            let own = display.unwrap_or_else(|| self.own_display());
            display = (peak < PQ_PEAK).then(|| {
                let least = own.min_display_mastering_luminance();
                let most = (peak * 1e4).round() as u32;
                VideoMasteringDisplayInfo::new(
                    own.display_primaries(),
                    own.white_point(),
                    most,
                    least,
                )
            });
            content = content
                .filter(|_| self.transfer() == Transfer::Pq)
                .map(|own| {
                    let within = |nits: u16| nits.min(limit.ceil() as u16);
                    VideoContentLightLevel::new(
                        within(own.max_content_light_level()),
                        within(own.max_frame_average_light_level()),
                    )
                });
        } else if !to.is_hdr() || to != self.transfer() {
            return metadata;
        }
        display.inspect(|display| display.add_to_caps(metadata.make_mut()));
        content.inspect(|content| content.add_to_caps(metadata.make_mut()));
        metadata
    }

    /// A display with the input's gamut and a perfect black.
    fn own_display(&self) -> VideoMasteringDisplayInfo {
        let primaries = self.picture.space().primaries;
        let point = |[x, y]: [f64; 2]| gst_video::VideoMasteringDisplayInfoCoordinate {
            x: (x * 50_000.0).round() as u16,
            y: (y * 50_000.0).round() as u16,
        };
        VideoMasteringDisplayInfo::new(primaries.rgb.map(point), point(primaries.white), 0, 0)
    }
}
