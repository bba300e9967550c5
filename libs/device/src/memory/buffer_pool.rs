//! The pool that we offer upstream, so that sources and decoders write into pinned memory.

use std::sync::{Arc, OnceLock};

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_video::prelude::*;
use parking_lot::Mutex;

use super::{CAT, Layout, Pool, Residence, View};
use crate::device::Device;
use crate::error::{Error, Result};

glib::wrapper! {
    pub struct PinnedBufferPool(ObjectSubclass<imp::PinnedBufferPool>) @extends gst::BufferPool, gst::Object;
}

impl PinnedBufferPool {
    pub fn new(device: &Arc<Device>) -> Self {
        let this: Self = glib::Object::new();
        this.imp()
            .pool
            .get_or_init(|| Pool::new(Residence::Pinned(device.clone())));
        this
    }
}

/// The layout and size of the buffers that `config` asks for.
fn configured(config: &gst::BufferPoolConfigRef) -> Result<(Layout, usize)> {
    let refuse = |cause: glib::BoolError| Error::BadFrame(cause.to_string());
    let (caps, size, ..) = config.params().unwrap_or_default();
    let caps =
        caps.ok_or_else(|| Error::BadFrame("the pool's configuration has no caps".into()))?;
    let mut info = gst_video::VideoInfo::from_caps(&caps).map_err(refuse)?;
    let mut layout = Layout::of(&info)?;
    let mut needed = info.size();
    if config.has_option(gst_video::BUFFER_POOL_OPTION_VIDEO_META) {
        if let Some(mut alignment) = config.video_alignment() {
            info.align(&mut alignment).map_err(refuse)?;
            (layout, needed) = (Layout::of(&info)?, info.size());
        } else {
            layout = Layout::aligned(layout.format, layout.width, layout.height)?;
            needed = layout.size();
        }
    }
    Ok((layout, needed.max(size as usize)))
}

mod imp {
    use super::*;

    #[derive(Default)]
    pub struct PinnedBufferPool {
        pub(super) pool: OnceLock<Arc<Pool>>,
        layout: Mutex<Option<(Layout, usize)>>,
    }

    impl PinnedBufferPool {
        fn new_buffer(pool: &Arc<Pool>, layout: &Layout, size: usize) -> Result<gst::Buffer> {
            let view = View {
                block: pool.take(size)?,
                device: None,
                discard: false,
                stats: Arc::default(),
            };
            let mut buffer = gst::Buffer::new();
            buffer
                .make_mut()
                .append_memory(view.into_memory(0..size, None, true));
            layout.add_meta(buffer.make_mut())?;
            Ok(buffer)
        }
    }

    #[glib::object_subclass]
    impl ObjectSubclass for PinnedBufferPool {
        const NAME: &'static str = "GstHwPinnedBufferPool";
        type Type = super::PinnedBufferPool;
        type ParentType = gst::BufferPool;
    }

    impl ObjectImpl for PinnedBufferPool {}

    impl GstObjectImpl for PinnedBufferPool {}

    // A `GstBuffer` comes back while the device may still be reading its memory. So buffers are
    // made afresh, and the memory is recycled beneath them once its fences have passed.
    impl BufferPoolImpl for PinnedBufferPool {
        fn options() -> &'static [&'static str] {
            &[
                "GstBufferPoolOptionVideoMeta",
                "GstBufferPoolOptionVideoAlignment",
            ]
        }

        fn set_config(&self, config: &mut gst::BufferPoolConfigRef) -> bool {
            let configured = configured(config);
            let configured =
                configured.inspect_err(|error| gst::warning!(CAT, imp = self, "{error}"));
            *self.layout.lock() = configured.clone().ok();
            configured.is_ok()
        }

        fn start(&self) -> bool {
            true
        }

        fn acquire_buffer(
            &self,
            _: Option<&gst::BufferPoolAcquireParams>,
        ) -> Result<gst::Buffer, gst::FlowError> {
            let (Some(pool), Some((layout, size))) = (self.pool.get(), self.layout.lock().clone())
            else {
                return Err(gst::FlowError::NotNegotiated);
            };
            if self.obj().is_flushing() {
                return Err(gst::FlowError::Flushing);
            }
            Self::new_buffer(pool, &layout, size).map_err(|error| {
                gst::error!(CAT, imp = self, "{error}");
                gst::FlowError::Error
            })
        }

        fn release_buffer(&self, _buffer: gst::Buffer) {}
    }
}
