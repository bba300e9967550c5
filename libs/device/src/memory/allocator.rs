//! Our `GstMemory` and its allocator, which holds no state and so can be found by name.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, LazyLock};

use glib::translate::{IntoGlibPtr, from_glib_full};
use gst::ffi::{GstMapInfo, GstMemory};
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_hw_meta::frame::ALLOCATOR as NAME;

use super::{Access, Block, CAT, Stats};
use crate::device::Device;
use crate::error::Result;

static ALLOCATOR: LazyLock<Allocator> = LazyLock::new(|| {
    let allocator: Allocator = glib::Object::new();
    gst::Allocator::register(NAME, allocator.clone());
    allocator
});

pub fn register() {
    LazyLock::force(&ALLOCATOR);
}

/// Marks memory that `hwmap mode=write` has made for downstream to write.
const FOR_WRITING: u32 = gst::ffi::GST_MEMORY_FLAG_LAST;

pub fn grant_writing(memory: &mut gst::Memory) {
    // SAFETY: the flags are a plain field, and nobody else has the memory yet.
    unsafe { (*memory.as_mut_ptr()).mini_object.flags |= FOR_WRITING };
}

/// GStreamer counts a buffer with two references as shared, but language bindings always hold a
/// second. So memory that was made for writing need only be in no other buffer.
pub(super) fn may_write(memory: &gst::Memory) -> bool {
    // SAFETY: the memory is alive, and only a lock that was taken is given back.
    let is_granted = || unsafe {
        let (object, write) = (memory.as_mut_ptr().cast(), gst::ffi::GST_LOCK_FLAG_WRITE);
        let is_locked = (*memory.as_ptr()).mini_object.flags & FOR_WRITING != 0
            && gst::ffi::gst_mini_object_lock(object, write) != 0;
        if is_locked {
            gst::ffi::gst_mini_object_unlock(object, write);
        }
        is_locked
    };
    !memory.flags().contains(gst::MemoryFlags::READONLY) && (memory.is_writable() || is_granted())
}

/// One way of showing a block.
#[derive(Clone)]
pub struct View {
    pub block: Arc<Block>,
    /// The device whose handle applications get. `None` in system memory caps.
    pub device: Option<Arc<Device>>,
    /// Whether a CPU map for writing may skip the download.
    pub discard: bool,
    pub stats: Arc<Stats>,
}

#[repr(C)]
struct Memory {
    header: GstMemory,
    view: View,
}

impl View {
    pub fn of(memory: &gst::MemoryRef) -> Option<&View> {
        let is_ours = memory.allocator() == Some(ALLOCATOR.upcast_ref());
        // SAFETY: our allocator's memory is only made by `into_memory`.
        is_ours.then(|| unsafe { &(*memory.as_ptr().cast::<Memory>()).view })
    }

    /// Shows `range` of the block. `parent` is other memory with the same bytes: GStreamer then
    /// counts it as shared, so that whoever else holds it writes to a copy.
    pub fn into_memory(
        self,
        range: Range<usize>,
        parent: Option<&gst::MemoryRef>,
        writable: bool,
    ) -> gst::Memory {
        let flags = if writable {
            0
        } else {
            gst::ffi::GST_MEMORY_FLAG_READONLY
        };
        let allocator = ALLOCATOR.upcast_ref::<gst::Allocator>().as_ptr();
        let parent = parent.map_or(ptr::null_mut(), |parent| parent.as_mut_ptr());
        let capacity = self.block.size();
        // SAFETY: the header is initialised before use, and `free` drops the box.
        unsafe {
            let memory = Box::new(Memory {
                header: std::mem::zeroed(),
                view: self,
            });
            let memory = Box::into_raw(memory).cast::<GstMemory>();
            gst::ffi::gst_memory_init(
                memory,
                flags,
                allocator,
                parent,
                capacity,
                0,
                range.start,
                range.len(),
            );
            from_glib_full(memory)
        }
    }

    fn deep_copy(&self, range: Range<usize>) -> Result<gst::Memory> {
        if let Some(device) = &self.device {
            let block = self.block.duplicate(device, &self.stats)?;
            return Ok(View {
                block,
                ..self.clone()
            }
            .into_memory(range, None, true));
        }
        let start = self.block.map(Access::Read, false, &self.stats)?;
        // SAFETY: the block is mapped, and GStreamer keeps a memory's range within its capacity.
        let bytes =
            unsafe { std::slice::from_raw_parts(start.add(range.start), range.len()) }.to_vec();
        self.block.unmap(&self.stats);
        Ok(gst::Memory::from_mut_slice(bytes))
    }
}

