//! Writes the muxer's file again with its index first, and with what the muxer cannot write.
//!
//! The muxer's lengths overflow after 2^32 ticks, and its edit lists hide no priming. It also marks
//! every sound track to be played at once, and has no place for a date, a location or chapters.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use mp4_atom::{Co64, Edts, Elst, ElstEntry, Mdhd, Mvhd, Stco, Stts, Tkhd};

use super::atom::{self, Atom, Name, encode, wrap};
use super::{EPOCH, metadata};
use crate::{File as _, Kind, Metadata, SECOND, Time, Track};

/// Ticks a second in which milliseconds and all the usual frame rates are exact.
const TIMESCALE: u32 = 120_000;

/// Which stretch of a track is played, and when.
pub struct Placement<'a> {
    pub track: &'a Track,
    /// From the start of the movie to the first thing shown.
    pub delay: Time,
    /// From the decoding of the first packet to the first thing shown.
    pub lead_in: Time,
    pub length: Time,
}

struct Rewriter<'a> {
    tracks: &'a [Placement<'a>],
    metadata: &'a Metadata,
    /// Whether a chunk's offset may need more than 32 bits.
    is_large: bool,
    /// How far the packets move in the file.
    shift: i64,
}

/// `tracks` are in the muxer's order.
pub fn finish(
    mut muxed: &File,
    mut output: &File,
    tracks: &[Placement],
    metadata: &Metadata,
) -> Result<()> {
    let top = atom::top_level(&mut muxed)?;
    let find = |wanted: &Name| {
        let found = top.iter().find(|(name, _)| name == wanted);
        let body = found.map(|(_, body)| body.clone());
        body.context("the muxer left its file unfinished")
    };
    let ftyp = wrap(b"ftyp", &muxed.bytes(find(b"ftyp")?)?);
    let (name, body, offset) = (*b"moov", &muxed.bytes(find(b"moov")?)?, 0);
    let moov = Atom { name, body, offset };
    let packets = find(b"mdat")?;
    let mdat = atom::header(b"mdat", (packets.end - packets.start) as usize);

    let head = |shift| {
        let is_large = packets.end > i32::MAX as u64;
        let rewriter = Rewriter {
            tracks,
            metadata,
            is_large,
            shift,
        };
        let moov = rewriter.movie(moov).context("the muxer wrote a bad index");
        moov.map(|moov| [&ftyp[..], &moov, &mdat].concat())
    };
    let shift = head(0)?.len() as i64 - packets.start as i64;
    output.write_all(&head(shift)?)?;
    crate::copy(muxed, packets, output)
}

fn ticks(time: Time, ticks_a_second: u32) -> u64 {
    let scaled = i128::from(time) * i128::from(ticks_a_second) + i128::from(SECOND / 2);
    (scaled / i128::from(SECOND)) as u64
}

impl Rewriter<'_> {
    fn date(&self, muxed: u64) -> u64 {
        let created = self.metadata.created;
        created.map_or(muxed, |date| (date + EPOCH) as u64)
    }

    fn movie(&self, moov: Atom) -> Option<Vec<u8>> {
        let mut mvhd: Mvhd = moov.get()?;
        let ends = self.tracks.iter().map(|track| track.delay + track.length);
        mvhd.creation_time = self.date(mvhd.creation_time);
        mvhd.timescale = TIMESCALE;
        mvhd.duration = ticks(ends.max()?, TIMESCALE);

        let mut body = encode(&mvhd);
        for (trak, placement) in super::traks(moov).zip(self.tracks) {
            body.extend(self.track(trak, placement)?);
        }
        let tags = moov.find(&[b"udta"]).map_or(&[][..], |udta| udta.body);
        let user_data = [tags, &metadata::user_data(self.metadata)].concat();
        body.extend(wrap(b"udta", &user_data));
        body.extend(metadata::keyed(self.metadata));
        Some(wrap(b"moov", &body))
    }

    fn track(&self, trak: Atom, placement: &Placement) -> Option<Vec<u8>> {
        let mut tkhd: Tkhd = trak.get()?;
        tkhd.creation_time = self.date(tkhd.creation_time);
        tkhd.duration = ticks(placement.delay + placement.length, TIMESCALE);
        tkhd.enabled = placement.track.is_default;
        // A player chooses one track of a group.
        tkhd.alternate_group = match placement.track.kind {
            Kind::Audio => 1,
            Kind::Subtitles => 2,
            _ => 0,
        };

        let mdia = trak.find(&[b"mdia"])?;
        let lead_in = ticks(placement.lead_in, mdia.get::<Mdhd>()?.timescale);
        let edits = [(placement.delay, None), (placement.length, Some(lead_in))];
        let mut entries = Vec::from(edits.map(|(length, media_time)| ElstEntry {
            segment_duration: ticks(length, TIMESCALE),
            media_time,
            media_rate: 1.into(),
        }));
        entries.retain(|entry| entry.segment_duration > 0);
        let elst = Some(Elst { entries });

        let body = [encode(&tkhd), encode(&Edts { elst }), self.media(mdia)?];
        Some(wrap(b"trak", &body.concat()))
    }

    /// One of the atoms on the way down to a track's chunk offsets.
    fn media(&self, parent: Atom) -> Option<Vec<u8>> {
        let mut body = Vec::new();
        for atom in parent.children() {
            body.extend(match &atom.name {
                b"minf" | b"stbl" => self.media(atom)?,
                b"mdhd" => {
                    let mut mdhd: Mdhd = atom.decode()?;
                    mdhd.creation_time = self.date(mdhd.creation_time);
                    let runs = parent.find(&[b"minf", b"stbl"])?.get::<Stts>()?;
                    mdhd.duration = super::count(&runs).1;
                    encode(&mdhd)
                }
                b"stco" | b"co64" => self.chunk_offsets(metadata::chunk_offsets(parent)?),
                name => wrap(name, atom.body),
            });
        }
        Some(wrap(&parent.name, &body))
    }

    fn chunk_offsets(&self, offsets: Vec<u64>) -> Vec<u8> {
        let offsets = offsets.iter().map(|at| at.wrapping_add_signed(self.shift));
        if self.is_large {
            let entries = offsets.collect();
            encode(&Co64 { entries })
        } else {
            let entries = offsets.map(|offset| offset as u32).collect();
            encode(&Stco { entries })
        }
    }
}
