//! Takes decoded frames in order, negotiates for them and pushes them, on the outlet's thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use gst::prelude::*;
use gst_video::prelude::*;
use gst_video::{
    VideoBufferFlags, VideoCodecFrame, VideoCodecFrameFlags, VideoDecoder, VideoInterlaceMode,
};

use super::caps;
use super::tickets::{Input, Shared, Ticket};
use crate::outlet::{Flow, Source};
use gst_hw_bitstream::color::Color;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::gstcuda;
use gst_hw_device::transfer::{self, Delivery, MemoryKind, Output, Policy};
use gst_hw_nvdec::{CAT, DecodedFrame, Format, FrameId, Integrity, Outcome};

/// Frames whose downloads run while downstream works on the oldest.
const IN_FLIGHT: usize = 3;
/// Assumed for the latency of a stream that states no frame rate.
const USUAL_FRAME: gst::ClockTime = gst::ClockTime::from_mseconds(40);

/// Why a buffer gives no frame, or a bad one.
enum Fault {
    Damage(&'static str),
    /// It follows damage, or a start in the middle of a group of pictures.
    Loss,
}

struct Entry {
    outcome: Outcome,
    ticket: Ticket,
    delivery: Option<Delivery>,
}

struct Negotiated {
    input: Arc<Input>,
    format: Format,
    color: Color,
    has_single_fields: bool,
    output: Output,
}

impl Negotiated {
    fn fits(&self, picture: &DecodedFrame, ticket: &Ticket) -> bool {
        self.format == picture.format
            && self.color == ticket.color
            && self.has_single_fields == ticket.single_field.is_some()
            && Arc::ptr_eq(&self.input, &ticket.input)
    }

    fn frame_duration(&self) -> Option<gst::ClockTime> {
        let (frames, seconds) = self.output.info().fps().into();
        let rate = (frames > 0).then_some((seconds as u64, frames as u64))?;
        gst::ClockTime::SECOND.mul_div_floor(rate.0, rate.1)
    }
}

pub struct Emitter {
    element: VideoDecoder,
    shared: Arc<Shared>,
    transfer: transfer::Engine,
    negotiated: Option<Negotiated>,
    in_hand: VecDeque<Entry>,
    latency: Option<gst::ClockTime>,
    has_warned: bool,
    /// The segment that downstream wants no more frames of.
    ended_segment: Option<u32>,
}

impl Source for Emitter {
    fn push_next(&mut self) -> Result<Option<Flow>> {
        while self.in_hand.len() < IN_FLIGHT
            && let Some(outcome) = self.shared.decoder.take(self.in_hand.is_empty())?
        {
            self.hold(outcome);
        }
        if self.in_hand.is_empty() {
            return Ok(None);
        }
        self.emit_oldest().map(Some)
    }

    fn discard(&mut self) {
        self.shared.decoder.interrupt();
        self.in_hand.clear();
    }
}

impl Emitter {
    pub fn new(element: VideoDecoder, shared: Arc<Shared>, transfer: transfer::Engine) -> Self {
        Self {
            element,
            shared,
            transfer,
            negotiated: None,
            in_hand: VecDeque::new(),
            latency: None,
            has_warned: false,
            ended_segment: None,
        }
    }

    fn hold(&mut self, outcome: Outcome) {
        if let Some(ticket) = self.shared.tickets.lock().remove(&outcome.frame()) {
            self.in_hand.push_back(Entry {
                outcome,
                ticket,
                delivery: None,
            });
        }
    }

    fn emit_oldest(&mut self) -> Result<Flow> {
        let negotiation = self.negotiate_for_oldest()?;
        if negotiation.is_ok() {
            self.start_deliveries()?;
        }
        let Some(entry) = self.in_hand.pop_front() else {
            return Ok(negotiation);
        };
        let id = entry.outcome.frame();
        let flow = match (entry.outcome, entry.delivery) {
            _ if self.ended_segment == Some(entry.ticket.segment) => {
                self.release(id, None).and(Err(gst::FlowError::Eos))
            }
            (Outcome::Frame(_, picture), Some(delivery)) => {
                self.push(id, picture, delivery.finish()?)
            }
            (Outcome::Frame(..) | Outcome::Empty(_), _) => self.release(id, None).and(negotiation),
            (Outcome::Damaged(_, fault), _) => self.release(id, Some(Fault::Damage(fault.0))),
            (Outcome::Lost(_), _) => self.release(id, Some(Fault::Loss)),
        };
        // Downstream can only have had enough of the segment that the frame was in.
        if flow == Err(gst::FlowError::Eos) {
            self.ended_segment = Some(entry.ticket.segment);
        }
        let is_old = entry.ticket.segment != self.shared.segment.load(SeqCst);
        Ok(match flow {
            Err(gst::FlowError::Eos) if is_old => Ok(gst::FlowSuccess::Ok),
            flow => flow,
        })
    }

