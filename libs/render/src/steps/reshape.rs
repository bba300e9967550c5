//! Dolby Vision's reshaping curves, which may change with every frame.

use std::collections::VecDeque;

use cl3::command_queue::enqueue_write_buffer;
use gst_hw_device::error::Result;
use gst_hw_device::opencl::CommandQueue;
use gst_hw_device::{Fence, MemoryHandle, Queue};
use gst_hw_meta::hdr::{Reshaping, ReshapingCurve};
use opencl3::types::CL_NON_BLOCKING;

use crate::kernel::{Listing, Processor, Scratch};

type Curves = [ReshapingCurve; 3];

/// Whether any curve depends on another's component, which makes the kernel slower.
pub fn mixes_components(reshaping: &Reshaping) -> bool {
    let mut pieces = reshaping.curves.iter().flat_map(|curve| &curve.pieces);
    pieces.any(|piece| piece.mmr != [[0.0; 7]; 3])
}

pub fn add_to(listing: &mut Listing, reshaping: Option<&Reshaping>) {
    listing.flag("RESHAPE", reshaping.is_some());
    listing.flag("RESHAPE_MMR", reshaping.is_some_and(mixes_components));
    listing.include(include_str!("reshape.cl"));
}

/// The latest curves, on the device.
#[derive(Default)]
pub struct DeviceCurves {
    buffer: Scratch,
    /// The driver reads each of these until its fence passes. The last is what the buffer holds.
    sent: VecDeque<(Box<Curves>, Fence)>,
}

impl DeviceCurves {
    /// A buffer that holds `curves` for the commands that are enqueued next.
    pub fn holding(
        &mut self,
        processor: &Processor,
        queue: &mut CommandQueue,
        curves: &Curves,
    ) -> Result<MemoryHandle> {
        let handle = self.buffer.of_size(processor, size_of::<Curves>())?;
        if self.sent.back().is_some_and(|(held, _)| **held == *curves) {
            return Ok(handle);
        }
        self.sent.retain(|(_, fence)| fence.poll().is_none());
        let curves = Box::new(*curves);
        let (start, size) = (curves.as_ptr().cast(), size_of::<Curves>());
        // SAFETY: the buffer has this size, and the box is kept until the write has ended.
        queue.enqueue("clEnqueueWriteBuffer", |queue, count, events| unsafe {
            enqueue_write_buffer(
                queue,
                handle.as_ptr(),
                CL_NON_BLOCKING,
                0,
                size,
                start,
                count,
                events,
            )
        })?;
        let fence = queue.signal().inspect_err(|_| queue.drain())?;
        self.sent.push_back((curves, fence));
        Ok(handle)
    }
}

impl Drop for DeviceCurves {
    fn drop(&mut self) {
        for (_, fence) in &self.sent {
            let _ = fence.wait();
        }
    }
}
