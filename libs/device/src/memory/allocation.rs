//! A frame's bytes, and the handles by which each device reaches them.

use std::alloc;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::CAT;
use super::descriptors::{ImportLifetime, import_lifetime};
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
        dma_buf: Option<OwnedFd>,
    },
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
                None,
            )),
        }
    }

    pub fn on_heap(size: usize) -> Result<Self> {
        Ok(Self::of_host(Heap::allocate(size)?, size, None, None))
    }

    pub(crate) fn of_buffer(device: &Arc<Device>, buffer: Buffer, size: usize) -> Self {
        let home = Home::Device {
            buffer: Arc::new(buffer),
            shadow: OnceLock::new(),
            device: device.clone(),
        };
        Self::new(home, size)
    }

    /// Someone else's host memory, which may be the map of a DMA-BUF.
    pub(crate) fn of_bytes(bytes: HostBytes, size: usize, dma_buf: Option<OwnedFd>) -> Self {
        Self::of_host(bytes, size, None, dma_buf)
    }

    fn of_host(
        bytes: HostBytes,
        size: usize,
        pinned_for: Option<Arc<Device>>,
        dma_buf: Option<OwnedFd>,
    ) -> Self {
        Self::new(
            Home::Host {
                bytes,
                pinned_for,
                dma_buf,
            },
            size,
        )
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

    /// The address of the bytes, if they are in host memory.
    pub fn host(&self) -> Option<*mut u8> {
        match &self.home {
            Home::Host { bytes, .. } => Some(bytes.as_ptr()),
            Home::Device { .. } => None,
        }
    }

    /// The device whose own memory holds the bytes.
    pub fn device(&self) -> Option<&Arc<Device>> {
        match &self.home {
            Home::Host { .. } => None,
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

    pub fn is_dma_buf(&self) -> bool {
        matches!(
            self.home,
            Home::Host {
                dma_buf: Some(_),
                ..
            }
        )
    }

    /// The host memory that CPU maps use: the bytes themselves, or room for a copy of them.
    pub(super) fn host_side(&self) -> Result<*mut u8> {
        match &self.home {
            Home::Host { bytes, .. } => Ok(bytes.as_ptr()),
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
            Home::Host { bytes, .. } if backend.imports(Import::Host) => {
                // SAFETY: `imports` is dropped before `home`.
                let buffer =
                    unsafe { backend.import(ImportSource::Host(bytes.as_ptr()), self.size) }?;
                Ok((Some(buffer), ImportLifetime::Allocation))
            }
            Home::Host {
                dma_buf: Some(fd), ..
            } if backend.imports(Import::DmaBuf) => import_descriptor(device, || {
                let fd = fd.try_clone().map_err(|e| Error::driver("dup", e))?;
                Ok((ImportSource::DmaBuf(fd), self.size))
            }),
            Home::Device { buffer, .. } if backend.imports(Import::Exported) => {
                import_descriptor(device, || {
                    let unsupported = || Err(Error::driver("export", "it is not supported"));
                    let (fd, size) = buffer.owner.export().unwrap_or_else(unsupported)?;
                    Ok((ImportSource::Exported(fd), size))
                })
            }
            _ => Ok((None, ImportLifetime::Allocation)),
        }
    }
}

/// Shows `device` the memory that `export` gives a descriptor for. Drivers refuse some memory that
/// they claim to take, as in virtual machines, and that is then copied.
fn import_descriptor(
    device: &Device,
    export: impl FnOnce() -> Result<(ImportSource, usize)>,
) -> Result<(Option<Buffer>, ImportLifetime)> {
    let Some(lifetime) = import_lifetime() else {
        gst::info!(CAT, "copying a frame, as few file descriptors are left");
        return Ok((None, ImportLifetime::Frame));
    };
    // SAFETY: a descriptor keeps its memory.
    match export().and_then(|(source, size)| unsafe { device.backend().import(source, size) }) {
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
