//! MP4 and MOV.

mod atom;
mod description;
mod finish;
mod metadata;
mod samples;

use std::ops::Range;

use anyhow::{Result, bail};
use mp4_atom::{Elst, Mdhd, Mvhd, Stts, Tkhd, Tref};

use crate::{CURE, Edit, FOREVER, File, Format, Headers, Kind, Patch, SECOND, Time, Track};
use atom::{Atom, Name};

pub use finish::{Placement, finish};
pub use metadata::MOST_CHAPTERS;
pub use samples::{Sample, samples};

pub(crate) const FIRST_ATOMS: [&Name; 6] = [b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip"];
const SAMPLE_TABLE: &[&Name] = &[b"mdia", b"minf", b"stbl"];
/// The seconds from 1904, where MP4's dates start, to 1970.
const EPOCH: i64 = 2_082_844_800;

pub(crate) fn read(file: &mut impl File) -> Result<Headers> {
    let top = atom::top_level(file)?;
    // Some cameras append bytes that are no atom, so only the atoms that matter count.
    let last = top
        .iter()
        .rfind(|(name, _)| matches!(name, b"mdat" | b"moov" | b"moof"));
    crate::ensure_whole(file.length()?, last.map_or(0, |(_, body)| body.end))?;
    let find = |wanted: &Name| top.iter().find(|(name, _)| name == wanted);
    let Some((name, body)) = find(b"moov").cloned() else {
        match find(b"meta") {
            Some(_) => bail!("it is a still image (AVIF or HEIC); use an image converter"),
            None => {
                bail!("it has no index, so it is cut off or its recording never finished; {CURE}")
            }
        }
    };
    let (offset, body) = (body.start, &file.bytes(body)?);
    let moov = Atom { name, body, offset };

    let mut headers = Headers {
        format: Format::Mp4,
        length: (moov.get::<Mvhd>())
            .map(|mvhd| time(mvhd.duration, mvhd.timescale))
            .filter(|&length| length > 0),
        metadata: metadata::read(moov),
        patches: whole_tracks(moov),
        ..Headers::default()
    };
    let references = traks(moov).filter_map(|trak| trak.get::<Tref>());
    let chapter_tracks: Vec<u32> = references
        .flat_map(|tref| tref.track_reference_type_boxes)
        .filter(|reference| reference.reference_type == b"chap".into())
        .flat_map(|reference| reference.track_ids)
        .collect();
    for trak in traks(moov) {
        let Some(track) = read_track(moov, trak, &mut headers.patches) else {
            continue;
        };
        if track.kind != Kind::Subtitles || !chapter_tracks.contains(&(track.id as u32)) {
            headers.tracks.push(track);
        } else if let Some(chapters) = metadata::read_chapter_track(file, trak) {
            headers.metadata.chapters = chapters;
        }
    }
    headers.patches.sort_by_key(|patch| patch.offset);
    Ok(headers)
}

/// Where the atoms are from which a demuxer learns of the tracks: the type, and then the index.
pub fn header_atoms(file: &mut impl File) -> Result<Vec<Range<u64>>> {
    let (mut start, mut found) = (0, Vec::new());
    for (name, body) in atom::top_level(file)? {
        if matches!(&name, b"ftyp" | b"moov") {
            found.push(start..body.end);
        }
        if &name == b"moov" {
            break;
        }
        start = body.end;
    }
    Ok(found)
}

fn traks(moov: Atom<'_>) -> impl Iterator<Item = Atom<'_>> {
    moov.children().filter(|atom| &atom.name == b"trak")
}

fn time(ticks: u64, ticks_a_second: u32) -> Time {
    let time = i128::from(ticks) * i128::from(SECOND) / i128::from(ticks_a_second.max(1));
    time.min(FOREVER.into()) as Time
}

/// Makes `qtdemux` give every packet of every track, at its own time. By itself it ends a trimmed
/// movie early, passes over a video that is much shorter than the movie, and loses frames at edits.
fn whole_tracks(moov: Atom) -> Vec<Patch> {
    let edit_lists = traks(moov).filter_map(|trak| trak.find(&[b"edts"]));
    let mut patches = Vec::from_iter(edit_lists.map(|edts| edts.renamed(b"free")));
    // A length of zero is no limit.
    if let Some(mvhd) = moov.find(&[b"mvhd"]) {
        let width = if mvhd.field(0) == Some(1_u8) { 8 } else { 4 };
        patches.push(Patch {
            offset: mvhd.offset + 8 + 2 * width,
            bytes: vec![0; width as usize],
        });
    }
    patches
}

fn read_track(moov: Atom, trak: Atom, patches: &mut Vec<Patch>) -> Option<Track> {
    let (mvhd, tkhd): (Mvhd, Tkhd) = (moov.get()?, trak.get()?);
    let mdhd: Mdhd = trak.find(&[b"mdia"])?.get()?;
    let table = trak.find(SAMPLE_TABLE)?;
    let entry = table.find(&[b"stsd"])?.skip(8).children().next()?;
    let kind = match &trak.find(&[b"mdia", b"hdlr"])?.field::<Name>(8)? {
        b"vide" => Kind::Video,
        b"soun" => Kind::Audio,
        b"text" | b"sbtl" | b"subt" | b"subp" | b"clcp" => Kind::Subtitles,
        b"tmcd" => Kind::Data("timecode".into()),
        b"meta" => Kind::Data("metadata".into()),
        other => Kind::Data(other.escape_ascii().to_string()),
    };

    let (packets, ticks) = count(&table.get()?);
    // Fragments add to what the index has.
    let is_whole = moov.find(&[b"mvex"]).is_none();
    let list = trak.find(&[b"edts"]).and_then(Atom::get);

    let mut track = Track {
        id: tkhd.track_id.into(),
        codec: entry.name.escape_ascii().to_string(),
        language: mdhd.language.clone(),
        is_default: tkhd.enabled,
        edits: edits(&list.unwrap_or_default(), &mvhd, &mdhd, is_whole),
        length: is_whole.then(|| time(ticks, mdhd.timescale)),
        packets: is_whole.then_some(packets),
        kind,
        ..Track::default()
    };
    match track.kind {
        Kind::Video => track.picture = description::picture(entry, &mvhd, &tkhd),
        Kind::Audio => patches.extend(description::sound(entry, &mut track)),
        _ => {}
    }
    Some(track)
}

/// A track's packets, and the ticks that they last.
fn count(stts: &Stts) -> (u64, u64) {
    let (mut packets, mut ticks) = (0, 0_u64);
    for run in &stts.entries {
        let count = u64::from(run.sample_count);
        packets += count;
        ticks = ticks.saturating_add(count * u64::from(run.sample_delta));
    }
    (packets, ticks)
}

fn edits(list: &Elst, mvhd: &Mvhd, mdhd: &Mdhd, is_whole: bool) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    let mut ticks = 0_u64;
    for (index, entry) in list.entries.iter().enumerate() {
        let at = time(ticks, mvhd.timescale);
        ticks = ticks.saturating_add(entry.segment_duration);
        let Some(start) = entry.media_time.map(|start| time(start, mdhd.timescale)) else {
            continue;
        };
        let speed = match (entry.media_rate.integer(), entry.media_rate.decimal()) {
            // Some programs write 0 or 1/65536 and mean 1.
            (0, 0 | 1) if list.entries.len() == 1 => 1.0,
            (whole, fraction) => f64::from(whole) + f64::from(fraction as u16) / 65536.0,
        };
        let is_last = index + 1 == list.entries.len();
        let span = match is_last && (entry.segment_duration == 0 || !is_whole) {
            true => FOREVER,
            false => ((time(ticks, mvhd.timescale) - at) as f64 * speed) as Time,
        };
        let source = start..start + span.clamp(0, FOREVER - start);
        if entry.segment_duration > 0 || is_last {
            edits.push(Edit { source, at, speed });
        }
    }
    if edits.is_empty() {
        let (source, at, speed) = (0..FOREVER, 0, 1.0);
        edits.push(Edit { source, at, speed });
    }
    edits
}
