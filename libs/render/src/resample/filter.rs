//! The weights that resample one component along one axis.

use crate::image::Image;

/// Where one component's samples lie along one axis, in pixels.
#[derive(Clone, Copy)]
pub struct Samples {
    pub count: u32,
    first: f64,
    spacing: f64,
    /// The picture's size.
    pixels: f64,
}

impl Samples {
    pub fn of(image: &Image, component: usize, axis: usize) -> Self {
        let is_half = image.packings[component].half[axis];
        Self {
            count: image.components[component].size[axis],
            first: if is_half {
                image.chroma_origin[axis].into()
            } else {
                0.0
            },
            spacing: if is_half { 2.0 } else { 1.0 },
            pixels: image.size()[axis].into(),
        }
    }
}

/// The weights that make one output sample, and the input sample that the first applies to.
pub struct Taps {
    pub start: usize,
    pub weights: Vec<f64>,
}

fn catmull_rom(distance: f64) -> f64 {
    match distance.abs() {
        x @ ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x @ ..2.0 => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
        _ => 0.0,
    }
}

/// The filter widens as the picture shrinks, which keeps it from aliasing. With two `fields`,
/// each row is made of its own field's alone.
pub fn filter(from: Samples, to: Samples, fields: i64) -> Vec<Taps> {
    let fields = fields.min(from.count.into());
    let ratio = from.pixels / to.pixels;
    let width = (ratio * to.spacing / from.spacing).max(1.0) * fields as f64;
    let taps = |output: i64| {
        let pixel = (to.first + output as f64 * to.spacing + 0.5) * ratio - 0.5;
        let centre = (pixel - from.first) / from.spacing;
        // Beyond the edge, the nearest sample of the field stands in.
        let (first, last) = (output % fields, i64::from(from.count) - 1);
        let last = last - (last - first) % fields;
        let reach = (centre - 2.0 * width).ceil() as i64..=(centre + 2.0 * width).floor() as i64;
        let weighted = reach
            .filter(|input| (input - output) % fields == 0)
            .map(|input| {
                (
                    input.clamp(first, last) as usize,
                    catmull_rom((input as f64 - centre) / width),
                )
            })
            .filter(|&(_, weight)| weight != 0.0);
        let start = weighted.clone().next().map_or(0, |(input, _)| input);
        let sum: f64 = weighted.clone().map(|(_, weight)| weight).sum();
        let mut weights = Vec::new();
        for (input, weight) in weighted {
            weights.resize(input - start + 1, 0.0);
            weights[input - start] += weight / sum;
        }
        Taps { start, weights }
    };
    let mut all: Vec<_> = (0..to.count.into()).map(taps).collect();
    // An output that lies on an input has one tap. Zeros before it keep the starts in order.
    let mut next_start = usize::MAX;
    for taps in all.iter_mut().rev().filter(|_| fields == 1) {
        next_start = next_start.min(taps.start);
        taps.weights.splice(..0, vec![0.0; taps.start - next_start]);
        taps.start = next_start;
    }
    all
}
