//! OpenCL's events, as fences.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cl3::command_queue::flush;
use opencl3::error_codes::ClError;
use opencl3::event::{CL_COMPLETE, Event as ClEvent};

use super::context::Context;
use super::status::{cl, error};
use crate::device::{self, ContextHandle, EventHandle, Fence};
use crate::error::{Error, Result};

/// # Safety
///
/// `handle` must be a live event.
pub unsafe fn borrow(context: Arc<Context>, handle: EventHandle) -> Result<Fence> {
    // SAFETY: the caller vouches for the handle. The wrapper releases this reference.
    cl("clRetainEvent", || unsafe {
        cl3::event::retain_event(handle.as_ptr())
    })?;
    let event = ClEvent::new(handle.as_ptr());
    if cl("clGetEventInfo", || event.context())? != context.raw().get() {
        return Err(Error::Settings(
            "the event belongs to another context".into(),
        ));
    }
    // We poll, and a command that was never submitted would never end. User events have no queue.
    let queue = cl("clGetEventInfo", || event.command_queue())?;
    if !queue.is_null() {
        cl("clFlush", || flush(queue))?;
    }
    Ok(Fence::new(Event { event, context }))
}

pub struct Event {
    pub event: ClEvent,
    pub context: Arc<Context>,
}

const WORK: &str = "enqueued OpenCL work";

impl device::Event for Event {
    fn handle(&self) -> EventHandle {
        EventHandle::from_ptr(self.event.get())
    }

    fn context(&self) -> ContextHandle {
        ContextHandle::from_ptr(self.context.raw().get())
    }

    fn poll(&self) -> Option<Result<()>> {
        match self.event.command_execution_status().map(|status| status.0) {
            Ok(CL_COMPLETE) => Some(Ok(())),
            Ok(running) if running > 0 => None,
            Ok(status) | Err(ClError(status)) => Some(Err(error(WORK, ClError(status)))),
        }
    }

    /// By the specification, a poll is no synchronisation point.
    fn show_to_host(&self) -> Result<()> {
        self.event.wait().map_err(|status| error(WORK, status))
    }

    /// NVIDIA's `clWaitForEvents` spins for as long as it waits. So on a GPU this polls: eagerly
    /// for about one kernel's time, then with sleeps that grow with the wait.
    fn wait(&self) -> Result<()> {
        const EAGER: Duration = Duration::from_micros(100);
        const LONGEST_SLEEP: Duration = Duration::from_millis(5);
        if self.context.is_cpu() {
            // The poll below tells how the work ended.
            let _ = self.event.wait();
        }
        let start = Instant::now();
        loop {
            if let Some(outcome) = self.poll() {
                return outcome;
            }
            match start.elapsed() {
                waited if waited < EAGER => std::thread::yield_now(),
                waited => std::thread::sleep((waited / 16).min(LONGEST_SLEEP)),
            }
        }
    }
}
