//! Pairs access units with the frames that wait for them, and gives them decoding times.

use std::collections::{HashMap, VecDeque};

use gst::ClockTime;

use super::coder::Coded;

/// A frame that waits for its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The base class's number for the frame.
    pub number: u32,
    pub pts: ClockTime,
    pub duration: ClockTime,
}

/// An access unit with its times.
pub struct Stamped {
    pub slot: Slot,
    pub dts: ClockTime,
    pub coded: Coded,
}

pub struct Timeline {
    slots: HashMap<u32, Slot>,
    decode_times: VecDeque<ClockTime>,
    /// The frames by which decoding runs ahead of display, until the first frame uses it up.
    reordering: u64,
}

impl Timeline {
    pub fn new(reordering: u64) -> Self {
        Self {
            slots: HashMap::new(),
            decode_times: VecDeque::new(),
            reordering,
        }
    }

    pub fn add(&mut self, slot: Slot) {
        let lead = (1..=std::mem::take(&mut self.reordering)).rev();
        self.decode_times
            .extend(lead.map(|frames| slot.pts.saturating_sub(slot.duration * frames)));
        self.decode_times.push_back(slot.pts);
        self.slots.insert(slot.number, slot);
    }

    pub fn stamp(&mut self, coded: Coded) -> Stamped {
        let slot = self.slots.remove(&coded.number);
        let times = slot.zip(self.decode_times.pop_front());
        let (slot, dts) = times.expect("each access unit is for a frame that was added");
        Stamped { slot, dts, coded }
    }
}
