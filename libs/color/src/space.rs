//! What a picture's numbers mean.

use glam::{DAffine3, DMat3, DVec3};

use super::transfer::pq;
use super::{Rgb, Transfer, from_rows};

const D65: [f64; 2] = [0.3127, 0.3290];

/// The chromaticities of a gamut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Primaries {
    pub rgb: [[f64; 2]; 3],
    pub white: [f64; 2],
}

impl Primaries {
    pub const BT709: Self = Self {
        rgb: [[0.64, 0.33], [0.30, 0.60], [0.15, 0.06]],
        white: D65,
    };
    pub const BT2020: Self = Self {
        rgb: [[0.708, 0.292], [0.170, 0.797], [0.131, 0.046]],
        white: D65,
    };

    /// To XYZ, with this gamut's white adapted to D65 by Bradford's method.
    fn to_xyz(self) -> DMat3 {
        let bradford = from_rows([
            [0.8951, 0.2664, -0.1614],
            [-0.7502, 1.7135, 0.0367],
            [0.0389, -0.0685, 1.0296],
        ]);
        let xyz = |[x, y]: [f64; 2]| DVec3::new(x / y, 1.0, (1.0 - x - y) / y);
        let [red, green, blue] = self.rgb.map(xyz);
        let columns = DMat3::from_cols(red, green, blue);
        let unadapted = columns * DMat3::from_diagonal(columns.inverse() * xyz(self.white));
        let gains = (bradford * xyz(D65)) / (bradford * xyz(self.white));
        bradford.inverse() * DMat3::from_diagonal(gains) * bradford * unadapted
    }

    /// Whether its red lies clearly beyond that of the television standards, as in P3 and BT.2020.
    pub fn is_wide(self) -> bool {
        self.rgb[0][0] > 0.675
    }

    /// Converts linear light to the gamut `other`.
    pub fn to(self, other: Self) -> DMat3 {
        other.to_xyz().inverse() * self.to_xyz()
    }

    /// Each channel's share of the luminance.
    pub fn luminance(self) -> DVec3 {
        self.to_xyz().row(1)
    }

    /// To the cone responses of ICtCp.
    fn to_lms(self) -> DMat3 {
        let lms = from_rows([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096.0;
        lms * self.to(Self::BT2020)
    }

    /// To Hunt-Pointer-Estevez cone responses: those of ICtCp without their 4% of crosstalk.
    pub fn to_cones(self) -> DMat3 {
        let crosstalk = from_rows([[0.92, 0.04, 0.04], [0.04, 0.92, 0.04], [0.04, 0.04, 0.92]]);
        crosstalk.inverse() * self.to_lms()
    }

    /// Each channel's share of the intensity: the cone responses in the proportions of IPT.
    pub fn intensity(self) -> DVec3 {
        self.to_cones().transpose() * DVec3::new(0.4, 0.4, 0.2)
    }
}

/// How three signals from 0 to 1 become a picture's integers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coding {
    /// Kr and Kb of Y'CbCr, or `None` for R'G'B'.
    pub luma_weights: Option<[f64; 2]>,
    pub full_range: bool,
    pub depth: u32,
}

impl Coding {
    pub fn max_code(self) -> f64 {
        f64::from((1u32 << self.depth) - 1)
    }

    /// From R'G'B' to codes, by H.273.
    pub fn to_codes(self) -> DAffine3 {
        let step = f64::from(1u32 << self.depth) / 256.0;
        let (black, luma, chroma) = match self.full_range {
            true => (0.0, self.max_code(), self.max_code()),
            false => (16.0 * step, 219.0 * step, 224.0 * step),
        };
        let Some([kr, kb]) = self.luma_weights else {
            return DAffine3::from_mat3_translation(DMat3::IDENTITY * luma, DVec3::splat(black));
        };
        let kg = 1.0 - kr - kb;
        let differences = from_rows([[kr, kg, kb], [-kr, -kg, 1.0 - kb], [1.0 - kr, -kg, -kb]]);
        let scales = DVec3::new(luma, chroma / (2.0 - 2.0 * kb), chroma / (2.0 - 2.0 * kr));
        DAffine3::from_mat3_translation(
            DMat3::from_diagonal(scales) * differences,
            DVec3::new(black, 128.0 * step, 128.0 * step),
        )
    }

    /// The codes of `signals`, not yet rounded.
    pub fn encode(self, signals: Rgb) -> Rgb {
        self.to_codes().transform_point3(signals.into()).into()
    }

    pub fn decode(self, codes: Rgb) -> Rgb {
        self.to_codes()
            .inverse()
            .transform_point3(codes.into())
            .into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Space {
    pub coding: Coding,
    pub transfer: Transfer,
    pub primaries: Primaries,
}

/// The ITP coordinates (BT.2124) of light in nits.
pub fn itp(light: Rgb, primaries: Primaries) -> Rgb {
    let itp = [
        [2048.0, 2048.0, 0.0],
        [3305.0, -6806.5, 3501.5],
        [17933.0, -17390.0, -543.0],
    ];
    (from_rows(itp) * (primaries.to_lms() * DVec3::from(light)).map(pq) / 4096.0).into()
}

/// The difference between two ITP colours, where 1 is just noticeable.
pub fn delta_e_itp(a: Rgb, b: Rgb) -> f64 {
    720.0 * (a[0] - b[0]).hypot(a[1] - b[1]).hypot(a[2] - b[2])
}
