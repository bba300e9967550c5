//! What an application links to work with the gst-plugins-hw elements.

mod api;
pub mod batch;
pub mod color;
pub mod context;
mod custom;
pub mod frame;
pub mod hdr;
pub mod mb_info;
pub mod unwanted;

pub use api::Api;

/// The largest width and height that any element takes, in pixels.
pub const MAX_DIMENSION: u32 = 16384;
