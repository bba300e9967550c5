//! Keeps a live stream's source reading while its decoder is behind.
//!
//! A source that waits loses packets at random, which spoils pictures, and what it has not lost stays
//! late. So the packets go into a queue, and the ends of whole groups of pictures are left out.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use gst::BufferFlags;
use gst::prelude::*;

/// The decoder is behind once a packet has waited this long.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// The queue's only limit, which no camera reaches in that time.
const QUEUE_BYTES: u32 = 256 << 20;

pub enum Fate {
    Queued,
    /// The decoder is behind.
    Late,
    /// It depends on a packet that was late.
    Orphaned,
}

#[derive(Default)]
pub struct Backlog {
    /// When each packet in the queue came.
    arrivals: VecDeque<Instant>,
    needs_keyframe: bool,
}

impl Backlog {
    pub fn of(queue: &gst::Element) -> Self {
        queue.set_property("max-size-buffers", 0_u32);
        queue.set_property("max-size-time", 0_u64);
        queue.set_property("max-size-bytes", QUEUE_BYTES);
        Self::default()
    }

    /// Decides on a packet that is about to enter `queue`.
    pub fn admit(&mut self, queue: &gst::Element, packet: &mut gst::Buffer) -> Fate {
        let waiting = queue.property::<u32>("current-level-buffers") as usize;
        (self.arrivals).drain(..self.arrivals.len().saturating_sub(waiting));
        if (self.arrivals.front()).is_some_and(|oldest| oldest.elapsed() > LONGEST_WAIT) {
            self.needs_keyframe = true;
            return Fate::Late;
        }
        if self.needs_keyframe {
            if packet.flags().contains(BufferFlags::DELTA_UNIT) {
                return Fate::Orphaned;
            }
            packet.make_mut().set_flags(BufferFlags::DISCONT);
        }
        self.needs_keyframe = false;
        self.arrivals.push_back(Instant::now());
        Fate::Queued
    }
}
