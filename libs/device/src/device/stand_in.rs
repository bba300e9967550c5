//! A GPU with two APIs that only pretends to allocate, for tests of who allocates and imports what.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::*;
use crate::error::Error;

#[derive(Clone, Copy, PartialEq)]
pub enum Refusal {
    Nothing,
    Export,
    Import,
}

/// One API's view of the GPU. As with NVIDIA's, only CUDA exports and only OpenCL imports.
pub fn device(set: &DeviceSet, api: Api, refusal: Refusal) -> Arc<Device> {
    let adapter = Adapter {
        api,
        index: 0,
        handle: AdapterHandle(0),
        name: "a stand-in".into(),
        identity: Identity::Gpu(uuid::Uuid::max()),
        is_cpu: false,
    };
    let backend = Arc::new(StandIn { api, refusal });
    set.adopt(&adapter, backend, None).unwrap()
}

struct StandIn {
    api: Api,
    refusal: Refusal,
}

impl StandIn {
    fn allows(&self, call: Refusal) -> Result<()> {
        match self.refusal == call {
            true => Err(Error::driver("sharing", "it is not supported")),
            false => Ok(()),
        }
    }
}

impl Owner for Arc<StandIn> {
    fn export(&self) -> Option<Result<(OwnedFd, usize)>> {
        let exported = (File::open("/dev/null").unwrap().into(), 0);
        Some(self.allows(Refusal::Export).map(|()| exported))
    }
}

impl Backend for StandIn {
    fn context(&self) -> ContextHandle {
        ContextHandle(self.api as u64)
    }

    fn exports(&self) -> bool {
        self.api == Api::Cuda
    }

    fn imports(&self, kind: Import) -> bool {
        self.api == Api::OpenCl && kind == Import::Exported
    }

    fn allocate(self: Arc<Self>, _size: usize) -> Result<Buffer> {
        Ok(Buffer {
            exportable: self.exports(),
            ..Buffer::new(MemoryHandle(0), self)
        })
    }

    unsafe fn import(&self, source: ImportSource, _size: usize) -> Result<Buffer> {
        let ImportSource::Exported(descriptor) = source else {
            unreachable!("it imports nothing else");
        };
        self.allows(Refusal::Import)?;
        // SAFETY: nothing uses the handle.
        Ok(unsafe { Buffer::borrowed(MemoryHandle(0), descriptor) })
    }

    fn pin(self: Arc<Self>, _size: usize) -> Result<HostBytes> {
        unimplemented!()
    }

    fn new_queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        unimplemented!()
    }

    unsafe fn borrow_queue(self: Arc<Self>, _: QueueHandle) -> Result<Box<dyn Queue>> {
        unimplemented!()
    }

    unsafe fn borrow_event(self: Arc<Self>, _: EventHandle) -> Result<Fence> {
        unimplemented!()
    }
}
