//! The mark of a picture that is needed only to decode others.
//!
//! Applications set the buffer flag `DECODE_ONLY`. Software decoders and some parsers lose that, so
//! `dropunwanted` turns it into the custom meta [`NAME`], which has no fields.

/// The name under which the meta is registered.
pub const NAME: &str = "GstHwUnwantedMeta";

/// Whether `buffer` has the flag or the meta.
pub fn is_marked(buffer: &gst::BufferRef) -> bool {
    buffer.flags().contains(gst::BufferFlags::DECODE_ONLY)
        || crate::custom::find(buffer, NAME).is_some()
}

/// Gives `buffer` the flag and the meta.
pub fn mark(buffer: &mut gst::BufferRef) {
    buffer.set_flags(gst::BufferFlags::DECODE_ONLY);
    crate::custom::add(buffer, NAME);
}
