//! Adds engines while downstream waits for frames, and gives them back when it does not.

use std::time::Duration;

use super::budget::{self, Share};
use super::scheduler::Limits;
use super::session::Capacity;

/// Waiting that earns a second engine: more than a player's or an encoder's queue takes to fill.
const FIRST_STEP: Duration = Duration::from_millis(100);
/// Waiting that earns each further one.
const NEXT_STEP: Duration = Duration::from_millis(20);
/// Waiting before asking again for what was refused.
const RETRY: Duration = Duration::from_millis(250);
/// Waiting for less than one part in this many is not worth an engine.
const TOLERANCE: u32 = 20;
/// Working this long without waiting shows that there is an engine too many.
const SURPLUS: Duration = Duration::from_secs(5);
/// A pause is not work, so one frame counts for this much at most.
const LONGEST_FRAME: Duration = Duration::from_millis(250);

/// The GPU's free memory is looked at each time the waiting frames have grown by this much.
const WATCH_STEP: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    More,
    Steady,
    Less,
}

pub struct Governor {
    share: Share,
    /// Allowed without any waiting.
    min_engines: usize,
    max_engines: usize,
    limits: Limits,
    /// What the sessions beyond the first take, each.
    session_bytes: u64,
    /// What the waiting frames took when free memory was last looked at.
    watched: u64,
    /// The waiting that earns the next step.
    step: Duration,
    starved: Duration,
    sated: Duration,
}

impl Governor {
    pub fn new(share: Share, min_engines: usize, max_engines: usize) -> Self {
        Self {
            share,
            min_engines: min_engines.min(max_engines),
            max_engines,
            limits: Limits::ONE_ENGINE,
            session_bytes: 0,
            watched: 0,
            step: FIRST_STEP,
            starved: Duration::ZERO,
            sated: Duration::ZERO,
        }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Takes in how long downstream `worked` on a frame, and then `waited` for the next.
    pub fn observe(&mut self, worked: Duration, waited: Duration) -> Demand {
        let worked = worked.min(LONGEST_FRAME);
        self.starved = (self.starved + waited).saturating_sub(worked / TOLERANCE);
        self.sated = (self.sated + worked).saturating_sub(waited * TOLERANCE);
        let owed = self.limits.engines < self.min_engines;
        if owed || self.starved >= self.step {
            self.forget();
            if self.max_engines > 1 {
                return Demand::More;
            }
        } else if self.sated >= SURPLUS {
            self.forget();
            if self.limits.engines > self.min_engines.max(1) {
                return Demand::Less;
            }
        }
        Demand::Steady
    }

    /// Forgets the waiting so far.
    pub fn forget(&mut self) {
        (self.starved, self.sated) = (Duration::ZERO, Duration::ZERO);
    }

    /// Allows one more engine than the `running` ones, or failing that more memory for those.
    /// While `piece_length` is unknown, the second engine's only effect is a search for a cut.
    pub fn grow(&mut self, running: usize, piece_length: Option<usize>, capacity: &Capacity) {
        let present = self.limits.engines;
        // The driver does not spread sessions evenly, so it takes a few more to fill every engine.
        let most = self.max_engines.min(capacity.engines * 3 / 2);
        self.min_engines = self.min_engines.min(most);
        let earned = running >= present || present < self.min_engines;
        let piece_bytes = piece_length.unwrap_or(0) as u64 * capacity.frame_bytes;
        let mut allow = |engines: usize, least: u64| {
            let sessions = (engines as u64 - 1) * capacity.session_bytes;
            let wanted = sessions + engines as u64 * piece_bytes;
            let granted = self
                .share
                .grow(engines, sessions + least, wanted, capacity)?;
            Some(Limits {
                engines,
                bytes: granted - sessions,
            })
        };
        // Staggered pieces are not all full at once; an engine needs room beyond the others' part.
        let least = (present as u64 - 1) * piece_bytes * 2 / 3 + piece_bytes / 8;
        let one_more = (earned && present < most).then(|| allow(present + 1, least));
        let limits = one_more.flatten();
        self.step = if earned && limits.is_none() {
            RETRY
        } else {
            NEXT_STEP
        };
        if limits.is_none() {
            self.min_engines = self.min_engines.min(present);
        }
        if let Some(limits) = limits.or_else(|| (present > 1).then(|| allow(present, 0))?) {
            self.limits = limits;
            self.session_bytes = capacity.session_bytes;
        }
    }

    /// Stops the `held` bytes of waiting frames from growing if others have taken the memory.
    pub fn watch_memory(&mut self, held: u64, capacity: impl FnOnce() -> Option<Capacity>) {
        if held < self.watched + WATCH_STEP || held >= self.limits.bytes {
            return;
        }
        self.watched = held;
        if capacity().is_some_and(|capacity| held > budget::ceiling(&capacity)) {
            self.settle_for(Limits {
                bytes: held,
                ..self.limits
            });
        }
    }

    pub fn give_one_back(&mut self) {
        self.shrink(self.limits.engines - 1);
    }

    /// Gives back all but `engines`, and their part of the memory.
    pub fn shrink(&mut self, engines: usize) {
        let engines = engines.clamp(1, self.limits.engines);
        let bytes = match engines {
            1 => 0,
            _ => self.limits.bytes / self.limits.engines as u64 * engines as u64,
        };
        self.settle_for(Limits { engines, bytes });
        (self.watched, self.step) = (0, FIRST_STEP);
    }

    fn settle_for(&mut self, limits: Limits) {
        self.limits = limits;
        let sessions = (limits.engines as u64 - 1) * self.session_bytes;
        self.share.shrink(limits.engines, sessions + limits.bytes);
    }

    /// Stays at `engines` for good, as the GPU would not give more.
    pub fn cap(&mut self, engines: usize) {
        self.shrink(engines);
        self.max_engines = self.limits.engines;
        self.min_engines = self.min_engines.min(self.max_engines);
    }
}
