//! One pixel's whole way from the source's codes to the output's. `map.cl` takes the same steps.

use gst_hw_meta::hdr::{Reshaping, ReshapingCurve};

use super::matrix::dot;
use super::transfer::HLG_GAMMA;
use super::{Affine, Curve, Matrix, Rgb, Scene, Space, Transfer};

/// To the eye, adding plain grey turns red to pink and green to teal. So the blue channel gets
/// only these shares of it: for a lack of red, for a lack of green, and on the way to white. They
/// minimise the change of hue in ICtCp, IPT and Oklab together.
pub const BLUE_FOR_RED: f64 = 0.75;
pub const BLUE_FOR_GREEN: f64 = 0.25;
pub const BLUE_WHITENING: f64 = 0.7;

/// What a tone curve acts on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwToneMode")]
pub enum Mode {
    #[default]
    #[enum_value(
        name = "Perceived intensity: keeps hue and balances colours",
        nick = "intensity"
    )]
    Intensity,
    #[enum_value(name = "Luminance: keeps hue", nick = "luminance")]
    Luminance,
    #[enum_value(
        name = "The largest channel: keeps hue and saturation, but is darker",
        nick = "max"
    )]
    Max,
    #[enum_value(
        name = "Each channel: bright colours fade and shift, as on film",
        nick = "rgb"
    )]
    Rgb,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToneMap {
    pub curve: Curve,
    pub param: Option<f64>,
    pub mode: Mode,
    /// The HDR light that SDR's white stands for, in nits.
    pub white: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Conversion<'a> {
    pub from: Space,
    /// With this, `from` must be PQ, and only its depth counts besides.
    pub reshaping: Option<&'a Reshaping>,
    pub to: Space,
    /// For an HDR source.
    pub tone_map: Option<ToneMap>,
}

