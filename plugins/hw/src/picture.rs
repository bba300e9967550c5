//! What caps say about a picture, with the gaps filled in.

use glib::translate::IntoGlib;
use gst_hw_meta::hdr::Levels;
use gst_video::VideoInterlaceMode::Progressive;
use gst_video::{
    VideoBufferFlags, VideoChromaSite, VideoColorMatrix, VideoColorPrimaries, VideoColorRange,
    VideoColorimetry, VideoContentLightLevel, VideoFormat, VideoFormatInfo, VideoInterlaceMode,
    VideoMasteringDisplayInfo, VideoTransferFunction, prelude::*,
};

use gst_hw_bitstream::color::usual_matrix;
use gst_hw_color::{Coding, Primaries, Space, Transfer};
use gst_hw_device::error::{Error, Result};
use gst_hw_render::Siting;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Picture {
    pub format: VideoFormat,
    pub width: u32,
    pub height: u32,
    pub colorimetry: VideoColorimetry,
    pub siting: Siting,
    /// A pixel's width over its height.
    pub pixel_shape: gst::Fraction,
    pub interlacing: VideoInterlaceMode,
}

impl Picture {
    /// `None` unless the caps are fixed.
    pub fn new(caps: &gst::StructureRef) -> Option<Self> {
        let format = caps.get::<&str>("format").ok()?.parse().ok()?;
        let [width, height] = ["width", "height"].map(|field| caps.get::<i32>(field).ok());
        let (width, height) = (width? as u32, height? as u32);
        let site = caps
            .get::<&str>("chroma-site")
            .ok()
            .and_then(|site| site.parse().ok());
        let site = site.unwrap_or(VideoChromaSite::MPEG2);
        let info = VideoFormatInfo::from_format(format);
        let pixel_shape = caps.get::<gst::Fraction>("pixel-aspect-ratio").ok();
        let is_subsampled = |shifts: &[u32]| shifts.iter().any(|&shift| shift > 0);
        Some(Self {
            format,
            width,
            height,
            colorimetry: completed(stated_colorimetry(caps), &info, (width, height)),
            siting: Siting {
                left: site.contains(VideoChromaSite::H_COSITED) || !is_subsampled(info.w_sub()),
                top: site.contains(VideoChromaSite::V_COSITED) || !is_subsampled(info.h_sub()),
            },
            pixel_shape: pixel_shape
                .filter(|shape| shape.numer() > 0)
                .unwrap_or(1.into()),
            interlacing: caps
                .get("interlace-mode")
                .map_or(Progressive, VideoInterlaceMode::from_string),
        })
    }

    /// Fails unless the caps are fixed.
    pub fn of(caps: &gst::CapsRef) -> Result<Self> {
        let picture = caps.structure(0).and_then(Self::new);
        picture.ok_or_else(|| Error::BadFrame(format!("not the caps of one picture: {caps}")))
    }

    pub fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    /// The width over the height, as the picture is shown.
    pub fn shape(&self) -> f64 {
        f64::from(self.width) / f64::from(self.height) * ratio(self.pixel_shape)
    }

    pub fn is_subsampled(&self) -> bool {
        self.info().w_sub()[1] > 0
    }

    /// Whether the alternate rows of this buffer belong to different moments.
    pub fn is_interlaced(&self, buffer: &gst::BufferRef) -> bool {
        match self.interlacing {
            VideoInterlaceMode::Interleaved => true,
            VideoInterlaceMode::Mixed => {
                buffer.video_flags().contains(VideoBufferFlags::INTERLACED)
            }
            _ => false,
        }
    }

    pub fn info(&self) -> VideoFormatInfo {
        VideoFormatInfo::from_format(self.format)
    }

    pub fn space(&self) -> Space {
        let weights = self.colorimetry.matrix().kr_kb().ok();
        Space {
            coding: Coding {
                luma_weights: weights.map(Into::into),
                full_range: self.colorimetry.range() == VideoColorRange::Range0_255,
                depth: self.info().depth()[0],
            },
            transfer: transfer(self.colorimetry),
            primaries: chromaticities(self.colorimetry.primaries()),
        }
    }

    /// The spaces to convert between. Like every player, this leaves the small differences between
    /// the gamuts of ordinary SDR alone. RGB keeps its codes too, unless it states another transfer
    /// than sRGB, which GStreamer writes for RGB that states nothing.
    pub fn spaces(&self, output: &Self) -> (Space, Space) {
        let (mut from, to) = (self.space(), output.space());
        if is_ordinary(self.colorimetry) && is_ordinary(output.colorimetry) {
            from.primaries = to.primaries;
            if self.info().is_rgb()
                && (from.transfer, to.transfer) == (Transfer::Srgb, Transfer::BT1886)
            {
                from.transfer = to.transfer;
            }
        }
        (from, to)
    }

    /// Whether both have the same samples at the same places, and they mean the same.
    pub fn is_same_as(&self, output: &Self) -> bool {
        let samples = |p: &Self| (p.format, p.width, p.height, p.siting);
        let (from, to) = self.spaces(output);
        let is_known = self.check().is_ok() && output.check().is_ok();
        samples(self) == samples(output)
            && from == to
            && (is_known || self.colorimetry == output.colorimetry)
    }

