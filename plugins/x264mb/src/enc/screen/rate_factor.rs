//! Makes a constant rate factor mean the same quality as if x264 saw every frame.
//!
//! x264 sets the quantiser from the complexity of the last few frames, each of which weighs half
//! as much as the next. Unchanged frames lower it, so a change after a pause is coded more finely.

use x264_sys as sys;

/// x264's own slope, of 6 for a doubled quantiser step, is nearly doubled, as x264 would also have
/// used the unchanged frames to refine the change.
const SLOPE: f32 = 11.0;

pub struct RateFactor {
    setting: f32,
    /// What the factor falls by when the share of changed frames halves.
    slope: f32,
    /// The weighted share of changes in all frames, and in those that x264 saw.
    real_share: f32,
    seen_share: f32,
}

impl RateFactor {
    /// `None` under any other rate control.
    pub fn new(params: &sys::x264_param_t) -> Option<Self> {
        let rc = &params.rc;
        (rc.i_rc_method == sys::X264_RC_CRF as i32).then_some(Self {
            setting: rc.f_rf_constant,
            slope: SLOPE * (1.0 - rc.f_qcompress),
            real_share: 1.0,
            seen_share: 1.0,
        })
    }

    pub fn pass_frame(&mut self) {
        self.real_share /= 2.0;
    }

    /// The factor for the present frame, which x264 is about to get.
    pub fn next(&mut self, is_change: bool) -> f32 {
        self.seen_share /= 2.0;
        if !is_change {
            return self.setting;
        }
        self.real_share += 0.5;
        self.seen_share += 0.5;
        let lowered = self.setting + self.slope * (self.real_share / self.seen_share).log2();
        lowered.max(self.setting.min(1.0))
    }
}
