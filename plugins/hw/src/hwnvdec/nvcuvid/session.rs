//! A parser and a decoder, and the copy of each picture out of the decoder's surfaces.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use gst_video::VideoBufferFlags;

use super::Common;
use super::decoder::Decoder;
use super::format::{Geometry, Sequence, codec_id};
use super::library::sys;
use super::parser::{Callbacks, Parser, Refusal};
use super::surfaces::{Coded, Showing, Surfaces};
use crate::hwnvdec::CAT;
use crate::hwnvdec::session::{self, Format, FrameId, Integrity, Outcome, Picture, Track};
use gst_hw_bitstream::units::{Codec, Headers, Unit, Window};
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::Rect;
use gst_hw_device::{Queue, QueueHandle, cuda};

/// Pictures that stay queued on the engine while we wait for an earlier one, so that it never idles.
pub const PIPELINE_DEPTH: usize = 2;
const MAX_SURFACES: u32 = 32;
const DEFAULT_STREAM: QueueHandle = QueueHandle(0);

pub struct Session {
    /// With the headers that it has seen. A parser does not outlive its piece of the stream.
    parser: Option<(Parser, Headers)>,
    receiver: Receiver,
}

/// The parser's other end.
struct Receiver {
    common: Arc<Common>,
    queue: Box<dyn Queue>,
    /// Kept from piece to piece, as it takes tens of milliseconds to make.
    decoder: Option<Decoder>,
    format: Option<(Format, Rect)>,
    window: Option<Window>,
    surfaces: Surfaces,
    /// A picture that others refer to was damaged since the last start.
    tainted: bool,
}

impl Session {
    pub(super) fn new(common: Arc<Common>, decoder: Option<Decoder>) -> Result<Self> {
        let queue = match common.needs.codec {
            // The driver works on JPEG in the default stream, whichever one it is given.
            // SAFETY: every context has that stream.
            Codec::Jpeg => unsafe { common.gpu.device.borrow_queue(DEFAULT_STREAM) }?,
            _ => common.gpu.device.queue()?,
        };
        let receiver = Receiver {
            queue,
            decoder,
            format: None,
            window: None,
            surfaces: Surfaces::new(common.needs.codec, common.live),
            tainted: false,
            common,
        };
        Ok(Self {
            parser: None,
            receiver,
        })
    }
}

impl session::Session for Session {
    fn decode(
        &mut self,
        unit: &Unit,
        frame: Option<FrameId>,
        out: &mut Vec<Outcome>,
    ) -> Result<Track> {
        let receiver = &mut self.receiver;
        let (parser, known) = match &mut self.parser {
            Some(parser) => parser,
            none => {
                let parser = Parser::new(codec_id(receiver.common.needs.codec))?;
                none.insert((parser, Headers::default()))
            }
        };
        receiver.surfaces.begin(unit, frame);
        receiver.window = unit.window;
        let first = unit.pictures().next().unwrap_or_default();
        let first = match std::mem::replace(known, unit.headers_after.clone()) {
            known if known == unit.headers_before => Cow::Borrowed(first),
            _ => [&unit.headers_before[..], first].concat().into(),
        };
        // The parser takes one field or frame at a time.
        let pictures = [&*first].into_iter().chain(unit.pictures().skip(1));
        let parsed = (pictures.filter(|data| !data.is_empty()))
            .try_for_each(|data| parser.parse(data, receiver));
        let track = receiver.surfaces.end(is_damage(parsed)?);
        receiver.copy_all_but(PIPELINE_DEPTH)?;
        out.append(&mut receiver.surfaces.outcomes);
        Ok(track)
    }

    fn collect(&mut self, out: &mut Vec<Outcome>) -> Result<bool> {
        let ready = self.receiver.surfaces.ready.len();
        self.receiver.copy_all_but(ready.saturating_sub(1))?;
        out.append(&mut self.receiver.surfaces.outcomes);
        Ok(ready > 0)
    }

