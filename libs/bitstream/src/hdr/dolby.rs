//! Dolby Vision, whose RPUs may refer to those of earlier frames.

use dolby_vision::rpu::dovi_rpu::DoviRpu;
use dolby_vision::rpu::extension_metadata::blocks::ExtMetadataBlock;
use dolby_vision::rpu::generate::{GenerateConfig, GenerateProfile};
use dolby_vision::rpu::rpu_data_header::RpuDataHeader;
use dolby_vision::rpu::rpu_data_mapping::DoviReshapingCurve;
use dolby_vision::rpu::vdr_dm_data::VdrDmData;
use dolby_vision::utils::pq_to_nits;
use gst_hw_meta::hdr::{HdrMeta, Levels, Reshaping, ReshapingCurve};

use super::{Damage, rpu};

/// The largest code of the base layer, which always has 10 bits.
const MAX_CODE: f32 = 1023.0;
/// The crate refuses anything shorter, but ignores zeros at the end.
const MIN_RPU_SIZE: usize = 25;
/// How the header of profile 5 begins, up to its flag for full range.
const PROFILE_5_START: &[u8] = &[0x19, 0x08, 0x09, 0x00, 0x40, 0x61, 0xb6];

/// What the RPUs so far add up to.
#[derive(Default)]
pub struct Stream {
    levels: Levels,
    /// Whether the pictures are useless without reshaping, as in profile 5.
    reshaped: bool,
    reshaping: Box<Reshaping>,
    /// Earlier frames' curves, by the number under which a later frame may ask for them.
    mappings: [Option<Box<[ReshapingCurve; 3]>>; 16],
    frame_has_rpu: bool,
}

impl Stream {
    /// Reads an unescaped RPU.
    pub fn read(&mut self, data: &[u8]) -> Result<(), Damage> {
        self.frame_has_rpu = true;
        let applied = self.apply(data);
        // With no earlier RPU to go by, the profile's usual values beat a green and purple frame.
        if applied.is_err() && !self.reshaped && data.starts_with(PROFILE_5_START) {
            let usual = DoviRpu::profile5_config(&GenerateConfig {
                profile: GenerateProfile::Profile5,
                ..Default::default()
            });
            let _ = usual.map(|usual| self.apply_parsed(&usual));
        }
        applied.map_err(|reason| Damage {
            kind: "Dolby Vision",
            reason,
        })
    }

    /// A frame that lost its RPU keeps the last one's, but a keyframe without one starts other video.
    pub fn end_frame(&mut self, random_access: bool) {
        if !std::mem::take(&mut self.frame_has_rpu) && random_access {
            (self.levels, self.reshaped) = Default::default();
        }
    }

    /// Forgets the scene. The reshaping stays, as it is nearer the truth than none.
    pub fn flush(&mut self) {
        (self.levels.scene_peak, self.levels.scene_average) = (0.0, 0.0);
    }

    pub fn meta(&self) -> HdrMeta {
        HdrMeta {
            levels: self.levels,
            reshaping: self.reshaped.then(|| self.reshaping.clone()),
        }
    }

    fn apply(&mut self, data: &[u8]) -> Result<(), String> {
        rpu::screen(data)?;
        let mut padded = data.to_vec();
        padded.resize(data.len().max(MIN_RPU_SIZE), 0);
        self.apply_parsed(&DoviRpu::parse_rpu(&padded).map_err(|error| format!("{error:#}"))?)
    }

    fn apply_parsed(&mut self, rpu: &DoviRpu) -> Result<(), String> {
        let reshaped = rpu.dovi_profile == 5;
        if reshaped {
            let mut id = rpu.header.prev_vdr_rpu_id;
            if let Some(mapping) = &rpu.rpu_data_mapping {
                let [a, b, c] = mapping.curves.each_ref().map(|c| curve(c, &rpu.header));
                id = mapping.vdr_rpu_id;
                self.mappings[id as usize] = Some(Box::new([a?, b?, c?]));
            }
            let curves = self.mappings[id as usize].as_deref();
            self.reshaping.curves = *curves.ok_or("it refers to curves that were not sent")?;
        }
        if let Some(display) = &rpu.vdr_dm_data {
            self.apply_display_data(display);
        }
        self.reshaped = reshaped && self.reshaping.to_cones != <[[f32; 3]; 3]>::default();
        Ok(())
    }

