//! Where a frame's pixels lie in its buffer.
//!
//! `gst_video_frame_map` believes a `GstVideoMeta` without checking it against the buffer's size,
//! so the elements work from a [`Layout`] instead.

use std::ops::Range;

use gst_hw_meta::mb_info::Area;
use gst_video::{VideoCropMeta, VideoFormat, VideoFormatInfo, VideoInfo, VideoMeta};

/// Why a buffer cannot be read as the frame that its caps describe.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("the buffer's video meta describes {meta}, but its caps say {caps}")]
    MetaMismatch { meta: String, caps: String },
    #[error("the buffer's crop meta reaches outside its {width}x{height} frame")]
    Crop { width: u32, height: u32 },
    #[error("plane {plane} has a stride of {stride} bytes, but its rows need {row}")]
    Stride {
        plane: usize,
        stride: i32,
        row: usize,
    },
    #[error("plane {plane} of the frame reaches outside its buffer of {size} bytes")]
    Outside { plane: usize, size: usize },
    #[error("the buffer's memory cannot be mapped")]
    Map,
}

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
                .expect("every plane holds a component");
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

    /// A whole stride for each row of `area`, from its first pixel.
    pub(crate) fn span(self, area: &Area, stride: usize) -> Range<usize> {
        let (left, rows) = (self.bytes(&area.x).start, self.rows(&area.y));
        rows.start * stride + left..rows.end * stride + left
    }

    pub(crate) fn group_bytes(self) -> usize {
        self.group_bytes
    }
}

/// Where one plane of a frame's visible picture lies in its buffer.
#[derive(Clone, Debug)]
pub struct Placement {
    /// From the first byte of the row that comes first in memory, to the last byte of the last.
    pub bytes: Range<usize>,
    pub rows: Rows,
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
}

/// The place of each plane of a frame, all known to lie inside the buffer.
#[derive(Debug)]
pub struct Layout {
    pub planes: Vec<Placement>,
}

impl Layout {
    /// Works out the layout from the caps and from the buffer's video and crop metas.
    pub fn of(buffer: &gst::BufferRef, info: &VideoInfo) -> Result<Self, FrameError> {
        let meta = buffer.meta::<VideoMeta>();
        let (offsets, strides, stored) = match &meta {
            Some(meta) => {
                check_meta(meta, info)?;
                (meta.offset(), meta.stride(), (meta.width(), meta.height()))
            }
            None => (info.offset(), info.stride(), (info.width(), info.height())),
        };
        let (left, top) = origin(buffer, info, stored)?;

        let size = buffer.size();
        let planes = PlaneShape::all(info.format())
            .enumerate()
            .map(|(plane, shape)| {
                let row = shape.bytes(&(0..info.width() as usize)).len();
                let rows = shape.rows(&(0..info.height() as usize)).len();
                let stride = strides[plane];
                if (stride.unsigned_abs() as usize) < row {
                    return Err(FrameError::Stride { plane, stride, row });
                }

                // No sum of these can overflow 128 bits.
                let first = offsets[plane] as i128
                    + shape.rows(&(top..top)).start as i128 * i128::from(stride)
                    + shape.bytes(&(left..left)).start as i128;
                let last = first + (rows - 1) as i128 * i128::from(stride);
                let (start, end) = (first.min(last), first.max(last) + row as i128);
                if start < 0 || end > size as i128 {
                    return Err(FrameError::Outside { plane, size });
                }
                Ok(Placement {
                    bytes: start as usize..end as usize,
                    rows: Rows {
                        top: (first - start) as usize,
                        stride: stride as isize,
                    },
                })
            });
        Ok(Self {
            planes: planes.collect::<Result<_, _>>()?,
        })
    }
}

fn check_meta(meta: &VideoMeta, info: &VideoInfo) -> Result<(), FrameError> {
    if meta.format() == info.format()
        && meta.n_planes() == info.n_planes()
        && meta.width() >= info.width()
        && meta.height() >= info.height()
    {
        return Ok(());
    }
    let describe = |format: VideoFormat, width, height, planes| {
        format!("{width}x{height} {format:?} in {planes} planes")
    };
    Err(FrameError::MetaMismatch {
        meta: describe(meta.format(), meta.width(), meta.height(), meta.n_planes()),
        caps: describe(info.format(), info.width(), info.height(), info.n_planes()),
    })
}

/// The visible picture's top left corner within the stored frame.
///
/// A crop smaller than the caps is for a later element to apply, and moves nothing.
fn origin(
    buffer: &gst::BufferRef,
    info: &VideoInfo,
    (width, height): (u32, u32),
) -> Result<(usize, usize), FrameError> {
    let Some(crop) = buffer.meta::<VideoCropMeta>() else {
        return Ok((0, 0));
    };
    let (x, y, crop_width, crop_height) = crop.rect();
    let fits =
        |start: u32, length, limit| start.checked_add(length).is_some_and(|end| end <= limit);
    if !fits(x, crop_width, width) || !fits(y, crop_height, height) {
        return Err(FrameError::Crop { width, height });
    }
    let matches_caps = (crop_width, crop_height) == (info.width(), info.height());
    Ok(if matches_caps {
        (x as usize, y as usize)
    } else {
        (0, 0)
    })
}
