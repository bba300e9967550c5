//! Transfer functions, between a signal from 0 to 1 and light.

/// The brightest light that PQ can code, in nits.
pub const PQ_PEAK: f64 = 10_000.0;
/// HLG is rendered for BT.2100's reference display, which has this peak in nits.
pub const HLG_PEAK: f64 = 1_000.0;
/// The system gamma of that display.
pub const HLG_GAMMA: f64 = 1.2;
/// Where BT.2408 puts SDR's white, and graphics, in an HDR picture.
pub const REFERENCE_WHITE: f64 = 203.0;

// The constants of BT.2100, by its names.
pub const M1: f64 = 2610.0 / 16384.0;
pub const M2: f64 = 2523.0 / 32.0;
pub const C1: f64 = 3424.0 / 4096.0;
pub const C2: f64 = 2413.0 / 128.0;
pub const C3: f64 = 2392.0 / 128.0;

pub const HLG_A: f64 = 0.178_832_77;
pub const HLG_B: f64 = 0.284_668_92;
pub const HLG_C: f64 = 0.559_910_73;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transfer {
    Pq,
    /// Its light is the scene's: the system gamma comes afterwards.
    Hlg,
    Srgb,
    Power(f64),
}

/// The start of a transfer function, where light is `signal * (linear + square * signal)`.
#[derive(Clone, Copy, Debug)]
pub struct Toe {
    /// The signal at which it ends.
    pub end: f64,
    pub linear: f64,
    pub square: f64,
}

impl Toe {
    fn light(self, signal: f64) -> f64 {
        signal * (self.linear + self.square * signal)
    }
}

impl Transfer {
    /// SDR video as a BT.1886 display with a perfect black shows it.
    pub const BT1886: Self = Self::Power(2.4);

    pub fn is_hdr(self) -> bool {
        matches!(self, Self::Pq | Self::Hlg)
    }

    /// The nits that a light of 1 stands for.
    pub fn peak(self) -> f64 {
        match self {
            Self::Pq => PQ_PEAK,
            Self::Hlg => HLG_PEAK,
            Self::Srgb | Self::Power(_) => REFERENCE_WHITE,
        }
    }

    pub fn toe(self) -> Option<Toe> {
        let (end, linear, square) = match self {
            Self::Hlg => (0.5, 0.0, 1.0 / 3.0),
            Self::Srgb => (0.04045, 1.0 / 12.92, 0.0),
            Self::Pq | Self::Power(_) => return None,
        };
        Some(Toe {
            end,
            linear,
            square,
        })
    }

    /// From a signal to light, both from 0 to 1.
    pub fn decode(self, signal: f64) -> f64 {
        let signal = signal.clamp(0.0, 1.0);
        if let Some(toe) = self.toe().filter(|toe| signal <= toe.end) {
            return toe.light(signal);
        }
        match self {
            Self::Pq => {
                let power = signal.powf(1.0 / M2);
                ((power - C1).max(0.0) / (C2 - C3 * power)).powf(1.0 / M1)
            }
            Self::Hlg => (((signal - HLG_C) / HLG_A).exp() + HLG_B) / 12.0,
            Self::Srgb => ((signal + 0.055) / 1.055).powf(2.4),
            Self::Power(gamma) => signal.powf(gamma),
        }
    }

    /// From light to a signal, both from 0 to 1.
    pub fn encode(self, light: f64) -> f64 {
        let light = light.clamp(0.0, 1.0);
        let toe = self.toe().filter(|toe| light <= toe.light(toe.end));
        match (self, toe) {
            (Self::Pq, _) => {
                let power = light.powf(M1);
                ((C1 + C2 * power) / (1.0 + C3 * power)).powf(M2)
            }
            (Self::Hlg, Some(toe)) => (light / toe.square).sqrt(),
            (Self::Hlg, None) => HLG_A * (12.0 * light - HLG_B).ln() + HLG_C,
            (Self::Srgb, Some(toe)) => light / toe.linear,
            (Self::Srgb, None) => 1.055 * light.powf(1.0 / 2.4) - 0.055,
            (Self::Power(gamma), _) => light.powf(1.0 / gamma),
        }
    }
}

/// The PQ signal of `nits`.
pub fn pq(nits: f64) -> f64 {
    Transfer::Pq.encode(nits / PQ_PEAK)
}

/// The nits of a PQ signal.
pub fn nits(pq: f64) -> f64 {
    Transfer::Pq.decode(pq) * PQ_PEAK
}
