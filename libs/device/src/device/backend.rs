//! What a back end must provide. Everything above this layer is written against it.

use std::any::Any;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use super::{ContextHandle, EventHandle, Fence, MemoryHandle, QueueHandle};
use crate::error::Result;

/// One context of one API.
pub trait Backend: Any + Send + Sync {
    fn context(&self) -> ContextHandle;

    fn allocate(self: Arc<Self>, size: usize) -> Result<Buffer>;

    /// Allocates host memory that this context's copies can reach directly.
    fn pin(self: Arc<Self>, size: usize) -> Result<HostBytes>;

    /// Whether [`Backend::import`] takes this kind of memory.
    fn imports(&self, _kind: Import) -> bool {
        false
    }

    /// Whether [`Backend::allocate`] gives memory that another API can import.
    fn exports(&self) -> bool {
        false
    }

    /// Shows `size` bytes of someone else's memory to this context, without a copy.
    ///
    /// # Safety
    ///
    /// `source` must hold `size` bytes, and host memory must outlive the buffer.
    unsafe fn import(&self, source: ImportSource, _size: usize) -> Result<Buffer> {
        let cause = format!("this API cannot import {source:?}");
        Err(crate::error::Error::driver("import", cause))
    }

    fn new_queue(self: Arc<Self>) -> Result<Box<dyn Queue>>;

    /// Wraps an application's queue, which is never destroyed.
    ///
    /// # Safety
    ///
    /// `handle` must be a queue of this context for as long as the result lives.
    unsafe fn borrow_queue(self: Arc<Self>, handle: QueueHandle) -> Result<Box<dyn Queue>>;

    /// Makes a fence of an application's event, which the application may release at once.
    ///
    /// # Safety
    ///
    /// `handle` must be a live event of this API.
    unsafe fn borrow_event(self: Arc<Self>, handle: EventHandle) -> Result<Fence>;
}

/// Runs commands in the order in which they were enqueued.
pub trait Queue: Any + Send {
    /// Orders later commands after `fence`: on the device where the API allows, else by waiting.
    fn wait_for(&mut self, fence: &Fence) -> Result<()>;

    /// Precedes the commands that use an imported buffer.
    fn acquire(&mut self, _buffer: &Buffer) -> Result<()> {
        Ok(())
    }

    /// Follows the commands that use an imported buffer.
    fn release(&mut self, _buffer: &Buffer) -> Result<()> {
        Ok(())
    }

    /// # Safety
    ///
    /// Both sides must hold `extent`, and stay allocated until a later fence has passed.
    unsafe fn copy(&mut self, from: Rows, to: Rows, extent: Extent) -> Result<()>;

    /// Submits what was enqueued, and returns the fence that passes when it has finished.
    fn signal(&mut self) -> Result<Fence>;

    /// Blocks until nothing runs. For error paths only, where there is no fence to wait on.
    fn drain(&mut self);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Import {
    /// Ordinary host memory, which the device then works on in place.
    Host,
    /// What [`Owner::export`] gives.
    Exported,
    DmaBuf,
}

/// Memory of each kind of [`Import`].
#[derive(Debug)]
pub enum ImportSource<'a> {
    Host(*mut u8),
    Exported(OwnedFd),
    DmaBuf(BorrowedFd<'a>),
}

/// Keeps memory alive, and frees it on drop.
pub trait Owner: Send + Sync {
    /// A descriptor and size by which another API can import the memory.
    fn export(&self) -> Option<Result<(OwnedFd, usize)>> {
        None
    }
}

/// Device memory.
pub struct Buffer {
    pub(crate) handle: MemoryHandle,
    /// Whether any context on the same GPU may use it, through [`Owner::export`] across APIs.
    pub(crate) exportable: bool,
    /// Whether commands need [`Queue::acquire`] and [`Queue::release`] around them.
    pub(crate) external: bool,
    pub(crate) owner: Box<dyn Owner>,
}

impl Buffer {
    pub(super) fn new(handle: MemoryHandle, owner: impl Owner + 'static) -> Self {
        Self {
            handle,
            exportable: false,
            external: false,
            owner: Box::new(owner),
        }
    }

    /// Memory that belongs to someone else, who is told by the drop of `owner` that we are done.
    ///
    /// # Safety
    ///
    /// `handle` must stay valid until then.
    pub unsafe fn borrowed(handle: MemoryHandle, owner: impl Send + Sync + 'static) -> Self {
        struct Lender<T>(T);
        impl<T: Send + Sync> Owner for Lender<T> {}
        Self::new(handle, Lender(owner))
    }

    pub fn handle(&self) -> MemoryHandle {
        self.handle
    }
}

/// Host memory.
pub struct HostBytes {
    start: NonNull<u8>,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: this is an address and its owner; fences order the accesses through it.
unsafe impl Send for HostBytes {}
// SAFETY: as above.
unsafe impl Sync for HostBytes {}

impl HostBytes {
    /// # Safety
    ///
    /// The memory at `start` must stay valid until `owner` is dropped.
    pub unsafe fn new(start: NonNull<u8>, owner: impl Send + Sync + 'static) -> Self {
        let _owner = Box::new(owner);
        Self { start, _owner }
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Address {
    Host(*mut u8),
    Device(MemoryHandle),
}

/// One side of a copy.
#[derive(Debug, Clone, Copy)]
pub struct Rows {
    pub base: Address,
    pub offset: usize,
    pub stride: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub row_bytes: usize,
    pub rows: usize,
}

impl Rows {
    /// The side of a copy of one run of bytes.
    pub fn linear(base: Address, size: usize) -> Self {
        Self {
            base,
            offset: 0,
            stride: size,
        }
    }
}

impl Extent {
    pub fn linear(size: usize) -> Self {
        Self {
            row_bytes: size,
            rows: 1,
        }
    }

    /// The bytes from the start of the first row to the end of the last.
    pub fn span(self, stride: usize) -> usize {
        (self.rows - 1) * stride + self.row_bytes
    }
}
