//! Where a frame's overlays go in the output.
//!
//! Upstream lays them out on the frame as it comes, and knows nothing of its orientation. So they
//! are scaled with the picture but never turned with it.

use gst_hw_device::memory::Rect;
use gst_hw_render::{Area, Overlay};
use gst_video::{VideoMeta, VideoOverlayCompositionMeta, VideoOverlayFormatFlags};

use super::negotiated::Negotiated;
use crate::picture::ratio;

/// From the input's pixels to the output's.
pub struct Projection {
    input: [f64; 2],
    place: Rect,
    scale: [f64; 2],
}

impl Projection {
    pub fn new(negotiated: &Negotiated) -> Self {
        let (picture, place) = (&negotiated.input.picture, negotiated.place());
        let input = picture.size().map(f64::from);
        let mut scale = [
            f64::from(place.width) / input[0],
            f64::from(place.height) / input[1],
        ];
        if negotiated.input.hints.orientation.transposed {
            // The input's frame, with its own shape, is fitted into the turned picture.
            let widening = ratio(picture.pixel_shape) / ratio(negotiated.output.pixel_shape);
            let down = scale[1].min(scale[0] / widening);
            scale = [down * widening, down];
        }
        Self {
            input,
            place,
            scale,
        }
    }

    /// The window size at which upstream renders text with as many pixels as it will have.
    pub fn window(&self) -> gst::Structure {
        let [width, height] = [0, 1].map(|axis| (self.input[axis] * self.scale[axis]).round());
        gst::Structure::builder("GstVideoOverlayCompositionMeta")
            .field("width", width.max(1.0) as u32)
            .field("height", height.max(1.0) as u32)
            .build()
    }

    /// The start and length in the output of a rectangle that has so many `pixels` along `axis`.
    fn span(&self, axis: usize, start: i32, length: u32, pixels: u32) -> (i32, i32) {
        let (start, length, scale) = (f64::from(start), f64::from(length), self.scale[axis]);
        let origin = f64::from([self.place.x, self.place.y][axis]);
        let room = f64::from([self.place.width, self.place.height][axis]);
        // Where the picture has room to spare, a rectangle stays with its edge, or with the middle.
        let centre = start + length / 2.0;
        let anchor = (3.0 * centre / self.input[axis]).floor().clamp(0.0, 2.0) / 2.0;
        let centre = origin + centre * scale + anchor * (room - self.input[axis] * scale);
        // Upstream rounds its rectangle to the input's pixels, which is no reason to blur it.
        let is_rendered_for_us = (length * scale - f64::from(pixels)).abs() <= scale.max(1.0);
        let length = match is_rendered_for_us {
            true => f64::from(pixels),
            false => (length * scale).round().max(1.0),
        };
        ((centre - length / 2.0).round() as i32, length as i32)
    }

    /// The rectangles of all the compositions on `buffer`, from the lowest up.
    pub fn overlays(&self, buffer: &gst::BufferRef) -> Vec<Overlay> {
        let mut overlays = Vec::new();
        for meta in buffer.iter_meta::<VideoOverlayCompositionMeta>() {
            for rectangle in meta.overlay().iter() {
                // Its own flags leave the pixels as they are, and so give the same buffer each time.
                let flags = rectangle.flags();
                let pixels = rectangle.pixels_unscaled_argb(flags);
                let size = pixels
                    .meta::<VideoMeta>()
                    .map(|meta| (meta.width(), meta.height()));
                let (columns, rows) = size.unwrap_or_default();
                let (x, y, width, height) = rectangle.render_rectangle();
                if width == 0 || height == 0 {
                    continue;
                }
                let (left, width) = self.span(0, x, width, columns);
                let (top, height) = self.span(1, y, height, rows);
                overlays.push(Overlay {
                    pixels,
                    premultiplied: flags.contains(VideoOverlayFormatFlags::PREMULTIPLIED_ALPHA),
                    alpha: rectangle.global_alpha(),
                    area: Area {
                        left,
                        top,
                        width,
                        height,
                    },
                });
            }
        }
        overlays
    }
}
