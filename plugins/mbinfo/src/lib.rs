//! The `mbinfo` plugin: finds and shows the macroblocks that did not change.

mod detect;
mod filter;
mod overlay;

fn plugin_init(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    gst_hw_meta::mb_info::register();
    detect::register(plugin)?;
    overlay::register(plugin)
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
