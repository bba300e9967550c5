//! Decides how finely a still picture is coded, in which steps it gets there, and when it has.
//!
//! A change or a keyframe leaves the picture as soft as the VBV buffer made it. x264 on its own
//! sharpens it a little with each of a hundred frames. Here it does so in a few large steps, each
//! of which waits until the bits for it have been saved.

use x264_sys as sys;

/// At a constant bitrate there are bits to spare, so sharpening goes on until no loss can be seen.
const CLEAR_QUANTIZER: u8 = 3;

/// x264 takes a still picture about 9 below its rate factor. Going further makes up for the waits.
const BELOW_RATE_FACTOR: f32 = 11.0;

/// What adaptive quantisation adds for text, which a patch has to add itself.
const TEXT_OFFSET: i32 = 3;

/// Above the first of these quantisers text is visibly blurred, and the next step does not wait
/// long. From the second down it looks clean, and a step waits for a full VBV buffer.
const BLURRED_QUANTIZER: u8 = 27;
const CLEAN_QUANTIZER: u8 = 12;
const FULLNESS_WHEN_BLURRED: f64 = 0.35;
const USUAL_FULLNESS: f64 = 0.6;

/// A step lowers the quantiser by one for each so many bits a block that it may spend. A larger
/// stride would use them up on the first rows.
const BITS_FOR_EACH_QUANTIZER: usize = 20;
const SHORTEST_STRIDE: usize = 2;

/// The least stride after a step that took under a quarter of what it could.
const EASY_STRIDE: usize = 9;

/// x264 raises the quantiser from row to row only once a slice has taken this fraction of its
/// share. So a smaller frame is known to be as fine as was asked throughout.
const UNHINDERED_FRACTION: usize = 20;

/// A frame under this fraction will do, if the picture is measured to be as fine as was asked. With
/// several threads, a frame may also be that small because x264 has given up on it.
const NEARLY_DONE_FRACTION: usize = 6;

/// The mean squared error, in 8-bit codes, that no row exceeds at the clear quantiser.
const CLEAR_ERROR: f64 = 1.0;

/// About the bytes of a slice that skips everything, apart from a bit for every eighth block.
const SLICE_BYTES: usize = 24;

/// The most steps at the final quantiser. The deblocking filter can keep x264 busy for ever.
const PATIENCE: u8 = 100;

/// Quantisers are on x264's scale, which starts 6 lower for each bit of depth above 8.
pub struct Sharpness {
    blocks: usize,
    slices: usize,
    goal: u8,
    finest_patch: u8,
    /// What the depth adds to each quantiser.
    depth_offset: u8,
    /// The quantiser of x264's last frame, or `None` once the picture is sharp.
    present: Option<u8>,
    was_easy: bool,
    patience: u8,
}

impl Sharpness {
    pub fn new(params: &sys::x264_param_t, blocks: usize) -> Self {
        let rc = &params.rc;
        let offset = 6 * (params.i_bitdepth - 8);
        let goal = match rc.i_rc_method as u32 {
            sys::X264_RC_CQP => rc.i_qp_constant,
            sys::X264_RC_CRF => (rc.f_rf_constant - BELOW_RATE_FACTOR).round() as i32 + offset,
            _ => i32::from(CLEAR_QUANTIZER) + offset,
        };
        let clamped = |quantizer: i32| quantizer.max(rc.i_qp_min).min(rc.i_qp_max) as u8;
        Self {
            blocks,
            slices: params.i_threads.max(params.i_slice_count) as usize,
            goal: clamped(goal),
            finest_patch: clamped(goal + if rc.i_aq_mode == 0 { 0 } else { TEXT_OFFSET }),
            depth_offset: offset as u8,
            present: None,
            was_easy: false,
            patience: PATIENCE,
        }
    }

    pub fn is_sharp(&self) -> bool {
        self.present.is_none()
    }

    /// How full the VBV buffer has to be for the next step.
    ///
    /// The last one waits for all of it, as x264 will take that to be there for the next change.
    pub fn fullness_needed(&self) -> f64 {
        let present = self.present.filter(|&present| present > self.goal);
        match present.unwrap_or(0).saturating_sub(self.depth_offset) {
            ..=CLEAN_QUANTIZER => 1.0,
            present if present > BLURRED_QUANTIZER => FULLNESS_WHEN_BLURRED,
            _ => USUAL_FULLNESS,
        }
    }

    /// The quantiser for a patch. Until the picture is sharp, a later step codes its blocks again.
    pub fn for_patch(&self) -> u8 {
        let coarsest = BLURRED_QUANTIZER + self.depth_offset;
        self.finest_patch
            .max(self.present.unwrap_or(0).min(coarsest))
    }

    /// The quantiser for a step that may take this many bytes.
    pub fn for_step(&self, allowed: usize) -> u8 {
        let least = if self.was_easy {
            EASY_STRIDE
        } else {
            SHORTEST_STRIDE
        };
        let stride = (allowed / BITS_FOR_EACH_QUANTIZER * 8 / self.blocks).max(least);
        let finer = usize::from(self.present.unwrap_or(0)).saturating_sub(stride);
        self.goal.max(finer as u8)
    }

    /// Takes note of a frame whose quantiser was left to rate control.
    pub fn note_blur(&mut self, quantizer: u8) {
        (self.present, self.was_easy, self.patience) = (Some(quantizer), false, PATIENCE);
    }

    /// `error` measures the picture's worst row.
    pub fn note_step(
        &mut self,
        quantizer: u8,
        (bytes, allowed): (usize, usize),
        fullness: f64,
        error: impl FnOnce() -> Option<f64>,
    ) {
        let empty = self.blocks / 64 + (1 + self.slices) * SLICE_BYTES;
        let is_small = bytes <= empty.max(allowed / (UNHINDERED_FRACTION * self.slices));
        let is_last = quantizer <= self.goal && fullness >= 1.0;
        self.patience = self.patience.saturating_sub(is_last.into());
        let is_nearly_done = || {
            bytes <= allowed / NEARLY_DONE_FRACTION
                && error().is_some_and(|error| error <= self.error_at_goal())
        };
        let is_sharp = is_last && (is_small || self.patience == 0 || is_nearly_done());
        self.present = (!is_sharp).then_some(quantizer);
        self.was_easy = bytes < allowed / 4;
    }

    /// The squared error doubles with every three quantisers.
    fn error_at_goal(&self) -> f64 {
        let above = f64::from(self.goal) - f64::from(CLEAR_QUANTIZER + self.depth_offset);
        CLEAR_ERROR * (above / 3.0).exp2()
    }
}
