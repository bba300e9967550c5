//! The H.264 that this plugin writes itself, to go between the pictures that x264 writes.
//!
//! x264 takes milliseconds over a picture however little has changed. So the [`Splicer`] makes one
//! stream from three kinds of picture:
//!
//! - x264's, whose slice headers it rewrites to step over the other two kinds;
//! - a *still*, which skips every macroblock and is no reference, so it may be lost or left out;
//! - a *patch*, which codes a few macroblocks against x264's last picture, and skips the others.
//!
//! Stills and patches are one P slice each. An I slice would not do for a patch, as `h264parse`
//! takes any picture that has one for a keyframe. Section numbers are those of ITU-T H.264.

mod bits;
mod cavlc;
mod macroblock;
mod nal;
mod parameter_sets;
mod residual;
mod samples;
mod slice;
mod splicer;
mod tables;

pub use macroblock::Macroblock;
pub use nal::Framing;
pub use parameter_sets::Headers;
pub use residual::Quantizer;
pub use samples::{Component, Frame, Samples};
pub use splicer::{LONGEST_RUN, Splicer, fuzz};
