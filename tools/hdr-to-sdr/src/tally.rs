//! Counts the video on its way in and out. Demuxers and decoders skip damage without a word, so
//! only these counts show that something is missing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use gst::ClockTime;
use gst::prelude::*;

/// How much sooner than its file a video may end without remark.
const SLACK: ClockTime = ClockTime::SECOND;

#[derive(Default)]
pub struct Tally {
    /// Coded pictures that have a time of their own at which they are to be shown.
    pictures: AtomicU64,
    /// Whether a frame may take two pictures: two fields, or a hidden one and a shown one.
    has_pairs: AtomicBool,
    frames: AtomicU64,
    end: AtomicU64,
}

impl Tally {
    pub fn count_pictures(self: Arc<Self>, coded: &gst::Pad, caps: &gst::Caps) {
        let has_pairs = caps.iter().any(|fields| {
            matches!(
                fields.name().as_str(),
                "video/x-vp8" | "video/x-vp9" | "video/x-av1"
            ) || fields
                .get("interlace-mode")
                .is_ok_and(|mode: &str| mode != "progressive")
        });
        self.has_pairs.store(has_pairs, Relaxed);

        let last = AtomicU64::new(u64::MAX);
        coded.add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
            let time = info.buffer().and_then(|packet| packet.pts());
            let segment = pad.sticky_event::<gst::event::Segment>(0);
            let shown = segment.and_then(|event| {
                event
                    .segment()
                    .downcast_ref::<ClockTime>()?
                    .to_running_time(time)
            });
            if let Some(shown) = shown.map(ClockTime::nseconds)
                && last.swap(shown, Relaxed) != shown
            {
                self.pictures.fetch_add(1, Relaxed);
            }
            gst::PadProbeReturn::Ok
        });
    }

    /// Takes the time at which a decoded frame ends. Returns the number of frames before it.
    pub fn count_frame(&self, end: ClockTime) -> u64 {
        self.end.store(end.nseconds(), Relaxed);
        self.frames.fetch_add(1, Relaxed)
    }

    pub fn frames(&self) -> u64 {
        self.frames.load(Relaxed)
    }

    pub fn end(&self) -> ClockTime {
        ClockTime::from_nseconds(self.end.load(Relaxed))
    }

    /// What is missing from a finished video whose file claims this `length`.
    pub fn losses(&self, length: Option<ClockTime>) -> Option<String> {
        let (pictures, frames, end) = (self.pictures.load(Relaxed), self.frames(), self.end());
        // An edit list may cut through a picture at either end.
        let explained = 2 + frames * if self.has_pairs.load(Relaxed) { 2 } else { 1 };
        if pictures > explained {
            let lost = pictures - frames;
            return Some(format!(
                "{lost} of {pictures} frames cannot be decoded and are missing"
            ));
        }
        // A stream without times has only a guess at its length.
        let length = length.filter(|&length| pictures > 0 && end + SLACK + length / 50 < length)?;
        Some(format!(
            "the video ends at {end:.1}, but the file says that it lasts {length:.1}"
        ))
    }
}
