//! What the engines' threads ask of a decoder, and what comes back.

use std::sync::Arc;

use super::budget::Budget;
use super::caps::Needs;
use super::scheduler::Weight;
use gst_hw_bitstream::units::{Malformed, Unit};
use gst_hw_device::error::Result;
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer::Frame;

/// The base class's number for an input buffer.
pub type FrameId = u32;

/// One input buffer on its way to an engine.
#[derive(Debug)]
pub enum Packet {
    Shown(FrameId, Arc<Unit>),
    /// Decoded only for others to refer to, as another piece shows it.
    Hidden(Arc<Unit>),
    /// Not decoded. It still takes its turn, so that the events it carries keep their place.
    Skipped(FrameId),
    Malformed(FrameId, Malformed),
}

impl Weight for Packet {
    fn bytes(&self) -> u64 {
        match self {
            Self::Shown(_, unit) | Self::Hidden(unit) => unit.data.len() as u64,
            Self::Skipped(_) | Self::Malformed(..) => 0,
        }
    }
}

/// What the bitstream says about its pictures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    pub pixels: gst_video::VideoFormat,
    pub width: u32,
    pub height: u32,
    pub interlaced: bool,
    pub pixel_aspect: Option<gst::Fraction>,
    pub frame_rate: Option<gst::Fraction>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Integrity {
    #[default]
    Sound,
    /// The decoder hid an error in this picture.
    Concealed,
    /// It may be predicted from such a picture.
    Tainted,
}

/// A decoded frame, in memory of its own.
pub struct Picture {
    pub frame: Frame,
    pub fields: gst_video::VideoBufferFlags,
    pub format: Format,
    pub integrity: Integrity,
    /// Its fields came in two input buffers.
    pub paired: bool,
    /// The most frames that reordering has held back so far.
    pub delay: usize,
}

/// The fate of an input buffer. Each has exactly one.
pub enum Outcome {
    Picture(FrameId, Picture),
    /// It was skipped, or has no frame of its own.
    Nothing(FrameId),
    Damaged(FrameId, Malformed),
}

impl Outcome {
    pub fn frame(&self) -> FrameId {
        let (Self::Picture(frame, _) | Self::Nothing(frame) | Self::Damaged(frame, _)) = self;
        *frame
    }
}

impl Weight for Outcome {
    fn bytes(&self) -> u64 {
        match self {
            Self::Picture(_, picture) => picture.frame.block().size() as u64,
            Self::Nothing(_) | Self::Damaged(..) => 0,
        }
    }
}

/// Whether a session can go on with the next unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Track {
    Kept,
    /// A picture that others need is missing.
    Lost,
}

/// One decoder, which runs on one engine. Results are appended to `out`, pictures in the order
/// in which they are shown. An error ends the stream.
pub trait Session {
    /// Starts decoding `unit`. Without a `frame`, its picture is not wanted.
    fn decode(
        &mut self,
        unit: &Unit,
        frame: Option<FrameId>,
        out: &mut Vec<Outcome>,
    ) -> Result<Track>;

    /// Waits for the next picture that needs no more input. Returns whether there was one.
    fn collect(&mut self, out: &mut Vec<Outcome>) -> Result<bool>;

    /// Delivers everything, and forgets the stream so far.
    fn finish(&mut self, out: &mut Vec<Outcome>) -> Result<()>;

    /// Forgets the stream so far, and delivers nothing.
    fn abandon(&mut self);
}

/// What the GPU has to offer this stream, and at what price.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub engines: usize,
    pub free_bytes: u64,
    pub session_bytes: u64,
    pub frame_bytes: u64,
}

/// The source of one stream's sessions.
pub trait Sessions: Send + Sync {
    /// Once the stream's format is known, the session comes with its memory allocated, so that
    /// a shortage shows before any work depends on it.
    fn open(&self) -> Result<Box<dyn Session>>;

    /// Known once a picture has been decoded.
    fn capacity(&self) -> Option<Capacity>;

    /// Says whether downstream takes the frames in system memory.
    fn set_bound_for_host(&self, _for_host: bool) {}

    /// Frees the frames that are kept for reuse.
    fn trim(&self);
}

/// A GPU's video decoding.
pub trait Gpu: Send + Sync {
    /// Fails, with the reason, if it cannot decode such a stream.
    fn check(&self, needs: &Needs) -> Result<()>;

    fn budget(&self) -> Result<Arc<Budget>>;

    /// A `live` stream's sessions hold back no frame that they need not.
    fn sessions(&self, needs: &Needs, live: bool, stats: Arc<Stats>) -> Result<Box<dyn Sessions>>;
}
