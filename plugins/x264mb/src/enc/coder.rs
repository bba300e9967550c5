//! What the two ways to encode have in common.

use gst_hw_meta::mb_info::{BlockMap, MbFeedback};
use gst_mbinfo_pixels::Picture;

use super::Error;
use super::canvas::Canvas;
use super::timeline::Slot;
use crate::h264::Headers;
use crate::x264::Params;

/// A frame to encode.
pub struct Request<'a> {
    pub slot: Slot,
    pub picture: Picture<'a>,
    /// Holds `picture`, unless the element is plain x264.
    pub canvas: Option<&'a Canvas>,
    /// Flags the blocks that are as in the frame before.
    pub unchanged: &'a BlockMap,
    pub force_keyframe: bool,
    /// For interlaced video whose frames differ: `Some(top_field_first)`.
    pub field_order: Option<bool>,
}

/// What wrote a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    X264,
    /// It repeats the picture before it, and no other picture needs it.
    Still,
    Patch,
    /// x264 wrote it after an earlier keyframe.
    Replay,
}

/// An access unit.
pub struct Coded {
    /// The number of its frame's [`Slot`].
    pub number: u32,
    pub data: Vec<u8>,
    pub origin: Origin,
    pub is_keyframe: bool,
    pub feedback: Option<MbFeedback>,
}

pub trait Coder: Send {
    fn headers(&mut self) -> Result<Headers, Error>;

    /// The most frames by which output follows input.
    fn delay(&self) -> u32 {
        0
    }

    /// The frames by which decoding runs ahead of display.
    fn reordering(&self) -> u64 {
        0
    }

    /// Whether the next frame will be a keyframe without being asked.
    fn is_keyframe_due(&self) -> bool;

    /// Takes the bitrate and the VBV buffer of `params`, from the next frame on.
    fn change_rates(&mut self, params: &Params) -> Result<(), Error>;

    /// Gives a last look at the blocks that the next frame replaces, which are those not flagged.
    fn before_change(&mut self, _canvas: &Canvas, _unchanged: &BlockMap) {}

    /// Takes a frame, and returns the access unit that this completes, if any.
    fn encode(&mut self, request: Request) -> Result<Option<Coded>, Error>;

    /// Returns the access units of all the frames that are still inside.
    fn drain(&mut self) -> Result<Vec<Coded>, Error> {
        Ok(Vec::new())
    }
}
