//! Plain runs of bytes, such as tensors. They travel as grey pictures of any height.

use std::sync::Arc;

use gst_video::VideoFormat;

use super::{Delivery, Engine, Frame};
use crate::device::{Device, Extent};
use crate::error::Result;
use crate::memory::{Layout, Plane, Residence, View};

const ROW_BYTES: usize = 4096;

impl Engine {
    /// A frame of at least `size` bytes with no gaps.
    pub fn allocate_bytes(&mut self, residence: Residence, size: usize) -> Result<Frame> {
        let extent = Extent {
            row_bytes: ROW_BYTES,
            rows: size.div_ceil(ROW_BYTES),
        };
        let layout = Layout {
            format: VideoFormat::Gray8,
            width: ROW_BYTES as u32,
            height: extent.rows as u32,
            planes: vec![Plane {
                offset: 0,
                stride: ROW_BYTES,
                extent,
            }],
        };
        self.allocate_in(residence, layout.size(), layout)
    }

    /// Starts bringing the first `size` bytes of such a frame to `device`, or else to system memory.
    /// `buffer` has no memory yet.
    pub fn deliver_bytes(
        &mut self,
        (mut frame, size): (Frame, usize),
        mut buffer: gst::Buffer,
        device: Option<Arc<Device>>,
    ) -> Result<Delivery> {
        let is_there = match &device {
            Some(device) => frame.block.buffer(device)?.is_some(),
            None => frame.block.host().is_some(),
        };
        if !is_there {
            let on_host = frame.block.device().cloned().map(Residence::Pinned);
            for residence in on_host
                .into_iter()
                .chain(device.clone().map(Residence::Device))
            {
                let copy = self.allocate_bytes(residence, size)?;
                self.copy(&frame, &copy)?;
                frame = copy;
            }
        }
        let view = View {
            block: frame.block.clone(),
            device: device.clone(),
            discard: false,
            stats: self.stats().clone(),
        };
        let memory = view.into_memory(0..size, None, true);
        buffer.make_mut().append_memory(memory);
        Ok(Delivery {
            buffer,
            header: None,
            blocks: vec![frame.block],
            must_wait: device.is_none(),
            device,
        })
    }
}
