//! What caps say about a picture, with the gaps filled in.

use glib::translate::IntoGlib;
use gst_hw_meta::hdr::Levels;
use gst_video::{
    VideoChromaSite, VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry,
    VideoContentLightLevel, VideoFormat, VideoFormatInfo, VideoMasteringDisplayInfo,
    VideoTransferFunction,
};

use gst_hw_color::{Coding, Primaries, Space, Transfer};

/// Whether chroma lies on the first of its two columns and rows, rather than between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Siting {
    pub left: bool,
    pub top: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Picture {
    pub format: VideoFormat,
    pub width: u32,
    pub height: u32,
    pub colorimetry: VideoColorimetry,
    pub siting: Siting,
    /// Whether alternate rows belong to different moments.
    pub interlaced: bool,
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
        let is_subsampled = |shifts: &[u32]| shifts.iter().any(|&shift| shift > 0);
        Some(Self {
            format,
            width,
            height,
            colorimetry: completed(stated_colorimetry(caps), &info, height),
            siting: Siting {
                left: site.contains(VideoChromaSite::H_COSITED) || !is_subsampled(info.w_sub()),
                top: site.contains(VideoChromaSite::V_COSITED) || !is_subsampled(info.h_sub()),
            },
            interlaced: caps.get("interlace-mode") == Ok("interleaved"),
        })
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
    /// the gamuts of ordinary SDR alone.
    pub fn spaces(&self, output: &Self) -> (Space, Space) {
        let (mut from, to) = (self.space(), output.space());
        if is_ordinary(self.colorimetry) && is_ordinary(output.colorimetry) {
            from.primaries = to.primaries;
        }
        (from, to)
    }

    /// Whether the same bytes are a right picture for both.
    pub fn is_same_as(&self, output: &Self) -> bool {
        let shape = |p: &Self| (p.format, p.width, p.height, p.siting);
        shape(self) == shape(output) && {
            let (from, to) = self.spaces(output);
            from == to
        }
    }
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
    transfer(colorimetry).hdr_peak().is_some()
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

/// Streams often state only some of the four parts. The rest get what is usual with those.
fn completed(
    stated: Option<VideoColorimetry>,
    info: &VideoFormatInfo,
    height: u32,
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
        M::Unknown | M::Rgb if primaries == P::Bt2020 => M::Bt2020,
        M::Unknown | M::Rgb if height <= 576 => M::Bt601,
        M::Unknown | M::Rgb => M::Bt709,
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
