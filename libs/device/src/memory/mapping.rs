//! A map of someone else's `GstMemory`, with any flags.

use std::mem::MaybeUninit;

use gst::ffi::GstMapFlags;

use crate::error::{Error, Result};

pub struct Mapping {
    info: gst::ffi::GstMapInfo,
    memory: gst::Memory,
    /// Keeps the buffer out of its pool, which would reuse the memory.
    _buffer: gst::Buffer,
}

// SAFETY: GStreamer lets any thread use and undo a map.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps all of `buffer` as one run of bytes. Several memories are merged first.
    pub fn new(buffer: &gst::Buffer, flags: GstMapFlags) -> Result<Self> {
        let memory = (buffer.n_memory() > 0).then(|| buffer.all_memory());
        Self::map(buffer, memory.flatten(), flags)
    }

    /// Maps one of `buffer`'s memories.
    pub fn of_memory(buffer: &gst::Buffer, index: usize, flags: GstMapFlags) -> Result<Self> {
        Self::map(buffer, buffer.memory(index), flags)
    }

    fn map(buffer: &gst::Buffer, memory: Option<gst::Memory>, flags: GstMapFlags) -> Result<Self> {
        let failed = || Error::BadFrame("the buffer's memory cannot be mapped".into());
        let memory = memory.ok_or_else(failed)?;
        let mut info = MaybeUninit::uninit();
        // SAFETY: the memory is alive, and a successful map fills `info`.
        let info = unsafe {
            let mapped = gst::ffi::gst_memory_map(memory.as_mut_ptr(), info.as_mut_ptr(), flags);
            (mapped != 0)
                .then(|| info.assume_init())
                .ok_or_else(failed)?
        };
        let _buffer = buffer.clone();
        Ok(Self {
            info,
            memory,
            _buffer,
        })
    }

    pub fn start(&self) -> *mut u8 {
        self.info.data
    }

    pub fn size(&self) -> usize {
        self.info.size
    }

    pub fn memory(&self) -> &gst::Memory {
        &self.memory
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this undoes the map in `map`.
        unsafe { gst::ffi::gst_memory_unmap(self.memory.as_mut_ptr(), &mut self.info) };
    }
}
