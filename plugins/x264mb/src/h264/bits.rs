//! H.264's Exp-Golomb codes (section 9.1), and copying bits from one payload to another.

use std::io::{self, Cursor, SeekFrom};
use std::ops::Range;

use bitstream_io::{BigEndian, BitRead, BitReader, BitWrite, BitWriter};

pub type Reader<'a> = BitReader<Cursor<&'a [u8]>, BigEndian>;
pub type Writer = BitWriter<Vec<u8>, BigEndian>;

pub fn reader(payload: &[u8]) -> Reader<'_> {
    Reader::new(Cursor::new(payload))
}

/// Fails with `what` unless the stream is as expected.
pub fn expect(condition: bool, what: &'static str) -> io::Result<()> {
    match condition {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidData, what)),
    }
}

pub trait ReadGolomb: BitRead {
    fn read_ue(&mut self) -> io::Result<u32> {
        let zeros = self.read_unary::<1>()?;
        expect(zeros < 31, "a number is too long")?;
        Ok((1 << zeros) - 1 + self.read_var::<u32>(zeros)?)
    }

    /// Passes over `count` numbers, signed or not.
    fn skip_numbers(&mut self, count: usize) -> io::Result<()> {
        (0..count).try_for_each(|_| self.read_ue().map(drop))
    }
}

impl<R: BitRead> ReadGolomb for R {}

pub trait WriteGolomb: BitWrite {
    fn write_ue(&mut self, value: u32) -> io::Result<()> {
        let zeros = (value + 1).ilog2();
        self.pad(zeros)?;
        self.write_var(zeros + 1, value + 1)
    }

    fn write_se(&mut self, value: i32) -> io::Result<()> {
        self.write_ue(2 * value.unsigned_abs() - u32::from(value > 0))
    }

    /// Copies the bits of `payload` at these positions.
    fn copy(&mut self, payload: &[u8], bits: Range<u64>) -> io::Result<()> {
        let length = bits.end.saturating_sub(bits.start);
        let mut source = reader(payload);
        source.seek_bits(SeekFrom::Start(bits.start))?;
        self.write_bytes(&source.read_to_vec((length / 8) as usize)?)?;
        let rest = (length % 8) as u32;
        self.write_var(rest, source.read_var::<u8>(rest)?)
    }
}

impl<W: BitWrite> WriteGolomb for W {}

/// The position of the bit that ends a payload.
pub fn stop_bit(payload: &[u8]) -> io::Result<u64> {
    let last = payload.last().copied().unwrap_or(0);
    expect(last != 0, "a unit has no stop bit")?;
    Ok(8 * payload.len() as u64 - 1 - u64::from(last.trailing_zeros()))
}

/// Ends a payload with its stop bit.
pub fn finish(mut writer: Writer) -> io::Result<Vec<u8>> {
    writer.write_bit(true)?;
    writer.byte_align()?;
    Ok(writer.into_writer())
}
