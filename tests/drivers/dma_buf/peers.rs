//! An element between peers that behave as those of the `va`, `qsv` and `video4linux2` plugins do.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;

use fastrand::Rng;
use glib::translate::IntoGlib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_allocators::prelude::*;
use gst_allocators::{DmaBufAllocator, DmaBufMemory};
use gst_hw_device::memory::allocate_dma_buf;
use gst_hw_tests::{Errors, Picture, caps_in, element_of, harness, stat};
use gst_video::{VideoFormat, VideoMeta};

pub const SIZE: (u32, u32) = (200, 90);
/// What makes `cltonemap` change every pixel.
pub const TONE_MAP: &str = "cltonemap name=it input-colorimetry=bt2100-pq";

pub fn has_real_dma_bufs() -> bool {
    static HAS: OnceLock<bool> = OnceLock::new();
    *HAS.get_or_init(|| allocate_dma_buf(1, false).is_ok())
}

pub fn provide_a_heap() {
    if !has_real_dma_bufs() {
        fail::cfg("dma-heap", "return").unwrap();
    }
}

pub fn picture(seed: u64) -> Picture {
    Picture::random(&mut Rng::with_seed(seed), VideoFormat::Nv12, SIZE.0, SIZE.1)
}

/// What `chain` makes of each picture, from and to system memory.
pub fn reference(chain: &str, caps: &gst::Caps) -> impl FnMut(&Picture) -> Picture + use<> {
    reference_between(chain, caps, "video/x-raw,format=NV12".parse().unwrap())
}

pub fn reference_between(
    chain: &str,
    input: &gst::Caps,
    output: gst::Caps,
) -> impl FnMut(&Picture) -> Picture + use<> {
    let mut harness = harness(chain, input);
    harness.set_sink_caps(output);
    move |picture| {
        let output = harness.push_and_pull(picture.to_buffer()).unwrap();
        Picture::read(&output, &picture.caps())
    }
}

/// The two ways to state DMA-BUFs of NV12 in caps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    V1_22,
    V1_24,
}

impl Version {
    pub fn linear(self) -> &'static str {
        match self {
            Self::V1_22 => "video/x-raw(memory:DMABuf),format=NV12",
            Self::V1_24 => "video/x-raw(memory:DMABuf),format=DMA_DRM,drm-format=NV12",
        }
    }

    /// The caps of a `va` element's pad.
    pub fn of_va(self) -> String {
        let linear = self.linear();
        format!("video/x-raw(memory:VAMemory),format=NV12; {linear}; video/x-raw,format=NV12")
    }

    pub fn of_pictures(self) -> gst::Caps {
        let mut caps = caps_in(picture(0).caps(), "memory:DMABuf");
        if self == Self::V1_24 {
            caps.make_mut().set("format", "DMA_DRM");
            caps.make_mut().set("drm-format", "NV12");
        }
        caps
    }
}

/// How a producer puts NV12 into DMA-BUFs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Surface {
    /// One, with padded rows and planes, as Intel's VA driver does.
    Whole,
    /// The same, shown by a memory for each plane, as PipeWire does.
    Shared,
    /// One for each plane, as AMD's VA driver and V4L2's multi-planar formats do.
    Separate,
    /// One, with rows that no kernel's vectors are aligned to.
    Unaligned,
    /// One whose layout is not linear, as only a note on the memory says.
    Tiled,
}

impl Surface {
    pub const LINEAR: [Self; 4] = [Self::Whole, Self::Shared, Self::Separate, Self::Unaligned];

    pub fn allocate(self) -> gst::Buffer {
        let stride = if self == Self::Unaligned { 203 } else { 256 };
        let (luma, size) = (stride * 96, stride * 144);
        let new = |size| allocate_dma_buf(size, false).unwrap();
        let wrap = |fd: OwnedFd, size| {
            // SAFETY: the descriptor holds `size` bytes, and the memory takes it.
            unsafe { DmaBufAllocator::new().alloc_dmabuf(fd, size) }.unwrap()
        };
        let memories = match self {
            Self::Separate => vec![wrap(new(luma), luma), wrap(new(size - luma), size - luma)],
            Self::Shared => {
                let fd = new(size);
                let mut chroma = wrap(fd.try_clone().unwrap(), size);
                chroma.get_mut().unwrap().resize(luma..size);
                vec![wrap(fd, luma), chroma]
            }
            _ => vec![wrap(new(size), size)],
        };
        if self == Self::Tiled {
            static INTEL_Y_TILED: u64 = 0x0100_0000_0000_0002;
            let (key, value) = (
                glib::Quark::from_str("DRMModifier"),
                &raw const INTEL_Y_TILED,
            );
            let object = memories[0].as_mut_ptr().cast();
            // SAFETY: the memory is alive, and the value outlives it.
            unsafe {
                gst::ffi::gst_mini_object_set_qdata(object, key.into_glib(), value as _, None)
            };
        }
        let mut buffer = gst::Buffer::from_iter(memories);
        let (flags, strides) = (gst_video::VideoFrameFlags::empty(), [stride as i32; 2]);
        let (format, (width, height)) = (VideoFormat::Nv12, SIZE);
        VideoMeta::add_full(
            buffer.make_mut(),
            flags,
            format,
            width,
            height,
            &[0, luma],
            &strides,
        )
        .unwrap();
        buffer
    }

