//! Has x264 encode one frame, with the hints and the rates that suit the reason for it.

use gst_hw_meta::mb_info::{BlockMap, Grid, MbFeedback};

use super::budget::Budget;
use super::rate_factor::RateFactor;
use crate::enc::Error;
use crate::enc::coder::Request;
use crate::enc::hints::{self, Hints};
use crate::x264::{self, Encoder, FrameType};

/// The quantiser at which x264 honours every hint.
const COARSEST: u8 = 51;

/// What x264 is to make of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// An IDR picture. On a calm screen it takes all the bits that there are.
    Keyframe { is_calm: bool },
    /// A P picture under x264's own rate control, or a keyframe if it may cut and finds a new scene.
    Change { may_cut: bool },
    /// A P picture of a screen that is as good as still, as near this quantiser as the bits allow.
    Step { quantizer: u8 },
}

pub struct Driver {
    pub encoder: Encoder,
    hints: Hints,
    rate_factor: Option<RateFactor>,
    next_id: usize,
}

impl Driver {
    pub fn new(encoder: Encoder, grid: Grid) -> Self {
        Self {
            hints: Hints::new(grid),
            rate_factor: RateFactor::new(encoder.params()),
            next_id: 0,
            encoder,
        }
    }

    /// Takes note of each frame, whether x264 is going to get it or not.
    pub fn pass_frame(&mut self, unchanged: &BlockMap) {
        if !unchanged.is_full() {
            self.hints.note(unchanged);
        }
        self.rate_factor.iter_mut().for_each(RateFactor::pass_frame);
    }

    pub fn encode(
        &mut self,
        request: &Request,
        task: Task,
        mut budget: Option<&mut Budget>,
    ) -> Result<(x264::Output, MbFeedback), Error> {
        if let Task::Keyframe { is_calm } = task {
            // Only a frame makes x264 fill its buffer, and nothing before a keyframe has to be sent.
            if let Some(budget) = budget
                .as_deref_mut()
                .filter(|budget| is_calm && budget.is_underrated())
            {
                let all = BlockMap::uniform(request.unchanged.grid(), true);
                let idle = Task::Step {
                    quantizer: COARSEST,
                };
                self.call(request, idle, &all, Some(budget))?;
            }
            self.hints.expect_keyframe();
        }
        if let Some(rate_factor) = &mut self.rate_factor {
            let is_change = !matches!(task, Task::Step { .. });
            self.encoder
                .change_rate_factor(rate_factor.next(is_change))?;
        }
        let hinted = self.hints.next();
        let output = self.call(request, task, &hinted, budget)?;
        if output.is_keyframe {
            self.hints.note_keyframe();
        }
        let feedback = hints::feedback(hinted, output.skipped.as_deref());
        Ok((output, feedback))
    }

    fn call(
        &mut self,
        request: &Request,
        task: Task,
        hints: &BlockMap,
        budget: Option<&mut Budget>,
    ) -> Result<x264::Output, Error> {
        let (frame_type, quantizer, takes_all) = match task {
            Task::Keyframe { is_calm } => (FrameType::Idr, None, is_calm),
            Task::Change { may_cut: true } => (FrameType::Any, None, false),
            Task::Change { may_cut: false } => (FrameType::P, None, false),
            Task::Step { quantizer } => (FrameType::P, Some(quantizer), true),
        };
        let rates = budget.as_ref().map(|budget| match takes_all {
            true => budget.rates_for_all(),
            false => budget.rates_for_motion(),
        });
        if let Some(rates) = rates {
            self.encoder
                .change_rates(rates.bitrate, rates.bitrate, rates.capacity)?;
        }
        let output = self.encoder.encode(x264::Input {
            picture: request.picture.clone(),
            id: self.next_id,
            pts: request.slot.pts,
            frame_type,
            quantizer,
            field_order: None,
            hints: Some(hints),
        })?;
        let output = output.expect("settings that give x264 a delay are an obstacle");
        self.next_id += 1;
        if let (Some(budget), Some(rates)) = (budget, rates) {
            budget.note_x264_frame(rates, output.data.len());
        }
        Ok(output)
    }
}
