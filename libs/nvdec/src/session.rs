//! What the workers ask of a decoder, and what comes back.

use std::sync::Arc;

use crate::budget::{Budget, Capacity};
use crate::requirements::Requirements;
use crate::scheduler::Weight;
use gst_hw_bitstream::units::{Malformed, Unit};
use gst_hw_device::error::Result;
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer::Frame;

/// The element's number for an input buffer.
pub type FrameId = u32;

/// One input buffer on its way to a session.
#[derive(Debug)]
pub struct Packet {
    /// Without one, it is decoded only for others to refer to.
    pub frame: Option<FrameId>,
    pub unit: Result<Arc<Unit>, Malformed>,
}

impl Weight for Packet {
    fn bytes(&self) -> u64 {
        self.unit.as_ref().map_or(0, |unit| unit.data.len() as u64)
    }

    fn frames(&self) -> usize {
        self.frame.is_some().into()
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
pub struct DecodedFrame {
    pub frame: Frame,
    pub fields: gst_video::VideoBufferFlags,
    pub format: Format,
    pub integrity: Integrity,
    /// Its fields came in two input buffers.
    pub paired: bool,
    /// The most frames that reordering has held back so far.
    pub delay: usize,
}

/// What became of a buffer that was to give a frame. Each has exactly one.
pub enum Outcome {
    Frame(FrameId, DecodedFrame),
    /// It turned out to hold no picture, as MPEG-4's "not coded" ones do.
    Empty(FrameId),
    /// It cannot be read.
    Damaged(FrameId, Malformed),
    /// It was not shown, as when pictures that it refers to are missing.
    Lost(FrameId),
}

impl Outcome {
    pub fn frame(&self) -> FrameId {
        let (Self::Frame(frame, _)
        | Self::Empty(frame)
        | Self::Damaged(frame, _)
        | Self::Lost(frame)) = self;
        *frame
    }
}

impl Weight for Outcome {
    fn bytes(&self) -> u64 {
        match self {
            Self::Frame(_, decoded) => decoded.frame.block().size() as u64,
            _ => 0,
        }
    }
}

/// Whether a session has the pictures that the next unit may refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum References {
    Intact,
    Broken,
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
    ) -> Result<References>;

    /// Waits for the next picture that needs no more input. Returns whether there was one.
    fn collect(&mut self, out: &mut Vec<Outcome>) -> Result<bool>;

    /// Delivers everything, and forgets the stream so far.
    fn finish(&mut self, out: &mut Vec<Outcome>) -> Result<()>;

    /// Forgets the stream so far, and delivers nothing.
    fn abandon(&mut self);
}

/// The source of one stream's sessions.
pub trait SessionFactory: Send + Sync {
    /// Once the stream's format is known, the session comes with its memory allocated, so that
    /// a shortage shows before any work depends on it.
    fn open(&self) -> Result<Box<dyn Session>>;

    /// Known once a session has read the stream's headers. It asks the driver, which is slow.
    fn capacity(&self) -> Option<Capacity>;

    /// Says whether downstream takes the frames in system memory.
    fn set_bound_for_host(&self, _for_host: bool) {}

    /// Frees the frames that are kept for reuse.
    fn trim(&self);
}

/// A GPU's video decoding.
pub trait Gpu: Send + Sync {
    /// Fails, with the reason, if it cannot decode such a stream.
    fn check(&self, requirements: &Requirements) -> Result<()>;

    /// Those that decode H.264, which every GPU does.
    fn engines(&self) -> Result<usize>;

    fn budget(&self) -> Result<Arc<Budget>>;

    /// A `live` stream's sessions hold back no frame that they need not.
    fn session_factory(
        &self,
        requirements: &Requirements,
        live: bool,
        stats: Arc<Stats>,
    ) -> Result<Box<dyn SessionFactory>>;
}
