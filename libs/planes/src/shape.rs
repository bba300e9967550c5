//! From pixel positions to rows and bytes.

use std::ops::Range;

use gst_video::{VideoFormat, VideoFormatInfo};

/// How pixel positions turn into rows and bytes in one plane of a format.
#[derive(Clone, Copy, Debug)]
pub struct PlaneShape {
    /// A group is the fewest pixels in a row that share no byte with their neighbours.
    group_pixels: usize,
    group_bytes: usize,
    lines_per_row: usize,
}

impl PlaneShape {
    /// The shape of each plane of `format`.
    pub fn all(format: VideoFormat) -> impl Iterator<Item = Self> {
        let info = VideoFormatInfo::from_format(format);
        (0..info.n_planes()).map(move |plane| {
            let sparsest = (0..info.n_components() as usize)
                .filter(|&component| info.plane()[component] == plane)
                .max_by_key(|&component| info.w_sub()[component])
                .unwrap_or(0);
            Self {
                group_pixels: 1 << info.w_sub()[sparsest],
                group_bytes: info.pixel_stride()[sparsest] as usize,
                lines_per_row: 1 << info.h_sub()[sparsest],
            }
        })
    }

    /// The bytes of a row that hold the pixels `x`.
    pub fn bytes(self, x: &Range<usize>) -> Range<usize> {
        x.start / self.group_pixels * self.group_bytes
            ..x.end.div_ceil(self.group_pixels) * self.group_bytes
    }

    /// The rows that hold the picture's lines `y`.
    pub fn rows(self, y: &Range<usize>) -> Range<usize> {
        y.start / self.lines_per_row..y.end.div_ceil(self.lines_per_row)
    }

    /// The bytes in a row, and the count of rows, for a picture of this size.
    pub fn size(self, width: u32, height: u32) -> (usize, usize) {
        let row_bytes = self.bytes(&(0..width as usize)).end;
        (row_bytes, self.rows(&(0..height as usize)).end)
    }

    /// The byte within its row, and the row, of the sample that covers a pixel.
    pub fn position(self, x: u32, y: u32) -> (usize, usize) {
        let byte = x as usize / self.group_pixels * self.group_bytes;
        (byte, y as usize / self.lines_per_row)
    }

    pub fn group_bytes(self) -> usize {
        self.group_bytes
    }
}
