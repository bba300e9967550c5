//! Copies between host memories, on several threads: one core moves a fraction of what the bus can.

use rayon::prelude::*;

use crate::memory::Plane;

/// Planes are cut into pieces of about this size, to be dealt out evenly.
const PIECE: usize = 256 << 10;
/// For a smaller frame, waking other threads costs more than it saves.
const MIN_SHARED: usize = 2 << 20;

/// More threads than this mostly wait for the memory.
const THREADS: usize = 8;

/// Some rows of one plane.
struct Piece<'a> {
    source: &'a [u8],
    target: &'a mut [u8],
    from: &'a Plane,
    to: &'a Plane,
}

impl Piece<'_> {
    fn copy(&mut self) {
        if self.from.stride == self.to.stride {
            return self.target.copy_from_slice(self.source);
        }
        let width = self.from.extent.row_bytes;
        let targets = self.target.chunks_mut(self.to.stride);
        for (source, target) in self.source.chunks(self.from.stride).zip(targets) {
            target[..width].copy_from_slice(&source[..width]);
        }
    }
}

/// Copies the planes of `source` into those of `target`, which have the same extents and lie in
/// their order.
pub fn copy_planes(source: &[u8], from: &[Plane], mut target: &mut [u8], to: &[Plane]) {
    let mut pieces = Vec::new();
    for (from, to) in from.iter().zip(to).rev() {
        let (before, plane) = target.split_at_mut(to.offset);
        target = before;
        let rows = PIECE.div_ceil(to.stride);
        let sources = source[from.offset..from.end()].chunks(rows * from.stride);
        let targets = plane[..to.extent.span(to.stride)].chunks_mut(rows * to.stride);
        pieces.extend(sources.zip(targets).map(|(source, target)| Piece {
            source,
            target,
            from,
            to,
        }));
    }
    let copy_all = |pieces: &mut [Piece]| pieces.iter_mut().for_each(Piece::copy);
    if source.len() < MIN_SHARED {
        copy_all(&mut pieces);
    } else {
        let share = pieces.len().div_ceil(THREADS);
        pieces.par_chunks_mut(share).for_each(copy_all);
    }
}
