//! Encodes each frame in the cheapest way that serves.
//!
//! An unchanged frame is a still, and a small change is a patch (`patches`). x264 (`setup`,
//! `driver`) gets the large changes, the keyframes (`keyframes`, `replay`), and a few frames that
//! sharpen the picture after those (`sharpness`). One VBV buffer covers them all (`budget`).

mod budget;
mod driver;
mod keyframes;
mod patches;
mod rate_factor;
mod replay;
mod setup;
mod sharpness;

use gst::ClockTime;
use gst_hw_meta::mb_info::{BlockMap, Grid, MbFeedback};

use self::budget::Budget;
use self::driver::{Driver, Task};
use self::keyframes::Keyframes;
use self::patches::Patches;
use self::replay::Replay;
use self::sharpness::Sharpness;
use super::Error;
use super::canvas::Canvas;
use super::coder::{Coded, Coder, Origin, Request};
use super::format::Format;
use crate::CAT;
use crate::h264::{self, Headers, Quantizer, Splicer};
use crate::x264::Params;

/// The seconds after a large change until the screen counts as calm. Sharpening between the
/// notches of a mouse wheel would be wasted.
const CALM_SECONDS: f64 = 0.11;

/// A keyframe from a VBV buffer at least this full is as good as any later one would be.
const GOOD_FULLNESS: f64 = 0.85;

pub struct Screen {
    driver: Driver,
    splicer: Splicer,
    patches: Patches,
    keyframes: Keyframes,
    replay: Replay,
    sharpness: Sharpness,
    budget: Option<Budget>,
    frame_interval: ClockTime,
    has_frame_rate: bool,
    last_pts: Option<ClockTime>,
    /// The stills and patches since x264's last picture.
    run: u32,
    seconds_since_motion: f64,
}

impl Screen {
    pub fn open(mut params: Params, format: &Format, grid: Grid) -> Result<Self, Error> {
        let keyframes = Keyframes::take_over(&mut params);
        let mut encoder = setup::open(params, format.coded.format(), grid)?;
        let headers = encoder.headers()?;
        let (params, size) = (encoder.params(), (grid.columns(), grid.rows()));
        Ok(Self {
            splicer: Splicer::new(&headers, format.framing(), params.b_aud != 0, size)?,
            patches: Patches::new(grid),
            keyframes,
            replay: Replay::default(),
            sharpness: Sharpness::new(params, grid.blocks()),
            budget: Budget::new(params),
            frame_interval: format.frame_interval(),
            has_frame_rate: format.input.fps().numer() > 0,
            last_pts: None,
            run: 0,
            seconds_since_motion: CALM_SECONDS,
            driver: Driver::new(encoder, grid),
        })
    }

    fn pass_time(&mut self, pts: ClockTime) {
        let elapsed = match self.last_pts.replace(pts) {
            None => ClockTime::ZERO,
            Some(last) if pts > last && !self.has_frame_rate => pts - last,
            Some(_) => self.frame_interval,
        };
        let seconds = elapsed.seconds_f64();
        self.seconds_since_motion += seconds;
        self.patches.earn(seconds);
        self.replay.pass_time(seconds);
        if let Some(budget) = &mut self.budget {
            budget.earn(seconds);
        }
    }

    fn bytes_left(&self) -> usize {
        self.budget.as_ref().map_or(usize::MAX, Budget::bytes_left)
    }

    fn fullness(&self) -> f64 {
        self.budget.as_ref().map_or(1.0, Budget::fullness)
    }

    /// Whether bits spent on sharpening now would be missing from the next keyframe.
    fn is_saving(&self) -> bool {
        let frames = self.budget.as_ref().map_or(0, Budget::frames_to_fill);
        let frames = frames.min(self.keyframes.interval() / 2);
        (1..frames).contains(&self.keyframes.frames_left())
    }

    fn spend(&mut self, bytes: usize) {
        if let Some(budget) = &mut self.budget {
            budget.spend(bytes);
        }
    }

    fn choose(&mut self, request: &Request) -> Result<Coded, Error> {
        let is_small = self.patches.can_cover(request.unchanged);
        let is_calm = is_small && self.seconds_since_motion >= CALM_SECONDS;
        let is_keyframe = request.force_keyframe || self.keyframes.is_due();

        if is_keyframe && !self.replay.rewind(self.bytes_left()) {
            return self.ask_x264(request, Task::Keyframe { is_calm });
        }
        if self.replay.is_behind() {
            let coded = self.catch_up(request, is_calm)?;
            // An IDR picture that nobody asked for is no reason to split a recording.
            return Ok(Coded {
                is_keyframe,
                ..coded
            });
        }
        let has_work = !self.sharpness.is_sharp() || self.patches.has_backlog();
        let is_step_due =
            has_work && !self.is_saving() && self.fullness() >= self.sharpness.fullness_needed();
        let may_go_on = self.run < h264::LONGEST_RUN;
        if is_calm && (is_step_due || !may_go_on) {
            let quantizer = self.sharpness.for_step(self.bytes_left());
            return self.ask_x264(request, Task::Step { quantizer });
        }
        if is_small
            && may_go_on
            && let Some(coded) = self.do_without_x264(request)?
        {
            return Ok(coded);
        }
        let may_cut = self.keyframes.allows_cut();
        self.ask_x264(request, Task::Change { may_cut })
    }

