//! Devices, their families, and how elements come to share them.

mod adapter;
mod adoption;
mod backend;
mod binding;
pub mod cuda;
mod discovery;
mod family;
mod fence;
pub mod gstcuda;
mod handle;
pub mod opencl;
mod spares;
#[cfg(test)]
pub(crate) mod stand_in;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, LazyLock};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

pub use adapter::{Adapter, Identity};
pub use backend::{
    Address, Backend, Buffer, Extent, HostBytes, Import, ImportSource, Owner, Queue, Rows,
};
pub use binding::{Binding, Check, device_property, pipeline_device};
pub use discovery::{answer_context_query, lasting_context};
pub use family::{DeviceSet, Family};
pub use fence::{Event, Fence};
pub use gst_hw_meta::Api;
pub use handle::{AdapterHandle, ContextHandle, EventHandle, MemoryHandle, QueueHandle};

use self::spares::Spares;
use crate::error::Result;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new("hwdevice", gst::DebugColorFlags::empty(), Some("Devices"))
});

/// One processor, seen through one API in one context.
pub struct Device {
    adapter: Adapter,
    family: Arc<Family>,
    /// Tells this device from any other that the process has had.
    serial: u32,
    /// The application's stream or queue, on which elements then work.
    shared_queue: Option<QueueHandle>,
    service_queue: Mutex<Option<Box<dyn Queue>>>,
    kept: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    backend: Arc<dyn Backend>,
}

impl Device {
    fn new(
        adapter: Adapter,
        family: Arc<Family>,
        backend: Arc<dyn Backend>,
        shared_queue: Option<QueueHandle>,
    ) -> Arc<Self> {
        gst::info!(CAT, "opened {adapter}, context {:#x}", backend.context().0);
        Arc::new(Self {
            adapter,
            family,
            serial: glib::translate::IntoGlib::into_glib(gst::Seqnum::next()),
            shared_queue,
            service_queue: Mutex::default(),
            kept: Mutex::default(),
            backend,
        })
    }

    /// Another device on the same context, whose work never waits behind an application's.
    pub fn with_own_queues(&self) -> Arc<Self> {
        let (adapter, family) = (self.adapter.clone(), self.family.clone());
        Self::new(adapter, family, self.backend.clone(), None)
    }

    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    pub fn api(&self) -> Api {
        self.adapter.api
    }

    pub fn serial(&self) -> u32 {
        self.serial
    }

    pub fn family(&self) -> &Arc<Family> {
        &self.family
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// The back end by its own type, for an element's decoder or kernel.
    pub fn native<B: Backend>(&self) -> Option<Arc<B>> {
        let backend: Arc<dyn Any + Send + Sync> = self.backend.clone();
        backend.downcast().ok()
    }

    /// The one `T` that lives as long as this device, such as its compiled programs. It may hold
    /// the back end, but not the device, which would then never close.
    pub fn kept<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut kept = self.kept.lock();
        if let Some(found) = kept.iter().find_map(|value| value.clone().downcast().ok()) {
            return found;
        }
        let value = Arc::<T>::default();
        kept.push(value.clone());
        value
    }

    /// Whether its kernels can work in a DMA-BUF, by an import or through a map.
    pub fn reaches_dma_bufs(&self) -> bool {
        self.backend.imports(Import::DmaBuf) || self.backend.imports(Import::Host)
    }

    /// Whether a handle of one device is valid on the other.
    pub fn shares_context(&self, other: &Device) -> bool {
        self.adapter.identity == other.adapter.identity
            && self.backend.context() == other.backend.context()
    }

    /// A queue for an element's work: the application's if it gave one, else a new one, so that
    /// one stalled stream never holds up another.
    pub fn queue(&self) -> Result<Box<dyn Queue>> {
        match self.shared_queue {
            // SAFETY: the application vouched for it, and it was found to be of this context.
            Some(handle) => unsafe { self.borrow_queue(handle) },
            None => self.backend.clone().new_queue(),
        }
    }

    /// Runs an application's own stream or queue through our interface.
    ///
    /// # Safety
    ///
    /// As [`Backend::borrow_queue`].
    pub unsafe fn borrow_queue(&self, handle: QueueHandle) -> Result<Box<dyn Queue>> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.backend.clone().borrow_queue(handle) }
    }

    /// # Safety
    ///
    /// As [`Backend::borrow_event`].
    pub unsafe fn borrow_event(&self, handle: EventHandle) -> Result<Fence> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.backend.clone().borrow_event(handle) }
    }

    pub fn allocate(&self, size: usize) -> Result<Buffer> {
        self.backend.clone().allocate(size)
    }

    pub fn pin(&self, size: usize) -> Result<HostBytes> {
        self.backend.clone().pin(size)
    }

    /// As [`Device::allocate`], but the memory serves another frame once it is dropped, also in a
    /// later pipeline. So no work on it may be left by then.
    pub fn allocate_frame(&self, size: usize) -> Result<Buffer> {
        (self.kept::<Spares<Buffer>>()).buffer(size, || self.allocate(size))
    }

    /// The same for [`Device::pin`].
    pub fn pin_frame(&self, size: usize) -> Result<HostBytes> {
        (self.kept::<Spares<HostBytes>>()).bytes(size, || self.pin(size))
    }

    /// The queue for work that no element owns, such as a CPU map. Everyone shares it, so nothing
    /// enqueued here may depend on unfinished work.
    pub fn service_queue(&self) -> Result<MappedMutexGuard<'_, dyn Queue>> {
        let mut slot = self.service_queue.lock();
        let queue = match slot.take() {
            Some(queue) => queue,
            None => self.backend.clone().new_queue()?,
        };
        Ok(MutexGuard::map(slot, |slot| &mut **slot.insert(queue)))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.adapter, self.serial)
    }
}
