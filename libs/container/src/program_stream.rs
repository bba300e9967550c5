//! MPEG's program stream, as on a DVD. It has no header, so only its packets show its tracks.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use anyhow::Result;

use crate::{File, Format, Headers, Kind, Patch, Track};

const END: u8 = 0xb9;
const PACK: u8 = 0xba;
const PRIVATE: u8 = 0xbd;
const VIDEO_CD_SECTOR: u64 = 2324;
/// Fewer packets than this may be damage that looks like a track.
const FEWEST_PACKETS: u32 = 2;
/// The ticks of the packs' clock in a second.
const SECOND: u64 = 90_000;
/// A step of the clock that is longer than this is a new recording rather than a pause.
const LONGEST_PAUSE: u64 = 600 * SECOND;

enum Unit {
    /// With the bytes of its clock.
    Pack([u8; 5]),
    /// With its stream's ID.
    Packet(u8),
    Other,
}

pub(crate) fn read(file: &mut impl File) -> Result<Headers> {
    file.rewind()?;
    let mut file = BufReader::with_capacity(1 << 20, file);
    let (mut packets, mut packs) = (BTreeMap::<u8, u32>::new(), Vec::<(u64, [u8; 5])>::new());
    let (mut position, mut is_damaged, mut is_sparse) = (0, false, false);
    while let Some((code, skipped)) = next_start_code(&mut file) {
        // The rest of a pack's header takes a few bytes, and a Video CD has empty sectors.
        is_damaged |= skipped % VIDEO_CD_SECTOR > 64;
        let Ok((unit, length)) = unit(&mut file, code) else {
            break;
        };
        let since = |(_, earlier): &(u64, [u8; 5]), now| clock(now).saturating_sub(clock(*earlier));
        match (unit, packs.first(), packs.last()) {
            (Unit::Pack(now), _, last) => {
                let step = last.map_or(0, |last| since(last, now));
                is_sparse |= (SECOND..LONGEST_PAUSE).contains(&step);
                packs.push((position + skipped + 4, now));
            }
            (Unit::Packet(id), Some(first), Some(&(_, now))) => {
                let count = packets.entry(id).or_default();
                *count += 1;
                is_sparse |= *count == 1 && id >= 0x80 && since(first, now) >= 2 * SECOND;
            }
            _ => {}
        }
        position += skipped + 4 + length;
    }
    packets.retain(|_, count| *count >= FEWEST_PACKETS);

    // `mpegpsdemux` takes a second without a pack out of the times, and passes over a track that
    // starts after two. With the clock standing still, it does neither.
    let stop = |&(offset, _): &(u64, _)| Patch {
        offset,
        bytes: packs[0].1.into(),
    };
    Ok(Headers {
        format: Format::ProgramStream { is_damaged },
        tracks: packets.into_keys().filter_map(track).collect(),
        patches: packs.iter().filter(|_| is_sparse).map(stop).collect(),
        ..Headers::default()
    })
}

/// Also returns how many bytes came ahead of it.
fn next_start_code(file: &mut impl BufRead) -> Option<(u8, u64)> {
    let mut window = u32::MAX;
    for (count, byte) in (1..).zip(file.bytes()) {
        window = window << 8 | u32::from(byte.ok()?);
        if let [0, 0, 1, code @ END..=u8::MAX] = window.to_be_bytes() {
            return Some((code, count - 4));
        }
    }
    None
}

/// Reads what follows a start code, and returns its length too.
fn unit(file: &mut impl Read, code: u8) -> std::io::Result<(Unit, u64)> {
    let mut read = |length: usize| {
        let mut bytes = vec![0; length];
        file.read_exact(&mut bytes).map(|()| bytes)
    };
    Ok(match code {
        END => (Unit::Other, 0),
        PACK => (Unit::Pack(read(5)?.try_into().expect("it has five")), 5),
        _ => {
            let length = read(2)?;
            let body = read(u16::from_be_bytes([length[0], length[1]]).into())?;
            let id = match (code, &body[..]) {
                // A DVD's sound and subtitles have their own IDs, after the header.
                (PRIVATE, [0x80..0xc0, _, header, rest @ ..]) => {
                    rest.get(usize::from(*header)).copied()
                }
                _ => (code >= 0xc0).then_some(code),
            };
            (id.map_or(Unit::Other, Unit::Packet), 2 + body.len() as u64)
        }
    })
}

/// Its 33 bits lie between markers, two bits further up in MPEG-2 than in MPEG-1.
fn clock([a, b, c, d, e]: [u8; 5]) -> u64 {
    let bits = u64::from_be_bytes([0, 0, 0, a, b, c, d, e]) >> if a >> 6 == 1 { 2 } else { 0 };
    (bits >> 33 & 7) << 30 | (bits >> 17 & 0x7fff) << 15 | bits >> 1 & 0x7fff
}

fn track(id: u8) -> Option<Track> {
    let kind = match id {
        0x20..0x40 => Kind::Subtitles,
        0x80..0x90 | 0xa0..0xb0 | 0xc0..0xe0 => Kind::Audio,
        0xe0..0xf0 => Kind::Video,
        _ => return None,
    };
    Some(Track {
        id: id.into(),
        codec: format!("stream {id:#x}"),
        kind,
        ..Track::default()
    })
}
