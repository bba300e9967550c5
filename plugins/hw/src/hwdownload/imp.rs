use std::sync::LazyLock;

use gst::subclass::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::prelude::*;

use crate::filter::{self, Filter, FilterImpl, Stage};
use gst_hw_device::Api;
use gst_hw_device::transfer::{Copying, MemoryKind, Policy};

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hwdownload",
        gst::DebugColorFlags::empty(),
        Some("Download from a device"),
    )
});

#[derive(Default)]
pub struct HwDownload;

impl Stage for HwDownload {
    fn category(&self) -> gst::DebugCategory {
        *CAT
    }

    fn outputs(&self, _apis: &[Api]) -> Vec<MemoryKind> {
        MemoryKind::OF_HOST.into()
    }

    fn policy(&self) -> Policy {
        Copying::Always.into()
    }
}

#[glib::object_subclass]
impl ObjectSubclass for HwDownload {
    const NAME: &'static str = "GstHwDownload";
    type Type = super::HwDownload;
    type ParentType = Filter;
}

impl ObjectImpl for HwDownload {}

impl GstObjectImpl for HwDownload {}

impl ElementImpl for HwDownload {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let description =
                "Copies frames from a CUDA or OpenCL device to system memory, several at a time";
            gst::subclass::ElementMetadata::new(
                "Download from a device",
                "Filter/Video/Hardware",
                description,
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> =
            LazyLock::new(filter::pad_templates::<HwDownload>);
        &TEMPLATES
    }
}

impl BaseTransformImpl for HwDownload {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;
}

impl FilterImpl for HwDownload {}
