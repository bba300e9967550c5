//! Where a frame's pixels lie in its memory, derived from GStreamer's format info.

use gst_hw_meta::MAX_DIMENSION;
use gst_hw_planes::{Description, FrameError, PlaneShape, Rect};
use gst_video::{VideoFormat, VideoFormatInfo, VideoInfo};

use crate::device::Extent;
use crate::error::{Error, Result};

/// Our own rows start on a cache line. The usual widths then need no padding.
pub const ROW_ALIGNMENT: usize = 64;

/// Every format whose planes are plain rows of equally sized pixels.
pub fn formats() -> impl Iterator<Item = VideoFormat> {
    VideoFormat::iter_raw().filter(|&format| is_supported(format))
}

fn is_supported(format: VideoFormat) -> bool {
    let info = VideoFormatInfo::from_format(format);
    let pixel_strides = &info.pixel_stride()[..info.n_components() as usize];
    let is_plain = !info.is_tiled() && !info.is_complex() && !info.has_palette();
    is_plain && !pixel_strides.is_empty() && pixel_strides.iter().all(|&stride| stride > 0)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plane {
    pub offset: usize,
    pub stride: usize,
    /// The pixels, without padding.
    pub extent: Extent,
}

impl Plane {
    /// One past the last pixel's last byte.
    pub fn end(&self) -> usize {
        self.offset + self.extent.span(self.stride)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    pub format: VideoFormat,
    pub width: u32,
    pub height: u32,
    pub planes: Vec<Plane>,
}

impl Layout {
    /// The layout of the frames that we allocate.
    pub fn aligned(format: VideoFormat, width: u32, height: u32) -> Result<Self> {
        let sizes = 1..=MAX_DIMENSION;
        if !sizes.contains(&width) || !sizes.contains(&height) {
            return Err(FrameError::Size(width, height).into());
        }
        if !is_supported(format) {
            let message = format!("{format} frames are not supported; put videoconvert first");
            return Err(Error::BadFrame(message));
        }
        let mut end = 0;
        let planes = extents(format, width, height).map(|extent| {
            let (offset, stride) = (end, extent.row_bytes.next_multiple_of(ROW_ALIGNMENT));
            end += stride * extent.rows;
            Plane {
                offset,
                stride,
                extent,
            }
        });
        let planes = planes.collect();
        Ok(Self {
            format,
            width,
            height,
            planes,
        })
    }

    /// The layout that a buffer without a `GstVideoMeta` has. It may hold just one field.
    pub fn of(info: &VideoInfo) -> Result<Self> {
        let mut layout = Self::aligned(info.format(), info.width(), info.field_height())?;
        for (index, plane) in layout.planes.iter_mut().enumerate() {
            (plane.offset, plane.stride) = (info.offset()[index], info.stride()[index] as usize);
        }
        Ok(layout)
    }

    /// The layout of a buffer's frame. The rows of a bottom-up plane are in the order of memory.
    pub fn described(format: VideoFormat, description: &Description) -> Result<Self> {
        let mut layout = Self::aligned(format, description.width, description.height)?;
        for (plane, rows) in layout.planes.iter_mut().zip(&description.planes) {
            plane.offset = rows.lowest(plane.extent.rows);
            plane.stride = rows.stride.unsigned_abs();
        }
        Ok(layout)
    }

    /// The bytes to allocate, with the last row padded like the others.
    pub fn size(&self) -> usize {
        let ends = self
            .planes
            .iter()
            .map(|p| p.offset + p.stride * p.extent.rows);
        ends.max().unwrap_or(0)
    }

    /// Fails unless the planes are those of the format and size, and end within `size` bytes.
    pub fn check_within(&self, size: usize) -> Result<()> {
        let Self {
            format,
            width,
            height,
            ..
        } = *self;
        let refuse = |why| Error::BadFrame(format!("a {width}x{height} {format} frame {why}"));
        let own_extents = self.planes.iter().map(|plane| plane.extent);
        if width == 0 || height == 0 || !own_extents.eq(extents(format, width, height)) {
            return Err(refuse("does not have these planes".into()));
        }
        for plane in &self.planes {
            if plane.stride < plane.extent.row_bytes {
                return Err(refuse("has a stride that is shorter than its row".into()));
            }
            let above = plane.stride.saturating_mul(plane.extent.rows - 1);
            let end = (plane.offset.saturating_add(above)).saturating_add(plane.extent.row_bytes);
            if end > size {
                return Err(refuse(format!(
                    "needs {end} bytes, but its buffer has {size}"
                )));
            }
        }
        Ok(())
    }

    pub fn pixel_bytes(&self) -> usize {
        self.planes
            .iter()
            .map(|p| p.extent.row_bytes * p.extent.rows)
            .sum()
    }

    pub fn whole(&self) -> Rect {
        let Self { width, height, .. } = *self;
        Rect {
            x: 0,
            y: 0,
            width,
            height,
        }
    }

    /// The part within `rect`, in the same memory. Subsampled planes start at the sample that
    /// covers the first pixel, as in `videocrop`.
    pub fn cropped(&self, rect: Rect) -> Self {
        let shapes = PlaneShape::all(self.format);
        let planes = self.planes.iter().zip(shapes).map(|(plane, shape)| {
            let (left, top) = shape.position(rect.x, rect.y);
            let (row_bytes, rows) = shape.size(rect.width, rect.height);
            Plane {
                offset: plane.offset + top * plane.stride + left,
                stride: plane.stride,
                extent: Extent { row_bytes, rows },
            }
        });
        Self {
            format: self.format,
            width: rect.width,
            height: rect.height,
            planes: planes.collect(),
        }
    }

    /// The bytes of one plane, as a grey picture in the same memory.
    pub fn plane(&self, index: usize) -> Self {
        let plane = self.planes[index];
        Self {
            format: VideoFormat::Gray8,
            width: plane.extent.row_bytes as u32,
            height: plane.extent.rows as u32,
            planes: vec![plane],
        }
    }

    /// The same picture, with rows of a multiple of `row_bytes`, and planes of a multiple of `rows`.
    /// Gives the bytes of it all too.
    pub fn padded(mut self, row_bytes: usize, rows: usize) -> (Self, usize) {
        let mut end = 0;
        for plane in &mut self.planes {
            (plane.offset, plane.stride) =
                (end, plane.extent.row_bytes.next_multiple_of(row_bytes));
            end += plane.stride * plane.extent.rows.next_multiple_of(rows);
        }
        (self, end)
    }

    /// Describes this layout on a buffer.
    pub fn add_meta(&self, buffer: &mut gst::BufferRef) -> Result<()> {
        let planes = self.planes.iter();
        let (offsets, strides): (Vec<_>, Vec<_>) =
            planes.map(|p| (p.offset, p.stride as i32)).unzip();
        let flags = gst_video::VideoFrameFlags::empty();
        let Self {
            format,
            width,
            height,
            ..
        } = *self;
        gst_video::VideoMeta::add_full(buffer, flags, format, width, height, &offsets, &strides)
            .map(drop)
            .map_err(|cause| Error::BadFrame(cause.to_string()))
    }
}

fn extents(format: VideoFormat, width: u32, height: u32) -> impl Iterator<Item = Extent> {
    PlaneShape::all(format).map(move |shape| {
        let (row_bytes, rows) = shape.size(width, height);
        Extent { row_bytes, rows }
    })
}
