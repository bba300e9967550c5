//! A frame's bytes, and the handles by which each device reaches them.

use std::alloc;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::descriptors::{ImportLifetime, import_lifetime};
use super::{CAT, DmaBuf};
use crate::device::{Buffer, Device, HostBytes, Import, ImportSource};
use crate::error::{Error, Result};

/// What pools recycle. Imports and the host's copy are costly to set up, so they stay with it.
pub struct Allocation {
    /// Declared first, to be dropped before the memory that they show.
    imports: Mutex<Vec<Imported>>,
    home: Home,
    size: usize,
    /// Whether this is a device's own memory only because none could be shared at the time.
    is_stopgap: bool,
}

struct Imported {
    /// How the device sees the bytes, or `None` if it cannot.
    buffer: Option<Arc<Buffer>>,
    device: Arc<Device>,
    lifetime: ImportLifetime,
}

enum Home {
    Host {
        bytes: HostBytes,
        pinned_for: Option<Arc<Device>>,
    },
    DmaBuf(DmaBuf),
    Device {
        buffer: Arc<Buffer>,
        /// Where CPU maps see the bytes.
        shadow: OnceLock<HostBytes>,
        device: Arc<Device>,
    },
}

impl Allocation {
    /// Memory for `device` to work on.
    pub fn on_device(device: &Arc<Device>, size: usize) -> Result<Self> {
        if device.backend().imports(Import::Host) {
            return Self::on_heap(size);
        }
        if let Some(exporter) = exporter_for(device) {
            let shared = Self::of_buffer(&exporter, exporter.allocate_frame(size)?, size);
            if shared.buffer(device)?.is_some() {
                return Ok(shared);
            }
        }
        Ok(Self {
            is_stopgap: device.backend().imports(Import::Exported) && !can_share_now(device),
            ..Self::of_buffer(device, device.allocate_frame(size)?, size)
        })
    }

    /// Whether this, which [`Allocation::on_device`] made, is as good as what it would make now.
    /// `can_share` gives [`can_share_now`], and is called only where that decides it.
    pub(super) fn is_still_best(&self, device: &Arc<Device>, can_share: impl Fn() -> bool) -> bool {
        if self.device().is_none_or(|home| Arc::ptr_eq(home, device)) {
            return !self.is_stopgap || !can_share();
        }
        let imports = self.imports.lock();
        match imports.iter().find(|i| i.device.shares_context(device)) {
            Some(imported) => imported.buffer.is_some(),
            None => can_share(),
        }
    }

    /// Host memory that `device` copies from and to at full speed.
    pub fn pinned(device: &Arc<Device>, size: usize) -> Result<Self> {
        match device.backend().imports(Import::Host) {
            true => Self::on_heap(size),
            false => Ok(Self::of_host(
                device.pin_frame(size)?,
                size,
                Some(device.clone()),
            )),
        }
    }

    pub fn on_heap(size: usize) -> Result<Self> {
        Ok(Self::of_host(Heap::allocate(size)?, size, None))
    }

    pub(crate) fn of_buffer(device: &Arc<Device>, buffer: Buffer, size: usize) -> Self {
        let home = Home::Device {
            buffer: Arc::new(buffer),
            shadow: OnceLock::new(),
            device: device.clone(),
        };
        Self::new(home, size)
    }

    /// Someone else's host memory.
    pub(crate) fn of_bytes(bytes: HostBytes, size: usize) -> Self {
        Self::of_host(bytes, size, None)
    }

    pub(crate) fn of_dma_buf(dma_buf: DmaBuf) -> Self {
        let size = dma_buf.size();
        Self::new(Home::DmaBuf(dma_buf), size)
    }

    fn of_host(bytes: HostBytes, size: usize, pinned_for: Option<Arc<Device>>) -> Self {
        Self::new(Home::Host { bytes, pinned_for }, size)
    }

