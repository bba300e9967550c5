//! A CUDA context as a [`Backend`].

use std::sync::Arc;

use super::{Context, Stream, memory};
use crate::device::{
    Backend, Buffer, CAT, ContextHandle, EventHandle, Fence, HostBytes, Queue, QueueHandle,
};
use crate::error::{Error, Result};

impl Backend for Context {
    fn context(&self) -> ContextHandle {
        ContextHandle::from_ptr(self.raw())
    }

    fn exports(&self) -> bool {
        self.exports
    }

    fn allocate(self: Arc<Self>, size: usize) -> Result<Buffer> {
        if self.exports {
            match memory::allocate_exportable(self.clone(), size) {
                // Some virtual GPUs and sandboxes claim to export, and then refuse.
                Err(cause @ Error::Driver { .. }) => {
                    gst::warning!(CAT, "a frame cannot be shared with OpenCL, as {cause}");
                }
                allocated => return allocated,
            }
        }
        memory::allocate_plain(self, size)
    }

    fn pin(self: Arc<Self>, size: usize) -> Result<HostBytes> {
        memory::pin(self, size)
    }

    fn new_queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(Stream::new(self)?))
    }

    unsafe fn borrow_queue(self: Arc<Self>, handle: QueueHandle) -> Result<Box<dyn Queue>> {
        // SAFETY: the caller's promise is the same.
        Ok(Box::new(unsafe { Stream::borrow(self, handle) }))
    }

    /// CUDA events have no reference count, so this records one of our own behind it.
    unsafe fn borrow_event(self: Arc<Self>, handle: EventHandle) -> Result<Fence> {
        let mut stream = Stream::new(self)?;
        // SAFETY: the caller vouches for the handle.
        unsafe { stream.wait_for_event(handle)? };
        stream.signal()
    }
}
