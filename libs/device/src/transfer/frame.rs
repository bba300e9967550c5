//! A frame as the elements handle it.

use std::sync::Arc;

use super::dma_buf::Carrier;
use crate::device::Device;
use crate::error::Result;
use crate::memory::{Block, Layout, Rect};

/// Every plane lies within the block, and the crop within the layout. Copies and kernels rely on it.
#[derive(Clone)]
pub struct Frame {
    pub(super) block: Arc<Block>,
    pub(super) device: Option<Arc<Device>>,
    pub(super) layout: Layout,
    pub(super) crop: Rect,
    /// Our memory in which the frame arrived, if it did.
    pub(super) source: Option<gst::Memory>,
    /// Whether nobody else can see the bytes, so that they may be written.
    pub(super) exclusive: bool,
    pub(super) carrier: Option<Carrier>,
    /// The DMA-BUFs from which its planes are being copied.
    pub(super) gathered_from: Vec<Arc<Block>>,
}

impl Frame {
    /// A frame in a block that nobody else has. It fails unless the block holds all of `layout`.
    pub fn new(block: Arc<Block>, device: Option<Arc<Device>>, layout: Layout) -> Result<Self> {
        layout.check_within(block.size())?;
        Ok(Self {
            block,
            device,
            crop: layout.whole(),
            layout,
            source: None,
            exclusive: true,
            carrier: None,
            gathered_from: Vec::new(),
        })
    }

    pub fn block(&self) -> &Arc<Block> {
        &self.block
    }

    /// All that work on the frame may still be reading.
    pub fn blocks(&self) -> Vec<Arc<Block>> {
        Vec::from_iter(self.gathered_from.iter().chain([&self.block]).cloned())
    }

    /// The device through which the frame is seen, or `None` for the CPU.
    pub fn device(&self) -> Option<&Arc<Device>> {
        self.device.as_ref()
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The visible part.
    pub fn crop(&self) -> Rect {
        self.crop
    }

    /// The device that has the pixels, even if the frame is mapped to the CPU.
    pub fn holder(&self) -> Option<&Arc<Device>> {
        self.device.as_ref().or(self.block.device())
    }

    /// Whether each plane's address and stride is a multiple of `alignment`, and its last row is
    /// padded like the others.
    pub fn is_aligned(&self, alignment: usize) -> bool {
        let base = match self.block.dma_buf() {
            Some(_starts_on_a_page) => 0,
            None => self.block.host().map_or(0, |start| start as usize),
        };
        let mut planes = self.layout.planes.iter();
        planes.all(|plane| ((base + plane.offset) | plane.stride).is_multiple_of(alignment))
            && self.layout.size() <= self.block.size()
    }

    /// The same frame, for an element that goes on reading it after it has been pushed.
    pub fn shared(&self) -> Self {
        Self {
            exclusive: false,
            ..self.clone()
        }
    }

    /// The visible part alone, in the same memory.
    pub fn cropped(mut self) -> Self {
        if self.crop != self.layout.whole() {
            self.layout = self.layout.cropped(self.crop);
            self.crop = self.layout.whole();
            self.carrier = None;
        }
        self
    }

    /// The bytes of one plane, as a grey picture in the same memory.
    pub(super) fn plane(&self, index: usize) -> Result<Self> {
        let layout = self.layout.plane(index);
        Self::new(self.block.clone(), self.device.clone(), layout)
    }
}

#[cfg(test)]
mod tests {
    use gst_video::VideoFormat;

    use super::*;
    use crate::memory::Allocation;

    #[test]
    fn a_layout_that_its_block_does_not_hold_is_refused() {
        gst::init().unwrap();
        let whole = Layout::aligned(VideoFormat::Nv12, 64, 4).unwrap();
        let fits = |size, change: fn(&mut Layout)| {
            let mut layout = whole.clone();
            change(&mut layout);
            Frame::new(Block::new(Allocation::on_heap(size).unwrap()), None, layout).is_ok()
        };
        assert!(fits(384, |_| ()));
        assert!(!fits(383, |_| ()));
        assert!(!fits(384, |layout| layout.planes[1].offset += 1));
        assert!(!fits(384, |layout| layout.planes[1].offset = usize::MAX));
        assert!(!fits(384, |layout| layout.planes[0].stride = 63));
        assert!(!fits(384, |layout| layout.height = 8));
        assert!(!fits(384, |layout| layout.planes.truncate(1)));
    }
}
