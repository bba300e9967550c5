//! One conversion: the input's tracks are encoded into a spool, muxed, and checked.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use gst::prelude::*;
use gst_hw_container::{FOREVER, Kind, Metadata, Time, UNDETERMINED, mp4};

use crate::guard::{self, Reading};
use crate::input::{Input, Stamp};
use crate::mux::{self, Container, Movie, Stream};
use crate::options::Settings;
use crate::output::Output;
use crate::report::Report;
use crate::selection::{SNAP, overlap};
use crate::source::Source;
use crate::spool::Spool;
use crate::subtitles::Script;
use crate::tracks::{Role, Router, Track};
use crate::{elements, runner, subtitles};

/// How many sound packets ahead of the start an MP4 keeps, for the decoder to warm up on.
const WARM_UP: usize = 2;
/// The tags that are kept. GStreamer and Matroska have the same names for them.
const TEXT_TAGS: [&str; 7] = [
    "title",
    "artist",
    "album",
    "comment",
    "description",
    "copyright",
    "genre",
];

pub struct Job {
    pub input: Input,
    pub settings: Settings,
    pub report: Report,
    /// The devices and the encoder's threads of one job among several.
    pub devices: Option<gst::Context>,
    pub threads: Option<u32>,
    /// The subtitles to burn in, once they have been read.
    pub script: OnceLock<Script>,
}

impl Job {
    pub fn new(input: Input, settings: Settings, report: Report) -> Self {
        Self {
            input,
            settings,
            report,
            devices: None,
            threads: None,
            script: OnceLock::new(),
        }
    }
}

pub fn convert(job: Job, output: Output) -> Result<()> {
    let job = Arc::new(job);
    if job.input.headers.ends_in_mid_packet {
        (job.report).say("The file is cut off in mid-packet: converting what is there");
    }
    if let Some(choice) = &job.settings.subtitles {
        let script = Script::read(&job, choice)?;
        job.script.get_or_init(|| script);
    }
    let mut reading = read(&job, &output, None, false)?;
    if reading.lacks_clock {
        reading = read(&job, &output, None, true)?;
    }
    if let Some(video) = reading.video_behind_cover() {
        let name = video.name();
        (job.report).say(&format!(
            "That was a still picture: converting {name} instead"
        ));
        reading = read(&job, &output, Some(video.id.clone()), reading.lacks_clock)?;
    }
    guard::check_reading(&job, &reading)?;

    let movie = compose(&job, reading)?;
    let frames = movie.streams[0].packets.list.len();
    let container = job.settings.container;
    let written = mux::write(movie, container, &output, &job.report)?;
    guard::check_output(output.file(), &written)?;
    let (path, kind) = (output.keep()?, container.extension().to_uppercase());
    let article = if container == Container::Mov {
        "a"
    } else {
        "an"
    };
    let line = format!(
        "Wrote {}: {article} {kind} of {frames} frames",
        path.display()
    );
    job.report.console.print(&line);
    Ok(())
}

/// Plays the input into a spool. `video` is the ID of a track to prefer.
fn read(
    job: &Arc<Job>,
    output: &Output,
    video: Option<String>,
    ignores_clock: bool,
) -> Result<Reading> {
    let source = Source::new(job.clone(), ignores_clock);
    let spool = Spool::new(output.scratch()?);
    let router = Router::new(job.clone(), source.clone(), spool, video);
    let routing = router.clone();
    let pipeline = source.pipeline(move |stream| routing.add(stream))?;
    let video = || router.tracks().into_iter().find(|t| t.role == Role::Video);
    let frames = || video().map_or(0, |video| video.tally.lock().frames);

    let mut progress = job.report.progress();
    let warned = runner::run(&pipeline, &job.report, || {
        let window = source.window();
        let done = video().map_or(0, |video| video.tally.lock().position);
        let length = job.input.headers.length.unwrap_or(FOREVER).min(window.end);
        let fraction = match length {
            FOREVER.. => fraction_read(&pipeline).unwrap_or(0.0),
            _ => (done - window.start) as f64 / (length - window.start) as f64,
        };
        progress.update(frames(), fraction);
    })?;
    progress.finish(frames());

    let demuxer = source.demuxer().map(Cast::upcast::<gst::Object>);
    Ok(Reading {
        tracks: router.tracks(),
        window: source.window(),
        tags: source.tags.lock().clone(),
        lacks_clock: source.lacks_clock(),
        has_lost_sync: source.has_lost_sync.load(Relaxed),
        has_demuxer_warned: demuxer.is_some_and(|demuxer| warned.contains(&demuxer)),
        estimated_length: *source.estimated_length.lock(),
    })
}

fn fraction_read(pipeline: &gst::Pipeline) -> Option<f64> {
    let file = elements::child(pipeline, "file");
    let read = file.query_position::<gst::format::Bytes>()?;
    Some(*read as f64 / *file.query_duration::<gst::format::Bytes>()? as f64)
}

