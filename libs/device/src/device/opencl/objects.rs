//! References to the driver's objects, which are released on drop.

use std::ffi::c_void;

use cl3::command_queue as raw;
use cl3::memory::{CL_MEM_READ_WRITE, create_buffer, release_mem_object};
use opencl3::context::Context;
use opencl3::types::{cl_command_queue, cl_mem, cl_mem_flags};

use super::status::cl;
use crate::device::{Buffer, MemoryHandle, Owner, QueueHandle};
use crate::error::Result;

/// One reference to a `cl_command_queue`.
pub struct OwnedQueue(QueueHandle);

impl OwnedQueue {
    pub fn new(context: &Context) -> Result<Self> {
        // SAFETY: the device is the context's own.
        let queue = cl("clCreateCommandQueue", || unsafe {
            raw::create_command_queue(context.get(), context.default_device(), 0)
        })?;
        Ok(Self(QueueHandle::from_ptr(queue)))
    }

    /// # Safety
    ///
    /// `handle` must be a live queue.
    pub unsafe fn retain(handle: QueueHandle) -> Result<Self> {
        // SAFETY: the caller vouches for the handle.
        cl("clRetainCommandQueue", || unsafe {
            raw::retain_command_queue(handle.as_ptr())
        })?;
        Ok(Self(handle))
    }

    pub fn raw(&self) -> cl_command_queue {
        self.0.as_ptr()
    }
}

impl Drop for OwnedQueue {
    fn drop(&mut self) {
        // SAFETY: this is our reference. The driver lets pending commands finish.
        let _ = unsafe { raw::release_command_queue(self.raw()) };
    }
}

/// One reference to a `cl_mem`.
pub struct Mem(pub MemoryHandle);

impl Mem {
    /// # Safety
    ///
    /// `host` is null, or `size` bytes that outlive the buffer.
    pub unsafe fn new(
        context: &Context,
        flags: cl_mem_flags,
        size: usize,
        host: *mut c_void,
    ) -> Result<Self> {
        let (context, flags) = (context.get(), flags | CL_MEM_READ_WRITE);
        // SAFETY: the caller vouches for `host`.
        let mem = cl("clCreateBuffer", || unsafe {
            create_buffer(context, flags, size, host)
        })?;
        Ok(Self(MemoryHandle::from_ptr(mem)))
    }

    pub fn raw(&self) -> cl_mem {
        self.0.as_ptr()
    }

    pub fn into_buffer(self) -> Buffer {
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
