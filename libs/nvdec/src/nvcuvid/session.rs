//! A parser and a decoder, and the copy of each picture out of the decoder's surfaces.

use std::borrow::Cow;
use std::sync::Arc;

use gst_hw_bitstream::units::{Codec, Headers, Unit, Window};
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::Rect;
use gst_video::VideoBufferFlags;

use super::format::{Geometry, Sequence, codec_id};
use super::hardware::{Decoder, Hardware};
use super::library::sys;
use super::parser::{Callbacks, Parser, Refusal};
use super::surfaces::{Coded, Showing, Surface, Surfaces};
use crate::requirements::Requirements;
use crate::session::{DecodedFrame, Format, FrameId, Integrity, Outcome, References, Session};

/// Pictures that stay queued on the engine while we wait for an earlier one, so that it never idles.
pub const PIPELINE_DEPTH: usize = 2;
const MAX_SURFACES: u32 = 32;

pub struct CuvidSession<H: Hardware> {
    /// With the headers that it has seen. A parser does not outlive its piece of the stream.
    parser: Option<(Parser, Headers)>,
    receiver: Receiver<H>,
    /// It has given no frame since it was opened or flushed, so someone is waiting for one.
    is_awaited: bool,
}

/// The parser's other end.
struct Receiver<H: Hardware> {
    hardware: Arc<H>,
    /// By the stream's first caps.
    requirements: Requirements,
    live: bool,
    decoder: Option<H::Decoder>,
    /// The decoder has met damage or a failure, so no other stream gets it.
    is_suspect: bool,
    /// The crop of the unit that the parser is reading.
    window: Option<Window>,
    format: Option<(Format, Rect)>,
    surfaces: Surfaces,
    /// A picture that others refer to was damaged since the last start.
    tainted: bool,
}

impl<H: Hardware> CuvidSession<H> {
    /// Without a `decoder`, it acquires one when the stream's headers have come.
    pub fn new(
        hardware: Arc<H>,
        requirements: Requirements,
        live: bool,
        decoder: Option<H::Decoder>,
    ) -> Self {
        let receiver = Receiver {
            hardware,
            requirements,
            live,
            decoder,
            is_suspect: false,
            window: None,
            format: None,
            surfaces: Surfaces::new(requirements.codec, live),
            tainted: false,
        };
        Self {
            parser: None,
            receiver,
            is_awaited: true,
        }
    }
}

impl<H: Hardware> Session for CuvidSession<H> {
    fn decode(
        &mut self,
        unit: &Unit,
        frame: Option<FrameId>,
        out: &mut Vec<Outcome>,
    ) -> Result<References> {
        let receiver = &mut self.receiver;
        let (parser, known) = match &mut self.parser {
            Some(parser) => parser,
            none => {
                let parser = Parser::new(codec_id(receiver.requirements.codec))?;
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
        let mut pictures = pictures.filter(|data| !data.is_empty());
        let parsed = pictures.try_for_each(|data| parser.parse(data, receiver));
        let is_rejected = receiver.is_damage(parsed)?;
        let references = receiver.surfaces.end(is_rejected);
        receiver.copy_all_but(if self.is_awaited { 0 } else { PIPELINE_DEPTH })?;
        self.is_awaited &= receiver.surfaces.outcomes.is_empty();
        out.append(&mut receiver.surfaces.outcomes);
        Ok(references)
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
            let parsed = parser.finish(receiver);
            receiver.is_damage(parsed)?;
        }
        receiver.copy_all_but(0)?;
        receiver.surfaces.drop_waiting();
        out.append(&mut receiver.surfaces.outcomes);
        self.abandon();
        self.is_awaited = false;
        Ok(())
    }

    fn abandon(&mut self) {
        let receiver = &mut self.receiver;
        (self.parser, self.is_awaited) = (None, true);
        receiver.surfaces = Surfaces::new(receiver.requirements.codec, receiver.live);
        receiver.format = None;
        receiver.tainted = false;
    }
}

impl<H: Hardware> Receiver<H> {
    fn is_damage(&mut self, parsed: Result<(), Refusal>) -> Result<bool> {
        self.is_suspect |= parsed.is_err();
        match parsed {
            Ok(()) => Ok(false),
            Err(Refusal::Damage) => Ok(true),
            Err(Refusal::Fatal(error)) => Err(error),
        }
    }

    fn copy_all_but(&mut self, left: usize) -> Result<()> {
        while self.surfaces.ready.len() > left
            && let Some(showing) = self.surfaces.ready.pop_front()
        {
            self.tainted &= !showing.is_start;
            if let Some(frame) = showing.frame {
                let outcome = self.copy(frame, showing)?;
                self.surfaces.outcomes.push(outcome);
            }
        }
        Ok(())
    }

