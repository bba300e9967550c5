//! OpenCL's buffers.

use std::ptr::{self, NonNull};
use std::sync::Arc;

use cl3::command_queue::{enqueue_map_buffer, enqueue_unmap_mem_object};
use cl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR};
use opencl3::event::Event;
use opencl3::types::CL_BLOCKING;

use super::context::Context;
use super::objects::{Mem, OwnedQueue};
use super::status::cl;
use crate::device::{Buffer, HostBytes};
use crate::error::{Error, Result};

pub fn allocate(context: &Context, size: usize) -> Result<Buffer> {
    // SAFETY: no host memory is given.
    Ok(unsafe { Mem::new(context.raw(), 0, size, ptr::null_mut()) }?.into_buffer())
}

/// OpenCL's pinned memory is a host-allocated buffer that stays mapped.
struct Pinned {
    start: usize,
    mem: Mem,
    queue: Arc<OwnedQueue>,
}

pub fn pin(context: &Context, size: usize) -> Result<HostBytes> {
    let (queue, call) = (context.own_queue().clone(), "clEnqueueMapBuffer");
    // SAFETY: no host memory is given.
    let mem = unsafe { Mem::new(context.raw(), CL_MEM_ALLOC_HOST_PTR, size, ptr::null_mut()) }?;
    let (mut start, flags) = (ptr::null_mut(), CL_MAP_READ | CL_MAP_WRITE);
    // SAFETY: the range is the whole buffer, and the call blocks.
    Event::new(cl(call, || unsafe {
        let (queue, mem) = (queue.raw(), mem.raw());
        enqueue_map_buffer(
            queue,
            mem,
            CL_BLOCKING,
            flags,
            0,
            size,
            &mut start,
            0,
            ptr::null(),
        )
    })?);
    let owner = Pinned {
        start: start as usize,
        mem,
        queue,
    };
    let start = NonNull::new(start.cast()).ok_or(Error::OutOfMemory { call })?;
    // SAFETY: only `owner` unmaps the memory.
    Ok(unsafe { HostBytes::new(start, owner) })
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let (queue, mem) = (self.queue.raw(), self.mem.raw());
        // SAFETY: this undoes the map in `pin`, and the memory's fences have passed.
        let unmap =
            unsafe { enqueue_unmap_mem_object(queue, mem, self.start as _, 0, ptr::null()) };
        if let Ok(event) = unmap {
            let _ = Event::new(event).wait();
        }
    }
}
