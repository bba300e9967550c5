//! One run of x264, from a first keyframe until it is drained or flushed.

use std::sync::Arc;

use gst::ClockTime;
use gst_hw_meta::mb_info::{BlockMap, Grid, MbFeedback};
use gst_mbinfo_pixels::{MappedFrame, Picture};
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoInterlaceMode};

use super::budget::{Budget, Rates};
use super::changes::Tracker;
use super::enums::MbInfoMode;
use super::format::Format;
use super::hints::Hints;
use super::settings::Settings;
use super::sharpness::{Change, Course, Sharpness};
use super::stats::Stats;
use super::timeline::{Slot, Timeline};
use super::{Error, config, planning};
use crate::CAT;
use crate::x264::{self, Encoder, FrameType};

/// What became of a frame.
pub enum Outcome {
    Encoded {
        slot: Slot,
        dts: ClockTime,
        is_keyframe: bool,
        buffer: gst::Buffer,
    },
    LeftOut(Slot),
}

/// A frame to encode.
struct Request<'a> {
    slot: Slot,
    /// `None` for a repeat of the last picture.
    picture: Option<Picture<'a>>,
    unchanged: BlockMap,
    force_keyframe: bool,
    field_order: Option<bool>,
}

/// What is remembered about a picture while it is inside x264.
struct Note {
    change: Change,
    hints: Option<BlockMap>,
}

pub struct Session {
    format: Arc<Format>,
    grid: Grid,
    max_idle_interval: Option<ClockTime>,
    obstacle_to_hints: Option<&'static str>,
    encoder: Encoder,
    tracker: Tracker,
    hints: Option<Hints>,
    sharpness: Sharpness,
    budget: Option<Budget>,
    /// Whether the settings ask for the deblocking filter.
    deblocks: bool,
    timeline: Timeline<Note>,
    next_id: usize,
    last_keyframe_id: usize,
    last_output: ClockTime,
    stats: Arc<Stats>,
}

impl Session {
    pub fn new(settings: &Settings, format: Arc<Format>, stats: Arc<Stats>) -> Result<Self, Error> {
        let grid = Grid::macroblocks(format.input.width(), format.input.height())?;
        let mut params = config::params(settings, &format)?;

        let mode: MbInfoMode = settings.get("mb-info");
        let is_on = mode != MbInfoMode::Off;
        let obstacle_to_hints = config::obstacle_to_hints(&params).filter(|_| is_on);
        let uses_hints = is_on && obstacle_to_hints.is_none();
        params.analyse.b_mb_info = uses_hints.into();
        params.analyse.b_mb_info_update = uses_hints.into();

        // Every pass has to encode the same frames, but sharpness depends on the pass.
        let is_multipass = params.rc.b_stat_read != 0 || params.rc.b_stat_write != 0;
        let max_idle_interval = Some(settings.get::<u32>("max-idle-interval"))
            .filter(|&interval| interval > 0 && is_on && !is_multipass)
            .map(|interval| ClockTime::from_mseconds(interval.into()));
        let may_idle = max_idle_interval.is_some();
        let mode = if uses_hints || may_idle {
            mode
        } else {
            MbInfoMode::Off
        };

        let open = if uses_hints && may_idle {
            planning::open_for_a_screen
        } else {
            Encoder::open
        };
        let encoder = open(params, format.coded.format())?;
        Ok(Self {
            tracker: Tracker::new(mode, &format, grid),
            hints: uses_hints.then(|| Hints::new(grid)),
            sharpness: Sharpness::new(
                grid.blocks(),
                encoder.params().i_slice_count.max(1) as usize,
            ),
            // A lookahead would plan all the frames that it holds at one frame's raised bitrate.
            budget: Budget::new(encoder.params()).filter(|_| may_idle && encoder.max_delay() == 0),
            deblocks: encoder.params().b_deblocking_filter != 0,
            timeline: Timeline::new(encoder.reordering()),
            next_id: 0,
            last_keyframe_id: 0,
            last_output: ClockTime::ZERO,
            format,
            grid,
            max_idle_interval,
            obstacle_to_hints,
            encoder,
            stats,
        })
    }

    pub fn headers(&mut self) -> Result<x264::Headers, Error> {
        Ok(self.encoder.headers()?)
    }

    /// The most frames by which output follows input.
    pub fn delay(&self) -> u32 {
        self.encoder.max_delay()
    }

