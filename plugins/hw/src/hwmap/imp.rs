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
        "hwmap",
        gst::DebugColorFlags::empty(),
        Some("Map between APIs"),
    )
});

#[glib::flags(name = "GstHwMapMode")]
enum Mode {
    #[flags_value(name = "Downstream reads the pixels", nick = "read")]
    READ = 1,
    #[flags_value(
        name = "Downstream writes in place: a shared frame is copied first",
        nick = "write"
    )]
    WRITE = 2,
    #[flags_value(
        name = "Downstream replaces every pixel: the old ones are not transferred",
        nick = "overwrite"
    )]
    OVERWRITE = 4,
    #[flags_value(name = "Fail rather than copy", nick = "direct")]
    DIRECT = 8,
}

#[derive(Clone, Copy)]
struct Settings {
    derive_device: DeriveDevice,
    mode: Mode,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            derive_device: DeriveDevice::Auto,
            mode: Mode::READ,
        }
    }
}

#[derive(Default)]
pub struct HwMap {
    settings: Mutex<Settings>,
}

impl Stage for HwMap {
    fn category(&self) -> gst::DebugCategory {
        *CAT
    }

    fn requires(&self) -> Option<Api> {
        self.settings.lock().derive_device.api()
    }

    fn outputs(&self, apis: &[Api]) -> Vec<MemoryKind> {
        match self.requires() {
            Some(api) => MemoryKind::on(&[api]),
            None => [MemoryKind::on(apis), MemoryKind::OF_HOST.into()].concat(),
        }
    }

    fn policy(&self) -> Policy {
        let mode = self.settings.lock().mode;
        Policy {
            copying: if mode.contains(Mode::DIRECT) {
                Copying::Never
            } else {
                Copying::OnDemand
            },
            write: mode.intersects(Mode::WRITE | Mode::OVERWRITE),
            discard: mode.contains(Mode::OVERWRITE),
        }
    }
}

#[glib::object_subclass]
impl ObjectSubclass for HwMap {
    const NAME: &'static str = "GstHwMap";
    type Type = super::HwMap;
    type ParentType = Filter;
}

impl ObjectImpl for HwMap {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<[glib::ParamSpec; 2]> = LazyLock::new(|| {
            let mode = glib::ParamSpecFlags::builder("mode")
                .default_value(Settings::default().mode)
                .nick("Mode")
                .blurb("What downstream does with the frames, and whether they may be copied")
                .mutable_playing();
            [DeriveDevice::property(), mode.build()]
        });
        &*PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        let mut settings = self.settings.lock();
        match pspec.name() {
            "mode" => settings.mode = value.get().expect("GObject checks the type"),
            _ => settings.derive_device = value.get().expect("GObject checks the type"),
        }
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        let settings = self.settings.lock();
        match pspec.name() {
            "mode" => settings.mode.to_value(),
            _ => settings.derive_device.to_value(),
        }
    }
}

impl GstObjectImpl for HwMap {}

impl ElementImpl for HwMap {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            let description =
                "Shows frames to CUDA, OpenCL or the CPU, without a copy where the drivers allow";
            gst::subclass::ElementMetadata::new(
                "Map between APIs",
                "Filter/Video/Hardware",
                description,
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> =
            LazyLock::new(filter::pad_templates::<HwMap>);
        &TEMPLATES
    }
}

impl BaseTransformImpl for HwMap {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;
}

impl FilterImpl for HwMap {}
