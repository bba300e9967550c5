//! The pointer, which is no part of the image that an X server gives.

use std::sync::Arc;

use gst_hw_meta::mb_info::Rect;
use x11rb::protocol::xfixes::GetCursorImageReply;

use super::PIXEL;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Shape {
    /// Where the image lies when the hot spot is at the origin.
    bounds: Rect,
    /// ARGB, already multiplied by its alpha.
    pixels: Arc<[u32]>,
}

impl From<GetCursorImageReply> for Shape {
    fn from(image: GetCursorImageReply) -> Self {
        Self {
            bounds: Rect {
                x: -i32::from(image.xhot),
                y: -i32::from(image.yhot),
                width: image.width.into(),
                height: image.height.into(),
            },
            pixels: image.cursor_image.into(),
        }
    }
}

/// A shape at a place on the screen.
#[derive(PartialEq, Eq)]
pub struct Pointer(Shape);

impl Pointer {
    pub fn new(mut shape: Shape, (x, y): (i32, i32)) -> Self {
        shape.bounds.x += x;
        shape.bounds.y += y;
        Self(shape)
    }

    pub fn bounds(&self) -> Rect {
        self.0.bounds
    }

    /// Draws on `image`, which holds the BGRx pixels of `area` of the screen.
    pub fn draw(&self, image: &mut [u8], area: Rect) {
        let Shape { bounds, pixels } = &self.0;
        let columns = bounds.x.max(area.x)..(bounds.x + bounds.width).min(area.x + area.width);
        let rows = bounds.y.max(area.y)..(bounds.y + bounds.height).min(area.y + area.height);
        let index = |within: Rect, x, y| ((y - within.y) * within.width + x - within.x) as usize;
        for y in rows {
            for x in columns.clone() {
                let [colour @ .., alpha] = pixels[index(*bounds, x, y)].to_le_bytes();
                for (below, above) in image[index(area, x, y) * PIXEL..].iter_mut().zip(colour) {
                    let remains = (u16::from(*below) * u16::from(255 - alpha) + 127) / 255;
                    *below = above.saturating_add(remains as u8);
                }
            }
        }
    }
}
