//! The sequence and picture parameter sets (sections 7.3.2.1 and 7.3.2.2).

use std::io;

use bitstream_io::{BitRead, BitWrite};

use super::bits::{self, ReadGolomb, WriteGolomb, Writer, expect};
use super::nal;

/// The width of `frame_num` and of `pic_order_cnt_lsb` in the spliced stream: the most there is.
pub const COUNTER_BITS: u32 = 16;

/// The quantiser from which our slices state theirs.
pub const INITIAL_QUANTIZER: i32 = 26;

/// x264's sets have ids below this, so adding it gives an id that none of them has.
const SPS_IDS: u32 = 32;

const HIGH_PROFILE: u8 = 100;

/// A stream's parameter sets, without start codes or lengths.
#[derive(Clone)]
pub struct Headers {
    pub sps: Vec<u8>,
    pub pps: Vec<Vec<u8>>,
}

/// What x264's parameter sets say about the form of its slice headers.
#[derive(Debug)]
pub struct Syntax {
    pub sps_id: u32,
    pub frame_num_bits: u32,
    pub is_cabac: bool,
    pub default_references: u32,
    pub has_weights: bool,
    /// The bits of the SPS that give the form of `frame_num` and of the picture order count.
    counters: std::ops::Range<u64>,
}

impl Syntax {
    pub fn parse(sps: &[u8], pps: &[u8]) -> io::Result<Self> {
        let (sps, pps) = (nal::payload(sps), nal::payload(pps));
        let mut bits = bits::reader(&sps);
        let profile: u8 = bits.read_to()?;
        bits.skip(16)?; // The constraint flags and the level
        let sps_id = bits.read_ue()?;
        if profile >= HIGH_PROFILE {
            let chroma_format = bits.read_ue()?;
            bits.skip((chroma_format == 3).into())?; // separate_colour_plane_flag
            bits.skip_numbers(2)?; // The bit depths
            bits.skip(1)?; // qpprime_y_zero_transform_bypass_flag
            expect(!bits.read_bit()?, "the SPS has scaling lists")?;
        }
        let start = bits.position_in_bits()?;
        let frame_num_bits = bits.read_ue()? + 4;
        expect(frame_num_bits <= COUNTER_BITS, "frame_num is too wide")?;
        expect(bits.read_ue()? == 2, "pictures may be reordered")?;
        let counters = start..bits.position_in_bits()?;

        let mut bits = bits::reader(&pps);
        bits.skip_numbers(2)?; // The ids
        let is_cabac = bits.read_bit()?;
        bits.skip(1)?; // bottom_field_pic_order_in_frame_present_flag
        bits.skip_numbers(1)?; // num_slice_groups_minus1
        let default_references = bits.read_ue()? + 1;
        bits.skip_numbers(1)?; // num_ref_idx_l1_default_active_minus1
        Ok(Self {
            sps_id,
            frame_num_bits,
            is_cabac,
            default_references,
            has_weights: bits.read_bit()?,
            counters,
        })
    }

    /// x264's SPS with wide counters. Its own kind of order count, which follows from `frame_num`,
    /// forbids two pictures in a row that are not references.
    pub fn spliced_sps(&self, sps: &[u8]) -> io::Result<Vec<u8>> {
        let payload = nal::payload(sps);
        let mut bits = Writer::new(Vec::new());
        bits.copy(&payload, 0..self.counters.start)?;
        bits.write_ue(COUNTER_BITS - 4)?; // log2_max_frame_num_minus4
        bits.write_ue(0)?; // pic_order_cnt_type
        bits.write_ue(COUNTER_BITS - 4)?; // log2_max_pic_order_cnt_lsb_minus4
        bits.copy(&payload, self.counters.end..bits::stop_bit(&payload)?)?;
        Ok(nal::unit(sps[0], &bits::finish(bits)?))
    }

    pub fn own_pps_id(&self) -> u32 {
        self.sps_id + SPS_IDS
    }

    /// The PPS of stills and patches. It uses only what every profile has.
    pub fn own_pps(&self) -> io::Result<Vec<u8>> {
        let mut bits = Writer::new(Vec::new());
        bits.write_ue(self.own_pps_id())?;
        bits.write_ue(self.sps_id)?;
        bits.pad(2)?; // CAVLC, and no order count for a bottom field
        for _ in ["slice groups", "references in list 0", "in list 1"] {
            bits.write_ue(0)?; // One of each
        }
        bits.pad(3)?; // No weighted prediction
        for _ in ["quantiser", "switching quantiser", "chroma offset"] {
            bits.write_se(0)?;
        }
        bits.write_bit(true)?; // deblocking_filter_control_present_flag
        bits.pad(2)?; // No constrained intra prediction, and no redundant pictures
        Ok(nal::unit(nal::REFERENCE | nal::PPS, &bits::finish(bits)?))
    }
}
