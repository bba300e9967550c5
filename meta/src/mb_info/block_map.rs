//! One flag for each square block of a picture.

use std::ops::Range;

use super::Error;
use crate::MAX_DIMENSION;

/// The side of an H.264 macroblock in pixels, which is the block size that encoders use.
pub const MACROBLOCK_SIZE: u32 = 16;

/// A rectangle of pixels. It may reach outside the picture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

/// How a picture divides into square blocks. The last column and row may be partial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    width: u32,
    height: u32,
    block_size: u32,
}

impl Grid {
    /// Divides a picture into blocks of `block_size` pixels a side.
    pub fn new(width: u32, height: u32, block_size: u32) -> Result<Self, Error> {
        let grid = Self {
            width,
            height,
            block_size,
        };
        let in_range = |size| (1..=MAX_DIMENSION).contains(size);
        if [width, height, block_size].iter().all(in_range) {
            Ok(grid)
        } else {
            Err(Error::Geometry {
                width,
                height,
                block_size,
            })
        }
    }

    /// Divides a picture into macroblocks.
    pub fn macroblocks(width: u32, height: u32) -> Result<Self, Error> {
        Self::new(width, height, MACROBLOCK_SIZE)
    }

    pub fn width(self) -> u32 {
        self.width
    }

    pub fn height(self) -> u32 {
        self.height
    }

    pub fn block_size(self) -> u32 {
        self.block_size
    }

    pub fn columns(self) -> usize {
        self.width.div_ceil(self.block_size) as usize
    }

    pub fn rows(self) -> usize {
        self.height.div_ceil(self.block_size) as usize
    }

    pub fn blocks(self) -> usize {
        self.columns() * self.rows()
    }

    /// The pixels that a range of columns in one row covers.
    pub fn area(self, columns: Range<usize>, row: usize) -> Area {
        let pixels = |blocks: Range<usize>, limit: u32| {
            let edge = |block: usize| (block * self.block_size as usize).min(limit as usize);
            edge(blocks.start)..edge(blocks.end)
        };
        Area {
            x: pixels(columns, self.width),
            y: pixels(row..row + 1, self.height),
        }
    }

    /// The blocks along one axis that the pixels from `start` to `start + length` touch.
    fn touched(self, start: i32, length: i32, limit: u32) -> Range<usize> {
        let clip = |pixel: i64| pixel.clamp(0, limit.into()) as usize;
        let (first, end) = (
            clip(start.into()),
            clip(i64::from(start) + i64::from(length)),
        );
        let size = self.block_size as usize;
        if first < end {
            first / size..end.div_ceil(size)
        } else {
            0..0
        }
    }
}

/// A rectangle of pixels inside a picture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Area {
    pub x: Range<usize>,
    pub y: Range<usize>,
}

/// One byte for each block of a [`Grid`], row by row. A block is flagged if its byte is not zero.
///
/// The bytes are immutable, and clones share them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockMap {
    grid: Grid,
    flags: glib::Bytes,
    count: usize,
}

impl BlockMap {
    /// Copies `flags`, so the caller may reuse its array at once.
    pub fn from_flags(grid: Grid, flags: &[u8]) -> Result<Self, Error> {
        Self::from_bytes(grid, flags.into())
    }

    pub(super) fn from_bytes(grid: Grid, flags: glib::Bytes) -> Result<Self, Error> {
        if flags.len() != grid.blocks() {
            return Err(Error::FlagCount {
                expected: grid.blocks(),
                found: flags.len(),
            });
        }
        Ok(Self::new(grid, flags))
    }

    fn new(grid: Grid, flags: glib::Bytes) -> Self {
        // Sums that fit in a byte take one vector instruction for many blocks.
        let sum = |flags: &[u8]| flags.iter().map(|&flag| u8::from(flag != 0)).sum::<u8>();
        let count = flags.chunks(128).map(sum).map(usize::from).sum();
        Self { grid, flags, count }
    }

