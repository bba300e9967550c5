//! Pictures as `image.cl` addresses them.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};
use glam::{DAffine3, DMat3, DVec3};
use gst_hw_device::memory::{Layout, Rect};
use gst_video::{VideoFormat, VideoFormatInfo};

use crate::Orientation;
use crate::kernel::{Processor, VECTOR_ALIGNMENT};

/// Whether chroma lies on the first of its two columns and rows, rather than between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Siting {
    pub left: bool,
    pub top: bool,
}

impl Siting {
    /// That of nearly all video.
    pub const MPEG2: Self = Self {
        left: true,
        top: false,
    };
}

/// How one component is stored. Programs are built for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    pub plane: u32,
    pub bytes: u32,
    pub pitch: i32,
    pub at: u32,
    /// Whether it is subsampled, across and down.
    pub half: [bool; 2],
}

/// Where the samples of one component are. Kernels are told at each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Component {
    pub offset: u32,
    pub stride: i32,
    pub size: [u32; 2],
}

/// A rectangle of pixels in some buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Image {
    pub packings: [Packing; 3],
    pub components: [Component; 3],
    /// Whether its rows are columns in memory.
    pub turned: bool,
    /// Where the first chroma sample lies, across and down, in pixels from the first pixel.
    pub chroma_origin: [f32; 2],
    pub depth: u32,
    /// A stored number is its code shifted up by this many bits.
    pub shift: u32,
    /// Grey stands in for all three components.
    pub is_gray: bool,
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
    /// The part `crop` of a frame, whose format must be readable.
    pub fn of(layout: &Layout, crop: Rect, siting: Siting) -> Self {
        let info = VideoFormatInfo::from_format(layout.format);
        let order = match layout.format {
            _ if info.is_gray() => [0, 0, 0],
            // GStreamer describes it as if it were UYVY.
            VideoFormat::Vyuy => [0, 2, 1],
            _ => [0, 1, 2],
        };
        let packings = order.map(|c| Packing {
            plane: info.plane()[c],
            bytes: info.depth()[c].div_ceil(8),
            pitch: info.pixel_stride()[c],
            // GStreamer gives the offset of V in P010 and its kin as 1, where it is 2.
            at: info.poffset()[c].next_multiple_of(info.depth()[c].div_ceil(8)),
            half: [info.w_sub()[c] > 0, info.h_sub()[c] > 0],
        });
        let components = order.map(|c| {
            let plane = layout.planes[info.plane()[c] as usize];
            let span = |start: u32, size: u32, shift: u32| {
                let first = start >> shift;
                (first, (start + size).div_ceil(1 << shift) - first)
            };
            let (x, width) = span(crop.x, crop.width, info.w_sub()[c]);
            let (y, height) = span(crop.y, crop.height, info.h_sub()[c]);
            let pitch = info.pixel_stride()[c] as u32;
            Component {
                offset: plane.offset as u32 + y * plane.stride as u32 + x * pitch,
                stride: plane.stride as i32,
                size: [width, height],
            }
        });
        let origin = |axis: usize, start: u32, on_first: bool| match packings[1].half[axis] {
            true => (if on_first { 0.0 } else { 0.5 }) - (start % 2) as f32,
            false => 0.0,
        };
        Self {
            packings,
            components,
            turned: false,
            chroma_origin: [
                origin(0, crop.x, siting.left),
                origin(1, crop.y, siting.top),
            ],
            depth: info.depth()[0],
            shift: info.shift()[0],
            is_gray: info.is_gray(),
        }
    }

    pub fn size(&self) -> [u32; 2] {
        self.components[0].size
    }

    pub fn is_subsampled(&self) -> bool {
        self.packings[1].half != [false; 2]
    }

    /// The same memory, walked so that it shows the picture in `orientation`.
    pub fn oriented(mut self, orientation: Orientation) -> Self {
        self.turned ^= orientation.transposed;
        self.chroma_origin = orientation.axes(self.chroma_origin);
        for (packing, component) in self.packings.iter_mut().zip(&mut self.components) {
            packing.half = orientation.axes(packing.half);
            component.size = orientation.axes(component.size);
        }
        for axis in 0..2 {
            if orientation.reversed[axis] {
                self.reverse(axis);
            }
        }
        self
    }

    fn reverse(&mut self, axis: usize) {
        if self.packings[1].half[axis] {
            let last_pixel = (self.size()[axis] - 1) as f32;
            let chroma_span = 2.0 * (self.components[1].size[axis] - 1) as f32;
            self.chroma_origin[axis] = last_pixel - (self.chroma_origin[axis] + chroma_span);
        }
        let is_along_memory = (axis == 0) != self.turned;
        for (packing, component) in self.packings.iter_mut().zip(&mut self.components) {
            let step = match is_along_memory {
                true => &mut packing.pitch,
                false => &mut component.stride,
            };
            let to_last = i64::from(*step) * i64::from(component.size[axis] - 1);
            component.offset = (i64::from(component.offset) + to_last) as u32;
            *step = -*step;
        }
    }

    /// All that programs and filters depend on, so that a crop may move without new ones.
    pub fn placeless(mut self) -> Self {
        for component in &mut self.components {
            component.offset %= VECTOR_ALIGNMENT;
        }
        self
    }

    /// Whether the vectors of a row start where a GPU's widest loads can.
    fn is_aligned(&self) -> bool {
        (0..3).all(|c| {
            let Component { offset, stride, .. } = self.components[c];
            // Walking backwards, vectors are counted from the end of the row's first sample.
            let start = offset + (-self.packings[c].pitch).max(0) as u32;
            (start | stride.unsigned_abs()).is_multiple_of(VECTOR_ALIGNMENT)
        })
    }

    /// The `Format` of `image.cl`. With `interpolates` false, chroma is taken as it is. `is_on_grid`
    /// says that vectors are counted from the image's first column, and offsets from an aligned byte.
    pub fn format(&self, processor: &Processor, interpolates: bool, is_on_grid: bool) -> String {
        let packings = self.packings.map(|p| {
            let [half_x, half_y] = p.half.map(u8::from);
            format!(
                "{{{}, {}, {}, {}, {half_x}, {half_y}}}",
                p.plane, p.bytes, p.pitch, p.at
            )
        });
        let is_aligned = self.is_aligned() && is_on_grid;
        let widest_word = processor.widest_word(self.turned || is_aligned);
        let [x, y, step] = match interpolates {
            true => [-self.chroma_origin[0], -self.chroma_origin[1], 1.0].map(|n| n / 2.0 + 0.0),
            false => [0.0; 3],
        };
        format!(
            "((Format){{{}, {}, {widest_word}, {x:?}f, {y:?}f, {step:?}f}})",
            packings.join(", "),
            u8::from(self.turned),
        )
    }

    /// From the stored numbers to the picture's codes.
    pub fn to_codes(self) -> DAffine3 {
        let scale = 1.0 / f64::from(1 << self.shift);
        if !self.is_gray {
            return DAffine3::from_scale(DVec3::splat(scale));
        }
        let neutral = f64::from(1 << (self.depth - 1));
        DAffine3::from_mat3_translation(
            DMat3::from_diagonal(DVec3::X * scale),
            DVec3::new(0.0, neutral, neutral),
        )
    }

    /// Three planes of 16 bits, one after the other, for this image's codes at another `size`.
    /// With `subsampled`, chroma has half the columns and rows.
    pub fn resized(&self, size: [u32; 2], subsampled: bool) -> Self {
        let packings = from_fn(|c| Packing {
            plane: c as u32,
            bytes: 2,
            pitch: 2,
            at: 0,
            half: [subsampled && c > 0; 2],
        });
        let mut end = 0;
        let components = packings.map(|packing| {
            let size = size.map(|side| side.div_ceil(1 + u32::from(packing.half[0])));
            let (offset, stride) = (end, (2 * size[0]).next_multiple_of(64));
            end += stride * size[1];
            Component {
                offset,
                stride: stride as i32,
                size,
            }
        });
        Self {
            packings,
            components,
            chroma_origin: [0.0; 2],
            shift: 16 - self.depth,
            ..*self
        }
    }

    /// The bytes of an image that [`Image::resized`] gave.
    pub fn bytes(&self) -> usize {
        let last = self.components[2];
        last.offset as usize + last.stride as usize * last.size[1] as usize
    }
}
