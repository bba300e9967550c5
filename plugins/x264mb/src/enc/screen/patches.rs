//! Keeps track of the blocks that differ from x264's last picture, and of what patches may cost.

use std::collections::HashMap;

use gst_hw_meta::mb_info::{BlockMap, Grid};

use crate::h264::{Frame, Macroblock, Samples};

/// A patch covers at most this share of the blocks. x264 is about as quick at more, and smaller.
const LARGEST_SHARE: usize = 32;

/// On a small picture, enough for a pointer's old place and its new one.
const FEWEST_BLOCKS: usize = 8;

/// x264 codes every patched block again when it next gets a frame, perhaps a coarse one. So it
/// gets a still picture to catch up on once more blocks than this are patched.
const BACKLOG: usize = 96;

/// Patches know no motion, so an animation is left to x264 once it takes more than this on
/// average, or than the burst at once.
const BYTES_A_SECOND: f64 = 20_000.0;
const BURST_BYTES: f64 = 20_000.0;

/// The next frame codes a patch of up to this size again, so that losing one packet loses no key.
const LARGEST_ECHO: usize = 2000;

pub struct Patches {
    most_blocks: usize,
    /// What x264 was last given for each block that has changed since.
    originals: HashMap<usize, Samples>,
    /// Flags the blocks that the last frame left unchanged, if its patch is to be coded again.
    echo: Option<BlockMap>,
    /// The bytes that the next patch may take.
    allowance: f64,
}

impl Patches {
    pub fn new(grid: Grid) -> Self {
        Self {
            most_blocks: (grid.blocks() / LARGEST_SHARE).max(FEWEST_BLOCKS),
            originals: HashMap::new(),
            echo: None,
            allowance: BURST_BYTES,
        }
    }

    /// Whether so few blocks changed that a patch is worth trying.
    pub fn can_cover(&self, unchanged: &BlockMap) -> bool {
        unchanged.grid().blocks() - unchanged.count() <= self.most_blocks
    }

    /// Copies from the frame before a change what the patch for it will need.
    pub fn keep_originals(&mut self, before: Frame, unchanged: &BlockMap) {
        for address in unchanged.unflagged() {
            let original = self.originals.entry(address);
            original.or_insert_with(|| before.macroblock(address));
        }
    }

    /// Flags the blocks that the next picture is to skip.
    pub fn take_skipped(&mut self, unchanged: &BlockMap) -> BlockMap {
        let Some(echo) = self.echo.take() else {
            return unchanged.clone();
        };
        let (now, before) = (&unchanged.flags()[..], &echo.flags()[..]);
        BlockMap::from_fn(unchanged.grid(), |block| {
            now[block] != 0 && before[block] != 0
        })
    }

    /// The macroblocks that bring the decoder to `wanted`. `decoded` is the last of x264's pictures
    /// that the decoder has. If that is not known, it is taken to be exact.
    pub fn macroblocks(
        &mut self,
        wanted: Frame,
        decoded: Option<Frame>,
        skipped: &BlockMap,
    ) -> impl Iterator<Item = Macroblock> {
        skipped.unflagged().map(move |address| {
            let wanted = wanted.macroblock(address);
            let original = self.originals.remove(&address);
            let original = original.unwrap_or_else(|| wanted.clone());
            if wanted != original {
                self.originals.insert(address, original.clone());
            }
            Macroblock {
                address,
                wanted,
                decoded: decoded
                    .map_or_else(|| original.clone(), |frame| frame.macroblock(address)),
                original,
            }
        })
    }

    pub fn has_backlog(&self) -> bool {
        self.originals.len() > BACKLOG
    }

    /// Takes note that x264 has been given the present picture.
    pub fn clear(&mut self) {
        self.originals.clear();
        self.echo = None;
    }

    pub fn allowance(&self) -> usize {
        self.allowance as usize
    }

    pub fn earn(&mut self, seconds: f64) {
        self.allowance = BURST_BYTES.min(self.allowance + seconds * BYTES_A_SECOND);
    }

    /// Takes note of a patch for a frame, or of the bytes after which it was given up.
    pub fn spend(&mut self, bytes: usize, unchanged: &BlockMap) {
        self.allowance -= bytes as f64;
        self.echo = (bytes <= LARGEST_ECHO && !unchanged.is_full()).then(|| unchanged.clone());
    }
}
