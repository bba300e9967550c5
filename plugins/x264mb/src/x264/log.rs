//! Sends x264's messages to GStreamer's log, and keeps its last error.

use std::ffi::{CStr, c_char, c_int, c_void};

use parking_lot::Mutex;
use x264_sys as sys;

use crate::CAT;

unsafe extern "C" {
    /// Declared without its arguments, as stable Rust cannot name the type of a `va_list`.
    fn g_strdup_vprintf();
}

#[derive(Default)]
pub struct Log {
    last_error: Mutex<Option<String>>,
}

impl Log {
    /// Points `params` at this log, which must outlive every encoder opened from them.
    pub fn install(&self, params: &mut sys::x264_param_t) {
        params.pf_log = Some(receive);
        params.p_log_private = std::ptr::from_ref(self).cast_mut().cast();
        params.i_log_level = sys::X264_LOG_INFO as c_int;
    }

    /// The error for a call that has just failed.
    pub fn error(&self, action: &'static str) -> super::Error {
        let reason = self.last_error.lock().take();
        super::Error::Call {
            action,
            reason: reason.unwrap_or_else(|| "it gave no reason".into()),
        }
    }
}

unsafe extern "C" fn receive<VaList>(
    log: *mut c_void,
    level: c_int,
    format: *const c_char,
    arguments: VaList,
) {
    type Vprintf<VaList> = unsafe extern "C" fn(*const c_char, VaList) -> *mut c_char;
    // SAFETY: `Vprintf` is the function's real signature, and x264 passes a format with matching
    // arguments. The string that comes back is ours, and is copied before it is freed.
    let text = unsafe {
        let vprintf =
            std::mem::transmute::<unsafe extern "C" fn(), Vprintf<VaList>>(g_strdup_vprintf);
        let formatted = vprintf(format, arguments);
        let text = CStr::from_ptr(formatted).to_string_lossy().into_owned();
        glib::ffi::g_free(formatted.cast());
        text
    };
    let text = text.trim_end();

    match level as u32 {
        sys::X264_LOG_ERROR => {
            gst::error!(CAT, "{text}");
            // SAFETY: `install` set this pointer to a log that outlives the encoder.
            let log = unsafe { &*log.cast::<Log>() };
            *log.last_error.lock() = Some(text.into());
        }
        sys::X264_LOG_WARNING => gst::warning!(CAT, "{text}"),
        _ => gst::info!(CAT, "{text}"),
    }
}
