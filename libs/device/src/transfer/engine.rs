//! Moves pixels between the host and devices by the shortest route, without waiting for them.

use std::sync::Arc;

use gst_video::VideoFormat;

use super::host_copy::{self, Reader};
use super::{CAT, Frame};
use crate::device::{Address, Binding, Device, Extent, Queue, Rows};
use crate::error::Result;
use crate::memory::{
    Access, DmaBuf, Layout, Plane, Pool, Residence, Route, Stats, Work, unmappable,
};

/// One thread's pools and queues. An element has one, or one for each worker.
pub struct Engine {
    binding: Arc<Binding>,
    stats: Arc<Stats>,
    pools: Vec<Arc<Pool>>,
    queues: Vec<RouteQueue>,
    /// The reasons for a route that are in the log.
    explained: Vec<&'static str>,
}

/// A device has a queue for each route, so that uploads, kernels and downloads overlap.
struct RouteQueue {
    device: Arc<Device>,
    route: Route,
    queue: Box<dyn Queue>,
}

/// How a device addresses one side of a copy.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Host,
    Device,
}

impl Engine {
    pub fn new(binding: Arc<Binding>, stats: Arc<Stats>) -> Self {
        Self {
            binding,
            stats,
            pools: Vec::new(),
            queues: Vec::new(),
            explained: Vec::new(),
        }
    }

    pub fn binding(&self) -> &Binding {
        &self.binding
    }

    pub fn stats(&self) -> &Arc<Stats> {
        &self.stats
    }

    /// A new frame on `device`, for a decoder or a kernel to fill.
    pub fn allocate(
        &mut self,
        device: &Arc<Device>,
        format: VideoFormat,
        width: u32,
        height: u32,
    ) -> Result<Frame> {
        let layout = Layout::aligned(format, width, height)?;
        self.allocate_in(Residence::Device(device.clone()), layout.size(), layout)
    }

    /// Starts a decoder's or a kernel's work, on a queue that is the same for each frame.
    pub fn work(&mut self, device: &Arc<Device>) -> Result<Work<'_>> {
        self.work_on(device, Route::OnDevice)
    }

    /// The frame on `device`, copied only if it must be. It is then
    /// [aligned](Frame::is_aligned).
    pub fn for_kernel(
        &mut self,
        frame: Frame,
        device: &Arc<Device>,
        alignment: usize,
    ) -> Result<Frame> {
        let reason = if !frame.is_aligned(alignment) {
            "by a copy, as their rows are not aligned for its kernels"
        } else if frame.block.buffer(device)?.is_none() {
            "by a copy, as its kernels cannot reach their memory"
        } else {
            self.explain(&frame, Some(device), "for its kernels, without a copy");
            let device = Some(device.clone());
            return Ok(Frame { device, ..frame });
        };
        self.explain(&frame, Some(device), reason);
        let copy = self.allocate_like(&frame, Residence::Device(device.clone()))?;
        self.copy(&frame, &copy)?;
        Ok(copy)
    }

    /// A new frame with the size and crop of `frame`.
    pub fn allocate_like(&mut self, frame: &Frame, residence: Residence) -> Result<Frame> {
        let layout = Layout::aligned(frame.layout.format, frame.layout.width, frame.layout.height)?;
        let new = self.allocate_in(residence, layout.size(), layout)?;
        Ok(Frame {
            crop: frame.crop,
            ..new
        })
    }

    /// Logs how frames such as this one go to a device or to the host, once for each reason.
    pub(super) fn explain(&mut self, frame: &Frame, to: Option<&Arc<Device>>, how: &'static str) {
        if CAT.threshold() >= gst::DebugLevel::Info && !self.explained.contains(&how) {
            let (element, from, to) = (self.binding.name(), place(frame.holder()), place(to));
            gst::info!(CAT, "{element} takes frames from {from} to {to} {how}");
            self.explained.push(how);
        }
    }

    pub(super) fn allocate_in(
        &mut self,
        residence: Residence,
        size: usize,
        layout: Layout,
    ) -> Result<Frame> {
        let device = match &residence {
            Residence::Device(device) => Some(device.clone()),
            _ => None,
        };
        let found = self
            .pools
            .iter()
            .position(|pool| *pool.residence() == residence);
        let index = found.unwrap_or_else(|| {
            self.pools.push(Pool::new(residence));
            self.pools.len() - 1
        });
        Frame::new(self.pools[index].take(size)?, device, layout)
    }

    /// Starts copying all of `from` into `to`, which has the same format and size.
    pub(super) fn copy(&mut self, from: &Frame, to: &Frame) -> Result<()> {
        for device in [from.holder(), to.holder()].into_iter().flatten() {
            let reaches = (
                reach(from, device, Access::Read)?,
                reach(to, device, Access::Write)?,
            );
            if let (Some(source), Some(target)) = reaches
                && (source, target) != (Reach::Host, Reach::Host)
            {
                return self.copy_on(device, (from, source), (to, target));
            }
        }
        match (from.block.host(), to.block.host(), to.holder()) {
            (Some(source), Some(target), _) => self.copy_on_host((from, source), (to, target)),
            (None, ..) if from.block.dma_buf().is_some() => Err(unmappable()),
            (_, None, _) if to.block.dma_buf().is_some() => Err(unmappable()),
            (.., holder) => {
                let residence = holder.map_or(Residence::Heap, |d| Residence::Pinned(d.clone()));
                self.explain(from, holder, "through a staging frame on the host");
                let staging = self.allocate_like(from, residence)?;
                self.copy(from, &staging)?;
                self.copy(&staging, to)
            }
        }
    }

    fn copy_on_host(
        &self,
        (from, source): (&Frame, *mut u8),
        (to, target): (&Frame, *mut u8),
    ) -> Result<()> {
        from.block.wait(Access::Read)?;
        // SAFETY: each address holds its block's size. Nobody writes the one any more, and nobody
        // else has the other yet.
        let (source, target) = unsafe {
            (
                std::slice::from_raw_parts(source, from.block.size()),
                std::slice::from_raw_parts_mut(target, to.block.size()),
            )
        };
        let reader = if to.block.is_pinned() {
            Reader::Device
        } else {
            Reader::Cpu
        };
        host_copy::copy_planes(
            (source, &from.layout.planes),
            (target, &to.layout.planes),
            reader,
        );
        let route = if to.device.is_some() {
            Route::Upload
        } else {
            Route::OnHost
        };
        self.stats.count(route, to.layout.pixel_bytes());
        Ok(())
    }

    fn copy_on(
        &mut self,
        device: &Arc<Device>,
        (from, source): (&Frame, Reach),
        (to, target): (&Frame, Reach),
    ) -> Result<()> {
        let route = match (source, target) {
            (Reach::Host, _) => Route::Upload,
            (_, Reach::Host) => Route::Download,
            _ => Route::OnDevice,
        };
        self.stats.count(route, to.layout.pixel_bytes());
        let mut work = self.work_on(device, route)?;
        let mut address = |frame: &Frame, reach, access| match reach {
            Reach::Host => work.host(&frame.block, access).map(Address::Host),
            Reach::Device => work.buffer(&frame.block, access).map(Address::Device),
        };
        let (source, target) = (
            address(from, source, Access::Read)?,
            address(to, target, Access::Write)?,
        );
        // SAFETY: each plane lies within its block, which lives until the work's fence passes.
        unsafe { enqueue_copy(work.queue(), (source, &from.layout), (target, &to.layout))? };
        work.finish().map(drop)
    }

    fn work_on(&mut self, device: &Arc<Device>, route: Route) -> Result<Work<'_>> {
        let is_wanted = |own: &RouteQueue| Arc::ptr_eq(&own.device, device) && own.route == route;
        let index = match self.queues.iter().position(is_wanted) {
            Some(index) => index,
            None => {
                let (device, queue) = (device.clone(), device.queue()?);
                self.queues.push(RouteQueue {
                    device,
                    route,
                    queue,
                });
                self.queues.len() - 1
            }
        };
        let RouteQueue { device, queue, .. } = &mut self.queues[index];
        Ok(Work::new(device, &mut **queue))
    }
}

