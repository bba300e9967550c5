//! What the renderer should give, sample by sample in `f64`.

use std::ops::RangeInclusive;

use fastrand::Rng;

use super::*;

/// Where chroma lies in its two columns and rows.
pub const SITES: [(&str, [f64; 2]); 3] = [
    ("mpeg2", [0.0, 0.5]),
    ("jpeg", [0.5, 0.5]),
    ("cosited", [0.0, 0.0]),
];

/// Every sample differs from its neighbours, and every colour is well inside the gamut.
pub fn noise(format: VideoFormat, size: (u32, u32), seed: u64) -> Codes {
    let scale = f64::from(1 << VideoFormatInfo::from_format(format).depth()[0]) / 1024.0;
    Codes::new(format, size, |x, y| {
        let mut rng = Rng::with_seed(seed << 32 | u64::from(y << 16 | x));
        [rng.u32(300..600), rng.u32(496..528), rng.u32(500..524)]
            .map(|code| f64::from(code) * scale)
    })
}

pub type Rect = (u32, u32, u32, u32);

/// The codes at a pixel of `crop`, with chroma interpolated among the samples that the crop touches.
fn interpolated(
    input: &Codes,
    site: [f64; 2],
    (left, top, width, height): Rect,
    x: f64,
    y: f64,
) -> Rgb {
    let info = input.info();
    [0, 1, 2].map(|c| {
        let neighbours = |start: u32, size: u32, at: f64, shift: u32, site: f64| {
            let place = (f64::from(start) + at - site * f64::from(shift)) / f64::from(1 << shift);
            let place = place.clamp(
                (start >> shift).into(),
                ((start + size - 1) >> shift).into(),
            );
            [
                (place.floor() as u32, 1.0 - place.fract()),
                (place.ceil() as u32, place.fract()),
            ]
        };
        let columns = neighbours(left, width, x, info.w_sub()[c], site[0]);
        let rows = neighbours(top, height, y, info.h_sub()[c], site[1]);
        let row =
            |(y, down): (u32, f64)| columns.map(|(x, across)| input.at(c, x, y) * across * down);
        rows.map(row).as_flattened().iter().sum()
    })
}

/// Each input sample and its share of an output at `centre`, where outputs lie `spacing` apart.
/// Beyond `inputs`, the nearest one stands in.
pub fn catmull_rom(centre: f64, spacing: f64, inputs: RangeInclusive<u32>) -> Vec<(u32, f64)> {
    let width = spacing.max(1.0);
    let weight = |input: i32| {
        let x = (f64::from(input) - centre).abs() / width;
        let outer = -0.5 * (x - 1.0) * (2.0 - x).max(0.0).powi(2);
        if x < 1.0 {
            (1.0 - x) * (1.0 + x - 1.5 * x * x)
        } else {
            outer
        }
    };
    let reach = (centre - 2.0 * width) as i32 - 1..=(centre + 2.0 * width) as i32 + 1;
    let sum: f64 = reach.clone().map(weight).sum();
    let nearest = |input: i32| (input.max(0) as u32).clamp(*inputs.start(), *inputs.end());
    reach
        .map(|input| (nearest(input), weight(input) / sum))
        .collect()
}

/// A value of `video-direction`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Direction(pub &'static str);

impl Direction {
    pub const ALL: [Self; 8] = [
        Self("identity"),
        Self("90r"),
        Self("180"),
        Self("90l"),
        Self("horiz"),
        Self("vert"),
        Self("ul-lr"),
        Self("ur-ll"),
    ];

    /// A size after the turn, or before it.
    pub fn size(self, (width, height): (u32, u32)) -> (u32, u32) {
        match self.0 {
            "90r" | "90l" | "ul-lr" | "ur-ll" => (height, width),
            _ => (width, height),
        }
    }

    /// The place in the source of a place in the result. Both go from 0 to 1.
    pub fn source_of(self, [x, y]: [f64; 2]) -> [f64; 2] {
        match self.0 {
            "90r" => [y, 1.0 - x],
            "180" => [1.0 - x, 1.0 - y],
            "90l" => [1.0 - y, x],
            "horiz" => [1.0 - x, y],
            "vert" => [x, 1.0 - y],
            "ul-lr" => [y, x],
            "ur-ll" => [1.0 - y, 1.0 - x],
            _ => [x, y],
        }
    }

    /// The same for a pixel of a source of this size. It may lie beyond the edge.
    fn pixel_of(self, size: (u32, u32), x: i32, y: i32) -> (f64, f64) {
        let (columns, rows) = self.size(size);
        let centre = |at: i32, count: u32| (f64::from(at) + 0.5) / f64::from(count);
        let [x, y] = self.source_of([centre(x, columns), centre(y, rows)]);
        (
            (x * f64::from(size.0)).floor(),
            (y * f64::from(size.1)).floor(),
        )
    }
}

