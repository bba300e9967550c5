//! Which part of a picture goes where in its slot, and the way back.

use gst_hw_device::memory::Rect;
use gst_hw_meta::batch::Transform;
use gst_hw_render::Orientation;

use super::settings::Fit;

pub struct Placement {
    orientation: Orientation,
    pub upright_size: [u32; 2],
    /// The part of the upright picture that is shown.
    shown: Rect,
    /// The part of the slot that it fills.
    pub place: Rect,
}

/// The largest part in the middle of `size` that has this many columns for each row.
fn middle(size: [u32; 2], columns_a_row: Option<f64>) -> Rect {
    let [columns, rows] = size;
    let within = |wanted: f64, room: u32| (wanted.round() as u32).clamp(1, room);
    let (width, height) = columns_a_row.map_or((columns, rows), |shape| {
        (
            within(f64::from(rows) * shape, columns),
            within(f64::from(columns) / shape, rows),
        )
    });
    Rect {
        x: (columns - width) / 2,
        y: (rows - height) / 2,
        width,
        height,
    }
}

impl Placement {
    /// For a picture of this `size`, whose pixels are `pixel_shape` times as wide as they are high.
    pub fn new(
        fit: Fit,
        size: [u32; 2],
        pixel_shape: f64,
        orientation: Orientation,
        slot: [u32; 2],
    ) -> Self {
        let upright_size = orientation.axes(size);
        let [across, down] = orientation.axes([pixel_shape, 1.0]);
        let shape = |[width, height]: [u32; 2]| f64::from(width) / f64::from(height);
        Self {
            orientation,
            upright_size,
            shown: middle(
                upright_size,
                (fit == Fit::Crop).then(|| shape(slot) * down / across),
            ),
            place: middle(
                slot,
                (fit == Fit::Letterbox).then(|| shape(upright_size) * across / down),
            ),
        }
    }

    /// The part that is shown, in the picture as it is stored.
    pub fn region(&self) -> Rect {
        self.orientation
            .inverse()
            .apply(self.shown, self.upright_size)
    }

    pub fn to_upright(&self) -> Transform {
        let (shown, place) = (self.shown, self.place);
        let axis = |(from, length): (u32, u32), (to, room): (u32, u32)| {
            let scale = f64::from(length) / f64::from(room);
            (scale, f64::from(from) - scale * f64::from(to))
        };
        let (across, left) = axis((shown.x, shown.width), (place.x, place.width));
        let (down, top) = axis((shown.y, shown.height), (place.y, place.height));
        Transform([[across, 0.0, left], [0.0, down, top]])
    }

    /// `crop` is the picture's place in its frame.
    pub fn to_source(&self, crop: Rect) -> Transform {
        let Transform(mut rows) = self.to_upright();
        for (axis, row) in rows.iter_mut().enumerate() {
            if self.orientation.reversed[axis] {
                *row = row.map(|term| -term);
                row[2] += f64::from(self.upright_size[axis]);
            }
        }
        let mut rows = self.orientation.axes(rows);
        rows[0][2] += f64::from(crop.x);
        rows[1][2] += f64::from(crop.y);
        Transform(rows)
    }
}
