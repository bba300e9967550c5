//! Work on another thread, whose results Python can wait for and walk away from.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, SendTimeoutError, Sender};
use parking_lot::{Mutex, RwLock};

use crate::error::{Error, Result};

/// How often a wait looks whether it should end.
pub const POLL: Duration = Duration::from_millis(50);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// Each task holds it for reading while it works.
static AT_WORK: RwLock<()> = RwLock::new(());

/// Stops every task for good, and waits for them. A driver may crash if it is in use at exit.
pub fn stop_all() {
    IS_EXITING.store(true, SeqCst);
    drop(AT_WORK.try_write_for(Duration::from_secs(30)));
}

/// Tells a task that its results are no longer wanted.
#[derive(Clone, Default)]
pub struct Stop {
    is_set: Arc<AtomicBool>,
    is_interrupted: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl Stop {
    pub fn set(&self) {
        self.is_set.store(true, SeqCst);
    }

    pub fn check(&self) -> Result<()> {
        if self.is_interrupted.as_ref().is_some_and(|ask| ask()) {
            self.set();
        }
        match self.is_set.load(SeqCst) || IS_EXITING.load(SeqCst) {
            true => Err(Error::Stopped),
            false => Ok(()),
        }
    }
}

/// Does `work` on this thread, which saves short work the time that another takes to wake.
pub fn run_here<T>(
    is_interrupted: impl Fn() -> bool + Send + Sync + 'static,
    work: impl FnOnce(&Stop) -> Result<T>,
) -> Result<T> {
    let last_asked = Mutex::new(Instant::now());
    let ask = move || {
        let mut last_asked = last_asked.lock();
        let is_due = last_asked.elapsed() >= POLL;
        if is_due {
            *last_asked = Instant::now();
        }
        is_due && is_interrupted()
    };
    let stop = Stop {
        is_interrupted: Some(Arc::new(ask)),
        ..Stop::default()
    };
    let _at_work = AT_WORK.read_recursive();
    stop.check().and_then(|()| work(&stop))
}

/// The waiting end of a task. Dropping it stops the work.
pub struct Task<T> {
    /// It closes when the work has ended. An error is the last result.
    pub results: Receiver<Result<T>>,
    pub stop: Stop,
}

/// The working end.
pub struct Outbox<T> {
    results: Sender<Result<T>>,
    pub stop: Stop,
}

pub type Work = Box<dyn FnOnce() + Send>;

impl<T: Send + 'static> Task<T> {
    /// A task whose work someone else is to run.
    pub fn new(work: impl FnOnce(&Arc<Outbox<T>>) -> Result<()> + Send + 'static) -> (Self, Work) {
        let ((sender, results), stop) = (crossbeam_channel::bounded(1), Stop::default());
        let outbox = Arc::new(Outbox {
            results: sender,
            stop: stop.clone(),
        });
        let work = move || {
            let _at_work = AT_WORK.read_recursive();
            let work =
                std::panic::AssertUnwindSafe(|| outbox.stop.check().and_then(|()| work(&outbox)));
            let panicked = |_| Err(Error::System("a thread of gsthw panicked".into()));
            if let Err(error) = std::panic::catch_unwind(work).unwrap_or_else(panicked) {
                let _ = outbox.deliver(Err(error));
            }
        };
        (Self { results, stop }, Box::new(work))
    }

    pub fn start(
        work: impl FnOnce(&Arc<Outbox<T>>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (task, work) = Self::new(work);
        spawn(work).map(|()| task)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.stop.set();
    }
}

impl<T> Outbox<T> {
    /// Waits for room.
    pub fn send(&self, result: T) -> Result<()> {
        self.deliver(Ok(result))
    }

    fn deliver(&self, mut result: Result<T>) -> Result<()> {
        loop {
            self.stop.check()?;
            result = match self.results.send_timeout(result, POLL) {
                Ok(()) => return Ok(()),
                Err(SendTimeoutError::Timeout(unsent)) => unsent,
                Err(SendTimeoutError::Disconnected(_)) => return Err(Error::Stopped),
            }
        }
    }
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("gsthw".into());
    thread.spawn(work).map(drop).map_err(no_thread)
}

pub fn no_thread(cause: std::io::Error) -> Error {
    Error::System(format!("a thread cannot be started: {cause}"))
}
