//! Finds out what each frame changed, by comparing it or by believing its meta.

use gst_hw_meta::mb_info::{BlockMap, Grid, MbInfo};
use gst_mbinfo_pixels::Picture;

use super::canvas::Canvas;
use super::enums::MbInfoMode;
use super::stats::Stats;
use crate::CAT;

pub struct Tracker {
    mode: MbInfoMode,
    grid: Grid,
    /// The number, from its meta, of the last frame.
    last_frame: Option<u64>,
}

impl Tracker {
    pub fn new(mode: MbInfoMode, grid: Grid) -> Self {
        Self {
            mode,
            grid,
            last_frame: None,
        }
    }

    /// Flags the blocks in which the picture of `buffer` equals the last one, which `canvas` holds.
    ///
    /// On trust, a keyframe is compared all the same, so that it mends what a wrong meta left.
    pub fn unchanged(
        &mut self,
        canvas: Option<&Canvas>,
        picture: &Picture,
        buffer: &gst::BufferRef,
        is_keyframe: bool,
        stats: &Stats,
    ) -> BlockMap {
        let believed = self.believe(buffer, is_keyframe).unwrap_or_else(|reason| {
            gst::debug!(CAT, "Ignoring a meta: {reason}");
            stats
                .ignored_metas
                .add((self.mode == MbInfoMode::Trust).into());
            None
        });
        match canvas.filter(|canvas| !canvas.is_blank() && self.mode != MbInfoMode::Off) {
            Some(canvas) => believed.unwrap_or_else(|| {
                stats.compared_frames.add(1);
                canvas.unchanged_in(picture)
            }),
            None => BlockMap::uniform(self.grid, false),
        }
    }

    /// The blocks that the buffer's meta flags, or the reason why it does not apply.
    fn believe(
        &mut self,
        buffer: &gst::BufferRef,
        is_keyframe: bool,
    ) -> Result<Option<BlockMap>, String> {
        let previous = self.last_frame.take();
        let Some(meta) = MbInfo::from_buffer(buffer).map_err(|error| error.to_string())? else {
            return Ok(None);
        };
        if self.mode != MbInfoMode::Trust && !meta.is_sealed(buffer) {
            return Err("it is not sealed, so the frame may have been drawn on".into());
        }
        if meta.unchanged.grid() != self.grid {
            return Err(format!(
                "it has {:?}, not {:?}",
                meta.unchanged.grid(),
                self.grid
            ));
        }
        self.last_frame = Some(meta.frame);
        match meta.since {
            _ if is_keyframe && self.mode == MbInfoMode::Trust => Ok(None),
            None => Ok(None),
            since if since == previous => Ok(Some(meta.unchanged)),
            Some(since) => Err(format!(
                "it compares with frame {since}, which did not come last"
            )),
        }
    }
}
