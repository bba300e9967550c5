//! The one transfer engine: frames in from any memory, and out to any memory.

mod bytes;
pub mod caps;
mod dma_buf;
mod engine;
mod frame;
mod host_copy;
mod input;
mod output;
mod pools;
mod surface;

use std::sync::LazyLock;

pub use caps::MemoryKind;
pub use engine::Engine;
pub use frame::Frame;
pub use input::propose_allocation;
pub use output::{Copying, Delivery, Output, Policy};
pub use surface::SurfaceCopier;

/// How many frames an element works on at once: one each in the upload, the kernel and the
/// download, and one being pushed.
pub const IN_FLIGHT: usize = 4;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hwtransfer",
        gst::DebugColorFlags::empty(),
        Some("The routes that frames take"),
    )
});
