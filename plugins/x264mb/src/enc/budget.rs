//! Gives x264's constant-bitrate control the time of the frames that it never saw.
//!
//! x264 counts time in encoded frames. On its own it would spend a fifth of the bitrate on someone
//! who types at every fifth frame, and need a hundred frames to sharpen a page of text. So each
//! frame is encoded at a bitrate multiplied by the frames that it stands for, and a still picture
//! is sharpened in a few large steps, at the same pace in real time.

use x264_sys as sys;

use super::sharpness::BLURRED_QUANTIZER;

/// The longest wait between two steps of sharpening, in seconds.
const LONGEST_STEP: f64 = 0.2;

/// The most of the VBV buffer that one frame may be credited with.
const LARGEST_CREDIT: f64 = 1.0 / 3.0;

/// About the most kbit that a block of text takes at the finest quantiser that is ever forced.
const LARGEST_BLOCK: f64 = 2.0;

/// The most frames that a change to a sharp picture is credited with. More would have x264 go over
/// the whole picture again at each key press, for no gain that can be seen.
const SHARP_CREDIT: u32 = 2;

/// What to tell x264 for one frame, in kbit/s and kbit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rates {
    pub bitrate: i32,
    pub capacity: i32,
}

impl Rates {
    /// x264 plans a large frame to the last bit of its buffer, and then overshoots a little.
    fn with_reserve(self) -> Self {
        Self {
            capacity: self.capacity - self.capacity / 32,
            ..self
        }
    }
}

/// Amounts are in kbit.
pub struct Budget {
    fps: f64,
    /// What the user set, less a reserve.
    rates: Rates,
    /// What x264 was last told.
    told: Rates,
    /// What the VBV buffer holds, by real time.
    real_fill: f64,
    /// What x264 believes that it holds.
    believed_fill: f64,
    /// The frames since the last one that was encoded, and how many make the next step due.
    waited: u32,
    step: u32,
}

impl Budget {
    /// `None` unless x264 runs at a constant bitrate that may change from frame to frame.
    pub fn new(params: &sys::x264_param_t) -> Option<Self> {
        let rc = &params.rc;
        let is_constant = rc.i_rc_method == sys::X264_RC_ABR as i32 && rc.i_vbv_buffer_size > 0;
        let rates = Rates {
            bitrate: rc.i_bitrate,
            capacity: rc.i_vbv_buffer_size,
        };
        let fill = f64::from(rc.f_vbv_buffer_init) * f64::from(rates.capacity);
        let rates = rates.with_reserve();
        (is_constant && params.i_nal_hrd == 0 && rc.b_filler == 0).then(|| Self {
            fps: f64::from(params.i_fps_num) / f64::from(params.i_fps_den),
            rates,
            told: rates,
            real_fill: fill,
            believed_fill: fill,
            waited: 0,
            step: 1,
        })
    }

    pub fn set_rates(&mut self, rates: Rates) {
        self.rates = rates.with_reserve();
    }

    /// Lets the time of a frame pass that is not encoded.
    pub fn rest(&mut self) {
        self.waited = self.waited.saturating_add(1);
        self.real_fill = self.refilled(self.real_fill, self.rates);
    }

    /// Whether enough has been saved for the next step of sharpening.
    pub fn is_step_due(&self) -> bool {
        self.waited >= self.step - 1
    }

    /// The rates for the frame about to be encoded. `is_sharp` is for a change to a sharp picture.
    pub fn plan(&mut self, is_sharp: bool) -> Rates {
        let most = if is_sharp { SHARP_CREDIT } else { u32::MAX };
        let mut frames = self
            .waited
            .saturating_add(1)
            .min(self.longest_step())
            .min(most);
        let mut capacity = self.rates.capacity;
        // Time spent with a full buffer earned nothing. x264 plans within the capacity that it is
        // told, so this keeps it from spending what it was credited for that time.
        if self.believed_fill > self.real_fill + 1.0 {
            capacity = capacity.min(self.real_fill.ceil() as i32);
            let affordable = self.real_fill / 2.0 / self.per_frame(self.rates);
            frames = frames.min(affordable as u32).max(1);
        }
        self.told = Rates {
            bitrate: self.rates.bitrate * frames as i32,
            capacity,
        };
        self.told
    }

    /// Whether the frame that was planned may code this many new blocks finely, whatever they hold.
    pub fn has_room_for(&self, blocks: usize) -> bool {
        blocks as f64 * LARGEST_BLOCK <= self.per_frame(self.told)
            && self.real_fill >= f64::from(self.rates.capacity) / 2.0
    }

    /// Records the frame that was planned.
    pub fn spend(&mut self, bytes: usize, quantizer: u8) {
        let spent = bytes as f64 * 8e-3;
        self.real_fill = self.refilled(self.real_fill - spent, self.rates);
        self.believed_fill = self.refilled(self.believed_fill - spent, self.told);
        self.waited = 0;
        // x264 lowers its quantiser by a limited step a frame, and may have yet to find any work.
        let is_early = quantizer > BLURRED_QUANTIZER && spent < self.per_frame(self.rates) / 4.0;
        self.step = if is_early { 1 } else { self.longest_step() };
    }

    fn per_frame(&self, rates: Rates) -> f64 {
        f64::from(rates.bitrate) / self.fps
    }

    fn refilled(&self, fill: f64, rates: Rates) -> f64 {
        (fill.max(0.0) + self.per_frame(rates)).min(rates.capacity.into())
    }

    /// In frames.
    fn longest_step(&self) -> u32 {
        let buffer = f64::from(self.rates.capacity) / f64::from(self.rates.bitrate);
        let frames = (LONGEST_STEP.min(buffer * LARGEST_CREDIT) * self.fps).round() as u32;
        // x264 holds rates in bit/s in 32 bits.
        frames
            .min((i32::MAX / 1000 / self.rates.bitrate) as u32)
            .max(1)
    }
}
