//! H.264 access units.

use std::collections::BTreeMap;

use super::parameter_sets::{ParameterSets, append, recovery_point, take_units};
use super::{Headers, Malformed, Order, Part, Role, Syntax, Unit};
use crate::bits::Bits;
use crate::nal::{self, Framing};

const SLICE: u8 = 1;
const IDR_SLICE: u8 = 5;
const SEI: u8 = 6;
const SPS: u8 = 7;
const PPS: u8 = 8;
/// The units of the other views and layers, which a base-layer decoder ignores.
const EXTENSIONS: [u8; 4] = [14, 15, 20, 21];
/// More than a slice header takes up to its field flags.
const SLICE_PREFIX: usize = 32;

/// The little that we need of a sequence parameter set.
#[derive(Clone, Copy)]
struct Sps {
    separate_planes: bool,
    frame_num_bits: u32,
    frames_only: bool,
    order: Order,
}

struct Slice {
    intra: bool,
    frame_num: u32,
    /// For a field, whether it is the bottom one.
    field: Option<bool>,
    order: Order,
}

pub struct H264 {
    framing: Framing,
    sets: ParameterSets,
    sequences: BTreeMap<u32, Sps>,
    sequence_of_pps: BTreeMap<u32, u32>,
    /// The `frame_num` and parity of a field that awaits its other half.
    lone_field: Option<(u32, bool)>,
}

impl Default for H264 {
    fn default() -> Self {
        Self {
            framing: Framing::AnnexB,
            sets: ParameterSets::default(),
            sequences: BTreeMap::new(),
            sequence_of_pps: BTreeMap::new(),
            lone_field: None,
        }
    }
}

