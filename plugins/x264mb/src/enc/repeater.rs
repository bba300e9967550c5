//! Stands in for a live source that goes silent.
//!
//! A thread chains empty gap buffers into the sink pad, under that pad's stream lock, so the base
//! class orders them with the source's own data and matches them with requests for keyframes.

use std::sync::Arc;
use std::thread::JoinHandle;

use gst::ClockTime;
use gst::prelude::*;
use parking_lot::{Condvar, Mutex};

use crate::CAT;

/// The least distance between timestamps that muxers and RTP clocks still tell apart.
const MIN_SPACING: ClockTime = ClockTime::MSECOND;

/// The shortest pause that counts as silence. Under load a source may be late by less, and an RTP
/// receiver does not yet take a pause this long for a lost packet.
const PATIENCE: ClockTime = ClockTime::from_mseconds(100);

/// A buffer that stands for the previous picture.
pub fn repeat_buffer(pts: ClockTime, duration: Option<ClockTime>) -> gst::Buffer {
    let mut buffer = gst::Buffer::new();
    let fields = buffer.make_mut();
    fields.set_flags(gst::BufferFlags::GAP);
    fields.set_pts(pts);
    fields.set_duration(duration);
    buffer
}

#[derive(Default)]
struct Watch {
    /// The timestamp of the source's last frame, and the running time when it came.
    last_frame: Option<(ClockTime, ClockTime)>,
    /// The newest timestamp given out, while it is ahead of the source's own.
    ahead: Option<ClockTime>,
    /// The running time of the next repeat, and the time between repeats.
    schedule: Option<(ClockTime, ClockTime)>,
    /// The thread has sent a repeat since the source's last frame.
    is_repeating: bool,
    /// The buffer on its way into the pad is a repeat of ours.
    is_sending: bool,
    is_playing: bool,
    is_stopping: bool,
    alarm: Option<gst::SingleShotClockId>,
}

#[derive(Default)]
struct Shared {
    watch: Mutex<Watch>,
    changed: Condvar,
}

#[derive(Default)]
pub struct Repeater {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Repeater {
    /// Notes a buffer that arrives at running time `now`, and returns the timestamp to give it.
    ///
    /// That is later than `pts` only if a repeat overtook the buffer on its way.
    pub fn admit(&self, pts: ClockTime, now: Option<ClockTime>) -> ClockTime {
        let mut watch = self.shared.watch.lock();
        let is_ours = std::mem::take(&mut watch.is_sending);
        if !is_ours {
            // The repeats ran on from a timestamp that the source has now taken back.
            if watch.last_frame.is_some_and(|(last, _)| pts < last) {
                watch.ahead = None;
            }
            watch.last_frame = now.map(|now| (pts, now));
            watch.is_repeating = false;
        }
        let admitted = watch
            .ahead
            .map_or(pts, |ahead| pts.max(ahead.saturating_add(MIN_SPACING)));
        watch.ahead = (is_ours || admitted > pts).then_some(admitted);
        admitted
    }

    /// Repeats the picture every `interval` if no frame follows the one finished at `now`.
    pub fn expect_frame(&self, pad: &gst::Pad, now: ClockTime, interval: ClockTime) {
        let interval = interval.max(MIN_SPACING);
        let mut watch = self.shared.watch.lock();
        if watch.is_repeating {
            return;
        }
        let due = now + PATIENCE.max(2 * interval);
        // A thread that already waits finds the later time when it wakes.
        if watch.schedule.replace((due, interval)).is_none() {
            self.shared.changed.notify_one();
        }
        drop(watch);
        self.thread.lock().get_or_insert_with(|| {
            let (shared, pad) = (self.shared.clone(), pad.clone());
            std::thread::spawn(move || shared.run(&pad))
        });
    }

    /// Brings the next repeat forward, to when the source has been silent for the shortest time.
    pub fn hurry(&self) {
        self.shared.change(|watch| {
            if let (Some((due, _)), Some((_, arrival))) = (&mut watch.schedule, watch.last_frame) {
                *due = ClockTime::min(*due, arrival + PATIENCE);
            }
        });
    }

    /// Stops repeating until the next frame, whose timestamp may start afresh.
    pub fn forget(&self) {
        self.shared
            .change(|watch| (watch.last_frame, watch.ahead, watch.schedule) = (None, None, None));
    }

    pub fn set_playing(&self, is_playing: bool) {
        self.shared.change(|watch| watch.is_playing = is_playing);
    }

    /// Ends the thread. The pads must be inactive, so that it is not blocked downstream.
    pub fn stop(&self) {
        self.shared.change(|watch| watch.is_stopping = true);
        if let Some(thread) = self.thread.lock().take()
            && thread.join().is_err()
        {
            gst::error!(CAT, "The thread that repeats frames panicked");
        }
        *self.shared.watch.lock() = Watch::default();
    }
}

impl Shared {
    fn change(&self, change: impl FnOnce(&mut Watch)) {
        let mut watch = self.watch.lock();
        change(&mut watch);
        if let Some(alarm) = watch.alarm.take() {
            alarm.unschedule();
        }
        self.changed.notify_one();
    }

    fn run(&self, pad: &gst::Pad) {
        let Some(element) = pad.parent_element() else {
            return;
        };
        while self.sleep(&element) {
            // No frame or serialised event can come between the decision and the repeat.
            let _stream = pad.stream_lock();
            let Some((buffer, is_first)) = self.due_repeat(&element) else {
                continue;
            };
            self.watch.lock().is_sending = true;
            // The source learns of a failure downstream from its own next buffer.
            if (is_first && !is_live(pad)) || pad.chain(buffer).is_err() {
                let mut watch = self.watch.lock();
                (watch.schedule, watch.is_sending) = (None, false);
            }
        }
    }

    /// Waits until a repeat may be due. Returns false when it is time to stop.
    fn sleep(&self, element: &gst::Element) -> bool {
        let mut watch = self.watch.lock();
        let alarm = loop {
            if watch.is_stopping {
                return false;
            }
            match (watch.schedule, element.clock(), element.base_time()) {
                (Some((due, _)), Some(clock), Some(base_time)) if watch.is_playing => {
                    break clock.new_single_shot_id(base_time + due);
                }
                _ => self.changed.wait(&mut watch),
            }
        };
        watch.alarm = Some(alarm.clone());
        drop(watch);
        // Whether it rang or was cancelled, the caller looks at the schedule again.
        let _ = alarm.wait();
        true
    }

    /// The repeat to send now, if any, and whether it is the first since the source's last frame.
    fn due_repeat(&self, element: &gst::Element) -> Option<(gst::Buffer, bool)> {
        let now = element.current_running_time();
        let mut watch = self.watch.lock();
        let (due, interval) = watch.schedule.filter(|_| watch.is_playing)?;
        let (Some(now), Some((pts, arrival))) = (now, watch.last_frame) else {
            watch.schedule = None;
            return None;
        };
        if now < due {
            return None;
        }
        let next = Some(due + interval)
            .filter(|&next| next > now)
            .unwrap_or(now + interval);
        watch.schedule = Some((next, interval));
        // Going by the source's last timestamp keeps whatever latency it has.
        let pts = pts.saturating_add(now.saturating_sub(arrival));
        let is_first = !std::mem::replace(&mut watch.is_repeating, true);
        Some((repeat_buffer(pts, Some(interval)), is_first))
    }
}

fn is_live(pad: &gst::Pad) -> bool {
    let mut query = gst::query::Latency::new();
    pad.peer_query(&mut query) && query.result().0
}
