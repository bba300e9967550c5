//! Gives the base class back the frames that will have no picture.
//!
//! That is done at once, as it walks its list of frames several times for each that is pushed. But
//! it would push the events of such a frame ahead of the earlier frames that are still being decoded.
//! So the latest stays in the list, until the next frame has taken over its events.

use glib::translate::ToGlibPtr;
use gst_hw_nvdec::FrameId;
use gst_video::prelude::*;
use gst_video::{VideoCodecFrame, VideoDecoder};

/// Only the streaming thread uses it.
#[derive(Clone, Copy, Default)]
pub struct Unshown {
    latest: Option<FrameId>,
    /// Some frame since the last flush was to have a picture.
    has_awaited_any: bool,
}

impl Unshown {
    /// Moves the events that wait for a frame on to the `next`.
    pub fn pass_events_to(self, decoder: &VideoDecoder, next: &VideoCodecFrame) {
        let Some(unshown) = self.frame(decoder) else {
            return;
        };
        let (from, to) = (unshown.to_glib_none().0, next.to_glib_none().0);
        // SAFETY: both frames hold the stream lock, and own their lists, in which the newest is first.
        unsafe {
            let older = std::mem::take(&mut (*from).events);
            (*to).events = glib::ffi::g_list_concat((*to).events, older);
        }
        decoder.release_frame(unshown);
    }

    /// Notes whether the latest frame `is_awaited`.
    pub fn note(&mut self, id: FrameId, is_awaited: bool) {
        self.latest = (!is_awaited).then_some(id);
        self.has_awaited_any |= is_awaited;
    }

    /// Gives back the latest, once the earlier frames have been pushed.
    pub fn release(self, decoder: &VideoDecoder, is_end_of_stream: bool) {
        let Some(frame) = self.frame(decoder) else {
            return;
        };
        if is_end_of_stream && !self.has_awaited_any {
            // Otherwise it would post "no valid frames" for a stream of which none was wanted.
            let _ = decoder.drop_frame(frame);
        } else {
            decoder.release_frame(frame);
        }
    }

    /// Gives nothing once it has been given back.
    fn frame(self, decoder: &VideoDecoder) -> Option<VideoCodecFrame<'_>> {
        decoder.frame(self.latest? as i32)
    }
}
