//! The output's size, and where the picture goes within it.

use gst_hw_device::memory::Rect;
use gst_video::VideoInterlaceMode;

use crate::picture::{Picture, ratio};

const PIXEL_SHAPE: &str = "pixel-aspect-ratio";

/// The pixel shape to aim for. Whoever names just one side wants a picture to look at, such as a
/// thumbnail, and many viewers ignore the pixels' shape.
pub fn wanted_pixel_shape(source: &Picture, candidates: &gst::Caps) -> gst::Fraction {
    let square = gst::Fraction::from(1);
    let named_sides = |candidate: &gst::StructureRef| {
        let is_named = |side: &&str| candidate.get::<i32>(*side).is_ok();
        ["width", "height"].into_iter().filter(is_named).count()
    };
    let allows_square = |candidate: &gst::StructureRef| {
        let squared = gst::Structure::builder(candidate.name()).field(PIXEL_SHAPE, square);
        candidate.can_intersect(&squared.build())
    };
    let freest = candidates
        .iter()
        .min_by_key(|candidate| named_sides(candidate));
    match freest {
        Some(freest) if named_sides(freest) == 1 && allows_square(freest) => square,
        _ => source.pixel_shape,
    }
}

/// Those of `candidates` that allow the size and the pixel shape of `source`.
pub fn keeping(source: &Picture, candidates: &gst::Caps) -> gst::Caps {
    let own = gst::Caps::builder("video/x-raw")
        .field("width", source.width as i32)
        .field("height", source.height as i32)
        .field(PIXEL_SHAPE, source.pixel_shape);
    candidates.intersect_with_mode(&own.build(), gst::CapsIntersectMode::First)
}

/// Whether a picture of `columns_a_row` is further from this size than rounding to even explains.
fn is_distorted(width: f64, height: f64, columns_a_row: f64) -> bool {
    (width - height * columns_a_row).abs() > columns_a_row.max(1.0) + 0.01
}

/// Keeps the picture's shape: by the side that is free, or else by the pixels' shape.
pub fn fixate(output: &mut gst::Structure, source: &Picture, wanted: gst::Fraction, even: bool) {
    let nearest = |field: &str, wanted: f64, own: u32| {
        // Encoders refuse odd sizes of subsampled video, so make none that was not there.
        let step = if even && wanted.round() != f64::from(own) {
            2.0
        } else {
            1.0
        };
        let mut trial = output.clone();
        trial.fixate_field_nearest_int(field, ((wanted / step).round().max(1.0) * step) as i32);
        f64::from(trial.get::<i32>(field).unwrap_or(1))
    };
    let mut trial = output.clone();
    trial.fixate_field_nearest_fraction(PIXEL_SHAPE, wanted);
    let mut pixel_shape = trial.get(PIXEL_SHAPE).unwrap_or(wanted);

    let columns_a_row = source.shape() / ratio(pixel_shape);
    let mut width = nearest(
        "width",
        f64::from(source.height) * columns_a_row,
        source.width,
    );
    let height = nearest("height", width / columns_a_row, source.height);
    if is_distorted(width, height, columns_a_row) {
        width = nearest("width", height * columns_a_row, source.width);
    }
    if is_distorted(width, height, columns_a_row) {
        let exact = gst::Fraction::approximate_f64(source.shape() * height / width);
        pixel_shape = exact.unwrap_or(pixel_shape);
    }
    output.set("width", width as i32);
    output.set("height", height as i32);
    output.fixate_field_nearest_fraction(PIXEL_SHAPE, pixel_shape);
}

/// The largest part in the middle of `output` that has the shape of `source`, unless that is all of
/// it. It starts and ends on a chroma sample, of both fields if there are two.
pub fn between_borders(source: &Picture, output: &Picture) -> Option<Rect> {
    let columns_a_row = source.shape() / ratio(output.pixel_shape);
    let [width, height] = output.size().map(f64::from);
    if !is_distorted(width, height, columns_a_row) {
        return None;
    }
    let across = 1 + u32::from(output.is_subsampled());
    let down = across * (1 + u32::from(output.interlacing != VideoInterlaceMode::Progressive));
    let centred = |wanted: f64, room: u32, step: u32| {
        if wanted >= f64::from(room) {
            return (0, room);
        }
        let length = ((wanted / f64::from(step)).round() as u32 * step)
            .max(step)
            .min(room);
        ((room - length) / 2 / step * step, length)
    };
    let (x, width) = centred(height * columns_a_row, output.width, across);
    let (y, height) = centred(f64::from(output.width) / columns_a_row, output.height, down);
    Some(Rect {
        x,
        y,
        width,
        height,
    })
}
