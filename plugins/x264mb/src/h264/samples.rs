//! Takes one macroblock's samples out of a picture, whatever its layout.

use std::ops::Range;

use gst_video::{VideoFormat, VideoFormatInfo};

/// A 4x4 block, row by row.
pub type Block = [i32; 16];

/// One colour component of a picture.
#[derive(Clone, Copy)]
pub struct Component<'a> {
    /// From the first sample on. Those of more than 8 bits take two bytes, the low one first.
    pub data: &'a [u8],
    /// The bytes from one row to the next, and from one sample to the next.
    pub stride: usize,
    pub step: usize,
}

/// A picture in Y, Cb and Cr.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// Says only how the components are sampled, not how they are laid out.
    pub format: VideoFormat,
    pub width: usize,
    pub height: usize,
    pub components: [Component<'a>; 3],
}

/// A macroblock's Y, Cb and Cr. Chroma fills only a part of its square, unless it is 4:4:4.
#[derive(Clone, PartialEq, Eq)]
pub struct Samples {
    pub components: [[[i16; 16]; 16]; 3],
    /// The width and height of each component.
    pub sizes: [(usize, usize); 3],
}

impl Samples {
    /// The 4x4 block at this row and column of a component.
    pub(super) fn block(&self, component: usize, row: usize, column: usize) -> Block {
        let square = &self.components[component];
        std::array::from_fn(|at| square[row * 4 + at / 4][column * 4 + at % 4].into())
    }

    /// The same block's difference from that of `other`.
    pub(super) fn minus(&self, other: &Self, component: usize, row: usize, column: usize) -> Block {
        let [ours, theirs] = [self, other].map(|samples| samples.block(component, row, column));
        std::array::from_fn(|at| ours[at] - theirs[at])
    }
}

impl Frame<'_> {
    pub fn depth(&self) -> u8 {
        VideoFormatInfo::from_format(self.format).depth()[0] as u8
    }

    /// The mean squared difference in 8-bit codes of luma, in the worst of a few rows of each macroblock.
    pub fn worst_row_error(&self, other: Self) -> f64 {
        let (depth, width) = (self.depth(), self.width.min(other.width));
        let row_error = |y: usize| {
            let [ours, theirs] = [self, &other].map(|frame| {
                let luma = frame.components[0];
                let samples = luma.data[y * luma.stride..].chunks(luma.step).take(width);
                samples.map(move |bytes| i64::from(sample(bytes, depth)))
            });
            ours.zip(theirs).map(|(a, b)| (a - b).pow(2)).sum::<i64>()
        };
        let rows = (0..self.height.min(other.height)).step_by(5);
        rows.map(row_error).max().unwrap_or(0) as f64 / (width << (2 * (depth - 8))) as f64
    }

    /// The macroblock at this place in raster order. What lies outside the picture is zero.
    pub fn macroblock(&self, address: usize) -> Samples {
        let info = VideoFormatInfo::from_format(self.format);
        let shifts: [_; 3] = std::array::from_fn(|c| (info.w_sub()[c], info.h_sub()[c]));
        let (columns, depth) = (self.width.div_ceil(16), self.depth());
        let mut components = [[[0; 16]; 16]; 3];

        for ((square, source), shift) in components.iter_mut().zip(self.components).zip(shifts) {
            let x = visible(address % columns, self.width, shift.0);
            for (row, y) in square
                .iter_mut()
                .zip(visible(address / columns, self.height, shift.1))
            {
                let bytes = &source.data[y * source.stride + x.start * source.step..];
                let samples = row[..x.len()].iter_mut().zip(bytes.chunks(source.step));
                samples.for_each(|(to, from)| *to = sample(from, depth));
            }
        }
        Samples {
            components,
            sizes: shifts.map(|(x, y)| (16 >> x, 16 >> y)),
        }
    }
}

fn sample(bytes: &[u8], depth: u8) -> i16 {
    match depth {
        8 => bytes[0].into(),
        // Bits beyond the depth would overflow what H.264 can code.
        _ => i16::from_le_bytes([bytes[0], bytes[1]]) & ((1 << depth) - 1),
    }
}

/// The samples along one side of a macroblock that lie within a picture of `length` pixels.
fn visible(macroblock: usize, length: usize, shift: u32) -> Range<usize> {
    (macroblock * 16) >> shift..length.min((macroblock + 1) * 16) >> shift
}
