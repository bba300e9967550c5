//! The entry point for fuzzing, shared by the target under `fuzz/` and the seeded test.

use super::{Codec, Reader, Unit};
use crate::nal::Framing;
use crate::prune::Pruner;

/// Reads a whole stream. The first byte picks the codec and the second the framing. The rest is
/// cut at each `CUT!` into `codec_data` and then buffers. Where a buffer ends says whether it is wanted.
pub fn stream(data: &[u8]) {
    let Some((&[codec, framing], data)) = data.split_first_chunk() else {
        return;
    };
    let framing = match usize::from(framing) % 5 {
        0 => Framing::AnnexB,
        size => Framing::Length(size),
    };
    let mut reader = Reader::new(Codec::ALL[usize::from(codec) % Codec::ALL.len()]);
    let (mut pruner, mut from) = (Pruner::new(false), 0);
    for cut in memchr::memmem::find_iter(data, CUT).chain([data.len()]) {
        match from {
            0 => reader.configure(framing, &data[..cut]),
            _ => {
                let unit = reader.read(&data[from..cut]);
                let unit = unit.unwrap_or_else(|_| Unit::unreadable());
                let has_jumped = cut % 7 == 0 && unit.role.is_start();
                pruner.push(unit.pictures().count(), &unit, cut % 3 == 0, has_jumped);
            }
        }
        reader.color();
        from = cut + CUT.len();
    }
    pruner.finish();
}

pub const CUT: &[u8] = b"CUT!";
