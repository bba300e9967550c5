use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};

use gst::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::prelude::*;
use gst_hw_meta::mb_info::Grid;
use gst_mbinfo_pixels::MappedFrame;
use gst_video::VideoInfo;
use parking_lot::Mutex;

use super::detector::Detector;
use crate::filter;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "mbinfodetect",
        gst::DebugColorFlags::empty(),
        Some("Unchanged macroblock detector"),
    )
});

struct State {
    info: VideoInfo,
    detector: Detector,
}

#[derive(Default)]
struct Stats {
    frames: u64,
    unchanged_frames: u64,
    blocks: u64,
    unchanged_blocks: u64,
}

#[derive(Default)]
pub struct MbInfoDetect {
    threshold: AtomicU8,
    state: Mutex<Option<State>>,
    stats: Mutex<Stats>,
}

#[glib::object_subclass]
impl ObjectSubclass for MbInfoDetect {
    const NAME: &str = "GstMbInfoDetect";
    type Type = super::MbInfoDetect;
    type ParentType = gst_base::BaseTransform;
}

impl ObjectImpl for MbInfoDetect {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<[glib::ParamSpec; 2]> = LazyLock::new(|| {
            [
                glib::ParamSpecUInt::builder("threshold")
                    .nick("Threshold")
                    .blurb(
                        "How far a sample may stray, in 8-bit codes, before its block counts as \
                         changed. 0 is exact, for screens; set it just above a camera's noise. \
                         Slow changes add up until they pass it",
                    )
                    .maximum(u8::MAX.into())
                    .mutable_playing()
                    .build(),
                glib::ParamSpecBoxed::builder::<gst::Structure>("stats")
                    .nick("Statistics")
                    .blurb("Counts since the start: frames, unchanged-frames, blocks, unchanged-blocks")
                    .read_only()
                    .build(),
            ]
        });
        &*PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        match pspec.name() {
            "threshold" => {
                let threshold: u32 = value.get().expect("GObject checked the type");
                self.threshold.store(threshold as u8, Ordering::Relaxed);
            }
            name => unreachable!("no writable property {name}"),
        }
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        match pspec.name() {
            "threshold" => u32::from(self.threshold.load(Ordering::Relaxed)).to_value(),
            "stats" => {
                let stats = self.stats.lock();
                gst::Structure::builder("application/x-mbinfodetect-stats")
                    .field("frames", stats.frames)
                    .field("unchanged-frames", stats.unchanged_frames)
                    .field("blocks", stats.blocks)
                    .field("unchanged-blocks", stats.unchanged_blocks)
                    .build()
                    .to_value()
            }
            name => unreachable!("no property {name}"),
        }
    }
}

impl GstObjectImpl for MbInfoDetect {}

impl ElementImpl for MbInfoDetect {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "Unchanged macroblock detector",
                "Filter/Analyzer/Video",
                "Compares frames, and attaches a GstMbInfoMeta that flags the unchanged 16x16 \
                 blocks, for mbinfooverlay or x264mbenc mb-info=trust",
                "The gst-plugins-hw developers",
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        filter::pad_templates()
    }
}

impl BaseTransformImpl for MbInfoDetect {
    const MODE: BaseTransformMode = BaseTransformMode::AlwaysInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

    fn start(&self) -> Result<(), gst::ErrorMessage> {
        *self.stats.lock() = Stats::default();
        Ok(())
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        *self.state.lock() = None;
        Ok(())
    }

    fn set_caps(&self, caps: &gst::Caps, _output: &gst::Caps) -> Result<(), gst::LoggableError> {
        let info = VideoInfo::from_caps(caps)?;
        let grid = Grid::macroblocks(info.width(), info.height())
            .map_err(|error| gst::loggable_error!(CAT, "{error}"))?;
        *self.state.lock() = Some(State {
            info,
            detector: Detector::new(grid),
        });
        Ok(())
    }

    fn transform_ip(
        &self,
        buffer: &mut gst::BufferRef,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        if gst_mbinfo_pixels::is_repeat(buffer) {
            return Ok(gst::FlowSuccess::Ok);
        }
        let threshold = self.threshold.load(Ordering::Relaxed);
        let examined = {
            let mut state = self.state.lock();
            let State { info, detector } = state.as_mut().ok_or(gst::FlowError::NotNegotiated)?;
            MappedFrame::new(buffer, info)
                .map(|frame| detector.examine(&frame.picture(), threshold))
        };
        let meta = examined.map_err(|error| filter::refuse(self, error))?;
        meta.attach(buffer);

        let (unchanged, blocks) = (meta.unchanged.count(), meta.unchanged.grid().blocks());
        gst::log!(
            CAT,
            imp = self,
            "{unchanged} of {blocks} blocks are unchanged"
        );
        let mut stats = self.stats.lock();
        stats.frames += 1;
        stats.unchanged_frames += u64::from(unchanged == blocks);
        stats.blocks += blocks as u64;
        stats.unchanged_blocks += unchanged as u64;
        Ok(gst::FlowSuccess::Ok)
    }
}
