//! The element's properties.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use glib::{ParamSpec, SendValue, Value};
use gst::prelude::*;

use super::enums::{MbInfoMode, MotionSearch, Partitions, Pass, PsyTune, SpeedPreset, Tune};

pub struct Property {
    pub spec: ParamSpec,
    /// The x264 option that the property stands for, if it is nothing more.
    pub option: Option<&'static str>,
}

pub static PROPERTIES: LazyLock<Vec<Property>> = LazyLock::new(|| {
    let own = own_properties()
        .into_iter()
        .map(|spec| Property { spec, option: None });
    let options = option_properties().into_iter();
    own.chain(options.map(|(option, spec)| Property {
        spec,
        option: Some(option),
    }))
    .collect()
});

/// Completes a property that may be set until the stream starts.
macro_rules! property {
    ($builder:expr, $blurb:expr) => {
        $builder.blurb($blurb).mutable_ready().build()
    };
}

fn switch(name: &str, default: bool, blurb: &str) -> ParamSpec {
    property!(
        glib::ParamSpecBoolean::builder(name).default_value(default),
        blurb
    )
}

fn count(name: &str, range: RangeInclusive<u32>, default: u32, blurb: &str) -> ParamSpec {
    let builder = glib::ParamSpecUInt::builder(name).default_value(default);
    property!(builder.minimum(*range.start()).maximum(*range.end()), blurb)
}

fn frames(name: &str, minimum: i32, default: i32, blurb: &str) -> ParamSpec {
    let builder = glib::ParamSpecInt::builder(name).default_value(default);
    property!(builder.minimum(minimum).maximum(250), blurb)
}

fn factor(name: &str, default: f32, blurb: &str) -> ParamSpec {
    let builder = glib::ParamSpecFloat::builder(name).default_value(default);
    property!(builder.minimum(0.0).maximum(2.0), blurb)
}

fn text(name: &str, default: &str, blurb: &str) -> ParamSpec {
    property!(
        glib::ParamSpecString::builder(name).default_value(default),
        blurb
    )
}

const ANY: u32 = i32::MAX as u32;

fn own_properties() -> Vec<ParamSpec> {
    vec![
        property!(
            glib::ParamSpecEnum::builder::<MbInfoMode>("mb-info"),
            "How to learn which macroblocks are unchanged"
        ),
        count(
            "max-idle-interval",
            0..=ANY,
            0,
            "For recordings: leave out unchanged frames, but send one at least this often, in \
             milliseconds. 0 sends every frame, as does a stream that feeds RTP",
        ),
        glib::ParamSpecBoxed::builder::<gst::Structure>("stats")
            .blurb(
                "Counts since the start: frames, repeated-frames, compared-frames, \
                 encoded-frames, still-frames, patched-frames, replayed-frames, idle-frames, \
                 hinted-blocks, skipped-blocks, ignored-metas",
            )
            .read_only()
            .build(),
        glib::ParamSpecUInt::builder("bitrate")
            .blurb("Bitrate in kbit/s: the target, or with pass=qual the ceiling")
            .minimum(1)
            .maximum(2_048_000)
            .default_value(2048)
            .mutable_playing()
            .build(),
        glib::ParamSpecUInt::builder("vbv-buf-capacity")
            .blurb("Milliseconds over which the bitrate is kept; 0 for no limit")
            .maximum(10_000)
            .default_value(600)
            .mutable_playing()
            .build(),
        property!(
            glib::ParamSpecEnum::builder::<Pass>("pass"),
            "Rate control method"
        ),
        count(
            "quantizer",
            0..=50,
            21,
            "For pass=quant and pass=qual; lower is better and larger",
        ),
        property!(
            glib::ParamSpecEnum::builder_with_default("speed-preset", SpeedPreset::Veryfast),
            "Trades speed for compression. It decides every x264 option whose property is not \
             set. With mb-info=off the default is medium"
        ),
        property!(
            glib::ParamSpecFlags::builder::<Tune>("tune").default_value(Tune::ZERO_LATENCY),
            "Tunings for a use. Without zerolatency, x264 must encode every frame. With \
             mb-info=off the default is none"
        ),
        property!(
            glib::ParamSpecEnum::builder::<PsyTune>("psy-tune"),
            "Tuning for a kind of picture"
        ),
        text(
            "option-string",
            "",
            "x264 options as key1=value1:key2=value2. Properties that are set override them",
        ),
        text(
            "multipass-cache-file",
            "x264.log",
            "The file that passes share their statistics in",
        ),
        count(
            "key-int-max",
            0..=ANY,
            0,
            "Most frames from one keyframe to the next; 0 for ten times the frame rate",
        ),
        switch(
            "byte-stream",
            false,
            "Prefer byte-stream to avc where downstream takes both",
        ),
        switch(
            "interlaced",
            false,
            "Has no effect, as in x264enc: the caps say whether video is interlaced",
        ),
        switch("insert-vui", true, "Write the colorimetry into the stream"),
    ]
}

