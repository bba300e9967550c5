//! A sound track: copied if every player knows its codec, and otherwise encoded as AAC.

mod pcm;

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_audio::AudioInfo;
use gst_hw_container::{SECOND, Time};
use parking_lot::Mutex;

use crate::convert::Job;
use crate::elements::{self, child, on_buffer, on_caps, running_time, sink_pad, src_pad};
use crate::runner::check;
use crate::tracks::Track;
use crate::video::RESTART;

/// AAC in ADTS is not among these: broadcasts change its channels on the way, and MP4 cannot.
const COPIED: &str =
    "audio/mpeg, mpegversion=4, stream-format=raw; audio/mpeg, mpegversion=1, layer=3";
/// `audiorate` fills holes, which would otherwise put the sound ahead of the picture. Intensity
/// stereo would leak one channel into the next.
const ENCODING: &str = "\
    audioconvert name=decoded ! audio/x-raw, layout=interleaved ! identity name=place \
    ! audioconvert ! audioresample ! capsfilter name=format ! identity name=select \
    ! audiorate name=fill skip-to-first=true ! avenc_aac name=aac aac-is=false";
const BITS_A_CHANNEL: i32 = 96_000;
/// The samples in an AAC packet. The encoder's first packet has only silence.
const AAC_FRAME: i64 = 1024;
/// Copied packets this far ahead of the start are kept at first, for the decoder to warm up on.
const WARM_UP: Time = SECOND;

pub fn branch(job: &Job, track: &Arc<Track>, caps: &gst::Caps) -> Result<gst::Bin> {
    let parts = track.selection().parts();
    ensure!(
        parts.iter().all(|part| part.speed == 1.0),
        "its edit list changes the speed of the sound"
    );
    let copied: gst::Caps = COPIED.parse()?;
    let channels = caps.structure(0).and_then(|s| s.get("channels").ok());
    // Packets can be cut to the sample only at the two ends of a track.
    let (bin, treatment) = match channels.unwrap_or(2) {
        _ if parts.len() <= 1 && caps.is_subset(&copied) => (copy(track)?, "copied"),
        channels @ 7.. => (
            encode(track, channels)?,
            "mixed down to 5.1 and encoded as AAC",
        ),
        channels => (encode(track, channels)?, "encoded as AAC"),
    };
    (job.report).routine(&format!("Audio {}: {treatment}", track.name()));
    Ok(bin)
}

fn copy(track: &Arc<Track>) -> Result<gst::Bin> {
    let (bin, track, clock) = (elements::bin("identity")?, track.clone(), Clock::new());
    on_buffer(&src_pad(&bin), move |pad, packet| {
        let span = clock.lock().place(pad, packet, packet_length(pad, packet));
        let selection = track.selection();
        if let Some(part) = selection.parts().first()
            && (part.source.start - WARM_UP..part.source.end).contains(&span.start)
        {
            let shift = part.at - part.source.start;
            check(
                pad,
                keep(&track, pad, packet, span.start + shift..span.end + shift),
            );
            if let Some((_, played)) = selection.pieces(span).next() {
                track.packets.lock().play(played);
            }
        }
        false
    });
    Ok(bin)
}

/// Matroska gives no lengths.
fn packet_length(pad: &gst::Pad, packet: &gst::BufferRef) -> Time {
    let usual = || Some(time_of(AAC_FRAME, rate(&pad.current_caps()?)?));
    match elements::duration(packet) {
        0 => usual().unwrap_or(0),
        stated => stated,
    }
}

fn rate(caps: &gst::Caps) -> Option<u32> {
    let rate: i32 = caps.structure(0)?.get("rate").ok()?;
    (rate > 0).then_some(rate as u32)
}

fn keep(track: &Track, pad: &gst::Pad, packet: &gst::Buffer, shown: Range<Time>) -> Result<()> {
    let caps = pad.current_caps().context("its sound has no format")?;
    let data = packet.map_readable()?;
    track.packets.lock().add(caps, shown, &data).map(drop)
}

