//! Stream formats in the driver's terms.

use std::fmt;

use gst_video::VideoFormat;

use super::library::sys;
use crate::requirements::{Chroma, Requirements};
use crate::session::Format;
use gst_hw_bitstream::units::{Codec, Window};
use gst_hw_device::error::Result;
use gst_hw_device::memory::{Layout, Plane, Rect};

/// The driver hands out memory in pieces of this size.
const PAGE_BYTES: u64 = 2 << 20;
/// What a decoder takes beside its surfaces.
const OVERHEAD_BYTES: u64 = 32 << 20;
/// The longer side of a video call's largest frames.
const CALL_SIZE: u32 = 1920;

const CHROMA_IDS: [(Chroma, sys::cudaVideoChromaFormat); 4] = [
    (Chroma::Mono, sys::cudaVideoChromaFormat_Monochrome),
    (Chroma::Yuv420, sys::cudaVideoChromaFormat_420),
    (Chroma::Yuv422, sys::cudaVideoChromaFormat_422),
    (Chroma::Yuv444, sys::cudaVideoChromaFormat_444),
];

pub fn codec_id(codec: Codec) -> sys::cudaVideoCodec {
    match codec {
        Codec::H264 => sys::cudaVideoCodec_H264,
        Codec::H265 => sys::cudaVideoCodec_HEVC,
        Codec::Vp8 => sys::cudaVideoCodec_VP8,
        Codec::Vp9 => sys::cudaVideoCodec_VP9,
        Codec::Av1 => sys::cudaVideoCodec_AV1,
        Codec::Mpeg1 => sys::cudaVideoCodec_MPEG1,
        Codec::Mpeg2 => sys::cudaVideoCodec_MPEG2,
        Codec::Mpeg4 => sys::cudaVideoCodec_MPEG4,
        Codec::Jpeg => sys::cudaVideoCodec_JPEG,
    }
}

pub fn chroma_id(chroma: Chroma) -> sys::cudaVideoChromaFormat {
    CHROMA_IDS[chroma as usize].1
}

pub fn surface_format(pixels: VideoFormat) -> sys::cudaVideoSurfaceFormat {
    match pixels {
        VideoFormat::Nv12 => sys::cudaVideoSurfaceFormat_NV12,
        VideoFormat::Y444 | VideoFormat::Gbr => sys::cudaVideoSurfaceFormat_YUV444,
        VideoFormat::Y44416le => sys::cudaVideoSurfaceFormat_YUV444_16Bit,
        _ => sys::cudaVideoSurfaceFormat_P016,
    }
}

/// How a GPU decodes some kind of stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Support {
    pub pixels: VideoFormat,
    pub engines: usize,
    pub max_macroblocks: u32,
}

impl Support {
    pub fn has_room_for(&self, (width, height): (u32, u32)) -> bool {
        width.div_ceil(16) * height.div_ceil(16) <= self.max_macroblocks
    }
}

/// All that a decoder is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub codec: Codec,
    pub chroma: Chroma,
    pub depth: u32,
    pub support: Support,
    /// Of the surfaces. It is even.
    pub size: (u32, u32),
    /// Up to which the decoder can change its size and keep its references.
    pub largest: (u32, u32),
    pub surfaces: u32,
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (codec, (width, height)) = (self.codec.name(), self.largest);
        let (surfaces, pixels) = (self.surfaces, self.support.pixels);
        write!(
            f,
            "{codec} with {surfaces} {pixels} surfaces up to {width}x{height}"
        )
    }
}

fn cover(a: (u32, u32), b: (u32, u32)) -> (u32, u32) {
    (a.0.max(b.0), a.1.max(b.1))
}

impl Geometry {
    /// Whether a decoder of this geometry does all that one made for `wanted` does, once it is resized.
    pub fn serves(&self, wanted: &Self) -> bool {
        let may_take_size = self.size == wanted.size || self.is_resizable();
        self.is_like(wanted)
            && may_take_size
            && self.surfaces >= wanted.surfaces
            && cover(self.largest, wanted.largest) == self.largest
    }

    /// This geometry, grown to serve `other` too, if one decoder can.
    pub fn covering(&self, other: &Self) -> Option<Self> {
        let both = Self {
            largest: cover(self.largest, other.largest),
            surfaces: self.surfaces.max(other.surfaces),
            ..*self
        };
        (both.serves(other) && self.support.has_room_for(both.largest)).then_some(both)
    }

    fn is_like(&self, other: &Self) -> bool {
        let kind = |g: &Self| (g.codec, g.chroma, g.depth, g.support);
        kind(self) == kind(other)
    }

    fn is_resizable(&self) -> bool {
        matches!(
            self.codec,
            Codec::H264 | Codec::H265 | Codec::Vp9 | Codec::Av1
        )
    }

