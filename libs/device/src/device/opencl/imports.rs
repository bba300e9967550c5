//! Buffers that show someone else's memory, and which kinds of that a driver takes.

use std::ffi::{CStr, c_void};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::ptr;

use cl3::command_queue::{enqueue_write_buffer, finish};
use cl3::ext::{
    CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR,
    CL_MEM_DEVICE_HANDLE_LIST_END_KHR, CL_MEM_DEVICE_HANDLE_LIST_KHR,
};
use cl3::memory::{CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, create_buffer_with_properties};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::event::Event;
use opencl3::types::{CL_BLOCKING, cl_command_queue, cl_event, cl_int, cl_mem};

use super::descriptor::LentDescriptor;
use super::objects::{Mem, OwnedQueue};
use super::status::cl;
use crate::device::{Buffer, Import, ImportSource, MemoryHandle};
use crate::error::{Error, Result};

/// `clEnqueueAcquireExternalMemObjectsKHR` or its opposite.
pub type Handover = unsafe extern "C" fn(
    cl_command_queue,
    u32,
    *const cl_mem,
    u32,
    *const cl_event,
    *mut cl_event,
) -> cl_int;

pub struct Imports {
    pub kinds: Vec<Import>,
    /// Acquire and release, where the driver has them.
    pub handover: Option<(Handover, Handover)>,
}

impl Imports {
    pub fn of(context: &Context, queue: &OwnedQueue, is_cpu: bool) -> Result<Self> {
        let device = Device::new(context.default_device());
        let extensions = cl("clGetDeviceInfo", || device.extensions())?;
        let mut kinds = Vec::new();
        if extensions.contains("cl_khr_external_memory_opaque_fd") {
            kinds.push(Import::Exported);
        }
        // Intel's driver does not list the extension for the type.
        let types = match extensions.contains("cl_khr_external_memory") {
            true => device.device_external_memory_import_handle_types_khr(),
            false => Ok(Vec::new()),
        };
        if extensions.contains("cl_khr_external_memory_dma_buf")
            || types.is_ok_and(|types| types.contains(&CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR))
        {
            kinds.push(Import::DmaBuf);
        }
        let mut handover = None;
        if !kinds.is_empty() {
            let acquire = handover_function(&device, c"clEnqueueAcquireExternalMemObjectsKHR");
            let release = handover_function(&device, c"clEnqueueReleaseExternalMemObjectsKHR");
            handover = acquire.zip(release);
        }
        if is_cpu && works_in_place(context, queue)? {
            kinds.push(Import::Host);
        }
        Ok(Self { kinds, handover })
    }
}

/// The ICD loader exports no extension functions: each platform hands out its own.
fn handover_function(device: &Device, name: &CStr) -> Option<Handover> {
    let loader = cl3::load_library().as_ref().ok()?;
    let address =
        loader.clGetExtensionFunctionAddressForPlatform(device.platform().ok()?, name.as_ptr())?;
    // SAFETY: both names that we ask for have this signature, and null becomes `None`.
    unsafe { std::mem::transmute::<*mut c_void, Option<Handover>>(address) }
}

/// # Safety
///
/// As [`crate::device::Backend::import`].
pub unsafe fn import(context: &Context, source: ImportSource, size: usize) -> Result<Buffer> {
    match source {
        ImportSource::Host(start) => {
            // SAFETY: the caller vouches for the address.
            let mem = unsafe { Mem::new(context, CL_MEM_USE_HOST_PTR, size, start.cast()) }?;
            Ok(mem.into_buffer())
        }
        ImportSource::Exported(fd) => {
            let properties = [
                CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR.into(),
                fd.as_raw_fd() as u64,
                CL_MEM_DEVICE_HANDLE_LIST_KHR,
                context.default_device() as u64,
                CL_MEM_DEVICE_HANDLE_LIST_END_KHR,
                0,
            ];
            // SAFETY: the caller vouches for the descriptor.
            let mem = unsafe { external_memory(context, &properties, size) }?;
            let _taken_by_the_driver = fd.into_raw_fd();
            // The specification asks for a handover of CUDA's memory too. But only NVIDIA's driver
            // imports that, works on it in place, and leaks host memory at each such call.
            Ok(mem.into_buffer())
        }
        ImportSource::DmaBuf(fd) => {
            let (descriptor, guard) =
                LentDescriptor::new(fd).map_err(|e| Error::driver("dup", e))?;
            // Some of Intel's drivers refuse a list of devices.
            let kind = CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR.into();
            let properties = [kind, descriptor.number() as u64, 0];
            // SAFETY: the caller vouches for the descriptor.
            let mem = unsafe { external_memory(context, &properties, size) };
            drop(guard);
            let mem = mem?;
            Ok(Buffer {
                external: true,
                // SAFETY: the buffer is released when the pair is dropped, before its descriptor.
                ..unsafe { Buffer::borrowed(mem.0, (mem, descriptor)) }
            })
        }
    }
}

/// # Safety
///
/// `properties` must end in zero, and name memory of `size` bytes.
unsafe fn external_memory(context: &Context, properties: &[u64], size: usize) -> Result<Mem> {
    let (context, properties, host) = (context.get(), properties.as_ptr(), ptr::null_mut());
    // SAFETY: the caller vouches for the list.
    let mem = cl("clCreateBufferWithProperties", || unsafe {
        create_buffer_with_properties(context, properties, CL_MEM_READ_WRITE, size, host)
    })?;
    Ok(Mem(MemoryHandle::from_ptr(mem)))
}

/// Whether the driver works directly on host memory of any alignment. The specification lets it
/// keep a copy instead, and has no query for that.
fn works_in_place(context: &Context, queue: &OwnedQueue) -> Result<bool> {
    fail::fail_point!("separate-device-memory", |_| Ok(false));
    let queue = queue.raw();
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
