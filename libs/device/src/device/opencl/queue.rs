//! OpenCL's command queues.

use std::ptr;
use std::sync::Arc;

use cl3::command_queue as raw;
use opencl3::error_codes::DLOPEN_RUNTIME_LOAD_FAILED;
use opencl3::event::Event as ClEvent;
use opencl3::kernel::Kernel;
use opencl3::types::{CL_NON_BLOCKING, cl_command_queue, cl_event, cl_int};

use super::context::Context;
use super::event::Event;
use super::imports::Handover;
use super::objects::OwnedQueue;
use super::status::cl;
use crate::device::{Address, Buffer, Extent, Fence, Queue, QueueHandle, Rows};
use crate::error::{Error, Result};

pub struct CommandQueue {
    queue: OwnedQueue,
    context: Arc<Context>,
    /// An application's queue may run out of order, and holds commands that we have not seen.
    borrowed: bool,
    /// What the next command waits for.
    awaited: Vec<Fence>,
    /// The last command since the last fence, whose event becomes the next fence.
    last: Option<ClEvent>,
}

impl CommandQueue {
    pub(super) fn new(context: Arc<Context>) -> Result<Self> {
        Ok(Self::wrap(OwnedQueue::new(context.raw())?, context, false))
    }

    /// # Safety
    ///
    /// `handle` must be a live queue of `context`.
    pub(super) unsafe fn borrow(context: Arc<Context>, handle: QueueHandle) -> Result<Self> {
        // SAFETY: the caller vouches for the handle.
        let queue = unsafe { OwnedQueue::retain(handle) }?;
        Ok(Self::wrap(queue, context, true))
    }

    fn wrap(queue: OwnedQueue, context: Arc<Context>, borrowed: bool) -> Self {
        Self {
            queue,
            context,
            borrowed,
            awaited: Vec::new(),
            last: None,
        }
    }

    /// Enqueues a kernel whose arguments are set. One that `is_last` before a fence supplies that
    /// fence's event. The others go without, as an event costs about as much as a launch.
    ///
    /// # Safety
    ///
    /// The kernel must stay within its buffers.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        (global, local): ([usize; 3], [usize; 3]),
        is_last: bool,
    ) -> Result<()> {
        let wants_event = is_last || self.borrowed;
        self.enqueue("clEnqueueNDRangeKernel", |queue, count, events| {
            let mut event = ptr::null_mut();
            let slot = if wants_event {
                &raw mut event
            } else {
                ptr::null_mut()
            };
            let (kernel, origin) = (kernel.get(), ptr::null());
            let (global, local) = (global.as_ptr(), local.as_ptr());
            // `cl3`'s own wrapper always asks for an event.
            let status = cl3::load_library().as_ref().ok().and_then(|loader| {
                loader.clEnqueueNDRangeKernel(
                    queue, kernel, 3, origin, global, local, count, events, slot,
                )
            });
            match status.unwrap_or(DLOPEN_RUNTIME_LOAD_FAILED) {
                0 => Ok(event),
                status => Err(status),
            }
        })
    }

    /// Enqueues any command, given the queue and the wait list that it must use.
    pub fn enqueue(
        &mut self,
        call: &'static str,
        command: impl FnOnce(cl_command_queue, u32, *const cl_event) -> Result<cl_event, cl_int>,
    ) -> Result<()> {
        let awaited = std::mem::take(&mut self.awaited);
        let events = awaited.iter().filter_map(Fence::native::<Event>);
        let mut events: Vec<_> = events.map(|event| event.event.get()).collect();
        events.extend(self.last.iter().filter(|_| self.borrowed).map(ClEvent::get));
        let list = events.first().map_or(ptr::null(), |_| events.as_ptr());
        let event = cl(call, || {
            command(self.queue.raw(), events.len() as u32, list)
        })?;
        self.last = (!event.is_null()).then(|| ClEvent::new(event));
        Ok(())
    }

    fn hand_over(&mut self, call: &'static str, function: Handover, buffer: &Buffer) -> Result<()> {
        self.enqueue(call, |queue, count, events| {
            let (mem, mut event) = (buffer.handle.as_ptr(), ptr::null_mut());
            // SAFETY: the buffer was imported into this context, and `event` is writable.
            match unsafe { function(queue, 1, &mem, count, events, &mut event) } {
                0 => Ok(event),
                status => Err(status),
            }
        })
    }

    fn barrier(&mut self) -> Result<()> {
        // SAFETY: the wait list is the queue's own.
        self.enqueue(
            "clEnqueueBarrierWithWaitList",
            |queue, count, events| unsafe {
                raw::enqueue_barrier_with_wait_list(queue, count, events)
            },
        )
    }
}

