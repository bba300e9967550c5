//! Runs streams from a file or `appsrc` into `appsink`, and counts the frames that are complete.

use std::path::PathBuf;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use anyhow::{Context, Result};
use gst::prelude::*;
use gst_hw_meta::frame::DeviceMemory;
use gst_hw_tests::{Picture, Pipeline, harness};
use parking_lot::Mutex;

use crate::clips::{Clip, Clips};
use crate::meter::{self, Counter, Rate};

/// Sources go round this many copies of their picture, which is more than any cache holds.
const COPIES: usize = 8;

/// Where a source's raw frames are.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    OurPool,
    ItsOwn,
    Device,
}

pub enum Source {
    /// With the number of frames after which it repeats.
    File(PathBuf, u64),
    /// A frame, repeated for ever. Its buffer's metas go with each copy.
    Raw(gst::Sample, Memory),
}

impl Source {
    pub fn file(clips: &Clips, clip: &Clip) -> Result<Self> {
        Ok(Self::File(clips.long(clip)?, clip.gop))
    }

    /// How often a frame is kept for checking.
    fn period(&self) -> u64 {
        match self {
            // A deinterlacer gives two frames for each.
            Self::File(_, gop) => 2 * gop,
            Self::Raw(..) => 48,
        }
    }
}

/// A stream's first frame, and its latest with the same picture.
pub type Kept = [Option<gst::Sample>; 2];

pub struct Run {
    pub pipeline: Pipeline,
    counters: Vec<Counter>,
    kept: Vec<Arc<Mutex<Kept>>>,
}

pub fn sample(picture: &Picture, colorimetry: &str) -> gst::Sample {
    let mut caps = picture.caps();
    caps.make_mut().set("colorimetry", colorimetry);
    gst::Sample::builder()
        .buffer(&picture.to_buffer())
        .caps(&caps)
        .build()
}

impl Run {
    /// Builds one pipeline with `streams` unlinked copies of `chain`, and plays it.
    pub fn start(source: &Source, chain: &str, streams: usize, is_paced: bool) -> Result<Self> {
        let first = if matches!(source, Source::File(..)) {
            "filesrc"
        } else {
            "appsrc format=time"
        };
        let branch = |n| {
            format!(
                "{first} name=in{n} ! {chain} ! appsink name=out{n} sync={is_paced} max-buffers=4 "
            )
        };
        let pipeline = Pipeline::new(&(0..streams).map(branch).collect::<String>());
        let (mut counters, mut kept) = (Vec::new(), Vec::new());
        for n in 0..streams {
            match source {
                Source::File(path, _) => pipeline
                    .element(&format!("in{n}"))
                    .set_property("location", path),
                Source::Raw(sample, memory) => {
                    feed(&pipeline.get(&format!("in{n}")), sample, *memory)?
                }
            }
            counters.push(Counter::default());
            kept.push(Arc::default());
        }
        let watched = counters.clone();
        pipeline
            .bus()
            .context("no bus")?
            .set_sync_handler(move |_, message| {
                if let gst::MessageView::Error(error) = message.view() {
                    watched
                        .iter()
                        .for_each(|counter| counter.end(format!("{error:?}")));
                }
                gst::BusSyncReply::Drop
            });
        for n in 0..streams {
            take_strides(&pipeline.get(&format!("out{n}")));
        }
        let _ = pipeline.set_state(gst::State::Playing);
        let started = Arc::new(Barrier::new(streams));
        for (n, (counter, kept)) in counters
            .iter()
            .cloned()
            .zip(kept.iter().cloned())
            .enumerate()
        {
            let sink = pipeline.get(&format!("out{n}"));
            let (period, started) = (source.period(), started.clone());
            std::thread::spawn(move || {
                let cause = consume(&sink, &counter, &kept, period, &started).err();
                counter
                    .end(cause.map_or("the clip is too short".into(), |cause| cause.to_string()));
            });
        }
        Ok(Self {
            pipeline,
            counters,
            kept,
        })
    }

    pub fn measure(&self, window: Duration) -> Result<Rate> {
        meter::measure(&self.counters, window)
    }

