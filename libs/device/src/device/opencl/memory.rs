//! OpenCL's buffers.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use cl3::command_queue::{
    enqueue_map_buffer, enqueue_unmap_mem_object, enqueue_write_buffer, finish,
};
use cl3::ext::{
    CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR,
    CL_MEM_DEVICE_HANDLE_LIST_END_KHR, CL_MEM_DEVICE_HANDLE_LIST_KHR,
};
use cl3::memory::{
    CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR,
    create_buffer, create_buffer_with_properties, release_mem_object,
};
use opencl3::event::Event;
use opencl3::types::{CL_BLOCKING, cl_mem, cl_mem_flags};

use super::queue::OwnedQueue;
use super::{Context, cl};
use crate::device::{Buffer, HostBytes, ImportSource, MemoryHandle, Owner};
use crate::error::{Error, Result};

struct Mem(MemoryHandle);

impl Mem {
    /// # Safety
    ///
    /// `host` is null, or `size` bytes that outlive the buffer.
    unsafe fn new(
        context: &Context,
        flags: cl_mem_flags,
        size: usize,
        host: *mut c_void,
    ) -> Result<Self> {
        let (context, flags) = (context.raw().get(), flags | CL_MEM_READ_WRITE);
        // SAFETY: the caller vouches for `host`.
        let mem = cl("clCreateBuffer", || unsafe {
            create_buffer(context, flags, size, host)
        })?;
        Ok(Self(MemoryHandle::from_ptr(mem)))
    }

    fn raw(&self) -> cl_mem {
        self.0.as_ptr()
    }

    fn into_buffer(self) -> Buffer {
        Buffer::new(self.0, self)
    }
}

impl Owner for Mem {}

impl Drop for Mem {
    fn drop(&mut self) {
        // SAFETY: this is the reference that creation gave us.
        let _ = unsafe { release_mem_object(self.raw()) };
    }
}

pub fn allocate(context: &Context, size: usize) -> Result<Buffer> {
    // SAFETY: no host memory is given.
    Ok(unsafe { Mem::new(context, 0, size, ptr::null_mut()) }?.into_buffer())
}

/// # Safety
///
/// As [`crate::device::Backend::import`].
pub unsafe fn import(context: &Context, source: ImportSource, size: usize) -> Result<Buffer> {
    let (handle_type, fd) = match source {
        ImportSource::Host(start) => {
            // SAFETY: the caller vouches for the address.
            let mem = unsafe { Mem::new(context, CL_MEM_USE_HOST_PTR, size, start.cast()) }?;
            return Ok(mem.into_buffer());
        }
        ImportSource::Exported(fd) => (CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, fd),
        ImportSource::DmaBuf(fd) => (CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, fd),
    };
    let properties = [
        u64::from(handle_type),
        fd as u64,
        CL_MEM_DEVICE_HANDLE_LIST_KHR,
        context.device().id() as u64,
        CL_MEM_DEVICE_HANDLE_LIST_END_KHR,
        0,
    ];
    let (context, properties) = (context.raw().get(), properties.as_ptr());
    // SAFETY: the list ends in zero, and the caller vouches for the descriptor.
    let mem = cl("clCreateBufferWithProperties", || unsafe {
        create_buffer_with_properties(
            context,
            properties,
            CL_MEM_READ_WRITE,
            size,
            ptr::null_mut(),
        )
    })?;
    Ok(Buffer {
        // The specification asks for a handover of CUDA's memory too. But only NVIDIA's driver
        // imports that, works on it in place, and leaks host memory at each such call.
        external: matches!(source, ImportSource::DmaBuf(_)),
        ..Mem(MemoryHandle::from_ptr(mem)).into_buffer()
    })
}

/// Whether the driver works directly on host memory of any alignment. The specification lets it
/// keep a copy instead, and has no query for that.
pub fn works_in_place(context: &Context) -> Result<bool> {
    fail::fail_point!("separate-device-memory", |_| Ok(false));
    let queue = context.own_queue().raw();
    let mut bytes = [0u8; 3];
    let odd = bytes.as_mut_ptr().map_addr(|address| address | 1);
    // SAFETY: `odd` is within `bytes`, which outlives the buffer.
    let mem = unsafe { Mem::new(context, CL_MEM_USE_HOST_PTR, 1, odd.cast()) }?;
    let one = ptr::from_ref(&1u8).cast();
    // SAFETY: the buffer holds one byte, and the queue is finished before `bytes` goes.
    let written = cl("clEnqueueWriteBuffer", || unsafe {
        enqueue_write_buffer(queue, mem.raw(), CL_BLOCKING, 0, 1, one, 0, ptr::null())
    });
    // A blocking write promises only that its source has been read, not that it has landed.
    let finished = finish(queue);
    Event::new(written?);
    cl("clFinish", || finished)?;
    // SAFETY: `odd` is within `bytes`, and nothing writes there any more.
    Ok(unsafe { odd.read_volatile() } == 1)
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
    let mem = unsafe { Mem::new(context, CL_MEM_ALLOC_HOST_PTR, size, ptr::null_mut()) }?;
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
