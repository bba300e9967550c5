//! How an element finds its devices.

use std::sync::{Arc, LazyLock};

use gst::prelude::*;
use gst_hw_meta::context::{DEVICE_CONTEXT, EXTERNAL_CONTEXT, External};
use parking_lot::Mutex;

use super::{Api, CAT, Device, DeviceSet, Family, cuda, gstcuda, opencl};
use crate::error::{Error, Result};

const SET_FIELD: &str = "devices";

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

/// Answers a neighbour that asks for one of our contexts. Call it from both pads' query handlers.
pub fn answer_context_query(element: &impl IsA<gst::Element>, query: &mut gst::QueryRef) -> bool {
    let gst::QueryViewMut::Context(query) = query.view_mut() else {
        return false;
    };
    let ours = [DEVICE_CONTEXT, EXTERNAL_CONTEXT].contains(&query.context_type());
    let context = element.context(query.context_type()).filter(|_| ours);
    context.map(|context| query.set_context(&context)).is_some()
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
        let external = opened.first();
        Ok(Self {
            element: element.downgrade(),
            set,
            chosen: external.map(|device| device.family.clone()).or(named),
            chosen_api: Api::named_by(selector).or(external.map(|device| device.api())),
            opened: Mutex::new(opened),
        })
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
        let family = match self
            .chosen
            .clone()
            .or(self.set.families().into_iter().next())
        {
            Some(family) => family,
            None => self.set.family(self.set.inventory().best()?.identity),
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
        let near = near.filter(|near| self.chosen.is_none() && near.family.supports(api));
        let device = match near {
            Some(near) => near.family.derive(api)?,
            None => {
                if let Some(device) = self.opened.lock().iter().find(|d| d.api() == api) {
                    return Ok(device.clone());
                }
                self.open(api)?
            }
        };
        Ok(self.keep(device))
    }

    /// The device on a context of upstream's CUDA library.
    pub fn adopt(&self, upstream: &gstcuda::Context) -> Result<Arc<Device>> {
        let handle = upstream.handle();
        let is_same = |device: &&Arc<Device>| device.backend.context() == handle;
        if let Some(device) = self.opened.lock().iter().find(is_same) {
            return Ok(device.clone());
        }
        let device = adopt_cuda(
            &self.set,
            cuda::Context::borrow(handle, upstream.clone())?,
            None,
        )?;
        Ok(self.keep(device))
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

    fn open(&self, api: Api) -> Result<Arc<Device>> {
        let upstream = (api == Api::Cuda).then(|| self.find_upstream_context());
        if let Some(upstream) = upstream.flatten() {
            let context = cuda::Context::borrow(upstream.handle(), upstream)?;
            let device = adopt_cuda(&self.set, context, None)?;
            let identity = device.adapter.identity;
            if self
                .chosen
                .as_ref()
                .is_none_or(|f| f.identity() == identity)
            {
                return Ok(device);
            }
        }
        let mut in_use = self.set.families().into_iter();
        if let Some(family) = self
            .chosen
            .clone()
            .or_else(|| in_use.find(|f| f.supports(api)))
        {
            return family.derive(api);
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
        self.set.family(best.identity).derive(api)
    }

    fn keep(&self, device: Arc<Device>) -> Arc<Device> {
        let mut opened = self.opened.lock();
        if !opened.iter().any(|kept| Arc::ptr_eq(kept, &device)) {
            opened.push(device.clone());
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
        let context = cuda::Context::borrow(handles.context, ())?;
        let stream = context.usable_stream(handles.stream)?;
        adopt_cuda(set, context, stream)
    });
    let opencl = external.opencl.map(|handles| {
        let context = opencl::Context::borrow(handles)?;
        let adapter = context.adapter(set.inventory().list(Api::OpenCl)?)?;
        let queue = (handles.queue != 0).then_some(handles.queue);
        set.adopt(&adapter, Arc::new(context), queue)
    });
    let devices: Result<_> = cuda.into_iter().chain(opencl).collect();
    devices.map_err(|cause| refuse(&cause))
}

fn adopt_cuda(set: &DeviceSet, context: cuda::Context, stream: Option<u64>) -> Result<Arc<Device>> {
    let adapter = context.adapter()?;
    set.adopt(&adapter, Arc::new(context), stream)
}

fn ask_neighbours(element: &gst::Element, name: &str) -> Option<gst::Context> {
    let pads = element.src_pads().into_iter().chain(element.sink_pads());
    pads.into_iter().find_map(|pad| {
        let mut query = gst::query::Context::new(name);
        pad.peer_query(&mut query).then(|| query.context_owned())?
    })
}

/// Looks where GStreamer says to: on the element, at its neighbours, then on the bus.
fn find_context(element: &gst::Element, name: &str) -> Option<gst::Context> {
    if element.context(name).is_none() {
        match ask_neighbours(element, name) {
            Some(context) => element.set_context(&context),
            None => {
                let message = gst::message::NeedContext::builder(name).src(element);
                // An element outside any bin has no bus, and nobody to ask.
                let _ = element.post_message(message.build());
            }
        }
    }
    element.context(name)
}

fn announce(element: &gst::Element, context: gst::Context) {
    element.set_context(&context);
    let message = gst::message::HaveContext::builder(context).src(element);
    // An element outside any bin has no bus, and nobody to tell.
    let _ = element.post_message(message.build());
}

fn pipeline_set(element: &gst::Element) -> Result<DeviceSet> {
    let context = find_context(element, DEVICE_CONTEXT).unwrap_or_else(|| create_set(element));
    context.structure().get(SET_FIELD).map_err(|_| {
        Error::Settings(format!(
            "the {DEVICE_CONTEXT} context did not come from an element; \
             to supply your own handles, use {EXTERNAL_CONTEXT}"
        ))
    })
}

/// Elements that start at the same moment all get here; the first one's set is everyone's.
fn create_set(element: &gst::Element) -> gst::Context {
    let parent = |e: &gst::Element| e.parent().and_downcast::<gst::Element>();
    let ancestors = std::iter::successors(parent(element), parent);
    let top = ancestors.last().unwrap_or_else(|| element.clone());

    let lock = creation_lock(&top);
    let guard = lock.lock();
    if let Some(context) = top.context(DEVICE_CONTEXT) {
        element.set_context(&context);
        return context;
    }
    let mut context = gst::Context::new(DEVICE_CONTEXT, true);
    let fields = context.make_mut().structure_mut();
    fields.set(SET_FIELD, DeviceSet::default());
    top.set_context(&context);
    drop(guard);

    gst::debug!(CAT, obj = element, "made the device set of {}", top.name());
    announce(element, context.clone());
    context
}

/// A lock that belongs to the top-level bin. Its object lock cannot be held while setting a
/// context, and its state lock is held by whoever waits for our streaming thread to stop.
fn creation_lock(top: &gst::Element) -> Arc<Mutex<()>> {
    static KEY: LazyLock<glib::Quark> = LazyLock::new(|| glib::Quark::from_str("gst-hw-set-lock"));
    let _guard = top.object_lock();
    // SAFETY: only this function uses the key, always with this type and under the object lock.
    unsafe {
        if let Some(lock) = top.qdata::<Arc<Mutex<()>>>(*KEY) {
            return lock.as_ref().clone();
        }
        let lock = Arc::<Mutex<()>>::default();
        top.set_qdata(*KEY, lock.clone());
        lock
    }
}
