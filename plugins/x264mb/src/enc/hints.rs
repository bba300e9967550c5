//! Decides which macroblocks x264 is told to skip.

use gst_hw_meta::mb_info::{BlockMap, Grid};

/// The encoded frames, after the one that changed a block, in which x264 may still refine it.
///
/// Hinting at once would freeze a keyframe's blocks 2 to 3 dB short of what x264 makes of them.
const REFINING_FRAMES: u8 = 1;

pub struct Hints {
    grid: Grid,
    /// For each block, the number of encoded frames in a row that left it unchanged.
    ages: Vec<u8>,
}

impl Hints {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            ages: vec![0; grid.blocks()],
        }
    }

    /// The hints for the next encoded frame, given what it leaves unchanged.
    pub fn next(&mut self, unchanged: &BlockMap) -> BlockMap {
        for (age, &flag) in self.ages.iter_mut().zip(unchanged.flags().iter()) {
            *age = if flag == 0 { 0 } else { age.saturating_add(1) };
        }
        BlockMap::from_fn(self.grid, |block| self.ages[block] > REFINING_FRAMES)
    }

    /// Treats every block as just changed, as a keyframe codes them all afresh.
    pub fn restart(&mut self) {
        self.ages.fill(0);
    }
}