    /// Fails if [`Picture::space`] would be another than the one that the caps state.
    pub fn check(&self) -> Result<()> {
        let unknown = match self.colorimetry.transfer() {
            VideoTransferFunction::Log100 => "the logarithmic transfer of 100:1",
            VideoTransferFunction::Log316 => "the logarithmic transfer of 316:1",
            _ if self.info().is_yuv() && self.colorimetry.matrix() == VideoColorMatrix::Rgb => {
                "the identity matrix in a Y'CbCr format"
            }
            _ => return Ok(()),
        };
        Err(Error::BadFrame(format!(
            "cannot convert {unknown}; if the tag is wrong, set input-colorimetry"
        )))
    }
}

pub fn ratio(fraction: gst::Fraction) -> f64 {
    f64::from(fraction.numer()) / f64::from(fraction.denom())
}

pub fn stated_colorimetry(caps: &gst::StructureRef) -> Option<VideoColorimetry> {
    colorimetry_named(caps.get("colorimetry").ok()?)
}

/// GStreamer takes any numbers in the form `range:matrix:transfer:primaries`. This does not.
pub fn colorimetry_named(name: &str) -> Option<VideoColorimetry> {
    let parsed: VideoColorimetry = name.parse().ok()?;
    let is_known = matches!(parsed.range().into_glib(), 0..=2)
        && matches!(parsed.matrix().into_glib(), 0..=6)
        && matches!(parsed.transfer().into_glib(), 0..=16)
        && matches!(parsed.primaries().into_glib(), 0..=12);
    is_known.then_some(parsed)
}

pub fn is_hdr(colorimetry: VideoColorimetry) -> bool {
    transfer(colorimetry).is_hdr()
}

/// Whether this is SDR that looks right on any screen as it is.
pub fn is_ordinary(colorimetry: VideoColorimetry) -> bool {
    use VideoColorPrimaries::*;
    let gamuts = [
        Unknown, Bt709, Bt470m, Bt470bg, Smpte170m, Smpte240m, Ebu3213,
    ];
    !is_hdr(colorimetry) && gamuts.contains(&colorimetry.primaries())
}

/// The static metadata in caps.
pub fn levels(caps: &gst::CapsRef) -> Levels {
    let display = VideoMasteringDisplayInfo::from_caps(caps);
    let content = VideoContentLightLevel::from_caps(caps);
    Levels {
        mastering_peak: display.map_or(0.0, |d| d.max_display_mastering_luminance() as f32 / 1e4),
        content_peak: content.map_or(0.0, |c| c.max_content_light_level().into()),
        ..Levels::default()
    }
}

fn chromaticities(primaries: VideoColorPrimaries) -> Primaries {
    // SAFETY: `colorimetry_named` lets only known values in, and each has an entry in GStreamer's static table.
    let info =
        unsafe { &*gst_video::ffi::gst_video_color_primaries_get_info(primaries.into_glib()) };
    Primaries {
        rgb: [[info.Rx, info.Ry], [info.Gx, info.Gy], [info.Bx, info.By]],
        white: [info.Wx, info.Wy],
    }
}

fn transfer(colorimetry: VideoColorimetry) -> Transfer {
    use VideoTransferFunction::*;
    match colorimetry.transfer() {
        Smpte2084 => Transfer::Pq,
        AribStdB67 => Transfer::Hlg,
        Srgb => Transfer::Srgb,
        Gamma10 => Transfer::Power(1.0),
        Gamma18 => Transfer::Power(1.8),
        Gamma20 => Transfer::Power(2.0),
        Gamma22 | Adobergb => Transfer::Power(2.2),
        Gamma28 => Transfer::Power(2.8),
        _ => Transfer::BT1886,
    }
}

/// Streams often state only some of the four parts. The rest get what is usual with those, and
/// with the size, as in mpv.
fn completed(
    stated: Option<VideoColorimetry>,
    info: &VideoFormatInfo,
    (width, height): (u32, u32),
) -> VideoColorimetry {
    use {
        VideoColorMatrix as M, VideoColorPrimaries as P, VideoColorRange as R,
        VideoTransferFunction as T,
    };
    let stated = stated.unwrap_or(VideoColorimetry::new(
        R::Unknown,
        M::Unknown,
        T::Unknown,
        P::Unknown,
    ));
    let primaries = match stated.primaries() {
        P::Unknown if is_hdr(stated) => P::Bt2020,
        P::Unknown => P::Bt709,
        primaries => primaries,
    };
    let matrix = match stated.matrix() {
        _ if info.is_rgb() => M::Rgb,
        // Subsampled video cannot be RGB, so there the tag is a field that was left at zero.
        M::Rgb if info.is_yuv() && info.w_sub()[1] == 0 => M::Rgb,
        M::Unknown | M::Rgb => usual_matrix(stated, width, height),
        matrix => matrix,
    };
    let range = match stated.range() {
        // The range of a Y'CbCr colorimetry is not meant for RGB.
        _ if info.is_rgb() && stated.matrix() != M::Rgb => R::Range0_255,
        R::Unknown if info.is_yuv() => R::Range16_235,
        R::Unknown => R::Range0_255,
        range => range,
    };
    let transfer = match stated.transfer() {
        T::Unknown if info.is_rgb() => T::Srgb,
        T::Unknown => T::Bt709,
        transfer => transfer,
    };
    VideoColorimetry::new(range, matrix, transfer, primaries)
}
