//! Tone curves. Light is in units of the display's white on both sides.

use super::transfer::{PQ_PEAK, nits, pq};

/// What a curve adapts to, in units of the display's white.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scene {
    pub peak: f64,
    pub average: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Curve {
    /// Adapts to the scene's peak and average.
    #[default]
    Auto,
    /// The EETF of ITU-R BT.2390.
    Bt2390,
    /// The curve of ITU-R BT.2446, method A.
    Bt2446a,
    // The rest are as in FFmpeg.
    Clip,
    Linear,
    Gamma,
    Reinhard,
    Hable,
    Mobius,
}

impl Curve {
    /// The curve for one scene, from a level to one from 0 to 1. `white` is the display's, in
    /// nits. A scene that is dimmer than that display is not stretched.
    pub fn for_scene(self, scene: Scene, white: f64, param: Option<f64>) -> impl Fn(f64) -> f64 {
        let peak = scene.peak.max(1.0);
        let adapted = Photoreceptor::adapted(peak, scene.average);
        move |level: f64| {
            let level = level.max(0.0);
            let mapped = match self {
                Self::Clip => level * param.unwrap_or(1.0),
                Self::Linear => level / peak * param.unwrap_or(1.0),
                _ if level >= peak => 1.0,
                Self::Auto => adapted.response(level / peak),
                Self::Bt2390 => bt2390(level * white, peak * white, white) / white,
                Self::Bt2446a => bt2446a(level / peak, peak * white, white),
                Self::Gamma => gamma(level, peak, param.unwrap_or(1.8).max(0.01)),
                Self::Reinhard => reinhard(level, peak, param.unwrap_or(0.5).clamp(0.001, 0.999)),
                Self::Hable => hable(level) / hable(peak),
                Self::Mobius => mobius(level, peak, param.unwrap_or(0.3).min(0.999)),
            };
            mapped.clamp(0.0, 1.0)
        }
    }

    pub fn uses_average(self) -> bool {
        self == Self::Auto
    }

    /// The factor on a colour's distance from grey, which makes up for the contrast that is lost.
    pub fn saturation(self) -> f64 {
        if self == Self::Auto { 1.05 } else { 1.0 }
    }
}

/// The `auto` curve: a Naka-Rushton response, which is a power law in the shadows and rolls off
/// to reach white at the peak. The constants are a least-squares fit to libplacebo's pictures.
struct Photoreceptor {
    /// How suddenly the roll-off sets in.
    sharpness: f64,
    knee: f64,
}

impl Photoreceptor {
    /// The shadows' exponent.
    const CONTRAST: f64 = 1.13;

    fn adapted(peak: f64, average: f64) -> Self {
        let (peak, average) = (peak.log2(), average.max(1e-6).log2());
        let rise = |stops: f64| 1.0 / (1.0 + (-stops).exp2());
        // Exposure is in stops above scaling the peak to white. A dark scene keeps nearly its own
        // brightness, and one whose average is near its peak needs the room for its highlights.
        let (dark, bright) = (0.48 + 0.93 * peak, 0.62 + 0.06 * peak);
        let exposure = dark + (bright - dark) * rise(1.45 * (average + 3.04 - 0.873 * peak));
        let sharpness = (0.77 + 0.71 * rise(2.6 * (average + 3.4))) / (1.0 + 0.078 * peak);
        let knee = (-exposure * sharpness / Self::CONTRAST).exp2();
        Self { sharpness, knee }
    }

    fn response(&self, of_peak: f64) -> f64 {
        let x = of_peak.powf(self.sharpness);
        (x / (x + self.knee * (1.0 - x))).powf(Self::CONTRAST / self.sharpness)
    }
}

/// In nits, with both blacks at zero.
fn bt2390(level: f64, peak: f64, white: f64) -> f64 {
    let (signal, top) = (pq(level) / pq(peak), pq(white) / pq(peak));
    let knee = 1.5 * top - 0.5;
    if signal <= knee {
        return level;
    }
    let t = (signal - knee) / (1.0 - knee);
    let spline = (2.0 * t.powi(3) - 3.0 * t * t + 1.0) * knee
        + (t.powi(3) - 2.0 * t * t + t) * (1.0 - knee)
        + (3.0 * t * t - 2.0 * t.powi(3)) * top;
    nits(spline * pq(peak))
}

fn bt2446a(of_peak: f64, peak: f64, white: f64) -> f64 {
    let [hdr, sdr] = [peak, white].map(|nits| 1.0 + 32.0 * (nits / PQ_PEAK).powf(1.0 / 2.4));
    let y = (1.0 + (hdr - 1.0) * of_peak.powf(1.0 / 2.4)).log(hdr);
    let compressed = match y {
        ..=0.7399 => 1.0770 * y,
        ..0.9909 => -1.1510 * y * y + 2.7811 * y - 0.6302,
        _ => 0.5 * y + 0.5,
    };
    ((sdr.powf(compressed) - 1.0) / (sdr - 1.0)).powf(2.4)
}

fn gamma(level: f64, peak: f64, gamma: f64) -> f64 {
    let above_toe = level.max(0.05);
    (above_toe / peak).powf(1.0 / gamma) * level / above_toe
}

fn reinhard(level: f64, peak: f64, contrast: f64) -> f64 {
    let offset = (1.0 - contrast) / contrast;
    level / (level + offset) * (peak + offset) / peak
}

fn hable(x: f64) -> f64 {
    let (a, b, c, d, e, f) = (0.15, 0.50, 0.10, 0.20, 0.02, 0.30);
    (x * (a * x + c * b) + d * e) / (x * (a * x + b) + d * f) - e / f
}

/// The Möbius function that leaves the diagonal smoothly at `knee` and reaches 1 at `peak`.
fn mobius(level: f64, peak: f64, knee: f64) -> f64 {
    let over = (level - knee).max(0.0);
    let bend = 1.0 / (1.0 - knee) - 1.0 / (peak - knee);
    level.min(knee) + over / (1.0 + bend * over)
}
