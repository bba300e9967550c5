//! The open bitstream units of AV1.

use std::iter;

pub const SEQUENCE_HEADER: u8 = 1;
pub const METADATA: u8 = 5;

/// One unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Obu<'a> {
    /// The `obu_type`.
    pub kind: u8,
    /// What follows the header and the size.
    pub payload: &'a [u8],
    /// The unit with its header and size.
    pub whole: &'a [u8],
}

/// The units in `data`, which is in the `obu-stream` format. One that is cut off comes as far as
/// it goes.
pub fn units(mut data: &[u8]) -> impl Iterator<Item = Obu<'_>> {
    iter::from_fn(move || {
        let header = *data.first()?;
        let (extended, sized) = (header & 4 != 0, header & 2 != 0);
        let mut rest = data.get(1 + usize::from(extended)..)?;
        let size = if sized { leb128(&mut rest)? } else { u64::MAX };
        let payload = rest.split_off(..size.min(rest.len() as u64) as usize)?;
        Some(Obu {
            kind: (header >> 3) & 0xf,
            payload,
            whole: data.split_off(..data.len() - rest.len())?,
        })
    })
}

/// Takes a variable-length number off the front of `data`.
pub fn leb128(data: &mut &[u8]) -> Option<u64> {
    let last = data.iter().take(8).position(|byte| byte & 0x80 == 0)?;
    let bytes = data.split_off(..=last)?.iter().rev();
    Some(bytes.fold(0, |value, byte| (value << 7) | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_with_and_without_extension_and_size_are_split() {
        let data = [0x12, 0, 0x2e, 0xaa, 0x82, 0, 1, 2, 0x30, 3, 4];
        let found: Vec<_> = units(&data)
            .map(|obu| (obu.kind, obu.payload, obu.whole.len()))
            .collect();
        assert_eq!(found, [(2, &[][..], 2), (5, &[1, 2], 6), (6, &[3, 4], 3)]);
    }
}
