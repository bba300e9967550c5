//! Adds sessions while downstream waits for frames, and gives them back when it does not.

use std::sync::Arc;
use std::time::Duration;

use crate::CAT;
use crate::budget::{Budget, Capacity, SESSIONS_PER_ENGINE, Share};
use crate::scheduler::{FREE_FRAMES, Limits};

/// Waiting that earns a second session: more than a player's or an encoder's queue takes to fill.
const FIRST_STEP: Duration = Duration::from_millis(100);
/// Waiting that earns each further one.
const NEXT_STEP: Duration = Duration::from_millis(20);
/// Waiting before asking again for what was refused.
const RETRY: Duration = Duration::from_millis(250);
/// Waiting for less than one part in this many is not worth a session.
const TOLERANCE: u32 = 20;
/// Working this long without waiting shows that there is a session too many.
const SURPLUS: Duration = Duration::from_secs(5);
/// A pause is not work, so one frame counts for this much at most.
const LONGEST_FRAME: Duration = Duration::from_millis(250);

/// The GPU's free memory is looked at each time the waiting frames have grown by this much.
const WATCH_STEP: u64 = 64 << 20;

/// How much of the GPU the user lets one stream have.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Allowed without any waiting.
    pub min_sessions: usize,
    pub max_sessions: usize,
    /// Replaces the stream's share of the common budget.
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    More,
    Steady,
    Fewer,
}

pub struct Governor {
    share: Share,
    min_sessions: usize,
    max_sessions: usize,
    limits: Limits,
    /// The sessions that scattered pieces have asked for, which need no waiting either.
    asked: usize,
    /// What the sessions beyond the first take, each.
    session_bytes: u64,
    /// What the waiting frames took when free memory was last looked at.
    watched: u64,
    /// The waiting that earns the next session.
    step: Duration,
    /// How long downstream has lately waited, and worked without waiting.
    waited: Duration,
    worked: Duration,
}