    fn copy(&mut self, id: FrameId, showing: Showing) -> Result<Outcome> {
        let (Some(decoder), Some((format, visible))) = (&mut self.decoder, self.format) else {
            return Ok(Outcome::Lost(id));
        };
        let copied = self.hardware.copy_out(decoder, showing.surface, visible);
        self.is_suspect |= !matches!(copied, Ok((_, false)));
        let (frame, is_damaged) = copied?;
        let integrity = match is_damaged {
            true => Integrity::Concealed,
            false if self.tainted => Integrity::Tainted,
            false => Integrity::Sound,
        };
        self.tainted |= is_damaged && !showing.disposable;
        let decoded = DecodedFrame {
            frame,
            fields: showing.fields,
            format,
            integrity,
            paired: showing.paired,
            delay: self.surfaces.delay,
        };
        Ok(Outcome::Frame(id, decoded))
    }

    /// Makes sure of a decoder for `wanted`, keeping the present one if it will do.
    fn prepare_decoder(&mut self, mut wanted: Geometry) -> Result<Geometry, Refusal> {
        // VP9 and AV1 change size between keyframes, and still refer to the pictures before.
        let needs_references = !self.surfaces.is_at_start() && !wanted.codec.reorders();
        if needs_references && self.decoder.is_some() {
            wanted.largest = wanted.size;
        }
        if let Some(decoder) = &mut self.decoder {
            let present = *decoder.geometry();
            if present.serves(&wanted) && (needs_references || present.size == wanted.size) {
                decoder.resize(wanted.size)?;
                return Ok(*decoder.geometry());
            } else if needs_references {
                return Err(Refusal::Damage);
            }
        }
        self.surfaces.drop_waiting();
        self.release_decoder();
        Ok(*self
            .decoder
            .insert(self.hardware.acquire(wanted)?)
            .geometry())
    }

    fn release_decoder(&mut self) {
        let is_suspect = std::mem::take(&mut self.is_suspect);
        if let Some(decoder) = self.decoder.take().filter(|_| !is_suspect) {
            self.hardware.release(decoder);
        }
    }
}

impl<H: Hardware> Drop for Receiver<H> {
    fn drop(&mut self) {
        self.release_decoder();
    }
}

impl<H: Hardware> Callbacks for Receiver<H> {
    fn sequence(
        &mut self,
        found: &sys::CUVIDEOFORMAT,
        largest: Option<(u32, u32)>,
    ) -> Result<u32, Refusal> {
        self.copy_all_but(0)?;
        let (codec, window) = (self.requirements.codec, self.window);
        let sequence = Sequence {
            codec,
            found,
            window,
        };
        let (Some(requirements), Some(visible)) = (sequence.requirements(), sequence.visible())
        else {
            return Err(Refusal::Damage);
        };
        let support = match self.hardware.support(&requirements) {
            // Between keyframes, an impossible format is far more likely to be damage.
            Err(Error::BadFrame(_)) if !self.surfaces.is_at_start() => return Err(Refusal::Damage),
            support => support?,
        };

        let (size, largest) = sequence.sizes(largest, self.requirements.size);
        let spare = if self.live {
            0
        } else {
            PIPELINE_DEPTH as u32 + 1
        };
        let geometry = self.prepare_decoder(Geometry {
            codec,
            chroma: requirements.chroma,
            depth: requirements.depth,
            support,
            size,
            largest,
            surfaces: (u32::from(found.min_num_decode_surfaces) + spare).clamp(2, MAX_SURFACES),
        })?;
        self.format = Some((sequence.format(support.pixels, visible), visible));
        Ok(geometry.surfaces)
    }

    fn decode(&mut self, picture: &mut sys::CUVIDPICPARAMS) -> Result<(), Refusal> {
        let codec = self.requirements.codec;
        for surface in written_surfaces(codec, picture) {
            while self.surfaces.is_unread(surface) {
                self.copy_all_but(self.surfaces.ready.len() - 1)?;
            }
        }
        let decoder = self.decoder.as_mut().filter(|_| self.format.is_some());
        decoder.ok_or(Refusal::Damage)?.decode(picture)?;
        self.surfaces.decoded(describe(codec, picture));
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

/// With film grain, AV1 writes one surface to show, and another without the grain to refer to.
fn written_surfaces(codec: Codec, picture: &sys::CUVIDPICPARAMS) -> [Surface; 2] {
    // SAFETY: every member of the union is plain integers.
    let without_grain = unsafe { picture.CodecSpecific.av1.decodePicIdx };
    match codec {
        Codec::Av1 => [picture.CurrPicIdx, without_grain],
        _ => [picture.CurrPicIdx; 2],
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
