//! `hwnvdec`: the element around `gst_hw_nvdec`.
//!
//! The streaming thread gives buffers to [`decoding`], and the outlet's thread takes frames through
//! the [`emitter`].

mod caps;
mod decoding;
mod emitter;
mod imp;
mod settings;
#[cfg(test)]
mod tests;
mod tickets;
mod unshown;

use gst::prelude::*;
use gst_hw_nvdec::nvcuvid;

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
