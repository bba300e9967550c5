//! The fields that each buffer holds, and which of them become frames.

use gst::ClockTime;
use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{
    VideoBufferFlags as Flags, VideoCaptionMeta, VideoFieldOrder, VideoInfo, VideoInterlaceMode,
};

use super::{Fields, Mode};

/// One field of a buffer.
pub struct Part {
    pub is_bottom: bool,
    /// The header of its frame, if it is to become one.
    pub header: Option<gst::Buffer>,
}

/// How a stream's buffers are to be read.
#[derive(Clone)]
pub struct Cadence {
    pub input: VideoInfo,
    pub mode: Mode,
    pub fields: Fields,
    /// Whether the output caps have room for a frame for each field.
    is_doubled: bool,
}

impl Cadence {
    pub fn new(input: VideoInfo, output: &VideoInfo, mode: Mode, fields: Fields) -> Self {
        Self {
            is_doubled: output.fps() != input.fps() || input.fps().numer() == 0,
            input,
            mode,
            fields,
        }
    }

    fn shows_all(&self) -> bool {
        self.fields == Fields::All || (self.fields == Fields::Auto && self.is_doubled)
    }

    pub fn has_single_fields(&self) -> bool {
        self.input.interlace_mode() == VideoInterlaceMode::Alternate
    }

    /// Whether any frame is deinterlaced. Each plane needs a row of each field.
    pub fn is_active(&self) -> bool {
        let is_marked = self.input.is_interlaced() || self.mode == Mode::Interlaced;
        let has_rows = (0..self.input.n_components()).all(|c| self.input.comp_height(c as u8) > 1);
        is_marked && self.mode != Mode::Disabled && (has_rows || self.has_single_fields())
    }

    pub fn frame_duration(&self) -> Option<ClockTime> {
        let (frames, seconds) = self.input.fps().into();
        let frames = u64::try_from(frames).ok().filter(|&frames| frames > 0)?;
        ClockTime::SECOND.mul_div_round(seconds as u64, frames)
    }

    /// The fields of a buffer in the order of time, or `None` for a progressive frame.
    pub fn parts(&self, header: &gst::Buffer) -> Option<Vec<Part>> {
        let (flags, interlacing) = (header.video_flags(), self.input.interlace_mode());
        let is_marked = match interlacing {
            VideoInterlaceMode::Mixed => flags.contains(Flags::INTERLACED),
            _ => self.input.is_interlaced(),
        };
        if !self.is_active() || !(is_marked || self.mode == Mode::Interlaced) {
            return None;
        }
        let starts_at_top = flags.contains(Flags::TFF)
            || !is_marked
            || (!self.has_single_fields()
                && self.input.field_order() == VideoFieldOrder::TopFieldFirst);
        let count = match () {
            _ if self.has_single_fields() || flags.contains(Flags::ONEFIELD) => 1,
            _ if flags.contains(Flags::RFF) => 3,
            _ => 2,
        };
        let usual = self.frame_duration().map(|frame| frame * count / 2);
        let (start, duration) = (header.pts(), header.duration().or(usual));
        let time_of = |n: u64| {
            if n == 0 {
                start
            } else {
                start.opt_add(duration.map(|all| all * n / count))
            }
        };

        let part = |n: u64| {
            let is_bottom = starts_at_top == (n % 2 == 1);
            let header = match () {
                _ if self.shows_all() => {
                    let length = duration.map(|all| all * (n + 1) / count - all * n / count);
                    Some(stamped(header, time_of(n), length, n == 0))
                }
                _ if !self.is_the_frames_field(n, count, is_bottom) => None,
                _ if self.has_single_fields() => {
                    Some(stamped(header, start, duration.map(|own| own * 2), true))
                }
                _ => Some(stamped(header, start, duration, true)),
            };
            Part { is_bottom, header }
        };
        Some((0..count).map(part).collect())
    }

    /// Whether field `n` of a buffer's `count` stands for its frame, where only one is shown.
    fn is_the_frames_field(&self, n: u64, count: u64, is_bottom: bool) -> bool {
        let is_wanted = is_bottom == (self.fields == Fields::Bottom);
        match self.fields {
            _ if self.has_single_fields() => is_wanted,
            Fields::Top | Fields::Bottom if count > 1 => is_wanted && n < 2,
            _ => n == 0,
        }
    }
}

/// The header of a progressive frame. What must come only once goes with the buffer's first frame.
fn stamped(
    input: &gst::Buffer,
    start: Option<ClockTime>,
    duration: Option<ClockTime>,
    is_first: bool,
) -> gst::Buffer {
    let mut header = input.copy();
    let own = header.make_mut();
    own.set_pts(start);
    own.set_dts(None);
    own.set_duration(duration);
    own.unset_video_flags(Flags::INTERLACED | Flags::TFF | Flags::RFF | Flags::ONEFIELD);
    if !is_first {
        own.unset_flags(gst::BufferFlags::DISCONT);
        while let Some(captions) = own.meta_mut::<VideoCaptionMeta>()
            && captions.remove().is_ok()
        {}
    }
    header
}
