//! Holds what was read against what the input says that it has, and the output against both.
//!
//! A part that is lost is an error. Damage, and a length that is only an estimate, are warnings.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use gst_hw_container::{self as container, Format, Kind, SECOND, Time, matroska};

use crate::convert::Job;
use crate::mux::Written;
use crate::report::clock;
use crate::selection::{Selection, overlap};
use crate::tally::Tally;
use crate::tracks::{Role, Track};

/// How much shorter than an exact length a track may be. Decoders and muxers round to a packet.
const ROUNDING: Time = SECOND / 4;
/// How much shorter than an estimated length a file may be, beside a fiftieth of it.
const SLACK: Time = SECOND;
const MILLISECOND: Time = SECOND / 1000;

/// What came of playing the input.
pub struct Reading {
    pub tracks: Vec<Arc<Track>>,
    pub window: Range<Time>,
    pub tags: gst::TagList,
    pub lacks_clock: bool,
    pub has_lost_sync: bool,
    pub has_demuxer_warned: bool,
    pub estimated_length: Option<Time>,
}

impl Reading {
    fn with_role(&self, role: Role) -> impl Iterator<Item = &Arc<Track>> {
        self.tracks.iter().filter(move |track| track.role == role)
    }

    /// A video that was left out for one that has turned out to be a single picture.
    pub fn video_behind_cover(&self) -> Option<Arc<Track>> {
        let packets = |track: &&Arc<Track>| track.tally.lock().packets;
        let chosen = self.with_role(Role::Video).next()?;
        let other = self.with_role(Role::OtherVideo).max_by_key(packets)?;
        (packets(&chosen) <= 1 && packets(&other) > 1).then(|| other.clone())
    }
}

pub fn check_reading(job: &Job, reading: &Reading) -> Result<()> {
    check_tracks(job, reading)?;
    let video = reading.with_role(Role::Video).next();
    let video = video.context("it has no video track; name a video file")?;
    check_video(job, reading, video)?;
    for track in reading
        .with_role(Role::Video)
        .chain(reading.with_role(Role::Sound))
    {
        check_length(track)?;
    }

    let sounds = reading
        .with_role(Role::Sound)
        .filter_map(|track| lost_sound(track));
    let end = early_end(job, reading);
    let lost = lost_frames(job, reading, video)?.filter(|_| end.is_none());
    for loss in lost.into_iter().chain(end).chain(sounds) {
        job.report.warn(&format!("{loss}; the file may be damaged"));
    }
    Ok(())
}

/// Every track in the headers has come out of the demuxer, or is named.
fn check_tracks(job: &Job, reading: &Reading) -> Result<()> {
    let mut left_out = BTreeSet::new();
    for header in &job.input.headers.tracks {
        let (id, codec) = (header.id, &header.codec);
        let is_read = reading.tracks.iter().any(|track| track.header.id == id);
        left_out.insert(match &header.kind {
            Kind::Data(kind) => format!("a data track ({kind})"),
            _ if is_read || header.packets == Some(0) => continue,
            Kind::Video if header.packets == Some(1) => "a cover picture".into(),
            Kind::Subtitles => format!("subtitles that GStreamer cannot read ({codec})"),
            _ => bail!("this GStreamer cannot read its track {id} ({codec})"),
        });
    }
    for what in left_out {
        job.report.say(&format!("Leaving out {what}"));
    }
    Ok(())
}

fn check_video(job: &Job, reading: &Reading, video: &Track) -> Result<()> {
    let (frames, packets) = (video.tally.lock().frames, video.packets.lock().list.len());
    let (cut, span) = (
        job.settings.cut,
        video.tally.lock().span.clone().unwrap_or_default(),
    );
    let has_decoded = !video.tally.lock().decoded.is_empty();
    ensure!(
        frames > 0 || cut.is_whole() || (!has_decoded && span.end > reading.window.start),
        "it has no frame from --start {}{}",
        clock(cut.start),
        cut.length.map_or(" on".into(), |length| format!(
            " for --duration {}",
            clock(length)
        ))
    );
    ensure!(
        video.selection.get().is_some(),
        "its video track has no complete frame"
    );
    ensure!(frames > 0, "none of its frames can be decoded");
    ensure!(
        packets as u64 >= frames,
        "the encoder gave {packets} of {frames} frames"
    );

    for other in reading.with_role(Role::OtherVideo) {
        let other = other.tally.lock().span.clone().unwrap_or_default();
        ensure!(
            job.input.headers.format.is_indexed()
                || other.start <= span.start + SLACK
                || other.end <= span.end + SLACK,
            "its video moves to another track at {}; convert each part by itself",
            clock(other.start)
        );
    }
    Ok(())
}

/// The demuxer has given all that is wanted of a track whose index has its length.
fn check_length(track: &Track) -> Result<()> {
    let tally = track.tally.lock();
    let wanted = match (track.selection.get(), track.header.length) {
        (Some(selection), Some(length)) => overlap(&selection.source(), &(0..length)),
        _ => return Ok(()),
    };
    let end = tally.span.as_ref().map_or(0, |span| span.end);
    ensure!(
        wanted.is_empty() || end + tally.longest_packet + ROUNDING >= wanted.end,
        "this GStreamer cannot read {} from {} to {}",
        track.name(),
        clock(end),
        clock(wanted.end)
    );
    Ok(())
}

