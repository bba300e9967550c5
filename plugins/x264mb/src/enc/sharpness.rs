//! Decides when a still picture is sharp enough to stop encoding it.
//!
//! After motion, rate control has left the picture soft. Further frames of it sharpen it for as
//! long as they add something, or the quantiser keeps reaching new lows.

use gst_hw_meta::mb_info::BlockMap;

/// A change to at most this share of the blocks, such as a typed letter, is small.
const SMALL_CHANGE: f32 = 0.02;

/// From here down no loss can be seen, even in text. The frames that go out anyway do the rest.
const CLEAR_QUANTIZER: u8 = 5;

/// The most frames that may pass without a new low. Under a tight VBV buffer x264 can work for
/// seconds above its best quantiser, and with filler or intra refresh it never seems to finish.
const PATIENCE: u8 = 120;

/// The frames in a row with next to nothing in them that show x264 to be finished. Well above the
/// best quantiser it is more likely waiting for its VBV buffer to fill.
const EMPTY_FRAMES: u8 = 3;
const EMPTY_SOFT_FRAMES: u8 = 30;

/// About the bytes of a frame's delimiter, or of a slice that skips everything.
const HEADER_BYTES: usize = 16;

/// How far a quantiser may be above the best without a visible blur.
const SLACK: u8 = 3;

/// Above this quantiser text is visibly blurred, and sharpening it takes all the bits there are.
pub const BLURRED_QUANTIZER: u8 = 25;
/// Below it, each frame of sharpening lowers the quantiser by this much.
const STRIDE: u8 = 3;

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

/// How to code a frame for which there are bits to spare.
///
/// x264 codes every block again whenever its quantiser falls, hints or not. Left alone, it falls a
/// little with each frame, and on to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// Get to a clear picture in few frames.
    Sharpen(u8),
    /// Leave a clear picture as it is, but for the blocks that changed.
    Hold,
}

impl Course {
    pub fn quantizer(self) -> u8 {
        match self {
            Self::Sharpen(quantizer) => quantizer,
            // x264 moves a block's quantiser by one to match its neighbour's.
            Self::Hold => CLEAR_QUANTIZER + 1,
        }
    }
}

pub struct Sharpness {
    /// A frame below this size added next to nothing: under a bit a block.
    empty_bytes: usize,
    /// The lowest quantiser since the picture was last blurred.
    best: u8,
    last: u8,
    patience: u8,
    empty_frames: u8,
}

impl Sharpness {
    pub fn new(blocks: usize, slices: usize) -> Self {
        Self {
            empty_bytes: blocks / 8 + (1 + slices) * HEADER_BYTES,
            best: u8::MAX,
            last: u8::MAX,
            patience: PATIENCE,
            empty_frames: 0,
        }
    }

    pub fn is_sharp(&self) -> bool {
        self.patience == 0
    }

    /// `None` leaves the frame to rate control.
    pub fn course(&self, change: Change) -> Option<Course> {
        match (change, self.is_sharp()) {
            (Change::Small, true) if self.best <= CLEAR_QUANTIZER => Some(Course::Hold),
            (Change::None | Change::Small, false) if self.best <= BLURRED_QUANTIZER => {
                let finer = self.best.saturating_sub(STRIDE);
                Some(Course::Sharpen(finer.max(CLEAR_QUANTIZER)))
            }
            _ => None,
        }
    }

    /// Takes note of an encoded frame. A keyframe counts as a large change. `allowance` is the
    /// bytes that the VBV buffer gained for it.
    pub fn observe(&mut self, change: Change, quantizer: u8, bytes: usize, allowance: usize) {
        let is_soft = quantizer > self.best.max(CLEAR_QUANTIZER).saturating_add(SLACK);
        let has_blurred = match change {
            Change::None => false,
            Change::Small => self.is_sharp() && is_soft,
            // Whatever its quantiser, x264 may have raised it row by row.
            Change::Large => true,
        };
        let is_empty = bytes < self.empty_bytes;
        let is_falling = quantizer < std::mem::replace(&mut self.last, quantizer);
        // The stills that go out at the idle interval show if sharpening ended too soon.
        let is_gaining =
            quantizer < self.best && (!self.is_sharp() || (change == Change::None && !is_empty));

        // In a frame that spends much of its allowance, some rows' quantiser may have been raised.
        let is_starved = bytes >= allowance / 2 && !self.is_sharp();

        if quantizer <= CLEAR_QUANTIZER && !has_blurred && !is_starved {
            (self.best, self.patience) = (quantizer, 0);
        } else if has_blurred || is_gaining {
            (self.best, self.patience, self.empty_frames) = (quantizer, PATIENCE, 0);
        } else if !self.is_sharp() {
            self.empty_frames = if is_empty && !is_falling {
                self.empty_frames + 1
            } else {
                0
            };
            let enough = if is_soft {
                EMPTY_SOFT_FRAMES
            } else {
                EMPTY_FRAMES
            };
            self.patience = if self.empty_frames >= enough {
                0
            } else {
                self.patience - 1
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settles(frames: impl IntoIterator<Item = (Change, u8, usize)>) -> bool {
        let mut sharpness = Sharpness::new(8000, 1);
        for (change, quantizer, bytes) in frames {
            sharpness.observe(change, quantizer, bytes, 10_000);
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
    fn empty_frames_do_not_end_sharpening_while_the_quantiser_falls() {
        let descent = [30, 27, 24, 22, 21].map(|quantizer| (Change::None, quantizer, 90));
        assert!(!settles([SHARP[0]].into_iter().chain(descent)));
    }

    #[test]
    fn a_low_quantiser_ends_sharpening_only_with_bytes_to_spare() {
        assert!(!settles([SHARP[0], (Change::None, 4, 9_900)]));
        assert!(settles([SHARP[0], (Change::None, 4, 4_000)]));
    }

    #[test]
    fn a_small_change_needs_no_more_frames_unless_it_is_soft() {
        let typed = |quantizer| SHARP.into_iter().chain([(Change::Small, quantizer, 300)]);
        assert!(settles(typed(21)));
        assert!(!settles(typed(30)));
    }
}