fn encode(track: &Arc<Track>, channels: i32) -> Result<gst::Bin> {
    let bin = elements::decoding_bin("queue", ENCODING)?;
    let bitrate = BITS_A_CHANNEL * channels.clamp(1, 5);
    child(&bin, "aac").set_property("bitrate", bitrate);
    if elements::media_type(&track.caps) == pcm::BLU_RAY {
        pcm::unpack_blu_ray(&sink_pad(&bin));
    }
    let (decoded, format) = (sink_pad(&child(&bin, "place")), child(&bin, "format"));
    pcm::place_speakers(&decoded, track.header.speakers.clone());
    // Few players know other layouts of five channels or more than AAC's own 5.0 and 5.1.
    let surround = format.clone();
    on_caps(&decoded, move |pad, caps| {
        if let (Ok(count @ 5..), false) = (caps.get::<i32>("channels"), pad.has_current_caps()) {
            let (channels, mask) = if count == 5 { (5, 0x37) } else { (6, 0x3f) };
            let caps = gst_audio::AudioCapsBuilder::new().channels(channels);
            surround.set_property("caps", caps.channel_mask(mask).build());
        }
    });

    // Later rates and channels are converted to the first.
    on_caps(&sink_pad(&child(&bin, "fill")), move |pad, caps| {
        if !pad.has_current_caps() {
            format.set_property("caps", gst::Caps::from(caps.to_owned()));
        }
    });
    select(&src_pad(&child(&bin, "select")), track.clone());

    // The encoder gives its silence the time of the first sample, so all else would be late.
    let track = track.clone();
    on_buffer(&src_pad(&bin), move |pad, packet| {
        let rate = pad.current_caps().as_ref().and_then(rate);
        let rate = rate.expect("the encoder has set its caps");
        let (start, index) = {
            let packets = track.packets.lock();
            let start = packets.played.as_ref().map_or(0, |played| played.start);
            (start, packets.list.len() as i64)
        };
        let time = |index: i64| start + time_of(index * AAC_FRAME, rate);
        check(pad, keep(&track, pad, packet, time(index - 1)..time(index)));
        false
    });
    Ok(bin)
}

fn time_of(samples: i64, rate: u32) -> Time {
    (i128::from(samples) * i128::from(SECOND) / i128::from(rate)) as Time
}

/// Passes on the wanted samples, at their times in the output.
fn select(pad: &gst::Pad, track: Arc<Track>) {
    let clock = Clock::new();
    let next = pad.peer().expect("the description links it");
    elements::restart_segment(&next);
    on_buffer(pad, move |pad, buffer| {
        let caps = pad.current_caps().expect("caps come ahead of samples");
        let info = AudioInfo::from_caps(&caps).expect("the samples are raw");
        let (rate, width) = (info.rate(), info.bpf() as usize);
        let length = time_of((buffer.size() / width) as i64, rate);
        let span = clock.lock().place(pad, buffer, length);
        let offset = |time: Time| {
            let samples = (time - span.start) as f64 * f64::from(rate) / SECOND as f64;
            (samples.round() as usize * width).min(buffer.size())
        };
        for (piece, played) in track.selection().pieces(span.clone()) {
            let bytes = offset(piece.start)..offset(piece.end);
            if !bytes.is_empty()
                && let Ok(mut part) = buffer.copy_region(gst::BufferCopyFlags::MEMORY, bytes)
            {
                part.make_mut().set_pts(elements::timestamp(played.start));
                track.packets.lock().play(played);
                // An element that fails says so on the bus.
                let _ = next.chain(part);
            }
        }
        false
    });
}

/// Gives each buffer a time, where it has none or where an appended recording starts again.
#[derive(Default)]
struct Clock {
    shift: Time,
    end: Option<Time>,
}

impl Clock {
    fn new() -> Mutex<Self> {
        Mutex::default()
    }

    fn place(&mut self, pad: &gst::Pad, buffer: &gst::BufferRef, length: Time) -> Range<Time> {
        let time = running_time(pad, buffer.pts()).map(|time| time + self.shift);
        let start = match (time, self.end) {
            (Some(time), Some(end)) if time + RESTART < end => {
                self.shift += end - time;
                end
            }
            _ => time.or(self.end).unwrap_or(0),
        };
        self.end = Some(start + length);
        start..start + length
    }
}
