//! CUDA's streams and events.

use std::ptr;
use std::sync::Arc;

use super::{Context, check, cu, sys};
use crate::device::{
    self, Address, ContextHandle, EventHandle, Extent, Fence, Queue, QueueHandle, Rows,
};
use crate::error::Result;

pub struct Stream {
    context: Arc<Context>,
    handle: QueueHandle,
    owned: bool,
}

impl Stream {
    /// A stream that the application's legacy default stream does not hold up.
    pub fn new(context: Arc<Context>) -> Result<Self> {
        let _entered = context.enter()?;
        let mut stream = ptr::null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the context is current, and `stream` is writable.
        unsafe { cu!(cuStreamCreate(&mut stream, flags))? };
        Ok(Self {
            context: context.clone(),
            handle: QueueHandle::from_ptr(stream),
            owned: true,
        })
    }

    /// # Safety
    ///
    /// `handle` must be a stream of `context` for as long as the result lives.
    pub(super) unsafe fn borrow(context: Arc<Context>, handle: QueueHandle) -> Self {
        Self {
            context,
            handle,
            owned: false,
        }
    }

    pub fn raw(&self) -> sys::CUstream {
        self.handle.as_ptr()
    }

    /// # Safety
    ///
    /// `event` must be alive. It may be of any context.
    pub(super) unsafe fn wait_for_event(&mut self, event: EventHandle) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: both handles are alive.
        unsafe { cu!(cuStreamWaitEvent(self.raw(), event.as_ptr(), 0)) }
    }
}

impl Queue for Stream {
    fn wait_for(&mut self, fence: &Fence) -> Result<()> {
        match fence.native::<Event>() {
            // SAFETY: the fence holds its event.
            Some(event) => unsafe { self.wait_for_event(event.handle) },
            None => fence.wait(),
        }
    }

    unsafe fn copy(&mut self, from: Rows, to: Rows, extent: Extent) -> Result<()> {
        let side = |rows: Rows| match rows.base {
            Address::Host(start) => {
                let start = start.wrapping_add(rows.offset);
                (sys::CUmemorytype::CU_MEMORYTYPE_HOST, start, 0)
            }
            Address::Device(start) => {
                let start = start.0 + rows.offset as u64;
                (
                    sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
                    ptr::null_mut(),
                    start,
                )
            }
        };
        let ((from_type, from_host, from_device), (to_type, to_host, to_device)) =
            (side(from), side(to));
        let _entered = self.context.enter()?;
        if extent.rows == 1 {
            // With unified addressing, the driver tells host from device by the address.
            let (from, to) = (from_host as u64 | from_device, to_host as u64 | to_device);
            // SAFETY: the caller vouches for both sides.
            return unsafe { cu!(cuMemcpyAsync(to, from, extent.row_bytes, self.raw())) };
        }
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: from_type,
            srcHost: from_host.cast(),
            srcDevice: from_device,
            srcArray: ptr::null_mut(),
            srcPitch: from.stride,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: to_type,
            dstHost: to_host.cast(),
            dstDevice: to_device,
            dstArray: ptr::null_mut(),
            dstPitch: to.stride,
            WidthInBytes: extent.row_bytes,
            Height: extent.rows,
        };
        // SAFETY: the caller vouches for both sides.
        unsafe { cu!(cuMemcpy2DAsync_v2(&copy, self.raw())) }
    }

    fn signal(&mut self) -> Result<Fence> {
        let _entered = self.context.enter()?;
        let mut raw = ptr::null_mut();
        // A blocking event sleeps in its wait, whatever the context's own flags say.
        let flags = sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32
            | sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the context is current, and `raw` is writable.
        unsafe { cu!(cuEventCreate(&mut raw, flags))? };
        let event = Event {
            context: self.context.clone(),
            handle: EventHandle::from_ptr(raw),
        };
        // SAFETY: both handles are of the current context.
        unsafe { cu!(cuEventRecord(raw, self.raw()))? };
        Ok(Fence::new(event))
    }

    fn drain(&mut self) {
        // SAFETY: the stream is alive.
        self.context
            .clean_up(|| unsafe { sys::cuStreamSynchronize(self.raw()) });
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: we made the stream. The driver lets its pending work finish.
            self.context
                .clean_up(|| unsafe { sys::cuStreamDestroy_v2(self.raw()) });
        }
    }
}

struct Event {
    context: Arc<Context>,
    handle: EventHandle,
}

// An event knows its context, so asking about it needs no current one.
impl device::Event for Event {
    fn handle(&self) -> EventHandle {
        self.handle
    }

    fn context(&self) -> ContextHandle {
        ContextHandle::from_ptr(self.context.raw())
    }

    fn poll(&self) -> Option<Result<()>> {
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(self.handle.as_ptr()) } {
            sys::CUresult::CUDA_ERROR_NOT_READY => None,
            status => Some(check("enqueued CUDA work", status)),
        }
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        let status = unsafe { sys::cuEventSynchronize(self.handle.as_ptr()) };
        check("enqueued CUDA work", status)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: we made the event. The driver keeps it for the streams that still wait on it.
        self.context
            .clean_up(|| unsafe { sys::cuEventDestroy_v2(self.handle.as_ptr()) });
    }
}
