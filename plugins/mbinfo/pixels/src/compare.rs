//! Finds the blocks in which two pictures agree.

use std::ops::Range;

use gst_hw_meta::mb_info::{BlockMap, Grid};
use gst_video::{VideoFormat, VideoFormatInfo};

use crate::Picture;

/// Flags the blocks of `grid` in which no sample differs by more than `threshold`.
///
/// `threshold` is in 8-bit codes at any depth. Both pictures have one format, and cover the grid.
pub fn unchanged_blocks(old: &Picture, new: &Picture, grid: Grid, threshold: u8) -> BlockMap {
    let tolerance = Tolerance::new(new.format, threshold);
    let mut unchanged = vec![true; grid.blocks()];

    for (block_row, flags) in unchanged.chunks_mut(grid.columns()).enumerate() {
        let band = grid.area(0..grid.columns(), block_row);
        let mut runs = flagged_runs(flags);
        for (old, new) in old.planes.iter().zip(&new.planes) {
            let bytes = new.shape.bytes(&band.x);
            let block_bytes = new.shape.bytes(&(0..grid.block_size() as usize)).len();
            for row in new.shape.rows(&band.y) {
                let (old, new) = (old.row(row, &bytes), new.row(row, &bytes));
                let mut has_cleared = false;
                // Only the blocks still in question are read, and on a screen most runs are equal.
                for run in &runs {
                    let span = run.start * block_bytes..bytes.end.min(run.end * block_bytes);
                    let (old, new) = (&old[span.clone()], &new[span]);
                    if old == new {
                        continue;
                    }
                    let blocks = old.chunks(block_bytes).zip(new.chunks(block_bytes));
                    for (flag, (old, new)) in flags[run.clone()].iter_mut().zip(blocks) {
                        *flag = tolerance.accepts(old, new);
                        has_cleared |= !*flag;
                    }
                }
                if has_cleared {
                    runs = flagged_runs(flags);
                }
            }
        }
    }
    BlockMap::from_fn(grid, |block| unchanged[block])
}

/// The ranges in which every flag is set.
fn flagged_runs(flags: &[bool]) -> Vec<Range<usize>> {
    let mut end = 0;
    let runs = flags.chunk_by(bool::eq).filter_map(|run| {
        end += run.len();
        run[0].then(|| end - run.len()..end)
    });
    runs.collect()
}

/// The bytes that are compared at once: one vector register.
const LANES: usize = 16;

enum Tolerance {
    /// The largest difference allowed in each byte.
    Bytes([u8; LANES]),
    /// The largest difference allowed in each little-endian 16-bit sample.
    Words(u16),
}

impl Tolerance {
    fn new(format: VideoFormat, threshold: u8) -> Self {
        let info = VideoFormatInfo::from_format(format);
        let bits = info.depth()[0] + info.shift()[0];
        if bits > 8 {
            return Self::Words(u16::from(threshold) << (bits - 8));
        }
        // The fourth byte of BGRx and its kin may hold anything.
        let is_padded = info.is_rgb() && info.pixel_stride()[0] == 4;
        let is_padding = |byte: usize| is_padded && !info.poffset().contains(&(byte as u32 % 4));
        Self::Bytes(std::array::from_fn(|byte| {
            if is_padding(byte) { u8::MAX } else { threshold }
        }))
    }

    #[inline]
    fn accepts(&self, old: &[u8], new: &[u8]) -> bool {
        match self {
            Self::Bytes(limits) => {
                let ((old, old_rest), (new, new_rest)) =
                    (old.as_chunks::<LANES>(), new.as_chunks::<LANES>());
                old.iter()
                    .zip(new)
                    .all(|(old, new)| within(old, new, limits))
                    && within(old_rest, new_rest, limits)
            }
            Self::Words(limit) => {
                let samples = old.as_chunks().0.iter().zip(new.as_chunks().0);
                samples.fold(true, |all, (&old, &new)| {
                    all & (u16::from_le_bytes(old).abs_diff(u16::from_le_bytes(new)) <= *limit)
                })
            }
        }
    }
}

/// Has no early exit, so that it compiles to a few vector instructions.
#[inline]
fn within(old: &[u8], new: &[u8], limits: &[u8; LANES]) -> bool {
    let excess = old.iter().zip(new).zip(limits);
    excess.fold(0, |any, ((old, new), limit)| {
        any | old.abs_diff(*new).saturating_sub(*limit)
    }) == 0
}

#[cfg(test)]
mod tests {
    use gst_hw_meta::mb_info::{Area, Rect};

    use super::*;
    use crate::{FORMATS, OwnedPicture};

    /// Adds `step` 8-bit codes to one component of one pixel of a black picture.
    fn dot(format: VideoFormat, grid: Grid, component: usize, at: Rect, step: u8) -> OwnedPicture {
        let info = VideoFormatInfo::from_format(format);
        let (x, y) = (at.x as usize, at.y as usize);
        let mut picture = OwnedPicture::new(format, grid.width(), grid.height());
        let line = Area {
            x: 0..grid.width() as usize,
            y: y..y + 1,
        };
        let (row, _) = picture
            .area_mut(&line)
            .nth(info.plane()[component] as usize)
            .unwrap();
        let byte = (x >> info.w_sub()[component]) * info.pixel_stride()[component] as usize
            + if info.is_le() {
                0
            } else {
                info.poffset()[component] as usize
            };
        let bits = info.depth()[component] + info.shift()[component];
        let sample = (u16::from(step) << (bits - 8)).to_le_bytes();
        let length = bits.div_ceil(8) as usize;
        row[byte..][..length].copy_from_slice(&sample[..length]);
        picture
    }

    #[test]
    fn one_sample_past_the_threshold_changes_exactly_its_block() {
        gst::init().unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        for format in FORMATS.into_iter().cycle().take(2000) {
            let grid = Grid::macroblocks(rng.u32(1..70), rng.u32(1..40)).unwrap();
            let (x, y) = (
                rng.u32(..grid.width()) as i32,
                rng.u32(..grid.height()) as i32,
            );
            let at = Rect {
                x,
                y,
                width: 1,
                height: 1,
            };
            let components = VideoFormatInfo::from_format(format).n_components();
            let component = rng.usize(..components as usize);
            let threshold = rng.u8(..3);

            let mut old = OwnedPicture::new(format, grid.width(), grid.height());
            let compare = |old: &OwnedPicture, new: &OwnedPicture, threshold| {
                unchanged_blocks(&old.picture(), &new.picture(), grid, threshold)
            };
            let faint = dot(format, grid, component, at, threshold);
            assert!(
                compare(&old, &faint, threshold).is_full(),
                "{format} {at:?}"
            );

            let new = dot(format, grid, component, at, threshold + 1);
            let unchanged = compare(&old, &new, threshold);
            assert_eq!(unchanged, BlockMap::outside(grid, [at]), "{format} {at:?}");

            old.update(&new.picture(), &unchanged);
            assert!(compare(&old, &new, 0).is_full(), "{format} {at:?}");
        }
    }

    #[test]
    fn the_padding_byte_of_bgrx_is_not_compared() {
        gst::init().unwrap();
        let grid = Grid::macroblocks(16, 16).unwrap();
        let [old, mut new] = [(); 2].map(|()| OwnedPicture::new(VideoFormat::Bgrx, 16, 16));
        new.area_mut(&grid.area(0..1, 0)).next().unwrap().0[7] = 255;
        assert!(unchanged_blocks(&old.picture(), &new.picture(), grid, 0).is_full());
    }
}
