//! `hwnvdec`: NVIDIA's video decoder, with all of a GPU's engines on one stream.
//!
//! ```text
//! streaming thread      one thread for each engine       the outlet's thread
//! stream, splitter  ->  feeder, nvcuvid::session    ->   emitter
//!                  \___ scheduler, run by engines ___/
//! ```
//!
//! The governor sets how many engines run, within the budget of the GPU. Only `nvcuvid` knows the
//! driver; the rest sees it through the traits in `session`.

mod budget;
mod caps;
mod emitter;
mod engines;
mod feeder;
mod governor;
mod imp;
mod nvcuvid;
mod scheduler;
mod session;
mod settings;
mod splitter;
mod stream;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use gst::prelude::*;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hwnvdec",
        gst::DebugColorFlags::empty(),
        Some("NVDEC decoder"),
    )
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwNvDecSkipFrames")]
pub enum SkipFrames {
    #[default]
    #[enum_value(name = "Decode every picture", nick = "none")]
    None,
    #[enum_value(name = "Skip the pictures that no other refers to", nick = "non-ref")]
    NonRef,
    #[enum_value(name = "Skip all but the keyframes", nick = "non-key")]
    NonKey,
}

glib::wrapper! {
    pub struct HwNvDec(ObjectSubclass<imp::HwNvDec>)
        @extends gst_video::VideoDecoder, gst::Element, gst::Object;
}

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    // The registry caches the rank, so it must look again when the loader might find a driver.
    let flags = gst::PluginDependencyFlags::empty();
    plugin.add_dependency(&["LD_LIBRARY_PATH"], &[], &[nvcuvid::LIBRARY], flags);
    plugin.add_dependency(&[], &["/etc"], &["ld.so.cache"], flags);
    // Above upstream's NVDEC elements, which are at most one above primary.
    let rank = match nvcuvid::is_installed() {
        true => gst::Rank::PRIMARY + 2,
        false => gst::Rank::NONE,
    };
    gst::Element::register(Some(plugin), "hwnvdec", rank, HwNvDec::static_type())
}
