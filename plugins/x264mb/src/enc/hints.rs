//! Decides which macroblocks x264 is told to skip.

use gst_hw_meta::mb_info::{BlockMap, Grid, MbFeedback};

/// The frames of x264's, after the one that changed a block, in which it may still refine it.
///
/// Hinting at once would freeze a keyframe's blocks 2 to 3 dB short of what x264 makes of them.
const REFINING_FRAMES: u8 = 1;

pub struct Hints {
    grid: Grid,
    /// For each block, the frames that x264 has been given since it last changed.
    ages: Vec<u8>,
}

impl Hints {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            ages: vec![0; grid.blocks()],
        }
    }

    /// Takes note of a frame, whether x264 gets it or not.
    pub fn note(&mut self, unchanged: &BlockMap) {
        for (age, &flag) in self.ages.iter_mut().zip(&unchanged.flags()[..]) {
            *age = if flag == 0 { 0 } else { *age };
        }
    }

    /// The hints for the frame that x264 is about to get.
    pub fn next(&mut self) -> BlockMap {
        let hints = BlockMap::from_fn(self.grid, |block| self.ages[block] > REFINING_FRAMES);
        for age in &mut self.ages {
            *age = age.saturating_add(1);
        }
        hints
    }

    /// Makes the next frame one that changes every block, as a keyframe codes them all afresh.
    pub fn expect_keyframe(&mut self) {
        self.ages.fill(0);
    }

    /// The same for a frame that x264 has already been given.
    pub fn note_keyframe(&mut self) {
        self.ages.fill(1);
    }
}

/// `skipped` is what x264 left of the hints, if it read them.
pub fn feedback(hinted: BlockMap, skipped: Option<&[u8]>) -> MbFeedback {
    let grid = hinted.grid();
    let skipped = skipped.and_then(|flags| BlockMap::from_flags(grid, flags).ok());
    MbFeedback {
        skipped: skipped.unwrap_or_else(|| BlockMap::uniform(grid, false)),
        hinted,
    }
}
