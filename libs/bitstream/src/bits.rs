//! Reads the fields of a header.

use bitstream_io::{BigEndian, BitRead, BitReader};

/// A big-endian bit reader. Every method gives `None` past the end of the data.
pub struct Bits<'a> {
    reader: BitReader<&'a [u8], BigEndian>,
}

impl<'a> Bits<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self {
            reader: BitReader::new(data),
        }
    }

    pub fn flag(&mut self) -> Option<bool> {
        self.reader.read_bit().ok()
    }

    /// An unsigned field of up to 32 bits.
    pub fn read(&mut self, bits: u32) -> Option<u32> {
        self.reader.read_var(bits).ok()
    }

    pub fn skip(&mut self, bits: u32) -> Option<()> {
        self.reader.skip(bits).ok()
    }

    /// Whether this many bits are left.
    pub fn has(&self, bits: u32) -> bool {
        self.reader.clone().skip(bits).is_ok()
    }

    /// Moves on to the next whole byte.
    pub fn align(&mut self) {
        self.reader.byte_align();
    }

    /// An unsigned Exp-Golomb code that fits 32 bits. It also steps over a signed one.
    pub fn ue(&mut self) -> Option<u32> {
        let zeros = self.reader.read_unary::<1>().ok().filter(|&n| n < 32)?;
        Some((1 << zeros) - 1 + self.read(zeros)?)
    }

    /// A signed Exp-Golomb code.
    pub fn se(&mut self) -> Option<i64> {
        let code = i64::from(self.ue()?);
        Some(if code % 2 == 1 {
            (code + 1) / 2
        } else {
            -code / 2
        })
    }

    /// Steps over `count` Exp-Golomb codes.
    pub fn skip_codes(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| self.ue().map(drop))
    }

    /// An unsigned Exp-Golomb code of at most `max`.
    pub fn ue_up_to(&mut self, max: u32) -> Option<u32> {
        self.ue().filter(|&value| value <= max)
    }
}
