//! What the streaming thread knows of a frame as it comes in, and the emitter needs as it goes out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use gst_hw_bitstream::color::Color;
use gst_hw_meta::color::UnnamedColor;
use gst_hw_meta::hdr::HdrMeta;
use gst_hw_nvdec::{FrameId, ParallelDecoder};
use gst_video::video_codec_state::{Readable, VideoCodecState};
use parking_lot::Mutex;

/// The sink pad's caps at some point of the stream.
pub struct Input {
    pub caps: gst::Caps,
    pub state: VideoCodecState<'static, Readable>,
}

impl Input {
    pub fn add_hdr_fields(&self, output: &mut gst::CapsRef) {
        for name in ["mastering-display-info", "content-light-level"] {
            let value = self
                .caps
                .structure(0)
                .and_then(|s| s.get::<&str>(name).ok());
            if let Some(value) = value {
                output.set(name, value);
            }
        }
    }
}

pub struct Ticket {
    pub input: Arc<Input>,
    /// The value of [`Shared::segment`] when it came.
    pub segment: u32,
    pub color: Color,
    pub single_field: Option<gst_video::VideoBufferFlags>,
    /// The metas to attach. The base class carries over those of an `hdrparse` upstream.
    pub unnamed: Option<UnnamedColor>,
    pub hdr: Option<HdrMeta>,
}

/// What the streaming thread and the emitter both use.
pub struct Shared {
    pub decoder: ParallelDecoder,
    pub live: bool,
    pub tickets: Mutex<HashMap<FrameId, Ticket>>,
    /// Counts the segments that have come in.
    pub segment: AtomicU32,
    /// Downstream's answer to the latest allocation query, until the emitter has read it.
    pub allocation: Mutex<Option<gst::Query>>,
}
