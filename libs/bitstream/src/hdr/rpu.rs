//! Unwraps and screens Dolby Vision RPUs.
//!
//! The `dolby_vision` crate allocates whatever a count in the data asks for, panics on some
//! values, and checks the CRC only afterwards. So nothing reaches it that has not passed
//! [`screen`].

use crate::bits::Bits;

const PREFIX: u8 = 0x19;
const TERMINATOR: u8 = 0x80;
/// Real RPUs have a few hundred bytes.
const MAX_SIZE: u32 = 1 << 16;
pub(super) const CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_MPEG_2);

/// The RPU in the EMDF container that AV1 wraps it in.
pub fn from_emdf(data: &[u8]) -> Option<Vec<u8>> {
    /// Version 0, key 6, payload 256, and no optional fields.
    const HEADER: u32 = 0x37cd_0820 >> 5;
    let mut bits = Bits::new(data);
    (bits.read(27)? == HEADER).then_some(())?;
    let mut size = bits.read(8)?;
    while bits.flag()? && size <= MAX_SIZE {
        size = ((size + 1) << 8) + bits.read(8)?;
    }
    let body = (0..size.min(MAX_SIZE)).map(|_| Some(bits.read(8)? as u8));
    [Some(PREFIX)].into_iter().chain(body).collect()
}

/// Checks an unescaped RPU's CRC, and that its counts are within what the format allows.
pub fn screen(rpu: &[u8]) -> Result<(), &'static str> {
    let end = rpu.iter().rposition(|&byte| byte != 0).unwrap_or(0);
    let Some(&[PREFIX, ref body @ .., a, b, c, d, TERMINATOR]) = rpu.get(..=end) else {
        return Err("cut off");
    };
    if CRC.checksum(body) != u32::from_be_bytes([a, b, c, d]) {
        return Err("wrong CRC");
    }
    // The crate reads on into the CRC when a count tells it to, so the walk must too.
    walk(&mut Bits::new(&rpu[1..=end])).ok_or("a field is out of range")
}

/// What the header says about the syntax that follows.
struct Header {
    /// Bits in a coefficient's fraction; with `None` it is a 32-bit float.
    fraction: Option<u32>,
    residual: bool,
}

impl Header {
    fn skip_coefficients(&self, bits: &mut Bits, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| match self.fraction {
            Some(fraction) => bits.ue().and(bits.skip(fraction)),
            None => bits.skip(32),
        })
    }
}

fn walk(bits: &mut Bits) -> Option<()> {
    bits.skip(6)?;
    let format = bits.read(11)?;
    bits.skip(8)?;
    let has_sequence = bits.flag()?;
    (has_sequence && format & 0x700 == 0).then_some(())?;
    bits.skip(1)?;
    let fraction = match bits.read(2)? {
        0 => Some(bits.ue_up_to(23)?),
        _ => None,
    };
    bits.skip(3)?;
    (0..3).try_for_each(|_| bits.ue().map(drop))?;
    bits.skip(1)?;
    let compressed = bits.read(3)? == 1;
    bits.skip(1)?;
    let header = Header {
        fraction,
        residual: !bits.flag()?,
    };
    let has_display_data = bits.flag()?;
    if bits.flag()? {
        bits.ue_up_to(15)?;
    } else {
        walk_mapping(bits, &header)?;
    }
    if has_display_data {
        (0..3).try_for_each(|_| bits.ue().map(drop))?;
        if !compressed {
            // Two matrices with offsets between them, the transfer function, the signal's
            // format and the source display.
            bits.skip(9 * 16 + 3 * 32 + 9 * 16 + 80 + 11 + 34)?;
        }
        walk_extensions(bits)?;
        if bits.has(56) {
            walk_extensions(bits)?;
        }
    }
    Some(())
}

fn walk_mapping(bits: &mut Bits, header: &Header) -> Option<()> {
    /// The crate refuses any other depth before it reads the mapping.
    const DEPTH: u32 = 10;
    bits.ue_up_to(15)?;
    (0..2).try_for_each(|_| bits.ue().map(drop))?;
    let mut pieces = 0;
    for _ in 0..3 {
        let count = bits.ue_up_to(7)? + 1;
        bits.skip((count + 1) * DEPTH)?;
        pieces += count;
    }
    if header.residual {
        bits.skip(3 + 2 * DEPTH)?;
    }
    (0..2).try_for_each(|_| bits.ue().map(drop))?;
    for _ in 0..pieces {
        let coefficients = if bits.ue_up_to(1)? == 0 {
            let order = bits.ue_up_to(1)? + 1;
            let interpolated = order == 1 && bits.flag()?;
            (!interpolated).then_some(order + 1)?
        } else {
            1 + 7 * (bits.read(2)? + 1)
        };
        header.skip_coefficients(bits, coefficients)?;
    }
    if header.residual {
        for _ in 0..3 {
            bits.skip(DEPTH)?;
            header.skip_coefficients(bits, 3)?;
        }
    }
    Some(())
}

fn walk_extensions(bits: &mut Bits) -> Option<()> {
    let count = bits.ue_up_to(255)?;
    bits.align();
    for _ in 0..count {
        let size = bits.ue_up_to(255)?;
        let known = match bits.read(8)? {
            8 => matches!(size, 10 | 12 | 13 | 19 | 25),
            9 => matches!(size, 1 | 17),
            10 => matches!(size, 5 | 21),
            _ => true,
        };
        known.then_some(())?;
        bits.skip(size * 8)?;
    }
    Some(())
}
