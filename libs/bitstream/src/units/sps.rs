//! The sequence parameter sets of H.264 and HEVC, as far as we need them.
//!
//! Cameras cut these short, and encoders break their limits, in streams that every decoder plays.
//! Such a set loses only its later fields here, where the crates for the job refuse it whole.

use gst_video::VideoChromaSite;

use super::order::Scheme;
use super::{Order, Window};
use crate::bits::Bits;
use crate::color::Description;

#[derive(Default)]
pub struct H264 {
    pub separate_planes: bool,
    pub frame_num_bits: u32,
    pub frames_only: bool,
    pub order: Order,
    pub counting: Scheme,
    pub window: Option<Window>,
    pub color: Description,
}

#[derive(Clone, Copy, Default)]
pub struct H265 {
    pub top_temporal_layer: u32,
    pub separate_planes: bool,
    pub order_count_bits: Option<u32>,
    /// Each picture is a field.
    pub has_single_fields: bool,
    pub window: Option<Window>,
    pub color: Description,
}

impl H264 {
    /// Gives the set's number too.
    pub fn read(bits: &mut Bits) -> Option<(u32, Self)> {
        let profile = bits.read(8)?;
        bits.skip(16)?;
        let id = bits.ue_up_to(31)?;
        let (mut sps, mut chroma_format) = (Self::default(), 1);
        if !matches!(profile, 66 | 77 | 88) {
            chroma_format = bits.ue_up_to(3)?;
            sps.separate_planes = chroma_format == 3 && bits.flag()?;
            bits.skip_codes(2)?;
            let _transform_bypass = bits.flag()?;
            if bits.flag()? {
                skip_h264_scaling_lists(bits, if chroma_format == 3 { 12 } else { 8 })?;
            }
        }
        sps.frame_num_bits = bits.ue_up_to(12)? + 4;
        sps.counting = Scheme::read(bits)?;
        let _references = bits.ue()?;
        let _gaps_allowed = bits.flag()?;
        let (columns, rows) = (bits.ue_up_to(0xffff)? + 1, bits.ue_up_to(0xffff)? + 1);
        sps.frames_only = bits.flag()?;

        let fields = if sps.frames_only { 1 } else { 2 };
        let reorder_depth = sps.read_rest(bits, chroma_format, (16 * columns, 16 * rows * fields));
        sps.order = match reorder_depth {
            _ if matches!(sps.counting, Scheme::CodedOrder) => Order::Coded,
            Some(0) => Order::Coded,
            Some(_) => Order::Stated,
            None => Order::Unstated,
        };
        Some((id, sps))
    }

    /// Reads on from `frame_mbs_only_flag`, and gives `max_num_reorder_frames` if the set has it.
    fn read_rest(&mut self, bits: &mut Bits, chroma_format: u32, size: (u32, u32)) -> Option<u32> {
        let fields = if self.frames_only { 1 } else { 2 };
        bits.skip(fields)?;
        let (across, down) = subsampling(chroma_format);
        self.window = read_window(bits, size, (across, down * fields))?;
        self.color = read_usability_color(bits)?.for_chroma_format(chroma_format);

        let has_timing = bits.flag()?;
        bits.skip(if has_timing { 65 } else { 0 })?;
        let has_buffer_model = skip_buffer_model(bits)? | skip_buffer_model(bits)?;
        bits.skip(u32::from(has_buffer_model) + 1)?;
        let has_restrictions = bits.flag()?;
        has_restrictions.then_some(())?;
        bits.skip(1)?;
        bits.skip_codes(4)?;
        bits.ue()
    }
}

impl H265 {
    /// Gives the set's number too.
    pub fn read(bits: &mut Bits) -> Option<(u32, Self)> {
        let _vps = bits.read(4)?;
        let mut sps = Self {
            top_temporal_layer: bits.read(3)?,
            ..Self::default()
        };
        bits.skip(1)?;
        skip_profile_tier_level(bits, sps.top_temporal_layer)?;
        let id = bits.ue_up_to(15)?;
        sps.read_rest(bits);
        Some((id, sps))
    }

    fn read_rest(&mut self, bits: &mut Bits) -> Option<()> {
        let chroma_format = bits.ue_up_to(3)?;
        self.separate_planes = chroma_format == 3 && bits.flag()?;
        let size = (bits.ue()?, bits.ue()?);
        self.window = read_window(bits, size, subsampling(chroma_format))?;
        let _depths = (bits.ue()?, bits.ue()?);
        let order_count_bits = *self.order_count_bits.insert(bits.ue_up_to(12)? + 4);
        let has_limits_for_each_layer = bits.flag()?;
        bits.skip_codes(3 + 3 * u32::from(has_limits_for_each_layer) * self.top_temporal_layer)?;
        // The sizes of the coding and transform blocks.
        bits.skip_codes(6)?;
        if bits.flag()? && bits.flag()? {
            skip_h265_scaling_lists(bits)?;
        }
        bits.skip(2)?;
        let has_pcm = bits.flag()?;
        if has_pcm {
            bits.skip(8)?;
            bits.skip_codes(2)?;
            bits.skip(1)?;
        }
        skip_reference_picture_sets(bits)?;
        if bits.flag()? {
            let long_term_pictures = bits.ue_up_to(32)?;
            bits.skip(long_term_pictures * (order_count_bits + 1))?;
        }
        bits.skip(2)?;
        self.color = read_usability_color(bits)?.for_chroma_format(chroma_format);
        let _is_grey = bits.flag()?;
        self.has_single_fields = bits.flag()?;
        Some(())
    }
}

