//! What an element's `stats` property reports.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use glib::prelude::*;
use parking_lot::Mutex;

use crate::device::{Adapter, ContextHandle, Device, Identity};

/// The ways in which pixels are copied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Upload,
    Download,
    OnDevice,
    OnHost,
}

const ROUTE_FIELDS: [&str; 4] = [
    "bytes-uploaded",
    "bytes-downloaded",
    "bytes-copied-on-device",
    "bytes-copied-on-host",
];

/// Shared with the element's frames, so that a copy that a later CPU map causes is counted too.
/// It holds no device.
#[derive(Default)]
pub struct Stats {
    frames: AtomicU64,
    bytes: [AtomicU64; ROUTE_FIELDS.len()],
    device: Mutex<Option<(u32, ContextHandle, Adapter)>>,
}

impl Stats {
    /// The `stats` property, which every element has.
    pub fn property() -> glib::ParamSpec {
        glib::ParamSpecBoxed::builder::<gst::Structure>("stats")
            .nick("Statistics")
            .blurb("The device in use, the frames output, and the bytes copied in each direction")
            .read_only()
            .build()
    }

    pub fn count(&self, route: Route, bytes: usize) {
        self.bytes[route as usize].fetch_add(bytes as u64, Relaxed);
    }

    pub fn count_frame(&self) {
        self.frames.fetch_add(1, Relaxed);
    }

    pub fn set_device(&self, device: &Device) {
        let mut noted = self.device.lock();
        if noted
            .as_ref()
            .is_none_or(|(serial, ..)| *serial != device.serial())
        {
            *noted = Some((
                device.serial(),
                device.backend().context(),
                device.adapter().clone(),
            ));
        }
    }

    pub fn to_structure(&self) -> gst::Structure {
        let mut fields = gst::Structure::new_empty("application/x-hw-stats");
        if let Some((serial, context, adapter)) = &*self.device.lock() {
            fields.set("device", adapter.selector());
            fields.set("device-name", &adapter.name);
            fields.set("device-type", if adapter.is_cpu { "cpu" } else { "gpu" });
            fields.set("device-id", serial);
            fields.set("context", context.0);
            if let Identity::Gpu(uuid) = adapter.identity {
                fields.set("uuid", format!("GPU-{uuid}"));
            }
        }
        fields.set("frames", self.frames.load(Relaxed));
        for (name, bytes) in ROUTE_FIELDS.iter().zip(&self.bytes) {
            fields.set(*name, bytes.load(Relaxed));
        }
        fields
    }
}
