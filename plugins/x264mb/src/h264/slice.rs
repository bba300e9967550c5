//! Slice headers (section 7.3.3): reading x264's, and writing those of the spliced stream.

use std::io;
use std::ops::Range;

use bitstream_io::{BitRead, BitWrite};

use super::bits::{self, ReadGolomb, Reader, WriteGolomb, Writer, expect};
use super::nal;
use super::parameter_sets::{INITIAL_QUANTIZER, Syntax};

/// The values of `slice_type` which say that all the picture's slices are alike.
const ALL_P: u32 = 5;
const ALL_I: u32 = 7;

/// The values of `modification_of_pic_nums_idc`.
const SUBTRACT: u32 = 0;
const ADD: u32 = 1;
const END_OF_LIST: u32 = 3;

/// A value of `disable_deblocking_filter_idc`.
const NO_DEBLOCKING: u32 = 1;

const MOST_REFERENCES: u32 = 32;

/// Where a picture stands in the spliced stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub frame_num: u16,
    pub order_count: u16,
    pub idr_id: bool,
    /// The newest reference is a patch. The next reference takes its place, so that patches never
    /// push x264's pictures out of the decoder.
    pub follows_patch: bool,
}

impl Position {
    fn write_marking(self, bits: &mut Writer) -> io::Result<()> {
        bits.write_bit(self.follows_patch)?; // adaptive_ref_pic_marking_mode_flag
        if self.follows_patch {
            bits.write_ue(1)?; // Forget the reference
            bits.write_ue(0)?; // that came last,
            bits.write_ue(0)?; // and no other.
        }
        Ok(())
    }

    /// Begins the only slice of a still, whose one reference is the newest.
    pub fn still_header(self, syntax: &Syntax) -> io::Result<Writer> {
        let mut bits = self.own_opening(syntax)?;
        bits.pad(2)?; // The reference list is as the PPS has it
        bits.write_se(0)?; // slice_qp_delta
        bits.write_ue(NO_DEBLOCKING)?;
        Ok(bits)
    }

    /// Begins the only slice of a patch. Its references are the newest one, and then x264's last
    /// picture if that is another. Deblocking would alter the neighbours of its macroblocks.
    pub fn patch_header(
        self,
        syntax: &Syntax,
        quantizer: i32,
        x264_last: u16,
    ) -> io::Result<Writer> {
        let mut bits = self.own_opening(syntax)?;
        let references = [self.frame_num.wrapping_sub(1), x264_last];
        self.write_references(
            &mut bits,
            &references[..1 + usize::from(self.follows_patch)],
        )?;
        self.write_marking(&mut bits)?;
        bits.write_se(quantizer - INITIAL_QUANTIZER)?;
        bits.write_ue(NO_DEBLOCKING)?;
        Ok(bits)
    }

    fn own_opening(self, syntax: &Syntax) -> io::Result<Writer> {
        let mut bits = Writer::new(Vec::new());
        bits.write_ue(0)?; // first_mb_in_slice
        bits.write_ue(ALL_P)?;
        bits.write_ue(syntax.own_pps_id())?;
        bits.write_from(self.frame_num)?;
        bits.write_from(self.order_count)?;
        Ok(bits)
    }

    /// Writes a reference list, given as the `frame_num` of each entry.
    fn write_references(self, bits: &mut Writer, references: &[u16]) -> io::Result<()> {
        bits.write_bit(true)?; // num_ref_idx_active_override_flag
        bits.write_ue(references.len() as u32 - 1)?;
        let mut places = references.iter().zip(1..);
        let is_default = places.all(|(&entry, back)| entry == self.frame_num.wrapping_sub(back));
        bits.write_bit(!is_default)?; // ref_pic_list_modification_flag_l0
        if is_default {
            return Ok(());
        }
        let mut previous = self.frame_num;
        for &entry in references {
            // The subtraction wraps, so it also reaches a newer picture, or the same one again.
            bits.write_ue(SUBTRACT)?;
            bits.write_ue(previous.wrapping_sub(entry).wrapping_sub(1).into())?;
            previous = entry;
        }
        bits.write_ue(END_OF_LIST)
    }
}

/// A slice of x264's. Ranges are of the bits in `payload`.
pub struct Slice {
    header: u8,
    payload: Vec<u8>,
    /// The fields before `frame_num`.
    opening: Range<u64>,
    /// For each entry of the reference list, how many of x264's pictures back it is.
    distances: Vec<u32>,
    weights: Range<u64>,
    /// The fields after the marking of references.
    closing: Range<u64>,
}