    /// Goes on with a replay. One that cannot go on ends in an IDR picture, if possible once the
    /// VBV buffer has filled.
    fn catch_up(&mut self, request: &Request, is_calm: bool) -> Result<Coded, Error> {
        let is_saving = self.is_saving() && !request.force_keyframe;
        let bytes_left = if is_saving { 0 } else { self.bytes_left() };
        if let Some(recorded) = self
            .replay
            .upcoming()
            .filter(|data| data.len() <= bytes_left)
        {
            let data = self.splicer.adopt(recorded)?;
            self.replay.advance();
            self.run = 0;
            let nothing = BlockMap::uniform(request.unchanged.grid(), false);
            return Ok(self.own(request, data, Origin::Replay, nothing));
        }
        let may_wait =
            is_calm && (is_saving || self.fullness() < 1.0) && self.run < h264::LONGEST_RUN;
        if may_wait && let Some(coded) = self.do_without_x264(request)? {
            return Ok(coded);
        }
        self.ask_x264(request, Task::Keyframe { is_calm })
    }

    /// A still or a patch. `None` if a patch would be too large.
    fn do_without_x264(&mut self, request: &Request) -> Result<Option<Coded>, Error> {
        self.run += 1;
        let skipped = self.patches.take_skipped(request.unchanged);
        if !skipped.is_full()
            && let Some(data) = self.patch(request, &skipped)?
        {
            return Ok(Some(self.own(request, data, Origin::Patch, skipped)));
        }
        if !request.unchanged.is_full() {
            return Ok(None);
        }
        let data = self.splicer.still()?;
        Ok(Some(self.own(
            request,
            data,
            Origin::Still,
            request.unchanged.clone(),
        )))
    }

    fn patch(&mut self, request: &Request, skipped: &BlockMap) -> Result<Option<Vec<u8>>, Error> {
        let wanted = request.canvas.expect("only plain x264 has none").frame();
        let encoder = &self.driver.encoder;
        let quantizer = match encoder.is_lossless() {
            true => Quantizer::lossless(wanted.depth()),
            false => Quantizer::new(self.sharpness.for_patch(), wanted.depth()),
        };
        let decoded = encoder.decoded().filter(|_| !self.replay.is_behind());
        let limit = self.patches.allowance().min(self.bytes_left());
        let macroblocks = self.patches.macroblocks(wanted, decoded, skipped);
        let data = self.splicer.patch(macroblocks, quantizer, limit)?;
        // Paying for a failure too keeps a video from being tried at length in every frame.
        self.patches
            .spend(data.as_ref().map_or(limit, Vec::len), request.unchanged);
        Ok(data)
    }

    fn own(&mut self, request: &Request, data: Vec<u8>, origin: Origin, kept: BlockMap) -> Coded {
        self.spend(data.len());
        Coded {
            number: request.slot.number,
            data,
            origin,
            is_keyframe: false,
            feedback: Some(MbFeedback {
                hinted: kept.clone(),
                skipped: kept,
            }),
        }
    }

    fn ask_x264(&mut self, request: &Request, task: Task) -> Result<Coded, Error> {
        let (allowed, fullness) = (self.bytes_left(), self.fullness());
        if let Some(threshold) = self.keyframes.scenecut() {
            self.driver.encoder.change_scenecut(threshold)?;
        }
        let (output, feedback) = self.driver.encode(request, task, self.budget.as_mut())?;
        let data = self.splicer.adopt(&output.data)?;
        self.spend(data.len());
        let (quantizer, bytes) = (output.quantizer, data.len());
        gst::log!(CAT, "{task:?}: QP {quantizer}, {bytes} bytes of {allowed}");

        self.run = 0;
        self.patches.clear();
        match task {
            Task::Step { .. } => {
                let decoded = self.driver.encoder.decoded();
                let error = || Some(decoded?.worst_row_error(request.canvas?.frame()));
                (self.sharpness).note_step(quantizer, (bytes, allowed), fullness, error);
            }
            Task::Keyframe { .. } => self.sharpness.note_blur(quantizer),
            Task::Change { .. } => {
                self.sharpness.note_blur(quantizer);
                self.seconds_since_motion = 0.0;
            }
        }
        match output.is_keyframe {
            true => self
                .replay
                .record_keyframe(output.data, fullness >= GOOD_FULLNESS),
            false => self.replay.record(output.data),
        }
        Ok(Coded {
            number: request.slot.number,
            data,
            origin: Origin::X264,
            is_keyframe: output.is_keyframe,
            feedback: Some(feedback),
        })
    }
}

impl Coder for Screen {
    fn headers(&mut self) -> Result<Headers, Error> {
        Ok(self.splicer.headers().clone())
    }

    fn is_keyframe_due(&self) -> bool {
        self.keyframes.is_due()
    }

    fn change_rates(&mut self, params: &Params) -> Result<(), Error> {
        if let Some(budget) = &mut self.budget {
            budget.set_rates(params);
        }
        Ok(())
    }

    fn before_change(&mut self, canvas: &Canvas, unchanged: &BlockMap) {
        self.replay.note_change();
        if self.patches.can_cover(unchanged) {
            self.patches.keep_originals(canvas.frame(), unchanged);
        }
    }

    fn encode(&mut self, request: Request) -> Result<Option<Coded>, Error> {
        self.pass_time(request.slot.pts);
        self.driver.pass_frame(request.unchanged);
        let coded = self.choose(&request)?;
        self.keyframes.pass_frame(coded.is_keyframe);
        Ok(Some(coded))
    }
}
