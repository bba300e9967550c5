//! Makes a frame of any buffer, and checks that its metas describe bytes that are there.

use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::Arc;

use gst_allocators::DmaBufMemory;
use gst_video::{VideoCropMeta, VideoInfo, VideoMeta};

use super::{Engine, Frame, MemoryKind, caps};
use crate::device::{Buffer, Device, HostBytes, MemoryHandle, gstcuda};
use crate::error::{Error, Result};
use crate::memory::{
    Access, Allocation, Block, Layout, Mapping, PinnedBufferPool, Rect, Residence, Route, View,
};

/// Tells upstream which metas the engine reads, and offers memory that `device` uploads quickly.
pub fn propose_allocation(query: &mut gst::query::Allocation, device: Option<&Arc<Device>>) {
    query.add_allocation_meta::<VideoMeta>(None);
    query.add_allocation_meta::<VideoCropMeta>(None);
    if let (Some(caps), true) = query.get_owned()
        && MemoryKind::of_caps(&caps) == MemoryKind::System
        && let (Ok(info), Some(device)) = (caps::video_info(&caps), device)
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
        let Description {
            mut layout,
            crop,
            upward,
        } = Description::new(buffer, info)?;
        let only_memory = (buffer.n_memory() == 1).then(|| buffer.peek_memory(0));
        let is_unshared = buffer.is_writable()
            && buffer.is_all_memory_writable()
            && !buffer
                .iter_memories()
                .any(|m| m.flags().contains(gst::MemoryFlags::READONLY));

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
            } else {
                let write = is_unshared && access == Access::Write;
                self.borrow(buffer, layout, write)?
            };
        if upward.contains(&true) {
            frame = self.turn_rows(frame, &upward)?;
        }
        frame.crop = crop;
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
            let dma_buf =
                only_memory.and_then(|memory| memory.downcast_memory_ref::<DmaBufMemory>());
            // SAFETY: the memory keeps its descriptor open.
            let fd = dma_buf
                .filter(|m| m.offset() == 0)
                .map(|m| unsafe { BorrowedFd::borrow_raw(m.fd()) });
            let fd = fd.and_then(|fd| fd.try_clone_to_owned().ok());
            let size = mapping.size();
            if only_memory.is_none() {
                self.stats().count(Route::OnHost, size);
            }
            let start = NonNull::new(mapping.start()).ok_or_else(|| bad("the buffer is empty"))?;
            // SAFETY: the bytes stay mapped until `mapping` is dropped.
            (
                Allocation::of_bytes(unsafe { HostBytes::new(start, mapping) }, size, fd),
                None,
            )
        };
        Ok(Frame {
            exclusive: write,
            ..Frame::new(Block::new(allocation), device, layout)?
        })
    }

    /// Puts bottom-up planes, which no device API can copy, the right way up.
    fn turn_rows(&mut self, frame: Frame, upward: &[bool]) -> Result<Frame> {
        let source = frame
            .block
            .host()
            .ok_or_else(|| bad("a device frame has a negative stride"))?;
        frame.block.wait(Access::Read)?;
        let turned = self.allocate_like(&frame, Residence::Heap)?;
        let target = turned.block.host().ok_or_else(|| bad("no host memory"))?;
        for ((from, to), upward) in frame
            .layout
            .planes
            .iter()
            .zip(&turned.layout.planes)
            .zip(upward)
        {
            for row in 0..from.extent.rows {
                let from_row = if *upward {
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

/// What a buffer's caps and metas say, checked against its size.
pub(super) struct Description {
    /// With each plane's offset at its lowest address.
    pub layout: Layout,
    crop: Rect,
    /// Which planes have a negative stride.
    upward: [bool; gst_video::VIDEO_MAX_PLANES],
}

impl Description {
    pub fn new(buffer: &gst::BufferRef, info: &VideoInfo) -> Result<Self> {
        let crop = buffer.meta::<VideoCropMeta>().map(|meta| {
            let (x, y, width, height) = meta.rect();
            Rect {
                x,
                y,
                width,
                height,
            }
        });
        let mut upward = [false; gst_video::VIDEO_MAX_PLANES];
        let mut layout = Layout::of(info)?;
        let visible = crop.unwrap_or(layout.whole());
        if let Some(meta) = buffer.meta::<VideoMeta>() {
            // The meta of a single field may state the height of its frame.
            let is_of_frame = layout.height < info.height() && meta.height() >= info.height();
            let height = meta.height().div_ceil(1 + u32::from(is_of_frame));
            layout = Layout::aligned(info.format(), meta.width(), height)?;
            let is_drm = meta.format().to_str() == "DMA_DRM";
            if (meta.format() != info.format() && !is_drm) || meta.n_planes() != info.n_planes() {
                return Err(bad("the GstVideoMeta has another format than the caps"));
            }
            for (index, plane) in layout.planes.iter_mut().enumerate() {
                let (offset, stride) = (meta.offset()[index], meta.stride()[index]);
                (plane.stride, upward[index]) = (stride.unsigned_abs() as usize, stride < 0);
                if plane.stride < plane.extent.row_bytes {
                    return Err(bad("a stride in the GstVideoMeta is shorter than its row"));
                }
                let above = if stride < 0 {
                    (plane.extent.rows - 1) * plane.stride
                } else {
                    0
                };
                plane.offset = offset
                    .checked_sub(above)
                    .filter(|&offset| offset < buffer.size())
                    .ok_or_else(|| {
                        bad("an offset in the GstVideoMeta points outside the buffer")
                    })?;
            }
        }
        let needed = layout
            .planes
            .iter()
            .map(|plane| plane.end())
            .max()
            .unwrap_or(0);
        if needed > buffer.size() {
            let Layout {
                format,
                width,
                height,
                ..
            } = layout;
            let frame = format!("{width}x{height} {format} frame needs {needed}");
            return Err(bad(&format!(
                "the buffer has {} bytes, but its {frame}",
                buffer.size()
            )));
        }
        let fits = |start: u32, size: u32, limit| size > 0 && start.saturating_add(size) <= limit;
        if !fits(visible.x, visible.width, layout.width)
            || !fits(visible.y, visible.height, layout.height)
        {
            let frame = format!("{}x{} frame", layout.width, layout.height);
            return Err(bad(&format!(
                "the crop {visible:?} is not within its {frame}"
            )));
        }
        Ok(Self {
            layout,
            crop: visible,
            upward,
        })
    }
}

fn bad(cause: &str) -> Error {
    Error::BadFrame(cause.into())
}
