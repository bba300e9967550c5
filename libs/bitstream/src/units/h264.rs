//! H.264 access units.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::order::H264Counter;
use super::parameter_sets::{ActiveColor, Messages, ParameterSets, append, take_units};
use super::sps::H264 as Sps;
use super::{Headers, Malformed, Part, Role, Syntax, Unit};
use crate::bits::Bits;
use crate::color::Description;
use crate::nal::{self, Framing};

const SLICE: u8 = 1;
const IDR_SLICE: u8 = 5;
const SEI: u8 = 6;
const SPS: u8 = 7;
const PPS: u8 = 8;
/// The units of the other views and layers, which a base-layer decoder ignores.
const EXTENSIONS: [u8; 4] = [14, 15, 20, 21];
/// More than a slice header takes up to its order count.
const SLICE_PREFIX: usize = 32;

struct Slice {
    intra: bool,
    frame_num: u32,
    /// For a field, whether it is the bottom one.
    field: Option<bool>,
    /// Its part of the order count.
    coded_count: Option<i64>,
    sps: Arc<Sps>,
}

#[derive(Default)]
pub struct H264 {
    framing: Framing,
    sets: ParameterSets,
    sequences: BTreeMap<u32, Arc<Sps>>,
    sequence_of_pps: BTreeMap<u32, u32>,
    /// The `frame_num` and parity of a field that awaits its other half.
    lone_field: Option<(u32, bool)>,
    counter: H264Counter,
    color: ActiveColor,
}

impl H264 {
    fn read_parameter_set(&mut self, unit: &[u8]) -> Option<()> {
        let (header, body) = unit.split_first()?;
        let body = nal::unescape(body);
        let bits = &mut Bits::new(&body);
        let id = match header & 0x1f {
            SPS => {
                let (id, sps) = Sps::read(bits)?;
                self.sequences.insert(id, Arc::new(sps));
                id
            }
            PPS => {
                let id = bits.ue_up_to(255)?;
                self.sequence_of_pps.insert(id, bits.ue_up_to(31)?);
                id
            }
            _ => return None,
        };
        self.sets.store(header & 0x1f, id, unit);
        Some(())
    }

    /// Gives nothing while the slice's parameter sets are unknown.
    fn read_slice(&self, body: &[u8], idr: bool) -> Option<Slice> {
        let body = nal::unescape(&body[..body.len().min(SLICE_PREFIX)]);
        let bits = &mut Bits::new(&body);
        let _first_macroblock = bits.ue()?;
        let intra = matches!(bits.ue_up_to(9)? % 5, 2 | 4);
        let sps = self.sequences.get(self.sequence_of_pps.get(&bits.ue()?)?)?;
        bits.skip(if sps.separate_planes { 2 } else { 0 })?;
        let frame_num = bits.read(sps.frame_num_bits)?;
        let is_field = !sps.frames_only && bits.flag()?;
        let field = if is_field { Some(bits.flag()?) } else { None };
        let idr_number = bits.skip_codes(idr.into());
        Some(Slice {
            intra,
            frame_num,
            field,
            coded_count: idr_number.and_then(|()| sps.counting.read_slice(bits)),
            sps: sps.clone(),
        })
    }

    /// `first` and `last` are slices of one buffer, which may hold both fields.
    fn part(&mut self, first: &Slice, last: &Slice) -> Part {
        let lone_field = self.lone_field.take();
        match first.field {
            Some(bottom) if lone_field == Some((first.frame_num, !bottom)) => Part::SecondField,
            Some(bottom) if last.field == first.field => {
                self.lone_field = Some((first.frame_num, bottom));
                Part::FirstField
            }
            _ => Part::Frame,
        }
    }
}

impl Syntax for H264 {
    fn configure(&mut self, framing: Framing, codec_data: &[u8]) {
        self.framing = framing;
        let mut record = codec_data.get(5..).unwrap_or_default();
        for count_mask in [0x1f, 0xff] {
            let count = record.split_off_first().map_or(0, |n| n & count_mask);
            for unit in take_units(&mut record, count.into()) {
                self.read_parameter_set(unit);
            }
        }
        if let Some(sps) = self.sequences.values().next()
            && !codec_data.is_empty()
        {
            self.color.update(sps.color, &Messages::default());
        }
    }

    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let mut result = Unit::default();
        result.data.reserve(data.len() + 64);
        let (mut idr, mut messages, mut slices) = (false, Messages::default(), Vec::<Slice>::new());
        let mut first_picture_end = 0;
        for unit in nal::units(data, self.framing) {
            let (kind, body) = (unit[0] & 0x1f, &unit[1..]);
            match kind {
                _ if EXTENSIONS.contains(&kind) => continue,
                SPS | PPS => self
                    .read_parameter_set(unit)
                    .ok_or(Malformed("a parameter set is damaged"))?,
                SEI => messages.read(body),
                SLICE | IDR_SLICE => {
                    if slices.is_empty() {
                        idr = kind == IDR_SLICE;
                        result.disposable = unit[0] & 0x60 == 0;
                    }
                    result.role = Role::Trailing;
                    slices.extend(self.read_slice(body, kind == IDR_SLICE));
                }
                _ => {}
            }
            append(&mut result.data, unit);
            let in_first_picture =
                slices.first().map(|s| s.field) == slices.last().map(|s| s.field);
            if matches!(kind, SLICE | IDR_SLICE) && in_first_picture {
                first_picture_end = result.data.len();
            }
        }
        let (Some(first), Some(last)) = (slices.first(), slices.last()) else {
            return Ok(result);
        };
        if idr {
            (self.lone_field, self.counter) = Default::default();
        }
        let frame_num = (first.frame_num, first.sps.frame_num_bits);
        result.order_count = (first.coded_count).map(|coded| {
            (self.counter).count(&first.sps.counting, coded, frame_num, !result.disposable)
        });
        result.has_recovery_message = messages.recovery_point.is_some();
        result.part = self.part(first, last);
        if first.field != last.field {
            result.picture_starts.push(first_picture_end);
        }
        (result.order, result.window) = (first.sps.order, first.sps.window);
        self.color.update(first.sps.color, &messages);
        let mut first_picture = slices.iter().filter(|slice| slice.field == first.field);
        let intra = !result.disposable && first_picture.all(|slice| slice.intra);
        result.role = match messages.recovery_point {
            _ if result.part == Part::SecondField => Role::Trailing,
            _ if idr => Role::ClosedGop,
            _ if intra => Role::RecoveryPoint { frames: 0 },
            Some(frames) => Role::RecoveryPoint { frames },
            None => Role::Trailing,
        };
        Ok(result)
    }

    fn headers(&mut self) -> Headers {
        self.sets.headers()
    }

    fn color(&self) -> Description {
        self.color.get()
    }

    fn restart(&mut self) {
        self.color.preferred_transfer = None;
    }
}
