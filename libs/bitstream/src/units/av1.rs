//! AV1 temporal units.

use gst_video::VideoChromaSite;
use scuffle_av1::ObuHeader;
use scuffle_av1::seq::SequenceHeaderObu;

use super::{Headers, Malformed, Role, Syntax, Unit};
use crate::bits::Bits;
use crate::color::Description;
use crate::nal::Framing;
use crate::obu::{self, Obu};

const TEMPORAL_DELIMITER: u8 = 2;
const FRAME_HEADER: u8 = 3;
const FRAME: u8 = 6;

#[derive(Default)]
pub struct Av1 {
    sequence_bytes: Headers,
    sequence: Option<SequenceHeaderObu>,
}

/// The start of a frame header.
struct Frame {
    is_key: bool,
    is_shown: bool,
    /// It is stored in no reference slot, and these hold all that later frames take from it.
    is_disposable: bool,
}

impl Av1 {
    fn read_sequence_header(&mut self, obu: Obu) -> Option<()> {
        if *self.sequence_bytes != *obu.whole {
            let mut data = obu.whole;
            let header = ObuHeader::parse(&mut data).ok()?;
            // The library counts zero bits in a `u8`. Only padding has a run that would overflow it.
            data = &data[..memchr::memmem::find(data, &[0; 31]).unwrap_or(data.len())];
            self.sequence = Some(SequenceHeaderObu::parse(header, &mut data).ok()?);
            self.sequence_bytes = obu.whole.into();
        }
        Some(())
    }

    fn read_frame_header(&self, bits: &mut Bits) -> Option<Frame> {
        const KEY: u32 = 0;
        const INTER: u32 = 1;
        let mut frame = Frame {
            is_key: false,
            is_shown: true,
            is_disposable: false,
        };
        let sequence = self.sequence.as_ref();
        if sequence.is_some_and(|sequence| sequence.reduced_still_picture_header) {
            frame.is_key = true;
            return Some(frame);
        }
        // Showing a keyframe again resets every slot, and showing any other costs nothing.
        let shows_existing_frame = bits.flag()?;
        if !shows_existing_frame {
            let kind = bits.read(2)?;
            frame.is_shown = bits.flag()?;
            frame.is_key = kind == KEY && frame.is_shown;
            if let Some(sequence) = sequence.filter(|_| kind == INTER && frame.is_shown) {
                frame.is_disposable = read_refreshed_slots(bits, sequence) == Some(0);
            }
        }
        Some(frame)
    }
}

impl Syntax for Av1 {
    fn configure(&mut self, _framing: Framing, codec_data: &[u8]) {
        let mut obus = obu::units(codec_data.get(4..).unwrap_or_default());
        if let Some(obu) = obus.find(|obu| obu.kind == obu::SEQUENCE_HEADER) {
            self.read_sequence_header(obu);
        }
    }

    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let mut unit = Unit::default();
        // Delimiters go, as in MP4, so that a sequence header can be put in front.
        for obu in obu::units(data).filter(|obu| obu.kind != TEMPORAL_DELIMITER) {
            if obu.kind == obu::SEQUENCE_HEADER {
                self.read_sequence_header(obu)
                    .ok_or(Malformed("the sequence header is damaged"))?;
            } else if matches!(obu.kind, FRAME_HEADER | FRAME) {
                let frame = self.read_frame_header(&mut Bits::new(obu.payload));
                let frame = frame.ok_or(Malformed("the frame header is cut off"))?;
                if unit.role == Role::Empty {
                    unit.role = match frame.is_key {
                        true => Role::ClosedGop,
                        false => Role::Trailing,
                    };
                    (unit.hidden, unit.disposable) = (true, true);
                } else {
                    unit.picture_starts.push(unit.data.len());
                }
                unit.hidden &= !frame.is_shown;
                unit.disposable &= frame.is_disposable;
            }
            unit.data.extend(obu.whole);
        }
        Ok(unit)
    }

    fn headers(&mut self) -> Headers {
        self.sequence_bytes.clone()
    }

    fn color(&self) -> Description {
        let Some(SequenceHeaderObu { color_config, .. }) = &self.sequence else {
            return Description::default();
        };
        let color = Description {
            full_range: Some(color_config.full_color_range),
            chroma_site: match color_config.chroma_sample_position {
                1 => Some(VideoChromaSite::MPEG2),
                2 => Some(VideoChromaSite::COSITED),
                _ => None,
            },
            ..Description::from_codes(
                color_config.color_primaries,
                color_config.transfer_characteristics,
                color_config.matrix_coefficients,
            )
        };
        let halved = u32::from(color_config.subsampling_x) + u32::from(color_config.subsampling_y);
        color.for_chroma_format(3 - halved)
    }
}

/// Reads on from `show_frame` to `refresh_frame_flags`, in a shown inter frame. Gives nothing for
/// a stream with a decoder model or frame numbers, in which a decoder may miss a frame that is gone.
fn read_refreshed_slots(bits: &mut Bits, sequence: &SequenceHeaderObu) -> Option<u32> {
    const EACH_FRAME_CHOOSES: u8 = 2;
    if sequence.decoder_model_info.is_some() || sequence.frame_ids.is_some() {
        return None;
    }
    let is_error_resilient = bits.flag()?;
    let _disable_cdf_update = bits.flag()?;
    let has_screen_content_tools = match sequence.seq_force_screen_content_tools {
        EACH_FRAME_CHOOSES => bits.flag()?,
        forced => forced == 1,
    };
    if has_screen_content_tools && sequence.seq_force_integer_mv == EACH_FRAME_CHOOSES {
        let _force_integer_mv = bits.flag()?;
    }
    let _frame_size_override = bits.flag()?;
    bits.skip(sequence.order_hint_bits.into())?;
    if !is_error_resilient {
        let _primary_ref_frame = bits.read(3)?;
    }
    bits.read(8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_number_in_a_sequence_header_is_damage() {
        // The timing information ends in a number of variable length.
        let mut obu = vec![0x0a, 60, 0x04, 0, 0, 0, 4, 0, 0, 0, 0x7a];
        obu.resize(2 + 60, 0);
        assert!(Av1::default().read(&obu).is_err());
    }
}
