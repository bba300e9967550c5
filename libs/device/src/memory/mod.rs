//! Memory that carries its fences, from the driver's allocation up to the `GstMemory`.

mod allocation;
mod allocator;
mod block;
mod buffer_pool;
mod descriptors;
mod dma_buf;
mod dma_heap;
mod layout;
mod mapping;
mod pool;
mod signals;
mod stats;
mod work;

use std::sync::LazyLock;

pub use allocation::Allocation;
pub(crate) use allocation::unmappable;
pub(crate) use allocator::grant_writing;
pub use allocator::{View, register};
pub use block::Block;
pub use buffer_pool::PinnedBufferPool;
pub(crate) use descriptors::descriptor_limit;
pub use dma_buf::{DmaBuf, DmaBufId};
pub use dma_heap::{DmaHeapPool, allocate_dma_buf};
pub use gst_hw_meta::frame::Access;
pub use gst_hw_planes::Rect;
pub use layout::{Layout, Plane, ROW_ALIGNMENT, formats};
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
