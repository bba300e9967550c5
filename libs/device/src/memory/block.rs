//! An allocation while it holds one frame, with the fences of the work on it.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::pool::Spare;
use super::{Access, Allocation, Mapping, Pool, Route, Stats, Work};
use crate::device::{Address, Device, Extent, Fence, Queue, Rows};
use crate::error::Result;

/// Every `GstMemory` that shows the frame, through whichever API, shares one block.
pub struct Block {
    allocation: ManuallyDrop<Allocation>,
    /// `None` for memory that no pool of ours made.
    pool: Option<Weak<Pool>>,
    history: Mutex<History>,
    maps: Mutex<Maps>,
}

#[derive(Default)]
struct History {
    writer: Option<Fence>,
    /// Those since the last write, oldest first.
    readers: VecDeque<Fence>,
    /// Whether the host side of device memory holds what was last written.
    shadow_is_current: bool,
}

/// The CPU's maps. GStreamer maps a frame once for each plane.
#[derive(Default)]
struct Maps {
    open: usize,
    written: bool,
    /// For a DMA-BUF, one for each that is open.
    brackets: Vec<Mapping>,
}

impl Block {
    /// A block that is freed, not recycled. Dropping it waits for the work on it.
    pub fn new(allocation: Allocation) -> Arc<Self> {
        Self::with_pool(allocation, None)
    }

    pub(super) fn pooled(allocation: Allocation, pool: Weak<Pool>) -> Arc<Self> {
        Self::with_pool(allocation, Some(pool))
    }

    fn with_pool(allocation: Allocation, pool: Option<Weak<Pool>>) -> Arc<Self> {
        Arc::new(Self {
            allocation: ManuallyDrop::new(allocation),
            pool,
            history: Mutex::default(),
            maps: Mutex::default(),
        })
    }

    pub(super) fn pool(&self) -> Option<Arc<Pool>> {
        self.pool.as_ref()?.upgrade()
    }

    /// The fence of the work that fills the block.
    pub fn writer(&self) -> Option<Fence> {
        self.history.lock().writer.clone()
    }

    /// Whether dropping the block now would have to wait.
    pub fn would_block_on_drop(&self) -> bool {
        self.pool.is_none()
            && !self
                .awaited(Access::Write)
                .is_ok_and(|fences| fences.is_empty())
    }

    /// The unfinished work that must precede an access. It fails if the pixels never came.
    fn awaited(&self, access: Access) -> Result<Vec<Fence>> {
        let history = self.history.lock();
        let mut fences = Vec::new();
        if let Some(writer) = &history.writer {
            match writer.poll() {
                Some(outcome) => outcome?,
                None => fences.push(writer.clone()),
            }
        }
        if access == Access::Write {
            fences.extend(history.readers.iter().filter(|f| !f.has_ended()).cloned());
        }
        Ok(fences)
    }

    /// Blocks until the CPU may access the bytes.
    pub fn wait(&self, access: Access) -> Result<()> {
        self.awaited(access)?.iter().try_for_each(Fence::wait)?;
        match self.writer() {
            Some(writer) if self.host().is_some() => writer.wait_for_bytes(),
            _ => Ok(()),
        }
    }

    /// Makes `queue` wait until it may access the bytes.
    pub(super) fn order(&self, queue: &mut dyn Queue, access: Access) -> Result<()> {
        self.awaited(access)?
            .iter()
            .try_for_each(|fence| queue.wait_for(fence))
    }

    /// Notes an access that ends when `fence` passes.
    pub(super) fn record(&self, fence: Fence, access: Access) {
        let mut history = self.history.lock();
        while history.readers.front().is_some_and(Fence::has_ended) {
            history.readers.pop_front();
        }
        match access {
            Access::Read => history.readers.push_back(fence),
            Access::Write => {
                // A poisoned fence, or an application's, may not come after the earlier write.
                let earlier = history.writer.replace(fence);
                history
                    .readers
                    .extend(earlier.filter(|fence| !fence.has_ended()));
                history.shadow_is_current = false;
            }
        }
    }

