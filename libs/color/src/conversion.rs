//! One pixel's whole way from the source's codes to the output's. The kernels take the same steps.

use glam::{DAffine3, DMat3, DVec3, Vec3};
use gst_hw_meta::hdr::{Reshaping, ReshapingCurve};

use super::transfer::HLG_GAMMA;
use super::{Curve, Rgb, Scene, Space, Transfer, from_rows};

/// To the eye, adding plain grey turns red to pink and green to teal. So the blue channel gets
/// only these shares of it: for a lack of red, for a lack of green, and on the way to white. They
/// minimise the change of hue in ICtCp, IPT and Oklab together.
pub const BLUE_FOR_RED: f64 = 0.75;
pub const BLUE_FOR_GREEN: f64 = 0.25;
pub const BLUE_WHITENING: f64 = 0.7;

/// What a tone curve acts on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The cone responses in IPT's proportions.
    #[default]
    Intensity,
    Luminance,
    /// The largest channel.
    Max,
    /// Each channel.
    Rgb,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToneMap {
    pub curve: Curve,
    pub param: Option<f64>,
    pub mode: Mode,
    /// The target display's peak in nits. For SDR, that is the HDR light that its white stands for.
    pub white: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Conversion<'a> {
    pub from: Space,
    /// With this, `from` must be PQ, and only its depth counts besides.
    pub reshaping: Option<&'a Reshaping>,
    pub to: Space,
    /// For a source that can be brighter than the display.
    pub tone_map: Option<ToneMap>,
}

impl<'a> Conversion<'a> {
    /// Uses `tone_map` only if the source needs one.
    ///
    /// An HDR display shows most light as it is. So there `auto` means BT.2390's curve, which is
    /// exact below its knee, and any curve acts on the largest channel, as BT.2408 advises.
    pub fn new(
        from: Space,
        reshaping: Option<&'a Reshaping>,
        to: Space,
        mut tone_map: ToneMap,
    ) -> Self {
        let mut is_needed = from.transfer.is_hdr();
        if to.transfer.is_hdr() {
            tone_map.white = tone_map.white.min(to.transfer.peak());
            is_needed &= tone_map.white < from.transfer.peak();
            tone_map.mode = Mode::Max;
            if tone_map.curve == Curve::Auto {
                tone_map.curve = Curve::Bt2390;
            }
        }
        Self {
            from,
            reshaping,
            to,
            tone_map: is_needed.then_some(tone_map),
        }
    }

    /// Whether the light changes, rather than only its coding.
    pub fn changes_light(&self) -> bool {
        (self.from.transfer, self.from.primaries) != (self.to.transfer, self.to.primaries)
            || self.reshaping.is_some()
            || self.tone_map.is_some()
    }

    /// The nits of the display's white, which is the unit of light between the two transfers.
    fn white(&self) -> f64 {
        self.tone_map
            .map_or(self.to.transfer.peak(), |map| map.white)
    }

    /// That white as a part of what the output can code. Only an HDR display may have less.
    pub fn headroom(&self) -> f64 {
        match self.to.transfer.is_hdr() {
            true => self.white() / self.to.transfer.peak(),
            false => 1.0,
        }
    }

    /// Whether the source's components are ordinary Y'CbCr.
    pub fn is_from_ycbcr(&self) -> bool {
        self.from.coding.luma_weights.is_some() && self.reshaping.is_none()
    }

    /// From the source's codes to its signals, before any reshaping.
    pub fn to_signals(&self) -> DAffine3 {
        match self.reshaping {
            Some(_) => DAffine3::from_scale(DVec3::ONE / self.from.coding.max_code()),
            None => self.from.coding.to_codes().inverse(),
        }
    }

    /// From reshaped components to PQ signals.
    pub fn after_reshaping(reshaping: &Reshaping) -> DAffine3 {
        let centring = DAffine3::from_translation(-Vec3::from(reshaping.offset).as_dvec3());
        DAffine3::from_mat3(from_rows(reshaping.to_channels)) * centring
    }

    /// From the source's light to the output's primaries, in units of its white.
    pub fn to_output_light(&self) -> DMat3 {
        let output = self.to.primaries;
        let gamut = match self.reshaping {
            Some(reshaping) => output.to_cones().inverse() * from_rows(reshaping.to_cones),
            None => self.from.primaries.to(output),
        };
        let saturation = self.tone_map.map_or(1.0, |map| map.curve.saturation());
        let to_grey = from_rows([output.intensity().to_array(); 3]);
        let saturating = to_grey + (DMat3::IDENTITY - to_grey) * saturation;
        saturating * gamut * (self.from.transfer.peak() / self.white())
    }

