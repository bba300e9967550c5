//! An OpenCL context on one device, ours or borrowed.

use std::sync::Arc;

use cl3::command_queue::{CL_QUEUE_CONTEXT, CL_QUEUE_DEVICE, get_command_queue_info};
use cl3::context::{CL_CONTEXT_DEVICES, get_context_info, retain_context};
use gst_hw_meta::context::OpenClHandles;
use opencl3::device::{CL_DEVICE_TYPE_CPU, Device};
use opencl3::program::Program;
use opencl3::types::{cl_command_queue, cl_context, cl_device_id};

use super::adapters::{NVIDIA, POCL, adapter, platform_name};
use super::cache::Cache;
use super::imports::Imports;
use super::objects::OwnedQueue;
use super::status::cl;
use crate::device::{Adapter, CAT};
use crate::error::{Error, Result, fault_point};

pub struct Context {
    /// For the blocking calls that setting up memory needs.
    own_queue: Arc<OwnedQueue>,
    context: opencl3::context::Context,
    is_cpu: bool,
    pub(super) imports: Imports,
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
        let own_queue = Arc::new(OwnedQueue::new(&context)?);
        Ok(Self {
            imports: Imports::of(&context, &own_queue, is_cpu)?,
            own_queue,
            context,
            is_cpu,
        })
    }

    /// This context's entry in `listed`. A sub-device has none, and is described afresh.
    pub fn adapter(&self, listed: &[Adapter]) -> Result<Adapter> {
        let id = self.device().id();
        match listed.iter().find(|adapter| adapter.handle.as_ptr() == id) {
            Some(adapter) => Ok(adapter.clone()),
            None => cl("clGetDeviceInfo", || adapter(id)),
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

    /// The name of the driver.
    pub fn platform(&self) -> Result<String> {
        cl("clGetPlatformInfo", || platform_name(&self.device()))
    }

    pub fn cache(&self) -> Result<Cache> {
        cl("clGetDeviceInfo", || Cache::of(&self.device()))
    }

    /// Compiles OpenCL C, unless an earlier run has.
    pub fn build(&self, source: &str, options: &str) -> Result<Program> {
        fault_point("clBuildProgram")?;
        let compile = || {
            Program::create_and_build_from_source(&self.context, source, options)
                .map_err(|log| Error::driver("clBuildProgram", log))
        };
        // These keep caches of their own, and PoCL compiles everything again to give a binary.
        if [NVIDIA, POCL].contains(&self.platform()?.as_str()) {
            return compile();
        }
        let (cache, key) = (self.cache()?, format!("{options}\n{source}"));
        if let Some(binary) = cache.load(&key) {
            match Program::create_and_build_from_binary(&self.context, &[&binary], options) {
                Ok(program) => return Ok(program),
                Err(cause) => gst::info!(CAT, "the driver refuses a cached program: {cause}"),
            }
        }
        let program = compile()?;
        // An application's context may have other devices, whose binaries are empty.
        let binaries = program.get_binaries().unwrap_or_default();
        if let Some(binary) = binaries.iter().find(|binary| !binary.is_empty()) {
            cache.store(&key, binary);
        }
        Ok(program)
    }
}
