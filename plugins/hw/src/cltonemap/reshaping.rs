//! Keeps Dolby Vision's curves on the device. They may change with every frame.

use std::collections::VecDeque;

use cl3::command_queue::enqueue_write_buffer;
use gst_hw_meta::hdr::{Reshaping, ReshapingCurve};
use opencl3::types::CL_NON_BLOCKING;

use gst_hw_device::error::Result;
use gst_hw_device::opencl::CommandQueue;
use gst_hw_device::{Buffer, Device, Fence, Queue};

type Curves = [ReshapingCurve; 3];

/// Whether any curve depends on another's component, which makes the kernel slower.
pub fn mixes_components(reshaping: &Reshaping) -> bool {
    let mut pieces = reshaping.curves.iter().flat_map(|curve| &curve.pieces);
    pieces.any(|piece| piece.mmr != [[0.0; 7]; 3])
}

pub struct DeviceCurves {
    buffer: Buffer,
    /// The driver reads each of these until its fence passes. The last is what the buffer holds.
    sent: VecDeque<(Box<Curves>, Fence)>,
}

impl DeviceCurves {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            buffer: device.allocate(size_of::<Curves>())?,
            sent: VecDeque::new(),
        })
    }

    /// A buffer that holds `curves` for the commands that are enqueued next.
    pub fn holding(&mut self, queue: &mut CommandQueue, curves: &Curves) -> Result<u64> {
        let handle = self.buffer.handle().0;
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
                handle as _,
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
