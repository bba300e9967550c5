//! An OpenCL context on one device, ours or borrowed.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use cl3::command_queue::{CL_QUEUE_CONTEXT, CL_QUEUE_DEVICE, get_command_queue_info};
use cl3::context::{CL_CONTEXT_DEVICES, get_context_info, retain_context};
use gst_hw_meta::context::OpenClHandles;
use opencl3::device::{CL_DEVICE_TYPE_CPU, Device};
use opencl3::program::Program;
use opencl3::types::{cl_command_queue, cl_context, cl_device_id, cl_event, cl_int, cl_mem};

use super::queue::{self, OwnedQueue};
use super::{CommandQueue, cl, memory};
use crate::device::{
    Adapter, Backend, Buffer, ContextHandle, EventHandle, Fence, HostBytes, Import, ImportSource,
    Queue, QueueHandle,
};
use crate::error::{Error, Result};

/// `clEnqueueAcquireExternalMemObjectsKHR` or its opposite.
pub(super) type Handover = unsafe extern "C" fn(
    cl_command_queue,
    u32,
    *const cl_mem,
    u32,
    *const cl_event,
    *mut cl_event,
) -> cl_int;

pub struct Context {
    /// For the blocking calls that setting up memory needs.
    own_queue: Arc<OwnedQueue>,
    context: opencl3::context::Context,
    is_cpu: bool,
    imports: Vec<Import>,
    /// Acquire and release, where the driver has external memory.
    pub(super) handover: Option<(Handover, Handover)>,
}

impl Context {
    pub fn new(adapter: &Adapter) -> Result<Self> {
        let device = Device::new(adapter.handle.as_ptr());
        let context = cl("clCreateContext", || {
            opencl3::context::Context::from_device(&device)
        })?;
        Self::wrap(context)
    }

    /// Takes a reference to an application's context, once its handles agree with each other.
    ///
    /// # Safety
    ///
    /// Each handle must be a live object of its kind, or zero where that is allowed.
    pub unsafe fn borrow(handles: OpenClHandles) -> Result<Self> {
        let refuse = |cause: &str| Err(Error::Settings(cause.into()));
        let (context, mut device) = (handles.context as cl_context, handles.device);
        if handles.queue != 0 {
            let ask = |name| {
                let queue = handles.queue as cl_command_queue;
                let answer = cl("clGetCommandQueueInfo", || {
                    get_command_queue_info(queue, name)
                });
                answer.map(|answer| answer.to_ptr() as u64)
            };
            if ask(CL_QUEUE_CONTEXT)? != handles.context {
                return refuse("cl-queue belongs to another context than cl-context");
            }
            device = ask(CL_QUEUE_DEVICE)?;
            if ![0, device].contains(&handles.device) {
                return refuse("cl-queue runs on another device than cl-device");
            }
        }
        let devices = cl("clGetContextInfo", || {
            get_context_info(context, CL_CONTEXT_DEVICES)
        })?;
        if !devices.to_vec_intptr().contains(&(device as isize)) {
            return refuse("cl-device is not a device of cl-context");
        }
        // SAFETY: the driver has just answered for this context. The wrapper releases it.
        cl("clRetainContext", || unsafe { retain_context(context) })?;
        Self::wrap(opencl3::context::Context::new(
            context,
            &[device as cl_device_id],
        ))
    }

    fn wrap(context: opencl3::context::Context) -> Result<Self> {
        let device = Device::new(context.default_device());
        let is_cpu = cl("clGetDeviceInfo", || device.dev_type())? & CL_DEVICE_TYPE_CPU != 0;
        let extensions = cl("clGetDeviceInfo", || device.extensions())?;
        let external = [
            ("cl_khr_external_memory_opaque_fd", Import::Exported),
            ("cl_khr_external_memory_dma_buf", Import::DmaBuf),
        ];
        let mut imports = Vec::new();
        let mut handover = None;
        for (_, kind) in external
            .iter()
            .filter(|(name, _)| extensions.contains(name))
        {
            let acquire = handover_function(&device, c"clEnqueueAcquireExternalMemObjectsKHR");
            let release = handover_function(&device, c"clEnqueueReleaseExternalMemObjectsKHR");
            handover = acquire.zip(release);
            imports.extend(handover.and(Some(*kind)));
        }
        let mut this = Self {
            own_queue: Arc::new(OwnedQueue::new(&context)?),
            context,
            is_cpu,
            imports,
            handover,
        };
        if is_cpu && memory::works_in_place(&this)? {
            this.imports.push(Import::Host);
        }
        Ok(this)
    }

    /// This context's entry in `listed`. A sub-device has none, and is described afresh.
    pub fn adapter(&self, listed: &[Adapter]) -> Result<Adapter> {
        let id = self.device().id();
        match listed.iter().find(|adapter| adapter.handle.as_ptr() == id) {
            Some(adapter) => Ok(adapter.clone()),
            None => cl("clGetDeviceInfo", || super::adapter(id)),
        }
    }

    pub fn raw(&self) -> &opencl3::context::Context {
        &self.context
    }

    pub fn device(&self) -> Device {
        Device::new(self.context.default_device())
    }

    pub(super) fn own_queue(&self) -> &Arc<OwnedQueue> {
        &self.own_queue
    }

    pub fn is_cpu(&self) -> bool {
        self.is_cpu
    }

    /// Compiles OpenCL C. The drivers keep their own caches of compiled kernels.
    pub fn build(&self, source: &str, options: &str) -> Result<Program> {
        crate::error::fault_point("clBuildProgram")?;
        Program::create_and_build_from_source(&self.context, source, options)
            .map_err(|log| Error::driver("clBuildProgram", log))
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

impl Backend for Context {
    fn context(&self) -> ContextHandle {
        ContextHandle::from_ptr(self.context.get())
    }

    fn allocate(self: Arc<Self>, size: usize) -> Result<Buffer> {
        memory::allocate(&self, size)
    }

    fn pin(self: Arc<Self>, size: usize) -> Result<HostBytes> {
        memory::pin(&self, size)
    }

    fn imports(&self, kind: Import) -> bool {
        self.imports.contains(&kind)
    }

    unsafe fn import(&self, source: ImportSource, size: usize) -> Result<Buffer> {
        // SAFETY: the caller's promise is the same.
        unsafe { memory::import(self, source, size) }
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
        unsafe { queue::borrow_event(self, handle) }
    }
}
