//! A DMA-BUF in a `GstMemory`, which a device imports or the CPU maps, whichever asks.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{BorrowedFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use glib::translate::IntoGlib;
use gst_allocators::DmaBufMemory;
use parking_lot::Mutex;

use super::{Access, CAT, Mapping};
use crate::device::{Buffer, Device, Import, ImportSource};
use crate::error::{Error, Result};

/// All of a DMA-BUF, from its first byte, for as long as it holds one frame.
pub struct DmaBuf {
    mapping: OnceLock<Option<Mapping>>,
    imports: Arc<Imports>,
    /// Keeps the memory out of its pool, and its descriptor open.
    buffer: gst::Buffer,
    index: usize,
    fd: RawFd,
    size: usize,
    access: Access,
}

/// How each device sees a DMA-BUF, or `None` if its driver refused. These stay with the
/// `GstMemory`, so that a pooled one is imported once.
type Imports = Mutex<Vec<(Weak<Device>, Option<Arc<Buffer>>)>>;

/// What tells DMA-BUFs apart, as several descriptors may name one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DmaBufId(u64, u64);

impl DmaBufId {
    /// `None` for other memory.
    pub fn of(memory: &gst::MemoryRef) -> Option<Self> {
        let metadata = metadata(memory.downcast_memory_ref::<DmaBufMemory>()?.fd()).ok()?;
        Some(Self(metadata.dev(), metadata.ino()))
    }
}

impl DmaBuf {
    /// Takes memory `index` of `buffer`, once other devices have finished the work on it that must
    /// precede `access`.
    pub fn new(buffer: &gst::Buffer, index: usize, access: Access) -> Result<Self> {
        let memory = buffer.peek_memory(index);
        let fd = memory.downcast_memory_ref::<DmaBufMemory>().map(|m| m.fd());
        let fd = fd.ok_or_else(|| Error::BadFrame("the memory is not a DMA-BUF".into()))?;
        if is_tiled(memory) {
            return Err(Error::BadFrame(
                "the DMA-BUF is tiled, although its caps do not say so; ask for system memory"
                    .into(),
            ));
        }
        let failed = |cause| Error::BadFrame(format!("the DMA-BUF cannot be used: {cause}"));
        let length = metadata(fd).map_err(failed)?.len();
        wait_for_other_devices(fd, access).map_err(failed)?;
        Ok(Self {
            mapping: OnceLock::new(),
            imports: imports_of(memory),
            buffer: buffer.clone(),
            index,
            fd,
            size: memory.maxsize().min(length as usize),
            access,
        })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Starts an access by the CPU, which ends with the result. GStreamer brackets it with the
    /// kernel's sync calls. Gives the address of the DMA-BUF's first byte too.
    pub(super) fn map(&self) -> Result<(Mapping, *mut u8)> {
        let flags = match self.access {
            Access::Read => gst::ffi::GST_MAP_READ,
            Access::Write => gst::ffi::GST_MAP_READWRITE,
        };
        let mapping = Mapping::of_memory(&self.buffer, self.index, flags)?;
        let start = mapping.start().wrapping_sub(mapping.memory().offset());
        Ok((mapping, start))
    }

    /// As [`DmaBuf::map`], for an access that lasts until this is dropped.
    pub(super) fn host(&self) -> Option<*mut u8> {
        let map = || self.map().ok().map(|(mapping, _)| mapping);
        let mapping = self.mapping.get_or_init(map).as_ref()?;
        Some(mapping.start().wrapping_sub(mapping.memory().offset()))
    }

    /// `None` if the driver does not import it, so that it must be mapped.
    pub fn import(&self, device: &Arc<Device>) -> Option<Arc<Buffer>> {
        if !device.backend().imports(Import::DmaBuf) {
            return None;
        }
        let mut imports = self.imports.lock();
        imports.retain(|(importer, _)| importer.strong_count() > 0);
        for (importer, buffer) in imports.iter() {
            if importer.upgrade().is_some_and(|i| i.shares_context(device)) {
                return buffer.clone();
            }
        }
        // SAFETY: the memory keeps its descriptor open, and the DMA-BUF has `size` bytes.
        let imported = unsafe {
            let source = ImportSource::DmaBuf(BorrowedFd::borrow_raw(self.fd));
            device.backend().import(source, self.size)
        };
        let warn =
            |cause: &Error| gst::warning!(CAT, "mapping a DMA-BUF for {device:?}, as {cause}");
        let buffer = imported.inspect_err(warn).ok().map(Arc::new);
        imports.push((Arc::downgrade(device), buffer.clone()));
        buffer
    }
}

fn metadata(fd: RawFd) -> io::Result<std::fs::Metadata> {
    // SAFETY: the file is never closed, and a descriptor that is not open gives an error.
    ManuallyDrop::new(unsafe { File::from_raw_fd(fd) }).metadata()
}

/// The kernel keeps a DMA-BUF's fences, but OpenCL's drivers do not wait for them.
fn wait_for_other_devices(fd: RawFd, access: Access) -> io::Result<()> {
    let events = match access {
        Access::Read => libc::POLLIN,
        Access::Write => libc::POLLOUT,
    };
    let mut wanted = libc::pollfd {
        fd,
        events,
        revents: 0,
    };
    // SAFETY: `wanted` is one writable entry. The kernel ends every fence in a finite time.
    while unsafe { libc::poll(&mut wanted, 1, -1) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

fn qdata(memory: &gst::MemoryRef, key: glib::Quark) -> *mut c_void {
    // SAFETY: the memory is alive.
    unsafe { gst::ffi::gst_mini_object_get_qdata(memory.as_mut_ptr().cast(), key.into_glib()) }
}

/// The caps of GStreamer 1.22 have no modifier, but its `va` plugin notes one on each memory.
fn is_tiled(memory: &gst::MemoryRef) -> bool {
    const LINEAR: u64 = 0;
    let whole = memory.parent().unwrap_or(memory);
    let modifier = qdata(whole, glib::Quark::from_str("DRMModifier")).cast::<u64>();
    // SAFETY: this key has a `guint64`, which lives as long as the memory.
    unsafe { modifier.as_ref() }.is_some_and(|modifier| *modifier != LINEAR)
}

fn imports_of(memory: &gst::MemoryRef) -> Arc<Imports> {
    /// The branches of a `tee` must agree on one list.
    static ATTACHING: Mutex<()> = Mutex::new(());
    /// Another copy of this library in the process has another key.
    static KEY: LazyLock<glib::Quark> =
        LazyLock::new(|| glib::Quark::from_str(format!("gst-hw-imports-{:p}", &ATTACHING)));
    unsafe extern "C" fn free(imports: *mut c_void) {
        // SAFETY: this is the box from below, and the memory is being freed.
        drop(unsafe { Box::from_raw(imports.cast::<Arc<Imports>>()) });
    }

    let whole = memory.parent().unwrap_or(memory);
    let _guard = ATTACHING.lock();
    // SAFETY: only this function sets the key, to a box that lives as long as the memory.
    unsafe {
        if qdata(whole, *KEY).is_null() {
            let imports = Box::into_raw(Box::<Arc<Imports>>::default()).cast();
            let object = whole.as_mut_ptr().cast();
            gst::ffi::gst_mini_object_set_qdata(object, KEY.into_glib(), imports, Some(free));
        }
        (*qdata(whole, *KEY).cast::<Arc<Imports>>()).clone()
    }
}
