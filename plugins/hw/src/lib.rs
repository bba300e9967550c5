//! The `hw` plugin: frames that stay on the GPU.
//!
//! Each element has a folder. The work behind them is in the crates under `libs/`.

mod cldeinterlace;
mod cltensor;
mod cltonemap;
mod dropunwanted;
mod filter;
mod hdrparse;
mod hwdownload;
mod hwmap;
mod hwnvdec;
mod hwupload;
mod orientation;
mod outlet;
mod passing;
mod picture;
mod unnamed_color;

const AUTHORS: &str = "The gst-plugins-hw developers";

fn plugin_init(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst_hw_device::memory::register();
    hwupload::register(plugin)?;
    hwdownload::register(plugin)?;
    hwmap::register(plugin)?;
    cltonemap::register(plugin)?;
    cldeinterlace::register(plugin)?;
    cltensor::register(plugin)?;
    hwnvdec::register(plugin)?;
    hdrparse::register(plugin)?;
    dropunwanted::register(plugin)?;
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
