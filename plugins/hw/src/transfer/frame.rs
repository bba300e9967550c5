//! A frame as the elements handle it.

use std::sync::Arc;

use crate::device::Device;
use crate::memory::{Block, Layout, Rect};

/// Every plane lies within the block, and the crop within the layout.
#[derive(Clone)]
pub struct Frame {
    pub block: Arc<Block>,
    /// The device through which the frame is seen, or `None` for the CPU.
    pub device: Option<Arc<Device>>,
    pub layout: Layout,
    /// The visible part.
    pub crop: Rect,
    /// Our memory in which the frame arrived, if it did.
    pub(super) source: Option<gst::Memory>,
    /// Whether nobody else can see the bytes, so that they may be written.
    pub(super) exclusive: bool,
}

impl Frame {
    /// A frame in a block that nobody else has.
    pub fn new(block: Arc<Block>, device: Option<Arc<Device>>, layout: Layout) -> Self {
        Self {
            block,
            device,
            crop: layout.whole(),
            layout,
            source: None,
            exclusive: true,
        }
    }

    /// The device that has the pixels, even if the frame is mapped to the CPU.
    pub fn holder(&self) -> Option<&Arc<Device>> {
        self.device.as_ref().or(self.block.device())
    }

    /// The visible part alone, in the same memory.
    pub fn cropped(mut self) -> Self {
        if self.crop != self.layout.whole() {
            self.layout = self.layout.cropped(self.crop);
            self.crop = self.layout.whole();
        }
        self
    }
}
