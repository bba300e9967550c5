//! Sends a still picture's keyframe again, and the frames that sharpened it, without x264.
//!
//! Those frames are all that a screen costs while nobody uses it. Once they have all gone out, a
//! decoder holds the same references as x264 again. A change that comes sooner takes another IDR
//! picture, so a picture is replayed only when it has been still for a good while.

/// The seconds without a change after which none is expected soon.
const STILL_SECONDS: f64 = 9.5;

/// Bounds the memory that is held, and the time that a replay takes.
const MOST_FRAMES: usize = 100;

#[derive(Default)]
pub struct Replay {
    /// x264's access units from a keyframe on. Empty if the picture has changed since.
    frames: Vec<Vec<u8>>,
    /// How many frames x264 is ahead of the decoder.
    behind: usize,
    still_seconds: f64,
}

impl Replay {
    /// Whether the decoder lacks references that x264 holds.
    pub fn is_behind(&self) -> bool {
        self.behind > 0
    }

    pub fn pass_time(&mut self, seconds: f64) {
        self.still_seconds += seconds;
    }

    pub fn note_change(&mut self) {
        self.frames.clear();
        self.still_seconds = 0.0;
    }

    /// Takes note of a keyframe from x264. One that had few bits to spend is not worth keeping.
    pub fn record_keyframe(&mut self, data: Vec<u8>, is_worth_keeping: bool) {
        self.frames = Vec::from_iter(is_worth_keeping.then_some(data));
        self.behind = 0;
    }

    pub fn record(&mut self, data: Vec<u8>) {
        if (1..MOST_FRAMES).contains(&self.frames.len()) {
            self.frames.push(data);
        } else {
            self.frames.clear();
        }
    }

    /// Goes back to the keyframe, if there is one to replay that takes at most `bytes`.
    pub fn rewind(&mut self, bytes: usize) -> bool {
        let fits = self.frames.first().is_some_and(|data| data.len() <= bytes);
        let can_rewind = fits && self.still_seconds >= STILL_SECONDS;
        if can_rewind {
            self.behind = self.frames.len();
        }
        can_rewind
    }

    /// The next frame to send. There is none if the decoder is not behind, or if a change has cut
    /// the replay short.
    pub fn upcoming(&self) -> Option<&[u8]> {
        let sent = self.frames.len().checked_sub(self.behind)?;
        self.frames.get(sent).map(Vec::as_slice)
    }

    pub fn advance(&mut self) {
        self.behind -= 1;
    }
}
