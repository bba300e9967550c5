//! Places keyframes as x264 would if it saw every frame.

use x264_sys as sys;

/// Keeps a decoder's order count, which starts at each keyframe, within its 32 bits.
const LONGEST_INTERVAL: u32 = 1 << 29;

/// With no keyframe in sight, x264 applies this fraction of its scene cut threshold.
const EARLY_SHARE: f32 = 0.25;

pub struct Keyframes {
    shortest: u32,
    longest: u32,
    scenecut: i32,
    /// The frames from the last keyframe to the next frame.
    age: u32,
}

impl Keyframes {
    /// Takes the task away from x264, but for finding scene cuts.
    pub fn take_over(params: &mut sys::x264_param_t) -> Self {
        let longest = (params.i_keyint_max as u32).min(LONGEST_INTERVAL);
        let shortest = match params.i_keyint_min {
            ..=0 => (longest / 10).min(params.i_fps_num / params.i_fps_den),
            frames => frames as u32,
        };
        (params.i_keyint_min, params.i_keyint_max) = (1, sys::X264_KEYINT_MAX_INFINITE as i32);
        Self {
            shortest: shortest.clamp(1, longest / 2 + 1),
            longest,
            scenecut: params.i_scenecut_threshold,
            age: longest,
        }
    }

    pub fn is_due(&self) -> bool {
        self.age >= self.longest
    }

    pub fn interval(&self) -> u32 {
        self.longest
    }

    /// The frames from the next one to the next keyframe.
    pub fn frames_left(&self) -> u32 {
        self.longest.saturating_sub(self.age)
    }

    /// Whether a scene cut may make the next frame a keyframe.
    pub fn allows_cut(&self) -> bool {
        self.age >= self.shortest
    }

    /// The threshold to give x264, if it looks for cuts. It takes them more readily as the next
    /// keyframe nears.
    pub fn scenecut(&self) -> Option<i32> {
        let span = (self.longest - self.shortest).max(1);
        let progress = self.age.saturating_sub(self.shortest) as f32 / span as f32;
        let share = EARLY_SHARE + (1.0 - EARLY_SHARE) * progress;
        (self.scenecut > 0).then(|| (self.scenecut as f32 * share / EARLY_SHARE).round() as i32)
    }

    pub fn pass_frame(&mut self, is_keyframe: bool) {
        self.age = if is_keyframe { 1 } else { self.age + 1 };
    }
}
