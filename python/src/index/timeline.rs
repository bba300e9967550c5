//! Puts a video's pictures in the order in which they are shown, and gives each its time.

use std::collections::HashSet;

use gst_hw_bitstream::units::{Codec, Role};
use gst_hw_container::{Edit, Format, SECOND, Time};

use super::survey::{Entry, Survey, recovery};
use super::{Frame, in_seconds};
use crate::demuxer::{Container, codec_of};
use crate::error::{Error, Result};

/// For a stream that states neither a rate nor times.
const USUAL_RATE: f64 = 25.0;
/// A stated rate this high is the container's time base.
const TIME_BASE_RATE: f64 = 1000.0;
/// Edits and packets count in different units, so times this close are the same.
const ROUNDING: Time = 100;

pub struct Timeline {
    /// For each packet.
    pub ranks: Vec<usize>,
    pub frames: Vec<Frame>,
    pub duration: Time,
    pub fps: f64,
}

pub fn make(survey: &Survey, container: &Container, caps: &gst::Caps) -> Result<Timeline> {
    let entries = &survey.entries[..];
    let mut coded = Vec::from_iter(0..entries.len());
    coded.retain(|&at| entries[at].shows_frame);
    let shown = match codec_of(caps).map(Codec::reorders) {
        Some(false) => coded.clone(),
        Some(true) if !survey.is_partial => by_order_count(entries, &coded),
        _ => by_time(entries, &coded),
    };
    let mut ranks = vec![0; entries.len()];
    for (rank, &packet) in shown.iter().enumerate() {
        ranks[packet] = rank;
    }
    for at in (1..entries.len()).filter(|&at| !entries[at].shows_frame) {
        ranks[at] = ranks[at - 1];
    }

    let rate = stated_rate(caps);
    let step = (SECOND as f64 / rate.unwrap_or(USUAL_RATE)).round() as Time;
    let times = ascending(times(entries, &coded, &shown), step);
    let frame = |(&packet, time)| Frame { packet, time };
    let mut frames = Vec::from_iter(shown.iter().zip(times).map(frame));
    let undecodable = undecodable(entries, &ranks);
    frames.retain(|frame| !undecodable.contains(&frame.packet));
    if let (Format::Mp4, Some(track)) = (container.headers.format, container.track()) {
        frames = edited(&frames, &track.edits)?;
    }

    let (Some(&first), Some(&last)) = (frames.first(), frames.last()) else {
        return Err(Error::video("it shows no frame"));
    };
    frames.iter_mut().for_each(|frame| frame.time -= first.time);
    let is_real = |duration: &Time| in_seconds(*duration) > 1.0 / TIME_BASE_RATE;
    let last_duration = entries[last.packet]
        .duration
        .filter(is_real)
        .unwrap_or(step);
    let duration = (last.time - first.time).saturating_add(last_duration);
    let average = frames.len() as f64 / in_seconds(duration);
    // Times are rounded, so the stated rate is the more exact where they agree.
    let agrees = |rate: &f64| (frames.len() as f64 / rate - in_seconds(duration)).abs() < 0.002;
    Ok(Timeline {
        fps: rate.filter(agrees).unwrap_or(average),
        ranks,
        frames,
        duration,
    })
}

fn stated_rate(caps: &gst::Caps) -> Option<f64> {
    let rate: gst::Fraction = caps.structure(0)?.get("framerate").ok()?;
    let rate = f64::from(rate.numer()) / f64::from(rate.denom());
    (rate > 0.0 && rate < TIME_BASE_RATE).then_some(rate)
}

fn by_time(entries: &[Entry], coded: &[usize]) -> Vec<usize> {
    if coded.iter().any(|&at| entries[at].shown_at.is_none()) {
        return coded.to_vec();
    }
    let mut timed = Vec::from_iter(
        coded
            .iter()
            .map(|&at| (entries[at].shown_at.unwrap_or(0), at)),
    );
    // Sorting each group is fast, and mostly leaves nothing to do.
    let groups = timed.chunk_by_mut(|_, &(_, next)| !entries[next].is_key);
    groups.for_each(|group| group.sort_by_key(|&(time, _)| time));
    timed.sort_by_key(|&(time, _)| time);
    timed.into_iter().map(|(_, at)| at).collect()
}

