//! Decodes chosen frames of a video into batches.

mod decoder;
mod plan;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use gst::BufferFlags;
use gst::prelude::*;
use gst_hw_bitstream::units::Part;
use gst_hw_meta::batch;
use gst_video::VideoOrientationMethod;

use self::decoder::{Decoder, Kind};
use self::plan::{Piece, Plan, TICK};
use crate::batch::Batch;
use crate::batcher::Batcher;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::index::{Index, PacketReader, in_seconds};
use crate::options::Options;
use crate::task::Outbox;

/// The limits of `cltensor`.
pub const MAX_BATCH_SIZE: usize = 65_535;
const MAX_BATCH_BYTES: usize = 32 << 30;
/// A batcher keeps the memory of its batches, so one that has made larger ones is not kept.
const KEPT_BATCH_BYTES: usize = 1 << 30;
/// Fewer seldom span enough keyframes for a second engine.
const MANY_FRAMES: usize = 64;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "gsthw",
        gst::DebugColorFlags::empty(),
        Some("The Python package"),
    )
});

pub struct Request {
    pub index: Arc<Index>,
    /// Each is within the video.
    pub frames: Vec<usize>,
    /// The last batch has what is left.
    pub batch_size: usize,
    pub options: Options,
    pub device: Arc<Device>,
    /// Whether so many others run beside it that a software decoder should keep to one thread.
    pub shares_cores: bool,
}

impl Request {
    /// Sends at least one batch, or fails.
    pub fn run(mut self, outbox: &Arc<Outbox<Batch>>) -> Result<()> {
        // Pictures may change their size, and a frame must not depend on those beside it.
        let size = *self.options.size.get_or_insert(self.index.size());
        let (shape, data_type) = (self.options.frame_shape(size), self.options.data_type);
        if self.frames.is_empty() {
            return outbox.send(Batch::empty(self.device.gpu, data_type, &shape));
        }
        self.batch_size = self.batch_size.min(self.frames.len());
        let bytes = self
            .batch_size
            .saturating_mul(shape.iter().product::<usize>() * data_type.bytes());
        let outcome = match self.batch_size <= MAX_BATCH_SIZE && bytes <= MAX_BATCH_BYTES {
            true => self.run_on_best_decoder(outbox, bytes <= KEPT_BATCH_BYTES),
            false => Err(Error::Index(format!(
                "{} frames are more than one tensor holds, which is {MAX_BATCH_SIZE} or {} GiB; use batches()",
                self.batch_size,
                MAX_BATCH_BYTES >> 30
            ))),
        };
        outcome.map_err(|error| error.naming(&self.index.source))
    }

    fn run_on_best_decoder(&self, outbox: &Arc<Outbox<Batch>>, keeps_batcher: bool) -> Result<()> {
        let (batcher, input) = self.device.take_batcher()?;
        self.options.apply(&batcher.cltensor, self.batch_size);
        let sent = Arc::new(AtomicUsize::new(0));
        let run = |kind| self.run_on(kind, (&batcher, &input), outbox, &sent);
        let software = Kind::Software {
            threads: self.shares_cores.into(),
        };
        // The caller of a single tensor has nothing to do but wait.
        let is_awaited = self.batch_size == self.frames.len() && !self.shares_cores;
        let hardware = Kind::Hardware {
            engines: if is_awaited && self.batch_size >= MANY_FRAMES {
                self.device.engines as u32
            } else {
                0
            },
        };
        let outcome = match self.device.engines > 0 && self.index.codec().is_some() {
            // Only the bitstream tells for sure whether the GPU decodes it, and that may change.
            true => run(hardware).or_else(|error| match error {
                Error::Video(cause) => {
                    gst::info!(CAT, "decoding {} in software: {cause}", self.index.source);
                    run(software)
                }
                other => Err(other),
            }),
            false => run(software),
        };
        if keeps_batcher && !matches!(outcome, Err(Error::System(_))) {
            self.device.give_back(batcher, input);
        }
        outcome
    }

