//! Live streams, batched together as their frames come.

mod backlog;
mod stream;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, SendTimeoutError, Sender};
use gst::prelude::*;
use gst_hw_meta::batch::Slot;

use self::stream::Stream;
pub use self::stream::uri_for;
use crate::batch::Batch;
use crate::batcher::Batcher;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::task::{self, POLL, Stop, Task};

/// Batches wait for the consumer until they have about this many frames of each stream.
const QUEUED_FRAMES: usize = 8;
/// No batch is dropped sooner, as frames come in bursts after a stall.
const SHORTEST_STAY: Duration = Duration::from_millis(50);

pub struct Settings {
    pub uris: Vec<String>,
    pub batch_size: usize,
    pub timeout: Duration,
    pub reconnect_after: Duration,
    pub options: Options,
    pub device: Arc<Device>,
}

/// What happened to one stream.
pub enum Notice {
    /// It will be tried again.
    Lost(Error),
    /// It is over.
    Failed(Error),
}

pub struct Watch {
    /// Its only result is the error that ends all streams.
    pub task: Task<()>,
    /// It closes after the last batch.
    pub batches: Receiver<Batch>,
    pub notices: Receiver<Notice>,
    /// The frames that the decoders or the consumer were too slow for.
    pub dropped: Arc<AtomicU64>,
}

impl Watch {
    pub fn start(settings: Settings) -> Result<Self> {
        let room = (QUEUED_FRAMES * settings.uris.len()).div_ceil(settings.batch_size);
        let (sender, batches) = crossbeam_channel::bounded(room.max(2));
        let (notify, notices) = crossbeam_channel::unbounded();
        let dropped = Arc::<AtomicU64>::default();
        let consume = queue(sender, batches.clone(), dropped.clone());
        let counted = dropped.clone();
        let task = Task::start(move |outbox| {
            let batcher = Batcher::new(&settings.device)?;
            batcher.set_consumer(consume);
            run(&settings, &batcher, &notify, &counted, &outbox.stop)
        })?;
        Ok(Self {
            task,
            batches,
            notices,
            dropped,
        })
    }
}

/// A live stream cannot wait, and its consumer wants the latest frames, so the `oldest` make way.
fn queue(
    sender: Sender<Batch>,
    oldest: Receiver<Batch>,
    dropped: Arc<AtomicU64>,
) -> impl FnMut(Batch) -> Result<()> {
    let mut sent_at = VecDeque::from(vec![Instant::now(); sender.capacity().unwrap_or(1)]);
    move |mut batch| {
        let seconds = |slot: &Slot| {
            slot.stream_time
                .get()
                .map_or(f64::NAN, |time| time.seconds_f64())
        };
        batch.times = batch.slots.iter().map(seconds).collect();
        let deadline = sent_at.pop_front().expect("one is added for each") + SHORTEST_STAY;
        while let Err(SendTimeoutError::Timeout(unsent)) = sender.send_deadline(batch, deadline) {
            let frames = oldest.try_recv().map_or(0, |old| old.slots.len());
            dropped.fetch_add(frames as u64, Relaxed);
            batch = unsent;
        }
        sent_at.push_back(Instant::now());
        Ok(())
    }
}

fn run(
    settings: &Settings,
    batcher: &Batcher,
    notify: &Sender<Notice>,
    dropped: &Arc<AtomicU64>,
    stop: &Stop,
) -> Result<()> {
    settings
        .options
        .apply(&batcher.cltensor, settings.batch_size);
    let timeout = u64::try_from(settings.timeout.as_nanos()).unwrap_or(u64::MAX);
    batcher.cltensor.set_property("timeout", timeout);
    let inputs = settings.uris.iter().map(|_| batcher.new_input());
    let inputs = inputs.collect::<Result<Vec<_>>>()?;

    let streams_stop = Stop::default();
    std::thread::scope(|scope| {
        let start = |(uri, input)| {
            let stream = Stream {
                uri,
                input,
                settings,
                stop: &streams_stop,
                dropped,
            };
            let thread = std::thread::Builder::new().name("gsthw-stream".into());
            thread
                .spawn_scoped(scope, move || stream.run(notify))
                .map_err(task::no_thread)
        };
        let threads = settings
            .uris
            .iter()
            .map(String::as_str)
            .zip(&inputs)
            .map(start);
        let outcome = threads.collect::<Result<Vec<_>>>().and_then(|threads| {
            while !threads.iter().all(|thread| thread.is_finished()) {
                std::thread::sleep(POLL);
                stop.check()?;
                // A stream's own fault also reaches its pipeline, which reports it.
                if let Err(error @ Error::System(_)) = batcher.pipeline.failure.take() {
                    return Err(error);
                }
            }
            batcher.wait_for_end(stop)
        });
        streams_stop.set();
        outcome
    })
}
