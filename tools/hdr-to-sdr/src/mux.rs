//! Writes the spooled tracks into the output.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gst::prelude::*;
use gst_hw_container::{self as container, Kind, Metadata, SECOND, Time, matroska, mp4};

use crate::elements::{self, child, timestamp};
use crate::output::{CANNOT_WRITE, Output};
use crate::report::Report;
use crate::runner;
use crate::spool::{Packet, Packets};

/// Ticks a second in which milliseconds and all the usual frame rates are exact.
const VIDEO_TIMESCALE: u32 = 120_000;
const HOUR: Time = 3600 * SECOND;
/// Leaves room for decoding times ahead of the first frame, as timestamps have no sign.
const HEADROOM: Time = 1000 * HOUR;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Container {
    Mp4,
    Mov,
    Mkv,
}

impl Container {
    pub fn of(output: &Path) -> Result<Self> {
        let extension = output.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(match extension.to_str() {
            Some("mp4" | "m4v") => Self::Mp4,
            Some("mov") => Self::Mov,
            Some("mkv") => Self::Mkv,
            _ => bail!(
                "cannot write {}: its extension must be .mp4, .mov or .mkv",
                output.display()
            ),
        })
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Mp4 => "mp4",
            Self::Mov => "mov",
            Self::Mkv => "mkv",
        }
    }

    fn muxer(self) -> &'static str {
        match self {
            Self::Mp4 => "mp4mux",
            Self::Mov => "qtmux",
            Self::Mkv => "matroskamux",
        }
    }

    /// The video that it holds.
    pub fn video_caps(self) -> Result<gst::Caps> {
        let muxer = child(
            &elements::pipeline(&format!("{} name=mux ! fakesink", self.muxer()))?,
            "mux",
        );
        let template = muxer.pad_template("video_%u").expect("it takes video");
        Ok(template.caps().clone())
    }
}

/// A track of the output.
pub struct Stream {
    pub header: container::Track,
    pub language: Option<String>,
    pub packets: Packets,
    pub played: Range<Time>,
}

/// All that the output holds. Its times are on the input's timeline, where it starts at `start`.
pub struct Movie {
    pub streams: Vec<Stream>,
    pub start: Time,
    pub metadata: Metadata,
}

impl Movie {
    pub fn length(&self) -> Time {
        let ends = self.streams.iter().map(|stream| stream.played.end);
        ends.max().unwrap_or(self.start) - self.start
    }
}

/// What [`write`] meant a track to hold.
pub struct Written {
    pub packets: usize,
    pub end: Time,
}

pub fn write(
    movie: Movie,
    container: Container,
    output: &Output,
    report: &Report,
) -> Result<Vec<Written>> {
    let muxed = output.scratch()?;
    mux(&movie, container, &muxed, report)?;

    let (length, start) = (movie.length(), movie.start);
    // Dropping the packets frees the spool's space for the last copy.
    let tracks = Vec::from_iter(movie.streams.into_iter().map(|stream| {
        let first = stream.packets.list.first().map_or(0, |first| first.decoded);
        (
            stream.header,
            stream.played,
            first,
            stream.packets.list.len(),
        )
    }));
    let finished = if container == Container::Mkv {
        let headers = Vec::from_iter(tracks.iter().map(|(header, ..)| header));
        matroska::finish(&muxed, output.file(), &headers, length, &movie.metadata)
    } else {
        let placements = tracks
            .iter()
            .map(|(track, played, first, _)| mp4::Placement {
                track,
                delay: played.start - start,
                lead_in: (played.start - first).max(0),
                length: played.end - played.start,
            });
        mp4::finish(
            &muxed,
            output.file(),
            &Vec::from_iter(placements),
            &movie.metadata,
        )
    };
    finished.context(CANNOT_WRITE)?;
    Ok(Vec::from_iter(tracks.iter().map(
        |(_, played, _, packets)| Written {
            packets: *packets,
            end: played.end - start,
        },
    )))
}

