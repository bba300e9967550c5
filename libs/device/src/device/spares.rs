//! The memory of frames that their pools have freed, which a device keeps for its next stream.
//!
//! A pool goes with its element. Allocating and freeing take the driver some tenths of a millisecond
//! for each frame, and pinning far more, which is much of a short file's time.

use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::backend::{Buffer, HostBytes, Owner};
use crate::error::{Error, Result};

/// Of each kind of memory, for each device.
const MAX_BYTES: usize = 256 << 20;
/// What nobody has wanted for this long is freed when more comes back.
const LIFETIME: Duration = Duration::from_secs(10);

/// Each with its size and the time when it came back, oldest first. They hold no device.
pub struct Spares<T>(Mutex<Vec<(T, usize, Instant)>>);

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// Goes back to the spares on drop, or is freed if their device has gone.
struct Lent<T> {
    memory: Option<T>,
    size: usize,
    home: Weak<Spares<T>>,
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        if let Some((home, memory)) = self.home.upgrade().zip(self.memory.take()) {
            home.put(memory, self.size);
        }
    }
}

impl<T> Spares<T> {
    fn take_or(&self, size: usize, allocate: impl Fn() -> Result<T>) -> Result<T> {
        let mut spares = self.0.lock();
        if let Some(index) = spares.iter().rposition(|(_, own, _)| *own == size) {
            return Ok(spares.remove(index).0);
        }
        drop(spares);
        match allocate() {
            Err(Error::OutOfMemory { .. }) => {
                let others = std::mem::take(&mut *self.0.lock());
                drop(others);
                allocate()
            }
            allocated => allocated,
        }
    }

    fn put(&self, memory: T, size: usize) {
        let mut spares = self.0.lock();
        spares.push((memory, size, Instant::now()));
        let mut bytes = 0;
        let newest_excess = spares.iter().rposition(|(_, size, since)| {
            bytes += size;
            bytes > MAX_BYTES || since.elapsed() > LIFETIME
        });
        let _freed_outside_the_lock: Vec<_> =
            (spares.drain(..newest_excess.map_or(0, |index| index + 1))).collect();
        drop(spares);
    }

    fn lend(self: &Arc<Self>, memory: T, size: usize) -> Lent<T> {
        Lent {
            memory: Some(memory),
            size,
            home: Arc::downgrade(self),
        }
    }
}

impl Spares<Buffer> {
    pub fn buffer(
        self: &Arc<Self>,
        size: usize,
        allocate: impl Fn() -> Result<Buffer>,
    ) -> Result<Buffer> {
        let buffer = self.take_or(size, allocate)?;
        Ok(Buffer {
            handle: buffer.handle,
            exportable: buffer.exportable,
            external: buffer.external,
            owner: Box::new(self.lend(buffer, size)),
        })
    }
}

impl Owner for Lent<Buffer> {
    fn export(&self) -> Option<Result<(OwnedFd, usize)>> {
        self.memory.as_ref()?.owner.export()
    }
}

impl Spares<HostBytes> {
    pub fn bytes(
        self: &Arc<Self>,
        size: usize,
        pin: impl Fn() -> Result<HostBytes>,
    ) -> Result<HostBytes> {
        let bytes = self.take_or(size, pin)?;
        let start = NonNull::new(bytes.as_ptr()).expect("host memory has an address");
        // SAFETY: the memory stays as it is for as long as it is lent.
        Ok(unsafe { HostBytes::new(start, self.lend(bytes, size)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_reused_by_size_within_the_bound_and_goes_with_its_device() {
        let (spares, memory) = (Arc::<Spares<Arc<()>>>::default(), Arc::new(()));
        let borrow = |size| spares.lend(spares.take_or(size, || Ok(memory.clone())).unwrap(), size);
        let allocated = || Arc::strong_count(&memory) - 1;
        for size in [100, 200, 100, 200] {
            borrow(size);
        }
        assert_eq!(allocated(), 2);

        drop([(); 10].map(|()| borrow(MAX_BYTES / 4)));
        assert_eq!(allocated(), 4);

        let last_frame = borrow(100);
        drop(spares);
        assert_eq!(allocated(), 1);
        drop(last_frame);
        assert_eq!(allocated(), 0);
    }
}