    fn negotiate_for_oldest(&mut self) -> Result<Flow> {
        // Linking, as decodebin does once it has seen caps, asks for a second round.
        for _round in 0..2 {
            let Some(Entry {
                outcome: Outcome::Frame(_, picture),
                ticket,
                ..
            }) = self.in_hand.front()
            else {
                break;
            };
            let fits = self
                .negotiated
                .as_ref()
                .is_some_and(|n| n.fits(picture, ticket));
            // An answer that we did not ask for means that the base class saw the request first.
            let answered = self.shared.allocation.lock().take().is_some();
            if fits && !answered && !self.element.src_pad().needs_reconfigure() {
                break;
            }
            let (input, format, color) = (ticket.input.clone(), picture.format, ticket.color);
            let has_single_fields = ticket.single_field.is_some();
            self.in_hand
                .iter_mut()
                .for_each(|entry| entry.delivery = None);
            self.negotiated = self.negotiate(input, format, color, has_single_fields)?;
            if self.negotiated.is_none() {
                let flushing = self
                    .element
                    .src_pad()
                    .pad_flags()
                    .contains(gst::PadFlags::FLUSHING);
                return Ok(Err(match flushing {
                    true => gst::FlowError::Flushing,
                    false => gst::FlowError::NotNegotiated,
                }));
            }
        }
        Ok(Ok(gst::FlowSuccess::Ok))
    }

    /// Gives nothing if downstream refuses.
    fn negotiate(
        &self,
        input: Arc<Input>,
        format: Format,
        color: Color,
        has_single_fields: bool,
    ) -> Result<Option<Negotiated>> {
        let downstream = self.element.src_pad().peer_query_caps(None);
        let mut info = caps::describe(&input.caps, input.state.info(), &format, &color)?;
        // A downstream that knows nothing of single fields gets them as pictures of half the height.
        if has_single_fields && caps::allows_single_fields(&downstream) {
            info = caps::of_single_fields(&info)?;
        }
        let mut plain = info.to_caps().map_err(|e| Error::BadFrame(e.to_string()))?;
        input.add_hdr_fields(plain.make_mut());

        let in_kind = |kind| transfer::caps::with_memory(&plain, &[kind]);
        let mut offered = caps::OUTPUTS.to_vec();
        offered.retain(|&kind| {
            downstream.can_intersect(&in_kind(kind))
                && (kind != MemoryKind::UpstreamCuda || gstcuda::is_installed())
        });
        let Some(kind) = MemoryKind::choose(&offered, &downstream) else {
            gst::warning!(
                CAT,
                obj = self.element,
                "{downstream} does not take {plain}"
            );
            return Ok(None);
        };
        let caps = in_kind(kind);
        gst::info!(CAT, obj = self.element, "giving {caps}, of {offered:?}");
        let mut output = Output::new(&caps)?;
        // Upstream's CUDA elements must find their context before they see these caps.
        output.device(self.transfer.binding(), None)?;

        let (pixels, width, height) = (format.pixels, format.width, format.height);
        let state = self
            .element
            .set_output_state(pixels, width, height, Some(&input.state));
        let Ok(mut state) = state else {
            return Ok(None);
        };
        state.set_info(info);
        state.set_caps(&caps);
        if self.element.negotiate(state).is_err() {
            return Ok(None);
        }
        if let Some(answer) = self.shared.allocation.lock().take()
            && let gst::QueryView::Allocation(answer) = answer.view()
        {
            output.read_allocation(answer);
        }
        self.shared
            .decoder
            .set_bound_for_host(kind == MemoryKind::System);
        Ok(Some(Negotiated {
            input,
            format,
            color,
            has_single_fields,
            output,
        }))
    }

