//! Frames in DMA-BUFs, on their way in and out.

use std::sync::Arc;

use gst_hw_planes::Description;
use gst_video::{VideoFormat, VideoInfo};

use super::{Copying, Delivery, Engine, Frame, MemoryKind, Output, Policy};
use crate::device::{Api, Device};
use crate::error::{Error, Result};
use crate::memory::{
    Access, Allocation, Block, DmaBuf, DmaBufId, Layout, ROW_ALIGNMENT, Residence,
};

/// The buffer of DMA-BUFs that shows just one frame.
#[derive(Clone)]
pub(super) enum Carrier {
    /// As upstream pushed it, with the layout within the whole buffer.
    Received(gst::Buffer, Box<Layout>),
    /// From the output's pool.
    Acquired(gst::Buffer),
}

/// Where a frame's planes are among DMA-BUFs.
pub(super) struct Planes {
    /// The block of each plane. Planes in one DMA-BUF share theirs.
    blocks: Vec<Arc<Block>>,
    /// Each plane's offset counts from the start of its own block.
    layout: Layout,
}

impl Planes {
    /// `None` unless each plane of `layout` lies within one DMA-BUF of `buffer`.
    pub fn find(buffer: &gst::Buffer, layout: &Layout, access: Access) -> Result<Option<Self>> {
        let (mut layout, mut ids) = (layout.clone(), Vec::new());
        for plane in &mut layout.planes {
            let found = buffer.find_memory(plane.offset..plane.end());
            let Some((indices, skipped)) = found.filter(|(indices, _)| indices.len() == 1) else {
                return Ok(None);
            };
            let memory = buffer.peek_memory(indices.start);
            let Some(id) = DmaBufId::of(memory) else {
                return Ok(None);
            };
            plane.offset = memory.offset() + skipped;
            ids.push((id, indices.start));
        }
        let mut blocks: Vec<Arc<Block>> = Vec::new();
        for (id, own_index) in &ids {
            if let Some(earlier) = ids[..blocks.len()].iter().position(|(i, _)| i == id) {
                blocks.push(blocks[earlier].clone());
                continue;
            }
            // Of the memories that show one DMA-BUF, the one that reaches furthest has them all.
            let indices = ids.iter().filter(|(i, _)| i == id).map(|(_, index)| *index);
            let index = indices.max_by_key(|&index| buffer.peek_memory(index).maxsize());
            let dma_buf = DmaBuf::new(buffer, index.unwrap_or(*own_index), access)?;
            blocks.push(Block::new(Allocation::of_dma_buf(dma_buf)));
        }
        Ok(Some(Self { blocks, layout }))
    }

    /// The frame, if all of it is in one DMA-BUF.
    fn whole(&self) -> Result<Option<Frame>> {
        let first = &self.blocks[0];
        let is_one = self.blocks.iter().all(|block| Arc::ptr_eq(block, first));
        let frame = is_one.then(|| Frame::new(first.clone(), None, self.layout.clone()));
        frame.transpose()
    }

    fn plane(&self, index: usize) -> Result<Frame> {
        Frame::new(self.blocks[index].clone(), None, self.layout.plane(index))
    }
}

impl Engine {
    /// One frame of `planes`. A kernel takes one buffer, so planes in several DMA-BUFs are copied
    /// together: by the device, if it imports them.
    pub(super) fn gather(&mut self, planes: Planes) -> Result<Frame> {
        if let Some(frame) = planes.whole()? {
            return Ok(frame);
        }
        let Layout {
            format,
            width,
            height,
            ..
        } = planes.layout;
        let device = self.binding().opened(Api::OpenCl);
        let layout = Layout::aligned(format, width, height)?;
        let residence = device.clone().map_or(Residence::Heap, Residence::Device);
        let frame = self.allocate_in(residence, layout.size(), layout)?;
        let how = "by a copy, as their planes are in separate DMA-BUFs";
        self.explain(&planes.plane(0)?, device.as_ref(), how);
        for index in 0..planes.blocks.len() {
            self.copy(&planes.plane(index)?, &frame.plane(index)?)?;
        }
        Ok(Frame {
            gathered_from: planes.blocks,
            ..frame
        })
    }

