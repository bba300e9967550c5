//! The `x264mb` plugin: an H.264 encoder that pays only for what changed.

mod enc;
mod h264;
mod x264;

use std::sync::LazyLock;

#[doc(hidden)]
pub use h264::fuzz;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "x264mbenc",
        gst::DebugColorFlags::empty(),
        Some("x264 encoder with macroblock hints"),
    )
});

fn plugin_init(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst_hw_meta::mb_info::register();
    enc::register(plugin)
}

gst::plugin_define!(
    x264mb,
    env!("CARGO_PKG_DESCRIPTION"),
    plugin_init,
    concat!(env!("CARGO_PKG_VERSION"), "-", env!("COMMIT_ID")),
    "GPL",
    env!("CARGO_PKG_NAME"),
    "gst-plugins-hw",
    "gst-plugins-hw",
    env!("BUILD_REL_DATE")
);
