//! Finds out what each frame changed, by comparing it or by believing its meta.

use gst_hw_meta::mb_info::{BlockMap, Grid, MbInfo};
use gst_mbinfo_pixels::Picture;

use super::Error;
use super::canvas::Canvas;
use super::enums::MbInfoMode;
use super::format::Format;
use super::stats::Stats;
use crate::CAT;

pub struct Tracker {
    mode: MbInfoMode,
    grid: Grid,
    /// `None` where x264 can read each input as it is, and none is needed again.
    canvas: Option<Canvas>,
    /// The number, from its meta, of the frame that the canvas shows.
    trusted_frame: Option<u64>,
}

impl Tracker {
    pub fn new(mode: MbInfoMode, format: &Format, grid: Grid) -> Self {
        let shape = |info: &gst_video::VideoInfo| (info.format(), info.width(), info.height());
        // x264 would misread 16-bit samples at an odd address or stride.
        let is_deep = format.coded.comp_depth(0) > 8;
        let needs_canvas =
            mode != MbInfoMode::Off || is_deep || shape(&format.input) != shape(&format.coded);
        let canvas = needs_canvas.then(|| Canvas::new(format, grid));
        Self {
            mode,
            grid,
            canvas,
            trusted_frame: None,
        }
    }

    /// The last frame as x264 takes it, if it was kept.
    pub fn picture(&self) -> Option<Picture<'_>> {
        self.painted_canvas().map(Canvas::picture)
    }

    /// Takes in the picture of `buffer`, and flags the blocks that stayed as they were.
    ///
    /// A keyframe believes no meta, so that it mends what a wrong one left behind.
    pub fn absorb(
        &mut self,
        picture: &Picture,
        buffer: &gst::BufferRef,
        is_keyframe: bool,
        stats: &Stats,
    ) -> Result<BlockMap, Error> {
        let known = match self.mode {
            MbInfoMode::Auto => self
                .painted_canvas()
                .map(|canvas| canvas.unchanged_in(picture)),
            MbInfoMode::Trust => {
                let believed = self.believe(buffer).unwrap_or_else(|reason| {
                    gst::debug!(CAT, "Ignoring a meta: {reason}");
                    stats.ignored_metas.add(1);
                    None
                });
                believed.filter(|_| !is_keyframe)
            }
            MbInfoMode::Off => None,
        };
        let unchanged = known.unwrap_or_else(|| BlockMap::uniform(self.grid, false));
        if let Some(canvas) = &mut self.canvas
            && !unchanged.is_full()
        {
            canvas.update(picture, &unchanged)?;
        }
        Ok(unchanged)
    }

    fn painted_canvas(&self) -> Option<&Canvas> {
        self.canvas.as_ref().filter(|canvas| !canvas.is_blank())
    }

    /// The blocks that the buffer's meta flags, or the reason why it does not apply.
    fn believe(&mut self, buffer: &gst::BufferRef) -> Result<Option<BlockMap>, String> {
        let previous = self.trusted_frame.take();
        let Some(meta) = MbInfo::from_buffer(buffer).map_err(|error| error.to_string())? else {
            return Ok(None);
        };
        if meta.unchanged.grid() != self.grid {
            return Err(format!(
                "it has {:?}, not {:?}",
                meta.unchanged.grid(),
                self.grid
            ));
        }
        self.trusted_frame = Some(meta.frame);
        match meta.since {
            None => Ok(None),
            since if since == previous => Ok(Some(meta.unchanged)),
            Some(since) => Err(format!(
                "it compares with frame {since}, which did not come last"
            )),
        }
    }
}
