//! Upstream's CUDA library, which owns `memory:CUDAMemory`. It is loaded on first use.
//!
//! We adopt its context and never lend it ours, as 1.22 destroys a wrapped context.

use std::ffi::c_void;
use std::sync::LazyLock;

use glib::translate::{from_glib_full, from_glib_none};
use gst::prelude::*;

use super::ContextHandle;
use crate::error::{Error, Result};

pub const CONTEXT_TYPE: &str = "gst.cuda.context";
/// Makes `gst_memory_map` give a device pointer.
pub const MAP_CUDA: gst::ffi::GstMapFlags = gst::ffi::GST_MAP_FLAG_LAST << 1;

type Object = *mut gst::ffi::GstObject;

struct Library {
    load_driver: unsafe extern "C" fn() -> glib::ffi::gboolean,
    context_new: unsafe extern "C" fn(u32) -> Object,
    context_handle: unsafe extern "C" fn(Object) -> *mut c_void,
    to_gst_context: unsafe extern "C" fn(Object) -> *mut gst::ffi::GstContext,
    pool_new: unsafe extern "C" fn(Object) -> *mut gst::ffi::GstBufferPool,
    /// From 1.24. Before that, upstream's elements finish their work before they push.
    memory_sync: Option<unsafe extern "C" fn(*mut gst::ffi::GstMemory)>,
    _library: libloading::Library,
}

fn library() -> Result<&'static Library> {
    // SAFETY: these are the signatures in the library's headers, the same since 1.22.
    static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(|| unsafe {
        let library = libloading::Library::new("libgstcuda-1.0.so.0")?;
        Ok(Library {
            load_driver: *library.get("gst_cuda_load_library")?,
            context_new: *library.get("gst_cuda_context_new")?,
            context_handle: *library.get("gst_cuda_context_get_handle")?,
            to_gst_context: *library.get("gst_context_new_cuda_context")?,
            pool_new: *library.get("gst_cuda_buffer_pool_new")?,
            memory_sync: library
                .get("gst_cuda_memory_sync")
                .ok()
                .map(|symbol| *symbol),
            _library: library,
        })
    });
    LIBRARY.as_ref().map_err(|cause| {
        Error::NotFound(format!(
            "memory:CUDAMemory needs libgstcuda ({cause}); install gst-plugins-bad"
        ))
    })
}

pub fn is_installed() -> bool {
    library().is_ok()
}

/// A `GstCudaContext`.
#[derive(Clone)]
pub struct Context {
    object: gst::Object,
    library: &'static Library,
}

impl Context {
    pub fn new(ordinal: usize) -> Result<Self> {
        let library = library()?;
        // SAFETY: the driver is loaded first, and the result is null or a full reference.
        let object: Option<gst::Object> = unsafe {
            (library.load_driver)();
            from_glib_full((library.context_new)(ordinal as u32))
        };
        let object = object.ok_or_else(|| Error::driver("gst_cuda_context_new", "see its log"))?;
        Ok(Self { object, library })
    }

    fn from_object(object: gst::Object) -> Option<Self> {
        let library = library().ok()?;
        (object.type_().name() == "GstCudaContext").then_some(Self { object, library })
    }

    pub fn from_gst_context(context: &gst::Context) -> Option<Self> {
        Self::from_object(context.structure().get(CONTEXT_TYPE).ok()?)
    }

    /// The context of `memory`, if it is upstream's CUDA memory.
    pub fn of(memory: &gst::MemoryRef) -> Option<Self> {
        #[repr(C)]
        struct CudaMemory {
            memory: gst::ffi::GstMemory,
            context: Object,
        }
        memory.allocator()?;
        if !memory.is_type("gst.cuda.memory") {
            return None;
        }
        // SAFETY: memory of that type starts with these public fields, and holds its context.
        Self::from_object(unsafe {
            from_glib_none((*memory.as_ptr().cast::<CudaMemory>()).context)
        })
    }

    pub fn handle(&self) -> ContextHandle {
        // SAFETY: the object is a `GstCudaContext`.
        ContextHandle::from_ptr(unsafe { (self.library.context_handle)(self.object.as_ptr()) })
    }

    pub fn to_gst_context(&self) -> gst::Context {
        // SAFETY: the object is a `GstCudaContext`, and the result is a full reference.
        unsafe { from_glib_full((self.library.to_gst_context)(self.object.as_ptr())) }
    }

    pub fn new_pool(&self) -> gst::BufferPool {
        // SAFETY: the object is a `GstCudaContext`, and the result is a full reference.
        unsafe { from_glib_full((self.library.pool_new)(self.object.as_ptr())) }
    }

    /// Waits for the work that upstream's elements have enqueued on `memory`.
    pub fn finish_work_on(&self, memory: &gst::MemoryRef) {
        if let Some(sync) = self
            .library
            .memory_sync
            .filter(|_| Self::of(memory).is_some())
        {
            // SAFETY: the memory is a `GstCudaMemory`.
            unsafe { sync(memory.as_mut_ptr()) };
        }
    }
}
