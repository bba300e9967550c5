//! A mark on a read-only `GstMemory` that says which frame it holds. Copies do not inherit it.

use glib::translate::IntoGlib;
use gst::ffi;

fn key() -> glib::ffi::GQuark {
    glib::Quark::from_static_str(glib::gstr!("GstMbInfoSeal")).into_glib()
}

/// As pointers, since nothing may be written through a `&MemoryRef`.
fn memories(buffer: &gst::BufferRef) -> impl Iterator<Item = *mut ffi::GstMiniObject> {
    // SAFETY: the buffer is live, and each index is in range.
    let peek = |index| unsafe { ffi::gst_buffer_peek_memory(buffer.as_mut_ptr(), index).cast() };
    (0..buffer.n_memory() as u32).map(peek)
}

pub fn set(buffer: &mut gst::BufferRef, frame: u64) {
    for memory in memories(buffer) {
        // SAFETY: the memory is live, and is the producer's to flag. It takes the copy of the
        // number, and frees it with the function that matches.
        unsafe {
            (*memory).flags |= ffi::GST_MEMORY_FLAG_READONLY;
            let number = glib::ffi::g_malloc(size_of::<u64>());
            number.cast::<u64>().write(frame);
            ffi::gst_mini_object_set_qdata(memory, key(), number, Some(glib::ffi::g_free));
        }
    }
}

pub fn is_set(buffer: &gst::BufferRef, frame: u64) -> bool {
    // SAFETY: the memory is live, and what it holds under this key is the number from `set`.
    let is_marked = |memory| unsafe {
        let number = ffi::gst_mini_object_get_qdata(memory, key());
        number.cast::<u64>().as_ref() == Some(&frame)
    };
    buffer.n_memory() > 0 && memories(buffer).all(is_marked)
}
