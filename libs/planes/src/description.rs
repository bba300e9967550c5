//! What a buffer's caps and metas say of its frame, checked against its size.

use gst_hw_meta::MAX_DIMENSION;
use gst_video::{VideoCropMeta, VideoInfo, VideoMeta};

use crate::PlaneShape;

/// Why a buffer cannot be read as the frame that its caps describe.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("the buffer's video meta has another format than its caps")]
    Format,
    #[error("a frame of {0}x{1} is refused: sizes go from 1x1 to {MAX_DIMENSION}x{MAX_DIMENSION}")]
    Size(u32, u32),
    #[error("the crop {0:?} is not within the {1}x{2} frame of the buffer's caps or video meta")]
    Crop(Rect, u32, u32),
    #[error("the stride of plane {0} is shorter than its row")]
    Stride(usize),
    #[error("the offset of plane {0} points outside its buffer, which has {1} bytes")]
    Offset(usize, usize),
    #[error("the frame reaches outside its buffer, which has {size} bytes and needs {needed}")]
    Short { size: usize, needed: usize },
    #[error("the buffer's memory cannot be mapped")]
    Map,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rect {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

/// Where a plane's rows start.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub top: usize,
    /// Negative where the picture is stored bottom up.
    pub stride: isize,
}

impl Rows {
    pub fn start(self, row: usize) -> usize {
        self.top.wrapping_add_signed(row as isize * self.stride)
    }

    /// The start of whichever of the first `count` rows comes first in memory.
    pub fn lowest(self, count: usize) -> usize {
        self.top.min(self.start(count - 1))
    }
}

/// A stored frame, all of which is known to lie inside its buffer. It may be just one field.
#[derive(Debug)]
pub struct Description {
    pub width: u32,
    pub height: u32,
    pub planes: Vec<Rows>,
    /// What the crop meta shows of it. Without one, what lies beyond the caps' size is padding.
    pub visible: Rect,
}

impl Description {
    pub fn of(buffer: &gst::BufferRef, info: &VideoInfo) -> Result<Self, FrameError> {
        let (mut width, mut height) = (info.width(), info.field_height());
        let crop = buffer.meta::<VideoCropMeta>().map(|meta| meta.rect());
        let visible = Rect::from(crop.unwrap_or((0, 0, width, height)));

        let (mut offsets, mut strides) = (info.offset(), info.stride());
        let meta = buffer.meta::<VideoMeta>();
        if let Some(meta) = &meta {
            let is_drm = meta.format().to_str() == "DMA_DRM";
            if (meta.format() != info.format() && !is_drm) || meta.n_planes() != info.n_planes() {
                return Err(FrameError::Format);
            }
            // The meta of a single field may state the height of its frame.
            let is_of_frame = height < info.height() && meta.height() >= info.height();
            width = meta.width();
            height = meta.height().div_ceil(1 + u32::from(is_of_frame));
            (offsets, strides) = (meta.offset(), meta.stride());
        }

        let sizes = 1..=MAX_DIMENSION;
        if !sizes.contains(&width) || !sizes.contains(&height) {
            return Err(FrameError::Size(width, height));
        }
        if !visible.is_within(width, height) {
            return Err(FrameError::Crop(visible, width, height));
        }

        let size = buffer.size();
        let mut planes = Vec::new();
        let mut needed = 0;
        for (index, shape) in PlaneShape::all(info.format()).enumerate() {
            let (top, stride) = (offsets[index], strides[index] as isize);
            let (row_bytes, rows) = shape.size(width, height);
            if stride.unsigned_abs() < row_bytes {
                return Err(FrameError::Stride(index));
            }
            let bottom = top.checked_add_signed((rows - 1) as isize * stride);
            let Some(bottom) = bottom.filter(|_| top < size) else {
                return Err(FrameError::Offset(index, size));
            };
            needed = needed.max(top.max(bottom) + row_bytes);
            planes.push(Rows { top, stride });
        }
        if needed > size {
            return Err(FrameError::Short { size, needed });
        }
        Ok(Self {
            width,
            height,
            planes,
            visible,
        })
    }

    /// Whether the rows of some plane run upwards.
    pub fn is_bottom_up(&self) -> bool {
        self.planes.iter().any(|rows| rows.stride < 0)
    }
}

impl Rect {
    fn is_within(self, width: u32, height: u32) -> bool {
        let fits = |start: u32, size: u32, limit| size > 0 && start.saturating_add(size) <= limit;
        fits(self.x, self.width, width) && fits(self.y, self.height, height)
    }
}

impl From<(u32, u32, u32, u32)> for Rect {
    fn from((x, y, width, height): (u32, u32, u32, u32)) -> Self {
        Self {
            x,
            y,
            width,
            height,
        }
    }
}
