//! An application that takes frames from a file by their numbers. One pipeline seeks and demuxes, and
//! feeds the pieces to another, which decodes them all at once.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst::{BufferFlags, ClockTime, SeekFlags};
use gst_app::{AppSink, AppSrc};
use gst_hw_meta::frame::DeviceMemory;
use gst_hw_tests::{Pipeline, TIMEOUT};

/// Up to this many frames ahead, reading on is better than a seek.
const NEAR: u64 = 30;

pub fn demuxer(file: &Path) -> &'static str {
    match file.extension().is_some_and(|extension| extension == "mp4") {
        true => "qtdemux name=demux demux.video_0",
        false => "matroskademux name=demux demux.video_0",
    }
}

/// A file with a constant frame rate.
pub struct Video {
    demuxer: Pipeline,
    caps: gst::Caps,
    frame: ClockTime,
    pub len: u64,
}

impl Video {
    pub fn open(file: &Path) -> Result<Self> {
        let demuxer = Pipeline::isolated(&format!(
            "filesrc name=file ! {} ! appsink name=out sync=false max-buffers=32",
            demuxer(file)
        ));
        demuxer.element("file").set_property("location", file);
        demuxer.set_state(gst::State::Playing)?;
        demuxer.state(TIMEOUT).0?;
        let pad = demuxer
            .element("out")
            .static_pad("sink")
            .context("no pad")?;
        let caps = pad.current_caps().context("no video")?;
        let rate = caps
            .structure(0)
            .context("no caps")?
            .get::<gst::Fraction>("framerate")?;
        let frame =
            ClockTime::SECOND.mul_div_round(rate.denom() as u64, rate.numer().max(1) as u64);
        let frame = frame.context("no frame rate")?;
        let duration = pad
            .peer_query_duration::<ClockTime>()
            .context("no duration")?;
        Ok(Self {
            demuxer,
            caps,
            frame,
            len: (duration + frame / 4) / frame,
        })
    }

    /// The finished frames with these numbers, which ascend, on the GPU.
    pub fn frames(&self, numbers: &[u64], devices: &gst::Context) -> Result<Vec<gst::Sample>> {
        let decoder = Pipeline::isolated(
            "appsrc name=in format=time max-bytes=0 ! hwnvdec \
             ! appsink name=out sync=false wait-on-eos=false caps=video/x-raw(memory:HwCuda)",
        );
        decoder.set_context(devices);
        let source = decoder.get::<AppSrc>("in");
        source.set_caps(Some(&self.caps));
        decoder.set_state(gst::State::Playing)?;
        let mut found = 0;
        for piece in numbers.chunk_by(|a, b| b - a <= NEAR) {
            found += self.feed(piece, &source)?;
        }
        source.end_of_stream()?;
        decoder.wait().map_err(anyhow::Error::msg)?;

        let sink = decoder.get::<AppSink>("out");
        let samples: Vec<_> =
            std::iter::from_fn(|| sink.try_pull_sample(ClockTime::ZERO)).collect();
        ensure!(
            samples.len() == found,
            "{} frames came for {numbers:?}",
            samples.len()
        );
        for buffer in samples.iter().flat_map(|sample| sample.buffer()) {
            DeviceMemory::of(buffer).context("not on the GPU")?.wait()?;
        }
        Ok(samples)
    }

    /// Feeds the buffers from the keyframe before the `wanted` frames up to the last of them.
    /// Returns how many of those the file has, as its duration may be that of a longer audio track.
    fn feed(&self, wanted: &[u64], source: &AppSrc) -> Result<usize> {
        let (mut next, mut found) = (Some(self.seek(wanted[0])?), HashSet::new());
        let mut flags = BufferFlags::DISCONT;
        while let Some(sample) = next {
            let number = self.number(&sample)?;
            // A hidden VP9 frame may have the timestamp of the shown one that follows it.
            if wanted.contains(&number) {
                found.insert(number);
            } else if found.len() == wanted.len() {
                break;
            } else {
                flags |= BufferFlags::DECODE_ONLY;
            }
            let mut buffer = sample.buffer_owned().context("no buffer")?;
            buffer.make_mut().set_flags(flags);
            source.push_buffer(buffer)?;
            (next, flags) = (self.next(), BufferFlags::empty());
        }
        Ok(found.len())
    }

    /// Gives the last keyframe that is shown no later than frame `number`.
    fn seek(&self, number: u64) -> Result<gst::Sample> {
        let flags = SeekFlags::FLUSH | SeekFlags::KEY_UNIT | SeekFlags::SNAP_BEFORE;
        // In an open group, the demuxer may land on the keyframe after it.
        for target in (0..=number).rev() {
            self.demuxer
                .seek_simple(flags, self.frame * target + self.frame / 2)?;
            let keyframe = self.next().context("the file ends too soon")?;
            if self.number(&keyframe)? <= number {
                return Ok(keyframe);
            }
        }
        anyhow::bail!("no keyframe comes before frame {number}")
    }

    fn next(&self) -> Option<gst::Sample> {
        self.demuxer.get::<AppSink>("out").try_pull_sample(TIMEOUT)
    }

    /// Pictures that an edit list hides have the highest number.
    fn number(&self, sample: &gst::Sample) -> Result<u64> {
        let segment = sample.segment().and_then(|s| s.downcast_ref::<ClockTime>());
        let pts = sample.buffer().and_then(|buffer| buffer.pts());
        let time = segment.context("no segment")?.to_stream_time_full(pts);
        let time = time.context("no timestamp")?.positive();
        Ok(time.map_or(u64::MAX, |time| (time + self.frame / 2) / self.frame))
    }
}
