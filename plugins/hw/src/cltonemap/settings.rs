//! The element's properties.

use gst::prelude::*;

use gst_hw_color::transfer::{PQ_PEAK, REFERENCE_WHITE};
use gst_hw_color::{Curve, Mode};
use gst_hw_render::ToneSettings;
use gst_video::VideoOrientationMethod;

/// The tone curves' tables reach from this white to PQ's peak.
pub const MIN_TARGET_PEAK: f64 = 48.0;

/// Declares the GType of an enum that a library crate owns, and the conversions between the two.
macro_rules! property_enum {
    ($property:ident for $plain:ident as $name:tt { $($variant:ident $nick:tt $text:tt,)* }) => {
        #[derive(Clone, Copy, glib::Enum)]
        #[enum_type(name = $name)]
        enum $property {
            $(#[enum_value(name = $text, nick = $nick)] $variant,)*
        }

        impl From<$plain> for $property {
            fn from(value: $plain) -> Self {
                match value { $($plain::$variant => Self::$variant,)* }
            }
        }

        impl From<$property> for $plain {
            fn from(value: $property) -> Self {
                match value { $($property::$variant => Self::$variant,)* }
            }
        }
    };
}

property_enum!(CurveProperty for Curve as "GstHwToneCurve" {
    Auto "auto" "Adapts to the scene's peak and average",
    Bt2390 "bt2390" "The EETF of ITU-R BT.2390: exact below its knee",
    Bt2446a "bt2446a" "The curve of ITU-R BT.2446, method A",
    Clip "clip" "Cuts off at white; curve-param is a gain (1)",
    Linear "linear" "Scales the peak to white; curve-param is a gain (1)",
    Gamma "gamma" "A power law; curve-param is its gamma (1.8)",
    Reinhard "reinhard" "Reinhard's curve; curve-param is its contrast (0.5)",
    Hable "hable" "Hable's filmic curve",
    Mobius "mobius" "Exact below curve-param (0.3), smooth above",
});

property_enum!(ModeProperty for Mode as "GstHwToneMode" {
    Intensity "intensity" "Perceived intensity: keeps hue and balances colours",
    Luminance "luminance" "Luminance: keeps hue",
    Max "max" "The largest channel: keeps hue and saturation, but is darker",
    Rgb "rgb" "Each channel: bright colours fade and shift, as on film",
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwDither")]
pub enum Dither {
    #[default]
    #[enum_value(name = "Ordered for 8-bit output, else none", nick = "auto")]
    Auto,
    #[enum_value(name = "Round to the nearest code", nick = "none")]
    None,
    #[enum_value(name = "A fine, fixed pattern at any depth", nick = "ordered")]
    Ordered,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// Its display's peak depends on the output, and comes from [`Settings::target_peak`].
    pub tone: ToneSettings,
    /// In nits, if it was set.
    pub target_peak: Option<f64>,
    pub dither: Dither,
    pub direction: VideoOrientationMethod,
    pub add_borders: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tone: ToneSettings::default(),
            target_peak: None,
            dither: Dither::default(),
            direction: VideoOrientationMethod::Auto,
            add_borders: true,
        }
    }
}

impl Settings {
    pub fn properties() -> Vec<glib::ParamSpec> {
        let defaults = Self::default();
        vec![
            glib::ParamSpecEnum::builder_with_default("curve", CurveProperty::Auto)
                .nick("Curve")
                .blurb("How HDR's range of light is fitted into SDR's")
                .mutable_playing()
                .build(),
            glib::ParamSpecDouble::builder("curve-param")
                .nick("Curve parameter")
                .blurb("Tunes the curves that name it, as FFmpeg's param does; below 0 is the curve's default")
                .minimum(-1.0)
                .maximum(100.0)
                .default_value(-1.0)
                .mutable_playing()
                .build(),
            glib::ParamSpecEnum::builder_with_default("mode", ModeProperty::Intensity)
                .nick("Mode")
                .blurb("What the curve acts on")
                .mutable_playing()
                .build(),
            glib::ParamSpecDouble::builder("peak")
                .nick("Peak")
                .blurb("The source's brightest light in nits; 0 measures it, or without peak-detect takes it from the metadata")
                .minimum(0.0)
                .maximum(PQ_PEAK)
                .mutable_playing()
                .build(),
            glib::ParamSpecDouble::builder("target-peak")
                .nick("Target peak")
                .blurb("The HDR light in nits that SDR's white stands for; lower gives a brighter picture. Once set, it is also the peak of HDR output")
                .minimum(MIN_TARGET_PEAK)
                .maximum(PQ_PEAK)
                .default_value(REFERENCE_WHITE)
                .mutable_playing()
                .build(),
            glib::ParamSpecBoolean::builder("peak-detect")
                .nick("Peak detection")
                .blurb("Measure each scene's peak and average, rather than trust the metadata")
                .default_value(defaults.tone.peak_detect)
                .mutable_playing()
                .build(),
            glib::ParamSpecEnum::builder::<Dither>("dither")
                .nick("Dither")
                .blurb("Hides the banding that rounding gives to smooth areas")
                .mutable_playing()
                .build(),
            glib::ParamSpecEnum::builder_with_default("video-direction", defaults.direction)
                .nick("Video direction")
                .blurb("How the picture is turned; auto follows the orientation tag, and resets it")
                .mutable_playing()
                .build(),
            glib::ParamSpecBoolean::builder("add-borders")
                .nick("Add borders")
                .blurb("Keep the picture's shape between black borders, where the caps fix another")
                .default_value(defaults.add_borders)
                .mutable_playing()
                .build(),
        ]
    }

    pub fn set(&mut self, name: &str, value: &glib::Value) {
        const TYPE: &str = "GObject checks the type";
        let number = || value.get::<f64>().expect(TYPE);
        match name {
            "curve" => self.tone.map.curve = value.get::<CurveProperty>().expect(TYPE).into(),
            "curve-param" => self.tone.map.param = Some(number()).filter(|&param| param >= 0.0),
            "mode" => self.tone.map.mode = value.get::<ModeProperty>().expect(TYPE).into(),
            "peak" => self.tone.peak = Some(number()).filter(|&peak| peak > 0.0),
            "target-peak" => self.target_peak = Some(number()),
            "peak-detect" => self.tone.peak_detect = value.get().expect(TYPE),
            "dither" => self.dither = value.get().expect(TYPE),
            "video-direction" => self.direction = value.get().expect(TYPE),
            "add-borders" => self.add_borders = value.get().expect(TYPE),
            _ => unreachable!("GObject checks the name"),
        }
    }

    pub fn get(&self, name: &str) -> glib::Value {
        match name {
            "curve" => CurveProperty::from(self.tone.map.curve).to_value(),
            "curve-param" => self.tone.map.param.unwrap_or(-1.0).to_value(),
            "mode" => ModeProperty::from(self.tone.map.mode).to_value(),
            "peak" => self.tone.peak.unwrap_or(0.0).to_value(),
            "target-peak" => self.target_peak.unwrap_or(REFERENCE_WHITE).to_value(),
            "peak-detect" => self.tone.peak_detect.to_value(),
            "dither" => self.dither.to_value(),
            "video-direction" => self.direction.to_value(),
            "add-borders" => self.add_borders.to_value(),
            _ => unreachable!("GObject checks the name"),
        }
    }

    pub fn dithers(&self, depth: u32) -> bool {
        self.dither == Dither::Ordered || (self.dither == Dither::Auto && depth == 8)
    }
}
