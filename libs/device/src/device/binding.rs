//! Which device an element works on.

use std::sync::Arc;

use gst::prelude::*;
use gst_hw_meta::context::{DEVICE_CONTEXT, EXTERNAL_CONTEXT, External};
use parking_lot::Mutex;

use super::discovery::{announce, ask_neighbours, find_context, pipeline_set, set_in};
use super::{
    Api, CAT, ContextHandle, Device, DeviceSet, Family, QueueHandle, cuda, gstcuda, opencl,
};
use crate::error::{Error, Result};

const UPSTREAM_USES_IT: &str = "upstream's CUDA elements use it";

/// The `device` property, which every element has.
pub fn device_property() -> glib::ParamSpec {
    glib::ParamSpecString::builder("device")
        .nick("Device")
        .blurb(
            "cuda:N, opencl:N, opencl:cpu or a GPU's UUID. Empty means the pipeline's device, \
             else the best one present",
        )
        .default_value("")
        .mutable_ready()
        .build()
}

/// The device that `element`'s pipeline uses for `api`. Cheap enough for each frame once it is open.
pub fn pipeline_device(element: &gst::Element, api: Api) -> Result<Arc<Device>> {
    match open_device(element, api) {
        Some(device) => Ok(device),
        None => Binding::new(element, "")?.device(api, None),
    }
}

fn open_device(element: &gst::Element, api: Api) -> Option<Arc<Device>> {
    let set = set_in(&element.context(DEVICE_CONTEXT)?).ok()?;
    let external = match element.context(EXTERNAL_CONTEXT) {
        Some(context) => External::from_context(&context).ok()?,
        None => External::default(),
    };
    let wanted = match api {
        Api::Cuda => external.cuda.map(|handles| handles.context),
        Api::OpenCl => external.opencl.map(|handles| handles.context),
    };
    let families = set.families();
    let mut members = families.iter().filter_map(|family| family.member(api));
    members.find(|device| wanted.is_none_or(|context| device.backend.context().0 == context))
}

/// A started element's view of the pipeline's devices. It keeps those that it has opened.
pub struct Binding {
    element: glib::WeakRef<gst::Element>,
    set: DeviceSet,
    /// What the `device` property or the application's context demands.
    chosen: Option<Arc<Family>>,
    /// The API that made that demand.
    chosen_api: Option<Api>,
    opened: Mutex<Vec<Arc<Device>>>,
}

impl Binding {
    /// Finds the pipeline's contexts and checks `selector`, but creates no driver context.
    /// It queries and posts, so call it with no lock held.
    pub fn new(element: &impl IsA<gst::Element>, selector: &str) -> Result<Self> {
        let element = element.as_ref();
        let set = pipeline_set(element)?;
        let mut opened = match find_context(element, EXTERNAL_CONTEXT) {
            Some(context) => adopt_external(&set, &context)?,
            None => Vec::new(),
        };
        let named = match selector {
            "" => None,
            selector => Some(set.select(selector)?),
        };
        if let Some(named) = &named {
            opened.retain(|device| device.family.identity() == named.identity());
        }
        opened.iter().for_each(|device| set.note_use(device));
        let external = opened.first();
        Ok(Self {
            element: element.downgrade(),
            set,
            chosen: external.map(|device| device.family.clone()).or(named),
            chosen_api: Api::named_by(selector).or(external.map(|device| device.api())),
            opened: Mutex::new(opened),
        })
    }

    /// The element's name, for the log.
    pub fn name(&self) -> glib::GString {
        self.element.upgrade().map(|e| e.name()).unwrap_or_default()
    }

    /// Fails, with the cause and the cure, if [`Binding::device`] has nothing to open for `api`.
    pub fn require(&self, api: Api) -> Result<()> {
        let inventory = self.set.inventory();
        match &self.chosen {
            _ if self.opened.lock().iter().any(|d| d.api() == api) => Ok(()),
            Some(family) => inventory.find(api, family.identity()).map(drop),
            None => inventory.list(api).map(drop),
        }
    }

    /// The APIs that this element can use, best first.
    pub fn apis(&self) -> Result<Vec<Api>> {
        let family = match (&self.chosen, self.set.families().first()) {
            (Some(family), _) | (None, Some(family)) => family.clone(),
            (None, None) => self.set.family(self.set.inventory().best()?.identity),
        };
        let mut apis = vec![Api::OpenCl, Api::Cuda];
        apis.retain(|&api| self.require(api).is_ok());
        apis.sort_by_key(|&api| {
            let unnamed = self.chosen_api != Some(api);
            (unnamed, !family.supports(api), family.member(api).is_none())
        });
        Ok(apis)
    }

