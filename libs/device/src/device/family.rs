//! Families of devices, and the set of families that a pipeline shares.
//!
//! Strong references run one way only: from a device to its family. A set holds its families
//! weakly and a family its members, so each lives exactly as long as its last user. An
//! application can make itself one, with a lasting set.

use std::any::Any;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::adapter::Inventory;
use super::{Adapter, Api, Backend, Device, Identity, QueueHandle};
use crate::error::Result;

/// The CUDA and OpenCL views of one processor.
pub struct Family {
    identity: Identity,
    inventory: Arc<Inventory>,
    members: Mutex<[Weak<Device>; Api::ALL.len()]>,
    shared: Mutex<Vec<Weak<dyn Any + Send + Sync>>>,
}

impl Family {
    pub fn identity(&self) -> Identity {
        self.identity
    }

    pub fn supports(&self, api: Api) -> bool {
        let adapters = self.inventory.list(api).unwrap_or_default();
        adapters.iter().any(|a| a.identity == self.identity) || self.member(api).is_some()
    }

    /// The member for `api`, if someone is using one.
    pub fn member(&self, api: Api) -> Option<Arc<Device>> {
        self.members.lock()[api as usize].upgrade()
    }

    /// The member whose memory the others can import, if someone is using one.
    pub fn exporter(&self) -> Option<Arc<Device>> {
        let mut members = Api::ALL.into_iter().filter_map(|api| self.member(api));
        members.find(|member| member.backend.exports())
    }

    /// The member for `api`, opened if nobody is using one.
    pub fn derive(self: &Arc<Self>, api: Api) -> Result<Arc<Device>> {
        self.member_or(api, || {
            let adapter = self.inventory.find(api, self.identity)?.clone();
            let backend = adapter.open()?;
            Ok(Device::new(adapter, self.clone(), backend, None))
        })
    }

    /// The one `T` that this processor's users share, such as a memory budget. It is held weakly.
    pub fn shared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut shared = self.shared.lock();
        shared.retain(|value| value.strong_count() > 0);
        let found = shared
            .iter()
            .find_map(|value| value.upgrade()?.downcast().ok());
        found.unwrap_or_else(|| {
            let value = Arc::new(make());
            shared.push(Arc::<T>::downgrade(&value));
            value
        })
    }

    fn member_or(
        &self,
        api: Api,
        make: impl FnOnce() -> Result<Arc<Device>>,
    ) -> Result<Arc<Device>> {
        let member = &mut self.members.lock()[api as usize];
        if let Some(device) = member.upgrade() {
            return Ok(device);
        }
        let device = make()?;
        *member = Arc::downgrade(&device);
        Ok(device)
    }
}

/// What `gst.hw.device` carries.
#[derive(Clone, Default, glib::Boxed)]
#[boxed_type(name = "GstHwDeviceSet")]
pub struct DeviceSet {
    inventory: Arc<Inventory>,
    families: Arc<Mutex<Vec<Weak<Family>>>>,
    /// In a lasting set, every device that its elements have used.
    held: Option<Arc<Mutex<Vec<Arc<Device>>>>>,
}

impl DeviceSet {
    /// A set that keeps its devices open between pipelines.
    pub(super) fn lasting() -> Self {
        Self {
            held: Some(Arc::default()),
            ..Self::default()
        }
    }

    /// Says that an element uses `device`.
    pub(super) fn note_use(&self, device: &Arc<Device>) {
        if let Some(mut held) = self.held.as_deref().map(Mutex::lock)
            && !held.iter().any(|held| Arc::ptr_eq(held, device))
        {
            held.push(device.clone());
        }
    }

    pub(super) fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// The families in use, oldest first.
    pub fn families(&self) -> Vec<Arc<Family>> {
        let families = self.families.lock();
        families.iter().filter_map(Weak::upgrade).collect()
    }

    /// The family of the processor that a `device` property names.
    pub fn select(&self, selector: &str) -> Result<Arc<Family>> {
        Ok(self.family(self.inventory.select(selector)?.identity))
    }

    pub(super) fn family(&self, identity: Identity) -> Arc<Family> {
        let mut families = self.families.lock();
        let mut live = families.iter().filter_map(Weak::upgrade);
        let found = live.find(|family| family.identity == identity);
        found.unwrap_or_else(|| self.add_family(&mut families, identity))
    }

    /// The device on a context that someone else made. It joins its GPU's family, unless that has
    /// a member on another context, in which case it founds a second one.
    pub(super) fn adopt(
        &self,
        adapter: &Adapter,
        backend: Arc<dyn Backend>,
        queue: Option<QueueHandle>,
    ) -> Result<Arc<Device>> {
        let join = |family: &Arc<Family>| {
            let (adapter, backend) = (adapter.clone(), backend.clone());
            family.member_or(adapter.api, || {
                Ok(Device::new(adapter, family.clone(), backend, queue))
            })
        };
        let is_wanted = |device: &Arc<Device>| device.backend.context() == backend.context();

        let mut families = self.families.lock();
        let live = families.iter().filter_map(Weak::upgrade);
        let related: Vec<_> = live.filter(|f| f.identity == adapter.identity).collect();
        let mut members = related.iter().filter_map(|f| f.member(adapter.api));
        if let Some(device) = members.find(is_wanted) {
            return Ok(device);
        }
        match related.iter().flat_map(join).find(is_wanted) {
            Some(device) => Ok(device),
            None => join(&self.add_family(&mut families, adapter.identity)),
        }
    }

    fn add_family(&self, families: &mut Vec<Weak<Family>>, identity: Identity) -> Arc<Family> {
        let family = Arc::new(Family {
            identity,
            inventory: self.inventory.clone(),
            members: Mutex::default(),
            shared: Mutex::default(),
        });
        families.retain(|family| family.strong_count() > 0);
        families.push(Arc::downgrade(&family));
        family
    }
}
