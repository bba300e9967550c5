//! Hands frames downstream, in the memory and layout that it negotiated.

use std::sync::Arc;

use gst_hw_planes::Description;
use gst_video::{VideoCropMeta, VideoInfo, VideoMeta};

use super::engine::place;
use super::pools::{ActivePool, DmaBufSupply};
use super::{Engine, Frame, MemoryKind, caps};
use crate::device::{Binding, Device, Fence};
use crate::error::{Error, Result};
use crate::memory::{Block, Layout, Residence, View, grant_writing};

/// What downstream takes.
pub struct Output {
    kind: MemoryKind,
    caps: gst::Caps,
    info: VideoInfo,
    takes_strides: bool,
    takes_crop: bool,
    has_had_a_copy: bool,
    upstream_pool: Option<ActivePool>,
    pub(super) dma_bufs: DmaBufSupply,
}

impl Output {
    pub fn new(caps: &gst::Caps) -> Result<Self> {
        let kind = MemoryKind::of_caps(caps);
        Ok(Self {
            kind,
            caps: caps.clone(),
            info: caps::video_info(caps)?,
            takes_strides: kind != MemoryKind::System,
            takes_crop: false,
            has_had_a_copy: false,
            upstream_pool: None,
            dma_bufs: DmaBufSupply::default(),
        })
    }

    /// Learns from downstream's answer which metas it understands.
    pub fn read_allocation(&mut self, query: &gst::query::Allocation) {
        self.takes_strides =
            self.kind != MemoryKind::System || query.find_allocation_meta::<VideoMeta>().is_some();
        self.takes_crop = self.takes_strides
            && self.kind != MemoryKind::UpstreamCuda
            && query.find_allocation_meta::<VideoCropMeta>().is_some();
    }

    /// Learns from the same answer where DMA-BUFs come from, if downstream is to get any.
    pub fn find_dma_bufs(&mut self, query: &gst::query::Allocation) {
        self.dma_bufs.read_allocation(query, &self.caps, &self.info);
    }

    /// Whether the caps are of DMA-BUFs, and yet system memory would do better: there are none to
    /// be had, or downstream's pool shows that it wants other memory.
    pub fn regrets_dma_bufs(&self) -> bool {
        self.kind == MemoryKind::DmaBuf && self.dma_bufs.is_makeshift()
    }

    pub(super) fn takes_dma_bufs(&self) -> bool {
        self.kind == MemoryKind::DmaBuf || self.dma_bufs.has_pool()
    }

    /// The device on which downstream wants a frame that is on `near`. `None` for system memory.
    pub fn device(
        &self,
        binding: &Binding,
        near: Option<&Arc<Device>>,
    ) -> Result<Option<Arc<Device>>> {
        match self.kind {
            MemoryKind::System | MemoryKind::DmaBuf => Ok(None),
            MemoryKind::Device(api) => binding.device(api, near).map(Some),
            MemoryKind::UpstreamCuda => binding.adopt(&binding.upstream_context(near)?).map(Some),
        }
    }

    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    pub fn info(&self) -> &VideoInfo {
        &self.info
    }

    pub fn takes_crop(&self) -> bool {
        self.takes_crop && !self.takes_dma_bufs()
    }
}

/// When a frame is copied on its way out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Copying {
    /// Whenever it passes between the host and a device, even one that could share it.
    Always,
    #[default]
    IfNeeded,
    /// As `IfNeeded`, but a download waits until the CPU maps the frame.
    OnDemand,
    /// A frame that would need a copy is an error.
    Never,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    pub copying: Copying,
    /// Downstream gets memory that it may write in place.
    pub write: bool,
    /// Downstream does not need the pixels.
    pub discard: bool,
}

impl From<Copying> for Policy {
    fn from(copying: Copying) -> Self {
        Self {
            copying,
            ..Self::default()
        }
    }
}

