//! AV1 temporal units.

use super::{Headers, Malformed, Role, Syntax, Unit};
use crate::nal::Framing;
use crate::obu::{self, Obu};

const TEMPORAL_DELIMITER: u8 = 2;
const FRAME_HEADER: u8 = 3;
const FRAME: u8 = 6;

#[derive(Default)]
pub struct Av1 {
    sequence_header: Headers,
    /// Every frame is a keyframe, and its header does not say so.
    still_pictures: bool,
}

impl Av1 {
    fn read_sequence_header(&mut self, obu: Obu) {
        self.sequence_header = obu.whole.into();
        self.still_pictures = obu.payload.first().is_some_and(|byte| byte & 0x08 != 0);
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
        /// Not `show_existing_frame`, then `KEY_FRAME`, then `show_frame`.
        const SHOWN_KEYFRAME: u8 = 0b0001;
        let mut unit = Unit::default();
        // Delimiters go, as in MP4, so that a sequence header can be put in front.
        for obu in obu::units(data).filter(|obu| obu.kind != TEMPORAL_DELIMITER) {
            match obu.kind {
                obu::SEQUENCE_HEADER => self.read_sequence_header(obu),
                FRAME_HEADER | FRAME if unit.role == Role::Empty => {
                    let first = obu.payload.first();
                    let first = first.ok_or(Malformed("the frame header is cut off"))?;
                    let key = self.still_pictures || first >> 4 == SHOWN_KEYFRAME;
                    unit.role = if key { Role::Closed } else { Role::Trailing };
                }
                _ => {}
            }
            unit.data.extend(obu.whole);
        }
        Ok(unit)
    }

    fn headers(&mut self) -> Headers {
        self.sequence_header.clone()
    }
}
