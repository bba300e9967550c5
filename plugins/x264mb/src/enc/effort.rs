//! Spares a mostly unchanged frame some of the work that x264 does whatever the hints say.
//!
//! It searches every block for motion to plan its rate, and runs the deblocking filter over all.

use gst_hw_meta::mb_info::{BlockMap, Grid};
use x264_sys as sys;

use crate::x264::Effort;

/// The deblocking filter changes nothing below 16. This leaves room for adaptive quantisation.
const UNFILTERED_QUANTIZER: u8 = 10;
/// With this share of the blocks unchanged, searching those costs more than coding the rest.
const MOSTLY: f32 = 0.9;
/// Those of 1920x1200, for which one thread plans a frame in about 2 ms.
const MOST_BLOCKS_FOR_ONE_PLANNER: usize = 9000;

/// x264's planning threads keep the effort that they started with, so a screen does without them.
pub fn plan_on_one_thread(params: &mut sys::x264_param_t, grid: Grid) {
    let is_automatic = params.i_lookahead_threads == sys::X264_THREADS_AUTO as i32;
    let is_small = grid.blocks() <= MOST_BLOCKS_FOR_ONE_PLANNER;
    if is_automatic && is_small && params.b_sliced_threads != 0 {
        params.i_lookahead_threads = 1;
    }
}

/// The effort for a changed frame that is not a keyframe, after one with this `quantizer`. It `is_calm` if
/// it is a small change to a sharp picture.
pub fn for_frame(full: Effort, unchanged: &BlockMap, is_calm: bool, quantizer: u8) -> Effort {
    let is_mostly_still = unchanged.count() as f32 >= MOSTLY * unchanged.grid().blocks() as f32;
    let least = full.subme.min(1);
    Effort {
        subme: match (is_calm, is_mostly_still) {
            (true, _) => least,
            (false, true) => (full.subme - 1).max(least),
            (false, false) => full.subme,
        },
        deblocks: full.deblocks && !(is_mostly_still && quantizer <= UNFILTERED_QUANTIZER),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mostly_unchanged_frames_get_less_and_none_gets_subme_0() {
        let grid = Grid::macroblocks(160, 160).unwrap();
        let effort = |subme, changed, is_calm, quantizer| {
            let unchanged = BlockMap::from_fn(grid, |block| block >= changed);
            let effort = for_frame(
                Effort {
                    subme,
                    deblocks: true,
                },
                &unchanged,
                is_calm,
                quantizer,
            );
            (effort.subme, effort.deblocks)
        };
        assert_eq!(effort(7, 1, true, 5), (1, false));
        assert_eq!(effort(7, 1, true, 23), (1, true));
        assert_eq!(effort(7, 8, false, 23), (6, true));
        assert_eq!(effort(7, 50, false, 5), (7, true));
        assert_eq!(effort(1, 8, false, 23), (1, true));
    }
}