impl Queue for CommandQueue {
    fn wait_for(&mut self, fence: &Fence) -> Result<()> {
        match fence.native::<Event>() {
            Some(event) if event.context.raw().get() == self.context.raw().get() => {
                self.awaited.push(fence.clone());
                // The next command on an application's queue may not be ours.
                if self.borrowed {
                    self.barrier()
                } else {
                    Ok(())
                }
            }
            _ => fence.wait(),
        }
    }

    fn acquire(&mut self, buffer: &Buffer) -> Result<()> {
        match self.context.imports.handover.filter(|_| buffer.external) {
            Some((acquire, _)) => {
                self.hand_over("clEnqueueAcquireExternalMemObjectsKHR", acquire, buffer)
            }
            None => Ok(()),
        }
    }

    fn release(&mut self, buffer: &Buffer) -> Result<()> {
        match self.context.imports.handover.filter(|_| buffer.external) {
            Some((_, release)) => {
                self.hand_over("clEnqueueReleaseExternalMemObjectsKHR", release, buffer)
            }
            None => Ok(()),
        }
    }

    unsafe fn copy(&mut self, from: Rows, to: Rows, extent: Extent) -> Result<()> {
        use Address::{Device, Host};
        let (size, wait) = (extent.row_bytes, CL_NON_BLOCKING);
        let origin = |rows: Rows| [rows.offset % rows.stride, rows.offset / rows.stride, 0];
        let (from_origin, to_origin, zero) = (origin(from), origin(to), [0; 3]);
        let region = [extent.row_bytes, extent.rows, 1];
        let (from_origin, to_origin) = (from_origin.as_ptr(), to_origin.as_ptr());
        let (zero, region) = (zero.as_ptr(), region.as_ptr());

        // SAFETY: the caller vouches for both sides, and the arrays outlive the call.
        self.enqueue("an OpenCL copy", |queue, count, events| unsafe {
            match (from.base, to.base, extent.rows) {
                (Host(source), Device(mem), 1) => {
                    let source = source.add(from.offset).cast();
                    raw::enqueue_write_buffer(
                        queue,
                        mem.as_ptr(),
                        wait,
                        to.offset,
                        size,
                        source,
                        count,
                        events,
                    )
                }
                (Device(mem), Host(target), 1) => {
                    let target = target.add(to.offset).cast();
                    raw::enqueue_read_buffer(
                        queue,
                        mem.as_ptr(),
                        wait,
                        from.offset,
                        size,
                        target,
                        count,
                        events,
                    )
                }
                (Device(source), Device(target), 1) => raw::enqueue_copy_buffer(
                    queue,
                    source.as_ptr(),
                    target.as_ptr(),
                    from.offset,
                    to.offset,
                    size,
                    count,
                    events,
                ),
                (Host(source), Device(mem), _) => raw::enqueue_write_buffer_rect(
                    queue,
                    mem.as_ptr(),
                    wait,
                    to_origin,
                    zero,
                    region,
                    to.stride,
                    0,
                    from.stride,
                    0,
                    source.add(from.offset).cast(),
                    count,
                    events,
                ),
                (Device(mem), Host(target), _) => raw::enqueue_read_buffer_rect(
                    queue,
                    mem.as_ptr(),
                    wait,
                    from_origin,
                    zero,
                    region,
                    from.stride,
                    0,
                    to.stride,
                    0,
                    target.add(to.offset).cast(),
                    count,
                    events,
                ),
                (Device(source), Device(target), _) => raw::enqueue_copy_buffer_rect(
                    queue,
                    source.as_ptr(),
                    target.as_ptr(),
                    from_origin,
                    to_origin,
                    region,
                    from.stride,
                    0,
                    to.stride,
                    0,
                    count,
                    events,
                ),
                (Host(_), Host(_), _) => Err(opencl3::error_codes::CL_INVALID_MEM_OBJECT),
            }
        })
    }

    fn signal(&mut self) -> Result<Fence> {
        if self.last.is_none() || !self.awaited.is_empty() {
            self.barrier()?;
        }
        cl("clFlush", || raw::flush(self.queue.raw()))?;
        let event = self.last.take();
        let fence = Fence::new(Event {
            event: event.ok_or_else(|| Error::driver("clFlush", "nothing was enqueued"))?,
            context: self.context.clone(),
        });
        // Our commands stay in order across fences too, even if the queue would reorder them.
        self.awaited.extend(self.borrowed.then(|| fence.clone()));
        Ok(fence)
    }

    fn drain(&mut self) {
        let _ = raw::finish(self.queue.raw());
        self.awaited.clear();
        self.last = None;
    }
}