/// Where a frame is, in words.
pub(super) fn place(device: Option<&Arc<Device>>) -> String {
    device.map_or("system memory".into(), |d| d.adapter().to_string())
}

/// Devices read host memory only if it is pinned for them. They would read any, but slowly, and
/// some would hold up the caller meanwhile.
fn reach(frame: &Frame, device: &Arc<Device>, access: Access) -> Result<Option<Reach>> {
    let is_imported = |dma_buf: &DmaBuf| dma_buf.import(device).is_some();
    if frame.block.dma_buf().is_some_and(is_imported)
        || (frame.holder().is_some() && frame.block.buffer(device)?.is_some())
    {
        return Ok(Some(Reach::Device));
    }
    let is_direct = access == Access::Write || frame.block.is_pinned_for(device);
    Ok((is_direct && frame.block.host().is_some()).then_some(Reach::Host))
}

/// Enqueues the copy of one picture's planes into those of another of its format and size.
///
/// # Safety
///
/// Each address must hold its layout, and stay allocated until a later fence has passed.
pub(super) unsafe fn enqueue_copy(
    queue: &mut dyn Queue,
    (source, from): (Address, &Layout),
    (target, to): (Address, &Layout),
) -> Result<()> {
    let rows = |base, plane: Plane| Rows {
        base,
        offset: plane.offset,
        stride: plane.stride,
    };
    for (from, to) in fewest_copies(&from.planes, &to.planes) {
        // SAFETY: the copy lies within both layouts, for which the caller vouches.
        unsafe { queue.copy(rows(source, from), rows(target, to), from.extent)? };
    }
    Ok(())
}

/// Pairs the planes up. Those with equal strides become one run of bytes, padding included, and
/// runs that follow each other alike on both sides become one.
fn fewest_copies(from: &[Plane], to: &[Plane]) -> Vec<(Plane, Plane)> {
    let run = |offset, size| Plane {
        offset,
        stride: size,
        extent: Extent::linear(size),
    };
    let mut copies: Vec<(Plane, Plane)> = Vec::new();
    let mut padded_end = None;
    for (&from, &to) in from.iter().zip(to) {
        if from.stride != to.stride {
            copies.push((from, to));
            padded_end = None;
            continue;
        }
        let follows = padded_end == Some((from.offset, to.offset));
        let (source, target) = copies.pop_if(|_| follows).unwrap_or((from, to));
        let size = from.end() - source.offset;
        copies.push((run(source.offset, size), run(target.offset, size)));
        let padded = from.stride * from.extent.rows;
        padded_end = Some((from.offset + padded, to.offset + padded));
    }
    copies
}
