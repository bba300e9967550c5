//! Just enough of the video bitstreams to find things in them. Nothing here trusts its input.

pub mod bits;
pub mod hdr;
pub mod nal;
pub mod obu;
pub mod units;