impl Conversion<'_> {
    /// Whether the light changes, rather than only its coding.
    pub fn changes_light(&self) -> bool {
        (self.from.transfer, self.from.primaries) != (self.to.transfer, self.to.primaries)
    }

    /// Whether the source's components are ordinary Y'CbCr.
    pub fn is_from_ycbcr(&self) -> bool {
        self.from.coding.luma_weights.is_some() && self.reshaping.is_none()
    }

    /// From the source's codes to its signals, before any reshaping.
    pub fn to_signals(&self) -> Affine {
        match self.reshaping {
            Some(_) => Affine::scaling(1.0 / self.from.coding.max_code()),
            None => self.from.coding.to_codes().inverse(),
        }
    }

    /// From reshaped components to PQ signals.
    pub fn after_reshaping(reshaping: &Reshaping) -> Affine {
        let centring = Affine {
            matrix: Matrix::IDENTITY,
            offset: reshaping.offset.map(|offset| -f64::from(offset)),
        };
        Affine::from(Matrix::from(reshaping.to_channels)) * centring
    }

    /// From the source's light to the output's primaries, in units of its white.
    pub fn to_output_light(&self) -> Matrix {
        let output = self.to.primaries;
        let gamut = match self.reshaping {
            Some(reshaping) => output.to_cones().inverse() * Matrix::from(reshaping.to_cones),
            None => self.from.primaries.to(output),
        };
        let Some((tone_map, peak)) = self.tone_map.zip(self.from.transfer.hdr_peak()) else {
            return gamut;
        };
        let (saturation, grey) = (tone_map.curve.saturation(), output.intensity());
        Matrix::from_fn(|row, column| {
            let own = Matrix::IDENTITY.0[row][column];
            (grey[column] + (own - grey[column]) * saturation) * peak / tone_map.white
        }) * gamut
    }

    pub fn mode(&self) -> Mode {
        self.tone_map
            .map_or(Mode::Luminance, |tone_map| tone_map.mode)
    }

    /// The output channels' shares of a pixel's level, in the modes that add them up.
    pub fn level_weights(&self) -> Rgb {
        match self.mode() {
            Mode::Intensity => self.to.primaries.intensity(),
            _ => self.to.primaries.luminance(),
        }
    }

    /// The light of the source's `codes`, in the output's primaries and in units of its white.
    pub fn light(&self, codes: Rgb) -> Rgb {
        let mut signals = self.to_signals() * codes;
        if let Some(reshaping) = self.reshaping {
            let reshaped = [0, 1, 2].map(|i| reshape(&reshaping.curves[i], signals[i], signals));
            signals = Self::after_reshaping(reshaping) * reshaped;
        }
        let mut light = signals.map(|signal| self.from.transfer.decode(signal));
        if self.from.transfer == Transfer::Hlg {
            let gain = dot(self.from.primaries.luminance(), light).powf(HLG_GAMMA - 1.0);
            light = light.map(|channel| channel * gain);
        }
        self.to_output_light() * light
    }

    /// The output's codes, not yet rounded, for the source's `codes` in `scene`.
    pub fn apply(&self, codes: Rgb, scene: Scene) -> Rgb {
        let signals = match self.tone_map {
            Some(map) => self.fit(
                self.light(codes),
                map.curve.for_scene(scene, map.white, map.param),
            ),
            None if self.changes_light() => self.fit(self.light(codes), |level| level.min(1.0)),
            None => self.to_signals() * codes,
        };
        let coding = self.to.coding;
        (coding.to_codes() * signals).map(|code| code.clamp(0.0, coding.max_code()))
    }

    /// Brings `light` within the output's range and gamut, and gives its signals.
    fn fit(&self, light: Rgb, curve: impl Fn(f64) -> f64) -> Rgb {
        let largest = |color: Rgb| color.into_iter().fold(0.0, f64::max);
        let level_of = |color| match self.mode() {
            Mode::Max => largest(color),
            _ => dot(self.level_weights(), color).max(0.0),
        };
        let encode = |light| self.to.transfer.encode(light);
        // A colour outside the gamut gets as much grey as it takes to bring it in.
        let [r, g, b] = light;
        let grey = largest([-r, -g, -b]);
        let blue = largest([-r * BLUE_FOR_RED, -g * BLUE_FOR_GREEN, -b]);
        let inside = [r + grey, g + grey, b + blue];
        let unit = inside.map(|channel| channel / level_of(inside).max(f64::MIN_POSITIVE));
        let level = level_of(light);
        if self.mode() == Mode::Rgb {
            return unit.map(|channel| encode(curve(channel * level)));
        }
        // One that is too bright for its saturation is dimmed to fit. It then moves towards white,
        // the more so the brighter it should be. That is done on the signals, where it keeps hue.
        let mapped = curve(level);
        let dimming = 1.0 / (largest(unit) * mapped).max(1.0);
        let whitening = [1.0, 1.0, BLUE_WHITENING].map(|share| share * (1.0 - dimming) * mapped);
        [0, 1, 2].map(|c| {
            let signal = encode(unit[c] * mapped * dimming);
            signal + (1.0 - signal) * whitening[c]
        })
    }
}

fn reshape(curve: &ReshapingCurve, own: f64, [a, b, c]: Rgb) -> f64 {
    let x = own.max(curve.range[0].into()).min(curve.range[1].into());
    let pieces = &curve.pieces[..curve.count as usize];
    let piece = pieces.iter().rfind(|piece| x >= piece.start.into());
    let piece = piece.unwrap_or(&pieces[0]);
    let terms = [a, b, c, a * b, a * c, b * c, a * b * c];
    let mut sum = dot(piece.polynomial.map(f64::from), [1.0, x, x * x]);
    for (weights, power) in piece.mmr.iter().zip(1..) {
        let products = weights.iter().zip(terms);
        sum += products
            .map(|(&weight, term)| f64::from(weight) * term.powi(power))
            .sum::<f64>();
    }
    sum.clamp(0.0, 1.0)
}
