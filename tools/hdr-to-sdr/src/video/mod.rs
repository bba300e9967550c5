//! The video track: decoded, made upright, progressive and SDR, and encoded.

mod encoder;
mod geometry;
mod skip;
mod timing;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_hw_container::Time;
use parking_lot::Mutex;

use crate::convert::Job;
use crate::elements::{self, child, on_buffer, on_caps, on_event, running_time, sink_pad, src_pad};
use crate::runner::check;
use crate::source::Source;
use crate::tracks::Track;
use crate::{hardware, subtitles};
use timing::Timeline;

pub use encoder::Encoder;
pub use geometry::{LARGEST_SIDE, SMALLEST_SIDE, frame_size};
pub use timing::RESTART;

/// Holds enough for the sound to be read while a frame is decoded.
const QUEUE: &str = "queue max-size-buffers=8 max-size-bytes=0 max-size-time=0";
/// Until `cltonemap` a progressive frame is not touched: its crop and subtitles are only metas.
const FILTERS: &str = "\
    identity name=decoded ! cldeinterlace name=deinterlace fields=top \
    ! capsfilter name=croppable ! videocrop name=crop";

/// `pad` is the parser's, and has its first packet.
pub fn branch(
    job: &Arc<Job>,
    track: &Arc<Track>,
    pad: &gst::Pad,
    source: &Source,
) -> Result<gst::Bin> {
    let caps = elements::caps(pad);
    let fields = caps.structure(0).context("its video has no format")?;
    let (width, height) = frame_size(fields).unwrap_or_default();
    ensure!(
        width.max(height) <= LARGEST_SIDE,
        "its frames are {width}x{height}, and the limit is {LARGEST_SIDE} a side; scale it down first"
    );
    let hdrparse = gst::ElementFactory::find("hdrparse").expect("the plugin is registered");
    let parser = if hdrparse.can_sink_any_caps(&caps) {
        "hdrparse"
    } else {
        "identity"
    };
    let overlay = job.script.get().map_or("identity", subtitles::overlay);
    let bin = elements::decoding_bin(
        &format!("{QUEUE} ! {parser}"),
        &format!(
            "{FILTERS} ! {overlay} name=overlay ! cltonemap name=tonemap ! capsfilter name=size"
        ),
    )?;
    if let Some(script) = job.script.get() {
        subtitles::burn(
            &child(&bin, "overlay"),
            script,
            source.origin(),
            source.window(),
        )?;
    }

    let start = track.selection().source().start;
    // A raw stream's times are only the parser's count.
    if source.demuxer().is_some() && start > 0 {
        skip::skip_to(start, pad);
    }
    retime(job, track, &bin, timing::real_rate(fields));
    geometry::frame(&bin, track.header.picture.clone(), job.settings.height);
    encode(job, track, &bin)?;
    Ok(bin)
}

/// Ends `bin` in the encoder, whose packets go to the spool.
fn encode(job: &Arc<Job>, track: &Arc<Track>, bin: &gst::Bin) -> Result<()> {
    let encoder = (job.settings.encoder).bin(job.settings.container, job.threads)?;
    let output: gst::GhostPad = src_pad(bin).downcast().expect("a bin's pads are ghosts");
    bin.add(&encoder)?;
    output.set_target(Some(&src_pad(&encoder)))?;
    child(bin, "size").link(&encoder)?;

    let (job, counted, branch) = (job.clone(), track.clone(), bin.downgrade());
    on_buffer(&sink_pad(&encoder), move |pad, frame| {
        let start = running_time(pad, frame.pts()).unwrap_or(0);
        let end = start + elements::duration(frame);
        counted.packets.lock().play(start..end);
        let mut tally = counted.tally.lock();
        (tally.frames, tally.position) = (tally.frames + 1, end);
        if let (1, Some(branch)) = (tally.frames, branch.upgrade()) {
            job.report.console.say_once(&hardware::describe(&branch));
        }
        true
    });
    let track = track.clone();
    on_buffer(&src_pad(&encoder), move |pad, packet| {
        check(pad, keep(&track, pad, packet));
        false
    });
    Ok(())
}

/// Passes on the wanted frames, at their times in the output.
fn retime(job: &Arc<Job>, track: &Arc<Track>, bin: &gst::Bin, stated: Option<gst::Fraction>) {
    let timeline = Arc::new(Mutex::new(Timeline::new(stated)));
    let observed = timeline.clone();
    on_buffer(&sink_pad(bin), move |_, packet| {
        let mut timeline = observed.lock();
        timeline.observe(packet.pts(), packet.dts());
        // AVI's keyframes claim to be shown as they are decoded, ahead of their B-frames.
        let is_key = !packet.flags().contains(gst::BufferFlags::DELTA_UNIT);
        if timeline.lacks_shown_times && is_key && packet.pts() == packet.dts() {
            packet.make_mut().set_pts(None);
        }
        true
    });

    let selected = sink_pad(&child(bin, "deinterlace"));
    elements::restart_segment(&selected);
    // The headers have said how to turn the picture.
    on_event(&selected, |_, event| event.type_() != gst::EventType::Tag);

    // The encoder is told the first rate only, as it would start a new stream for another.
    let (decoded, rated) = (src_pad(&child(bin, "decoded")), timeline.clone());
    let first_rate = std::sync::OnceLock::new();
    on_caps(&decoded, move |_, caps| {
        let rate = timing::real_rate(caps);
        rated.lock().rate = rate;
        caps.set(
            "framerate",
            first_rate.get_or_init(|| rate.unwrap_or(0.into())),
        );
    });

    let (job, track) = (job.clone(), track.clone());
    on_buffer(&decoded, move |pad, frame| {
        let (mut timeline, mut tally) = (timeline.lock(), track.tally.lock());
        let time = running_time(pad, frame.pts());
        let span = timeline.place(time, elements::duration(frame));
        let start = time.unwrap_or(span.start);
        tally.decoded.push(start..start + span.end - span.start);
        if tally.decoded.len() == 2 && timeline.is_guessing() {
            let rate = timing::DEFAULT_RATE;
            (job.report).say(&format!(
                "The video has no timing: using {rate} frames a second"
            ));
        }

        let selection = track.selection();
        if span.start >= selection.source().end {
            selection.pass();
        }
        let Some(shown) = selection.frame(span) else {
            return false;
        };
        tally.wanted += 1;
        let frame = frame.make_mut();
        frame.set_pts(elements::timestamp(shown.start));
        frame.set_dts(None);
        frame.set_duration(elements::timestamp(shown.end - shown.start));
        true
    });
}

fn keep(track: &Track, pad: &gst::Pad, packet: &gst::Buffer) -> Result<()> {
    let caps = pad.current_caps().context("the encoder gives no format")?;
    // The muxer takes these from the caps.
    if packet.flags().contains(gst::BufferFlags::HEADER) && packet.pts().is_none() {
        return Ok(());
    }
    let start: Time = running_time(pad, packet.pts()).context("the encoder gives no times")?;
    let shown = start..start + elements::duration(packet);
    let mut packets = track.packets.lock();
    let kept = packets.add(caps, shown, &packet.map_readable()?)?;
    kept.decoded = running_time(pad, packet.dts()).unwrap_or(start);
    kept.is_key = !packet.flags().contains(gst::BufferFlags::DELTA_UNIT);
    Ok(())
}
