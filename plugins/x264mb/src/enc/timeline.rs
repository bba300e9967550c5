//! Pairs x264's output with the frames that wait for it, when some frames are left out.
//!
//! x264 can hold dozens of pictures. If those kept their own timestamps while the screen is idle,
//! each would come out many idle intervals late. But frames are left out only while all the
//! pictures inside x264 are alike, so any of them can stand for any frame. The *oldest* waiting
//! frame is therefore the one to go, and the output stays within the declared latency.

use std::collections::VecDeque;

use gst::ClockTime;

/// A frame that waits for its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The base class's number for the frame.
    pub number: u32,
    pub pts: ClockTime,
    pub duration: ClockTime,
}

/// `T` is what the caller remembers about each picture inside x264.
pub struct Timeline<T> {
    /// In input order. There is one more than there are `pictures` if the newest was not encoded.
    slots: VecDeque<Slot>,
    pictures: VecDeque<(usize, T)>,
    decode_times: VecDeque<ClockTime>,
    /// The frames by which decoding runs ahead of display, until the first frame uses it up.
    reordering: u64,
}

impl<T> Timeline<T> {
    pub fn new(reordering: u64) -> Self {
        let (slots, pictures, decode_times) = Default::default();
        Self {
            slots,
            pictures,
            decode_times,
            reordering,
        }
    }

    /// Adds a frame, and returns the one that goes without output if the last was not encoded.
    ///
    /// That waits until now so that a stream's last frame can still be encoded.
    pub fn add_frame(&mut self, slot: Slot) -> Option<Slot> {
        let left_out = self.spare_frame().and_then(|_| {
            self.decode_times.pop_front();
            self.slots.pop_front()
        });
        let lead = (1..=std::mem::take(&mut self.reordering)).rev();
        self.decode_times
            .extend(lead.map(|frames| slot.pts.saturating_sub(slot.duration * frames)));
        self.decode_times.push_back(slot.pts);
        self.slots.push_back(slot);
        left_out
    }

    /// The newest frame, if x264 has not been given a picture for it.
    pub fn spare_frame(&self) -> Option<Slot> {
        self.slots
            .back()
            .copied()
            .filter(|_| self.slots.len() > self.pictures.len())
    }

    /// The frame that is next to go out or be left out.
    pub fn oldest_frame(&self) -> Option<Slot> {
        self.slots.front().copied()
    }

    /// Records that x264 has been given a picture for the newest frame.
    pub fn add_picture(&mut self, id: usize, note: T) {
        self.pictures.push_back((id, note));
    }

    pub fn pictures(&self) -> impl Iterator<Item = &T> {
        self.pictures.iter().map(|(_, note)| note)
    }

    /// The frame, the decoding time and the note for a picture that x264 has finished.
    pub fn finish(&mut self, id: usize) -> Option<(Slot, ClockTime, T)> {
        let position = self.pictures.iter().position(|(other, _)| *other == id)?;
        let (_, note) = self.pictures.remove(position)?;
        Some((
            self.slots.remove(position)?,
            self.decode_times.pop_front()?,
            note,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slot(number: u32) -> Slot {
        Slot {
            number,
            pts: ClockTime::from_seconds(100 + u64::from(number)),
            duration: ClockTime::SECOND,
        }
    }

    #[test]
    fn a_picture_that_waited_in_x264_goes_out_as_a_recent_frame() {
        let mut timeline = Timeline::new(0);
        for number in 0..2 {
            timeline.add_frame(slot(number));
            timeline.add_picture(number as usize, ());
        }
        let left_out: Vec<_> = (2..10)
            .filter_map(|number| timeline.add_frame(slot(number)))
            .collect();
        assert_eq!(left_out, (0..7).map(slot).collect::<Vec<_>>());

        timeline.add_picture(2, ());
        assert_eq!(timeline.finish(0), Some((slot(7), slot(7).pts, ())));
    }

    #[test]
    fn a_b_frame_is_decoded_before_it_is_shown() {
        let mut timeline = Timeline::new(1);
        for number in 0..3 {
            timeline.add_frame(slot(number));
            timeline.add_picture(number as usize, ());
        }
        let times = [0, 2, 1].map(|id| timeline.finish(id).unwrap());
        let times = times.map(|(slot, dts, ())| (slot.pts.seconds(), dts.seconds()));
        assert_eq!(times, [(100, 99), (102, 100), (101, 101)]);
    }
}