impl Governor {
    pub fn new(budget: Arc<Budget>, bounds: Bounds) -> Self {
        Self {
            share: Share::new(budget, bounds.bytes),
            min_sessions: bounds.min_sessions.min(bounds.max_sessions),
            max_sessions: bounds.max_sessions,
            limits: Limits::ONE_SESSION,
            asked: 0,
            session_bytes: 0,
            watched: 0,
            step: FIRST_STEP,
            waited: Duration::ZERO,
            worked: Duration::ZERO,
        }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Takes in how long downstream `worked` on a frame, and then `waited` for the next.
    pub fn observe(&mut self, worked: Duration, waited: Duration) -> Verdict {
        let worked = worked.min(LONGEST_FRAME);
        self.waited = (self.waited + waited).saturating_sub(worked / TOLERANCE);
        self.worked = (self.worked + worked).saturating_sub(waited * TOLERANCE);
        if self.limits.sessions < self.min_sessions || self.waited >= self.step {
            self.forget();
            if self.max_sessions > 1 {
                return Verdict::More;
            }
        } else if self.worked >= SURPLUS {
            self.forget();
            if self.limits.sessions > self.min_sessions.max(1) {
                return Verdict::Fewer;
            }
        }
        Verdict::Steady
    }

    /// Forgets the waiting so far.
    pub fn forget(&mut self) {
        (self.waited, self.worked) = (Duration::ZERO, Duration::ZERO);
    }

    /// Says that so many scattered pieces are queued.
    pub fn ask_for(&mut self, sessions: usize) {
        self.asked = sessions.min(self.max_sessions);
    }

    /// Whether [`Governor::grow`] has yet to answer [`Governor::ask_for`].
    pub fn is_asked_for_more(&self) -> bool {
        self.limits.sessions < self.asked
    }

    /// Allows one more session than the `running` ones, or failing that more memory for those.
    /// While `piece_frames` is unknown, the second session's only effect is a search for a cut.
    pub fn grow(&mut self, running: usize, piece_frames: Option<usize>, capacity: &Capacity) {
        let present = self.limits.sessions;
        let piece_frames = piece_frames.map_or(0, |frames| frames.max(FREE_FRAMES));
        let piece_bytes = piece_frames as u64 * capacity.frame_bytes;
        // The driver does not spread sessions evenly, so it takes a few more to fill every engine.
        // A session that has a scattered piece also leaves its engine idle at both ends of it.
        let most = self.max_sessions.min(match self.asked {
            0 => capacity.engines * 3 / 2,
            _ => capacity.engines * SESSIONS_PER_ENGINE,
        });
        let is_due = running >= present || present < self.min_sessions.max(self.asked);

        self.step = NEXT_STEP;
        if is_due {
            // Staggered pieces are not all full at once; one more needs room beyond the others' part.
            let least = (present as u64 - 1) * piece_bytes * 2 / 3 + piece_bytes / 8;
            if present < most && self.reserve(present + 1, piece_bytes, least, capacity) {
                return;
            }
            let reason = match present < most {
                true => "the GPU's budget of memory or sessions is spent",
                false => "that is the most for one stream",
            };
            gst::debug!(CAT, "staying at {present} sessions, as {reason}");
            self.step = RETRY;
            self.min_sessions = self.min_sessions.min(present);
            self.asked = 0;
        }
        if present > 1 {
            self.reserve(present, piece_bytes, 0, capacity);
        }
    }

    /// Takes `sessions` from the budget, with room for a piece's frames each, or at `least` so many
    /// bytes in all. Returns whether it had them.
    fn reserve(
        &mut self,
        sessions: usize,
        piece_bytes: u64,
        least: u64,
        capacity: &Capacity,
    ) -> bool {
        let fixed = (sessions as u64 - 1) * capacity.session_bytes;
        let wanted = fixed + sessions as u64 * piece_bytes;
        let Some(granted) = self.share.grow(sessions, fixed + least, wanted, capacity) else {
            return false;
        };
        self.session_bytes = capacity.session_bytes;
        self.limits = Limits {
            sessions,
            bytes: granted - fixed,
        };
        true
    }

    /// Whether the `held` bytes of waiting frames have grown enough for [`Governor::watch_memory`].
    pub fn should_watch_memory(&mut self, held: u64) -> bool {
        let has_grown = held >= self.watched + WATCH_STEP && held < self.limits.bytes;
        if has_grown {
            self.watched = held;
        }
        has_grown
    }

    /// Stops the `held` bytes of waiting frames from growing if others have taken the memory.
    pub fn watch_memory(&mut self, held: u64, capacity: &Capacity) {
        if held > capacity.ceiling() && held < self.limits.bytes {
            gst::info!(CAT, "holding no more frames, as the GPU's memory is short");
            self.settle_for(Limits {
                bytes: held,
                ..self.limits
            });
        }
    }

    pub fn give_one_back(&mut self) {
        self.shrink(self.limits.sessions - 1);
    }

    /// Gives back all but `sessions`, and their part of the memory.
    pub fn shrink(&mut self, sessions: usize) {
        let sessions = sessions.clamp(1, self.limits.sessions);
        let bytes = match sessions {
            1 => 0,
            _ => self.limits.bytes / self.limits.sessions as u64 * sessions as u64,
        };
        self.settle_for(Limits { sessions, bytes });
        (self.asked, self.watched, self.step) = (0, 0, FIRST_STEP);
    }

    fn settle_for(&mut self, limits: Limits) {
        self.limits = limits;
        let fixed = (limits.sessions as u64 - 1) * self.session_bytes;
        self.share.shrink(limits.sessions, fixed + limits.bytes);
    }

    /// Stays at `sessions` for good, as the GPU would not give more.
    pub fn cap(&mut self, sessions: usize) {
        self.shrink(sessions);
        self.max_sessions = self.limits.sessions;
        self.min_sessions = self.min_sessions.min(self.max_sessions);
    }
}