fn mux(movie: &Movie, container: Container, file: &File, report: &Report) -> Result<()> {
    let pipeline = elements::writer(&format!("{} name=mux", container.muxer()), file)?;
    let muxer = child(&pipeline, "mux");
    let setter: &gst::TagSetter = muxer.dynamic_cast_ref().expect("muxers write tags");
    let mut tags = gst::TagList::new();
    for (name, text) in &movie.metadata.tags {
        tags.make_mut()
            .add_generic(name.to_lowercase(), text, gst::TagMergeMode::Keep)?;
    }
    setter.merge_tags(&tags, gst::TagMergeMode::Keep);
    let pads: Vec<_> = (movie.streams.iter())
        .map(|stream| request_pad(&muxer, stream))
        .collect::<Result<_>>()?;

    // An MP4 keeps the packets ahead of the start, and its edit list hides them.
    let packets = movie.streams.iter().flat_map(|stream| &stream.packets.list);
    let zero = packets.fold(movie.start, |zero, packet| zero.min(packet.shown.start));
    pipeline.set_state(gst::State::Playing)?;
    // `matroskamux` waits for subtitles only if it knows of them before any packet flows.
    for (pad, stream) in pads.iter().zip(&movie.streams) {
        introduce(pad, stream)?;
    }
    // A pad blocks until the muxer has a packet of every track, so each has a thread.
    std::thread::scope(|scope| {
        for (pad, stream) in pads.iter().zip(&movie.streams) {
            scope.spawn(move || runner::check(pad, feed(pad, stream, zero)));
        }
        runner::run(&pipeline, report, || {}).map(drop)
    })
}

fn request_pad(muxer: &gst::Element, stream: &Stream) -> Result<gst::Pad> {
    let template = match stream.header.kind {
        Kind::Video => "video_%u",
        Kind::Audio => "audio_%u",
        _ => "subtitle_%u",
    };
    let pad = muxer
        .request_pad_simple(template)
        .context("the muxer takes no more tracks")?;
    if stream.header.kind != Kind::Audio && pad.has_property("trak-timescale") {
        // MP4 has 31 bits for the ticks between two packets.
        let steps = stream.packets.list.windows(2);
        let is_slow = steps
            .into_iter()
            .any(|pair| pair[1].decoded - pair[0].decoded > HOUR / 4);
        let is_fine = stream.header.kind == Kind::Video && !is_slow;
        pad.set_property(
            "trak-timescale",
            if is_fine { VIDEO_TIMESCALE } else { 1000 },
        );
    }
    Ok(pad)
}

fn headroom(stream: &Stream) -> Time {
    if stream.header.kind == Kind::Video {
        HEADROOM
    } else {
        0
    }
}

fn introduce(pad: &gst::Pad, stream: &Stream) -> Result<()> {
    let caps = &stream.packets.list[0].caps;
    let mut segment = gst::FormattedSegment::<gst::ClockTime>::new();
    segment.set_start(timestamp(headroom(stream)));
    let mut tags = gst::TagList::new();
    if let Some(language) = &stream.language {
        let tags = tags.make_mut();
        tags.add::<gst::tags::LanguageCode>(&language.as_str(), gst::TagMergeMode::Replace);
    }
    pad.send_event(gst::event::StreamStart::new(&pad.name()));
    let is_taken = pad.send_event(gst::event::Caps::new(caps));
    anyhow::ensure!(is_taken, "the muxer refuses {caps}");
    pad.send_event(gst::event::Segment::new(&segment));
    pad.send_event(gst::event::Tag::new(tags));
    Ok(())
}

fn feed(pad: &gst::Pad, stream: &Stream, zero: Time) -> Result<()> {
    let (packets, shift) = (&stream.packets.list, headroom(stream) - zero);
    let mut caps = &packets[0].caps;
    for (index, packet) in packets.iter().enumerate() {
        if std::mem::replace(&mut caps, &packet.caps) != &packet.caps {
            pad.send_event(gst::event::Caps::new(caps));
        }
        let Packet { shown, decoded, .. } = packet;
        let mut length = shown.end - shown.start;
        // A track ends where its last packet's decoding does, which must cover every B-frame.
        if stream.header.kind == Kind::Video
            && index + 1 == packets.len()
            && pad.has_property("trak-timescale")
        {
            length = stream.played.end - decoded - (packets[0].shown.start - packets[0].decoded);
        }
        let mut buffer = gst::Buffer::from_mut_slice(stream.packets.read(packet)?);
        let fields = buffer.make_mut();
        fields.set_pts(timestamp(shown.start + shift));
        fields.set_dts(timestamp(decoded + shift));
        fields.set_duration(timestamp(length));
        if !packet.is_key {
            fields.set_flags(gst::BufferFlags::DELTA_UNIT);
        }
        if let Err(flow) = pad.chain(buffer) {
            bail!("the muxer stopped: {flow}");
        }
    }
    pad.send_event(gst::event::Eos::new());
    Ok(())
}