    /// Flags each block for whose index, counted row by row, `flagged` is true.
    pub fn from_fn(grid: Grid, flagged: impl FnMut(usize) -> bool) -> Self {
        let flags: Vec<u8> = (0..grid.blocks()).map(flagged).map(u8::from).collect();
        Self::new(grid, glib::Bytes::from_owned(flags))
    }

    /// Flags every block, or none.
    pub fn uniform(grid: Grid, flagged: bool) -> Self {
        Self::from_fn(grid, |_| flagged)
    }

    /// Flags the blocks that no rectangle of `damage` touches.
    pub fn outside(grid: Grid, damage: impl IntoIterator<Item = Rect>) -> Self {
        let mut flags = vec![1; grid.blocks()];
        for rect in damage {
            let columns = grid.touched(rect.x, rect.width, grid.width);
            for row in grid.touched(rect.y, rect.height, grid.height) {
                flags[row * grid.columns()..][columns.clone()].fill(0);
            }
        }
        Self::new(grid, glib::Bytes::from_owned(flags))
    }

    pub fn grid(&self) -> Grid {
        self.grid
    }

    pub fn flags(&self) -> &glib::Bytes {
        &self.flags
    }

    /// The number of flagged blocks.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether every block is flagged.
    pub fn is_full(&self) -> bool {
        self.count == self.flags.len()
    }

    /// The indices of the blocks that are not flagged, counted row by row.
    pub fn unflagged(&self) -> impl Iterator<Item = usize> + '_ {
        let flags = self.flags.iter().enumerate();
        flags
            .filter(|(_, flag)| **flag == 0)
            .map(|(block, _)| block)
    }

    /// The pixels of the blocks that are not flagged, as one area for each run within a row.
    pub fn unflagged_areas(&self) -> impl Iterator<Item = Area> + '_ {
        let rows = self.flags.chunks(self.grid.columns()).enumerate();
        let rows = rows.filter(|(_, flags)| flags.contains(&0));
        rows.flat_map(move |(row, flags)| {
            let mut end = 0;
            flags
                .chunk_by(|a, b| (*a == 0) == (*b == 0))
                .filter_map(move |run| {
                    end += run.len();
                    (run[0] == 0).then(|| self.grid.area(end - run.len()..end, row))
                })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outside(x: i32, y: i32, width: i32, height: i32) -> BlockMap {
        BlockMap::outside(
            Grid::macroblocks(40, 20).unwrap(),
            [Rect {
                x,
                y,
                width,
                height,
            }],
        )
    }

    #[test]
    fn damage_clears_every_block_that_it_touches() {
        assert_eq!(outside(15, 0, 2, 16).flags()[..], [0, 0, 1, 1, 1, 1]);
        assert_eq!(outside(39, 19, 1, 1).flags()[..], [1, 1, 1, 1, 1, 0]);
    }

    #[test]
    fn damage_is_clipped_to_the_picture() {
        assert_eq!(outside(-5, -5, 6, i32::MAX).flags()[..], [0, 1, 1, 0, 1, 1]);
        assert!(outside(40, 0, 8, 8).is_full());
        assert!(outside(i32::MAX, i32::MIN, i32::MAX, i32::MIN).is_full());
        assert!(outside(5, 5, 0, 4).is_full());
    }

    #[test]
    fn areas_join_neighbours_and_stop_at_the_edge() {
        let areas: Vec<_> = outside(20, 16, 20, 1).unflagged_areas().collect();
        assert_eq!(
            areas,
            [Area {
                x: 16..40,
                y: 16..20
            }]
        );
    }

    #[test]
    fn impossible_sizes_are_refused() {
        assert!(Grid::macroblocks(MAX_DIMENSION + 1, 16).is_err());
        assert!(Grid::new(16, 16, 0).is_err());
        assert!(BlockMap::from_flags(Grid::macroblocks(32, 16).unwrap(), &[1]).is_err());
    }
}