#[rustfmt::skip]
fn option_properties() -> Vec<(&'static str, ParamSpec)> {
    let partitions = glib::ParamSpecFlags::builder::<Partitions>("analyse");
    let motion_search = glib::ParamSpecEnum::builder::<MotionSearch>("me");
    vec![
        ("threads", count("threads", 0..=ANY, 0, "Threads to encode on; 0 for automatic")),
        ("sliced-threads", switch("sliced-threads", false, "Share each frame between the threads, for less delay")),
        ("sync-lookahead", frames("sync-lookahead", -1, -1, "Frames buffered for the lookahead thread; -1 for automatic")),
        ("rc-lookahead", frames("rc-lookahead", 0, 40, "Frames that rate control looks ahead")),
        ("mbtree", switch("mb-tree", true, "Spend more bits on blocks that later frames refer to")),
        ("intra-refresh", switch("intra-refresh", false, "Refresh with waves of intra blocks, not with IDR frames")),
        ("aud", switch("aud", true, "Start each frame with an access unit delimiter")),
        ("sps-id", count("sps-id", 0..=31, 0, "Number of the SPS and PPS")),
        ("cabac", switch("cabac", true, "Use CABAC entropy coding")),
        ("ref", count("ref", 1..=16, 3, "Reference frames")),
        ("bframes", count("bframes", 0..=16, 0, "Most B-frames in a row; any make x264 ignore hints")),
        ("b-adapt", switch("b-adapt", true, "Choose the number of B-frames from the content")),
        ("b-pyramid", switch("b-pyramid", false, "Let B-frames be references")),
        ("weightb", switch("weightb", false, "Use weighted prediction in B-frames")),
        ("me", property!(motion_search, "Motion search method")),
        ("subme", count("subme", 1..=10, 1, "Effort on sub-pixel motion and partitions; 1 is fastest")),
        ("partitions", property!(partitions, "Partitions to consider")),
        ("8x8dct", switch("dct8x8", false, "Allow the 8x8 transform")),
        ("trellis", switch("trellis", true, "Use trellis quantization")),
        ("nr", count("noise-reduction", 0..=100_000, 0, "Strength of noise reduction")),
        ("qpmin", count("qp-min", 0..=63, 10, "Lowest quantizer")),
        ("qpmax", count("qp-max", 0..=63, 51, "Highest quantizer")),
        ("qpstep", count("qp-step", 0..=63, 4, "Largest change of quantizer between frames")),
        ("ip-factor", factor("ip-factor", 1.4, "Quantizer ratio of P-frames to I-frames")),
        ("pb-factor", factor("pb-factor", 1.3, "Quantizer ratio of B-frames to P-frames")),
    ]
}

/// The properties that have been set. As in `x264enc`, the others leave the preset's choice alone.
#[derive(Clone, Default)]
pub struct Settings(HashMap<&'static str, SendValue>);

impl Settings {
    pub fn set(&mut self, spec: &ParamSpec, value: &Value) {
        // SAFETY: every writable property is a number or a string, which any thread may hold.
        let value = unsafe { value.clone().into_send_value() };
        self.0.insert(spec.name(), value);
    }

    /// Whether the element is to be plain x264, with `x264enc`'s defaults.
    pub fn is_plain(&self) -> bool {
        self.get::<MbInfoMode>("mb-info") == MbInfoMode::Off
    }

    pub fn value(&self, name: &str) -> Value {
        if let Some(value) = self.0.get(name) {
            return Value::clone(value);
        }
        match name {
            "speed-preset" if self.is_plain() => SpeedPreset::Medium.to_value(),
            "tune" if self.is_plain() => Tune::empty().to_value(),
            _ => {
                let mut specs = PROPERTIES.iter().map(|property| &property.spec);
                let spec = specs.find(|spec| spec.name() == name);
                spec.expect("the property exists").default_value().clone()
            }
        }
    }

    pub fn get<T: for<'a> glib::value::FromValue<'a> + 'static>(&self, name: &str) -> T {
        self.value(name).get().expect("the property has this type")
    }

    /// A property as x264's command line spells it; empty for no flags or no string.
    pub fn spelled(&self, name: &str) -> String {
        let value = &self.value(name);
        if let Some((_, variant)) = glib::EnumValue::from_value(value) {
            variant.nick().into()
        } else if let Some((_, flags)) = glib::FlagsValue::from_value(value) {
            flags
                .iter()
                .map(|flag| flag.nick())
                .collect::<Vec<_>>()
                .join(",")
        } else if let Ok(switch) = value.get::<bool>() {
            u8::from(switch).to_string()
        } else if let Ok(factor) = value.get::<f32>() {
            // GLib would write the locale's decimal mark.
            factor.to_string()
        } else {
            let text = value.transform::<String>().ok();
            text.and_then(|text| text.get::<Option<String>>().ok().flatten())
                .unwrap_or_default()
        }
    }

    /// The x264 options, with their values, of the properties that have or have not been set.
    pub fn options(&self, set: bool) -> impl Iterator<Item = (&'static str, String)> {
        PROPERTIES
            .iter()
            .filter(move |property| self.0.contains_key(property.spec.name()) == set)
            .filter_map(|property| Some((property.option?, self.spelled(property.spec.name()))))
            .filter(|(_, value)| !value.is_empty())
    }
}
