//! An application's access to frames on a device.
//!
//! This only wraps the action signals of the `hw` plugin's allocator, which any language can emit.
//! Strides and plane offsets are in the buffer's `GstVideoMeta`.

use gst::prelude::*;

use crate::Api;

/// The name under which `gst_allocator_find` knows the allocator, once the plugin is loaded.
pub const ALLOCATOR: &str = "HwMemory";

/// A request failed. The cause is in the `hwmemory` debug category, and on the bus if it was an
/// element's work that failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0} failed on a device frame; GST_DEBUG=hwmemory:2 shows why")]
pub struct Error(&'static str);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Needs memory that no other buffer shares.
    Write,
}

/// A frame's memory on a device.
#[derive(Debug)]
pub struct DeviceMemory<'a> {
    memory: gst::Memory,
    allocator: &'a gst::Allocator,
    pub api: Api,
    /// The `CUcontext` or `cl_context`.
    pub context: u64,
    /// The `CUdevice` or `cl_device_id`.
    pub device: u64,
    /// The `CUdeviceptr` or `cl_mem`.
    pub handle: u64,
    /// Where the memory starts within `handle`. Add it to the plane offsets.
    pub offset: u64,
    /// The `CUevent` or `cl_event` after which the pixels are there, or zero if they already are.
    /// It is borrowed until the memory is freed or written.
    pub fence: u64,
}

impl<'a> DeviceMemory<'a> {
    /// `None` if the buffer is not a device frame, or the work that was to fill it failed.
    pub fn of(buffer: &'a gst::BufferRef) -> Option<Self> {
        let first = buffer.iter_memories().next()?;
        let allocator = first.allocator().filter(|_| first.is_type(ALLOCATOR))?;
        let memory = buffer.memory(0)?;
        let fields: Option<gst::Structure> = allocator.emit_by_name("describe", &[&memory]);
        let fields = fields?;
        Some(Self {
            memory,
            allocator,
            api: Api::named_by(fields.get("api").ok()?)?,
            context: fields.get("context").ok()?,
            device: fields.get("device").ok()?,
            handle: fields.get("handle").ok()?,
            offset: fields.get("offset").ok()?,
            fence: fields.get("fence").ok()?,
        })
    }

    /// Blocks until the pixels are there.
    pub fn wait(&self) -> Result<(), Error> {
        let done: bool = self.allocator.emit_by_name("wait", &[&self.memory]);
        done.then_some(()).ok_or(Error("wait"))
    }

    /// Makes a `CUstream` or `cl_command_queue` wait until it may use the memory, without blocking
    /// the CPU. Enqueue the work, then call [`DeviceMemory::end_access`].
    ///
    /// # Safety
    ///
    /// `queue` must be a valid stream or queue of [`DeviceMemory::context`].
    pub unsafe fn begin_access(&self, queue: u64, access: Access) -> Result<(), Error> {
        self.emit("begin-access", queue, access)
    }

    /// Makes all later users of the memory wait for what is now in `queue`. The buffer may then be
    /// dropped at once.
    ///
    /// # Safety
    ///
    /// As [`DeviceMemory::begin_access`].
    pub unsafe fn end_access(&self, queue: u64, access: Access) -> Result<(), Error> {
        self.emit("end-access", queue, access)
    }

    /// As [`DeviceMemory::end_access`], with a `CUevent` or `cl_event`, which stays the caller's.
    ///
    /// # Safety
    ///
    /// `event` must be a valid event of [`DeviceMemory::context`].
    pub unsafe fn add_fence(&self, event: u64, access: Access) -> Result<(), Error> {
        self.emit("add-fence", event, access)
    }

    fn emit(&self, signal: &'static str, handle: u64, access: Access) -> Result<(), Error> {
        let (memory, write) = (&self.memory, access == Access::Write);
        let done: bool = self
            .allocator
            .emit_by_name(signal, &[memory, &handle, &write]);
        done.then_some(()).ok_or(Error(signal))
    }
}

/// Makes memory for `appsrc` of a `CUdeviceptr` or `cl_mem` that the application owns. `owner` is
/// dropped once the memory is freed and the last work on it has finished.
///
/// # Safety
///
/// `handle` must hold `size` bytes until then, in the context that `element`'s pipeline uses for
/// `api`: the one in its `gst.hw.external` context, or else CUDA's primary context.
pub unsafe fn wrap(
    element: &impl IsA<gst::Element>,
    api: Api,
    handle: u64,
    size: usize,
    owner: impl Send + 'static,
) -> Result<gst::Memory, Error> {
    struct Empty<T>(T);
    impl<T> AsRef<[u8]> for Empty<T> {
        fn as_ref(&self) -> &[u8] {
            &[]
        }
    }
    let owner = glib::Bytes::from_owned(Empty(owner));
    let allocator = gst::Allocator::find(Some(ALLOCATOR)).ok_or(Error("finding the hw plugin"))?;
    let arguments: [&dyn ToValue; 5] = [
        element.as_ref(),
        &api.name(),
        &handle,
        &(size as u64),
        &owner,
    ];
    let memory: Option<gst::Memory> = allocator.emit_by_name("wrap", &arguments);
    memory.ok_or(Error("wrap"))
}