/// What lies over a pixel of the output: a colour in R'G'B' from 0 to 1, and its opacity.
pub type Layer<'a> = &'a dyn Fn(i32, i32) -> (Rgb, f64);

pub struct Model<'a> {
    pub input: &'a Codes,
    pub from: Space,
    pub site: [f64; 2],
    pub crop: Rect,
    pub direction: Direction,
    /// Where the picture starts in the output.
    pub corner: (u32, u32),
    /// From the lowest up.
    pub layers: &'a [Layer<'a>],
    /// But for the depth and the matrix, which follow the output's format.
    pub to: Space,
}

impl<'a> Model<'a> {
    /// HDR10 to SDR, and nothing else.
    pub fn of(input: &'a Codes) -> Self {
        Self {
            input,
            from: HDR10,
            site: SITES[0].1,
            crop: (0, 0, input.0.width, input.0.height),
            direction: Direction::ALL[0],
            corner: (0, 0),
            layers: &[],
            to: SDR10,
        }
    }

    /// Checks each sample of `output`, whose chroma is sited as in `mpeg2`.
    pub fn check(&self, output: &Codes) {
        let mut to = with_depth(self.to, output.info().depth()[0]);
        if output.info().is_rgb() {
            (to.coding.luma_weights, to.coding.full_range) = (None, true);
        }
        let mut reference = conversion(with_depth(self.from, self.input.info().depth()[0]), to);
        if to.transfer.is_hdr() {
            reference.tone_map = None;
        }
        let Self {
            input,
            crop,
            direction,
            corner,
            ..
        } = self;
        let case = format!(
            "{:?} in {crop:?}, {direction:?}, to {corner:?} in {:?}",
            input.0, output.0
        );
        let size = direction.size((crop.2, crop.3));
        assert!(
            size.0 <= output.0.width && size.1 <= output.0.height,
            "{case}"
        );
        assert!(
            size.0 == output.0.width || size.1 == output.0.height,
            "{case}"
        );

        for c in 0..3 {
            let (columns, rows) = output.size(c);
            let step = 1 << output.info().w_sub()[c];
            for (x, y) in grid(columns, rows) {
                let mut expected = self.picture(&reference, c, step, [x * step, y * step]);
                for layer in self.layers {
                    expected = blended(expected, layer, to, c, step, [x * step, y * step]);
                }
                let actual = output.at(c, x, y);
                assert!(
                    (actual - expected).abs() <= 1.25,
                    "{case}: {actual} for {expected} in {c} at {x},{y}"
                );
            }
        }
    }

    /// The sample of component `c` that covers `step` by `step` pixels from `at` on.
    fn picture(&self, reference: &Conversion, c: usize, step: u32, at: [u32; 2]) -> f64 {
        let own = (self.crop.2, self.crop.3);
        let (columns, rows) = self.direction.size(own);
        let (x, y) = (
            at[0].wrapping_sub(self.corner.0),
            at[1].wrapping_sub(self.corner.1),
        );
        if x >= columns || y >= rows {
            return reference.to.coding.encode([0.0; 3])[c];
        }
        // Chroma that was subsampled along the output's rows is not filtered again.
        let info = self.input.info();
        let (halvings, _) = self.direction.size((info.w_sub()[1], info.h_sub()[1]));
        let mapped = |(across, down, share): (i32, i32, f64)| {
            let (x, y) = self
                .direction
                .pixel_of(own, x as i32 + across, y as i32 + down);
            let codes = interpolated(self.input, self.site, self.crop, x, y);
            share * reference.apply(codes, USUAL_SCENE)[c]
        };
        shares(step, halvings == 0).into_iter().map(mapped).sum()
    }
}

/// The pixels that a sample is made of, counted from its first, each with its share.
fn shares(step: u32, is_filtered: bool) -> Vec<(i32, i32, f64)> {
    let rows = |(across, share): (i32, f64)| [0, 1].map(|down| (across, down, share / 2.0));
    match (step, is_filtered) {
        (1, _) => vec![(0, 0, 1.0)],
        (_, false) => rows((0, 1.0)).to_vec(),
        (_, true) => [(-1, 0.25), (0, 0.5), (1, 0.25)].map(rows).concat(),
    }
}

fn blended(below: f64, layer: Layer, to: Space, c: usize, step: u32, [x, y]: [u32; 2]) -> f64 {
    let graphics = Space {
        coding: Coding {
            luma_weights: None,
            full_range: true,
            depth: 8,
        },
        ..SDR10
    };
    let each = |(across, down, share): (i32, i32, f64)| {
        let (color, opacity) = layer(x as i32 + across, y as i32 + down);
        let code =
            conversion(graphics, to).apply(color.map(|signal| 255.0 * signal), USUAL_SCENE)[c];
        share * (opacity * code + (1.0 - opacity) * below)
    };
    shares(step, true).into_iter().map(each).sum()
}
