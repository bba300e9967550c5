//! The `mbinfo` plugin: captures, finds and shows the macroblocks that changed.

mod detect;
mod filter;
mod overlay;
mod xdamagesrc;

/// A number for a stream's first frame. A random one keeps the numbers of two producers apart
/// behind an `input-selector`.
fn first_frame_number() -> u64 {
    u64::from(glib::random_int()) << 31
}

fn plugin_init(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst_hw_meta::mb_info::register();
    detect::register(plugin)?;
    overlay::register(plugin)?;
    xdamagesrc::register(plugin)
}

gst::plugin_define!(
    mbinfo,
    env!("CARGO_PKG_DESCRIPTION"),
    plugin_init,
    concat!(env!("CARGO_PKG_VERSION"), "-", env!("COMMIT_ID")),
    "MIT/X11",
    env!("CARGO_PKG_NAME"),
    "gst-plugins-hw",
    "gst-plugins-hw",
    env!("BUILD_REL_DATE")
);