    fn finish(&mut self, out: &mut Vec<Outcome>) -> Result<()> {
        let receiver = &mut self.receiver;
        if let Some((parser, _)) = self.parser.take() {
            is_damage(parser.finish(receiver))?;
        }
        receiver.copy_all_but(0)?;
        receiver.surfaces.drop_waiting();
        out.append(&mut receiver.surfaces.outcomes);
        self.abandon();
        Ok(())
    }

    fn abandon(&mut self) {
        let common = &self.receiver.common;
        self.parser = None;
        self.receiver.surfaces = Surfaces::new(common.needs.codec, common.live);
        self.receiver.format = None;
        self.receiver.tainted = false;
    }
}

fn is_damage(parsed: Result<(), Refusal>) -> Result<bool> {
    match parsed {
        Ok(()) => Ok(false),
        Err(Refusal::Damage) => Ok(true),
        Err(Refusal::Fatal(error)) => Err(error),
    }
}

impl Receiver {
    fn copy_all_but(&mut self, left: usize) -> Result<()> {
        while self.surfaces.ready.len() > left
            && let Some(showing) = self.surfaces.ready.pop_front()
        {
            if let Some(frame) = showing.frame {
                let picture = self.copy(showing)?;
                let outcome =
                    picture.map_or(Outcome::Nothing(frame), |p| Outcome::Picture(frame, p));
                self.surfaces.outcomes.push(outcome);
            }
        }
        Ok(())
    }

    /// Surfaces are few and cannot be shared with OpenCL, so each picture moves to a pooled frame.
    fn copy(&mut self, showing: Showing) -> Result<Option<Picture>> {
        let (Some(decoder), Some((format, visible))) = (&mut self.decoder, self.format) else {
            return Ok(None);
        };
        let Common { gpu, copier, .. } = &*self.common;
        let device = &gpu.device;
        let geometry = *decoder.geometry();
        let stream = (&*self.queue as &dyn Any).downcast_ref::<cuda::Stream>();
        let stream = stream.ok_or_else(|| Error::Settings(format!("{device:?} is not CUDA")))?;
        let mapped = decoder.map(showing.surface, stream)?;
        let source = geometry.mapped(mapped.pitch)?.cropped(visible);
        // SAFETY: `visible` lies within the surface, which the decoder keeps until the queue has
        // drained.
        let frame = unsafe { copier.copy(&mut *self.queue, mapped.address, &source) }?;

        self.tainted &= !showing.is_start;
        let integrity = match mapped.is_damaged() {
            true => Integrity::Concealed,
            false if self.tainted => Integrity::Tainted,
            false => Integrity::Sound,
        };
        self.tainted |= integrity == Integrity::Concealed && !showing.disposable;
        Ok(Some(Picture {
            frame,
            fields: showing.fields,
            format,
            integrity,
            paired: showing.paired,
            delay: self.surfaces.delay,
        }))
    }

    /// Makes sure of a decoder for `wanted`, keeping the present one if it will do.
    fn prepare_decoder(&mut self, wanted: Geometry) -> Result<Geometry, Refusal> {
        let needs_references = !self.surfaces.is_at_start() && !wanted.codec.reorders();
        if let Some(decoder) = &mut self.decoder {
            let present = *decoder.geometry();
            let is_like = (present.chroma, present.depth, present.support)
                == (wanted.chroma, wanted.depth, wanted.support)
                && present.surfaces >= wanted.surfaces;
            let fits = wanted.size.0 <= present.largest.0 && wanted.size.1 <= present.largest.1;
            if is_like && present.size == wanted.size {
                return Ok(present);
            } else if is_like && fits && matches!(wanted.codec, Codec::Vp9 | Codec::Av1) {
                self.queue.signal()?.wait()?;
                decoder.resize(wanted.size)?;
                return Ok(*decoder.geometry());
            } else if needs_references {
                return Err(Refusal::Damage);
            }
        }
        gst::debug!(CAT, "making a decoder for {wanted:?}");
        self.surfaces.drop_waiting();
        self.drop_decoder();
        self.decoder = Some(Decoder::new(self.common.gpu.context.clone(), wanted)?);
        Ok(wanted)
    }

    fn drop_decoder(&mut self) {
        // Copies may still be reading its output surface.
        if self.decoder.is_some() && self.queue.signal().and_then(|fence| fence.wait()).is_err() {
            self.queue.drain();
        }
        self.decoder = None;
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.drop_decoder();
    }
}

