//! Makes a loop such as `for i in range(n): video[i]` decode the file once.
//!
//! By itself, each request starts at a keyframe. When requests follow a pattern, a task goes on with
//! the pattern, and serves them for as long as they do.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::batch::Batch;
use crate::index::Index;
use crate::task::Task;

/// Each holds a decoder, so this bounds them however many videos are open.
const MAX_TASKS: usize = 4;
/// Planning takes time for each frame, so a task ends after this many.
const MAX_FRAMES: usize = 4096;

static WAITING: Mutex<VecDeque<(Weak<Index>, ReadAhead)>> = Mutex::new(VecDeque::new());

pub struct ReadAhead {
    pub task: Task<Batch>,
    /// Those that the task has yet to give.
    pub frames: VecDeque<usize>,
    pub batch_size: usize,
}

/// The last request of a video, and how far it was from the one before.
#[derive(Default)]
pub struct Pattern {
    last: Vec<usize>,
    shift: Option<usize>,
}

impl Pattern {
    /// Takes in a request. Gives its frames, followed by those of the requests that seem likely.
    pub fn follow(&mut self, frames: &[usize], length: usize) -> Vec<usize> {
        let (earlier, mut likely) = (
            std::mem::replace(&mut self.last, frames.to_vec()),
            frames.to_vec(),
        );
        let earlier_shift = std::mem::replace(&mut self.shift, shift(&earlier, frames));
        let Some(step) = self.shift.filter(|_| self.shift == earlier_shift) else {
            return likely;
        };
        let last = frames.iter().max().copied().unwrap_or(0);
        for by in (step..length - last)
            .step_by(step)
            .take(MAX_FRAMES / frames.len())
        {
            likely.extend(frames.iter().map(|frame| frame + by));
        }
        likely
    }
}

/// How far `frames` lie after `earlier`, if they have its shape and come wholly after it.
fn shift(earlier: &[usize], frames: &[usize]) -> Option<usize> {
    let shift = frames.first()?.checked_sub(*earlier.first()?)?;
    let is_alike = earlier
        .iter()
        .map(|frame| frame + shift)
        .eq(frames.iter().copied());
    (is_alike && frames.iter().min() > earlier.iter().max()).then_some(shift)
}

/// Takes a video's task out of the list.
pub fn take(index: &Arc<Index>) -> Option<ReadAhead> {
    let mut waiting = WAITING.lock();
    let position = waiting
        .iter()
        .position(|(own, _)| own.as_ptr() == Arc::as_ptr(index))?;
    waiting.remove(position).map(|(_, read_ahead)| read_ahead)
}

impl ReadAhead {
    pub fn gives_next(&self, frames: &[usize]) -> bool {
        self.frames.iter().take(self.batch_size).eq(frames)
    }

    /// Follows a batch that the task has given.
    pub fn keep_for(mut self, index: &Arc<Index>) {
        self.frames.drain(..self.batch_size);
        if self.frames.is_empty() {
            return;
        }
        let mut waiting = WAITING.lock();
        waiting.push_front((Arc::downgrade(index), self));
        let _stopped_outside_the_lock = (waiting.len() > MAX_TASKS).then(|| waiting.pop_back());
        drop(waiting);
    }
}

pub fn stop_all() {
    let waiting = std::mem::take(&mut *WAITING.lock());
    drop(waiting);
}