/// Decides where the output starts and ends, and trims each track to that.
fn compose(job: &Job, reading: Reading) -> Result<Movie> {
    let mut tracks = reading.tracks;
    tracks.sort_by_key(|track| (track.role != Role::Video, track.role != Role::Sound));
    let played = |track: &Arc<Track>| track.packets.lock().played.clone();
    let video = played(&tracks[0]).context("it has no frames")?;
    let cut = job.settings.cut;
    let start = match cut.start {
        0 => tracks
            .iter()
            .filter_map(played)
            .fold(video.start, |start, other| start.min(other.start)),
        _ if video.start - reading.window.start <= SNAP => video.start,
        _ => reading.window.start,
    };
    let span = start
        ..cut
            .length
            .map_or(Time::MAX, |length| video.end.max(start + length));

    let mut streams: Vec<Stream> = Vec::new();
    for track in &tracks {
        let is_first = !streams
            .iter()
            .any(|stream| stream.header.kind == kind(track));
        streams.extend(stream(job, track, &span, is_first)?);
    }
    let mut movie = Movie {
        streams,
        start,
        metadata: job.input.headers.metadata.clone(),
    };
    let end = start + movie.length();
    describe(job, &mut movie.metadata, &reading.tags, start..end)?;
    Ok(movie)
}

fn kind(track: &Track) -> Kind {
    match track.role {
        Role::Video => Kind::Video,
        Role::Sound => Kind::Audio,
        _ => Kind::Subtitles,
    }
}

/// `None` for a track that has nothing in `span`.
fn stream(job: &Job, track: &Track, span: &Range<Time>, is_first: bool) -> Result<Option<Stream>> {
    let container = job.settings.container;
    let mut packets = {
        let mut packets = track.packets.lock();
        let empty = packets.sibling();
        std::mem::replace(&mut *packets, empty)
    };
    let mut header = track.header.clone();
    header.kind = kind(track);
    if track.language.get().is_none() {
        header.language = UNDETERMINED.into();
    }
    if track.role == Role::Subtitles {
        for cue in &mut packets.list {
            cue.shown = overlap(&cue.shown, span);
        }
        packets.list.retain(|cue| !cue.shown.is_empty());
        // A player must not show these over the ones that are burned in.
        header.is_default &= job.script.get().is_none();
        header.is_forced &= job.script.get().is_none();
        packets = subtitles::for_container(&packets, &header.codec, container, span.start)?;
    } else {
        header.is_default = is_first;
    }
    let played = overlap(packets.played.as_ref().unwrap_or(&(0..0)), span);
    if track.role == Role::Sound {
        packets
            .list
            .retain(|packet| packet.shown.start < played.end);
        // Matroska cannot hide a packet, so it starts with the first that it can play.
        let ahead = match container {
            Container::Mkv => packets
                .list
                .partition_point(|p| p.shown.start < span.start.max(played.start - SNAP / 100)),
            _ => (packets
                .list
                .partition_point(|p| p.shown.end <= played.start))
            .saturating_sub(WARM_UP),
        };
        packets.list.drain(..ahead);
    }

    if played.is_empty() || packets.list.is_empty() {
        if matches!(track.role, Role::Sound | Role::Subtitles) {
            let name = track.name();
            let reason = if job.settings.cut.is_whole() {
                "it is empty"
            } else {
                "it has nothing in the cut"
            };
            job.report.say(&format!("Leaving out {name}: {reason}"));
        }
        return Ok(None);
    }
    Ok(Some(Stream {
        header,
        language: track.language.get().cloned(),
        packets,
        played,
    }))
}

/// Makes the input's `metadata` true of an output that holds `span` of it.
fn describe(
    job: &Job,
    metadata: &mut Metadata,
    tags: &gst::TagList,
    span: Range<Time>,
) -> Result<()> {
    metadata.stamp = Some(Stamp::new(&job.input.path, &job.settings)?.text());
    let tagged = || {
        Some(
            tags.get::<gst::tags::DateTime>()?
                .get()
                .to_g_date_time()
                .ok()?
                .to_unix(),
        )
    };
    metadata.created = metadata.created.or_else(tagged);

    for name in TEXT_TAGS {
        let text = tags.generic(name).and_then(|value| value.get().ok());
        metadata
            .tags
            .extend(text.map(|text| (name.to_uppercase(), text)));
    }

    let chapters = &mut metadata.chapters;
    chapters.sort_by_key(|chapter| chapter.start);
    chapters.retain(|chapter| chapter.start < span.end);
    let begun = chapters.partition_point(|chapter| chapter.start <= span.start);
    chapters.drain(..begun.saturating_sub(1));
    for chapter in &mut *chapters {
        chapter.start = (chapter.start - span.start).max(0);
    }
    if job.settings.container != Container::Mkv && chapters.len() > mp4::MOST_CHAPTERS {
        let most = mp4::MOST_CHAPTERS;
        (job.report).say(&format!(
            "Leaving out the chapters after the first {most}: an MKV would hold them"
        ));
    }
    Ok(())
}
