//! One sink pad's frames, on their way into slots.

use std::time::Duration;

use gst::prelude::*;
use gst_hw_color::{Coding, Primaries, Space, Transfer};
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::Access;
use gst_hw_device::transfer::{Engine, MemoryKind, caps};
use gst_hw_meta::batch::{self, Slot};
use gst_hw_meta::hdr::{HdrMeta, Levels};
use gst_hw_render::{Job, Renderer};
use gst_video::VideoInfo;

use super::batcher::Entry;
use super::fit::Placement;
use super::running::Running;
use super::settings::Settings;
use super::shape::Shape;
use crate::orientation::OrientationTags;
use crate::outlet::Flow;
use crate::picture::{self, Picture};
use crate::unnamed_color;

struct Format {
    info: VideoInfo,
    picture: Picture,
    levels: Levels,
}

#[derive(Default)]
pub struct Stream {
    format: Option<Format>,
    segment: gst::FormattedSegment<gst::ClockTime>,
    tags: OrientationTags,
    /// Known from the first frame on.
    is_live: Option<bool>,
    /// The engine takes in the frames and uploads them.
    tools: Option<(Engine, Renderer)>,
}

impl Stream {
    /// Takes in any serialized event.
    pub fn follow(&mut self, event: &gst::EventRef) -> Result<()> {
        self.tags.follow(event);
        match event.view() {
            gst::EventView::StreamStart(_) => self.is_live = None,
            gst::EventView::Segment(event) => {
                self.segment = event.segment().downcast_ref().cloned().unwrap_or_default();
            }
            gst::EventView::Caps(event) => {
                let info = caps::video_info(event.caps())?;
                let plain = caps::without_memory(event.caps(), &MemoryKind::INPUTS);
                let (picture, levels) = (Picture::of(&plain)?, picture::levels(&plain));
                picture.check()?;
                self.format = Some(Format {
                    info,
                    picture,
                    levels,
                });
            }
            _ => {}
        }
        Ok(())
    }

    /// Draws `buffer`, which came through the pad of this `number`, into the open batch.
    pub fn add(
        &mut self,
        running: &Running,
        (pad, number, is_alone): (&gst::Pad, u32, bool),
        settings: &Settings,
        buffer: &gst::Buffer,
    ) -> Result<Flow> {
        let Some(format) = &self.format else {
            return Ok(Err(gst::FlowError::NotNegotiated));
        };
        let (meta, mut picture) = (HdrMeta::from_buffer(buffer), format.picture);
        if meta.as_ref().is_some_and(|meta| meta.reshaping.is_some()) {
            picture.colorimetry = "bt2100-pq".parse().expect("GStreamer knows it");
        } else {
            unnamed_color::refuse(buffer)?;
        }
        let (engine, renderer, frame) = match &mut self.tools {
            Some((engine, renderer)) => {
                let frame = engine.receive(buffer, &format.info, Access::Read)?;
                (engine, renderer, frame)
            }
            none => {
                let mut engine = running.new_engine();
                let frame = engine.receive(buffer, &format.info, Access::Read)?;
                let renderer = Renderer::new(running.device(frame.holder())?)?;
                let (engine, renderer) = none.insert((engine, renderer));
                (engine, renderer, frame)
            }
        };

        let (crop, orientation) = (frame.crop(), self.tags.orientation());
        let size = [crop.width, crop.height];
        let first_size = *running
            .first_size
            .lock()
            .get_or_insert(orientation.axes(size));
        let shape = Shape::new(settings, first_size)?;
        let aim = aim(buffer, &shape)?;
        let pixel_shape = picture::ratio(picture.pixel_shape);
        let placement = Placement::new(
            settings.fit,
            size,
            pixel_shape,
            orientation,
            shape.slot.size,
        );
        let job = Job {
            siting: picture.siting,
            meta: meta.as_ref(),
            stream_levels: format.levels,
            region: Some(placement.region()),
            orientation,
            place: Some(placement.place),
            ..Job::new(picture.space(), rgb_for(&picture))
        };
        // All that can take long is done before this stream's turn, so that it holds up no other.
        let frame = renderer.get_ready(engine, frame, &job, &shape.slot)?;
        frame.block().wait(Access::Read)?;

        let is_live = *self.is_live.get_or_insert_with(|| is_live(pad));
        let entry = Entry {
            device: &renderer.device().clone(),
            shape,
            aim,
            slot: Slot {
                index: 0,
                pad: number.into(),
                offset: buffer.offset(),
                pts: buffer.pts().into(),
                duration: buffer.duration().into(),
                stream_time: self.segment.to_stream_time(buffer.pts()).into(),
                running_time: self.segment.to_running_time(buffer.pts()).into(),
                upright_size: placement.upright_size,
                to_upright: placement.to_upright(),
                to_source: placement.to_source(crop),
            },
            timeout: (is_live || !is_alone).then(|| Duration::from_nanos(settings.timeout)),
        };
        // Giving up upstream's own memory waits for the kernel, so the last reference stays here.
        let draw = |engine: &mut Engine, target: &_| {
            // A frame then has the same pixels however it was reached.
            renderer.forget_scene();
            renderer.render(engine, frame.clone(), &job, target)
        };
        Ok(running.batcher.add(pad, entry, draw))
    }
}

/// The slots that the application has chosen for a frame, if any.
fn aim(buffer: &gst::BufferRef, shape: &Shape) -> Result<Option<Vec<usize>>> {
    let Some(slots) = batch::aim_of(buffer) else {
        return Ok(None);
    };
    let slots = Vec::from_iter(slots.into_iter().map(|slot| slot as usize));
    match slots.iter().find(|&&slot| slot >= shape.slots) {
        None => Ok(Some(slots)),
        Some(slot) => Err(Error::BadFrame(format!(
            "a frame is aimed at slot {slot}, but batch-size is {}",
            shape.slots
        ))),
    }
}

fn is_live(pad: &gst::Pad) -> bool {
    let mut latency = gst::query::Latency::new();
    pad.peer_query(&mut latency) && latency.result().0
}

/// Ordinary SDR keeps its light, as in the pictures that models were trained on. All else becomes BT.709.
fn rgb_for(picture: &Picture) -> Space {
    let mut space = picture.space();
    if !picture::is_ordinary(picture.colorimetry) {
        (space.transfer, space.primaries) = (Transfer::BT1886, Primaries::BT709);
    }
    space.coding = Coding {
        luma_weights: None,
        full_range: true,
        depth: 8,
    };
    space
}
