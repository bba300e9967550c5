//! Makes a frame of any buffer.

use std::ptr::NonNull;
use std::sync::Arc;

use gst_hw_planes::{Description, Rows};
use gst_video::{VideoCropMeta, VideoInfo, VideoMeta};

use super::dma_buf::{Carrier, Planes};
use super::{Engine, Frame, IN_FLIGHT, MemoryKind, caps};
use crate::device::{Buffer, Device, HostBytes, MemoryHandle, gstcuda};
use crate::error::{Error, Result};
use crate::memory::{
    Access, Allocation, Block, Layout, Mapping, PinnedBufferPool, Residence, Route, View,
};

/// Tells upstream which metas the engine reads, and offers memory that `device` uploads quickly.
pub fn propose_allocation(query: &mut gst::query::Allocation, device: Option<&Arc<Device>>) {
    query.add_allocation_meta::<VideoMeta>(None);
    query.add_allocation_meta::<VideoCropMeta>(None);
    let (Some(caps), wants_pool) = query.get_owned() else {
        return;
    };
    let (kind, Ok(info)) = (MemoryKind::of_caps(&caps), caps::video_info(&caps)) else {
        return;
    };
    if kind == MemoryKind::DmaBuf {
        // Their pool may be unable to grow.
        query.add_allocation_pool(
            gst::BufferPool::NONE,
            info.size() as u32,
            IN_FLIGHT as u32,
            0,
        );
    } else if let (MemoryKind::System, true, Some(device)) = (kind, wants_pool, device)
        // Decoders expect a single field's meta to state the height of its frame.
        && info.field_height() == info.height()
    {
        let pool = PinnedBufferPool::new(device);
        query.add_allocation_pool(Some(&pool), info.size() as u32, 0, 0);
    }
}

impl Engine {
    /// Takes in a buffer whose caps are `info`. It copies nothing, unless the rows run upwards or
    /// the planes are in separate memories. With [`Access::Write`], the frame can be written in
    /// place if nobody else has the buffer.
    pub fn receive(
        &mut self,
        buffer: &gst::Buffer,
        info: &VideoInfo,
        access: Access,
    ) -> Result<Frame> {
        let description = Description::of(buffer, info)?;
        let mut layout = Layout::described(info.format(), &description)?;
        let only_memory = (buffer.n_memory() == 1).then(|| buffer.peek_memory(0));
        let is_unshared = buffer.is_writable()
            && buffer.is_all_memory_writable()
            && !buffer
                .iter_memories()
                .any(|m| m.flags().contains(gst::MemoryFlags::READONLY));

        let write = is_unshared && access == Access::Write;
        let access = if write { Access::Write } else { Access::Read };

        let mut frame =
            if let Some((memory, view)) = only_memory.and_then(|m| Some((m, View::of(m)?))) {
                for plane in &mut layout.planes {
                    plane.offset += memory.offset();
                }
                Frame {
                    source: buffer.memory(0),
                    exclusive: is_unshared,
                    ..Frame::new(view.block.clone(), view.device.clone(), layout)?
                }
            } else if !description.is_bottom_up()
                && let Some(planes) = Planes::find(buffer, &layout, access)?
            {
                let frame = self.gather(planes)?;
                Frame {
                    exclusive: write || !frame.gathered_from.is_empty(),
                    carrier: Some(Carrier::Received(buffer.clone(), layout.into())),
                    ..frame
                }
            } else {
                self.borrow(buffer, layout, write)?
            };
        if description.is_bottom_up() {
            frame = self.turn_rows(frame, &description.planes)?;
        }
        frame.crop = description.visible;
        // Without a crop meta, what lies beyond the caps' size is only padding.
        Ok(match buffer.meta::<VideoCropMeta>() {
            Some(_) => frame,
            None => frame.cropped(),
        })
    }

    /// Maps someone else's memory for as long as our work needs it.
    pub(super) fn borrow(
        &self,
        buffer: &gst::Buffer,
        layout: Layout,
        write: bool,
    ) -> Result<Frame> {
        let flags = gst::ffi::GST_MAP_READ | if write { gst::ffi::GST_MAP_WRITE } else { 0 };
        let only_memory = (buffer.n_memory() == 1).then(|| buffer.peek_memory(0));
        let (allocation, device) = if let Some(upstream) =
            only_memory.and_then(gstcuda::Context::of)
        {
            let device = self.binding().adopt(&upstream)?;
            let mapping = Mapping::new(buffer, flags | gstcuda::MAP_CUDA)?;
            upstream.finish_work_on(mapping.memory());
            let (handle, size) = (MemoryHandle::from_ptr(mapping.start()), mapping.size());
            // SAFETY: the address is valid until `mapping` is dropped.
            let buffer = unsafe { Buffer::borrowed(handle, mapping) };
            (Allocation::of_buffer(&device, buffer, size), Some(device))
        } else {
            let mapping = Mapping::new(buffer, flags)?;
            let size = mapping.size();
            if only_memory.is_none() {
                self.stats().count(Route::OnHost, size);
            }
            let start = NonNull::new(mapping.start()).ok_or_else(|| bad("the buffer is empty"))?;
            // SAFETY: the bytes stay mapped until `mapping` is dropped.
            let bytes = unsafe { HostBytes::new(start, mapping) };
            (Allocation::of_bytes(bytes, size), None)
        };
        Ok(Frame {
            exclusive: write,
            ..Frame::new(Block::new(allocation), device, layout)?
        })
    }

    /// Puts bottom-up planes, which no device API can copy, the right way up.
    fn turn_rows(&mut self, frame: Frame, stored: &[Rows]) -> Result<Frame> {
        let source = frame
            .block
            .host()
            .ok_or_else(|| bad("a device frame has a negative stride"))?;
        frame.block.wait(Access::Read)?;
        let turned = self.allocate_like(&frame, Residence::Heap)?;
        let target = turned.block.host().ok_or_else(|| bad("no host memory"))?;
        for ((from, to), stored) in frame
            .layout
            .planes
            .iter()
            .zip(&turned.layout.planes)
            .zip(stored)
        {
            for row in 0..from.extent.rows {
                let from_row = if stored.stride < 0 {
                    from.extent.rows - 1 - row
                } else {
                    row
                };
                // SAFETY: each plane lies within its block, and the new one is ours alone.
                unsafe {
                    let source = source.add(from.offset + from_row * from.stride);
                    source.copy_to_nonoverlapping(
                        target.add(to.offset + row * to.stride),
                        to.extent.row_bytes,
                    );
                }
            }
        }
        self.stats()
            .count(Route::OnHost, turned.layout.pixel_bytes());
        Ok(turned)
    }
}

fn bad(cause: &str) -> Error {
    Error::BadFrame(cause.into())
}
