//! What a stream needs of the GPU.

use std::fmt;

use gst_hw_bitstream::units::Codec;
use gst_video::VideoFormat;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chroma {
    Mono,
    Yuv420,
    Yuv422,
    Yuv444,
}

/// What it takes to decode a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requirements {
    pub codec: Codec,
    pub chroma: Chroma,
    pub depth: u32,
    /// The planes are green, blue and red.
    pub rgb: bool,
    pub size: Option<(u32, u32)>,
}

impl Requirements {
    /// The format of the frames, if we have one for such a stream.
    pub fn pixels(&self) -> Option<VideoFormat> {
        let planar = self.chroma == Chroma::Yuv444;
        Some(match (self.depth, planar, self.rgb) {
            _ if self.chroma == Chroma::Yuv422 && self.codec != Codec::Jpeg => return None,
            (8, _, true) => VideoFormat::Gbr,
            (8, true, _) => VideoFormat::Y444,
            (8, false, _) => VideoFormat::Nv12,
            (10, false, _) => VideoFormat::P01010le,
            (12, false, _) => VideoFormat::P016Le,
            (10 | 12, true, false) => VideoFormat::Y44416le,
            _ => return None,
        })
    }
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sampling = match self.chroma {
            _ if self.rgb => "RGB",
            Chroma::Mono => "monochrome",
            Chroma::Yuv420 => "4:2:0",
            Chroma::Yuv422 => "4:2:2",
            Chroma::Yuv444 => "4:4:4",
        };
        write!(f, "{}-bit {sampling} {}", self.depth, self.codec.name())?;
        self.size
            .map_or(Ok(()), |(width, height)| write!(f, " at {width}x{height}"))
    }
}
