//! The completion of enqueued work.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::{ContextHandle, EventHandle};
use crate::error::{Error, Result, fault_point};

/// A back end's event.
pub trait Event: Any + Send + Sync {
    fn handle(&self) -> EventHandle;

    fn context(&self) -> ContextHandle;

    /// The outcome of the work, or `None` while it runs.
    fn poll(&self) -> Option<Result<()>>;

    /// Blocks until the work has ended, without keeping a core busy.
    fn wait(&self) -> Result<()>;

    /// Lets the CPU see what the work, which has ended, wrote.
    fn show_to_host(&self) -> Result<()> {
        Ok(())
    }
}

/// Passes when some work has finished. If that work failed, every wait returns its error.
#[derive(Clone)]
pub struct Fence(Arc<Inner>);

enum Inner {
    Enqueued {
        event: Box<dyn Event>,
        outcome: OnceLock<Result<()>>,
    },
    Poisoned(Error),
}

impl Fence {
    pub fn new(event: impl Event) -> Self {
        Self(Arc::new(Inner::Enqueued {
            event: Box::new(event),
            outcome: OnceLock::new(),
        }))
    }

    /// The fence of work that could not be enqueued.
    pub fn poisoned(error: Error) -> Self {
        Self(Arc::new(Inner::Poisoned(error)))
    }

    /// The outcome of the work, or `None` while it runs.
    pub fn poll(&self) -> Option<Result<()>> {
        self.settle(|event| event.poll())
    }

    pub fn wait(&self) -> Result<()> {
        self.settle(|event| Some(event.wait())).unwrap_or(Ok(()))
    }

    /// Waits until the CPU may read what the work wrote. It costs a driver call each time.
    pub fn wait_for_bytes(&self) -> Result<()> {
        self.wait()?;
        self.event().map_or(Ok(()), Event::show_to_host)
    }

    pub fn has_ended(&self) -> bool {
        self.poll().is_some()
    }

    /// The event, if it is of this back end.
    pub fn native<E: Event>(&self) -> Option<&E> {
        (self.event()? as &dyn Any).downcast_ref()
    }

    pub fn event(&self) -> Option<&dyn Event> {
        match &*self.0 {
            Inner::Enqueued { event, .. } => Some(&**event),
            Inner::Poisoned(_) => None,
        }
    }

    /// Asks the driver only until it has given the outcome once.
    fn settle(&self, ask: impl FnOnce(&dyn Event) -> Option<Result<()>>) -> Option<Result<()>> {
        let (event, outcome) = match &*self.0 {
            Inner::Poisoned(error) => return Some(Err(error.clone())),
            Inner::Enqueued { event, outcome } => (event, outcome),
        };
        if outcome.get().is_none() {
            let result = ask(&**event)?;
            outcome.get_or_init(|| result.and(fault_point("enqueued work")));
        }
        outcome.get().cloned()
    }
}
