//! The `hw` plugin: frames that stay on the GPU.
//!
//! Dependencies point one way: the elements, [`filter`], [`transfer`], [`memory`], [`device`].

pub mod bitstream;
pub mod color;
pub mod device;
pub mod error;
pub mod filter;
pub mod hdr;
pub mod memory;
pub mod transfer;

mod cltonemap;
mod hdrparse;
mod hwdownload;
mod hwmap;
mod hwnvdec;
mod hwupload;

const AUTHORS: &str = "The gst-plugins-hw developers";

fn plugin_init(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    memory::register();
    hwupload::register(plugin)?;
    hwdownload::register(plugin)?;
    hwmap::register(plugin)?;
    cltonemap::register(plugin)?;
    hwnvdec::register(plugin)?;
    hdrparse::register(plugin)?;
    Ok(())
}

gst::plugin_define!(
    hw,
    env!("CARGO_PKG_DESCRIPTION"),
    plugin_init,
    concat!(env!("CARGO_PKG_VERSION"), "-", env!("COMMIT_ID")),
    "MIT/X11",
    env!("CARGO_PKG_NAME"),
    "gst-plugins-hw",
    "gst-plugins-hw",
    env!("BUILD_REL_DATE")
);