    pub fn mode(&self) -> Mode {
        match self.tone_map {
            Some(tone_map) => tone_map.mode,
            None if self.to.transfer.is_hdr() => Mode::Max,
            None => Mode::Luminance,
        }
    }

    /// The output channels' shares of a pixel's level, in the modes that add them up.
    pub fn level_weights(&self) -> DVec3 {
        match self.mode() {
            Mode::Intensity => self.to.primaries.intensity(),
            _ => self.to.primaries.luminance(),
        }
    }

    /// The light of the source's `codes`, in the output's primaries and in units of its white.
    pub fn light(&self, codes: Rgb) -> Rgb {
        let mut signals = self.to_signals().transform_point3(codes.into());
        if let Some(reshaping) = self.reshaping {
            let reshaped =
                [0, 1, 2].map(|i| reshape(&reshaping.curves[i], signals[i], signals.into()));
            signals = Self::after_reshaping(reshaping).transform_point3(reshaped.into());
        }
        let mut light = signals.map(|signal| self.from.transfer.decode(signal));
        if self.from.transfer == Transfer::Hlg {
            light *= (self.from.primaries.luminance().dot(light)).powf(HLG_GAMMA - 1.0);
        }
        (self.to_output_light() * light).into()
    }

    /// The output's codes, not yet rounded, for the source's `codes` in `scene`.
    pub fn apply(&self, codes: Rgb, scene: Scene) -> Rgb {
        let signals = match self.tone_map {
            Some(map) => self.fit(
                self.light(codes),
                map.curve.for_scene(scene, map.white, map.param),
            ),
            None if self.changes_light() => self.fit(self.light(codes), |level| level.min(1.0)),
            None => self.to_signals().transform_point3(codes.into()).into(),
        };
        let coding = self.to.coding;
        coding
            .encode(signals)
            .map(|code| code.clamp(0.0, coding.max_code()))
    }

    /// Brings `light` within the output's range and gamut, and gives its signals.
    fn fit(&self, light: Rgb, curve: impl Fn(f64) -> f64) -> Rgb {
        let largest = |color: Rgb| color.into_iter().fold(0.0, f64::max);
        let level_of = |color: Rgb| match self.mode() {
            Mode::Max => largest(color),
            _ => self.level_weights().dot(color.into()).max(0.0),
        };
        // A colour outside the gamut gets as much grey as it takes to bring it in.
        let [r, g, b] = light;
        let grey = largest([-r, -g, -b]);
        let blue = largest([-r * BLUE_FOR_RED, -g * BLUE_FOR_GREEN, -b]);
        let inside = [r + grey, g + grey, b + blue];
        let unit = inside.map(|channel| channel / level_of(inside).max(f64::MIN_POSITIVE));
        let level = level_of(light);
        if self.mode() == Mode::Rgb {
            return self.encode(unit.map(|channel| curve(channel * level)));
        }
        // One that is too bright for its saturation is dimmed to fit. It then moves towards white,
        // the more so the brighter it should be. That is done on the signals, where it keeps hue.
        let mapped = curve(level);
        let dimming = 1.0 / (largest(unit) * mapped).max(1.0);
        let whitening = [1.0, 1.0, BLUE_WHITENING].map(|share| share * (1.0 - dimming) * mapped);
        let signals = self.encode(unit.map(|channel| channel * mapped * dimming));
        [0, 1, 2].map(|c| signals[c] + (1.0 - signals[c]) * whitening[c])
    }

    /// The output's signals for light that is within its range and gamut.
    fn encode(&self, light: Rgb) -> Rgb {
        let mut light = DVec3::from(light) * self.headroom();
        if self.to.transfer == Transfer::Hlg {
            let luminance = self.to.primaries.luminance().dot(light);
            light *= luminance.max(f64::MIN_POSITIVE).powf(1.0 / HLG_GAMMA - 1.0);
        }
        light.map(|channel| self.to.transfer.encode(channel)).into()
    }
}

fn reshape(curve: &ReshapingCurve, own: f64, [a, b, c]: Rgb) -> f64 {
    let x = own.max(curve.range[0].into()).min(curve.range[1].into());
    let pieces = &curve.pieces[..curve.count as usize];
    let piece = pieces.iter().rfind(|piece| x >= piece.start.into());
    let piece = piece.unwrap_or(&pieces[0]);
    let terms = [a, b, c, a * b, a * c, b * c, a * b * c];
    let mut sum = Vec3::from(piece.polynomial)
        .as_dvec3()
        .dot(DVec3::new(1.0, x, x * x));
    for (weights, power) in piece.mmr.iter().zip(1..) {
        let products = weights.iter().zip(terms);
        sum += products
            .map(|(&weight, term)| f64::from(weight) * term.powi(power))
            .sum::<f64>();
    }
    sum.clamp(0.0, 1.0)
}
