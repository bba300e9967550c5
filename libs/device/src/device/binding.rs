//! Which device an element works on.

use std::sync::Arc;

use gst::prelude::*;
use gst_hw_meta::context::{DEVICE_CONTEXT, EXTERNAL_CONTEXT, External};
use parking_lot::Mutex;

use super::adoption::{adopt_external, adopt_upstream};
use super::discovery::{announce, ask_neighbours, find_context, pipeline_set, set_in};
use super::{Api, CAT, Device, DeviceSet, Family, Identity, gstcuda};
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

/// Fails, with the cause, for a device that cannot do an element's work.
pub type Check = fn(&Device) -> Result<()>;

/// A started element's view of the pipeline's devices. It keeps those that it has opened.
pub struct Binding {
    element: glib::WeakRef<gst::Element>,
    set: DeviceSet,
    /// What the `device` property or the application's context demands.
    chosen: Option<Arc<Family>>,
    /// The API that made that demand.
    chosen_api: Option<Api>,
    opened: Mutex<Vec<Arc<Device>>>,
    check: Check,
    /// The devices that failed the check, and how.
    passed_over: Mutex<Vec<(Arc<Device>, Error)>>,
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
            check: |_| Ok(()),
            passed_over: Mutex::default(),
        })
    }

    /// Uses only devices that pass `check`. One that fails is an error if it was asked for, and is
    /// otherwise passed over with a warning.
    pub fn checking(mut self, check: Check) -> Result<Self> {
        for device in self.opened.get_mut() {
            check(device)?;
        }
        Ok(Self { check, ..self })
    }

    /// The element's name, for the log.
    pub fn name(&self) -> glib::GString {
        self.element.upgrade().map(|e| e.name()).unwrap_or_default()
    }

    /// Fails, with the cause and the cure, if [`Binding::device`] has nothing to open for `api`.
    pub fn require(&self, api: Api) -> Result<()> {
        let inventory = self.set.inventory();
        match &self.chosen {
            _ if self.opened(api).is_some() => Ok(()),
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
            let device = near.family.derive(api)?;
            if self.admit(&device, "it holds the frames")? {
                return Ok(device);
            }
        }
        if let Some(device) = self.opened(api) {
            return Ok(device);
        }
        loop {
            let (device, reason) = self.choose(api)?;
            if self.admit(&device, reason)? {
                return Ok(device);
            }
        }
    }

    /// The device that the element already uses through `api`, if any.
    pub fn opened(&self, api: Api) -> Option<Arc<Device>> {
        let opened = self.opened.lock();
        opened.iter().find(|device| device.api() == api).cloned()
    }

    /// The device on a context of upstream's CUDA library.
    pub fn adopt(&self, upstream: &gstcuda::Context) -> Result<Arc<Device>> {
        let handle = upstream.handle();
        let is_same = |device: &&Arc<Device>| device.backend.context() == handle;
        if let Some(device) = self.opened.lock().iter().find(is_same) {
            return Ok(device.clone());
        }
        let device = adopt_upstream(&self.set, upstream)?;
        self.keep(&device, UPSTREAM_USES_IT);
        Ok(device)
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
        let is_usable = |f: &&Arc<Family>| f.supports(api) && !self.has_passed_over(f.identity());
        if let Some(family) = self.set.families().iter().find(is_usable) {
            return Ok((family.derive(api)?, "the pipeline uses it"));
        }
        let adapters = self.set.inventory().list(api)?;
        let Some(best) = adapters.iter().find(|a| !self.has_passed_over(a.identity)) else {
            let causes = Vec::from_iter(self.passed_over.lock().iter().map(|(_, e)| e.to_string()));
            return Err(Error::NotFound(format!(
                "no {api} device is fit for use: {}; install another driver, such as pocl-opencl-icd",
                causes.join("; ")
            )));
        };
        if adapters[0].is_cpu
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

    /// Whether the element may work on `device`, which it then keeps.
    fn admit(&self, device: &Arc<Device>, reason: &str) -> Result<bool> {
        if self.opened.lock().iter().any(|d| Arc::ptr_eq(d, device)) {
            return Ok(true);
        }
        let is_same = |(failed, _): &(Arc<Device>, Error)| Arc::ptr_eq(failed, device);
        if self.passed_over.lock().iter().any(is_same) {
            return Ok(false);
        }
        match (self.check)(device) {
            Ok(()) => {
                self.keep(device, reason);
                Ok(true)
            }
            Err(cause @ Error::Unfit(_)) if self.chosen.is_none() => {
                if let Some(element) = self.element.upgrade() {
                    let failed = gst::LibraryError::Failed;
                    gst::element_warning!(element, failed, ("{cause}; it is passed over"));
                }
                self.passed_over.lock().push((device.clone(), cause));
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    fn has_passed_over(&self, identity: Identity) -> bool {
        let passed_over = self.passed_over.lock();
        (passed_over.iter()).any(|(device, _)| device.adapter.identity == identity)
    }

    fn keep(&self, device: &Arc<Device>, reason: &str) {
        let mut opened = self.opened.lock();
        if !opened.iter().any(|kept| Arc::ptr_eq(kept, device)) {
            gst::info!(CAT, "{} works on {device:?}, as {reason}", self.name());
            opened.push(device.clone());
            self.set.note_use(device);
        }
    }
}
