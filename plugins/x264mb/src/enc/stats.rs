//! The counts behind the `stats` property.

use std::sync::atomic::{AtomicU64, Ordering};

use gst::prelude::*;

use super::coder::{Coded, Origin};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub struct Stats {
    /// Frames that reached the encoder, the repeated ones included.
    pub frames: Counter,
    /// Frames that stood in for a silent source, or for a gap.
    pub repeated_frames: Counter,
    /// Frames whose pixels were compared, for want of a meta to believe.
    pub compared_frames: Counter,
    /// Frames that were sent. x264 encoded those that the next three do not count.
    pub encoded_frames: Counter,
    pub still_frames: Counter,
    pub patched_frames: Counter,
    pub replayed_frames: Counter,
    /// Frames that were left out.
    pub idle_frames: Counter,
    pub hinted_blocks: Counter,
    pub skipped_blocks: Counter,
    /// Metas that `mb-info=trust` could not use.
    pub ignored_metas: Counter,
}

impl Stats {
    /// Counts a frame that is sent.
    pub fn count(&self, coded: &Coded) {
        self.encoded_frames.add(1);
        match coded.origin {
            Origin::X264 => {}
            Origin::Still => self.still_frames.add(1),
            Origin::Patch => self.patched_frames.add(1),
            Origin::Replay => self.replayed_frames.add(1),
        }
        if let Some(feedback) = &coded.feedback {
            self.hinted_blocks.add(feedback.hinted.count());
            self.skipped_blocks.add(feedback.skipped.count());
        }
    }

    pub fn reset(&self) {
        for (_, counter) in self.counters() {
            counter.0.store(0, Ordering::Relaxed);
        }
    }

    pub fn to_structure(&self) -> gst::Structure {
        let fields = self
            .counters()
            .map(|(name, count)| (name, count.0.load(Ordering::Relaxed).to_send_value()));
        gst::Structure::from_iter("application/x-x264mbenc-stats", fields)
    }

    fn counters(&self) -> [(&'static str, &Counter); 11] {
        [
            ("frames", &self.frames),
            ("repeated-frames", &self.repeated_frames),
            ("compared-frames", &self.compared_frames),
            ("encoded-frames", &self.encoded_frames),
            ("still-frames", &self.still_frames),
            ("patched-frames", &self.patched_frames),
            ("replayed-frames", &self.replayed_frames),
            ("idle-frames", &self.idle_frames),
            ("hinted-blocks", &self.hinted_blocks),
            ("skipped-blocks", &self.skipped_blocks),
            ("ignored-metas", &self.ignored_metas),
        ]
    }
}