    fn apply_display_data(&mut self, d: &VdrDmData) {
        let nits = |code: u16| pq_to_nits(f64::from(code) / 4095.0) as f32;
        if let Some(ExtMetadataBlock::Level1(scene)) = d.get_block(1) {
            self.levels.scene_peak = nits(scene.max_pq);
            self.levels.scene_average = nits(scene.avg_pq);
        }
        if d.compressed {
            return;
        }
        self.levels.mastering_peak = nits(d.source_max_pq);
        let matrix = |rows: [[i16; 3]; 3], one: f32| rows.map(|row| row.map(|n| n as f32 / one));
        let to_channels = [
            [d.ycc_to_rgb_coef0, d.ycc_to_rgb_coef1, d.ycc_to_rgb_coef2],
            [d.ycc_to_rgb_coef3, d.ycc_to_rgb_coef4, d.ycc_to_rgb_coef5],
            [d.ycc_to_rgb_coef6, d.ycc_to_rgb_coef7, d.ycc_to_rgb_coef8],
        ];
        let to_cones = [
            [d.rgb_to_lms_coef0, d.rgb_to_lms_coef1, d.rgb_to_lms_coef2],
            [d.rgb_to_lms_coef3, d.rgb_to_lms_coef4, d.rgb_to_lms_coef5],
            [d.rgb_to_lms_coef6, d.rgb_to_lms_coef7, d.rgb_to_lms_coef8],
        ];
        let offset = [
            d.ycc_to_rgb_offset0,
            d.ycc_to_rgb_offset1,
            d.ycc_to_rgb_offset2,
        ];
        self.reshaping.to_channels = matrix(to_channels, 8192.0);
        self.reshaping.to_cones = matrix(to_cones, 16384.0);
        // Offsets are 10-bit codes with 18 bits of fraction.
        self.reshaping.offset = offset.map(|n| n as f32 / (1 << 18) as f32 / MAX_CODE);
    }
}

fn curve(source: &DoviReshapingCurve, header: &RpuDataHeader) -> Result<ReshapingCurve, String> {
    let number = |whole: Option<&i64>, fraction: u64| match whole {
        Some(&whole) => {
            (whole as f64 + fraction as f64 / (1 << header.coefficient_log2_denom) as f64) as f32
        }
        None => f32::from_bits(fraction as u32),
    };
    let fill = |weights: &mut [f32], whole: &[i64], fractions: &[u64]| {
        for (i, (weight, &fraction)) in weights.iter_mut().zip(fractions).enumerate() {
            *weight = number(whole.get(i), fraction);
        }
    };
    let count = source.pivots.len() - 1;
    let mut curve = ReshapingCurve {
        count: count as u32,
        ..Default::default()
    };
    // Each pivot is coded as the step from the one before.
    let mut code = 0;
    for (i, piece) in curve.pieces[..count].iter_mut().enumerate() {
        code += source.pivots[i];
        piece.start = f32::from(code) / MAX_CODE;
        match (&source.polynomial, &source.mmr) {
            (Some(p), None) => fill(&mut piece.polynomial, &p.poly_coef_int[i], &p.poly_coef[i]),
            (None, Some(m)) => {
                piece.polynomial[0] = number(m.mmr_constant_int.get(i), m.mmr_constant[i]);
                for (order, fractions) in m.mmr_coef[i].iter().enumerate() {
                    fill(&mut piece.mmr[order], &m.mmr_coef_int[i][order], fractions);
                }
            }
            _ => return Err("a curve mixes two kinds of piece".into()),
        }
    }
    let end = f32::from(code + source.pivots[count]) / MAX_CODE;
    curve.range = [curve.pieces[0].start, end];
    Ok(curve)
}
