//! Decides when a still picture is sharp enough to stop encoding it.
//!
//! After motion, rate control has left the picture soft. Further frames of it sharpen it for as
//! long as the quantiser keeps reaching new lows.

use gst_hw_meta::mb_info::BlockMap;

/// A change to at most this share of the blocks, such as a typed letter, is small.
const SMALL_CHANGE: f32 = 0.02;

/// From here down no loss can be seen, even in text. The frames that go out anyway do the rest.
const CLEAR_QUANTIZER: u8 = 10;

/// The frames in a row that may pass without a new low. The quantiser falls in fits and starts.
const PATIENCE: u8 = 12;

/// What a frame costs in patience if x264 found under a bit a block to add at the best quantiser.
const EMPTY_FRAME: u8 = 4;

/// How far a small change's quantiser may be above the best without a visible blur.
const SLACK: u8 = 3;

/// How much of the picture a frame codes afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    Small,
    Large,
}

impl Change {
    pub fn of(unchanged: &BlockMap) -> Self {
        let blocks = unchanged.grid().blocks();
        match blocks - unchanged.count() {
            0 => Self::None,
            changed if changed as f32 <= SMALL_CHANGE * blocks as f32 => Self::Small,
            _ => Self::Large,
        }
    }
}

pub struct Sharpness {
    blocks: usize,
    /// The lowest quantiser since the picture was last blurred.
    best: u8,
    patience: u8,
}

impl Sharpness {
    pub fn new(blocks: usize) -> Self {
        Self {
            blocks,
            best: u8::MAX,
            patience: PATIENCE,
        }
    }

    pub fn is_sharp(&self) -> bool {
        self.patience == 0
    }

    /// Takes note of an encoded frame. A keyframe counts as a large change.
    pub fn observe(&mut self, change: Change, quantizer: u8, bytes: usize) {
        let is_soft = quantizer > self.best.max(CLEAR_QUANTIZER).saturating_add(SLACK);
        let has_blurred = match change {
            Change::None => false,
            Change::Small => self.is_sharp() && is_soft,
            // Whatever its quantiser, x264 may have raised it row by row.
            Change::Large => true,
        };
        if quantizer <= CLEAR_QUANTIZER && !has_blurred {
            (self.best, self.patience) = (quantizer, 0);
        } else if has_blurred || (quantizer < self.best && !self.is_sharp()) {
            (self.best, self.patience) = (quantizer, PATIENCE);
        } else {
            let is_empty = bytes * 8 < self.blocks && quantizer <= self.best;
            self.patience = self
                .patience
                .saturating_sub(if is_empty { EMPTY_FRAME } else { 1 });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settles(frames: impl IntoIterator<Item = (Change, u8, usize)>) -> bool {
        let mut sharpness = Sharpness::new(8000);
        for (change, quantizer, bytes) in frames {
            sharpness.observe(change, quantizer, bytes);
        }
        sharpness.is_sharp()
    }

    const SHARP: [(Change, u8, usize); 4] = [
        (Change::Large, 20, 90_000),
        (Change::None, 20, 90),
        (Change::None, 20, 90),
        (Change::None, 20, 90),
    ];

    #[test]
    fn empty_frames_above_the_best_quantiser_do_not_end_sharpening() {
        let starved = [(Change::None, 30, 90); 6];
        assert!(!settles([SHARP[0]].into_iter().chain(starved)));
    }

    #[test]
    fn a_small_change_needs_no_more_frames_unless_it_is_soft() {
        let typed = |quantizer| SHARP.into_iter().chain([(Change::Small, quantizer, 300)]);
        assert!(settles(typed(21)));
        assert!(!settles(typed(30)));
    }
}
