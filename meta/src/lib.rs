//! What an application links to work with the gst-plugins-hw elements.

pub mod hdr;
