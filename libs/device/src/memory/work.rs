//! Commands on a queue, tied to the blocks that they touch.

use std::any::Any;
use std::sync::Arc;

use super::{Access, Block};
use crate::device::{Buffer, Device, Fence, MemoryHandle, Queue};
use crate::error::{Error, Result};

/// The only way to a block's handle: name each block, enqueue the commands, then finish.
///
/// Naming a block orders the commands after the earlier work on it, and finishing gives it their
/// fence. Work that is dropped unfinished poisons what it was to write.
pub struct Work<'a> {
    device: &'a Arc<Device>,
    queue: &'a mut dyn Queue,
    uses: Vec<Use>,
}

struct Use {
    block: Arc<Block>,
    access: Access,
    buffer: Option<Arc<Buffer>>,
}

impl<'a> Work<'a> {
    /// `queue` must be one of `device`.
    pub fn new(device: &'a Arc<Device>, queue: &'a mut dyn Queue) -> Self {
        let uses = Vec::with_capacity(2);
        Self {
            device,
            queue,
            uses,
        }
    }

    /// The block's device pointer or `cl_mem`.
    pub fn buffer(&mut self, block: &Arc<Block>, access: Access) -> Result<MemoryHandle> {
        let unreachable = || Error::BadFrame(format!("the frame is not on {:?}", self.device));
        let buffer = block.buffer(self.device)?.ok_or_else(unreachable)?;
        self.add(block, access, Some(buffer.clone()))?;
        self.queue.acquire(&buffer)?;
        Ok(buffer.handle)
    }

    /// The address of a block in host memory.
    pub fn host(&mut self, block: &Arc<Block>, access: Access) -> Result<*mut u8> {
        self.add(block, access, None)?;
        block
            .host()
            .ok_or_else(|| Error::BadFrame("the frame is not in host memory".into()))
    }

    fn add(
        &mut self,
        block: &Arc<Block>,
        access: Access,
        buffer: Option<Arc<Buffer>>,
    ) -> Result<()> {
        self.uses.push(Use {
            block: block.clone(),
            access,
            buffer,
        });
        block.order(self.queue, access)
    }

    pub fn queue(&mut self) -> &mut dyn Queue {
        self.queue
    }

    /// The queue by its own type, for an element's decoder or kernel.
    pub fn native_queue<Q: Queue>(&mut self) -> Option<&mut Q> {
        (&mut *self.queue as &mut dyn Any).downcast_mut()
    }

    /// Submits the commands, without waiting for them.
    pub fn finish(mut self) -> Result<Fence> {
        for buffer in self.uses.iter().filter_map(|used| used.buffer.as_ref()) {
            self.queue.release(buffer)?;
        }
        let fence = self.queue.signal()?;
        for used in self.uses.drain(..) {
            used.block.record(fence.clone(), used.access);
        }
        Ok(fence)
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        if self.uses.is_empty() {
            return;
        }
        // No fence covers what was enqueued, so it must end before its memory can be freed.
        self.queue.drain();
        let poison = Fence::poisoned(Error::driver("filling the frame", "its work was abandoned"));
        for used in self.uses.iter().filter(|used| used.access == Access::Write) {
            used.block.record(poison.clone(), Access::Write);
        }
    }
}