/// A buffer for downstream, whose pixels may still be on their way.
pub struct Delivery {
    pub(super) buffer: gst::Buffer,
    /// The times and metas that the buffer gets once it is ours alone.
    pub(super) header: Option<gst::Buffer>,
    /// Its memory, in the order in which that is filled.
    pub(super) blocks: Vec<Arc<Block>>,
    /// Whether downstream expects finished pixels, and knows nothing of our fences.
    pub(super) must_wait: bool,
    /// The device through which downstream sees the frame.
    pub device: Option<Arc<Device>>,
}

impl Delivery {
    /// Whether [`Delivery::finish`] waits for the frame.
    pub fn must_wait(&self) -> bool {
        self.must_wait
    }

    /// Passes when the pixels are there.
    pub fn fence(&self) -> Option<Fence> {
        self.blocks.last()?.writer()
    }

    /// The buffer, ready to be pushed.
    pub fn finish(mut self) -> Result<gst::Buffer> {
        // Dropping a DMA-BUF's block ends the CPU's access to it.
        for block in self.blocks {
            if let Some(fence) = block.writer().filter(|_| self.must_wait) {
                fence.wait_for_bytes()?;
            }
        }
        if let Some(header) = &self.header {
            stamp(&mut self.buffer, header)?;
        }
        Ok(self.buffer)
    }
}

fn stamp(buffer: &mut gst::Buffer, header: &gst::Buffer) -> Result<()> {
    let copied = header.copy_into(buffer.make_mut(), gst::BUFFER_COPY_METADATA, ..);
    copied.map_err(|cause| Error::BadFrame(cause.to_string()))
}

impl Engine {
    /// Starts bringing `frame` to `output`, and counts it. `header` is a buffer with no memory,
    /// and with the timestamps and metas that the result is to have.
    pub fn deliver(
        &mut self,
        frame: Frame,
        header: gst::Buffer,
        output: &mut Output,
        policy: Policy,
    ) -> Result<Delivery> {
        let frame = if output.takes_crop() {
            frame
        } else {
            frame.cropped()
        };
        let (info, layout) = (&output.info, &frame.layout);
        let is_as_negotiated = (info.width(), info.field_height()) == (layout.width, layout.height);
        if layout.format != info.format() || !(is_as_negotiated || output.takes_crop()) {
            let frame = format!("{}x{} {}", layout.width, layout.height, layout.format);
            return Err(Error::BadFrame(format!(
                "a {frame} frame does not fit {}",
                output.caps
            )));
        }

        if output.takes_dma_bufs() {
            return self.deliver_dma_bufs(frame, header, output, policy);
        }

        let device = output.device(self.binding(), frame.holder())?;
        let copy_reason = why_copied(&frame, output, device.as_ref(), policy)?;
        if let (Some(reason), Copying::Never) = (copy_reason, policy.copying) {
            let (from, to) = (place(frame.holder()), place(device.as_ref()));
            return Err(Error::Settings(format!(
                "this frame cannot go from {from} to {to} without a copy, but only {reason}; \
                 remove direct from mode"
            )));
        }
        self.explain(
            &frame,
            device.as_ref(),
            copy_reason.unwrap_or("without a copy"),
        );
        self.stats().count_frame();
        if output.kind == MemoryKind::UpstreamCuda {
            return self.deliver_upstream(&frame, &header, output);
        }
        let frame = match copy_reason {
            None => Frame { device, ..frame },
            Some(_) => self.copy_out(&frame, output, device, policy)?,
        };
        self.attach(frame, header, output, policy)
    }

