//! NAL units (section 7.3.1), and how they are strung together.

use std::io;

use memchr::memmem;

use super::bits::expect;

pub const SLICE: u8 = 1;
pub const IDR_SLICE: u8 = 5;
pub const SPS: u8 = 7;
pub const PPS: u8 = 8;
pub const DELIMITER: u8 = 9;

/// The `nal_ref_idc` that x264 gives to P pictures, in its place in a header.
pub const REFERENCE: u8 = 2 << 5;

/// Follows two zero bytes wherever they could be taken for the beginning of a start code.
const ESCAPE: u8 = 3;

pub fn kind(header: u8) -> u8 {
    header & 0x1f
}

/// What precedes each unit of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    StartCode,
    Length,
}

impl Framing {
    pub fn append(self, stream: &mut Vec<u8>, unit: &[u8]) {
        let prefix = match self {
            Self::StartCode => 1,
            Self::Length => unit.len() as u32,
        };
        stream.extend(prefix.to_be_bytes());
        stream.extend(unit);
    }
}

/// The units of a stream in [`Framing::Length`]. None is empty.
pub fn split(mut stream: &[u8]) -> io::Result<Vec<&[u8]>> {
    let mut units = Vec::new();
    while let Some((length, rest)) = stream.split_first_chunk() {
        let length = u32::from_be_bytes(*length) as usize;
        expect((1..=rest.len()).contains(&length), "a unit is cut short")?;
        units.push(&rest[..length]);
        stream = &rest[length..];
    }
    Ok(units)
}

/// What follows a unit's header, without its escapes.
pub fn payload(unit: &[u8]) -> Vec<u8> {
    let mut rest = unit.get(1..).unwrap_or_default();
    let mut payload = Vec::with_capacity(rest.len());
    while let Some(zeros) = memmem::find(rest, &[0, 0, ESCAPE]) {
        payload.extend(&rest[..zeros + 2]);
        rest = &rest[zeros + 3..];
    }
    payload.extend(rest);
    payload
}

/// The unit with this header and payload.
pub fn unit(header: u8, mut payload: &[u8]) -> Vec<u8> {
    let mut unit = Vec::with_capacity(payload.len() + 16);
    unit.push(header);
    while let Some(zeros) = memmem::find(payload, &[0, 0]) {
        unit.extend(&payload[..zeros + 2]);
        payload = &payload[zeros + 2..];
        if payload.first().is_some_and(|&next| next <= ESCAPE) {
            unit.push(ESCAPE);
        }
    }
    unit.extend(payload);
    unit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_payload_survives_and_never_looks_like_a_start_code() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes: Vec<_> = (0..20).map(|_| rng.u8(..8).saturating_sub(3)).collect();
            let unit = unit(SLICE, &bytes);
            assert!(!unit.windows(3).any(|run| matches!(run, [0, 0, 0..=2])));
            assert_eq!(payload(&unit), bytes);
        }
    }
}
