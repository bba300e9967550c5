//! Gives every frame a time later than the one before, which the encoder and muxer depend on.

use std::ops::Range;

use gst::ClockTime;
use gst_hw_container::{SECOND, Time};

/// The rate of a stream that states neither a rate nor times.
pub const DEFAULT_RATE: i32 = 25;
/// A stated rate this high is the container's time base.
const TIME_BASE_RATE: i32 = 1000;
/// How far a frame moves to get clear of the one before.
const NUDGE: Time = SECOND / 10_000;
/// A step back this long is a new recording that was appended, rather than jitter.
pub const RESTART: Time = SECOND / 2;

/// The frame rate in the caps, if it can be one.
pub fn real_rate(caps: &gst::StructureRef) -> Option<gst::Fraction> {
    let stated: gst::Fraction = caps.get("framerate").ok()?;
    (stated.numer() > 0 && stated < TIME_BASE_RATE.into()).then_some(stated)
}

#[derive(Default)]
pub struct Timeline {
    /// The caps' real frame rate.
    pub rate: Option<gst::Fraction>,
    /// Whether a frame has come with a decoding time only.
    pub lacks_shown_times: bool,
    first_coded: Option<ClockTime>,
    has_times: bool,
    shift: Time,
    last: Option<Time>,
}

impl Timeline {
    pub fn new(rate: Option<gst::Fraction>) -> Self {
        Self {
            rate,
            ..Self::default()
        }
    }

    /// Takes the times of each frame on its way to the decoder. Decoders make times up, so only
    /// this shows whether the file has any.
    pub fn observe(&mut self, shown: Option<ClockTime>, decoded: Option<ClockTime>) {
        // AVI has only decoding times. Parsers make those up too, by counting at the stated rate.
        let coded = shown.or(decoded.filter(|_| self.rate.is_some()));
        self.lacks_shown_times |= shown.is_none() && decoded.is_some();
        self.first_coded = self.first_coded.or(coded);
        self.has_times |= coded.is_some() && coded != self.first_coded;
    }

    /// Whether frames are being placed at [`DEFAULT_RATE`].
    pub fn is_guessing(&self) -> bool {
        !self.has_times && self.rate.is_none()
    }

    /// When the next decoded frame is shown.
    pub fn place(&mut self, time: Option<Time>, duration: Time) -> Range<Time> {
        let rate = self.rate.unwrap_or(DEFAULT_RATE.into());
        let step = SECOND * Time::from(rate.denom()) / Time::from(rate.numer());
        let placed = match (self.last, time.map(|time| time + self.shift)) {
            (None, time) => time.unwrap_or_default(),
            (Some(last), Some(time)) if self.has_times && time + RESTART < last => {
                self.shift += last + step - time;
                last + step
            }
            (Some(last), Some(time)) if self.has_times => time.max(last + NUDGE),
            (Some(last), _) => last + step,
        };
        self.last = Some(placed);
        let is_real = duration > SECOND / Time::from(TIME_BASE_RATE);
        placed..placed + if is_real { duration } else { step }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Milliseconds: the file's times, the decoder's, and the result.
    fn place(coded: &[Option<u64>], decoded: &[Option<u64>]) -> Vec<f64> {
        let mut timeline = Timeline::default();
        let time = |ms: &Option<u64>| ms.map(ClockTime::from_mseconds);
        coded.iter().for_each(|ms| timeline.observe(time(ms), None));
        let times = decoded.iter().map(|ms| ms.map(|ms| ms as Time * 1_000_000));
        let placed = times.map(|time| timeline.place(time, 0).start);
        placed.map(|time| time as f64 / 1e6).collect()
    }

    #[test]
    fn uneven_times_are_kept() {
        let times = [5, 6, 40, 3000].map(Some);
        assert_eq!(place(&times, &times), [5.0, 6.0, 40.0, 3000.0]);
    }

    #[test]
    fn times_that_the_decoder_made_up_are_replaced() {
        let placed = place(&[Some(0); 3], &[0, 1, 2].map(Some));
        assert_eq!(placed, [0.0, 40.0, 80.0]);
    }

    #[test]
    fn a_repeated_or_missing_time_does_not_delay_later_frames() {
        let times = [Some(0), Some(10), Some(10), Some(20), None, Some(100)];
        assert_eq!(place(&times, &times), [0.0, 10.0, 10.1, 20.0, 60.0, 100.0]);
    }

    #[test]
    fn an_appended_recording_follows_the_first() {
        let times = [0, 1000, 0, 30].map(Some);
        assert_eq!(place(&times, &times), [0.0, 1000.0, 1040.0, 1070.0]);
    }
}