impl Callbacks for Receiver {
    fn sequence(
        &mut self,
        found: &sys::CUVIDEOFORMAT,
        largest: Option<(u32, u32)>,
    ) -> Result<u32, Refusal> {
        self.copy_all_but(0)?;
        let common = self.common.clone();
        let codec = common.needs.codec;
        let sequence = Sequence {
            codec,
            found,
            window: self.window,
        };
        let (needs, visible) = sequence
            .needs()
            .zip(sequence.visible())
            .ok_or(Refusal::Damage)?;
        let support = match common.gpu.support(&needs) {
            // Between keyframes, an impossible format is far more likely to be damage.
            Err(Error::BadFrame(_)) if !self.surfaces.is_at_start() => return Err(Refusal::Damage),
            support => support?,
        };

        let (size, largest) = sequence.sizes(largest, common.needs.size);
        let spare = if common.live {
            0
        } else {
            PIPELINE_DEPTH as u32 + 1
        };
        let geometry = self.prepare_decoder(Geometry {
            codec,
            chroma: needs.chroma,
            depth: needs.depth,
            support,
            size,
            largest,
            surfaces: (u32::from(found.min_num_decode_surfaces) + spare).clamp(2, MAX_SURFACES),
        })?;
        *common.latest.lock() = Some(geometry);
        self.format = Some((sequence.format(support.pixels, visible), visible));
        Ok(geometry.surfaces)
    }

    fn decode(&mut self, picture: &mut sys::CUVIDPICPARAMS) -> Result<(), Refusal> {
        while self.surfaces.is_unread(picture.CurrPicIdx) {
            self.copy_all_but(self.surfaces.ready.len() - 1)?;
        }
        let decoder = self.decoder.as_mut().filter(|_| self.format.is_some());
        decoder.ok_or(Refusal::Damage)?.decode(picture)?;
        self.surfaces
            .decoded(describe(self.common.needs.codec, picture));
        Ok(())
    }

    fn display(&mut self, picture: &sys::CUVIDPARSERDISPINFO) {
        let mut fields = VideoBufferFlags::empty();
        fields.set(VideoBufferFlags::INTERLACED, picture.progressive_frame == 0);
        fields.set(VideoBufferFlags::TFF, picture.top_field_first != 0);
        fields.set(VideoBufferFlags::RFF, picture.repeat_first_field == 1);
        fields.set(VideoBufferFlags::ONEFIELD, picture.repeat_first_field < 0);
        self.surfaces.displayed(picture.picture_index, fields);
    }
}

fn describe(codec: Codec, picture: &sys::CUVIDPICPARAMS) -> Coded {
    let is_field = picture.field_pic_flag != 0;
    let bottom_first = picture.bottom_field_flag != 0;
    // SAFETY: every member of the union is plain integers, and the parser fills in the codec's.
    let (h264, mpeg2, mpeg4) = unsafe {
        let codecs = &picture.CodecSpecific;
        (&codecs.h264, &codecs.mpeg2, &codecs.mpeg4)
    };
    let [top, bottom] = h264.CurrFieldOrderCnt;
    let (interlaced, top_first) = match codec {
        _ if is_field => (true, !bottom_first),
        Codec::H264 => (h264.MbaffFrameFlag != 0 || top != bottom, top <= bottom),
        Codec::Mpeg2 => (mpeg2.frame_pred_frame_dct == 0, mpeg2.top_field_first != 0),
        Codec::Mpeg4 => (mpeg4.interlaced != 0, mpeg4.top_field_first != 0),
        _ => (false, false),
    };
    let mut fields = VideoBufferFlags::empty();
    fields.set(VideoBufferFlags::INTERLACED, interlaced);
    fields.set(VideoBufferFlags::TFF, interlaced && top_first);
    Coded {
        surface: picture.CurrPicIdx,
        is_field,
        is_second_field: is_field && picture.second_field != 0,
        order_count: (codec == Codec::H264).then_some(if top_first { top } else { bottom }),
        fields,
    }
}
