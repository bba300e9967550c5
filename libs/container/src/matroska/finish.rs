//! Writes the muxer's file again with what the muxer cannot write: which tracks are the default,
//! a location, chapters and attachments.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use mkv_element::io::blocking_impl::WriteTo;
use mkv_element::prelude::*;

use super::{DATE_TAG, EPOCH, LOCATION_TAG, Place, STAMP_TAG, section};
use crate::{Metadata, SECOND, Time, Track, UNDETERMINED};

/// Room for the table of where the other sections are.
const SEEK_HEAD_SIZE: usize = 256;
const HEADER_SIZE: usize = 12;

/// `tracks` are in the muxer's order, and the last of them ends at `length`.
pub fn finish(
    mut muxed: &File,
    mut output: &File,
    tracks: &[&Track],
    length: Time,
    metadata: &Metadata,
) -> Result<()> {
    const UNFINISHED: &str = "the muxer left its file unfinished";

    let segment = super::segment(&mut muxed).context(UNFINISHED)?;
    let places: Vec<Place> = segment.children(&mut muxed).collect();
    let is_cluster = |place: &&Place| place.id == Cluster::ID;
    let first = places.iter().find(is_cluster).context(UNFINISHED)?;
    let last = places.iter().rfind(is_cluster).context(UNFINISHED)?;
    let clusters = first.start..last.body.end;

    let mut info: Info = section(&mut muxed, &places).context(UNFINISHED)?;
    info.duration = Some(Duration(length as f64 / info.timestamp_scale.0 as f64));
    let title = metadata.tags.iter().find(|(name, _)| name == "TITLE");
    info.title = title.map(|(_, text)| Title(text.clone()));
    if let Some(date) = metadata.created {
        info.date_utc = Some(DateUtc((date - EPOCH).saturating_mul(SECOND)));
    }
    let mut entries: Tracks = section(&mut muxed, &places).context(UNFINISHED)?;
    for (entry, track) in entries.track_entry.iter_mut().zip(tracks) {
        entry.name = track.name.clone().map(Name);
        // Without this it would be English.
        if track.language == UNDETERMINED {
            entry.language = Language(UNDETERMINED.into());
        }
        entry.flag_default = FlagDefault(track.is_default.into());
        entry.flag_forced = FlagForced(track.is_forced.into());
    }
    let mut tags = Tags::default();
    tags.tag.push(tag(metadata));

    let mut sections = vec![
        (Info::ID, body(&info)?),
        (Tracks::ID, body(&entries)?),
        (Chapters::ID, body(&chapters(metadata, length))?),
        (Attachments::ID, metadata.attachments.clone()),
        (Tags::ID, body(&tags)?),
    ];
    sections.retain(|(_, body)| !body.is_empty());
    let (mut head, mut table) = (vec![0; SEEK_HEAD_SIZE], SeekHead::default());
    for (id, body) in sections {
        table.seek.push(seek(id, head.len() as u64));
        head.extend(header(id, body.len() as u64));
        head.extend(body);
    }

    let mut cues: Cues = section(&mut muxed, &places).context(UNFINISHED)?;
    let points = cues.cue_point.iter_mut();
    for cue in points.flat_map(|point| &mut point.cue_track_positions) {
        cue.cue_cluster_position.0 += segment.body.start + head.len() as u64;
        cue.cue_cluster_position.0 -= clusters.start;
    }
    let cues = body(&cues)?;
    let cues_start = head.len() as u64 + clusters.end - clusters.start;
    table.seek.push(seek(Cues::ID, cues_start));

    // The table's own padding fills its room.
    let size = SEEK_HEAD_SIZE - HEADER_SIZE;
    let mut table = body(&table)?;
    table.extend(header(Void::ID, (size - table.len() - 9) as u64));
    let table = [header(SeekHead::ID, size as u64), table].concat();
    head[..table.len()].copy_from_slice(&table);

    let size = cues_start + (HEADER_SIZE + cues.len()) as u64;
    let ebml = Place::at(&mut muxed, 0).and_then(|ebml| ebml.decode(&mut muxed));
    let ebml = Ebml {
        doc_type_version: Some(DocTypeVersion(4)),
        ..ebml.context(UNFINISHED)?
    };
    ebml.write_to(&mut output)?;
    output.write_all(&[header(Segment::ID, size), head].concat())?;
    crate::copy(muxed, clusters, output)?;
    Ok(output.write_all(&[header(Cues::ID, cues.len() as u64), cues].concat())?)
}

fn body(element: &impl Element) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    element.encode_body(&mut bytes)?;
    Ok(bytes)
}

fn id_bytes(id: VInt64) -> Vec<u8> {
    let mut bytes = Vec::new();
    id.write_to(&mut bytes).expect("memory takes any write");
    bytes
}

/// With a size of eight bytes, so that where things go is known beforehand.
fn header(id: VInt64, size: u64) -> Vec<u8> {
    [id_bytes(id), (1 << 56 | size).to_be_bytes().to_vec()].concat()
}

fn seek(id: VInt64, position: u64) -> Seek {
    Seek {
        seek_id: SeekId(id_bytes(id).into()),
        seek_position: SeekPosition(position),
        crc32: None,
        void: None,
    }
}

fn tag(metadata: &Metadata) -> Tag {
    let own = [
        (DATE_TAG, metadata.created_locally.as_ref()),
        (LOCATION_TAG, metadata.location.as_ref()),
        (STAMP_TAG, metadata.stamp.as_ref()),
    ];
    let others = (metadata.tags.iter()).map(|(name, text)| (name.as_str(), Some(text)));
    let simple = |(name, text): (&str, Option<&String>)| {
        Some(SimpleTag {
            tag_name: TagName(name.into()),
            tag_string: Some(TagString(text?.clone())),
            ..SimpleTag::default()
        })
    };
    let all = others.filter(|(name, _)| *name != "TITLE").chain(own);
    Tag {
        simple_tag: all.filter_map(simple).collect(),
        ..Tag::default()
    }
}

fn chapters(metadata: &Metadata, length: Time) -> Chapters {
    let mut edition = EditionEntry::default();
    for (index, chapter) in metadata.chapters.iter().enumerate() {
        let next = metadata.chapters.get(index + 1);
        let end = next.map_or(length, |next| next.start);
        edition.chapter_atom.push(ChapterAtom {
            chapter_uid: ChapterUid(index as u64 + 1),
            chapter_time_start: ChapterTimeStart(chapter.start as u64),
            chapter_time_end: Some(ChapterTimeEnd(end as u64)),
            chapter_display: vec![ChapterDisplay {
                chap_string: ChapString(chapter.title.clone()),
                chap_language: vec![ChapLanguage(UNDETERMINED.into())],
                ..ChapterDisplay::default()
            }],
            ..ChapterAtom::default()
        });
    }
    let mut chapters = Chapters::default();
    if !edition.chapter_atom.is_empty() {
        chapters.edition_entry.push(edition);
    }
    chapters
}
