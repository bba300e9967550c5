//! Finds a packet of the index again.
//!
//! Most lie in the file as they are. The others, as in a transport stream, are demuxed again from a
//! little before their place, and are known by their bytes. A seek by time would be neither exact nor,
//! in a raw stream, possible.

use std::hash::{DefaultHasher, Hasher};

use gst_hw_bitstream::nal::{self, Framing};
use gst_hw_bitstream::units::{self, Codec};

use super::Index;
use super::survey::recovery;
use crate::demuxer::{Demuxer, codec_of};
use crate::error::{Error, Result};
use crate::source::Reader;
use crate::task::Stop;

/// More than a demuxer and a parser read beyond a packet.
const READ_AHEAD_BYTES: u64 = 256 << 10;
/// Up to here, reading on is faster than starting anew.
const NEAR_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub enum Place {
    InFile {
        offset: u64,
        size: u32,
    },
    /// It came when the file had been `read` this far.
    Demuxed {
        read: u64,
        fingerprint: u64,
    },
}

impl Place {
    /// For a packet from a [`Demuxer`].
    pub fn of(packet: &gst::BufferRef, caps: &gst::CapsRef) -> Self {
        match packet.offset() {
            gst::format::Buffers::OFFSET_NONE => Self::Demuxed {
                read: packet.offset_end(),
                fingerprint: fingerprint(packet, caps),
            },
            offset => Self::InFile {
                offset,
                size: packet.size() as u32,
            },
        }
    }

    fn end(self) -> u64 {
        match self {
            Self::InFile { offset, size } => offset + u64::from(size),
            Self::Demuxed { read, .. } => read,
        }
    }
}

/// It leaves out the delimiters and parameter sets, which a parser may add.
fn fingerprint(packet: &gst::BufferRef, caps: &gst::CapsRef) -> u64 {
    let (bytes, mut hasher) = (packet.map_readable(), DefaultHasher::new());
    let bytes = bytes.as_deref().unwrap_or_default();
    let may_be_added: fn(&[u8]) -> bool = match codec_of(caps) {
        Some(Codec::H264) => |unit| matches!(unit[0] & 0x1f, 7..=9),
        Some(Codec::H265) => |unit| matches!(nal::hevc_type(unit), Some(32..=35)),
        _ => {
            hasher.write(bytes);
            return hasher.finish();
        }
    };
    let framing = caps.structure(0).map(Framing::from_caps);
    let units = nal::units(bytes, framing.unwrap_or_default());
    units
        .filter(|unit| !may_be_added(unit))
        .for_each(|unit| hasher.write(unit));
    hasher.finish()
}

pub struct PacketReader<'a> {
    index: &'a Index,
    file: Reader,
    stop: &'a Stop,
    /// With the last packet that it gave.
    demuxer: Option<(Demuxer, usize)>,
}

impl<'a> PacketReader<'a> {
    pub fn new(index: &'a Index, stop: &'a Stop) -> Result<Self> {
        let file = index.source.open()?;
        if file.version != index.version {
            return Err(changed());
        }
        Ok(Self {
            index,
            file,
            stop,
            demuxer: None,
        })
    }

    pub fn read(&mut self, packet: usize) -> Result<gst::Memory> {
        self.stop.check()?;
        match self.index.packets[packet].place {
            Place::InFile { offset, size } => Ok(gst::Memory::from_slice(
                self.file.bytes_at(offset, size.into())?,
            )),
            Place::Demuxed { read, fingerprint } => self.demux(packet, read, fingerprint),
        }
    }

    /// The frames that are not right yet when decoding starts at a keyframe. Gives nothing if it is
    /// none, as when an MP4 lacks its list of them.
    pub fn recovery_from(&mut self, keyframe: usize) -> Result<Option<u32>> {
        let (known, Some(codec)) = (self.index.packets[keyframe].recovery, self.index.codec())
        else {
            return Ok(Some(0));
        };
        if known.is_some() {
            return Ok(known);
        }
        let (setup, mut reader) = (self.index.setup_at(keyframe), units::Reader::new(codec));
        setup.caps.iter().for_each(|fields| reader.set_caps(fields));
        let bytes = self.read(keyframe)?;
        let bytes = [
            setup.headers.as_deref().unwrap_or_default(),
            &bytes.map_readable()?,
        ]
        .concat();
        let role = reader
            .read(&bytes)
            .map(|unit| unit.role)
            .unwrap_or_default();
        Ok(role.is_start().then(|| recovery(role)))
    }

    fn demux(&mut self, packet: usize, read: u64, fingerprint: u64) -> Result<gst::Memory> {
        let container = &self.index.container;
        let end_of = |packet: usize| self.index.packets[packet].place.end();
        let is_on_the_way = |&(_, last): &(Demuxer, usize)| {
            let is_near = end_of(packet - 1).saturating_sub(end_of(last)) < NEAR_BYTES;
            is_near || !container.survives_gaps()
        };
        let earlier = self.demuxer.take().filter(|(_, last)| *last < packet);
        let mut running = earlier.filter(is_on_the_way).map(|(demuxer, _)| demuxer);

        // The start of the file gives the demuxer and the parser their tables and headers.
        let (head, mut margin) = (end_of(0), READ_AHEAD_BYTES);
        loop {
            let (demuxer, reads_all) = match running.take() {
                Some(demuxer) => (demuxer, false),
                None => {
                    let resume = end_of(packet.saturating_sub(3)).saturating_sub(margin);
                    let gap = head..if container.survives_gaps() {
                        resume.max(head)
                    } else {
                        head
                    };
                    margin = margin.saturating_mul(8);
                    (
                        Demuxer::new(container, &self.file, gap.clone(), 8)?,
                        gap.is_empty(),
                    )
                }
            };
            match self.find(&demuxer, fingerprint, read + READ_AHEAD_BYTES) {
                Ok(bytes) => {
                    self.demuxer = Some((demuxer, packet));
                    return Ok(bytes);
                }
                Err(Error::Video(_)) if !reads_all => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// An earlier packet with the same bytes is as good.
    fn find(&self, demuxer: &Demuxer, wanted: u64, limit: u64) -> Result<gst::Memory> {
        while let Some(sample) = demuxer.next(self.stop)?
            && let Some((packet, caps)) = sample.buffer().zip(sample.caps())
        {
            if let Some(bytes) = packet
                .all_memory()
                .filter(|_| fingerprint(packet, caps) == wanted)
            {
                return Ok(bytes);
            } else if packet.offset_end() > limit {
                break;
            }
        }
        Err(changed())
    }
}

fn changed() -> Error {
    Error::video("it has changed since it was opened")
}
