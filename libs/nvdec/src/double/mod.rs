//! A GPU for the streams in `streams`. It panics on a picture whose references or parameter set
//! its session lacks, and fills each frame with its number.

pub mod streams;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use gst_video::{VideoBufferFlags, VideoFormat};

use self::streams::{REORDER, Slice, parameter_set};
use crate::budget::{Budget, Capacity};
use crate::requirements::Requirements;
use crate::session::{
    DecodedFrame, Format, FrameId, Gpu, Integrity, Outcome, References, Session, SessionFactory,
};
use gst_hw_bitstream::units::Unit;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::{Layout, Pool, Residence, Stats};
use gst_hw_device::transfer::Frame;

const FORMAT: Format = Format {
    pixels: VideoFormat::Nv12,
    width: 64,
    height: 2,
    interlaced: false,
    pixel_aspect: None,
    frame_rate: None,
};
pub const FRAME_BYTES: u64 = 64 * 3;
/// Pictures that a session keeps until it is asked for them.
pub const PIPELINE: usize = 2;

#[derive(Clone, Default)]
pub struct Double {
    /// Each picture takes up to this long.
    pub slowness: Duration,
    /// Memory runs out for any session beyond these.
    pub session_limit: Option<usize>,
    /// Memory runs out at this picture.
    pub fatal_picture: Option<u32>,
    pub open_sessions: Arc<AtomicUsize>,
}

impl Gpu for Double {
    fn check(&self, _: &Requirements) -> Result<()> {
        Ok(())
    }

    fn engines(&self) -> Result<usize> {
        Ok(1)
    }

    fn budget(&self) -> Result<Arc<Budget>> {
        Ok(Arc::default())
    }

    fn session_factory(
        &self,
        _: &Requirements,
        _live: bool,
        _: Arc<Stats>,
    ) -> Result<Box<dyn SessionFactory>> {
        Ok(Box::new(self.clone()))
    }
}

impl SessionFactory for Double {
    fn open(&self) -> Result<Box<dyn Session>> {
        if Some(self.open_sessions.load(SeqCst)) == self.session_limit {
            return Err(Error::OutOfMemory { call: "opening" });
        }
        self.open_sessions.fetch_add(1, SeqCst);
        Ok(Box::new(Decoder {
            gpu: self.clone(),
            pool: Pool::new(Residence::Heap),
            decoded: HashSet::new(),
            waiting: Vec::new(),
            ready: VecDeque::new(),
        }))
    }

    fn capacity(&self) -> Option<Capacity> {
        Some(Capacity {
            engines: 7,
            free_bytes: 4000 * FRAME_BYTES,
            session_bytes: 10 * FRAME_BYTES,
            frame_bytes: FRAME_BYTES,
        })
    }

    fn trim(&self) {}
}

struct Decoder {
    gpu: Double,
    pool: Arc<Pool>,
    decoded: HashSet<u32>,
    waiting: Vec<(u32, Option<FrameId>)>,
    ready: VecDeque<(u32, Option<FrameId>)>,
}

impl Decoder {
    fn display_all_but(&mut self, left: usize) {
        self.waiting.sort_unstable();
        let shown = self.waiting.len().saturating_sub(left);
        self.ready.extend(self.waiting.drain(..shown));
    }

    fn picture(&self, number: u32) -> Result<DecodedFrame> {
        let layout = Layout::aligned(FORMAT.pixels, FORMAT.width, FORMAT.height)?;
        let block = self.pool.take(layout.size())?;
        // SAFETY: the block is new, page-aligned host memory of more than four bytes.
        unsafe { block.host().unwrap().cast::<u32>().write(number) };
        Ok(DecodedFrame {
            frame: Frame::new(block, None, layout).unwrap(),
            fields: VideoBufferFlags::empty(),
            format: FORMAT,
            integrity: Integrity::Sound,
            paired: false,
            delay: REORDER,
        })
    }
}

impl Session for Decoder {
    fn decode(
        &mut self,
        unit: &Unit,
        frame: Option<FrameId>,
        out: &mut Vec<Outcome>,
    ) -> Result<References> {
        let slice = Slice::read(&unit.data);
        if Some(slice.number) == self.gpu.fatal_picture {
            return Err(Error::OutOfMemory { call: "decoding" });
        }
        let known = parameter_set(&unit.data).or(parameter_set(&unit.headers_before));
        assert!(
            known.is_none_or(|known| known == slice.parameter_set),
            "picture {}",
            slice.number
        );
        assert!(
            slice.references.iter().all(|n| self.decoded.contains(n)),
            "picture {}",
            slice.number
        );
        assert!(
            self.decoded.insert(slice.number),
            "picture {} came twice",
            slice.number
        );
        if !self.gpu.slowness.is_zero() {
            std::thread::sleep(self.gpu.slowness.mul_f32(fastrand::f32()));
        }
        self.waiting.push((slice.number, frame));
        self.display_all_but(REORDER);
        while self.ready.len() > PIPELINE {
            self.collect(out)?;
        }
        Ok(References::Intact)
    }

    fn collect(&mut self, out: &mut Vec<Outcome>) -> Result<bool> {
        let next = self.ready.pop_front();
        if let Some((number, Some(frame))) = next {
            out.push(Outcome::Frame(frame, self.picture(number)?));
        }
        Ok(next.is_some())
    }

    fn finish(&mut self, out: &mut Vec<Outcome>) -> Result<()> {
        self.display_all_but(0);
        while self.collect(out)? {}
        self.abandon();
        Ok(())
    }

    fn abandon(&mut self) {
        self.decoded.clear();
        self.waiting.clear();
        self.ready.clear();
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        self.gpu.open_sessions.fetch_sub(1, SeqCst);
    }
}