    fn new(home: Home, size: usize) -> Self {
        let imports = Mutex::default();
        Self {
            imports,
            home,
            size,
            is_stopgap: false,
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The address of the bytes, if they are in host memory. A DMA-BUF is mapped for this.
    pub fn host(&self) -> Option<*mut u8> {
        match &self.home {
            Home::Host { bytes, .. } => Some(bytes.as_ptr()),
            Home::DmaBuf(dma_buf) => dma_buf.host(),
            Home::Device { .. } => None,
        }
    }

    /// The device whose own memory holds the bytes.
    pub fn device(&self) -> Option<&Arc<Device>> {
        match &self.home {
            Home::Host { .. } | Home::DmaBuf(_) => None,
            Home::Device { device, .. } => Some(device),
        }
    }

    pub fn is_pinned(&self) -> bool {
        matches!(
            self.home,
            Home::Host {
                pinned_for: Some(_),
                ..
            }
        )
    }

    pub fn is_pinned_for(&self, device: &Device) -> bool {
        matches!(&self.home, Home::Host { pinned_for: Some(own), .. } if own.shares_context(device))
    }

    pub fn dma_buf(&self) -> Option<&DmaBuf> {
        match &self.home {
            Home::DmaBuf(dma_buf) => Some(dma_buf),
            _ => None,
        }
    }

    /// The host memory that CPU maps use: the bytes themselves, or room for a copy of them.
    pub(super) fn host_side(&self) -> Result<*mut u8> {
        match &self.home {
            Home::Host { .. } | Home::DmaBuf(_) => self.host().ok_or_else(unmappable),
            Home::Device { shadow, device, .. } => {
                if let Some(shadow) = shadow.get() {
                    return Ok(shadow.as_ptr());
                }
                let pinned = device.pin_frame(self.size)?;
                Ok(shadow.get_or_init(|| pinned).as_ptr())
            }
        }
    }

    /// These same bytes as `device` sees them, or `None` if it would take a copy.
    pub fn buffer(&self, device: &Arc<Device>) -> Result<Option<Arc<Buffer>>> {
        if let Home::Device {
            buffer,
            device: home,
            ..
        } = &self.home
        {
            let shared = buffer.exportable && home.adapter().identity == device.adapter().identity;
            if home.shares_context(device) || (shared && home.api() == device.api()) {
                return Ok(Some(buffer.clone()));
            } else if !shared {
                return Ok(None);
            }
        }
        if let Some(buffer) = self.dma_buf().and_then(|dma_buf| dma_buf.import(device)) {
            return Ok(Some(buffer));
        }
        let mut imports = self.imports.lock();
        if let Some(imported) = imports.iter().find(|i| i.device.shares_context(device)) {
            return Ok(imported.buffer.clone());
        }
        let (buffer, lifetime) = self.import(device)?;
        let (buffer, device) = (buffer.map(Arc::new), device.clone());
        imports.push(Imported {
            buffer: buffer.clone(),
            device,
            lifetime,
        });
        Ok(buffer)
    }

    /// Gives up the imports that are too dear to keep for the next frame. Drivers let the work
    /// that is still enqueued on them finish.
    pub(super) fn end_frame(&mut self) {
        let imports = self.imports.get_mut();
        imports.retain(|imported| imported.lifetime == ImportLifetime::Allocation);
    }

    /// The answer for [`Allocation::buffer`], and how long it holds.
    fn import(&self, device: &Device) -> Result<(Option<Buffer>, ImportLifetime)> {
        let backend = device.backend();
        match &self.home {
            Home::Host { .. } | Home::DmaBuf(_) if backend.imports(Import::Host) => {
                let source = ImportSource::Host(self.host_side()?);
                // SAFETY: `imports` is dropped before `home`.
                let buffer = unsafe { backend.import(source, self.size) }?;
                Ok((Some(buffer), ImportLifetime::Allocation))
            }
            Home::Device { buffer, .. } if backend.imports(Import::Exported) => {
                import_exported(device, buffer)
            }
            _ => Ok((None, ImportLifetime::Allocation)),
        }
    }
}

/// The error for a DMA-BUF that the CPU cannot reach.
pub(crate) fn unmappable() -> Error {
    Error::BadFrame("the DMA-BUF can be neither imported nor mapped".into())
}

/// Shows `device` another API's memory. Drivers refuse some memory that they claim to take, as in
/// virtual machines, and that is then copied.
fn import_exported(device: &Device, buffer: &Buffer) -> Result<(Option<Buffer>, ImportLifetime)> {
    let Some(lifetime) = import_lifetime() else {
        gst::info!(CAT, "copying a frame, as few file descriptors are left");
        return Ok((None, ImportLifetime::Frame));
    };
    let unsupported = || Err(Error::driver("export", "it is not supported"));
    let exported = buffer.owner.export().unwrap_or_else(unsupported);
    // SAFETY: a descriptor keeps its memory.
    let import = |(fd, size)| unsafe { device.backend().import(ImportSource::Exported(fd), size) };
    match exported.and_then(import) {
        Ok(buffer) => Ok((Some(buffer), lifetime)),
        Err(error @ Error::OutOfMemory { .. }) => Err(error),
        Err(cause) => {
            gst::warning!(CAT, "copying a frame for {device:?}, as {cause}");
            Ok((None, ImportLifetime::Allocation))
        }
    }
}

/// The member of `device`'s family that should allocate its frames, so that both can use them.
fn exporter_for(device: &Device) -> Option<Arc<Device>> {
    if !device.backend().imports(Import::Exported) {
        return None;
    }
    let exporter = device.family().exporter()?;
    import_lifetime().is_some().then_some(exporter)
}

/// Whether a new frame on `device` would be one that the rest of its family can use too.
pub(super) fn can_share_now(device: &Device) -> bool {
    exporter_for(device).is_some()
}

/// Page-aligned host memory.
struct Heap(usize, alloc::Layout);

impl Heap {
    fn allocate(size: usize) -> Result<HostBytes> {
        let exhausted = || Error::driver("malloc", format!("no room for {size} bytes"));
        let layout = alloc::Layout::from_size_align(size.max(1), 4096).map_err(|_| exhausted())?;
        // SAFETY: the size is not zero, and only the `Heap` frees the memory.
        unsafe {
            let start = NonNull::new(alloc::alloc_zeroed(layout)).ok_or_else(exhausted)?;
            Ok(HostBytes::new(start, Heap(start.as_ptr() as usize, layout)))
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: `allocate` got this address with this layout.
        unsafe { alloc::dealloc(self.0 as *mut u8, self.1) };
    }
}
