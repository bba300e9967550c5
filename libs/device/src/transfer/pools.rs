//! The pools that a downstream's memory comes from, where it cannot take ours.

use gst::prelude::*;
use gst_video::{VideoAlignment, VideoInfo, VideoMeta};

use super::dma_buf::writable_planes;
use super::{CAT, IN_FLIGHT, MemoryKind};
use crate::error::{Error, Result};
use crate::memory::{DmaHeapPool, Layout, allocate_dma_buf};

/// What AMD's GPUs need of a linear picture's rows, and more than Intel's and Arm's do.
const GPU_ROW_BYTES: usize = 256;
/// Encoders read whole blocks.
const GPU_ROWS: usize = 32;
/// The most buffers that a V4L2 queue has.
const V4L2_MAX_BUFFERS: u32 = 32;

/// A pool that gives buffers until this is dropped.
pub struct ActivePool(gst::BufferPool);

impl ActivePool {
    pub fn new(
        pool: gst::BufferPool,
        caps: &gst::Caps,
        size: u32,
        [min, max]: [u32; 2],
    ) -> Result<Self> {
        let mut config = pool.config();
        config.set_params(Some(caps), size, min, max);
        config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_META);
        // A pool that refuses has put what it would take into its configuration.
        let configured = pool.set_config(config).or_else(|_| {
            let config = pool.config();
            config.validate_params(Some(caps), size, min, max)?;
            pool.set_config(config)
        });
        let started = configured.and_then(|()| pool.set_active(true));
        started.map_err(|cause| Error::driver("starting a buffer pool", cause))?;
        Ok(Self(pool))
    }

    /// Waits while all of a bounded pool's buffers are in use.
    pub fn acquire(&self) -> Result<gst::Buffer> {
        self.0.acquire_buffer(None).map_err(|flow| match flow {
            gst::FlowError::Flushing => Error::Flushing,
            _ => Error::driver("taking a buffer from its pool", flow),
        })
    }
}

impl Drop for ActivePool {
    fn drop(&mut self) {
        let _ = self.0.set_active(false);
    }
}

/// Where the DMA-BUFs for one set of caps come from.
#[derive(Default)]
pub struct DmaBufSupply {
    /// The pool, or why there is none. Nothing before downstream's first answer.
    pool: Option<Result<ActivePool>>,
    /// The last pool that downstream offered.
    offered: Option<gst::BufferPool>,
}

impl DmaBufSupply {
    pub fn read_allocation(
        &mut self,
        query: &gst::query::Allocation,
        caps: &gst::Caps,
        info: &VideoInfo,
    ) {
        let (offered, size, min, max) = query.allocation_pools().next().unwrap_or_default();
        // V4L2's elements offer their pool only until it is active.
        if self.pool.is_some() && (offered.is_none() || offered == self.offered) {
            return;
        }
        let has_dma_buf_caps = MemoryKind::of_caps(caps) == MemoryKind::DmaBuf;
        // Before 1.26 their caps never name DMA-BUFs, but one that imports answers in this way.
        let is_v4l2 = offered.is_none() && min > 0 && max == V4L2_MAX_BUFFERS;
        self.offered = offered.clone();
        self.pool = None;
        let pool = match offered {
            Some(pool) if has_dma_buf_caps => downstream_pool(pool, caps, info, size, [min, max])
                .inspect_err(|cause| gst::info!(CAT, "passing over downstream's pool: {cause}"))
                .or_else(|_| gpu_pool(caps, info)),
            None if is_v4l2 => v4l2_pool(query, caps, info, size as usize),
            None if has_dma_buf_caps => gpu_pool(caps, info),
            _ => Err(Error::Settings("downstream takes no DMA-BUFs".into())),
        };
        if let (Err(cause), true) = (&pool, has_dma_buf_caps || is_v4l2) {
            gst::warning!(CAT, "{cause}");
        }
        self.pool = Some(pool);
    }

    pub fn has_pool(&self) -> bool {
        matches!(self.pool, Some(Ok(_)))
    }

    /// Whether there is no pool, or only ours where downstream offered its own.
    pub fn is_makeshift(&self) -> bool {
        match (&self.pool, &self.offered) {
            (Some(Ok(pool)), Some(offered)) => pool.0 != *offered,
            (pool, _) => matches!(pool, Some(Err(_))),
        }
    }

    pub fn acquire(&self) -> Result<gst::Buffer> {
        match &self.pool {
            Some(Ok(pool)) => pool.acquire(),
            Some(Err(cause)) => Err(cause.clone()),
            None => Err(Error::Settings("no pool has been negotiated".into())),
        }
    }
}

/// Fails unless the pool's buffers prove to be linear DMA-BUFs.
fn downstream_pool(
    pool: gst::BufferPool,
    caps: &gst::Caps,
    info: &VideoInfo,
    size: u32,
    [min, max]: [u32; 2],
) -> Result<ActivePool> {
    let wanted = min.saturating_add(IN_FLIGHT as u32);
    let min = if max == 0 { wanted } else { wanted.min(max) };
    let size = if size == 0 { info.size() as u32 } else { size };
    let pool = ActivePool::new(pool, caps, size, [min, max])?;
    writable_planes(&pool.acquire()?, info)?;
    Ok(pool)
}

fn gpu_pool(caps: &gst::Caps, info: &VideoInfo) -> Result<ActivePool> {
    let (layout, size) = Layout::of(info)?.padded(GPU_ROW_BYTES, GPU_ROWS);
    own_pool(caps, layout, size, false)
}

/// A V4L2 queue ignores a buffer's meta, so the layout must be its driver's. That is the default
/// one, with any padding that the answer states.
fn v4l2_pool(
    query: &gst::query::Allocation,
    caps: &gst::Caps,
    info: &VideoInfo,
    size: usize,
) -> Result<ActivePool> {
    let mut padded = info.clone();
    let index = query.find_allocation_meta::<VideoMeta>();
    let meta = index.and_then(|index| query.allocation_metas().nth(index as usize));
    if let Some((_, Some(stated))) = meta {
        let [top, bottom, left, right] = ["top", "bottom", "left", "right"]
            .map(|side| stated.get(format!("padding-{side}")).unwrap_or(0));
        let mut alignment = VideoAlignment::new(top, bottom, left, right, &Default::default());
        (padded.align(&mut alignment)).map_err(|cause| Error::BadFrame(cause.to_string()))?;
    }
    if size.div_ceil(4096) != padded.size().div_ceil(4096) {
        return Err(Error::Settings(format!(
            "downstream pads its frames to {size} bytes, and does not say how"
        )));
    }
    own_pool(caps, Layout::of(&padded)?, size.max(padded.size()), true)
}

fn own_pool(caps: &gst::Caps, layout: Layout, size: usize, contiguous: bool) -> Result<ActivePool> {
    // A pool could not say why it fails.
    allocate_dma_buf(1, contiguous)?;
    let pool = DmaHeapPool::new(layout, size, contiguous);
    ActivePool::new(pool.upcast(), caps, size as u32, [0, 0])
}
