//! HEVC access units.

use std::collections::BTreeMap;

use gst_video::VideoBufferFlags;

use super::order;
use super::parameter_sets::{ActiveColor, Messages, ParameterSets, append, take_units};
use super::sps::H265 as Sps;
use super::{Headers, Malformed, Role, Syntax, Unit};
use crate::bits::Bits;
use crate::color::Description;
use crate::nal::{self, Framing};

const RADL: [u8; 2] = [6, 7];
const RASL: [u8; 2] = [8, 9];
const LAST_NON_REFERENCE: u8 = 14;
const FIRST_BLA: u8 = 16;
const FIRST_IDR: u8 = 19;
const LAST_IDR: u8 = 20;
const CRA: u8 = 21;
const VPS: u8 = 32;
const SPS: u8 = 33;
const PPS: u8 = 34;
const END_OF_SEQUENCE: u8 = 36;
const END_OF_STREAM: u8 = 37;
const PREFIX_SEI: u8 = 39;
/// From here on the types are for others to define; Dolby Vision uses two.
const FIRST_UNSPECIFIED: u8 = 48;
/// More than a picture's first slice header takes up to its order count.
const SLICE_PREFIX: usize = 16;

/// What a picture parameter set says about slice headers.
#[derive(Clone, Copy)]
struct Pps {
    sequence: u32,
    has_output_flag: bool,
    extra_bits: u32,
}

impl Pps {
    /// Reads on from the set's own number.
    fn read(bits: &mut Bits) -> Option<Self> {
        let (sequence, _has_dependent_slices) = (bits.ue()?, bits.flag()?);
        Some(Self {
            sequence,
            has_output_flag: bits.flag()?,
            extra_bits: bits.read(3)?,
        })
    }
}

#[derive(Default)]
pub struct H265 {
    framing: Framing,
    sets: ParameterSets,
    sequences: BTreeMap<u32, Sps>,
    pictures: BTreeMap<u32, Pps>,
    color: ActiveColor,
    /// The highest temporal layer of any sequence parameter set so far.
    top_layer: u32,
    sequence_ended: bool,
    follows_cra: bool,
    /// The order count that the next picture's is near to.
    last_count: i64,
}

/// A NAL unit of the base layer.
struct Nal<'a> {
    kind: u8,
    temporal_layer: u32,
    body: &'a [u8],
    whole: &'a [u8],
}

impl<'a> Nal<'a> {
    fn new(whole: &'a [u8]) -> Option<Self> {
        let (&[first, second], body) = whole.split_first_chunk()?;
        let kind = nal::hevc_type(whole)?;
        let base_layer = first & 1 == 0 && second >> 3 == 0;
        (base_layer && kind < FIRST_UNSPECIFIED).then_some(Self {
            kind,
            temporal_layer: u32::from(second & 7).saturating_sub(1),
            body,
            whole,
        })
    }

    /// Within its own temporal layer.
    fn is_non_reference(&self) -> bool {
        self.kind <= LAST_NON_REFERENCE && self.kind.is_multiple_of(2)
    }
}

impl H265 {
    fn read_parameter_set(&mut self, unit: &Nal) -> Option<()> {
        let body = nal::unescape(unit.body);
        let bits = &mut Bits::new(&body);
        let id = match unit.kind {
            VPS => bits.read(4)?,
            SPS => {
                let (id, sps) = Sps::read(bits)?;
                self.top_layer = self.top_layer.max(sps.top_temporal_layer);
                self.sequences.insert(id, sps);
                id
            }
            PPS => {
                let id = bits.ue_up_to(63)?;
                self.pictures.extend(Pps::read(bits).map(|pps| (id, pps)));
                id
            }
            _ => return None,
        };
        self.sets.store(unit.kind, id, unit.whole);
        Some(())
    }

