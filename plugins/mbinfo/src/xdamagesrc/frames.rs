//! The memory of the frames that go out.
//!
//! All the buffers of a still screen share one picture. A change is written into that picture if
//! downstream has let go of it, and otherwise into an older one, after the blocks that it missed.

use std::sync::Arc;

use gst_hw_meta::mb_info::{BlockMap, Grid};
use gst_mbinfo_pixels::{OwnedPicture, Picture};
use gst_video::VideoFormat;

use super::PIXEL;

/// The unused pictures that are kept for when downstream holds more again.
const SPARES: usize = 2;

struct Older {
    picture: Arc<OwnedPicture>,
    /// Flags the blocks in which it equals the newest.
    current: Vec<bool>,
}

pub struct Frames {
    grid: Grid,
    newest: Arc<OwnedPicture>,
    older: Vec<Older>,
}

/// Lends a picture to a `GstMemory`.
struct Loan {
    picture: Arc<OwnedPicture>,
    bytes: usize,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.picture.picture().planes[0].data[..self.bytes]
    }
}

fn blank(grid: Grid) -> Arc<OwnedPicture> {
    Arc::new(OwnedPicture::new(
        VideoFormat::Bgrx,
        grid.width(),
        grid.height(),
    ))
}

impl Older {
    fn is_free(&self) -> bool {
        Arc::strong_count(&self.picture) == 1
    }
}

impl Frames {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            newest: blank(grid),
            older: Vec::new(),
        }
    }

    pub fn newest(&self) -> Picture<'_> {
        self.newest.picture()
    }

    /// A buffer of the newest picture.
    pub fn buffer(&self) -> gst::Buffer {
        gst::Buffer::from_slice(Loan {
            picture: self.newest.clone(),
            bytes: self.grid.width() as usize * self.grid.height() as usize * PIXEL,
        })
    }

    /// The newest picture, for writing the blocks that `unchanged` does not flag.
    pub fn edit(&mut self, unchanged: &BlockMap) -> &mut OwnedPicture {
        if Arc::strong_count(&self.newest) > 1 {
            self.replace_newest();
        }
        let mut free = 0;
        self.older.retain(|older| {
            free += usize::from(older.is_free());
            !older.is_free() || free <= SPARES
        });
        for older in &mut self.older {
            for (current, &flag) in older.current.iter_mut().zip(&unchanged.flags()[..]) {
                *current &= flag != 0;
            }
        }
        Arc::get_mut(&mut self.newest).expect("nothing else holds it")
    }

    fn replace_newest(&mut self) {
        let grid = self.grid;
        let mut next = match self.older.iter().rposition(Older::is_free) {
            Some(index) => self.older.remove(index),
            None => Older {
                picture: blank(grid),
                current: vec![false; grid.blocks()],
            },
        };
        let current = BlockMap::from_fn(grid, |block| next.current[block]);
        let picture = Arc::get_mut(&mut next.picture).expect("nothing else holds it");
        picture.update(&self.newest.picture(), &current);
        std::mem::swap(&mut next.picture, &mut self.newest);
        next.current.fill(true);
        self.older.push(next);
    }
}
