//! The `hw` plugin.

pub mod bitstream;
pub mod hdr;
pub mod hdrparse;
