//! Copies between host memories, on several threads: one core moves a fraction of what the bus can.

use parking_lot::Mutex;

use crate::memory::Plane;

/// Planes are cut into pieces of about this size, which threads take as they become free.
const PIECE: usize = 256 << 10;
/// A thread is worth waking for this many pieces.
const PIECES_PER_THREAD: usize = 3;
/// More threads than this only wait for the memory or the bus.
const MAX_THREADS: usize = 9;

/// Who reads a copy next.
#[derive(Clone, Copy)]
pub enum Reader {
    Cpu,
    Device,
}

/// Some rows of one plane.
struct Piece<'a> {
    source: &'a [u8],
    target: &'a mut [u8],
    from: &'a Plane,
    to: &'a Plane,
}

impl Piece<'_> {
    fn copy(self, reader: Reader) {
        let (width, from_stride, to_stride) = match self.from.stride == self.to.stride {
            true => (self.source.len(), usize::MAX, usize::MAX),
            false => (self.from.extent.row_bytes, self.from.stride, self.to.stride),
        };
        let rows = (self.source.chunks(from_stride)).zip(self.target.chunks_mut(to_stride));
        let rows = rows.map(|(source, target)| (&source[..width], &mut target[..width]));
        match reader {
            #[cfg(target_arch = "x86_64")]
            Reader::Device => copy_past_caches(rows),
            _ => rows.for_each(|(source, target)| target.copy_from_slice(source)),
        }
    }
}

/// Copies the planes of `source` into those of `target`, which have the same extents and lie in
/// their order.
pub fn copy_planes(
    (source, from): (&[u8], &[Plane]),
    (mut target, to): (&mut [u8], &[Plane]),
    reader: Reader,
) {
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

    let threads = pieces.len() / PIECES_PER_THREAD;
    let pieces = Mutex::new(pieces);
    let next = || pieces.lock().pop();
    let work = || std::iter::from_fn(next).for_each(|piece| piece.copy(reader));
    if threads < 2 {
        return work();
    }
    let helpers = threads.min(MAX_THREADS).min(rayon::current_num_threads()) - 1;
    rayon::in_place_scope(|scope| work_with(helpers, &work, scope));
}

/// Runs `work` here and on `helpers` more threads. Waking a thread takes as long as copying a
/// piece, so each wakes only two others before it starts.
fn work_with<'a>(helpers: usize, work: &'a (impl Fn() + Sync), scope: &rayon::Scope<'a>) {
    for branch in [helpers.div_ceil(2), helpers / 2] {
        if branch > 0 {
            scope.spawn(move |scope| work_with(branch - 1, work, scope));
        }
    }
    work();
}

/// An ordinary store must first take its cache line from the core that filled the same buffer a
/// few frames ago, which doubles the time of a 1080p frame.
#[cfg(target_arch = "x86_64")]
fn copy_past_caches<'a>(rows: impl Iterator<Item = (&'a [u8], &'a mut [u8])>) {
    use std::arch::x86_64::{__m128i, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm_stream_si128};

    use bytemuck::{Pod, Zeroable};

    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C, align(64))]
    struct Line([__m128i; 4]);
    /// The processor's own prefetching stops at the end of each page.
    const AHEAD: usize = 4096;

    for (source, target) in rows {
        let (head, lines, tail) = bytemuck::pod_align_to_mut::<u8, Line>(target);
        let (source_head, source) = source.split_at(head.len());
        let (source_lines, source_tail) = source.split_at(size_of_val(lines));
        head.copy_from_slice(source_head);
        tail.copy_from_slice(source_tail);
        for (line, bytes) in lines.iter_mut().zip(source_lines.as_chunks::<64>().0) {
            let vectors: [__m128i; 4] = bytemuck::cast(*bytes);
            // SAFETY: a prefetch never faults. The stores are aligned, and nothing touches their
            // memory before the fence below.
            unsafe {
                _mm_prefetch::<_MM_HINT_T1>(bytes.as_ptr().wrapping_add(AHEAD).cast());
                for (slot, vector) in line.0.iter_mut().zip(vectors) {
                    _mm_stream_si128(slot, vector);
                }
            }
        }
    }
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _mm_sfence() };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Extent;

    #[test]
    fn every_row_arrives_and_nothing_around_the_planes_is_touched() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..200 {
            let most_rows = if round % 10 == 0 { 2000 } else { 5 };
            let extents = [(); 2].map(|()| Extent {
                row_bytes: rng.usize(1..3000),
                rows: rng.usize(1..most_rows),
            });
            let [from, to] = [(); 2].map(|()| {
                let mut end = 0;
                extents.map(|extent| {
                    let plane = Plane {
                        offset: end + rng.usize(..100),
                        stride: extent.row_bytes + 5 * rng.usize(..2),
                        extent,
                    };
                    end = plane.end();
                    plane
                })
            });
            let (mut source, mut target) = (vec![0; from[1].end()], vec![0; to[1].end() + 64]);
            rng.fill(&mut source);
            let reader = [Reader::Cpu, Reader::Device][rng.usize(..2)];
            copy_planes((&source, &from), (&mut target, &to), reader);

            for (from, to) in from.iter().zip(&to) {
                for row in 0..from.extent.rows {
                    let bytes = |plane: &Plane| {
                        let start = plane.offset + row * plane.stride;
                        start..start + plane.extent.row_bytes
                    };
                    assert!(target[bytes(to)] == source[bytes(from)], "round {round}");
                }
                target[to.offset..to.end()].fill(0);
            }
            assert!(target.iter().all(|&byte| byte == 0), "round {round}");
        }
    }
}