/// Sound that the demuxer gave and that did not come out.
fn lost_sound(track: &Track) -> Option<String> {
    let given = track.tally.lock().span.clone()?;
    let (_, last) = track.selection.get()?.pieces(given).last()?;
    let end = track
        .packets
        .lock()
        .played
        .as_ref()
        .map_or(last.start, |played| played.end);
    (end + SLACK < last.end)
        .then(|| format!("{} cannot be decoded from {} on", track.name(), clock(end)))
}

fn lost_frames(job: &Job, reading: &Reading, video: &Track) -> Result<Option<String>> {
    let (headers, mut tally) = (&job.input.headers, video.tally.lock());
    tally.decoded.sort_by_key(|frame| frame.start);
    let frames = tally.wanted;
    let undecoded = undecoded(&tally, video.selection(), headers.format);

    // What a demuxer skips leaves a hole, but so does a variable frame rate.
    let steps = tally.decoded.windows(2);
    let mut steps = Vec::from_iter(steps.map(|pair| pair[1].start - pair[0].start));
    steps.sort();
    let step = steps
        .get(steps.len() / 2)
        .map_or(SECOND, |&step| step.max(MILLISECOND));
    let holes = (((steps.iter().sum::<Time>() + step / 4) / step) as u64)
        .saturating_sub(steps.len() as u64);
    let is_damaged = match headers.format {
        Format::Matroska => {
            let is_short = headers
                .length
                .is_none_or(|length| length / step > frames as Time + 1);
            // This reads the whole file again, so it needs a reason.
            let is_suspect = holes > 0 || (is_short && job.settings.cut.is_whole());
            is_suspect && matroska::is_damaged(&mut &job.input.file)?
        }
        Format::ProgramStream { is_damaged } => is_damaged,
        _ => reading.has_lost_sync || (holes > 0 && reading.has_demuxer_warned),
    };
    Ok(match undecoded.max(if is_damaged { holes } else { 0 }) {
        0 => is_damaged.then(|| "a part of it cannot be read".into()),
        lost => Some(format!(
            "{lost} of {} frames cannot be decoded and are missing",
            frames + lost
        )),
    })
}

/// How many of the wanted pictures that the demuxer gave made no frame.
fn undecoded(tally: &Tally, selection: &Selection, format: Format) -> u64 {
    let decoded = &tally.decoded;
    // A stream may begin with pictures that need an earlier one, and a broadcast with many.
    let first = match format.is_indexed() {
        true => tally.pictures.first().copied().unwrap_or(0),
        false => decoded[0].start,
    };
    let is_wanted = |&&time: &&Time| time >= first && selection.frame(time..time + 1).is_some();
    let is_shown = |&&time: &&Time| {
        let begun = decoded.partition_point(|frame| frame.start <= time + MILLISECOND);
        decoded[..begun]
            .last()
            .is_some_and(|frame| time + MILLISECOND < frame.end)
    };
    // A frame may take two pictures, and AVI's times are not its frames', so both counts must agree.
    let wanted = tally.pictures.iter().filter(is_wanted);
    let (pictures, shown) = (wanted.clone().count(), wanted.filter(is_shown).count());
    (pictures as u64).saturating_sub(tally.wanted.max(shown as u64))
}

/// For a file that has one length for all its tracks, which may be a guess.
fn early_end(job: &Job, reading: &Reading) -> Option<String> {
    let length = match job.input.headers.format {
        Format::Mp4 => None,
        Format::Matroska => job.input.headers.length,
        _ => reading.estimated_length,
    }?;
    let ends = reading
        .tracks
        .iter()
        .map(|track| track.tally.lock().latest_timestamp);
    let end = ends.max().filter(|&end| end > 0)?;
    (end + SLACK + length / 50 < length.min(reading.window.end)).then(|| {
        format!(
            "the video ends at {}, but the file says that it lasts {}",
            clock(end),
            clock(length)
        )
    })
}

/// Reads the output's own headers, as a player will.
pub fn check_output(mut output: &File, written: &[Written]) -> Result<()> {
    let headers = container::read(&mut output).context("the muxer wrote a bad file")?;
    ensure!(
        headers.tracks.len() == written.len(),
        "the muxer wrote {} of {} tracks",
        headers.tracks.len(),
        written.len()
    );
    for (track, meant) in headers.tracks.iter().zip(written) {
        let edit = track.edits.last();
        let end = edit.map_or(0, |edit| edit.at + edit.source.end - edit.source.start);
        let end = end.min(headers.length.unwrap_or(0));
        let packets = track
            .packets
            .map_or(meant.packets, |packets| packets as usize);
        ensure!(
            packets >= meant.packets && end + ROUNDING >= meant.end,
            "the muxer wrote track {} with {packets} of {} packets, up to {} of {}",
            track.id,
            meant.packets,
            clock(end),
            clock(meant.end)
        );
    }
    Ok(())
}
