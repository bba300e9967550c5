//! New DMA-BUFs from the kernel, for a downstream that brings none of its own.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use gst::subclass::prelude::*;
use gst_allocators::prelude::*;
use gst_allocators::{DmaBufAllocator, FdMemoryFlags};

use super::{CAT, Layout};
use crate::error::{Error, Result};

/// The heaps of physically contiguous memory, by their old and their new name.
const CONTIGUOUS_HEAPS: [&str; 2] = [
    "/dev/dma_heap/linux,cma",
    "/dev/dma_heap/default_cma_region",
];
const SYSTEM_HEAP: &str = "/dev/dma_heap/system";
const UDMABUF: &str = "/dev/udmabuf";
/// A multiple of any system's page size.
const GRANULE: usize = 64 << 10;

/// A DMA-BUF of at least `size` bytes. One that is `contiguous`, where the system has such memory,
/// suits a device with no IOMMU too.
pub fn allocate_dma_buf(size: usize, contiguous: bool) -> Result<OwnedFd> {
    let size = size.next_multiple_of(GRANULE);
    // `FAILPOINTS=dma-heap=return` lets the tests run where the kernel has none.
    fail::fail_point!("dma-heap", |_| {
        Ok(sealed_memory(size).expect("memfds exist").into())
    });
    let preferred = CONTIGUOUS_HEAPS.into_iter().filter(|_| contiguous);
    let mut causes = Vec::new();
    for path in preferred.chain([SYSTEM_HEAP, UDMABUF]) {
        let allocate = if path == UDMABUF {
            from_udmabuf
        } else {
            from_heap
        };
        match File::open(path).and_then(|device| allocate(&device, size)) {
            Ok(dma_buf) => return Ok(dma_buf),
            Err(cause) => causes.push(format!("{path}: {cause}")),
        }
    }
    Err(Error::NotFound(format!(
        "no DMA-BUF can be made ({}); give this user one of those devices, or ask for system memory",
        causes.join(", ")
    )))
}

fn from_heap(heap: &File, size: usize) -> io::Result<OwnedFd> {
    /// `struct dma_heap_allocation_data`
    #[repr(C)]
    struct Request {
        length: u64,
        fd: RawFd,
        fd_flags: i32,
        heap_flags: u64,
    }
    let mut request = Request {
        length: size as u64,
        fd: 0,
        fd_flags: libc::O_RDWR | libc::O_CLOEXEC,
        heap_flags: 0,
    };
    let allocate = libc::_IOWR::<Request>(b'H'.into(), 0);
    // SAFETY: the call takes this struct, and puts a new descriptor into it.
    unsafe {
        checked(libc::ioctl(heap.as_raw_fd(), allocate, &mut request))?;
        Ok(OwnedFd::from_raw_fd(request.fd))
    }
}

fn from_udmabuf(udmabuf: &File, size: usize) -> io::Result<OwnedFd> {
    /// `struct udmabuf_create`
    #[repr(C)]
    struct Request {
        memfd: RawFd,
        flags: u32,
        offset: u64,
        size: u64,
    }
    const CLOSE_ON_EXEC: u32 = 1;
    let memory = sealed_memory(size)?;
    let request = Request {
        memfd: memory.as_raw_fd(),
        flags: CLOSE_ON_EXEC,
        offset: 0,
        size: size as u64,
    };
    let create = libc::_IOW::<Request>(b'u'.into(), 0x42);
    // SAFETY: the call takes this struct, and returns a new descriptor.
    unsafe {
        let fd = checked(libc::ioctl(udmabuf.as_raw_fd(), create, &request))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

/// A memfd that cannot shrink.
fn sealed_memory(size: usize) -> io::Result<File> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string, and the new descriptor is ours alone.
    let file = unsafe { File::from_raw_fd(checked(libc::memfd_create(c"frame".as_ptr(), flags))?) };
    file.set_len(size as u64)?;
    // SAFETY: the call takes only numbers.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) })?;
    Ok(file)
}

fn checked(result: i32) -> io::Result<i32> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

glib::wrapper! {
    pub struct DmaHeapPool(ObjectSubclass<imp::DmaHeapPool>) @extends gst::BufferPool, gst::Object;
}

impl DmaHeapPool {
    /// A pool whose buffers are one DMA-BUF each, of its configured size and with this layout.
    pub fn new(layout: Layout, size: usize, contiguous: bool) -> Self {
        let this: Self = glib::Object::new();
        this.imp().frames.get_or_init(|| Frames {
            layout,
            size,
            contiguous,
            allocator: DmaBufAllocator::new(),
        });
        this
    }
}

struct Frames {
    layout: Layout,
    size: usize,
    contiguous: bool,
    allocator: DmaBufAllocator,
}

impl Frames {
    fn new_buffer(&self) -> Result<gst::Buffer> {
        let fd = allocate_dma_buf(self.size, self.contiguous)?.into_raw_fd();
        let flags = FdMemoryFlags::KEEP_MAPPED;
        // SAFETY: the descriptor holds `size` bytes, and the memory takes it.
        let memory = unsafe { self.allocator.alloc_dmabuf_with_flags(fd, self.size, flags) };
        let memory = memory.map_err(|cause| Error::driver("wrapping a DMA-BUF", cause))?;
        let mut buffer = gst::Buffer::new();
        buffer.make_mut().append_memory(memory);
        self.layout.add_meta(buffer.make_mut())?;
        Ok(buffer)
    }
}

mod imp {
    use super::*;

    #[derive(Default)]
    pub struct DmaHeapPool {
        pub(super) frames: OnceLock<Frames>,
    }

    #[glib::object_subclass]
    impl ObjectSubclass for DmaHeapPool {
        const NAME: &'static str = "GstHwDmaHeapPool";
        type Type = super::DmaHeapPool;
        type ParentType = gst::BufferPool;
    }

    impl ObjectImpl for DmaHeapPool {}

    impl GstObjectImpl for DmaHeapPool {}

    impl BufferPoolImpl for DmaHeapPool {
        fn alloc_buffer(
            &self,
            _: Option<&gst::BufferPoolAcquireParams>,
        ) -> Result<gst::Buffer, gst::FlowError> {
            let frames = self.frames.get().ok_or(gst::FlowError::NotNegotiated)?;
            frames.new_buffer().map_err(|error| {
                gst::error!(CAT, imp = self, "{error}");
                gst::FlowError::Error
            })
        }
    }
}