    /// Starts the transfer of each picture in hand, up to the first that needs other caps.
    fn start_deliveries(&mut self) -> Result<()> {
        let Some(negotiated) = &mut self.negotiated else {
            return Ok(());
        };
        for entry in self
            .in_hand
            .iter_mut()
            .filter(|entry| entry.delivery.is_none())
        {
            let Outcome::Frame(_, picture) = &entry.outcome else {
                continue;
            };
            if !negotiated.fits(picture, &entry.ticket) {
                break;
            }
            let mut header = gst::Buffer::new();
            if negotiated.output.info().interlace_mode() == VideoInterlaceMode::Alternate {
                let field = entry
                    .ticket
                    .single_field
                    .unwrap_or(VideoBufferFlags::empty());
                header.make_mut().set_video_flags(field);
            }
            if let Some(hdr) = &entry.ticket.hdr {
                hdr.attach(header.make_mut());
            }
            if let Some(unnamed) = entry.ticket.unnamed {
                unnamed.attach(&mut header);
            }
            let (frame, output) = (picture.frame.clone(), &mut negotiated.output);
            entry.delivery =
                Some(
                    self.transfer
                        .deliver(frame, header, output, Policy::default())?,
                );
        }
        Ok(())
    }

    fn push(&mut self, id: FrameId, picture: DecodedFrame, mut buffer: gst::Buffer) -> Flow {
        let frame_duration = self
            .negotiated
            .as_ref()
            .and_then(Negotiated::frame_duration);
        let latency = frame_duration.unwrap_or(USUAL_FRAME) * picture.delay as u64;
        if self.latency < Some(latency) {
            self.latency = Some(latency);
            self.element.set_latency(latency, latency);
        }
        let element = self.element.clone();
        let Some(mut frame) = element.frame(id as i32) else {
            return Ok(gst::FlowSuccess::Ok);
        };
        if picture.integrity == Integrity::Concealed
            && let Err(error) =
                self.count_error(&frame, Fault::Damage("the decoder concealed an error"))
        {
            self.element.release_frame(frame);
            return Err(error);
        }
        if picture.integrity != Integrity::Sound {
            frame.set_flags(VideoCodecFrameFlags::CORRUPTED);
        }
        if picture.paired && frame_duration.is_some() {
            frame.set_duration(frame_duration);
        }
        if picture.format.interlaced && picture.fields != VideoBufferFlags::empty() {
            buffer.make_mut().set_video_flags(picture.fields);
        }
        drop(picture);
        frame.set_output_buffer(buffer);
        self.element.finish_frame(frame)
    }

    /// Ends a buffer that has no frame, perhaps because of a `fault`.
    fn release(&mut self, id: FrameId, fault: Option<Fault>) -> Flow {
        let element = self.element.clone();
        let Some(frame) = element.frame(id as i32) else {
            return Ok(gst::FlowSuccess::Ok);
        };
        let counted = fault.map(|fault| self.count_error(&frame, fault));
        element.release_frame(frame);
        counted.unwrap_or(Ok(gst::FlowSuccess::Ok))
    }

    fn count_error(&mut self, frame: &VideoCodecFrame, fault: Fault) -> Flow {
        let Fault::Damage(cause) = fault else {
            return self.count_towards_max_errors("a picture lacks those that it refers to");
        };
        if self.shared.live {
            let flags = gst_video::VideoDecoderRequestSyncPointFlags::empty();
            self.element.request_sync_point(frame, flags);
        }
        self.count_towards_max_errors(cause)?;
        // By default the base class only logs errors.
        if !std::mem::replace(&mut self.has_warned, true) {
            let message = "frames up to the next keyframe may be lost or wrong";
            gst::element_warning!(
                self.element,
                gst::StreamError::Decode,
                ("damaged video: {cause}; {message}")
            );
        }
        Ok(gst::FlowSuccess::Ok)
    }

    fn count_towards_max_errors(&self, cause: &str) -> Flow {
        gst_video::video_decoder_error!(
            self.element,
            1,
            gst::StreamError::Decode,
            ("damaged video: {cause}; raise max-errors to go on from the next keyframe")
        )
    }
}
