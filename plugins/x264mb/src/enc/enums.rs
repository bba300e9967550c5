//! The types of the properties. Names and numbers are `x264enc`'s, but for [`MbInfoMode`].

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstX264MbEncMbInfo")]
pub enum MbInfoMode {
    #[default]
    #[enum_value(
        name = "Compare each frame with the last, unless a sealed meta says; always right"
    )]
    Auto,
    #[enum_value(name = "Believe a GstMbInfoMeta whose size and reference frame match")]
    Trust,
    #[enum_value(name = "Plain x264, with the defaults of x264enc")]
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstX264MbEncPass")]
pub enum Pass {
    #[default]
    #[enum_value(name = "Constant bitrate")]
    Cbr = 0,
    #[enum_value(name = "Constant quantizer")]
    Quant = 4,
    #[enum_value(name = "Constant quality, capped by bitrate")]
    Qual = 5,
    #[enum_value(name = "First pass of several")]
    Pass1 = 17,
    #[enum_value(name = "Last pass of several")]
    Pass2 = 18,
    #[enum_value(name = "Middle pass of several")]
    Pass3 = 19,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstX264MbEncPreset")]
pub enum SpeedPreset {
    #[enum_value(name = "No preset", nick = "None")]
    None,
    Ultrafast,
    Superfast,
    Veryfast,
    Faster,
    Fast,
    #[default]
    Medium,
    Slow,
    Slower,
    Veryslow,
    Placebo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstX264MbEncPsyTune")]
pub enum PsyTune {
    #[default]
    None,
    Film,
    Animation,
    Grain,
    Psnr,
    Ssim,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstX264MbEncMe")]
pub enum MotionSearch {
    #[enum_value(name = "Diamond")]
    Dia,
    #[default]
    #[enum_value(name = "Hexagon")]
    Hex,
    #[enum_value(name = "Uneven multi-hexagon")]
    Umh,
    #[enum_value(name = "Exhaustive")]
    Esa,
    #[enum_value(name = "Exhaustive, on transformed blocks")]
    Tesa,
}

#[glib::flags(name = "GstX264MbEncTune")]
pub enum Tune {
    #[flags_value(name = "Still pictures", nick = "stillimage")]
    STILL_IMAGE = 0x1,
    #[flags_value(name = "Cheap to decode", nick = "fastdecode")]
    FAST_DECODE = 0x2,
    #[flags_value(name = "No delay and no B-frames", nick = "zerolatency")]
    ZERO_LATENCY = 0x4,
}

#[glib::flags(name = "GstX264MbEncAnalyse")]
pub enum Partitions {
    #[flags_value(name = "Intra 4x4", nick = "i4x4")]
    INTRA_4 = 0x1,
    #[flags_value(name = "Intra 8x8", nick = "i8x8")]
    INTRA_8 = 0x2,
    #[flags_value(name = "P 8x8 and up", nick = "p8x8")]
    P_8 = 0x10,
    #[flags_value(name = "P 4x4 and up", nick = "p4x4")]
    P_4 = 0x20,
    #[flags_value(name = "B 8x8 and up", nick = "b8x8")]
    B_8 = 0x100,
}