/// # Safety
///
/// `memory` is ours, and outlives the result.
unsafe fn parts<'a>(memory: *mut GstMemory) -> (&'a gst::MemoryRef, &'a View) {
    // SAFETY: the caller vouches for the pointer.
    unsafe {
        (
            gst::MemoryRef::from_ptr(memory),
            &(*memory.cast::<Memory>()).view,
        )
    }
}

/// The range that GStreamer means by an offset from the memory's start and a size, -1 for all.
fn range(memory: &gst::MemoryRef, offset: isize, size: isize) -> Range<usize> {
    let start = memory
        .offset()
        .saturating_add_signed(offset)
        .min(memory.maxsize());
    let end = usize::try_from(size).map_or(memory.offset() + memory.size(), |size| start + size);
    start..end.clamp(start, memory.maxsize())
}

unsafe extern "C" fn map(
    memory: *mut GstMemory,
    info: *mut GstMapInfo,
    _size: usize,
) -> *mut c_void {
    // SAFETY: GStreamer passes our own live memory and the map's description.
    let ((_, view), flags) = unsafe { (parts(memory), (*info).flags) };
    let access = match flags & gst::ffi::GST_MAP_WRITE {
        0 => Access::Read,
        _ => Access::Write,
    };
    let start = view.block.map(access, view.discard, &view.stats);
    let start = start.inspect_err(|error| gst::error!(CAT, "cannot map a frame: {error}"));
    start.map_or(ptr::null_mut(), <*mut u8>::cast)
}

unsafe extern "C" fn unmap(memory: *mut GstMemory) {
    // SAFETY: GStreamer passes our own live memory.
    let (_, view) = unsafe { parts(memory) };
    view.block.unmap(&view.stats);
}

unsafe extern "C" fn share(memory: *mut GstMemory, offset: isize, size: isize) -> *mut GstMemory {
    // SAFETY: GStreamer passes our own live memory.
    let (memory, view) = unsafe { parts(memory) };
    let shared = view
        .clone()
        .into_memory(range(memory, offset, size), Some(memory), false);
    shared.into_glib_ptr()
}

unsafe extern "C" fn copy(memory: *mut GstMemory, offset: isize, size: isize) -> *mut GstMemory {
    // SAFETY: GStreamer passes our own live memory.
    let (memory, view) = unsafe { parts(memory) };
    let copy = view.deep_copy(range(memory, offset, size));
    let copy = copy.inspect_err(|error| gst::error!(CAT, "cannot copy a frame: {error}"));
    copy.map_or(ptr::null_mut(), IntoGlibPtr::into_glib_ptr)
}

glib::wrapper! {
    pub struct Allocator(ObjectSubclass<imp::Allocator>) @extends gst::Allocator, gst::Object;
}

mod imp {
    use super::*;

    #[derive(Default)]
    pub struct Allocator;

    #[glib::object_subclass]
    impl ObjectSubclass for Allocator {
        const NAME: &'static str = "GstHwAllocator";
        type Type = super::Allocator;
        type ParentType = gst::Allocator;
    }

    impl ObjectImpl for Allocator {
        fn signals() -> &'static [glib::subclass::Signal] {
            static SIGNALS: LazyLock<Vec<glib::subclass::Signal>> =
                LazyLock::new(crate::memory::signals::all);
            &SIGNALS
        }

        fn constructed(&self) {
            self.parent_constructed();
            // SAFETY: subclasses fill in these fields, and nobody else has the object yet.
            let allocator = unsafe { &mut *self.obj().upcast_ref::<gst::Allocator>().as_ptr() };
            allocator.mem_type = c"HwMemory".as_ptr();
            allocator.mem_map_full = Some(map);
            allocator.mem_unmap = Some(unmap);
            allocator.mem_share = Some(share);
            allocator.mem_copy = Some(copy);
            allocator.object.flags |= gst::ffi::GST_ALLOCATOR_FLAG_CUSTOM_ALLOC;
        }
    }

    impl GstObjectImpl for Allocator {}

    // SAFETY: `free` releases exactly what `View::into_memory` made.
    unsafe impl AllocatorImpl for Allocator {
        unsafe fn free(&self, memory: *mut GstMemory) {
            // SAFETY: the last reference is gone.
            drop(unsafe { Box::from_raw(memory.cast::<Memory>()) });
        }
    }
}
