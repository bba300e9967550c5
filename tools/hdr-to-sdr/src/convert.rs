//! One conversion: the input file is split into tracks, which are muxed into the output.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;

use crate::elements::{self, child};
use crate::mp4::{Mp4, Patch};
use crate::progress::Position;
use crate::runner::Runner;
use crate::tally::Tally;
use crate::tracks::Tracks;

/// Returns the number of frames written.
pub fn convert(runner: &Runner, input: &File, output: &File) -> Result<u64> {
    let pipeline = elements::pipeline(
        "filesrc name=source ! parsebin name=parser mp4mux name=mux ! fdsink name=sink",
        output,
    )?;
    let (source, parser) = (child(&pipeline, "source"), child(&pipeline, "parser"));
    // Unlike the user's own name for the file, this one is always UTF-8.
    source.set_property("location", format!("/proc/self/fd/{}", input.as_raw_fd()));
    let is_lengthened =
        gst::version() < (1, 24, 0, 0) && read_trimmed_mp4_to_its_end(input, &source)?;

    let video = Tracks::route(&pipeline, &parser, &child(&pipeline, "mux"))?;
    let length = Cell::new(None);
    runner.run(&pipeline, || {
        let track = parser.src_pads().into_iter().next();
        length.set(
            track
                .and_then(|track| track.query_duration())
                .or(length.get()),
        );
        position(&video, length.get(), &source)
    })?;
    let frames = video.frames();
    ensure!(frames > 0, "none of its frames can be decoded");
    if let Some(loss) = video.losses(length.get().filter(|_| !is_lengthened)) {
        eprintln!("warning: {loss}; the file may be damaged");
    }
    let written = Mp4::open(output)?.context("the muxer wrote no MP4")?;
    written.remove_empty_tracks()?;
    written.choose_first_sound()?;
    Ok(frames)
}

/// GStreamer 1.22's `qtdemux` stops when a track's own times reach the movie's length, so a clip
/// whose start was trimmed by an edit list, as phones do, loses as much from its end. Shown a
/// longer movie, it stops where the edit list does. Returns whether that was needed.
fn read_trimmed_mp4_to_its_end(input: &File, source: &gst::Element) -> Result<bool> {
    let patch = Mp4::open(input)?.map(|mp4| mp4.untrimmed_length());
    let Some(Patch { offset, bytes }) = patch.transpose()?.flatten() else {
        return Ok(false);
    };
    let pulled = gst::PadProbeType::BUFFER | gst::PadProbeType::PULL;
    source.src_pads()[0].add_probe(pulled, move |_, info| {
        if let Some(start) = offset.checked_sub(info.offset)
            && let Some(buffer) = info.buffer_mut()
            && start as usize + bytes.len() <= buffer.size()
        {
            let written = buffer.make_mut().copy_from_slice(start as usize, &bytes);
            written.expect("the bytes fit");
        }
        gst::PadProbeReturn::Ok
    });
    Ok(true)
}

/// By time where the container knows its length, and otherwise by the bytes read.
fn position(video: &Tally, length: Option<gst::ClockTime>, source: &gst::Element) -> Position {
    let by_time = length.map(|length| (video.end().nseconds(), length.nseconds()));
    let by_bytes = || {
        let read = source.query_position::<gst::format::Bytes>()?;
        Some((*read, *source.query_duration::<gst::format::Bytes>()?))
    };
    let known = by_time.filter(|&(_, all)| all > 0).or_else(by_bytes);
    Position {
        frames: video.frames(),
        fraction: known.map(|(done, all)| (done as f64 / all as f64).min(0.99)),
    }
}