    /// The GPU memory of such a decoder, which has one more surface to map.
    pub fn bytes(&self) -> u64 {
        u64::from(self.surfaces + 1) * self.frame_bytes(self.largest) + OVERHEAD_BYTES
    }

    pub fn frame_bytes(&self, (width, height): (u32, u32)) -> u64 {
        let layout = Layout::aligned(self.support.pixels, width, height);
        layout
            .map_or(0, |layout| layout.size() as u64)
            .next_multiple_of(PAGE_BYTES)
    }

    /// Where the planes of a mapped surface lie.
    pub fn mapped(&self, pitch: usize) -> Result<Layout> {
        let (width, height) = self.size;
        let mut layout = Layout::aligned(self.support.pixels, width, height)?;
        for (index, plane) in layout.planes.iter_mut().enumerate() {
            *plane = Plane {
                offset: index * pitch * height as usize,
                stride: pitch,
                ..*plane
            };
        }
        Ok(layout)
    }
}

/// What the parser found in a sequence header.
pub struct Sequence<'a> {
    pub codec: Codec,
    pub found: &'a sys::CUVIDEOFORMAT,
    /// The crop by our own reading. The parser leaves out its left and top offsets.
    pub window: Option<Window>,
}

impl Sequence<'_> {
    /// Gives nothing if luma and chroma differ in depth, which no surface format can hold.
    pub fn requirements(&self) -> Option<Requirements> {
        let found = self.found;
        let (chroma, _) = *CHROMA_IDS
            .iter()
            .find(|(_, id)| *id == found.chroma_format)?;
        let is_even = found.bit_depth_luma_minus8 == found.bit_depth_chroma_minus8;
        (is_even || chroma == Chroma::Mono).then_some(Requirements {
            codec: self.codec,
            chroma,
            depth: u32::from(found.bit_depth_luma_minus8) + 8,
            rgb: chroma == Chroma::Yuv444
                && matches!(self.codec, Codec::H264 | Codec::H265 | Codec::Av1)
                && found.video_signal_description.matrix_coefficients == 0,
            size: Some((found.coded_width, found.coded_height)),
        })
    }

    /// The size of the surfaces, and the largest to which the stream may grow without a keyframe.
    /// AV1 states that. VP9 does not, so it gets its container's size, or room for a video call.
    pub fn sizes(
        &self,
        stated: Option<(u32, u32)>,
        in_caps: Option<(u32, u32)>,
    ) -> ((u32, u32), (u32, u32)) {
        let (width, height) = (self.found.coded_width, self.found.coded_height);
        let longer = width.max(height).max(1);
        let grown = |side: u32| side * (4 * longer).min(CALL_SIZE) / longer;
        let others = match self.codec {
            Codec::Vp9 => [in_caps, Some((grown(width), grown(height)))],
            _ => [stated, None],
        };
        let largest = others.into_iter().flatten().fold((width, height), cover);
        let even =
            |(width, height): (u32, u32)| (width.next_multiple_of(2), height.next_multiple_of(2));
        (even((width, height)), even(largest))
    }

    /// The part of the coded picture that is shown, if that is a part of it.
    pub fn visible(&self) -> Option<Rect> {
        let mut area = self.found.display_area;
        if let Some(window) = self.window {
            (area.left, area.right) = (window.x as i32, (window.x + window.width) as i32);
            (area.top, area.bottom) = (window.y as i32, (window.y + window.height) as i32);
        }
        let side = |from: i32, to: i32, coded: u32| {
            let (from, to) = (u32::try_from(from).ok()?, u32::try_from(to).ok()?);
            (from < to && to <= coded).then(|| (from, to - from))
        };
        let (x, width) = side(area.left, area.right, self.found.coded_width)?;
        let (y, height) = side(area.top, area.bottom, self.found.coded_height)?;
        Some(Rect {
            x,
            y,
            width,
            height,
        })
    }

    pub fn format(&self, pixels: VideoFormat, visible: Rect) -> Format {
        let fraction = |numerator: i64, denominator: i64| {
            let exact = numerator as f64 / denominator as f64;
            (numerator > 0 && denominator > 0).then(|| gst::Fraction::approximate_f64(exact))?
        };
        let (shape, rate) = (self.found.display_aspect_ratio, self.found.frame_rate);
        let (width, height) = (i64::from(visible.width), i64::from(visible.height));
        Format {
            pixels,
            width: visible.width,
            height: visible.height,
            interlaced: self.found.progressive_sequence == 0,
            pixel_aspect: fraction(i64::from(shape.x) * height, i64::from(shape.y) * width),
            frame_rate: fraction(rate.numerator.into(), rate.denominator.into())
                .filter(|_| self.codec != Codec::Mpeg4),
        }
    }
}
