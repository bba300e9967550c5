//! The NAL units of H.264 and HEVC.

use std::borrow::Cow;
use std::iter;

use memchr::memmem;

const START_CODE: &[u8] = &[0, 0, 1];
const ESCAPE: &[u8] = &[0, 0, 3];

/// How the units in a buffer are told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// Start codes: the `byte-stream` format.
    #[default]
    AnnexB,
    /// A big-endian length of this many bytes, 1 to 4, before each: `avc`, `hvc1` and their kin.
    Length(usize),
}

impl Framing {
    /// The framing that H.264 or HEVC caps announce.
    pub fn from_caps(caps: &gst::StructureRef) -> Self {
        let record = caps.get::<gst::Buffer>("codec_data").ok();
        match caps.get::<&str>("stream-format") {
            Ok("byte-stream") => return Self::AnnexB,
            Err(_) if record.is_none() => return Self::AnnexB,
            _ => {}
        }
        let at = if caps.name() == "video/x-h264" { 4 } else { 21 };
        let field = record.and_then(|record| record.map_readable().ok()?.get(at).copied());
        Self::Length(field.map_or(4, |field| usize::from(field & 3) + 1))
    }
}

/// The units in `data`, each with its header and none empty. One that is cut off comes as far
/// as it goes.
pub fn units(mut data: &[u8], framing: Framing) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (unit, rest) = match framing {
            Framing::AnnexB => {
                let body = &data[memmem::find(data, START_CODE)? + START_CODE.len()..];
                let (unit, rest) =
                    body.split_at(memmem::find(body, START_CODE).unwrap_or(body.len()));
                let end = unit.iter().rposition(|&byte| byte != 0);
                (&unit[..end.map_or(0, |last| last + 1)], rest)
            }
            Framing::Length(size) => {
                let (length, body) = data.split_at_checked(size.max(1))?;
                let length = length.iter().fold(0, |n, &b| (n << 8) | usize::from(b));
                body.split_at(length.min(body.len()))
            }
        };
        data = rest;
        Some(unit)
    })
    .filter(|unit| !unit.is_empty())
}

/// `data` without its emulation prevention bytes.
pub fn unescape(data: &[u8]) -> Cow<'_, [u8]> {
    let mut plain = Vec::new();
    let mut from = 0;
    for at in memmem::find_iter(data, ESCAPE) {
        plain.extend(&data[from..at + 2]);
        from = at + ESCAPE.len();
    }
    if from == 0 {
        return data.into();
    }
    plain.extend(&data[from..]);
    plain.into()
}

/// The `nal_unit_type` of an HEVC unit.
pub fn hevc_type(unit: &[u8]) -> Option<u8> {
    Some((unit.first()? >> 1) & 0x3f)
}

/// The type and payload of each message in an unescaped SEI unit, given without its header.
/// One that is cut off comes as far as it goes.
pub fn sei_messages(mut data: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    fn number(data: &mut &[u8]) -> Option<usize> {
        let full = data.iter().position(|&byte| byte != 0xff)?;
        let value = full * 0xff + usize::from(data[full]);
        *data = &data[full + 1..];
        Some(value)
    }
    iter::from_fn(move || {
        let kind = number(&mut data)?;
        let size = number(&mut data)?.min(data.len());
        Some((kind, data.split_off(..size)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_codes_of_both_lengths_split_units() {
        let data = [9, 0, 0, 0, 1, 1, 2, 0, 0, 1, 0, 0, 1, 3, 0, 0, 0, 1, 4];
        let found: Vec<_> = units(&data, Framing::AnnexB).collect();
        assert_eq!(found, [&[1, 2][..], &[3], &[4]]);
    }

    #[test]
    fn a_length_past_the_end_gives_what_is_there() {
        let found: Vec<_> = units(&[0, 1, 7, 0, 0, 9, 9, 8], Framing::Length(2)).collect();
        assert_eq!(found, [[7], [8]]);
    }

    #[test]
    fn unescaping_drops_only_the_escapes() {
        assert_eq!(
            *unescape(&[0, 0, 3, 0, 0, 3, 3, 0, 3]),
            [0, 0, 0, 0, 3, 0, 3]
        );
    }

    #[test]
    fn sei_numbers_run_on_past_255() {
        let found: Vec<_> = sei_messages(&[0xff, 2, 1, 7, 4, 2, 8, 9, 0x80]).collect();
        assert_eq!(found, [(257, &[7][..]), (4, &[8, 9])]);
    }
}
