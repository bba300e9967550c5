//! What an application links to work with the gst-plugins-hw elements.

mod api;
pub mod context;
pub mod frame;
pub mod hdr;
pub mod mb_info;

pub use api::Api;
