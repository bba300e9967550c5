//! Custom metas that decoders and filters carry over to their output, as they have no tags.

use std::sync::Mutex;

use gst::meta::{CustomMeta, MetaRef, MetaRefMut, Standalone};

/// Registers the meta, unless this or another copy of the crate in the process has.
pub fn register(name: &str) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock();
    if !CustomMeta::is_registered(name) {
        CustomMeta::register(name, &[]);
    }
}

pub fn add<'a>(
    buffer: &'a mut gst::BufferRef,
    name: &str,
) -> MetaRefMut<'a, CustomMeta, Standalone> {
    register(name);
    CustomMeta::add(buffer, name).expect("the meta is registered")
}

/// `CustomMeta::from_buffer` takes a global lock, even for a buffer with no such meta.
pub fn find<'a>(buffer: &'a gst::BufferRef, name: &str) -> Option<MetaRef<'a, CustomMeta>> {
    buffer.iter_meta::<gst::Meta>().find_map(|meta| {
        let custom = meta.try_as_custom_meta().cloned();
        custom.filter(|meta| meta.has_name(name))
    })
}
