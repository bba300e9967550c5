//! One run of the encoder, from a first keyframe until it is drained or flushed.

use std::sync::Arc;

use gst::ClockTime;
use gst_hw_meta::mb_info::{BlockMap, Grid};
use gst_mbinfo_pixels::MappedFrame;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoInterlaceMode};

use super::canvas::Canvas;
use super::changes::Tracker;
use super::coder::{Coder, Request};
use super::direct::Direct;
use super::format::Format;
use super::idle::Idle;
use super::output::Outcome;
use super::screen::Screen;
use super::settings::Settings;
use super::stats::Stats;
use super::timeline::{Slot, Timeline};
use super::{Error, config, obstacles};
use crate::h264::Headers;

pub struct Session {
    format: Arc<Format>,
    grid: Grid,
    is_plain: bool,
    obstacle: Option<&'static str>,
    tracker: Tracker,
    /// `None` where x264 can read each input as it is, and none is needed again.
    canvas: Option<Canvas>,
    coder: Box<dyn Coder>,
    timeline: Timeline,
    idle: Idle,
    stats: Arc<Stats>,
}

impl Session {
    pub fn new(settings: &Settings, format: Arc<Format>, stats: Arc<Stats>) -> Result<Self, Error> {
        let grid = Grid::macroblocks(format.input.width(), format.input.height())?;
        let params = config::params(settings, &format)?;
        let is_plain = settings.is_plain();
        let obstacle = obstacles::to_splicing(&params).filter(|_| !is_plain);
        let coder: Box<dyn Coder> = if is_plain || obstacle.is_some() {
            let takes_hints = !is_plain && obstacles::to_hints(&params).is_none();
            let grid = takes_hints.then_some(grid);
            Box::new(Direct::open(params, format.coded.format(), grid)?)
        } else {
            Box::new(Screen::open(params, &format, grid)?)
        };

        let interval = ClockTime::from_mseconds(settings.get::<u32>("max-idle-interval").into());
        Ok(Self {
            tracker: Tracker::new(settings.get("mb-info"), grid),
            canvas: (!is_plain || !format.can_pass_through()).then(|| Canvas::new(&format, grid)),
            timeline: Timeline::new(coder.reordering()),
            idle: Idle::new(interval),
            format,
            grid,
            is_plain,
            obstacle,
            coder,
            stats,
        })
    }

    pub fn headers(&mut self) -> Result<Headers, Error> {
        self.coder.headers()
    }

    /// The most frames by which output follows input.
    pub fn delay(&self) -> u32 {
        self.coder.delay()
    }

    /// Whether the last picture is to be repeated through a gap or a silence.
    pub fn can_repeat(&self) -> bool {
        !self.is_plain
    }

    /// Why x264 gets every frame, although the `mb-info` property is not `off`.
    pub fn obstacle(&self) -> Option<&'static str> {
        self.obstacle
    }

    pub fn change_rates(&mut self, settings: &Settings) -> Result<(), Error> {
        let params = config::params(settings, &self.format)?;
        self.coder.change_rates(&params)
    }

    /// Takes a frame, and returns the frames that this completes, in the order they go out.
    pub fn push(
        &mut self,
        slot: Slot,
        buffer: &gst::BufferRef,
        force_keyframe: bool,
        may_leave_out: bool,
    ) -> Result<Vec<Outcome>, Error> {
        let is_repeat = gst_mbinfo_pixels::is_repeat(buffer);
        self.stats.frames.add(1);
        self.stats.repeated_frames.add(is_repeat.into());
        let frame = (!is_repeat)
            .then(|| MappedFrame::new(buffer, &self.format.input))
            .transpose()?;
        let input = frame.as_ref().map(MappedFrame::picture);

        let unchanged = match &input {
            Some(input) => {
                let is_keyframe = force_keyframe || self.coder.is_keyframe_due();
                let canvas = self.canvas.as_ref();
                self.tracker
                    .unchanged(canvas, input, buffer, is_keyframe, &self.stats)
            }
            None => BlockMap::uniform(self.grid, true),
        };
        if let (Some(canvas), Some(input)) = (&mut self.canvas, &input)
            && !unchanged.is_full()
        {
            self.coder.before_change(canvas, &unchanged);
            canvas.update(input, &unchanged)?;
        }

        let canvas = self.canvas.as_ref().filter(|canvas| !canvas.is_blank());
        let Some(picture) = canvas.map(Canvas::picture).or(input) else {
            // There is nothing to repeat.
            return Ok(self.counted(vec![Outcome::LeftOut(slot)]));
        };
        let is_mixed = self.format.input.interlace_mode() == VideoInterlaceMode::Mixed;
        let flags = buffer.video_flags();
        self.timeline.add(slot);
        let coded = self.coder.encode(Request {
            slot,
            picture,
            canvas,
            unchanged: &unchanged,
            force_keyframe,
            field_order: (is_mixed && flags.contains(VideoBufferFlags::INTERLACED))
                .then(|| flags.contains(VideoBufferFlags::TFF)),
        })?;
        let frame = coded.map(|coded| self.timeline.stamp(coded));
        let outcomes = frame.map(|frame| self.idle.push(frame, may_leave_out));
        Ok(self.counted(outcomes.unwrap_or_default()))
    }

    /// Completes every frame.
    pub fn drain(mut self) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::from_iter(self.idle.finish());
        for coded in self.coder.drain()? {
            outcomes.push(Outcome::Sent(self.timeline.stamp(coded)));
        }
        Ok(self.counted(outcomes))
    }

    fn counted(&self, outcomes: Vec<Outcome>) -> Vec<Outcome> {
        for outcome in &outcomes {
            match outcome {
                Outcome::Sent(frame) => self.stats.count(&frame.coded),
                Outcome::LeftOut(_) => self.stats.idle_frames.add(1),
            }
        }
        outcomes
    }
}
