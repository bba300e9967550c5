//! Owning wrappers for libx264.

mod encoder;
mod log;
mod params;

pub use encoder::{Encoder, FrameType, Input, Output};
pub use params::{Params, level};

/// A setting or a call that libx264 refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("x264 has no option `{0}`; `x264 --fullhelp` lists them")]
    OptionName(String),
    #[error("`{value}` is not a value for x264's option `{name}`; see `x264 --fullhelp`")]
    OptionValue { name: String, value: String },
    #[error(
        "x264 has no preset `{preset}` with the tunings `{tunings}`; use one psy tuning at most"
    )]
    Preset { preset: String, tunings: String },
    #[error("the {0} profile cannot hold interlaced or lossless video; ask for a higher one")]
    Profile(&'static str),
    #[error("x264 cannot {action}: {reason}")]
    Call {
        action: &'static str,
        reason: String,
    },
}
