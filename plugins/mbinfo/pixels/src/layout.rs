//! Where a frame's visible picture lies in its buffer.

use std::ops::Range;

use gst_hw_planes::{Description, FrameError, PlaneShape, Rect, Rows};
use gst_video::VideoInfo;

/// Where one plane of the picture lies.
#[derive(Clone, Debug)]
pub struct Placement {
    /// From the first byte of the row that comes first in memory, to the last byte of the last.
    pub bytes: Range<usize>,
    /// Within those bytes.
    pub rows: Rows,
}

/// The place of each plane of a picture of the caps' size, all known to lie inside the buffer.
#[derive(Debug)]
pub struct Layout {
    pub planes: Vec<Placement>,
}

impl Layout {
    pub fn of(buffer: &gst::BufferRef, info: &VideoInfo) -> Result<Self, FrameError> {
        let frame = Description::of(buffer, info)?;
        let (width, height) = (info.width(), info.height());
        let mut picture = frame.visible;
        // A crop of another size than the caps is for a later element to apply, and moves nothing.
        if (picture.width, picture.height) != (width, height) {
            picture = Rect::from((0, 0, width, height));
        }
        if width > frame.width || height > frame.height {
            return Err(FrameError::Crop(picture, frame.width, frame.height));
        }

        let planes = PlaneShape::all(info.format()).zip(frame.planes);
        let planes = planes.map(|(shape, mut rows)| {
            let (left, top) = shape.position(picture.x, picture.y);
            let (row_bytes, count) = shape.size(width, height);
            rows.top = rows.start(top) + left;
            let start = rows.lowest(count);
            let end = start + (count - 1) * rows.stride.unsigned_abs() + row_bytes;
            rows.top -= start;
            Placement {
                bytes: start..end,
                rows,
            }
        });
        Ok(Self {
            planes: planes.collect(),
        })
    }
}
