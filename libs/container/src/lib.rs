//! The headers of MP4, MOV and Matroska files.
//!
//! GStreamer's demuxers and muxers move the packets. [`read`] gives what the demuxers lose or keep
//! quiet about, and each format's `finish` adds what the muxers cannot write.

pub mod matroska;
pub mod mp4;

mod picture;
mod program_stream;

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use gst_audio::AudioChannelPosition;

pub use picture::{Picture, Rectangle};

/// A time or a length in nanoseconds.
pub type Time = i64;

pub const SECOND: Time = 1_000_000_000;
/// The end of something whose length is not known.
pub const FOREVER: Time = Time::MAX / 4;

/// The language of a track that names none.
pub const UNDETERMINED: &str = "und";

const CURE: &str = "copy or download it again";
/// The size of a transport stream's packets, and the byte with which each starts.
pub const TS_PACKET: u64 = 188;
pub const TS_SYNC: u8 = 0x47;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// MOV too.
    Mp4,
    /// WebM too.
    Matroska,
    TransportStream,
    ProgramStream {
        is_damaged: bool,
    },
    #[default]
    Other,
}

impl Format {
    /// Whether a demuxer can go straight to a time, and finds exactly that.
    pub fn is_indexed(self) -> bool {
        matches!(self, Self::Mp4 | Self::Matroska)
    }
}

/// What a file says about itself. A header that cannot be read says nothing, and the demuxer has
/// the last word on it.
#[derive(Debug, Default)]
pub struct Headers {
    pub format: Format,
    pub tracks: Vec<Track>,
    /// How long the file says that it lasts.
    pub length: Option<Time>,
    pub metadata: Metadata,
    /// The demuxer must read the file with these applied. They are in the file's order.
    pub patches: Vec<Patch>,
    /// A transport stream may end anywhere, and recordings often do.
    pub ends_in_mid_packet: bool,
}

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Video,
    Audio,
    Subtitles,
    /// With a word for what it holds.
    Data(String),
}

#[derive(Debug, Default, Clone)]
pub struct Track {
    /// The number at the end of the demuxer's stream ID.
    pub id: u64,
    pub kind: Kind,
    /// The container's name for the codec.
    pub codec: String,
    pub name: Option<String>,
    pub language: String,
    pub is_default: bool,
    pub is_forced: bool,
    /// The parts to play, in turn.
    pub edits: Vec<Edit>,
    /// The number of packets in an MP4's index, and how long they last without the edits.
    pub packets: Option<u64>,
    pub length: Option<Time>,
    pub picture: Picture,
    /// The byte order of PCM sound.
    pub is_little_endian: Option<bool>,
    /// The speakers of PCM sound, in the file's order.
    pub speakers: Vec<AudioChannelPosition>,
}

/// A stretch of a track, and when it is played.
#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    /// In the track's own time.
    pub source: Range<Time>,
    pub at: Time,
    pub speed: f64,
}

#[derive(Debug, Default, Clone)]
pub struct Metadata {
    /// Seconds since 1970.
    pub created: Option<i64>,
    /// The same moment in ISO 8601, with the time zone, as phones add it.
    pub created_locally: Option<String>,
    /// In ISO 6709, such as `+48.8577+002.2950/`.
    pub location: Option<String>,
    /// A note of what the file was made from.
    pub stamp: Option<String>,
    /// Such as `TITLE`. They are not read, and written only to Matroska, whose muxer garbles text.
    pub tags: Vec<(String, String)>,
    pub chapters: Vec<Chapter>,
    /// Matroska's fonts and covers, as the body of the element that holds them.
    pub attachments: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chapter {
    pub start: Time,
    pub title: String,
}

/// Bytes to read in place of those at `offset`.
#[derive(Debug, Clone)]
pub struct Patch {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl Headers {
    /// The parts of the patches that lie in `size` bytes from `start`, each with its place in those.
    pub fn patches_in(&self, start: u64, size: usize) -> impl Iterator<Item = (usize, &[u8])> {
        let is_before = |patch: &Patch| patch.offset + patch.bytes.len() as u64 <= start;
        let later = &self.patches[self.patches.partition_point(is_before)..];
        later.iter().map_while(move |patch| {
            let at = patch.offset.saturating_sub(start) as usize;
            let room = size.checked_sub(at).filter(|&room| room > 0)?;
            let bytes = &patch.bytes[start.saturating_sub(patch.offset) as usize..];
            Some((at, &bytes[..bytes.len().min(room)]))
        })
    }