    /// The device to use through `api`. Unless one was chosen, work follows the frames: `near` is
    /// the device that holds the frame in hand.
    pub fn device(&self, api: Api, near: Option<&Arc<Device>>) -> Result<Arc<Device>> {
        if self.chosen.is_none()
            && let Some(near) = near.filter(|near| near.family.supports(api))
        {
            return Ok(self.keep(near.family.derive(api)?, "it holds the frames"));
        }
        if let Some(device) = self.opened.lock().iter().find(|d| d.api() == api) {
            return Ok(device.clone());
        }
        let (device, reason) = self.choose(api)?;
        Ok(self.keep(device, reason))
    }

    /// The device on a context of upstream's CUDA library.
    pub fn adopt(&self, upstream: &gstcuda::Context) -> Result<Arc<Device>> {
        let handle = upstream.handle();
        let is_same = |device: &&Arc<Device>| device.backend.context() == handle;
        if let Some(device) = self.opened.lock().iter().find(is_same) {
            return Ok(device.clone());
        }
        Ok(self.keep(adopt_upstream(&self.set, upstream)?, UPSTREAM_USES_IT))
    }

    /// The context in which to hand frames from `near` to upstream's CUDA elements: theirs, or a
    /// new one that they will then find.
    pub fn upstream_context(&self, near: Option<&Arc<Device>>) -> Result<gstcuda::Context> {
        if let Some(context) = self.find_upstream_context() {
            return Ok(context);
        }
        let context = gstcuda::Context::new(self.device(Api::Cuda, near)?.adapter.index)?;
        if let Some(element) = self.element.upgrade() {
            announce(&element, context.to_gst_context());
        }
        Ok(context)
    }

    fn find_upstream_context(&self) -> Option<gstcuda::Context> {
        let element = self.element.upgrade()?;
        let name = gstcuda::CONTEXT_TYPE;
        let context = element
            .context(name)
            .or_else(|| ask_neighbours(&element, name))?;
        gstcuda::Context::from_gst_context(&context)
    }

    /// The device for an element that has none yet, and the reason for it.
    fn choose(&self, api: Api) -> Result<(Arc<Device>, &'static str)> {
        if api == Api::Cuda
            && let Some(upstream) = self.find_upstream_context()
        {
            let device = adopt_upstream(&self.set, &upstream)?;
            let is_same = |family: &Arc<Family>| family.identity() == device.adapter.identity;
            if self.chosen.as_ref().is_none_or(is_same) {
                return Ok((device, UPSTREAM_USES_IT));
            }
        }
        if let Some(family) = &self.chosen {
            return Ok((family.derive(api)?, "it was asked for"));
        }
        if let Some(family) = self.set.families().iter().find(|f| f.supports(api)) {
            return Ok((family.derive(api)?, "the pipeline uses it"));
        }
        let best = &self.set.inventory().list(api)?[0];
        if best.is_cpu
            && let Ok([gpu, ..]) = self.set.inventory().list(Api::Cuda)
            && let Some(element) = self.element.upgrade()
        {
            gst::element_warning!(
                element,
                gst::ResourceError::NotFound,
                ("using {best}, because OpenCL does not list {gpu}: write \
                     libnvidia-opencl.so.1 into /etc/OpenCL/vendors/nvidia.icd")
            );
        }
        let device = self.set.family(best.identity).derive(api)?;
        Ok((device, "it is the best one present"))
    }

    fn keep(&self, device: Arc<Device>, reason: &str) -> Arc<Device> {
        let mut opened = self.opened.lock();
        if !opened.iter().any(|kept| Arc::ptr_eq(kept, &device)) {
            gst::info!(CAT, "{} works on {device:?}, as {reason}", self.name());
            opened.push(device.clone());
            self.set.note_use(&device);
        }
        device
    }
}

fn adopt_external(set: &DeviceSet, context: &gst::Context) -> Result<Vec<Arc<Device>>> {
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

fn adopt_upstream(set: &DeviceSet, upstream: &gstcuda::Context) -> Result<Arc<Device>> {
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
