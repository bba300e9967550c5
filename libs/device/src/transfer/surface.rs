//! Makes frames of the pictures in a decoder's own memory, which nobody else can use.

use std::sync::Arc;

use gst_video::VideoInfo;
use parking_lot::Mutex;

use super::Frame;
use super::engine::enqueue_copy;
use crate::device::{Address, Device, MemoryHandle, Queue};
use crate::error::{Error, Result};
use crate::memory::{Access, Layout, Pool, Residence, Route, Stats, Work};

/// The part of the transfer engine that all the decoding threads of one stream share.
pub struct SurfaceCopier {
    device: Arc<Device>,
    stats: Arc<Stats>,
    pool: Mutex<Arc<Pool>>,
}

impl SurfaceCopier {
    pub fn new(device: Arc<Device>, stats: Arc<Stats>) -> Self {
        let pool = Mutex::new(Pool::new(Residence::Device(device.clone())));
        Self {
            device,
            stats,
            pool,
        }
    }

    /// Says whether pictures go straight to system memory, with no stop on the device.
    pub fn set_downloading(&self, downloading: bool) {
        let residence = match downloading {
            true => Residence::Pinned(self.device.clone()),
            false => Residence::Device(self.device.clone()),
        };
        if *self.pool.lock().residence() != residence {
            self.replace_pool(residence);
        }
    }

    /// Frees the frames that are kept for reuse.
    pub fn trim(&self) {
        let residence = self.pool.lock().residence().clone();
        self.replace_pool(residence);
    }

    /// Enqueues the copy of the picture at `surface` into a new frame.
    ///
    /// # Safety
    ///
    /// `queue` and `surface` must be of the device. The surface must hold `layout`, and stay
    /// allocated until the queue has finished the copy.
    pub unsafe fn copy(
        &self,
        queue: &mut dyn Queue,
        surface: MemoryHandle,
        layout: &Layout,
    ) -> Result<Frame> {
        let frame = self.new_frame(layout)?;
        let (mut work, block) = (Work::new(&self.device, queue), &frame.block);
        let (target, route) = match frame.device {
            Some(_) => (
                Address::Device(work.buffer(block, Access::Write)?),
                Route::OnDevice,
            ),
            None => (
                Address::Host(work.host(block, Access::Write)?),
                Route::Download,
            ),
        };
        let source = (Address::Device(surface), layout);
        // SAFETY: the caller vouches for the surface. The block holds the frame's layout, and
        // lives until the work's fence passes.
        unsafe { enqueue_copy(work.queue(), source, (target, &frame.layout))? };
        work.finish()?;
        self.stats.count(route, layout.pixel_bytes());
        Ok(frame)
    }

    fn new_frame(&self, like: &Layout) -> Result<Frame> {
        let (format, width, height) = (like.format, like.width, like.height);
        let pool = self.pool.lock().clone();
        let (device, layout) = match pool.residence() {
            Residence::Device(device) => (
                Some(device.clone()),
                Layout::aligned(format, width, height)?,
            ),
            // GStreamer's default is the one layout that every downstream reads.
            _ => {
                let info = VideoInfo::builder(format, width, height).build();
                let info = info.map_err(|cause| Error::BadFrame(cause.to_string()))?;
                (None, Layout::of(&info)?)
            }
        };
        Frame::new(pool.take(layout.size())?, device, layout)
    }

    fn replace_pool(&self, residence: Residence) {
        let _freed_outside_the_lock =
            std::mem::replace(&mut *self.pool.lock(), Pool::new(residence));
    }
}
