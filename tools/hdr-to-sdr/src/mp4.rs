//! The little of an MP4 or MOV file's structure that GStreamer hides or gets wrong.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;

use crate::container::read;

type Kind = [u8; 4];

pub struct Mp4<'a> {
    file: &'a File,
    top: Vec<Atom>,
}

#[derive(Clone)]
struct Atom {
    kind: Kind,
    /// As its header states it, so it may end after the file does.
    body: Range<u64>,
}

/// The length in a movie's or a track's header.
struct Length {
    ticks: u64,
    ticks_a_second: u32,
    /// Where `ticks` is in the file.
    field: Range<u64>,
}

/// Bytes to read in place of those at `offset`.
pub struct Patch {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl<'a> Mp4<'a> {
    /// `None` for a file of another kind.
    pub fn open(file: &'a File) -> Result<Option<Self>> {
        let Some(b"ftyp" | b"moov" | b"mdat" | b"wide") = read(file, 4)?.as_ref() else {
            return Ok(None);
        };
        let top = atoms(file, 0..file.metadata()?.len())?;
        Ok(Some(Self { file, top }))
    }

    pub fn has(&self, kind: &Kind) -> bool {
        self.top.iter().any(|atom| &atom.kind == kind)
    }

    /// Some cameras append bytes that are no atom, so only the atoms that matter count.
    pub fn stated_length(&self) -> u64 {
        let matters = |atom: &&Atom| matches!(&atom.kind, b"mdat" | b"moov" | b"moof");
        self.top
            .iter()
            .rfind(matters)
            .map_or(0, |atom| atom.body.end)
    }

    /// The kinds of the tracks for which `qtdemux` adds no pad.
    pub fn hidden_tracks(&self) -> Result<Vec<String>> {
        let mut kinds = Vec::new();
        for kind in self.track_kinds()? {
            match &kind {
                b"vide" | b"soun" | b"text" | b"sbtl" | b"subt" | b"subp" | b"clcp" | b"meta" => {}
                b"tmcd" => kinds.push("timecode".into()),
                other => kinds.push(other.escape_ascii().to_string()),
            }
        }
        Ok(kinds)
    }

    /// Makes the movie at least as long as each of its tracks is before its edit list trims it.
    pub fn untrimmed_length(&self) -> Result<Option<Patch>> {
        let tracks = self.lengths(&[b"moov", b"trak", b"mdia", b"mdhd"])?;
        let Some(movie) = self.lengths(&[b"moov", b"mvhd"])?.pop() else {
            return Ok(None);
        };
        let in_movie_ticks = |track: &Length| {
            let scaled = u128::from(track.ticks) * u128::from(movie.ticks_a_second);
            scaled.div_ceil(track.ticks_a_second.into())
        };
        let width = (movie.field.end - movie.field.start) as usize;
        let longest = tracks.iter().map(in_movie_ticks).max();
        let longest =
            longest.filter(|&ticks| ticks > movie.ticks.into() && ticks >> (8 * width) == 0);
        Ok(longest.map(|ticks| Patch {
            offset: movie.field.start,
            bytes: ticks.to_be_bytes()[16 - width..].to_vec(),
        }))
    }

    /// `mp4mux` writes a track even for a pad that it was never fed through, and players refuse
    /// the whole file for it. This turns such tracks into padding.
    pub fn remove_empty_tracks(&self) -> Result<()> {
        let tracks = self.find(&[b"moov", b"trak"])?;
        let formats = self.find(&[b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd"])?;
        for (track, formats) in tracks.into_iter().zip(formats) {
            let count = read(self.file, formats.body.start + 4)?.map(u32::from_be_bytes);
            if count == Some(0) {
                self.file.write_all_at(b"free", track.body.start - 4)?;
            }
        }
        Ok(())
    }

    /// Marks the sound tracks as alternatives, the first being chosen. Apple's players would
    /// otherwise play them all at once.
    pub fn choose_first_sound(&self) -> Result<()> {
        const ENABLED_AND_SHOWN: u8 = 0b111;
        const SHOWN: u8 = 0b110;

        let headers = self.find(&[b"moov", b"trak", b"tkhd"])?;
        let mut flags = ENABLED_AND_SHOWN;
        for (Atom { body, .. }, kind) in headers.into_iter().zip(self.track_kinds()?) {
            if &kind == b"soun" {
                let group = body.start + 22 + 3 * self.time_width(&body)?;
                self.file.write_all_at(&[flags], body.start + 3)?;
                self.file.write_all_at(&1_u16.to_be_bytes(), group)?;
                flags = SHOWN;
            }
        }
        Ok(())
    }

    fn track_kinds(&self) -> Result<Vec<Kind>> {
        let handlers = self.find(&[b"moov", b"trak", b"mdia", b"hdlr"])?;
        let kind = |handler: Atom| Ok(read(self.file, handler.body.start + 8)?.unwrap_or_default());
        handlers.into_iter().map(kind).collect()
    }

    /// The bytes of a date or a length in a header, which depend on its version.
    fn time_width(&self, header: &Range<u64>) -> Result<u64> {
        let is_wide = read(self.file, header.start)? == Some([1]);
        Ok(if is_wide { 8 } else { 4 })
    }

    fn lengths(&self, path: &[&Kind]) -> Result<Vec<Length>> {
        let mut lengths = Vec::new();
        for Atom { body, .. } in self.find(path)? {
            // A version and flags, two dates, the scale and the length.
            let width = self.time_width(&body)?;
            let scale = body.start + 4 + 2 * width;
            if let Some([a, b, c, d, ticks @ ..]) = read::<12>(self.file, scale)?
                && let ticks_a_second @ 1.. = u32::from_be_bytes([a, b, c, d])
            {
                lengths.push(Length {
                    ticks: u64::from_be_bytes(ticks) >> (64 - 8 * width),
                    ticks_a_second,
                    field: scale + 4..scale + 4 + width,
                });
            }
        }
        Ok(lengths)
    }

    /// Every atom at this path from the top.
    fn find(&self, path: &[&Kind]) -> Result<Vec<Atom>> {
        let mut found = self.top.clone();
        for (depth, &kind) in path.iter().enumerate() {
            if depth > 0 {
                for parent in std::mem::take(&mut found) {
                    found.extend(atoms(self.file, parent.body)?);
                }
            }
            found.retain(|atom| &atom.kind == kind);
        }
        Ok(found)
    }
}

fn atoms(file: &File, mut within: Range<u64>) -> Result<Vec<Atom>> {
    let mut found = Vec::new();
    while !within.is_empty()
        && let Some([a, b, c, d, kind @ ..]) = read::<8>(file, within.start)?
    {
        let (header, size) = match u32::from_be_bytes([a, b, c, d]) {
            0 => (8, within.end - within.start),
            1 => (
                16,
                read(file, within.start + 8)?.map_or(16, u64::from_be_bytes),
            ),
            size => (8, size.into()),
        };
        if size < header {
            break;
        }
        let body = within.start + header..within.start.saturating_add(size);
        within.start = body.end;
        found.push(Atom { kind, body });
    }
    Ok(found)
}
