//! Decoders that no stream is using, kept for the next.
//!
//! Making one takes 40 to 70 ms, during which the driver makes no other. That is longer than most
//! short jobs take.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::format::Geometry;
use super::hardware::Decoder;
use crate::budget::SESSIONS_PER_ENGINE;

/// One that has been idle for this long is freed when another comes back.
const LIFETIME: Duration = Duration::from_secs(60);

/// Oldest first. Freeing one is slow, so that happens outside the lock.
pub struct IdleDecoders<D>(Mutex<Vec<(D, Instant)>>);

impl<D> Default for IdleDecoders<D> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<D: Decoder> IdleDecoders<D> {
    /// The smallest that serves `wanted`, and one that has its size already before any other.
    pub fn take(&self, wanted: &Geometry) -> Option<D> {
        let mut idle = self.0.lock();
        let geometries = idle
            .iter()
            .map(|(decoder, _)| decoder.geometry())
            .enumerate();
        let fitting = geometries.rev().filter(|(_, own)| own.serves(wanted));
        let (index, _) = fitting.min_by_key(|(_, own)| (own.size != wanted.size, own.bytes()))?;
        Some(idle.remove(index).0)
    }

    /// Takes out one that is too small for `wanted`, and gives the geometry that serves both. Files
    /// of mixed sizes thus soon find only decoders that fit.
    pub fn outgrow(&self, wanted: &Geometry) -> Option<Geometry> {
        let mut idle = self.0.lock();
        let cover = |(index, (decoder, _)): (usize, &(D, _))| {
            Some((index, wanted.covering(decoder.geometry())?))
        };
        let (index, geometry) = idle.iter().enumerate().find_map(cover)?;
        let _outgrown = idle.remove(index);
        drop(idle);
        Some(geometry)
    }

    /// Keeps `decoder`, and frees the oldest until there are few enough, within `max_bytes`.
    pub fn put(&self, decoder: D, max_bytes: u64) {
        let max_count = (decoder.geometry().support.engines + 1) * SESSIONS_PER_ENGINE;
        let mut idle = self.0.lock();
        idle.push((decoder, Instant::now()));
        let (mut bytes, mut kept) = (0, 0);
        for (decoder, since) in idle.iter().rev().take(max_count) {
            bytes += decoder.geometry().bytes();
            if bytes > max_bytes || since.elapsed() > LIFETIME {
                break;
            }
            kept += 1;
        }
        let excess = idle.len() - kept;
        let _freed: Vec<_> = idle.drain(..excess).collect();
        drop(idle);
    }

    /// Frees them all. Returns whether there were any.
    pub fn clear(&self) -> bool {
        let freed = std::mem::take(&mut *self.0.lock());
        !freed.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use gst_hw_bitstream::units::Codec;
    use gst_hw_device::error::Result;

    use super::*;
    use crate::nvcuvid::{Refusal, Support, sys};
    use crate::requirements::Chroma;

    impl Decoder for Geometry {
        fn geometry(&self) -> &Geometry {
            self
        }

        fn resize(&mut self, _: (u32, u32)) -> Result<()> {
            unreachable!("the store only keeps them")
        }

        fn decode(&mut self, _: &mut sys::CUVIDPICPARAMS) -> Result<(), Refusal> {
            unreachable!("the store only keeps them")
        }
    }

    fn geometry(codec: Codec, size: (u32, u32), surfaces: u32) -> Geometry {
        gst::init().unwrap();
        Geometry {
            codec,
            chroma: Chroma::Yuv420,
            depth: 8,
            support: Support {
                pixels: gst_video::VideoFormat::Nv12,
                engines: 2,
                max_macroblocks: 256 * 144,
            },
            size,
            largest: size,
            surfaces,
        }
    }

    fn h264(width: u32, height: u32) -> Geometry {
        geometry(Codec::H264, (width, height), 8)
    }

    fn holding(decoders: &[Geometry], max_bytes: u64) -> IdleDecoders<Geometry> {
        let idle = IdleDecoders::default();
        decoders.iter().for_each(|&one| idle.put(one, max_bytes));
        idle
    }

    #[test]
    fn the_smallest_decoder_that_serves_is_taken() {
        let others = [
            geometry(Codec::H265, (1280, 720), 8),
            geometry(Codec::H264, (1280, 720), 7),
        ];
        let idle = holding(
            &[
                h264(1920, 1088),
                h264(3840, 2160),
                h264(640, 368),
                others[0],
                others[1],
            ],
            u64::MAX,
        );
        let taken = [(); 3].map(|()| idle.take(&h264(1280, 720)));
        assert_eq!(
            taken,
            [Some(h264(1920, 1088)), Some(h264(3840, 2160)), None]
        );
    }

    #[test]
    fn a_new_decoder_also_serves_the_one_that_it_replaces_if_the_gpu_allows() {
        let idle = holding(&[h264(1920, 1088)], u64::MAX);
        let both = idle.outgrow(&h264(1088, 1920)).unwrap();
        assert_eq!((both.size, both.largest), ((1088, 1920), (1920, 1920)));
        assert!(!idle.clear());
        assert_eq!(
            holding(&[h264(3840, 2160)], u64::MAX).outgrow(&h264(2160, 3840)),
            None
        );
    }

    #[test]
    fn the_count_and_the_memory_are_bounded() {
        let one = h264(1920, 1088);
        for (max_bytes, kept) in [(u64::MAX, 6), (3 * one.bytes(), 3), (one.bytes() - 1, 0)] {
            let idle = holding(&[one; 20], max_bytes);
            assert_eq!(std::iter::from_fn(|| idle.take(&one)).count(), kept);
        }
    }
}
