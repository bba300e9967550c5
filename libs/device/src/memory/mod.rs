//! Memory that carries its fences, from the driver's allocation up to the `GstMemory`.

mod allocation;
mod allocator;
mod block;
mod buffer_pool;
mod descriptors;
mod layout;
mod mapping;
mod pool;
mod signals;
mod stats;
mod work;

use std::sync::LazyLock;

pub use allocation::Allocation;
pub(crate) use allocator::grant_writing;
pub use allocator::{View, register};
pub use block::Block;
pub use buffer_pool::PinnedBufferPool;
pub use gst_hw_meta::frame::Access;
pub use gst_hw_planes::Rect;
pub use layout::{Layout, Plane, formats};
pub use mapping::Mapping;
pub use pool::{Pool, Residence};
pub use stats::{Route, Stats};
pub use work::Work;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hwmemory",
        gst::DebugColorFlags::empty(),
        Some("Device memory"),
    )
});
