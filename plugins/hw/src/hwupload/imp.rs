use std::sync::LazyLock;

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use crate::filter::{self, DeriveDevice, Filter, FilterImpl, Stage};
use gst_hw_device::Api;
use gst_hw_device::transfer::{Copying, MemoryKind, Policy};

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hwupload",
        gst::DebugColorFlags::empty(),
        Some("Upload to a device"),
    )
});

#[derive(Default)]
pub struct HwUpload {
    derive_device: Mutex<DeriveDevice>,
}

impl Stage for HwUpload {
    fn category(&self) -> gst::DebugCategory {
        *CAT
    }

    fn requires(&self) -> Option<Api> {
        self.derive_device.lock().api()
    }

    fn outputs(&self, apis: &[Api]) -> Vec<MemoryKind> {
        match self.requires() {
            Some(api) => MemoryKind::on(&[api]),
            None => [MemoryKind::on(apis), vec![MemoryKind::DmaBuf]].concat(),
        }
    }

    fn policy(&self) -> Policy {
        Copying::Always.into()
    }
}

#[glib::object_subclass]
impl ObjectSubclass for HwUpload {
    const NAME: &'static str = "GstHwUpload";
    type Type = super::HwUpload;
    type ParentType = Filter;
}

impl ObjectImpl for HwUpload {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<[glib::ParamSpec; 1]> =
            LazyLock::new(|| [DeriveDevice::property()]);
        &*PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, _pspec: &glib::ParamSpec) {
        *self.derive_device.lock() = value.get().expect("GObject checks the type");
    }

    fn property(&self, _id: usize, _pspec: &glib::ParamSpec) -> glib::Value {
        self.derive_device.lock().to_value()
    }
}

impl GstObjectImpl for HwUpload {}

impl ElementImpl for HwUpload {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let description = "Copies frames from system or fd memory to a CUDA or OpenCL device";
            gst::subclass::ElementMetadata::new(
                "Upload to a device",
                "Filter/Video/Hardware",
                description,
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> =
            LazyLock::new(filter::pad_templates::<HwUpload>);
        &TEMPLATES
    }
}

impl BaseTransformImpl for HwUpload {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;
}

impl FilterImpl for HwUpload {}