    /// `None` if every frame is encoded.
    pub fn max_idle_interval(&self) -> Option<ClockTime> {
        self.max_idle_interval
    }

    /// Why hints are off although the `mb-info` property asks for them.
    pub fn obstacle_to_hints(&self) -> Option<&'static str> {
        self.obstacle_to_hints
    }

    pub fn change_rates(&mut self, settings: &Settings) -> Result<(), Error> {
        let rc = config::params(settings, &self.format)?.rc;
        self.encoder
            .change_rates(rc.i_bitrate, rc.i_vbv_max_bitrate, rc.i_vbv_buffer_size)?;
        if let Some(budget) = &mut self.budget
            && rc.i_vbv_buffer_size > 0
        {
            budget.set_rates(Rates {
                bitrate: rc.i_bitrate,
                capacity: rc.i_vbv_buffer_size,
            });
        }
        Ok(())
    }

    /// Takes a frame, and returns the frames that this completes, in the order they go out.
    pub fn push(
        &mut self,
        slot: Slot,
        buffer: &gst::BufferRef,
        force_keyframe: bool,
    ) -> Result<Vec<Outcome>, Error> {
        let is_repeat = gst_mbinfo_pixels::is_repeat(buffer);
        self.stats.frames.add(1);
        self.stats.repeated_frames.add(is_repeat.into());
        if is_repeat && self.tracker.picture().is_none() {
            return Ok(vec![self.leave_out(slot)]);
        }

        let frame = (!is_repeat)
            .then(|| MappedFrame::new(buffer, &self.format.input))
            .transpose()?;
        let picture = frame.as_ref().map(MappedFrame::picture);
        let is_keyframe = force_keyframe || self.is_keyframe_due();
        let unchanged = match &picture {
            Some(picture) => self
                .tracker
                .absorb(picture, buffer, is_keyframe, &self.stats)?,
            None => BlockMap::uniform(self.grid, true),
        };

        let left_out = self.timeline.add_frame(slot);
        let mut outcomes = Vec::from_iter(left_out.map(|slot| self.leave_out(slot)));
        if force_keyframe || !unchanged.is_full() || !self.may_rest() {
            let is_mixed = self.format.input.interlace_mode() == VideoInterlaceMode::Mixed;
            let flags = buffer.video_flags();
            let field_order = (is_mixed && flags.contains(VideoBufferFlags::INTERLACED))
                .then(|| flags.contains(VideoBufferFlags::TFF));
            let request = Request {
                slot,
                picture,
                unchanged,
                force_keyframe,
                field_order,
            };
            outcomes.extend(self.encode(request)?);
        } else if let Some(budget) = &mut self.budget {
            budget.rest();
        }
        Ok(outcomes)
    }

    /// Completes every frame. The last one is always encoded, so a recording keeps its length.
    pub fn drain(mut self) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::new();
        if let Some(slot) = self.timeline.spare_frame() {
            outcomes.extend(self.encode(Request {
                slot,
                picture: None,
                unchanged: BlockMap::uniform(self.grid, true),
                force_keyframe: false,
                field_order: None,
            })?);
        }
        for output in self.encoder.drain()? {
            outcomes.push(self.complete(output));
        }
        Ok(outcomes)
    }

    /// Whether an unchanged frame can go without being encoded.
    fn may_rest(&self) -> bool {
        let (Some(interval), Some(next)) = (self.max_idle_interval, self.timeline.oldest_frame())
        else {
            return false;
        };
        let silence = next
            .pts
            .saturating_add(next.duration)
            .checked_sub(self.last_output);
        let is_saving = self
            .budget
            .as_ref()
            .is_some_and(|budget| !budget.is_step_due());
        // Timestamps are rounded, so a frame that ends on the interval may seem to pass it.
        silence.is_some_and(|silence| silence <= interval + ClockTime::USECOND)
            && (self.sharpness.is_sharp() || is_saving)
            && self
                .timeline
                .pictures()
                .all(|note| note.change == Change::None)
    }

    fn is_keyframe_due(&self) -> bool {
        let params = self.encoder.params();
        params.b_intra_refresh == 0
            && self.next_id - self.last_keyframe_id >= params.i_keyint_max as usize
    }

    fn encode(&mut self, request: Request) -> Result<Option<Outcome>, Error> {
        let id = self.next_id;
        let is_keyframe = request.force_keyframe || self.is_keyframe_due();
        let change = if request.force_keyframe {
            Change::Large
        } else {
            Change::of(&request.unchanged)
        };
        let frame_type = self.frame_type(request.force_keyframe, change);
        let mut hints = self
            .hints
            .as_mut()
            .map(|hints| hints.next(&request.unchanged));
        // With frame threads, the next frame has begun by the time that a keyframe comes out.
        if is_keyframe {
            self.note_keyframe(id);
            hints = hints.map(|_| BlockMap::uniform(self.grid, false));
        }
        self.next_id += 1;

        let changed_blocks = self.grid.blocks() - request.unchanged.count();
        let course = self.steer(change, changed_blocks, is_keyframe)?;
        let picture = self.tracker.picture().or(request.picture);
        let output = self.encoder.encode(x264::Input {
            picture: picture.expect("only a picture that was kept is repeated"),
            id,
            pts: request.slot.pts,
            frame_type,
            quantizer: course.map(Course::quantizer),
            field_order: request.field_order,
            hints: hints.as_ref(),
        })?;
        self.timeline.add_picture(id, Note { change, hints });
        Ok(output.map(|output| self.complete(output)))
    }

    /// Tells x264 the frame's rates. Says how to code it, if not as rate control would.
    fn steer(
        &mut self,
        change: Change,
        changed_blocks: usize,
        is_keyframe: bool,
    ) -> Result<Option<Course>, Error> {
        let Some(budget) = &mut self.budget else {
            return Ok(None);
        };
        let Rates { bitrate, capacity } =
            budget.plan(change != Change::None && self.sharpness.is_sharp());
        self.encoder.change_rates(bitrate, bitrate, capacity)?;

        let is_free = !is_keyframe && budget.has_room_for(changed_blocks);
        let course = self.sharpness.course(change).filter(|_| is_free);
        // The filter does nothing at so fine a quantiser, but would still visit every block.
        self.encoder
            .change_deblocking(self.deblocks && course != Some(Course::Hold))?;
        Ok(course)
    }

    fn frame_type(&self, force_keyframe: bool, change: Change) -> FrameType {
        let may_idle = self.max_idle_interval.is_some();
        let params = self.encoder.params();
        match force_keyframe {
            // A wave of intra blocks takes many frames, which an idle screen does not send.
            true if params.b_intra_refresh != 0 && !may_idle => FrameType::IntraRefresh,
            true => FrameType::Idr,
            false if self.is_keyframe_due() => FrameType::Any,
            // The timeline can move only pictures that x264 does not reorder.
            false if may_idle && change == Change::None && params.i_bframe > 0 => FrameType::P,
            false => FrameType::Any,
        }
    }

    fn note_keyframe(&mut self, id: usize) {
        if id > self.last_keyframe_id {
            self.last_keyframe_id = id;
            if let Some(hints) = &mut self.hints {
                hints.restart();
            }
        }
    }

    fn complete(&mut self, output: x264::Output) -> Outcome {
        let x264::Output {
            id,
            data,
            is_keyframe,
            quantizer,
            skipped,
        } = output;
        let (slot, dts, note) = self
            .timeline
            .finish(id)
            .expect("x264 returns what it was given");
        let (change, bytes) = (
            if is_keyframe {
                Change::Large
            } else {
                note.change
            },
            data.len(),
        );
        gst::log!(
            CAT,
            "Picture {id}: QP {quantizer}, {bytes} bytes, change: {change:?}"
        );

        self.last_output = slot.pts;
        self.sharpness
            .observe(change, quantizer, bytes, self.encoder.bytes_per_frame());
        if let Some(budget) = &mut self.budget {
            budget.spend(bytes, quantizer);
        }
        if is_keyframe {
            self.note_keyframe(id);
        }

        let mut buffer = gst::Buffer::from_mut_slice(data);
        self.stats.encoded_frames.add(1);
        if let Some(hinted) = note.hints {
            let skipped = skipped.and_then(|flags| BlockMap::from_flags(self.grid, &flags).ok());
            let skipped = skipped.unwrap_or_else(|| BlockMap::uniform(self.grid, false));
            self.stats.hinted_blocks.add(hinted.count());
            self.stats.skipped_blocks.add(skipped.count());
            MbFeedback { hinted, skipped }.attach(buffer.make_mut());
        }
        Outcome::Encoded {
            slot,
            dts,
            is_keyframe,
            buffer,
        }
    }

    fn leave_out(&self, slot: Slot) -> Outcome {
        self.stats.idle_frames.add(1);
        Outcome::LeftOut(slot)
    }
}
