//! Live streams, batched together as their frames come.

mod stream;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TrySendError};
use gst::prelude::*;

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
    /// The frames that the consumer was too slow for.
    pub dropped: Arc<AtomicU64>,
}

impl Watch {
    pub fn start(settings: Settings) -> Result<Self> {
        let room = (QUEUED_FRAMES * settings.uris.len()).div_ceil(settings.batch_size);
        let (sender, batches) = crossbeam_channel::bounded(room.max(2));
        let (notify, notices) = crossbeam_channel::unbounded();
        let dropped = Arc::<AtomicU64>::default();

        let (oldest, counted) = (batches.clone(), dropped.clone());
        // A live stream cannot wait, and its consumer wants the latest frames.
        let consume = move |mut batch: Batch| {
            let seconds = |slot: &gst_hw_meta::batch::Slot| {
                slot.stream_time.get().map(|time| time.seconds_f64())
            };
            batch.times = batch
                .slots
                .iter()
                .map(|slot| seconds(slot).unwrap_or(f64::NAN))
                .collect();
            while let Err(TrySendError::Full(unsent)) = sender.try_send(batch) {
                let frames = oldest.try_recv().map_or(0, |old| old.slots.len());
                counted.fetch_add(frames as u64, Relaxed);
                batch = unsent;
            }
            Ok(())
        };
        let task = Task::start(move |outbox| {
            let batcher = Batcher::new(&settings.device)?;
            batcher.set_consumer(consume);
            run(&settings, &batcher, &notify, &outbox.stop)
        })?;
        Ok(Self {
            task,
            batches,
            notices,
            dropped,
        })
    }
}

fn run(settings: &Settings, batcher: &Batcher, notify: &Sender<Notice>, stop: &Stop) -> Result<()> {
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