impl Slice {
    pub fn parse(unit: &[u8], syntax: &Syntax) -> io::Result<Self> {
        let (header, payload) = (unit[0], nal::payload(unit));
        let is_idr = nal::kind(header) == nal::IDR_SLICE;
        let mut bits = bits::reader(&payload);
        bits.skip_numbers(1)?; // first_mb_in_slice
        let slice_type = bits.read_ue()?;
        expect(
            [ALL_P, ALL_I].contains(&slice_type),
            "a slice is not P or I",
        )?;
        bits.skip_numbers(1)?; // pic_parameter_set_id
        let opening = 0..bits.position_in_bits()?;
        bits.skip(syntax.frame_num_bits)?;
        bits.skip_numbers(is_idr.into())?; // idr_pic_id

        let distances = match slice_type {
            ALL_P => read_reference_list(&mut bits, syntax)?,
            _ => Vec::new(),
        };
        let start = bits.position_in_bits()?;
        if slice_type == ALL_P && syntax.has_weights {
            skip_weights(&mut bits, distances.len())?;
        }
        let weights = start..bits.position_in_bits()?;
        let marking = bits.read_var::<u8>(1 + u32::from(is_idr))?;
        expect(marking == 0, "a slice marks its references")?;

        let start = bits.position_in_bits()?;
        bits.skip_numbers((slice_type == ALL_P && syntax.is_cabac).into())?; // cabac_init_idc
        bits.skip_numbers(1)?; // slice_qp_delta
        if bits.read_ue()? != NO_DEBLOCKING {
            bits.skip_numbers(2)?; // The deblocking filter's offsets
        }
        let closing = start..bits.position_in_bits()?;
        Ok(Self {
            header,
            payload,
            opening,
            distances,
            weights,
            closing,
        })
    }

    /// The slice as a unit at `position`. `earlier` has the `frame_num` in the spliced stream of
    /// x264's earlier pictures, the newest first.
    ///
    /// Without CABAC the macroblocks move by some bits, so none may be I_PCM, which is aligned.
    pub fn to_unit(
        &self,
        syntax: &Syntax,
        position: Position,
        earlier: &[u16],
    ) -> io::Result<Vec<u8>> {
        let is_idr = nal::kind(self.header) == nal::IDR_SLICE;
        let mut bits = Writer::new(Vec::with_capacity(self.payload.len() + 32));
        bits.copy(&self.payload, self.opening.clone())?;
        bits.write_from(position.frame_num)?;
        if is_idr {
            bits.write_ue(position.idr_id.into())?;
        }
        bits.write_from(position.order_count)?;
        if !self.distances.is_empty() {
            let frame_num =
                |&distance: &u32| earlier.get(distance.checked_sub(1)? as usize).copied();
            let references: Vec<_> = self.distances.iter().filter_map(frame_num).collect();
            let are_known = references.len() == self.distances.len();
            expect(are_known, "a slice refers to a picture that is gone")?;
            position.write_references(&mut bits, &references)?;
        }
        bits.copy(&self.payload, self.weights.clone())?;
        match is_idr {
            true => bits.pad(2)?,
            false => position.write_marking(&mut bits)?,
        }
        bits.copy(&self.payload, self.closing.clone())?;

        let mut data = self.closing.end..bits::stop_bit(&self.payload)?;
        if syntax.is_cabac {
            data.start = data.start.next_multiple_of(8);
            while !bits.byte_aligned() {
                bits.write_bit(true)?;
            }
        }
        bits.copy(&self.payload, data)?;
        Ok(nal::unit(self.header, &bits::finish(bits)?))
    }
}

/// x264 lists either all of its references, or none if they run from the newest to the oldest.
fn read_reference_list(bits: &mut Reader, syntax: &Syntax) -> io::Result<Vec<u32>> {
    let count = match bits.read_bit()? {
        true => bits.read_ue()? + 1,
        false => syntax.default_references,
    };
    expect(count <= MOST_REFERENCES, "a reference list is too long")?;
    if !bits.read_bit()? {
        return Ok((1..=count).collect());
    }
    let (mut distances, mut distance) = (Vec::new(), 0u32);
    for _ in 0..count {
        let (operation, step) = (bits.read_ue()?, bits.read_ue()? + 1);
        expect(operation <= ADD, "a reference list is incomplete")?;
        distance = match operation {
            SUBTRACT => distance.wrapping_add(step),
            _ => distance.wrapping_sub(step),
        } % (1 << syntax.frame_num_bits);
        distances.push(distance);
    }
    expect(bits.read_ue()? == END_OF_LIST, "a reference list runs on")?;
    Ok(distances)
}

fn skip_weights(bits: &mut Reader, references: usize) -> io::Result<()> {
    bits.skip_numbers(2)?; // The denominators
    for _ in 0..references {
        // A weight and an offset for luma, and then for both chroma components.
        for numbers in [2, 4] {
            if bits.read_bit()? {
                bits.skip_numbers(numbers)?;
            }
        }
    }
    Ok(())
}
