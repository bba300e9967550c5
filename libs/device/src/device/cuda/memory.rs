//! CUDA's allocations.

use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::{Context, cu, sys};
use crate::device::{Buffer, HostBytes, MemoryHandle, Owner};
use crate::error::{Error, Result};

const FD_HANDLE: sys::CUmemAllocationHandleType =
    sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// Memory from the virtual memory API, the only kind that can be exported. Each field is set once
/// its step has succeeded, so a failed allocation is undone by the same drop as a whole one.
struct Exportable {
    context: Arc<Context>,
    size: usize,
    physical: Option<sys::CUmemGenericAllocationHandle>,
    reserved: Option<sys::CUdeviceptr>,
    mapped: Option<sys::CUdeviceptr>,
}

pub fn allocate_exportable(context: Arc<Context>, size: usize) -> Result<Buffer> {
    let _entered = context.enter()?;
    let location = sys::CUmemLocation {
        type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        id: context.device(),
    };
    let properties = sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: FD_HANDLE,
        location,
        win32HandleMetaData: ptr::null_mut(),
        // SAFETY: the flags are plain integers, and zero asks for nothing.
        allocFlags: unsafe { std::mem::zeroed() },
    };
    let access = sys::CUmemAccessDesc {
        location,
        flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    let minimum = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
    let (mut granularity, mut physical, mut address) = (0, 0, 0);
    // SAFETY: both pointers are to live values.
    unsafe {
        cu!(cuMemGetAllocationGranularity(
            &mut granularity,
            &properties,
            minimum
        ))?
    };

    let size = size.next_multiple_of(granularity);
    let mut memory = Exportable {
        context: context.clone(),
        size,
        physical: None,
        reserved: None,
        mapped: None,
    };
    // SAFETY: each step uses what the one before it made, and `memory` owns each result.
    unsafe {
        cu!(cuMemCreate(&mut physical, size, &properties, 0))?;
        memory.physical = Some(physical);
        cu!(cuMemAddressReserve(&mut address, size, 0, 0, 0))?;
        memory.reserved = Some(address);
        cu!(cuMemMap(address, size, 0, physical, 0))?;
        memory.mapped = Some(address);
        cu!(cuMemSetAccess(address, size, &access, 1))?;
    }
    Ok(Buffer {
        exportable: true,
        ..Buffer::new(MemoryHandle(address), memory)
    })
}

impl Owner for Exportable {
    fn export(&self) -> Option<Result<(OwnedFd, usize)>> {
        let export = |physical| {
            let _entered = self.context.enter()?;
            let mut fd = -1;
            let output = ptr::from_mut(&mut fd).cast();
            // SAFETY: for this handle type the output is an int: a new descriptor, ours to close.
            unsafe {
                cu!(cuMemExportToShareableHandle(output, physical, FD_HANDLE, 0))?;
                Ok((OwnedFd::from_raw_fd(fd), self.size))
            }
        };
        self.physical.map(export)
    }
}

impl Drop for Exportable {
    fn drop(&mut self) {
        // SAFETY: each call undoes a step that succeeded, and the memory's fences have passed.
        self.context.clean_up(|| unsafe {
            self.mapped.map(|at| sys::cuMemUnmap(at, self.size));
            self.reserved.map(|at| sys::cuMemAddressFree(at, self.size));
            self.physical.map(|handle| sys::cuMemRelease(handle));
            sys::CUresult::CUDA_SUCCESS
        });
    }
}

struct Plain(Arc<Context>, sys::CUdeviceptr);

pub fn allocate_plain(context: Arc<Context>, size: usize) -> Result<Buffer> {
    let _entered = context.enter()?;
    let mut address = 0;
    // SAFETY: the context is current, and `address` is writable.
    unsafe { cu!(cuMemAlloc_v2(&mut address, size))? };
    Ok(Buffer::new(
        MemoryHandle(address),
        Plain(context.clone(), address),
    ))
}

impl Owner for Plain {}

impl Drop for Plain {
    fn drop(&mut self) {
        // SAFETY: the address came from `cuMemAlloc`, and its fences have passed.
        self.0.clean_up(|| unsafe { sys::cuMemFree_v2(self.1) });
    }
}

struct Pinned(Arc<Context>, usize);

pub fn pin(context: Arc<Context>, size: usize) -> Result<HostBytes> {
    let _entered = context.enter()?;
    let (mut start, call) = (ptr::null_mut(), "cuMemHostAlloc");
    // SAFETY: the context is current, and `start` is writable.
    unsafe {
        cu!(cuMemHostAlloc(
            &mut start,
            size,
            sys::CU_MEMHOSTALLOC_PORTABLE
        ))?
    };
    let owner = Pinned(context.clone(), start as usize);
    let start = NonNull::new(start.cast()).ok_or(Error::OutOfMemory { call })?;
    // SAFETY: only `owner` frees the memory.
    Ok(unsafe { HostBytes::new(start, owner) })
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the address came from `cuMemHostAlloc`, and its fences have passed.
        self.0
            .clean_up(|| unsafe { sys::cuMemFreeHost(self.1 as _) });
    }
}
