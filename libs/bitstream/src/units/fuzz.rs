//! The entry point for fuzzing, shared by the target under `fuzz/` and the seeded test.

use super::{Codec, Reader};
use crate::nal::Framing;

/// Reads a whole stream. The first byte picks the codec and the second the framing. The rest is
/// cut at each `CUT!` into `codec_data` and then buffers.
pub fn stream(data: &[u8]) {
    let Some((&[codec, framing], data)) = data.split_first_chunk() else {
        return;
    };
    let framing = match usize::from(framing) % 5 {
        0 => Framing::AnnexB,
        size => Framing::Length(size),
    };
    let mut reader = Reader::new(Codec::ALL[usize::from(codec) % Codec::ALL.len()]);
    let mut from = 0;
    for cut in memchr::memmem::find_iter(data, CUT).chain([data.len()]) {
        match from {
            0 => reader.configure(framing, &data[..cut]),
            _ => drop(
                reader
                    .read(&data[from..cut])
                    .map(|unit| unit.pictures().count()),
            ),
        }
        reader.color();
        from = cut + CUT.len();
    }
}

pub const CUT: &[u8] = b"CUT!";