    /// Gives the CPU the bytes until [`Block::unmap`]. With `discard`, a write starts from garbage.
    pub(super) fn map(
        self: &Arc<Self>,
        access: Access,
        discard: bool,
        stats: &Stats,
    ) -> Result<*mut u8> {
        let mut maps = self.maps.lock();
        self.wait(access)?;
        let start = match self.dma_buf() {
            Some(dma_buf) => {
                let (bracket, start) = dma_buf.map()?;
                maps.brackets.push(bracket);
                start
            }
            None => self.host_side()?,
        };
        if let Some(device) = self.device() {
            let is_needed = !(discard && access == Access::Write);
            if is_needed && !self.history.lock().shadow_is_current {
                self.copy_shadow(device, Access::Read, stats)?
                    .wait_for_bytes()?;
            }
            self.history.lock().shadow_is_current = true;
        }
        maps.open += 1;
        maps.written |= access == Access::Write;
        Ok(start)
    }

    /// Sends what the CPU wrote back to the device. If that fails, the block is poisoned.
    pub(super) fn unmap(self: &Arc<Self>, stats: &Stats) {
        let mut maps = self.maps.lock();
        maps.open -= 1;
        maps.brackets.pop();
        if maps.open == 0
            && std::mem::take(&mut maps.written)
            && let Some(device) = self.device()
        {
            match self.copy_shadow(device, Access::Write, stats) {
                Ok(_) => self.history.lock().shadow_is_current = true,
                Err(error) => self.record(Fence::poisoned(error), Access::Write),
            }
        }
    }

    /// Reads the device's bytes into the shadow, or writes them from it.
    fn copy_shadow(
        self: &Arc<Self>,
        device: &Arc<Device>,
        access: Access,
        stats: &Stats,
    ) -> Result<Fence> {
        let size = self.size();
        let shadow = Rows::linear(Address::Host(self.host_side()?), size);
        let mut queue = device.service_queue()?;
        let mut work = Work::new(device, &mut *queue);
        let own = Rows::linear(Address::Device(work.buffer(self, access)?), size);
        let (from, to, route) = match access {
            Access::Read => (own, shadow, Route::Download),
            Access::Write => (shadow, own, Route::Upload),
        };
        // SAFETY: both sides hold `size` bytes, and live until this block's fences have passed.
        unsafe { work.queue().copy(from, to, Extent::linear(size))? };
        stats.count(route, size);
        work.finish()
    }

    /// A copy of the bytes in new memory on `device`.
    pub(super) fn duplicate(
        self: &Arc<Self>,
        device: &Arc<Device>,
        stats: &Stats,
    ) -> Result<Arc<Self>> {
        let size = self.size();
        let copy = match self.pool().map(|pool| pool.take(size)).transpose()? {
            Some(copy) if copy.buffer(device)?.is_some() => copy,
            _ => Block::new(Allocation::on_device(device, size)?),
        };
        self.wait(Access::Read)?;
        let mut queue = device.service_queue()?;
        let mut work = Work::new(device, &mut *queue);
        let from = Rows::linear(Address::Device(work.buffer(self, Access::Read)?), size);
        let to = Rows::linear(Address::Device(work.buffer(&copy, Access::Write)?), size);
        // SAFETY: both blocks hold `size` bytes, and the work records its fence on both.
        unsafe { work.queue().copy(from, to, Extent::linear(size))? };
        stats.count(Route::OnDevice, size);
        work.finish()?;
        Ok(copy)
    }
}

impl Deref for Block {
    type Target = Allocation;

    fn deref(&self) -> &Allocation {
        &self.allocation
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let History {
            writer, readers, ..
        } = std::mem::take(self.history.get_mut());
        let mut spare = Spare {
            // SAFETY: the field is never used again.
            allocation: Some(unsafe { ManuallyDrop::take(&mut self.allocation) }),
            fences: writer.into_iter().chain(readers).collect(),
            since: Instant::now(),
        };
        if let Some(pool) = self.pool() {
            spare.allocation.iter_mut().for_each(Allocation::end_frame);
            pool.give_back(spare);
        }
    }
}
