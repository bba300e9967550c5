//! A CUDA context, ours or borrowed.

use std::marker::PhantomData;
use std::ptr;

use super::{check, cu, sys};
use crate::device::{Adapter, ContextHandle, QueueHandle};
use crate::error::{Error, Result, fault_point};

pub struct Context {
    handle: ContextHandle,
    device: sys::CUdevice,
    pub(super) exports: bool,
    _owner: Box<dyn Send + Sync>,
}

/// One reference to a GPU's primary context.
struct Primary(sys::CUdevice);

impl Drop for Primary {
    fn drop(&mut self) {
        // SAFETY: this releases the reference that `Context::primary` took.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.0) };
    }
}

impl Context {
    /// Retains the primary context. Its flags stay as they are, since other libraries share it.
    pub fn primary(adapter: &Adapter) -> Result<Self> {
        let (device, mut handle) = (adapter.handle.0 as sys::CUdevice, ptr::null_mut());
        // SAFETY: an adapter exists only once the driver is initialised.
        unsafe { cu!(cuDevicePrimaryCtxRetain(&mut handle, device))? };
        // SAFETY: `Primary` holds the reference that keeps the context.
        unsafe { Self::borrow(ContextHandle::from_ptr(handle), Primary(device)) }
    }

    /// Uses a context without ever destroying it. `owner` is dropped after our last use.
    ///
    /// # Safety
    ///
    /// `handle` must be a CUDA context until then.
    pub unsafe fn borrow(handle: ContextHandle, owner: impl Send + Sync + 'static) -> Result<Self> {
        super::initialize()?;
        let _entered = Entered::new(handle)?;
        let (mut device, mut exports) = (0, 0);
        let attribute =
            sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
        // SAFETY: the context is current, and both outputs are writable.
        unsafe {
            cu!(cuCtxGetDevice(&mut device))?;
            cu!(cuDeviceGetAttribute(&mut exports, attribute, device))?;
        }
        Ok(Self {
            handle,
            device,
            exports: exports != 0,
            _owner: Box::new(owner),
        })
    }

    pub fn adapter(&self) -> Result<Adapter> {
        super::adapter(self.device)
    }

    pub fn raw(&self) -> sys::CUcontext {
        self.handle.as_ptr()
    }

    pub fn device(&self) -> sys::CUdevice {
        self.device
    }

    /// The GPU's free and total bytes, counting every process.
    pub fn memory(&self) -> Result<(u64, u64)> {
        let _entered = self.enter()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the context is current, and both outputs are writable.
        unsafe { cu!(cuMemGetInfo_v2(&mut free, &mut total))? };
        Ok((free as u64, total as u64))
    }

    /// Makes this context current until the guard is dropped.
    pub fn enter(&self) -> Result<Entered<'_>> {
        fault_point("cuCtxPushCurrent")?;
        Entered::new(self.handle)
    }

    /// Makes a call that frees something. If the context is gone, so is that something.
    pub fn clean_up(&self, free: impl FnOnce() -> sys::CUresult) {
        if let Ok(_entered) = Entered::new(self.handle) {
            free();
        }
    }

    /// The application's stream, if our threads can work on it. The default streams are left out:
    /// the legacy one would serialise the context, and the per-thread one is another on each thread.
    ///
    /// # Safety
    ///
    /// `stream` must be a CUDA stream.
    pub unsafe fn usable_stream(&self, stream: QueueHandle) -> Result<Option<QueueHandle>> {
        const PER_THREAD_STREAM: u64 = 2;
        if stream.0 <= PER_THREAD_STREAM {
            return Ok(None);
        }
        let _entered = self.enter()?;
        let mut owner = ptr::null_mut();
        // SAFETY: the caller vouches for the handle.
        unsafe { cu!(cuStreamGetCtx(stream.as_ptr(), &mut owner))? };
        if owner != self.raw() {
            let message = "cuda-stream belongs to another context than cuda-context";
            return Err(Error::Settings(message.into()));
        }
        Ok(Some(stream))
    }
}

/// Restores the thread's current context on drop.
pub struct Entered<'a> {
    pushed: bool,
    _same_thread: PhantomData<*const &'a Context>,
}

impl Entered<'_> {
    fn new(handle: ContextHandle) -> Result<Self> {
        let mut current = ptr::null_mut();
        // SAFETY: `current` is writable.
        check("cuCtxGetCurrent", unsafe {
            sys::cuCtxGetCurrent(&mut current)
        })?;
        let pushed = current != handle.as_ptr();
        if pushed {
            // SAFETY: the caller keeps the context alive.
            let status = unsafe { sys::cuCtxPushCurrent_v2(handle.as_ptr()) };
            check("cuCtxPushCurrent", status)?;
        }
        Ok(Self {
            pushed,
            _same_thread: PhantomData,
        })
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: this undoes the push in `new`, on the same thread.
            unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        }
    }
}