    /// An inactive pool of these.
    pub fn pool(self) -> gst::BufferPool {
        let pool: SurfacePool = glib::Object::new();
        pool.imp().0.get_or_init(|| self);
        pool.upcast()
    }

    /// Fills a buffer from a pool of `count`, as a decoder would.
    pub fn producer(self, count: u32) -> impl Fn(&Picture) -> gst::Buffer {
        struct Stopping(gst::BufferPool);
        impl Drop for Stopping {
            fn drop(&mut self) {
                self.0.set_active(false).unwrap();
            }
        }
        let pool = Stopping(self.pool());
        let mut config = pool.0.config();
        config.set_params(None, self.allocate().size() as u32, count, count);
        pool.0.set_config(config).unwrap();
        pool.0.set_active(true).unwrap();
        move |picture| {
            let Stopping(pool) = &pool;
            let mut buffer = pool.acquire_buffer(None).unwrap();
            picture.write(buffer.make_mut());
            buffer
        }
    }
}

glib::wrapper! {
    pub struct SurfacePool(ObjectSubclass<Surfaces>) @extends gst::BufferPool, gst::Object;
}

#[derive(Default)]
pub struct Surfaces(OnceLock<Surface>);

#[glib::object_subclass]
impl ObjectSubclass for Surfaces {
    const NAME: &'static str = "TestSurfacePool";
    type Type = SurfacePool;
    type ParentType = gst::BufferPool;
}

impl ObjectImpl for Surfaces {}

impl GstObjectImpl for Surfaces {}

impl BufferPoolImpl for Surfaces {
    fn alloc_buffer(
        &self,
        _: Option<&gst::BufferPoolAcquireParams>,
    ) -> Result<gst::Buffer, gst::FlowError> {
        Ok(self.0.get().unwrap().allocate())
    }
}

/// What a consumer puts into the allocation query.
#[derive(Clone)]
pub enum Answer {
    /// Only that it reads a video meta.
    NoPool,
    /// With a limit on its buffers, unless that is zero.
    Pool(gst::BufferPool, u32),
    /// That of a V4L2 queue that imports: the bytes of a frame, and any rows below the picture.
    V4l2(usize, u32),
}

impl Answer {
    pub fn surfaces(surface: Surface) -> Self {
        Self::Pool(surface.pool(), 0)
    }

    fn give(&self, query: &mut gst::query::Allocation) {
        let mut padding = None;
        match self {
            Self::NoPool => {}
            Self::Pool(pool, max) => {
                let size = pool
                    .downcast_ref::<SurfacePool>()
                    .map(|pool| pool.imp().0.get().unwrap().allocate().size());
                query.add_allocation_pool(Some(pool), size.unwrap_or(0) as u32, 1, *max);
            }
            Self::V4l2(size, rows) => {
                query.add_allocation_pool(gst::BufferPool::NONE, *size as u32, 2, 32);
                let stated = gst::Structure::builder("video-meta").field("padding-bottom", rows);
                padding = (*rows > 0).then(|| stated.build());
            }
        }
        query.add_allocation_meta::<VideoMeta>(padding.as_deref());
    }
}

/// A chain on devices of its own, with the element `it`, before a consumer.
pub struct Rig(pub gst_check::Harness, pub Errors);

impl Rig {
    pub fn new(chain: &str, input: gst::Caps, output: &str, answer: Answer) -> Self {
        let bin = gst::parse::bin_from_description(chain, true).unwrap();
        let mut harness = gst_check::Harness::with_element(&bin, Some("sink"), Some("src"));
        let (errors, pad) = (Errors::watch(&harness), harness.sinkpad().unwrap());
        pad.add_probe(
            gst::PadProbeType::QUERY_DOWNSTREAM,
            move |_, info| match info.query_mut().unwrap().view_mut() {
                gst::QueryViewMut::Allocation(query) => {
                    answer.give(query);
                    gst::PadProbeReturn::Handled
                }
                _ => gst::PadProbeReturn::Ok,
            },
        );
        harness.set_sink_caps_str(output);
        harness.set_src_caps(input);
        Self(harness, errors)
    }

    pub fn pass(&mut self, buffer: gst::Buffer) -> gst::Buffer {
        assert!(self.0.push(buffer).is_ok(), "{:?}", self.1.take());
        self.0.pull().unwrap()
    }

    /// The error that `buffer` causes.
    pub fn error(&mut self, buffer: gst::Buffer) -> String {
        assert!(self.0.push(buffer).is_err());
        self.1.take().concat()
    }

    pub fn gives(&self, caps: &str) -> bool {
        let current = self.0.sinkpad().unwrap().current_caps().unwrap();
        current.is_subset(&caps.parse::<gst::Caps>().unwrap())
    }

    pub fn copies(&self) -> [u64; 2] {
        copies(&element_of(&self.0, "it"))
    }
}

/// The bytes that an element has copied on the device, and those that passed through the host.
pub fn copies(element: &gst::Element) -> [u64; 2] {
    let bytes = |name| stat(element, &format!("bytes-{name}"));
    let through_host = ["uploaded", "downloaded", "copied-on-host"];
    [
        bytes("copied-on-device"),
        through_host.map(bytes).iter().sum(),
    ]
}

pub fn read(buffer: &gst::Buffer) -> Picture {
    Picture::read(buffer, &picture(0).caps())
}

pub fn is_in_dma_bufs(buffer: &gst::BufferRef) -> bool {
    (buffer.iter_memories()).all(|memory| memory.is_memory_type::<DmaBufMemory>())
}
