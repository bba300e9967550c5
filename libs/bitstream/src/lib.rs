//! Just enough of the video bitstreams to find things in them. Nothing here trusts its input.

pub mod bits;
pub mod color;
pub mod hdr;
mod inspector;
pub mod nal;
pub mod obu;
pub mod prune;
pub mod units;

pub use inspector::{Inspection, Inspector};
