//! The one transfer engine: frames in from any memory, and out to any memory.

mod bytes;
pub mod caps;
mod engine;
mod frame;
mod host_copy;
mod input;
mod output;
mod surface;

use std::sync::LazyLock;

pub use caps::MemoryKind;
pub use engine::Engine;
pub use frame::Frame;
pub use input::propose_allocation;
pub use output::{Copying, Delivery, Output, Policy};
pub use surface::SurfaceCopier;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hwtransfer",
        gst::DebugColorFlags::empty(),
        Some("The routes that frames take"),
    )
});
