//! Follows the VBV buffer of the whole stream, and tells x264 what each of its frames may take.
//!
//! x264 counts time in the frames that it sees, and knows nothing of the bits of the others. So it
//! gets a bitrate and a buffer for each frame, which make up for that. Amounts are in kbit.

use x264_sys as sys;

/// x264 plans a large frame to the last bit that it is offered, and then overshoots a little.
const RESERVE: f64 = 1.0 / 32.0;

/// How much of the buffer x264 may wrongly believe to be there.
const TOLERANCE: f64 = 1.0 / 256.0;

/// Under this share of the buffer, x264's belief is worth a frame to correct.
const UNDERRATED: f64 = 0.85;

/// The most of the buffer that a change may be credited with for the pause before it.
const LARGEST_CREDIT: f64 = 1.0 / 3.0;

/// x264's own limit for a bitrate or a buffer.
const LARGEST_RATE: i32 = 2_000_000;

/// The buffer's size where none is set: the most that the property allows.
const LONGEST_SECONDS: i32 = 10;

pub fn capacity(params: &sys::x264_param_t) -> i32 {
    let rc = &params.rc;
    match rc.i_vbv_buffer_size {
        ..=0 => LARGEST_RATE.min(rc.i_vbv_max_bitrate * LONGEST_SECONDS),
        size => size,
    }
}

fn kbit(bytes: usize) -> f64 {
    bytes as f64 / 125.0
}

/// What to tell x264 for one frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rates {
    pub bitrate: i32,
    pub capacity: i32,
}

pub struct Budget {
    /// The frame rate that x264 assumes.
    fps: f64,
    bitrate: f64,
    capacity: f64,
    fill: f64,
    /// What x264 believes that the buffer holds.
    believed_fill: f64,
    /// What has flowed in since x264's last frame, less what went to other bits than x264's.
    income: f64,
}

impl Budget {
    /// `None` if there is no VBV buffer.
    pub fn new(params: &sys::x264_param_t) -> Option<Self> {
        let rc = &params.rc;
        let fps = f64::from(params.i_fps_num) / f64::from(params.i_fps_den);
        let (bitrate, capacity) = (rc.i_vbv_max_bitrate.into(), rc.i_vbv_buffer_size.into());
        let fill = f64::from(rc.f_vbv_buffer_init) * capacity;
        // At a constant bitrate x264 would start with a blurred picture and a nearly full buffer.
        let is_constant = rc.i_rc_method == sys::X264_RC_ABR as i32;
        (capacity > 0.0).then_some(Self {
            fps,
            bitrate,
            capacity,
            fill,
            believed_fill: fill,
            income: if is_constant { fill } else { bitrate / fps },
        })
    }

    pub fn set_rates(&mut self, params: &sys::x264_param_t) {
        self.bitrate = params.rc.i_vbv_max_bitrate.into();
        self.capacity = f64::from(capacity(params)).max(self.bitrate / self.fps);
        self.fill = self.fill.min(self.capacity);
    }

    /// Lets the time from one frame to the next pass.
    pub fn earn(&mut self, seconds: f64) {
        self.income += self.bitrate * seconds;
        self.fill = self.capacity.min(self.fill + self.bitrate * seconds);
    }

    pub fn spend(&mut self, bytes: usize) {
        self.fill = (self.fill - kbit(bytes)).max(0.0);
        self.income -= kbit(bytes);
    }

    /// Takes note of a frame that x264 wrote at `rates`, for its own part. It may not be sent.
    pub fn note_x264_frame(&mut self, rates: Rates, bytes: usize) {
        // The frame is no loss to the income of the next, as x264 counts it itself.
        self.income = kbit(bytes);
        let left = (self.believed_fill - kbit(bytes)).max(0.0);
        let refilled = left + f64::from(rates.bitrate) / self.fps;
        self.believed_fill = refilled.min(rates.capacity.into());
    }

    /// The most that the next frame may take.
    pub fn bytes_left(&self) -> usize {
        (self.spare() * 125.0) as usize
    }

    /// From 0 for an empty buffer to 1 for a full one.
    pub fn fullness(&self) -> f64 {
        self.fill / self.capacity
    }

    /// The frames in which an empty buffer fills.
    pub fn frames_to_fill(&self) -> u32 {
        (self.capacity / self.bitrate * self.fps).ceil() as u32
    }

    /// The rates with which x264's own rate control takes a change, and any that follow it.
    pub fn rates_for_motion(&self) -> Rates {
        // x264 plans within the capacity that it is told, whatever it believes.
        let is_mistaken = self.believed_fill > self.fill + self.capacity * TOLERANCE;
        let capacity = if is_mistaken {
            self.spare()
        } else {
            self.capacity
        };
        let most = (self.fill * LARGEST_CREDIT).max(self.bitrate / self.fps);
        self.rates(self.income.min(most).min(capacity), capacity)
    }

    /// The rates with which x264 aims to use all that is left, as it does when its buffer holds a
    /// single frame. At its next frame, however late, it will believe in no more than that.
    pub fn rates_for_all(&self) -> Rates {
        self.rates(self.spare(), self.spare())
    }

    /// Whether x264 would leave much of the buffer unused, as it believes it to be emptier.
    pub fn is_underrated(&self) -> bool {
        self.believed_fill < self.spare() * UNDERRATED
    }

    fn spare(&self) -> f64 {
        self.fill * (1.0 - RESERVE)
    }

    fn rates(&self, per_frame: f64, capacity: f64) -> Rates {
        let whole = |amount: f64| (amount as i32).clamp(1, LARGEST_RATE);
        Rates {
            bitrate: whole(per_frame * self.fps),
            capacity: whole(capacity),
        }
    }
}
