//! Keeps sticky events on a source pad, where a later one of the same kind replaces them.

use glib::translate::from_glib_borrow;
use gst::ffi;
use gst::prelude::*;

type Condition = fn(&gst::Pad) -> bool;

/// The events go downstream with the first buffer or event after `condition` has ceased to hold.
pub fn hold_back_while(pad: &gst::Pad, condition: Condition) {
    // The bindings' own probes make GStreamer 1.22 free a null pointer when they drop an event.
    unsafe extern "C" fn probe(
        pad: *mut ffi::GstPad,
        info: *mut ffi::GstPadProbeInfo,
        condition: glib::ffi::gpointer,
    ) -> ffi::GstPadProbeReturn {
        // SAFETY: the probe is called only for events, with the `Condition` that it was given.
        let is_held = unsafe {
            let condition = std::mem::transmute::<glib::ffi::gpointer, Condition>(condition);
            gst::EventRef::from_ptr((*info).data.cast()).is_sticky()
                && condition(&from_glib_borrow(pad))
        };
        if is_held {
            ffi::GST_PAD_PROBE_DROP
        } else {
            ffi::GST_PAD_PROBE_OK
        }
    }
    let events = ffi::GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM;
    // SAFETY: a function pointer needs no freeing.
    unsafe { ffi::gst_pad_add_probe(pad.as_ptr(), events, Some(probe), condition as _, None) };
}
