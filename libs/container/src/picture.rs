//! How a container says that a video's frames are to be shown.

use gst_video::{VideoColorimetry, VideoOrientationMethod};

/// libavcodec keeps rows aligned to at most this many pixels.
const ALIGNMENT: u32 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rectangle {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

#[derive(Debug, Clone)]
pub struct Picture {
    /// The size of the frames to which `crop` applies.
    pub size: (u32, u32),
    pub crop: Option<Rectangle>,
    /// The shape of a pixel of a cropped picture. Demuxers work it out as if there were no crop.
    pub pixel_shape: Option<(u64, u64)>,
    /// What turns the picture upright, after the crop.
    pub turn: VideoOrientationMethod,
    /// What an MP4's `colr` box says, if it has a range.
    pub colorimetry: Option<VideoColorimetry>,
}

impl Default for Picture {
    fn default() -> Self {
        Self {
            size: (0, 0),
            crop: None,
            pixel_shape: None,
            turn: VideoOrientationMethod::Identity,
            colorimetry: None,
        }
    }
}

impl Picture {
    /// Puts right what a demuxer's caps say of the colours and the pixels' shape.
    pub fn correct_caps(&self, caps: &mut gst::StructureRef) {
        // `qtdemux` takes every range for limited, and reads no colours for AV1.
        if let Some(colorimetry) = self.colorimetry {
            caps.set("colorimetry", colorimetry.to_string());
        }
        if let Some((across, down)) = self.pixel_shape
            && let Some(shape) = gst::Fraction::approximate_f64(across as f64 / down as f64)
        {
            caps.set("pixel-aspect-ratio", shape);
        }
    }

    /// The part to show of a decoded frame of this size. `coded` is the size that its stream states,
    /// after its own crop.
    pub fn shown_part(&self, (width, height): (u32, u32), coded: Option<(u32, u32)>) -> Rectangle {
        // libavcodec leaves on as much of a stream's left margin as keeps its rows aligned.
        let x = match coded {
            Some((coded, rows))
                if rows == height && (coded..coded + ALIGNMENT).contains(&width) =>
            {
                width - coded
            }
            _ => 0,
        };
        let width = width - x;
        // A container's crop may only repeat the stream's.
        match self.crop.filter(|_| self.size == (width, height)) {
            Some(crop) => Rectangle {
                x: x + crop.x,
                ..crop
            },
            None => Rectangle {
                x,
                y: 0,
                width,
                height,
            },
        }
    }

    /// Ignores a crop that leaves all or nothing, or that reaches outside the frame.
    pub(crate) fn set_crop(&mut self, [x, y, width, height]: [f64; 4]) {
        let fits = |start: f64, length: f64, whole: u32| {
            start >= 0.0 && length >= 1.0 && start.floor() + length.floor() <= whole.into()
        };
        let crop = Rectangle {
            x: x as u32,
            y: y as u32,
            width: width as u32,
            height: height as u32,
        };
        let is_inside = fits(x, width, self.size.0) && fits(y, height, self.size.1);
        self.crop = (is_inside && (crop.width, crop.height) != self.size).then_some(crop);
    }

    /// Takes the size at which the cropped picture is shown.
    pub(crate) fn set_display_size(&mut self, (width, height): (u32, u32)) {
        let Some(crop) = self.crop else {
            return;
        };
        // Tools that add a crop often leave the display size as it was, and mean no stretch.
        self.pixel_shape = match width == 0 || height == 0 || (width, height) == self.size {
            true => Some((1, 1)),
            false => Some((
                u64::from(width) * u64::from(crop.height),
                u64::from(height) * u64::from(crop.width),
            )),
        };
    }

    /// Takes the nearest of the eight orientations to the map from (x, y) to (ax + cy, bx + dy).
    pub(crate) fn set_matrix(&mut self, [a, b, c, d]: [f64; 4]) {
        use VideoOrientationMethod::*;

        self.turn = match a.abs() >= b.abs() {
            true if a < 0.0 && d < 0.0 => _180,
            true if a < 0.0 => Horiz,
            true if d < 0.0 => Vert,
            false if b < 0.0 && c < 0.0 => UrLl,
            false if b < 0.0 => _90l,
            false if c < 0.0 => _90r,
            false if c > 0.0 => UlLr,
            _ => Identity,
        };
    }
}
