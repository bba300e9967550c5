//! Follows a stream, and says what each frame changed.

use gst_hw_meta::mb_info::{BlockMap, Grid, MbInfo};
use gst_mbinfo_pixels::{OwnedPicture, Picture, unchanged_blocks};

pub struct Detector {
    grid: Grid,
    /// Each block as it was when it last counted as changed. Comparing with that, rather than
    /// with the previous frame, lets a slow change add up until it passes the threshold.
    reference: Option<OwnedPicture>,
    frame: u64,
}

impl Detector {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            reference: None,
            frame: crate::first_frame_number(),
        }
    }

    pub fn examine(&mut self, picture: &Picture, threshold: u8) -> MbInfo {
        let grid = self.grid;
        let since = self.reference.is_some().then_some(self.frame);
        let unchanged = match &self.reference {
            Some(reference) => unchanged_blocks(&reference.picture(), picture, grid, threshold),
            None => BlockMap::uniform(grid, false),
        };
        self.reference
            .get_or_insert_with(|| OwnedPicture::new(picture.format, grid.width(), grid.height()))
            .update(picture, &unchanged);
        self.frame += 1;
        MbInfo {
            frame: self.frame,
            since,
            unchanged,
        }
    }
}