    /// Goes on after the frames that have been `sent`, and adds to those.
    fn run_on(
        &self,
        kind: Kind,
        (batcher, input): (&Batcher, &gst::Pad),
        outbox: &Arc<Outbox<Batch>>,
        sent: &Arc<AtomicUsize>,
    ) -> Result<()> {
        let (index, frames) = (&self.index, &self.frames[sent.load(SeqCst)..]);
        let mut reader = PacketReader::new(index, &outbox.stop)?;
        let Plan { pieces, times } = plan::make(index, frames, self.batch_size, &mut reader)?;

        let decoder = Decoder::new(kind, index, &self.device, (batcher, input))?;
        let mut expected = Vec::from_iter(frames.iter().copied().zip(times)).into_iter();
        let (source, to, counted, batch_size) =
            (index.clone(), outbox.clone(), sent.clone(), self.batch_size);
        batcher.set_consumer(move |mut batch| {
            for (place, (frame, time)) in expected.by_ref().take(batch_size).enumerate() {
                let slot = batch
                    .slots
                    .iter()
                    .skip(place)
                    .find(|slot| slot.index == place as u64);
                if slot.and_then(|slot| slot.pts.get()) != Some(time) {
                    return Err(lost(frame));
                }
                batch.times.push(in_seconds(source.frames[frame].time));
            }
            counted.fetch_add(batch.times.len(), SeqCst);
            to.send(batch)
        });

        if feed(index, &pieces, &mut reader, &decoder.feed, batcher)? {
            batcher.wait_for_end(&outbox.stop)?;
        }
        batcher.pipeline.failure.take()?;
        self.frames
            .get(sent.load(SeqCst))
            .map_or(Ok(()), |&frame| Err(lost(frame)))
    }
}

fn lost(frame: usize) -> Error {
    Error::video(format_args!(
        "frame {frame} cannot be decoded, as the file is damaged"
    ))
}

/// Gives the decoder every piece and then the end of the stream. Says whether it took them all.
fn feed(
    index: &Index,
    pieces: &[Piece],
    reader: &mut PacketReader,
    pad: &gst::Pad,
    batcher: &Batcher,
) -> Result<bool> {
    pad.push_event(gst::event::StreamStart::new("gsthw"));
    let mut caps = None;
    for piece in pieces {
        for number in piece.packets.clone() {
            let setup = index.setup_at(number);
            if caps != Some(&setup.caps) {
                pad.push_event(gst::event::Caps::new(&setup.caps));
            }
            if caps.replace(&setup.caps).is_none() {
                pad.push_event(gst::event::Segment::new(&gst::FormattedSegment::<
                    gst::ClockTime,
                >::new()));
                pad.push_event(orientation_tag(index.picture().turn));
            }
            if let Err(refusal) = pad.push(packet(index, piece, number, reader)?) {
                batcher.pipeline.failure.take()?;
                return Err(Error::video(format_args!(
                    "its decoder stopped with {refusal:?}"
                )));
            }
        }
    }
    Ok(pad.push_event(gst::event::Eos::new()))
}

fn packet(
    index: &Index,
    piece: &Piece,
    number: usize,
    reader: &mut PacketReader,
) -> Result<gst::Buffer> {
    let (facts, is_first) = (&index.packets[number], number == piece.packets.start);
    let mut packet = gst::Buffer::new();
    let buffer = packet.make_mut();
    if let Some(headers) = index.setup_at(number).headers.clone().filter(|_| is_first) {
        buffer.append_memory(gst::Memory::from_slice(headers));
    }
    buffer.append_memory(reader.read(number)?);
    buffer.set_pts(piece.time_of(index, number));
    buffer.set_duration(TICK);

    let mut flags = BufferFlags::empty();
    flags.set(BufferFlags::DISCONT, is_first);
    flags.set(BufferFlags::DELTA_UNIT, !facts.is_key);
    match piece.slots.get(&number) {
        Some(slots) => batch::aim(buffer, slots),
        None => flags.set(BufferFlags::DECODE_ONLY, facts.part != Part::SecondField),
    }
    buffer.set_flags(flags);
    Ok(packet)
}

/// Versions of GStreamer differ in what the names of the diagonal mirrors mean, so this asks it.
fn orientation_tag(turn: VideoOrientationMethod) -> gst::Event {
    let tags = |name: String| {
        let mut tags = gst::TagList::new();
        (tags.make_mut())
            .add::<gst::tags::ImageOrientation>(&name.as_str(), gst::TagMergeMode::Replace);
        tags
    };
    let names =
        ["", "flip-"].map(|flip| [0, 90, 180, 270].map(|angle| format!("{flip}rotate-{angle}")));
    let mut all = names.into_iter().flatten().map(tags);
    let found = all.find(|tags| VideoOrientationMethod::from_tag(tags) == Some(turn));
    gst::event::Tag::new(found.unwrap_or_default())
}