/// The luma samples to a chroma sample, across and down.
fn subsampling(chroma_format: u32) -> (u32, u32) {
    match chroma_format {
        1 => (2, 2),
        2 => (2, 1),
        _ => (1, 1),
    }
}

/// Reads the optional crop of a picture of `size`. An impossible one is ignored, as decoders do.
fn read_window(bits: &mut Bits, size: (u32, u32), unit: (u32, u32)) -> Option<Option<Window>> {
    if !bits.flag()? {
        return Some(None);
    }
    let mut side = |size: u32, unit: u32| {
        let [before, after] = [bits.ue()?, bits.ue()?].map(|units| units.saturating_mul(unit));
        Some((before, size.saturating_sub(before).saturating_sub(after)))
    };
    let ((x, width), (y, height)) = (side(size.0, unit.0)?, side(size.1, unit.1)?);
    Some((width > 0 && height > 0).then_some(Window {
        x,
        y,
        width,
        height,
    }))
}

/// Reads the video usability information up to the chroma location, if the set has any.
fn read_usability_color(bits: &mut Bits) -> Option<Description> {
    const EXTENDED_ASPECT_RATIO: u32 = 255;
    let is_present = bits.flag()?;
    is_present.then_some(())?;
    if bits.flag()? && bits.read(8)? == EXTENDED_ASPECT_RATIO {
        bits.skip(32)?;
    }
    let has_overscan = bits.flag()?;
    bits.skip(has_overscan.into())?;
    let mut color = Description::read_signal_type(bits)?;
    if bits.flag() == Some(true) {
        color.chroma_site = match (bits.ue(), bits.ue()) {
            (Some(0), _) => Some(VideoChromaSite::MPEG2),
            (Some(1), _) => Some(VideoChromaSite::JPEG),
            (Some(2), _) => Some(VideoChromaSite::COSITED),
            (Some(3), _) => Some(VideoChromaSite::V_COSITED),
            _ => None,
        };
    }
    Some(color)
}

/// Steps over optional `hrd_parameters`, and says whether they were there.
fn skip_buffer_model(bits: &mut Bits) -> Option<bool> {
    let present = bits.flag()?;
    if present {
        let last = bits.ue_up_to(31)?;
        bits.skip(8)?;
        for _ in 0..=last {
            bits.skip_codes(2)?;
            bits.skip(1)?;
        }
        bits.skip(20)?;
    }
    Some(present)
}

fn skip_h264_scaling_lists(bits: &mut Bits, count: u32) -> Option<()> {
    for list in 0..count {
        if !bits.flag()? {
            continue;
        }
        let mut scale = 8u8;
        for _ in 0..if list < 6 { 16 } else { 64 } {
            let code = bits.ue_up_to(256)?;
            let step = code.div_ceil(2) as u8;
            scale = match code % 2 {
                1 => scale.wrapping_add(step),
                _ => scale.wrapping_sub(step),
            };
            if scale == 0 {
                break;
            }
        }
    }
    Some(())
}

fn skip_h265_scaling_lists(bits: &mut Bits) -> Option<()> {
    // The lists of each block size, and the codes in one that is not a copy.
    for (lists, codes) in [(6, 16), (6, 64), (6, 65), (2, 65)] {
        for _ in 0..lists {
            let is_explicit = bits.flag()?;
            bits.skip_codes(if is_explicit { codes } else { 1 })?;
        }
    }
    Some(())
}

fn skip_reference_picture_sets(bits: &mut Bits) -> Option<()> {
    let mut pictures = 0;
    for set in 0..bits.ue_up_to(64)? {
        let is_predicted = set > 0 && bits.flag()?;
        if is_predicted {
            bits.skip(1)?;
            bits.ue()?;
            // Each picture of the set before may be kept, and so may that set's own picture.
            for _ in 0..=std::mem::take(&mut pictures) {
                pictures += u32::from(bits.flag()? || bits.flag()?);
            }
        } else {
            pictures = bits.ue_up_to(16)? + bits.ue_up_to(16)?;
            for _ in 0..pictures {
                bits.ue()?;
                bits.skip(1)?;
            }
        }
    }
    Some(())
}

fn skip_profile_tier_level(bits: &mut Bits, sub_layers: u32) -> Option<()> {
    const PROFILE: u32 = 88;
    const LEVEL: u32 = 8;
    bits.skip(PROFILE + LEVEL)?;
    let mut rest = match sub_layers {
        0 => 0,
        _ => 2 * (8 - sub_layers),
    };
    for _ in 0..sub_layers {
        rest += PROFILE * bits.read(1)? + LEVEL * bits.read(1)?;
    }
    bits.skip(rest)
}