    /// Fills in what a picture's first slice tells, as far as its parameter sets are known.
    fn read_slice(&mut self, slice: &Nal, messages: &Messages, unit: &mut Unit) -> Option<()> {
        let body = nal::unescape(&slice.body[..slice.body.len().min(SLICE_PREFIX)]);
        let bits = &mut Bits::new(&body);
        let is_random_access = slice.kind >= FIRST_BLA;
        bits.skip(1 + u32::from(is_random_access))?;
        let pps = self.pictures.get(&bits.ue()?)?;
        let sps = self.sequences.get(&pps.sequence)?;
        unit.window = sps.window;
        unit.single_field = match messages.structure.filter(|_| sps.has_single_fields) {
            Some(1 | 9 | 11) => Some(VideoBufferFlags::TOP_FIELD),
            Some(2 | 10 | 12) => Some(VideoBufferFlags::BOTTOM_FIELD),
            _ => None,
        };
        self.color.update(sps.color, messages);

        bits.skip(pps.extra_bits)?;
        let _slice_type = bits.ue()?;
        unit.hidden = pps.has_output_flag && !bits.flag()?;
        bits.skip(if sps.separate_planes { 2 } else { 0 })?;
        let width = sps.order_count_bits?;
        let count = match slice.kind {
            FIRST_IDR..=LAST_IDR => 0,
            _ => order::nearest(self.last_count, bits.read(width)?, width),
        };
        let is_leading = RADL.contains(&slice.kind) || RASL.contains(&slice.kind);
        if slice.temporal_layer == 0 && !is_leading && !slice.is_non_reference() {
            self.last_count = count;
        }
        unit.order_count = Some(count);
        Some(())
    }

    fn role(&mut self, kind: u8, recovery: Option<u32>) -> Role {
        let role = match (kind, recovery) {
            (FIRST_BLA..=LAST_IDR, _) => Role::ClosedGop,
            (CRA, _) if self.sequence_ended => Role::ClosedGop,
            (CRA, _) => Role::OpenGop,
            _ if RASL.contains(&kind) => Role::Leading,
            // With field coding, the CRA's other field comes before its leading pictures.
            _ if RADL.contains(&kind) || self.follows_cra => Role::DecodableLeading,
            (_, Some(code)) => Role::RecoveryPoint {
                frames: code.div_ceil(2),
            },
            (_, None) => Role::Trailing,
        };
        self.sequence_ended = false;
        self.follows_cra = role == Role::OpenGop;
        role
    }
}

impl Syntax for H265 {
    fn configure(&mut self, framing: Framing, codec_data: &[u8]) {
        self.framing = framing;
        let mut messages = Messages::default();
        let mut record = codec_data.get(23..).unwrap_or_default();
        while let Some(&[_kind, high, low]) = record.split_off(..3) {
            let units = take_units(&mut record, u16::from_be_bytes([high, low]).into());
            for unit in units.into_iter().filter_map(Nal::new) {
                match unit.kind {
                    PREFIX_SEI => messages.read(unit.body),
                    _ => drop(self.read_parameter_set(&unit)),
                }
            }
        }
        if let Some(sps) = self.sequences.values().next()
            && !codec_data.is_empty()
        {
            self.color.update(sps.color, &messages);
        }
    }

    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let mut result = Unit::default();
        result.data.reserve(data.len() + 64);
        let mut messages = Messages::default();
        for unit in nal::units(data, self.framing).filter_map(Nal::new) {
            match unit.kind {
                VPS | SPS | PPS => self
                    .read_parameter_set(&unit)
                    .ok_or(Malformed("a parameter set is damaged"))?,
                PREFIX_SEI => messages.read(unit.body),
                // The decoder must see this, or it would take the next picture for a sequel.
                END_OF_SEQUENCE | END_OF_STREAM => {
                    (self.sequence_ended, result.disposable) = (true, false)
                }
                ..=CRA if result.role == Role::Empty => {
                    result.role = self.role(unit.kind, messages.recovery_point);
                    result.has_recovery_message = messages.recovery_point.is_some();
                    self.read_slice(&unit, &messages, &mut result);
                    // Such a picture may still serve a higher temporal layer.
                    result.disposable =
                        unit.is_non_reference() && unit.temporal_layer >= self.top_layer;
                }
                _ => {}
            }
            append(&mut result.data, unit.whole);
        }
        Ok(result)
    }

    fn headers(&mut self) -> Headers {
        self.sets.headers()
    }

    fn color(&self) -> Description {
        self.color.get()
    }

    fn has_single_fields(&self) -> bool {
        self.sequences.values().any(|sps| sps.has_single_fields)
    }

    fn restart(&mut self) {
        self.color.preferred_transfer = None;
    }
}
