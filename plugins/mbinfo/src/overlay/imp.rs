use std::sync::LazyLock;

use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::prelude::*;
use gst_hw_meta::mb_info::MbInfo;
use gst_video::VideoInfo;
use parking_lot::Mutex;

use super::paint;
use crate::filter;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "mbinfooverlay",
        gst::DebugColorFlags::empty(),
        Some("Changed macroblock overlay"),
    )
});

#[derive(Default)]
pub struct MbInfoOverlay {
    info: Mutex<Option<VideoInfo>>,
}

#[glib::object_subclass]
impl ObjectSubclass for MbInfoOverlay {
    const NAME: &str = "GstMbInfoOverlay";
    type Type = super::MbInfoOverlay;
    type ParentType = gst_base::BaseTransform;
}

impl ObjectImpl for MbInfoOverlay {}

impl GstObjectImpl for MbInfoOverlay {}

impl ElementImpl for MbInfoOverlay {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "Changed macroblock overlay",
                "Filter/Effect/Video",
                "Tints red the blocks that a frame's GstMbInfoMeta, from mbinfodetect or an \
                 application, says have changed. Frames without one pass untouched",
                "The gst-plugins-hw developers",
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        filter::pad_templates()
    }
}

impl BaseTransformImpl for MbInfoOverlay {
    const MODE: BaseTransformMode = BaseTransformMode::AlwaysInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

    fn set_caps(&self, caps: &gst::Caps, _output: &gst::Caps) -> Result<(), gst::LoggableError> {
        *self.info.lock() = Some(VideoInfo::from_caps(caps)?);
        Ok(())
    }

    fn transform_ip(
        &self,
        buffer: &mut gst::BufferRef,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        let info = self
            .info
            .lock()
            .clone()
            .ok_or(gst::FlowError::NotNegotiated)?;
        let meta = MbInfo::from_buffer(buffer);
        // The tint comes and goes, so the meta is not true of the painted stream.
        MbInfo::remove(buffer);

        match meta {
            Ok(Some(MbInfo { unchanged, .. })) => {
                let size = (unchanged.grid().width(), unchanged.grid().height());
                if size != (info.width(), info.height()) {
                    gst::warning!(CAT, imp = self, "Ignoring a meta for a picture of {size:?}");
                } else if !unchanged.is_full() {
                    paint::tint_changed(buffer, &info, &unchanged)
                        .map_err(|error| filter::refuse(self, error))?;
                }
            }
            Ok(None) => {}
            Err(error) => gst::warning!(CAT, imp = self, "Ignoring a bad meta: {error}"),
        }
        Ok(gst::FlowSuccess::Ok)
    }
}