    /// Runs until the first stream has both of its frames to check.
    pub fn first_frames(self) -> Result<Kept> {
        while self.kept[0].lock()[1].is_none() {
            self.counters[0].read()?;
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(self.finish().remove(0))
    }

    /// Stops, and gives the frames to check.
    pub fn finish(self) -> Vec<Kept> {
        drop(self.pipeline);
        self.kept.iter().map(|kept| kept.lock().clone()).collect()
    }
}

/// Says that the sink reads `GstVideoMeta`, as an application that maps video frames does.
fn take_strides(sink: &gst_app::AppSink) {
    let pad = sink.static_pad("sink").expect("appsink has one");
    pad.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |_, probe| match probe
        .query_mut()
        .map(|q| q.view_mut())
    {
        Some(gst::QueryViewMut::Allocation(query)) => {
            query.add_allocation_meta::<gst_video::VideoMeta>(None);
            gst::PadProbeReturn::Handled
        }
        _ => gst::PadProbeReturn::Ok,
    });
}

fn consume(
    sink: &gst_app::AppSink,
    counter: &Counter,
    kept: &Mutex<Kept>,
    period: u64,
    started: &Barrier,
) -> Result<()> {
    for (number, sample) in (0..).zip(std::iter::from_fn(|| sink.pull_sample().ok())) {
        let buffer = sample.buffer().context("an empty sample")?;
        match DeviceMemory::of(buffer) {
            Some(memory) => memory.wait()?,
            // Upstream's decoders have finished a CUDA frame when they push it.
            None if buffer.peek_memory(0).is_type("gst.cuda.memory") => {}
            None => drop(buffer.map_readable()?),
        }
        // Streams of `nvh264dec` that are under way can keep another from starting.
        if number == 2 * COPIES as u64 {
            started.wait();
        }
        // By then the source has made its copies, and the pools have grown.
        if number >= 2 * COPIES as u64 {
            counter.reach(number);
        }
        if number % period == 0 {
            kept.lock()[usize::from(number > 0)] = Some(sample);
        }
    }
    Ok(())
}

fn feed(source: &gst_app::AppSrc, sample: &gst::Sample, memory: Memory) -> Result<()> {
    let (frame, caps) = sample
        .buffer_owned()
        .zip(sample.caps_owned())
        .context("an empty sample")?;
    let mut copies = Vec::new();
    source.set_caps(Some(&caps));
    if memory == Memory::Device {
        let mut upload = harness("hwupload derive-device=opencl", &caps);
        copies = (0..COPIES)
            .map(|_| upload.push_and_pull(frame.clone()))
            .collect::<Result<_, _>>()?;
        source.set_caps(upload.sinkpad().and_then(|pad| pad.current_caps()).as_ref());
    }
    let mut number = 0;
    let callbacks = gst_app::AppSrcCallbacks::builder().need_data(move |source, _| {
        // The pool exists only once the caps have gone downstream, with the first buffer.
        if copies.is_empty() && number > 0 {
            let copy = |_| match memory {
                Memory::OurPool => copy_into_pool(source, &frame, &caps),
                _ => frame.copy_deep().ok(),
            };
            copies = (0..COPIES)
                .map(copy)
                .collect::<Option<_>>()
                .expect("the frames can be allocated");
        }
        let mut buffer = copies.get(number % COPIES).unwrap_or(&frame).copy();
        buffer
            .make_mut()
            .set_pts(gst::ClockTime::SECOND * number as u64 / 30);
        number += 1;
        let _ = source.push_buffer(buffer);
    });
    source.set_callbacks(callbacks.build());
    Ok(())
}

fn copy_into_pool(
    source: &gst_app::AppSrc,
    frame: &gst::Buffer,
    caps: &gst::Caps,
) -> Option<gst::Buffer> {
    let mut query = gst::query::Allocation::new(Some(caps), true);
    source.static_pad("src")?.peer_query(&mut query);
    let (pool, size, ..) = query.allocation_pools().next()?;
    let (pool, mut config) = pool.map(|pool| (pool.clone(), pool.config()))?;
    config.set_params(Some(caps), size, 0, 0);
    config.add_option(gst_video::BUFFER_POOL_OPTION_VIDEO_META);
    pool.set_config(config)
        .and_then(|()| pool.set_active(true))
        .ok()?;
    let mut buffer = pool.acquire_buffer(None).ok()?;
    Picture::read(frame, caps).write(buffer.get_mut()?);
    Some(buffer)
}
