//! What `cltonemap` should give, by the plugin's `f64` colour code.

use gst_hw_color::transfer::pq;
use gst_hw_color::{
    Coding, Conversion, Curve, Mode, Primaries, Rgb, Scene, Space, ToneMap, Transfer,
};

pub const HDR10: Space = Space {
    coding: Coding {
        luma_weights: Some([0.2627, 0.0593]),
        full_range: false,
        depth: 10,
    },
    transfer: Transfer::Pq,
    primaries: Primaries::BT2020,
};
pub const SDR10: Space = Space {
    coding: Coding {
        luma_weights: Some([0.2126, 0.0722]),
        ..HDR10.coding
    },
    transfer: Transfer::BT1886,
    primaries: Primaries::BT709,
};
/// What the element assumes with no metadata and no measurement.
pub const USUAL_SCENE: Scene = Scene {
    peak: 1000.0 / 203.0,
    average: 20.0 / 203.0,
};

pub fn with_depth(mut space: Space, depth: u32) -> Space {
    space.coding.depth = depth;
    space
}

/// With the element's default curve and mode.
pub fn conversion(from: Space, to: Space) -> Conversion<'static> {
    let tone_map = ToneMap {
        curve: Curve::Auto,
        param: None,
        mode: Mode::Intensity,
        white: 203.0,
    };
    Conversion::new(from, None, to, tone_map)
}

/// The HDR10 codes of light in nits.
pub fn hdr10(light: Rgb) -> Rgb {
    HDR10.coding.encode(light.map(pq))
}
