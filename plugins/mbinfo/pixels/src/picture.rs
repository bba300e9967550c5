//! Pictures as plain byte slices, borrowed from a buffer or owned.

use std::ops::Range;

use gst::buffer::{BufferMap, Readable};
use gst_hw_meta::mb_info::{Area, BlockMap};
use gst_video::{VideoFormat, VideoInfo};

use crate::{FrameError, Layout, Placement, PlaneShape, Rows};

/// One plane of a picture.
#[derive(Clone, Copy)]
pub struct Plane<'a> {
    pub data: &'a [u8],
    pub rows: Rows,
    pub shape: PlaneShape,
}

impl<'a> Plane<'a> {
    /// Some bytes of one row.
    pub fn row(&self, row: usize, bytes: &Range<usize>) -> &'a [u8] {
        &self.data[self.rows.start(row)..][bytes.clone()]
    }
}

/// A borrowed picture.
#[derive(Clone)]
pub struct Picture<'a> {
    pub format: VideoFormat,
    pub planes: Vec<Plane<'a>>,
}

/// A buffer mapped for reading, plane by plane, so that separate memories are not merged.
pub struct MappedFrame<'a> {
    format: VideoFormat,
    planes: Vec<(BufferMap<'a, Readable>, Range<usize>, Rows)>,
}

impl<'a> MappedFrame<'a> {
    pub fn new(buffer: &'a gst::BufferRef, info: &VideoInfo) -> Result<Self, FrameError> {
        let planes =
            Layout::of(buffer, info)?
                .planes
                .into_iter()
                .map(|Placement { bytes, rows }| {
                    let (memories, skip) = buffer.find_memory(bytes.clone())?;
                    let map = buffer.map_range_readable(memories).ok()?;
                    Some((map, skip..skip + bytes.len(), rows))
                });
        let planes = planes.collect::<Option<_>>().ok_or(FrameError::Map)?;
        Ok(Self {
            format: info.format(),
            planes,
        })
    }

    pub fn picture(&self) -> Picture<'_> {
        let planes = self.planes.iter().zip(PlaneShape::all(self.format));
        let planes = planes.map(|((map, bytes, rows), shape)| Plane {
            data: &map[bytes.clone()],
            rows: *rows,
            shape,
        });
        Picture {
            format: self.format,
            planes: planes.collect(),
        }
    }
}

struct OwnedPlane {
    /// Has a spare row, so that whole strides can be borrowed from any pixel.
    data: Vec<u8>,
    stride: usize,
    shape: PlaneShape,
}

/// A picture of our own. Keeping a copy, not the buffer, leaves a source's small pool free.
pub struct OwnedPicture {
    format: VideoFormat,
    planes: Vec<OwnedPlane>,
}

impl OwnedPicture {
    /// A picture whose bytes are all zero.
    pub fn new(format: VideoFormat, width: u32, height: u32) -> Self {
        let planes = PlaneShape::all(format).map(|shape| {
            let (stride, rows) = shape.size(width, height);
            OwnedPlane {
                data: vec![0; stride * (rows + 1)],
                stride,
                shape,
            }
        });
        Self {
            format,
            planes: planes.collect(),
        }
    }

    pub fn format(&self) -> VideoFormat {
        self.format
    }

    pub fn picture(&self) -> Picture<'_> {
        let planes = self.planes.iter().map(|plane| Plane {
            data: &plane.data,
            rows: Rows {
                top: 0,
                stride: plane.stride as isize,
            },
            shape: plane.shape,
        });
        Picture {
            format: self.format,
            planes: planes.collect(),
        }
    }

    /// For each plane, a whole stride for each row of `area` from its first pixel, and the stride.
    pub fn area(&self, area: &Area) -> impl Iterator<Item = (&[u8], usize)> {
        self.planes.iter().map(
            |OwnedPlane {
                 data,
                 stride,
                 shape,
             }| { (&data[span(*shape, area, *stride)], *stride) },
        )
    }

    /// As [`Self::area`], for writing.
    pub fn area_mut(&mut self, area: &Area) -> impl Iterator<Item = (&mut [u8], usize)> {
        self.planes.iter_mut().map(
            |OwnedPlane {
                 data,
                 stride,
                 shape,
             }| { (&mut data[span(*shape, area, *stride)], *stride) },
        )
    }

    /// Copies the blocks that `unchanged` does not flag from a picture of the same format.
    pub fn update(&mut self, source: &Picture, unchanged: &BlockMap) {
        for area in unchanged.unflagged_areas() {
            for ((data, stride), from) in self.area_mut(&area).zip(&source.planes) {
                let bytes = from.shape.bytes(&area.x);
                for (to, row) in data.chunks_mut(stride).zip(from.shape.rows(&area.y)) {
                    to[..bytes.len()].copy_from_slice(from.row(row, &bytes));
                }
            }
        }
    }

    /// Fills everything right of `width` and below `height` with the nearest pixel inside them.
    pub fn extend_edges(&mut self, width: u32, height: u32) {
        for OwnedPlane {
            data,
            stride,
            shape,
        } in &mut self.planes
        {
            let (filled, rows) = shape.size(width, height);
            let group = shape.group_bytes();
            for column in (filled..*stride).step_by(group) {
                for row in data.chunks_mut(*stride) {
                    row.copy_within(filled - group..filled, column);
                }
            }
            let end = rows * *stride;
            for start in (end..data.len() - *stride).step_by(*stride) {
                data.copy_within(end - *stride..end, start);
            }
        }
    }
}

/// A whole stride for each row of `area`, from its first pixel.
fn span(shape: PlaneShape, area: &Area, stride: usize) -> Range<usize> {
    let (left, rows) = (shape.bytes(&area.x).start, shape.rows(&area.y));
    rows.start * stride + left..rows.end * stride + left
}
