//! Frames as `planes.cl` addresses them.

use std::array::from_fn;
use std::fmt;

use bytemuck::{Pod, Zeroable};
use gst_video::{VideoFormat, VideoFormatInfo};

use super::picture::Siting;
use glam::{DAffine3, DMat3, DVec3};
use gst_hw_device::MemoryHandle;
use gst_hw_device::transfer::Frame;

/// How one component is stored. Kernels are built for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub bytes: u32,
    pub pitch: u32,
    pub at: u32,
    /// Whether it is subsampled, across and down.
    pub half: [bool; 2],
}

/// As an initializer in OpenCL C.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [x, y] = self.half.map(u8::from);
        write!(
            f,
            "((Layout){{{}, {}, {}, {x}, {y}}})",
            self.bytes, self.pitch, self.at
        )
    }
}

/// The visible samples of one component.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Plane {
    pub offset: u32,
    pub stride: u32,
    pub size: [u32; 2],
}

/// The visible part of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Image {
    pub mem: u64,
    pub layouts: [Layout; 3],
    pub planes: [Plane; 3],
    /// Where the first chroma sample lies, across and down, in pixels from the first pixel.
    pub chroma_origin: [f32; 2],
    /// A stored number is its code shifted up by this many bits.
    pub shift: u32,
}

/// Whether each colour component is a whole byte or little-endian word, subsampled by two at most.
pub fn is_readable(format: VideoFormat) -> bool {
    let info = VideoFormatInfo::from_format(format);
    let colors = if info.is_gray() { 1 } else { 3 };
    let place = |c: usize| (info.plane()[c], info.poffset()[c]);
    (0..colors).all(|c| {
        let is_whole = info.depth()[c] == 8 || (info.depth()[c] > 8 && info.is_le());
        is_whole
            && info.w_sub()[c].max(info.h_sub()[c]) <= 1
            && (0..c).all(|other| place(other) != place(c))
    })
}

impl Image {
    /// Grey stands in for all three components.
    pub fn of(frame: &Frame, mem: MemoryHandle, siting: Siting) -> Self {
        let (info, crop) = (
            VideoFormatInfo::from_format(frame.layout().format),
            frame.crop(),
        );
        let component = |c: usize| match frame.layout().format {
            _ if info.is_gray() => 0,
            // GStreamer describes it as if it were UYVY.
            VideoFormat::Vyuy => [0, 2, 1][c],
            _ => c,
        };
        let layouts = from_fn(component).map(|c| Layout {
            bytes: info.depth()[c].div_ceil(8),
            pitch: info.pixel_stride()[c] as u32,
            // GStreamer gives the offset of V in P010 and its kin as 1, where it is 2.
            at: info.poffset()[c].next_multiple_of(info.depth()[c].div_ceil(8)),
            half: [info.w_sub()[c] > 0, info.h_sub()[c] > 0],
        });
        let planes = from_fn(component).map(|c| {
            let plane = frame.layout().planes[info.plane()[c] as usize];
            let span = |start: u32, size: u32, shift: u32| {
                (
                    start >> shift,
                    (start + size).div_ceil(1 << shift) - (start >> shift),
                )
            };
            let (x, width) = span(crop.x, crop.width, info.w_sub()[c]);
            let (y, height) = span(crop.y, crop.height, info.h_sub()[c]);
            let stride = plane.stride as u32;
            Plane {
                offset: plane.offset as u32 + y * stride + x * info.pixel_stride()[c] as u32,
                stride,
                size: [width, height],
            }
        });
        let origin = |axis: usize, start: u32, on_first: bool| match layouts[1].half[axis] {
            true => (if on_first { 0.0 } else { 0.5 }) - (start % 2) as f32,
            false => 0.0,
        };
        Self {
            mem: mem.0,
            layouts,
            planes,
            chroma_origin: [
                origin(0, crop.x, siting.left),
                origin(1, crop.y, siting.top),
            ],
            shift: info.shift()[0],
        }
    }

    /// Three planes of 16 bits, one after the other, and the bytes that they take.
    pub fn planar(sizes: [[u32; 2]; 3], half: [[bool; 2]; 3]) -> (Self, usize) {
        let mut end = 0;
        let planes = sizes.map(|size| {
            let (offset, stride) = (end, (2 * size[0]).next_multiple_of(64));
            end += stride * size[1];
            Plane {
                offset,
                stride,
                size,
            }
        });
        let layouts = half.map(|half| Layout {
            bytes: 2,
            pitch: 2,
            at: 0,
            half,
        });
        let image = Self {
            mem: 0,
            layouts,
            planes,
            chroma_origin: [0.0; 2],
            shift: 0,
        };
        (image, end as usize)
    }

    pub fn size(&self) -> [u32; 2] {
        self.planes[0].size
    }

    /// Whether rows start where a GPU's widest loads can.
    pub fn is_aligned(&self) -> bool {
        self.planes
            .iter()
            .all(|plane| plane.offset.is_multiple_of(16))
    }

    /// From the stored numbers to the codes of a picture in `format`.
    pub fn to_codes(self, format: &VideoFormatInfo) -> DAffine3 {
        let scale = 1.0 / f64::from(1 << self.shift);
        if !format.is_gray() {
            return DAffine3::from_scale(DVec3::splat(scale));
        }
        let neutral = f64::from(1 << (format.depth()[0] - 1));
        DAffine3::from_mat3_translation(
            DMat3::from_diagonal(DVec3::X * scale),
            DVec3::new(0.0, neutral, neutral),
        )
    }
}
