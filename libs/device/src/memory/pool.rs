//! Recycles allocations.
//!
//! A pool has no limit, as only downstream knows how many frames it needs. An allocation is reused
//! once its last `GstMemory` is freed and the last work on it has finished.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::allocation::can_share_now;
use super::{Allocation, Block};
use crate::device::{Device, Fence};
use crate::error::Result;

/// An allocation that nobody has wanted for this long is freed.
const SPARE_LIFETIME: Duration = Duration::from_secs(3);

/// Where a pool's memory is.
#[derive(Debug, Clone)]
pub enum Residence {
    Device(Arc<Device>),
    /// On the host, pinned for this device.
    Pinned(Arc<Device>),
    Heap,
}

impl PartialEq for Residence {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Device(a), Self::Device(b)) | (Self::Pinned(a), Self::Pinned(b)) => {
                Arc::ptr_eq(a, b)
            }
            _ => matches!((self, other), (Self::Heap, Self::Heap)),
        }
    }
}

pub struct Pool {
    residence: Residence,
    /// Oldest first.
    spares: Mutex<Vec<Spare>>,
}

/// An allocation that no frame holds, and the work that may still be running on it.
pub(super) struct Spare {
    pub allocation: Option<Allocation>,
    pub fences: Vec<Fence>,
    pub since: Instant,
}

impl Drop for Spare {
    fn drop(&mut self) {
        for fence in &self.fences {
            // Failed work has ended too, which is all that freeing needs.
            let _ = fence.wait();
        }
    }
}

impl Spare {
    fn is_idle(&self) -> bool {
        self.fences.iter().all(Fence::has_ended)
    }
}

impl Pool {
    pub fn new(residence: Residence) -> Arc<Self> {
        let spares = Mutex::default();
        Arc::new(Self { residence, spares })
    }

    pub fn residence(&self) -> &Residence {
        &self.residence
    }

    /// Never waits for another frame.
    pub fn take(self: &Arc<Self>, size: usize) -> Result<Arc<Block>> {
        let allocation = match &self.residence {
            Residence::Device(device) => self.take_on(device, size)?,
            residence => match (self.reuse(|spare| spare.size() == size), residence) {
                (Some(spare), _) => spare,
                (None, Residence::Pinned(device)) => Allocation::pinned(device, size)?,
                (None, _) => Allocation::on_heap(size)?,
            },
        };
        Ok(Block::pooled(allocation, Arc::downgrade(self)))
    }

    /// Whether frames can be shared changes as descriptors come and go, and as APIs join. Spares of
    /// the wrong kind are passed over, and so grow old.
    fn take_on(&self, device: &Arc<Device>, size: usize) -> Result<Allocation> {
        let can_share = LazyCell::new(|| can_share_now(device));
        let fits =
            |spare: &Allocation| spare.size() == size && spare.is_still_best(device, || *can_share);
        match self.reuse(fits) {
            Some(spare) if spare.buffer(device)?.is_some() => Ok(spare),
            _ => Allocation::on_device(device, size),
        }
    }

    /// Takes the newest spare that fits, so that those beyond the stream's need grow old.
    fn reuse(&self, fits: impl Fn(&Allocation) -> bool) -> Option<Allocation> {
        let mut spares = self.spares.lock();
        let found = spares
            .iter()
            .rposition(|spare| spare.allocation.as_ref().is_some_and(&fits) && spare.is_idle());
        let found = found.map(|index| spares.remove(index));

        // Freeing is slow, so it is spread over the calls, and done outside the lock.
        let is_stale = |spare: &Spare| spare.since.elapsed() > SPARE_LIFETIME && spare.is_idle();
        let stale = spares.iter().position(is_stale);
        let _freed = stale.map(|index| spares.remove(index));
        drop(spares);
        found?.allocation.take()
    }

    pub(super) fn give_back(&self, spare: Spare) {
        self.spares.lock().push(spare);
    }
}

#[cfg(test)]
mod tests;
