//! Pictures as numbers.

use gst_hw_color::Rgb;
use gst_video::{VideoFormat, VideoFormatInfo};

use crate::Picture;

/// A picture whose samples are addressed by component, in that component's own grid.
#[derive(Clone, Debug, PartialEq)]
pub struct Codes(pub Picture);

impl Codes {
    /// `color` is asked for the first pixel that each sample covers.
    pub fn new(
        format: VideoFormat,
        (width, height): (u32, u32),
        color: impl Fn(u32, u32) -> Rgb,
    ) -> Self {
        let mut codes = Self(Picture::new(format, width, height, |_| ()));
        let info = codes.info();
        for c in 0..info.n_components().min(3) as usize {
            let (columns, rows) = codes.size(c);
            for (x, y) in grid(columns, rows) {
                let code = color(x << info.w_sub()[c], y << info.h_sub()[c])[c].round() as u16;
                let (plane, bytes) = codes.place(c, x);
                let word = (code << info.shift()[c]).to_le_bytes();
                codes.0.planes[plane][y as usize][bytes.clone()]
                    .copy_from_slice(&word[..bytes.len()]);
            }
        }
        codes
    }

    pub fn info(&self) -> VideoFormatInfo {
        VideoFormatInfo::from_format(self.0.format)
    }

    pub fn size(&self, component: usize) -> (u32, u32) {
        let (info, c) = (self.info(), component as u8);
        (
            info.scale_width(c, self.0.width),
            info.scale_height(c, self.0.height),
        )
    }

    fn place(&self, c: usize, x: u32) -> (usize, std::ops::Range<usize>) {
        let info = self.info();
        let bytes = info.depth()[c].div_ceil(8);
        // GStreamer's offset for V in P010 is a byte short.
        let start = x * info.pixel_stride()[c] as u32 + info.poffset()[c].next_multiple_of(bytes);
        (
            info.plane()[c] as usize,
            start as usize..(start + bytes) as usize,
        )
    }

    pub fn at(&self, component: usize, x: u32, y: u32) -> f64 {
        let (plane, bytes) = self.place(component, x);
        let bytes = self.0.planes[plane][y as usize][bytes].iter().rev();
        f64::from(
            bytes.fold(0, |word, &byte| word << 8 | u32::from(byte))
                >> self.info().shift()[component],
        )
    }

    pub fn luma(&self, x: u32, y: u32) -> f64 {
        self.at(0, x, y)
    }

    /// The samples that cover a pixel.
    pub fn pixel(&self, x: u32, y: u32) -> Rgb {
        let info = self.info();
        [0, 1, 2].map(|c| self.at(c, x >> info.w_sub()[c], y >> info.h_sub()[c]))
    }

    pub fn largest_difference(&self, other: &Self) -> f64 {
        let pixels = grid(self.0.width, self.0.height);
        pixels
            .map(|(x, y)| distance(self.pixel(x, y), other.pixel(x, y)))
            .fold(0.0, f64::max)
    }

    pub fn caps(&self, fields: &str) -> gst::Caps {
        let Picture {
            format,
            width,
            height,
            ..
        } = &self.0;
        let caps = format!(
            "video/x-raw,format={format},width={width},height={height},framerate=30/1,{fields}"
        );
        caps.trim_end_matches(',').parse().unwrap()
    }
}

pub fn grid(width: u32, height: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..height).flat_map(move |y| (0..width).map(move |x| (x, y)))
}

pub fn distance(a: Rgb, b: Rgb) -> f64 {
    (0..3).map(|c| (a[c] - b[c]).abs()).fold(0.0, f64::max)
}
