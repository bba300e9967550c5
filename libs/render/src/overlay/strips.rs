//! Covers the overlays with a few strips, so that `draw` reads the canvas only where it matters.

use bytemuck::{Pod, Zeroable};
use gst_hw_device::memory::Rect;

/// No device's blocks are wider.
const WIDEST_BLOCK: i64 = 32;

/// A rectangle in the target's pixels, which may reach outside the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Area {
    pub left: i32,
    pub top: i32,
    pub width: i32,
    pub height: i32,
}

impl From<Rect> for Area {
    fn from(rect: Rect) -> Self {
        Self {
            left: rect.x as i32,
            top: rect.y as i32,
            width: rect.width as i32,
            height: rect.height as i32,
        }
    }
}

impl Area {
    pub(super) fn bottom(self) -> i32 {
        self.top + self.height
    }

    /// The whole blocks of a target of this `size` that an overlay here changes, if any. Chroma's
    /// filter carries it one pixel to the right.
    pub(super) fn blocks(self, size: [u32; 2]) -> Option<Self> {
        let span = |start: i32, length: i64, limit: u32, step: i64| {
            let end = (i64::from(start) + length).min(limit.into());
            let start = i64::from(start).max(0);
            let first = start / step * step;
            (start < end).then(|| {
                (
                    first as i32,
                    ((end + step - 1) / step * step - first) as i32,
                )
            })
        };
        let (left, width) = span(self.left, i64::from(self.width) + 1, size[0], WIDEST_BLOCK)?;
        let (top, height) = span(self.top, self.height.into(), size[1], 2)?;
        Some(Self {
            left,
            top,
            width,
            height,
        })
    }

    /// The least area that holds both.
    fn joined(self, other: Self) -> Self {
        let (left, top) = (self.left.min(other.left), self.top.min(other.top));
        Self {
            left,
            top,
            width: (self.left + self.width).max(other.left + other.width) - left,
            height: self.bottom().max(other.bottom()) - top,
        }
    }
}

/// As in `canvas.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Strip {
    pub area: Area,
    /// Its first word in the canvas.
    start: i32,
}

/// From the top down. Three serve a title, a logo and subtitles.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Strips(pub [Strip; 3]);

impl Strips {
    /// Below every target.
    const UNUSED: Strip = Strip {
        area: Area {
            left: 0,
            top: i32::MAX,
            width: 0,
            height: 0,
        },
        start: 0,
    };
    pub const NONE: Self = Self([Self::UNUSED; 3]);

    /// The strips that cover `areas`, which are of whole blocks, and the words of their canvas
    /// when four pixels have `samples` samples.
    pub(super) fn covering(mut areas: Vec<Area>, samples: usize) -> (Self, usize) {
        let mut strips = Self::NONE;
        areas.sort_by_key(|area| area.top);
        let mut rows: Vec<Area> = Vec::new();
        for area in areas {
            match rows.last_mut() {
                Some(last) if area.top < last.bottom() => *last = last.joined(area),
                _ => rows.push(area),
            }
        }
        while rows.len() > strips.0.len() {
            let gap_above = |&n: &usize| rows[n].top - rows[n - 1].bottom();
            let nearest = (1..rows.len())
                .min_by_key(gap_above)
                .expect("there are two");
            rows[nearest - 1] = rows[nearest - 1].joined(rows[nearest]);
            rows.remove(nearest);
        }
        let mut words = 0;
        for (strip, area) in strips.0.iter_mut().zip(rows) {
            let start = words as i32;
            *strip = Strip { area, start };
            words += area.width as usize * area.height as usize / 4 * samples;
        }
        (strips, words)
    }
}
