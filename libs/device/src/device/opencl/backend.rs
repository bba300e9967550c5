//! An OpenCL context as a [`Backend`].

use std::sync::Arc;

use super::context::Context;
use super::queue::CommandQueue;
use super::{event, imports, memory};
use crate::device::{
    Backend, Buffer, ContextHandle, EventHandle, Fence, HostBytes, Import, ImportSource, Queue,
    QueueHandle,
};
use crate::error::Result;

impl Backend for Context {
    fn context(&self) -> ContextHandle {
        ContextHandle::from_ptr(self.raw().get())
    }

    fn allocate(self: Arc<Self>, size: usize) -> Result<Buffer> {
        memory::allocate(&self, size)
    }

    fn pin(self: Arc<Self>, size: usize) -> Result<HostBytes> {
        memory::pin(&self, size)
    }

    fn imports(&self, kind: Import) -> bool {
        self.imports.kinds.contains(&kind)
    }

    unsafe fn import(&self, source: ImportSource, size: usize) -> Result<Buffer> {
        // SAFETY: the caller's promise is the same.
        unsafe { imports::import(self.raw(), source, size) }
    }

    fn new_queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CommandQueue::new(self)?))
    }

    unsafe fn borrow_queue(self: Arc<Self>, handle: QueueHandle) -> Result<Box<dyn Queue>> {
        // SAFETY: the caller's promise is the same.
        Ok(Box::new(unsafe { CommandQueue::borrow(self, handle) }?))
    }

    unsafe fn borrow_event(self: Arc<Self>, handle: EventHandle) -> Result<Fence> {
        // SAFETY: the caller's promise is the same.
        unsafe { event::borrow(self, handle) }
    }
}