    /// As [`Engine::allocate`], for a kernel's result that is to go to `output` as it is. If that
    /// takes DMA-BUFs, and `device` can write into them, the frame is one.
    pub fn allocate_for(
        &mut self,
        output: &Output,
        device: &Arc<Device>,
        format: VideoFormat,
        [width, height]: [u32; 2],
    ) -> Result<Frame> {
        if output.takes_dma_bufs() {
            let (buffer, planes) = acquire(output)?;
            if let Some(frame) = planes.whole()?
                && (frame.layout.format, frame.crop.width, frame.crop.height)
                    == (format, width, height)
                && frame.is_aligned(ROW_ALIGNMENT)
                && frame.block.buffer(device)?.is_some()
            {
                return Ok(Frame {
                    device: Some(device.clone()),
                    carrier: Some(Carrier::Acquired(buffer)),
                    ..frame
                });
            }
        }
        self.allocate(device, format, width, height)
    }

    /// The part of [`Engine::deliver`] for an output that takes DMA-BUFs.
    pub(super) fn deliver_dma_bufs(
        &mut self,
        mut frame: Frame,
        header: gst::Buffer,
        output: &Output,
        policy: Policy,
    ) -> Result<Delivery> {
        let may_share = output.kind() == MemoryKind::DmaBuf && !policy.write;
        let (buffer, blocks) = match frame.carrier.take() {
            Some(Carrier::Acquired(buffer)) => {
                self.explain(&frame, None, "in DMA-BUFs that its kernels write");
                (buffer, vec![frame.block])
            }
            Some(Carrier::Received(source, layout)) if may_share => {
                self.explain(&frame, None, "in the DMA-BUFs that they came in");
                (same_memory(&source, &layout)?, Vec::new())
            }
            _ if policy.copying == Copying::Never => {
                return Err(Error::Settings(
                    "this frame cannot go into a DMA-BUF without a copy; remove direct from mode"
                        .into(),
                ));
            }
            _ => {
                self.explain(&frame, None, "by a copy into DMA-BUFs");
                let (buffer, planes) = acquire(output)?;
                for index in (0..planes.blocks.len()).filter(|_| !policy.discard) {
                    self.copy(&frame.plane(index)?, &planes.plane(index)?)?;
                }
                (buffer, planes.blocks)
            }
        };
        self.stats().count_frame();
        Ok(Delivery {
            buffer,
            header: Some(header),
            blocks,
            must_wait: true,
            device: None,
        })
    }
}

/// A buffer to write into, and the planes of its visible part.
fn acquire(output: &Output) -> Result<(gst::Buffer, Planes)> {
    let buffer = output.dma_bufs.acquire()?;
    let planes = writable_planes(&buffer, output.info())?;
    Ok((buffer, planes))
}

/// Fails unless `buffer` has linear DMA-BUFs for a frame of `info`.
pub(super) fn writable_planes(buffer: &gst::Buffer, info: &VideoInfo) -> Result<Planes> {
    let description = Description::of(buffer, info)?;
    let layout = Layout::described(info.format(), &description)?.cropped(description.visible);
    let fits = (layout.width, layout.height) == (info.width(), info.field_height());
    let planes = Planes::find(buffer, &layout, Access::Write)?;
    let refusal =
        || Error::BadFrame("the pool's buffers are not DMA-BUFs of the caps' size".into());
    (planes.filter(|_| fits && !description.is_bottom_up())).ok_or_else(refusal)
}

/// A buffer with only the memory of `source`, which it keeps out of its pool.
fn same_memory(source: &gst::Buffer, layout: &Layout) -> Result<gst::Buffer> {
    let mut buffer = gst::Buffer::new();
    let writable = buffer.make_mut();
    source
        .iter_memories_owned()
        .for_each(|m| writable.append_memory(m));
    gst::ParentBufferMeta::add(writable, source);
    layout.add_meta(writable)?;
    Ok(buffer)
}
