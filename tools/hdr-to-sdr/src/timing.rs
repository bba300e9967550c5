//! Gives every frame a time later than the one before, which the encoder and muxer depend on.

use gst::ClockTime;

/// The rate of a stream that states neither a rate nor times.
pub const DEFAULT_RATE: i32 = 25;
/// A stated rate this high is the container's time base.
const TIME_BASE_RATE: i32 = 1000;
/// How far a frame moves to get clear of the one before.
const NUDGE: ClockTime = ClockTime::from_useconds(100);
/// A step back this long is a new recording that was appended, rather than jitter.
const RESTART: ClockTime = ClockTime::from_mseconds(500);

/// The frame rate in the caps, if it can be one.
pub fn real_rate(stated: gst::Fraction) -> Option<gst::Fraction> {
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
    shift: ClockTime,
    last: Option<ClockTime>,
}

impl Timeline {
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

    /// The time and duration of the next decoded frame.
    pub fn place(
        &mut self,
        time: Option<ClockTime>,
        duration: Option<ClockTime>,
    ) -> (ClockTime, ClockTime) {
        let rate = self.rate.unwrap_or(DEFAULT_RATE.into());
        let step = ClockTime::SECOND * rate.denom() as u64 / rate.numer() as u64;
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
        let shortest = ClockTime::SECOND / TIME_BASE_RATE as u64;
        (placed, duration.filter(|&d| d > shortest).unwrap_or(step))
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
        let placed = decoded.iter().map(|ms| timeline.place(time(ms), None).0);
        placed.map(|time| time.useconds() as f64 / 1e3).collect()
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