fn by_order_count(entries: &[Entry], coded: &[usize]) -> Vec<usize> {
    let (mut group, mut count, mut counts) = (0, 0, HashSet::new());
    let mut keyed = Vec::new();
    for &at in coded {
        // A damaged picture follows the one that was coded before it.
        if let Some(own) = entries[at].order_count {
            if entries[at].role == Some(Role::ClosedGop) || counts.contains(&own) {
                (group, counts) = (group + 1, HashSet::new());
            }
            counts.insert(own);
            count = own;
        }
        keyed.push((group, count, at));
    }
    keyed.sort();
    keyed.into_iter().map(|(.., at)| at).collect()
}

/// The file's times for the `shown` pictures.
fn times(entries: &[Entry], coded: &[usize], shown: &[usize]) -> Vec<Option<Time>> {
    let list = |order: &[usize], time: fn(&Entry) -> Option<Time>| {
        Vec::from_iter(order.iter().map(|&at| time(&entries[at])))
    };
    let all_have =
        |time: fn(&Entry) -> Option<Time>| coded.iter().all(|&at| time(&entries[at]).is_some());
    // AVI has only times of decoding, which some muxers pass off as those of showing.
    let times = if !all_have(|e| e.shown_at) && all_have(|e| e.decoded_at) {
        list(coded, |e| e.decoded_at)
    } else if coded.is_sorted_by_key(|&at| entries[at].shown_at) {
        list(coded, |e| e.shown_at)
    } else {
        list(shown, |e| e.shown_at)
    };
    let never_changes = times.len() > 1 && times.iter().all(|time| *time == times[0]);
    if never_changes {
        vec![None; times.len()]
    } else {
        times
    }
}

/// Fills in missing times, and has a recording that starts its clock anew follow the one before.
fn ascending(times: Vec<Option<Time>>, step: Time) -> Vec<Time> {
    let (mut placed, mut shift) = (Vec::<Time>::with_capacity(times.len()), 0);
    for time in times {
        let time = time.map(|time| time.saturating_add(shift));
        placed.push(match (placed.last(), time) {
            (None, time) => time.unwrap_or(0),
            (Some(&last), None) => last.saturating_add(step),
            (Some(&last), Some(time)) if time < last.saturating_sub(SECOND / 2) => {
                shift = shift
                    .saturating_add(last.saturating_sub(time))
                    .saturating_add(step);
                last.saturating_add(step)
            }
            (Some(&last), Some(time)) => time.max(last),
        });
    }
    placed
}

/// The pictures that refer to some that the file lacks, as after a cut in an open group.
fn undecodable(entries: &[Entry], ranks: &[usize]) -> HashSet<usize> {
    let mut found = HashSet::new();
    let first_good_rank = ranks[0] + entries[0].role.map_or(0, recovery) as usize;
    let mut keyframe = 0;
    for (at, entry) in entries.iter().enumerate() {
        keyframe = if entry.is_key { at } else { keyframe };
        let is_closed = entries[keyframe].role == Some(Role::ClosedGop);
        let is_lost = match entry.role {
            Some(Role::Leading) => keyframe == 0 || is_closed,
            Some(Role::DecodableLeading) | None => false,
            Some(_) => entries[0].role != Some(Role::ClosedGop) && ranks[at] < first_good_rank,
        };
        if is_lost {
            found.insert(at);
        }
    }
    found
}

/// The frames that the edits play, at the times at which they do.
fn edited(frames: &[Frame], edits: &[Edit]) -> Result<Vec<Frame>> {
    const MOST_REPEATS: usize = 1000;
    let position = |time: Time| frames.partition_point(|frame| frame.time < time - ROUNDING);
    let mut played = Vec::new();
    for edit in edits.iter().filter(|edit| edit.speed > 0.0) {
        let part = &frames[position(edit.source.start)..position(edit.source.end)];
        played.extend(part.iter().map(|frame| {
            Frame {
                time: edit
                    .at
                    .saturating_add(((frame.time - edit.source.start) as f64 / edit.speed) as Time),
                ..*frame
            }
        }));
        if played.len() > frames.len() * MOST_REPEATS {
            return Err(Error::video(format_args!(
                "its edit list plays it over {MOST_REPEATS} times"
            )));
        }
    }
    Ok(played)
}
