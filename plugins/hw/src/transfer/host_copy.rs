//! Copies between host memories, on several threads: one core moves a quarter of what the bus can.

use rayon::prelude::*;

use crate::memory::Plane;

/// Below this, waking another thread costs more than it saves.
const MIN_SHARE: usize = 2 << 20;
/// More threads than this only compete for the memory.
const MAX_SHARES: usize = 6;

/// Copies the planes of `source` into those of `target`, which have the same extents.
pub fn copy_planes(source: &[u8], from: &[Plane], target: &mut [u8], to: &[Plane]) {
    for (from, to) in from.iter().zip(to) {
        let source = &source[from.offset..from.end()];
        let target = &mut target[to.offset..to.end()];
        let shares = (source.len() / MIN_SHARE).clamp(1, MAX_SHARES);
        let rows = from.extent.rows.div_ceil(shares);
        let copy = |(source, target): (&[u8], &mut [u8])| {
            if from.stride == to.stride {
                return target.copy_from_slice(source);
            }
            let width = from.extent.row_bytes;
            for (source, target) in source.chunks(from.stride).zip(target.chunks_mut(to.stride)) {
                target[..width].copy_from_slice(&source[..width]);
            }
        };
        match shares {
            1 => copy((source, target)),
            _ => source
                .par_chunks(rows * from.stride)
                .zip(target.par_chunks_mut(rows * to.stride))
                .for_each(copy),
        }
    }
}
