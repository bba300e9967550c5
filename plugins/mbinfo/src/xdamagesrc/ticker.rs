//! Paces a live source by its pipeline's clock.

use gst::ClockTime;
use gst::prelude::*;
use parking_lot::{Mutex, MutexGuard};

#[derive(Default)]
struct State {
    /// The running time at which the last frame ends.
    position: ClockTime,
    alarm: Option<gst::SingleShotClockId>,
    is_flushing: bool,
}

#[derive(Default)]
pub struct Ticker(Mutex<State>);

impl Ticker {
    pub fn restart(&self) {
        *self.0.lock() = State::default();
    }

    /// While flushing, every wait fails at once.
    pub fn set_flushing(&self, is_flushing: bool) {
        let mut state = self.0.lock();
        state.is_flushing = is_flushing;
        // A flush may set the running time back.
        state.position = ClockTime::ZERO;
        if let Some(alarm) = state.alarm.take() {
            alarm.unschedule();
        }
    }

    /// Waits for the time of the next frame, and returns it with the frame's duration.
    ///
    /// Frames whose time has passed, because downstream was slow, are not made.
    pub fn wait(
        &self,
        element: &gst::Element,
        rate: gst::Fraction,
    ) -> Result<(ClockTime, ClockTime), gst::FlowError> {
        let frames = rate.numer() as u128;
        let period = rate.denom() as u128 * u128::from(ClockTime::SECOND.nseconds());
        let time_of =
            |frame: u128| ClockTime::from_nseconds((frame * period).div_ceil(frames) as u64);

        let now = element.current_running_time().unwrap_or_default();
        let mut state = self.0.lock();
        if state.is_flushing {
            return Err(gst::FlowError::Flushing);
        }
        let frame = u128::from(now.max(state.position).nseconds()) * frames / period;
        let (start, end) = (time_of(frame).max(state.position), time_of(frame + 1));
        state.position = end;
        if let (Some(clock), Some(base_time)) = (element.clock(), element.base_time()) {
            let alarm = clock.new_single_shot_id(base_time + start);
            state.alarm = Some(alarm.clone());
            let (result, _) = MutexGuard::unlocked(&mut state, || alarm.wait());
            if result == Err(gst::ClockError::Unscheduled) {
                return Err(gst::FlowError::Flushing);
            }
        }
        Ok((start, end - start))
    }
}
