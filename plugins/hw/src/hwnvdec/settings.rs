//! The element's properties.

use gst::SegmentFlags;
use gst::prelude::*;

use gst_hw_device as device;
use gst_hw_device::memory::Stats;
use gst_hw_nvdec::{Bounds, Skip};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwNvDecSkipFrames")]
enum SkipFrames {
    #[default]
    #[enum_value(name = "Decode every picture", nick = "none")]
    None,
    #[enum_value(name = "Skip the pictures that no other refers to", nick = "non-ref")]
    NonRef,
    #[enum_value(name = "Skip all but the keyframes", nick = "non-key")]
    NonKey,
}

#[derive(Default)]
pub struct Settings {
    pub device: String,
    min_engines: u32,
    max_engines: u32,
    max_memory: u64,
    skip_frames: SkipFrames,
}

impl Settings {
    pub fn properties() -> Vec<glib::ParamSpec> {
        vec![
            device::device_property(),
            glib::ParamSpecUInt::builder("min-engines")
                .nick("Minimum engines")
                .blurb(
                    "Decoder engines to use from the start, without waiting to see whether \
                     downstream needs them. The other bounds still hold",
                )
                .mutable_ready()
                .build(),
            glib::ParamSpecUInt::builder("max-engines")
                .nick("Maximum engines")
                .blurb(
                    "The most decoder engines to use on this stream, or 0 for all that the GPU \
                     has. More than one are used only while downstream waits for frames or \
                     scattered pieces are queued, and never on a live stream",
                )
                .mutable_ready()
                .build(),
            glib::ParamSpecUInt64::builder("max-memory")
                .nick("Maximum memory")
                .blurb(
                    "Bytes of GPU memory that parallel decoding may add to what one engine \
                     needs, or 0 to share a quarter of the free memory with the pipeline's \
                     other decoders",
                )
                .mutable_ready()
                .build(),
            glib::ParamSpecEnum::builder::<SkipFrames>("skip-frames")
                .nick("Skip frames")
                .blurb("The pictures to drop before they are decoded")
                .mutable_playing()
                .build(),
            glib::ParamSpecUInt::builder("engines")
                .nick("Engines")
                .blurb("The decoder engines that the GPU has, or 0 if none can be used")
                .read_only()
                .build(),
            Stats::property(),
        ]
    }

    pub fn set(&mut self, name: &str, value: &glib::Value) {
        match name {
            "device" => self.device = value.get().unwrap_or_default(),
            "min-engines" => self.min_engines = value.get().unwrap_or_default(),
            "max-engines" => self.max_engines = value.get().unwrap_or_default(),
            "max-memory" => self.max_memory = value.get().unwrap_or_default(),
            "skip-frames" => self.skip_frames = value.get().unwrap_or_default(),
            _ => unreachable!("GLib checks the name"),
        }
    }

    /// Gives nothing for `stats` and `engines`, which are no settings.
    pub fn get(&self, name: &str) -> Option<glib::Value> {
        Some(match name {
            "device" => self.device.to_value(),
            "min-engines" => self.min_engines.to_value(),
            "max-engines" => self.max_engines.to_value(),
            "max-memory" => self.max_memory.to_value(),
            "skip-frames" => self.skip_frames.to_value(),
            _ => return None,
        })
    }

    pub fn bounds(&self) -> Bounds {
        Bounds {
            min_sessions: self.min_engines as usize,
            max_sessions: match self.max_engines {
                0 => usize::MAX,
                most => most as usize,
            },
            bytes: (self.max_memory > 0).then_some(self.max_memory),
        }
    }

    /// What to skip in a segment with these flags, whose trick mode may ask for more.
    pub fn skip_in(&self, flags: SegmentFlags) -> Skip {
        let skip = self.skip_frames;
        if skip == SkipFrames::NonKey || flags.contains(SegmentFlags::TRICKMODE_KEY_UNITS) {
            Skip::NonKey
        } else if skip == SkipFrames::NonRef
            || flags.contains(SegmentFlags::TRICKMODE_FORWARD_PREDICTED)
        {
            Skip::NonReference
        } else {
            Skip::Nothing
        }
    }
}