    /// The track that a demuxer's stream ID names. That ends in `/NUMBER` or `/NUMBER:UID`.
    pub fn track_of(&self, stream_id: &str) -> Option<&Track> {
        let radix = if self.format.is_indexed() { 10 } else { 16 };
        let number = stream_id.rsplit('/').next()?.split(':').next()?;
        let id = u64::from_str_radix(number, radix).ok()?;
        self.tracks.iter().find(|track| track.id == id)
    }
}

pub trait File: Read + Seek {
    fn length(&mut self) -> std::io::Result<u64> {
        self.seek(SeekFrom::End(0))
    }

    /// Fewer bytes at the end of the file.
    fn bytes(&mut self, range: Range<u64>) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.seek(SeekFrom::Start(range.start))?;
        self.take(range.end - range.start).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl<T: Read + Seek> File for T {}

/// Refuses a file that is shorter than it says it is, or that is a picture rather than a video.
pub fn read(file: &mut impl File) -> Result<Headers> {
    let length = file.length()?;
    let mut headers = Headers::default();
    match file.bytes(0..12)?[..] {
        [_, _, _, _, a, b, c, d, ..] if mp4::FIRST_ATOMS.contains(&&[a, b, c, d]) => {
            return mp4::read(file);
        }
        [0x1a, 0x45, 0xdf, 0xa3, ..] => return matroska::read(file),
        [0, 0, 1, 0xba, ..] => return program_stream::read(file),
        [b'D', b'K', b'I', b'F', ..] => ensure_whole(length, ivf_length(file)?)?,
        // An AVI that was written to a pipe does not know its size.
        [b'R', b'I', b'F', b'F', 0xff, 0xff, 0xff, 0xff, ..] => {}
        [b'R', b'I', b'F', b'F', a, b, c, d, b'A', b'V', b'I', _] => {
            ensure_whole(length, u64::from(u32::from_le_bytes([a, b, c, d])) + 8)?;
        }
        // GStreamer's demuxer never comes to the end of one.
        [b'G', b'I', b'F', b'8', ..] => bail!("it is a GIF; use an image converter"),
        [TS_SYNC, ..] if file.bytes(TS_PACKET..TS_PACKET + 1)? == [TS_SYNC] => {
            headers.format = Format::TransportStream;
            headers.ends_in_mid_packet = length % TS_PACKET != 0;
        }
        _ => {}
    }
    Ok(headers)
}

/// The entry point for fuzzing, shared by the target under `fuzz/` and the seeded test.
pub fn fuzz(bytes: &[u8]) {
    let mut file = std::io::Cursor::new(bytes);
    let headers = read(&mut file).unwrap_or_default();
    match (headers.format, headers.tracks.first()) {
        (Format::Matroska, _) => drop(matroska::is_damaged(&mut file)),
        (Format::Mp4, Some(track)) => drop(mp4::samples(&mut file, track.id)),
        _ => {}
    }
}

fn ensure_whole(length: u64, stated: u64) -> Result<()> {
    ensure!(
        length >= stated,
        "it is cut off, with {length} of at least {stated} bytes; {CURE}"
    );
    Ok(())
}

/// Where the last frame ends.
fn ivf_length(file: &mut impl File) -> Result<u64> {
    let mut end = 32;
    while let Ok(size) = file.bytes(end..end + 4)?.try_into() {
        end += 12 + u64::from(u32::from_le_bytes(size));
    }
    Ok(end)
}

/// Copies a part of `from` to `to`, in the kernel where it can.
fn copy(mut from: &std::fs::File, part: Range<u64>, mut to: &std::fs::File) -> Result<()> {
    from.seek(SeekFrom::Start(part.start))?;
    std::io::copy(&mut from.take(part.end - part.start), &mut to)?;
    Ok(())
}
