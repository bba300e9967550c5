//! The application's own CUDA code. Nothing here knows of GStreamer. Everything is freed with the
//! context.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;

use anyhow::{Result, ensure};
use cudarc::driver::{result as cuda, sys};

pub struct Gpu {
    pub context: sys::CUcontext,
    kernel: sys::CUfunction,
}

// SAFETY: CUDA's handles may be used from any thread.
unsafe impl Sync for Gpu {}

pub struct Stream<'a> {
    pub raw: sys::CUstream,
    _gpu: PhantomData<&'a Gpu>,
}

impl Gpu {
    pub fn new() -> Result<Self> {
        // SAFETY: loading the driver runs only its own initialisers.
        let has_driver = unsafe { sys::is_culib_present() };
        ensure!(
            has_driver,
            "this example needs an NVIDIA GPU and its driver"
        );
        cuda::init()?;
        let mut context = ptr::null_mut();
        let source = concat!(include_str!("invert.ptx"), "\0");
        // SAFETY: the new context is current, and the source is a C string.
        let kernel = unsafe {
            sys::cuCtxCreate_v2(&mut context, 0, cuda::device::get(0)?).result()?;
            cuda::module::get_function(
                cuda::module::load_data(source.as_ptr().cast())?,
                c"invert".into(),
            )?
        };
        Ok(Self { context, kernel })
    }

    /// Also makes the context current on the calling thread.
    pub fn new_stream(&self) -> Result<Stream<'_>> {
        // SAFETY: the context is alive.
        unsafe { cuda::ctx::set_current(self.context)? };
        let raw = cuda::stream::create(cuda::stream::StreamKind::NonBlocking)?;
        Ok(Stream {
            raw,
            _gpu: PhantomData,
        })
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: everything that uses the context borrows `self`, or has been stopped.
        unsafe { sys::cuCtxDestroy_v2(self.context) };
    }
}

/// Room for one result, on the GPU and in pinned memory.
pub struct Slot {
    kernel: sys::CUfunction,
    device: sys::CUdeviceptr,
    host: *mut u8,
    size: usize,
    downloaded: sys::CUevent,
}

impl Slot {
    pub fn new(gpu: &Gpu, size: usize) -> Result<Self> {
        // SAFETY: the memory is read only after it has been written.
        let (device, host) =
            unsafe { (cuda::malloc_sync(size)?, cuda::malloc_host(size, 0)?.cast()) };
        let downloaded = cuda::event::create(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC)?;
        Ok(Self {
            kernel: gpu.kernel,
            device,
            host,
            size,
            downloaded,
        })
    }

    /// Enqueues the kernel.
    ///
    /// # Safety
    ///
    /// `source` holds a plane of this stride and size, which is the slot's size.
    pub unsafe fn invert(
        &mut self,
        stream: &Stream,
        source: u64,
        stride: u32,
        (width, height): (u32, u32),
    ) -> Result<()> {
        fn argument<T>(value: &T) -> *mut c_void {
            ptr::from_ref(value).cast_mut().cast()
        }
        let mut arguments = [
            argument(&source),
            argument(&stride),
            argument(&self.device),
            argument(&width),
        ];
        let (grid, block) = ((width.div_ceil(128), height, 1), (128, 1, 1));
        // SAFETY: these are the kernel's arguments, and the caller vouches for the plane.
        Ok(
            unsafe {
                cuda::launch_kernel(self.kernel, grid, block, 0, stream.raw, &mut arguments)
            }?,
        )
    }

    pub fn download(&mut self, stream: &Stream) -> Result<()> {
        // SAFETY: both sides hold `size` bytes, and `wait` comes before any read.
        unsafe {
            sys::cuMemcpyDtoHAsync_v2(self.host.cast(), self.device, self.size, stream.raw)
                .result()?;
            Ok(cuda::event::record(self.downloaded, stream.raw)?)
        }
    }

    /// The result of the last download.
    pub fn wait(&self) -> Result<&[u8]> {
        // SAFETY: the event follows the copy into these `size` bytes.
        unsafe {
            cuda::event::synchronize(self.downloaded)?;
            Ok(std::slice::from_raw_parts(self.host, self.size))
        }
    }
}
