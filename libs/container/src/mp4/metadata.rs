//! The date, the place and the chapters of a movie.

use mp4_atom::{
    Chpl, ChplEntry, Co64, Hdlr, Ilst, IlstData, IlstDataValue, KeyEntry, Keys, Mdhd, Mvhd, Stco,
    Stsc, Stsz, StszSamples, Stts,
};

use super::atom::{Atom, encode, wrap};
use super::{EPOCH, SAMPLE_TABLE, time};
use crate::{Chapter, File, Metadata};

/// As many as the chapter list can count.
pub const MOST_CHAPTERS: usize = u8::MAX as usize;
const CHAPTER_TICKS_A_SECOND: u32 = 10_000_000;

const DATE_KEY: &str = "com.apple.quicktime.creationdate";
const LOCATION_KEY: &str = "com.apple.quicktime.location.ISO6709";
const STAMP_KEY: &str = "hdr-to-sdr.source";
const LOCATION: &[u8; 4] = b"\xa9xyz";

pub fn read(moov: Atom) -> Metadata {
    let created = moov.get::<Mvhd>().map(|mvhd| mvhd.creation_time as i64);
    let list = moov.find(&[b"udta"]).and_then(Atom::get::<Chpl>);
    let chapters = list.unwrap_or_default().entries.into_iter();
    Metadata {
        created: created
            .filter(|&date| date > EPOCH)
            .map(|date| date - EPOCH),
        created_locally: value(moov, DATE_KEY),
        location: location(moov),
        stamp: value(moov, STAMP_KEY),
        chapters: Vec::from_iter(chapters.map(|entry| Chapter {
            start: time(entry.start, CHAPTER_TICKS_A_SECOND),
            title: entry.title,
        })),
        ..Metadata::default()
    }
}

/// The text under one of QuickTime's metadata keys.
fn value(moov: Atom, key: &str) -> Option<String> {
    let places = [moov.find(&[b"meta"]), moov.find(&[b"udta", b"meta"])];
    places.into_iter().flatten().find_map(|meta| {
        // ISO's has a version, and QuickTime's has none.
        let meta = meta.skip(if meta.field(0) == Some(0_u32) { 4 } else { 0 });
        let keys = meta.get::<Keys>()?.entries;
        let number = keys.iter().position(|entry| entry.key_value == key)? as u32 + 1;
        let data = meta.find(&[b"ilst", &number.to_be_bytes(), b"data"])?;
        String::from_utf8(data.skip(8).body.to_vec()).ok()
    })
}

/// Where Apple, Android or FFmpeg puts it.
fn location(moov: Atom) -> Option<String> {
    if let Some(text) = value(moov, LOCATION_KEY).or_else(|| value(moov, "location")) {
        return Some(text);
    }
    if let Some(atom) = moov.find(&[b"udta", LOCATION]) {
        let text = atom.skip(4).body.get(..atom.field::<u16>(0)?.into())?;
        return String::from_utf8(text.to_vec()).ok();
    }
    // A version, a language, the place's name and a role come first.
    let named = moov.find(&[b"udta", b"loci"])?.skip(6);
    let numbers = named.skip(named.body.iter().position(|&byte| byte == 0)? + 2);
    let number = |index: usize| Some(f64::from(numbers.field::<i32>(4 * index)?) / 65536.0);
    let (longitude, latitude) = (number(0)?, number(1)?);
    Some(match number(2)? {
        0.0 => format!("{latitude:+08.4}{longitude:+09.4}/"),
        height => format!("{latitude:+08.4}{longitude:+09.4}{height:+08.3}/"),
    })
}

/// QuickTime's chapters are the packets of a text track.
pub fn read_chapter_track(file: &mut impl File, trak: Atom) -> Option<Vec<Chapter>> {
    const MOST: usize = 10_000;

    let ticks_a_second = trak.find(&[b"mdia"])?.get::<Mdhd>()?.timescale;
    let table = trak.find(SAMPLE_TABLE)?;
    let runs = table.get::<Stts>()?.entries.into_iter();
    let mut lengths = runs.flat_map(|run| (0..run.sample_count).map(move |_| run.sample_delta));
    let mut sizes = match table.get::<Stsz>()?.samples {
        StszSamples::Identical { count, size } => vec![size; MOST.min(count as usize)].into_iter(),
        StszSamples::Different { sizes } => sizes.into_iter(),
    };
    let chunks = table.get::<Stsc>()?.entries;

    let (mut chapters, mut ticks) = (Vec::new(), 0);
    for (number, mut offset) in (1..).zip(chunk_offsets(table)?).take(MOST) {
        let chunk = chunks.iter().rfind(|chunk| chunk.first_chunk <= number)?;
        for size in sizes.by_ref().take(chunk.samples_per_chunk as usize) {
            let end = offset.checked_add(size.into())?;
            let packet = file.bytes(offset..end.min(offset + 1024)).ok()?;
            let (length, text) = packet.split_first_chunk()?;
            let text = &text[..text.len().min(u16::from_be_bytes(*length).into())];
            let title = match text.as_chunks().0 {
                [[0xfe, 0xff], units @ ..] => String::from_utf16_lossy(&Vec::from_iter(
                    units.iter().map(|&unit| u16::from_be_bytes(unit)),
                )),
                _ => String::from_utf8_lossy(text).into(),
            };
            let start = time(ticks, ticks_a_second);
            chapters.push(Chapter { start, title });
            ticks += u64::from(lengths.next()?);
            offset = end;
        }
    }
    Some(chapters)
}

pub fn chunk_offsets(table: Atom) -> Option<Vec<u64>> {
    match table.get::<Stco>() {
        Some(stco) => Some(stco.entries.into_iter().map(u64::from).collect()),
        None => Some(table.get::<Co64>()?.entries),
    }
}

/// The atoms to add to the movie's user data.
pub fn user_data(metadata: &Metadata) -> Vec<u8> {
    const ENGLISH: [u8; 2] = [0x15, 0xc7];

    let mut atoms = Vec::new();
    if let Some(text) = &metadata.location {
        let length = (text.len() as u16).to_be_bytes();
        let body = [&length, &ENGLISH, text.as_bytes()].concat();
        atoms.extend(wrap(LOCATION, &body));
    }
    if !metadata.chapters.is_empty() {
        let entry = |Chapter { start, title }: &Chapter| ChplEntry {
            start: *start as u64 / 100,
            title: title[..title.floor_char_boundary(u8::MAX.into())].into(),
        };
        let entries = metadata.chapters.iter().take(MOST_CHAPTERS).map(entry);
        let entries = entries.collect();
        atoms.extend(encode(&Chpl { entries }));
    }
    atoms
}

/// The movie's `meta` atom, as phones write it.
pub fn keyed(metadata: &Metadata) -> Vec<u8> {
    let (mut keys, mut values) = (Keys::default(), Ilst::default());
    for (key, text) in [
        (DATE_KEY, &metadata.created_locally),
        (LOCATION_KEY, &metadata.location),
        (STAMP_KEY, &metadata.stamp),
    ] {
        let Some(text) = text.clone() else {
            continue;
        };
        keys.entries.push(KeyEntry {
            key_namespace: b"mdta".into(),
            key_value: key.into(),
        });
        let value = IlstData {
            country_indicator: 0,
            language_indicator: 0,
            value: IlstDataValue::Utf8(text),
        };
        values.mdta.push((keys.entries.len() as u32, value));
    }
    let handler = Hdlr {
        handler: b"mdta".into(),
        name: String::new(),
    };
    let body = [encode(&handler), encode(&keys), encode(&values)].concat();
    wrap(b"meta", &body)
}