impl H264 {
    fn read_parameter_set(&mut self, unit: &[u8]) -> Option<()> {
        let (header, body) = unit.split_first()?;
        let body = nal::unescape(body);
        let bits = &mut Bits::new(&body);
        let id = match header & 0x1f {
            SPS => {
                let (id, sps) = read_sps(bits)?;
                self.sequences.insert(id, sps);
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
    fn read_slice(&self, body: &[u8]) -> Option<Slice> {
        let body = nal::unescape(&body[..body.len().min(SLICE_PREFIX)]);
        let bits = &mut Bits::new(&body);
        let _first_macroblock = bits.ue()?;
        let intra = matches!(bits.ue_up_to(9)? % 5, 2 | 4);
        let sps = self.sequences.get(self.sequence_of_pps.get(&bits.ue()?)?)?;
        bits.skip(if sps.separate_planes { 2 } else { 0 })?;
        let frame_num = bits.read(sps.frame_num_bits)?;
        let is_field = !sps.frames_only && bits.flag()?;
        Some(Slice {
            intra,
            frame_num,
            field: if is_field { Some(bits.flag()?) } else { None },
            order: sps.order,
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
    }

    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let mut result = Unit::default();
        result.data.reserve(data.len() + 64);
        let (mut idr, mut recovery, mut slices) = (false, None, Vec::<Slice>::new());
        let mut first_picture_end = 0;
        for unit in nal::units(data, self.framing) {
            let (kind, body) = (unit[0] & 0x1f, &unit[1..]);
            match kind {
                _ if EXTENSIONS.contains(&kind) => continue,
                SPS | PPS => self
                    .read_parameter_set(unit)
                    .ok_or(Malformed("a parameter set is damaged"))?,
                SEI => recovery = recovery.or_else(|| recovery_point(body)),
                SLICE | IDR_SLICE => {
                    if slices.is_empty() {
                        idr = kind == IDR_SLICE;
                        result.disposable = unit[0] & 0x60 == 0;
                    }
                    result.role = Role::Trailing;
                    slices.extend(self.read_slice(body));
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
            self.lone_field = None;
        }
        result.part = self.part(first, last);
        result.second_field_at = (first.field != last.field).then_some(first_picture_end);
        result.order = first.order;
        let mut first_picture = slices.iter().filter(|slice| slice.field == first.field);
        let intra = !result.disposable && first_picture.all(|slice| slice.intra);
        result.role = match recovery {
            _ if result.part == Part::SecondField => Role::Trailing,
            _ if idr => Role::Closed,
            _ if intra => Role::Entry { settle: 0 },
            Some(settle) => Role::Entry { settle },
            None => Role::Trailing,
        };
        Ok(result)
    }

    fn headers(&mut self) -> Headers {
        self.sets.headers()
    }
}

fn read_sps(bits: &mut Bits) -> Option<(u32, Sps)> {
    let profile = bits.read(8)?;
    bits.skip(16)?;
    let id = bits.ue_up_to(31)?;
    let mut separate_planes = false;
    if !matches!(profile, 66 | 77 | 88) {
        let full_chroma = bits.ue_up_to(3)? == 3;
        separate_planes = full_chroma && bits.flag()?;
        skip_codes(bits, 2)?;
        let _transform_bypass = bits.flag()?;
        if bits.flag()? {
            skip_scaling_lists(bits, if full_chroma { 12 } else { 8 })?;
        }
    }
    let frame_num_bits = bits.ue_up_to(12)? + 4;
    let order_count_type = bits.ue_up_to(2)?;
    if order_count_type == 0 {
        bits.ue()?;
    } else if order_count_type == 1 {
        bits.flag()?;
        skip_codes(bits, 2)?;
        let cycle = bits.ue_up_to(255)?;
        skip_codes(bits, cycle)?;
    }
    let _references = bits.ue()?;
    let _gaps_allowed = bits.flag()?;
    skip_codes(bits, 2)?;
    let frames_only = bits.flag()?;
    // Cameras often cut the rest short, which costs only this knowledge.
    let order = match read_reorder_depth(bits, frames_only) {
        _ if order_count_type == 2 => Order::Coded,
        Some(0) => Order::Coded,
        Some(_) => Order::Stated,
        None => Order::Unstated,
    };
    let sps = Sps {
        separate_planes,
        frame_num_bits,
        frames_only,
        order,
    };
    Some((id, sps))
}

/// Reads on from `frame_mbs_only_flag` to `max_num_reorder_frames`, if the set has it.
fn read_reorder_depth(bits: &mut Bits, frames_only: bool) -> Option<u32> {
    const EXTENDED_ASPECT_RATIO: u32 = 255;
    bits.skip(if frames_only { 1 } else { 2 })?;
    let cropped = bits.flag()?;
    skip_codes(bits, if cropped { 4 } else { 0 })?;
    let has_usability_info = bits.flag()?;
    has_usability_info.then_some(())?;
    if bits.flag()? && bits.read(8)? == EXTENDED_ASPECT_RATIO {
        bits.skip(32)?;
    }
    let has_overscan = bits.flag()?;
    bits.skip(has_overscan.into())?;
    if bits.flag()? {
        bits.skip(4)?;
        let has_colours = bits.flag()?;
        bits.skip(if has_colours { 24 } else { 0 })?;
    }
    let has_chroma_site = bits.flag()?;
    skip_codes(bits, if has_chroma_site { 2 } else { 0 })?;
    let has_timing = bits.flag()?;
    bits.skip(if has_timing { 65 } else { 0 })?;
    let has_buffer_model = skip_buffer_model(bits)? | skip_buffer_model(bits)?;
    bits.skip(u32::from(has_buffer_model) + 1)?;
    let has_restrictions = bits.flag()?;
    has_restrictions.then_some(())?;
    bits.skip(1)?;
    skip_codes(bits, 4)?;
    bits.ue()
}

/// Steps over optional `hrd_parameters`, and says whether they were there.
fn skip_buffer_model(bits: &mut Bits) -> Option<bool> {
    let present = bits.flag()?;
    if present {
        let last = bits.ue_up_to(31)?;
        bits.skip(8)?;
        for _ in 0..=last {
            skip_codes(bits, 2)?;
            bits.skip(1)?;
        }
        bits.skip(20)?;
    }
    Some(present)
}

fn skip_scaling_lists(bits: &mut Bits, count: u32) -> Option<()> {
    for list in 0..count {
        if !bits.flag()? {
            continue;
        }
        let mut scale = 8u8;
        for _ in 0..if list < 6 { 16 } else { 64 } {
            let code = bits.ue_up_to(256)?;
            let step = code.div_ceil(2) as u8;
            scale = scale.wrapping_add(if code % 2 == 1 {
                step
            } else {
                step.wrapping_neg()
            });
            if scale == 0 {
                break;
            }
        }
    }
    Some(())
}

fn skip_codes(bits: &mut Bits, count: u32) -> Option<()> {
    (0..count).try_for_each(|_| bits.ue().map(drop))
}
