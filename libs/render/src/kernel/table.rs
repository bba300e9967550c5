//! Device memory that only kernels use. The driver keeps it for as long as enqueued ones need it.

use std::ffi::c_void;

use bytemuck::NoUninit;
use gst_hw_device::MemoryHandle;
use gst_hw_device::error::Result;
use gst_hw_device::opencl::cl;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, ClMem};

use super::Processor;

pub struct Table(Buffer<u8>);

impl Table {
    /// Memory that starts as a copy of `contents`.
    pub fn new<T: NoUninit>(processor: &Processor, contents: &[T]) -> Result<Self> {
        let start = contents.as_ptr().cast_mut().cast();
        // SAFETY: `contents` has this size.
        unsafe { Self::create(processor, size_of_val(contents), start) }
    }

    /// # Safety
    ///
    /// `contents` is null, or holds `size` bytes.
    unsafe fn create(processor: &Processor, size: usize, contents: *mut c_void) -> Result<Self> {
        let flags = match contents.is_null() {
            true => CL_MEM_READ_WRITE,
            false => CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
        };
        // SAFETY: the driver only reads the contents, and only during the call.
        cl("clCreateBuffer", || unsafe {
            Buffer::create(processor.context.raw(), flags, size, contents)
        })
        .map(Self)
    }

    pub fn handle(&self) -> MemoryHandle {
        MemoryHandle::from_ptr(self.0.get())
    }
}

/// Memory that is kept from frame to frame, for as long as its size suits.
#[derive(Default)]
pub struct Scratch(Option<(Table, usize)>);

impl Scratch {
    /// The same bytes as before, unless they are too few or far too many.
    pub fn of_size(&mut self, processor: &Processor, size: usize) -> Result<MemoryHandle> {
        if let Some((table, capacity)) = &self.0
            && (size..4 * size).contains(capacity)
        {
            return Ok(table.handle());
        }
        // SAFETY: no contents are given.
        let table = unsafe { Table::create(processor, size, std::ptr::null_mut()) }?;
        Ok(self.0.insert((table, size)).0.handle())
    }
}
