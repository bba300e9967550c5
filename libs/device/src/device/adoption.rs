//! Devices on the contexts that an application, or upstream's CUDA library, has made.

use std::sync::Arc;

use gst_hw_meta::context::{EXTERNAL_CONTEXT, External};

use super::{Api, ContextHandle, Device, DeviceSet, QueueHandle, cuda, gstcuda, opencl};
use crate::error::{Error, Result};

pub fn adopt_external(set: &DeviceSet, context: &gst::Context) -> Result<Vec<Arc<Device>>> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::Settings(format!(
            "the {EXTERNAL_CONTEXT} context is refused: {cause}"
        ))
    };
    let external = External::from_context(context).map_err(|cause| refuse(&cause))?;
    let cuda = external.cuda.map(|handles| {
        // SAFETY: whoever made the context vouches for its handles while the pipeline lives.
        let context = unsafe { cuda::Context::borrow(ContextHandle(handles.context), ()) }?;
        // SAFETY: as above.
        let stream = unsafe { context.usable_stream(QueueHandle(handles.stream)) }?;
        adopt_cuda(set, context, stream)
    });
    let opencl = external.opencl.map(|handles| {
        // SAFETY: as above.
        let context = unsafe { opencl::Context::borrow(handles) }?;
        let adapter = context.adapter(set.inventory().list(Api::OpenCl)?)?;
        let queue = (handles.queue != 0).then_some(QueueHandle(handles.queue));
        set.adopt(&adapter, Arc::new(context), queue)
    });
    let devices: Result<_> = cuda.into_iter().chain(opencl).collect();
    devices.map_err(|cause| refuse(&cause))
}

pub fn adopt_upstream(set: &DeviceSet, upstream: &gstcuda::Context) -> Result<Arc<Device>> {
    // SAFETY: the object keeps its context alive.
    let context = unsafe { cuda::Context::borrow(upstream.handle(), upstream.clone()) }?;
    adopt_cuda(set, context, None)
}

fn adopt_cuda(
    set: &DeviceSet,
    context: cuda::Context,
    stream: Option<QueueHandle>,
) -> Result<Arc<Device>> {
    let adapter = context.adapter()?;
    set.adopt(&adapter, Arc::new(context), stream)
}