    fn copy_out(
        &mut self,
        frame: &Frame,
        output: &mut Output,
        device: Option<Arc<Device>>,
        policy: Policy,
    ) -> Result<Frame> {
        let residence = match (device, frame.holder()) {
            (Some(device), _) => Residence::Device(device),
            (None, Some(holder)) => Residence::Pinned(holder.clone()),
            (None, None) => Residence::Heap,
        };
        let is_first = !std::mem::replace(&mut output.has_had_a_copy, true);
        let mut allocate = || match output.takes_strides {
            true => self.allocate_like(frame, residence.clone()),
            false => self.allocate_in(
                residence.clone(),
                output.info.size(),
                Layout::of(&output.info)?,
            ),
        };
        let copy = allocate()?;
        // A sink keeps its last frame, so the second needs other memory. Pinning that takes as long
        // as a live frame's whole way, and is better done while the stream starts.
        if is_first && matches!(residence, Residence::Pinned(_)) {
            drop(allocate()?);
        }
        if !policy.discard {
            self.copy(frame, &copy)?;
        }
        Ok(copy)
    }

    fn attach(
        &self,
        frame: Frame,
        mut buffer: gst::Buffer,
        output: &Output,
        policy: Policy,
    ) -> Result<Delivery> {
        let view = View {
            block: frame.block.clone(),
            device: frame.device.clone(),
            discard: policy.discard,
            stats: self.stats().clone(),
        };
        let size = if output.takes_strides {
            frame.block.size()
        } else {
            output.info.size()
        };
        let mut memory = view.into_memory(0..size, frame.source.as_deref(), frame.exclusive);
        if policy.write {
            grant_writing(&mut memory);
        }
        let writable = buffer.make_mut();
        writable.append_memory(memory);
        frame.layout.add_meta(writable)?;
        if frame.crop != frame.layout.whole() {
            let crop = frame.crop;
            VideoCropMeta::add(writable, (crop.x, crop.y, crop.width, crop.height));
        }
        Ok(Delivery {
            buffer,
            must_wait: frame.holder().is_none(),
            header: None,
            blocks: vec![frame.block],
            device: frame.device,
        })
    }

    /// Upstream's elements take only their own allocator's memory, so this is a copy on the GPU.
    fn deliver_upstream(
        &mut self,
        frame: &Frame,
        header: &gst::Buffer,
        output: &mut Output,
    ) -> Result<Delivery> {
        let pool = match &output.upstream_pool {
            Some(pool) => pool,
            None => {
                let pool = self.binding().upstream_context(frame.holder())?.new_pool();
                let pool = ActivePool::new(pool, &output.caps, output.info.size() as u32, [0, 0])?;
                output.upstream_pool.insert(pool)
            }
        };
        let mut buffer = pool.acquire()?;
        stamp(&mut buffer, header)?;
        let description = Description::of(&buffer, &output.info)?;
        let layout = Layout::described(output.info.format(), &description)?;
        let target = self.borrow(&buffer, layout, true)?;
        self.copy(frame, &target)?;
        Ok(Delivery {
            buffer,
            must_wait: true,
            header: None,
            blocks: vec![target.block],
            device: target.device,
        })
    }
}

/// `None` if downstream can have the frame's own bytes.
fn why_copied(
    frame: &Frame,
    output: &Output,
    device: Option<&Arc<Device>>,
    policy: Policy,
) -> Result<Option<&'static str>> {
    let crosses = frame.holder().is_some() != device.is_some() && frame.block.dma_buf().is_none();
    let is_reachable = || match device {
        Some(device) => frame.block.buffer(device).map(|buffer| buffer.is_some()),
        None => Ok(frame.block.host().is_some() || policy.copying == Copying::OnDemand),
    };
    let has_default_layout = || -> Result<bool> {
        Ok(frame.layout == Layout::of(&output.info)? && frame.block.size() >= output.info.size())
    };
    Ok(if output.kind == MemoryKind::UpstreamCuda {
        Some("by a copy, as upstream's CUDA elements take only their own memory")
    } else if policy.write && !frame.exclusive {
        Some("by a copy, as downstream writes what others still read")
    } else if policy.copying == Copying::Always && crosses {
        Some("by a copy, as that is the element's job")
    } else if !is_reachable()? {
        Some("by a copy, as downstream cannot reach their memory")
    } else if !output.takes_strides && !has_default_layout()? {
        Some("by a copy, as downstream does not read their strides")
    } else {
        None
    })
}
