//! VP8 frames, and VP9 frames and superframes.

use super::{Malformed, Role, Syntax, Unit};
use crate::bits::Bits;

pub struct Vp8;

impl Syntax for Vp8 {
    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let role = match data {
            [] => Role::Empty,
            [tag, _, _, ..] if tag & 1 == 1 => Role::Trailing,
            [_, _, _, 0x9d, 0x01, 0x2a, _, _, _, _, ..] => Role::Closed,
            _ => return Err(Malformed("the frame header is damaged")),
        };
        Ok(Unit {
            data: data.to_vec(),
            role,
            ..Unit::default()
        })
    }
}

pub struct Vp9;

enum Frame {
    Key,
    Predicted { stores: u8 },
    Repeat { slot: u8 },
}

impl Syntax for Vp9 {
    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let mut unit = Unit::default();
        let frames = frames(data).ok_or(Malformed("the superframe is cut off"))?;
        for frame in frames.into_iter().filter(|frame| !frame.is_empty()) {
            let frame = read_header(frame).ok_or(Malformed("the frame header is damaged"))?;
            match frame {
                Frame::Key => unit.slots.stores.push(0xff),
                Frame::Predicted { stores } => unit.slots.stores.push(stores),
                Frame::Repeat { slot } => unit.slots.shows = Some(slot),
            }
            unit.role = match (unit.role, frame) {
                (Role::Empty, Frame::Key) => Role::Closed,
                (Role::Empty, _) => Role::Trailing,
                (role, _) => role,
            };
        }
        unit.data = data.to_vec();
        Ok(unit)
    }
}

/// The frames of a superframe, by the index at its end, or else the one frame that `data` is.
fn frames(data: &[u8]) -> Option<Vec<&[u8]>> {
    let marker = data.last().copied().unwrap_or_default();
    let (count, width) = (
        usize::from(marker & 7) + 1,
        usize::from(marker >> 3 & 3) + 1,
    );
    let index_at = data.len().checked_sub(count * width + 2);
    let Some(at) = index_at.filter(|&at| marker >> 5 == 0b110 && data[at] == marker) else {
        return Some(vec![data]);
    };
    let (mut body, index) = data.split_at(at);
    let sizes = index[1..].chunks_exact(width).take(count);
    let little_endian = |bytes: &[u8]| bytes.iter().rfold(0, |n, &b| n << 8 | usize::from(b));
    sizes
        .map(|size| body.split_off(..little_endian(size)))
        .collect()
}

fn read_header(frame: &[u8]) -> Option<Frame> {
    const FRAME_MARKER: u32 = 2;
    const SYNC_CODE: u32 = 0x49_83_42;
    const RGB: u32 = 7;
    let bits = &mut Bits::new(frame);
    bits.read(2).filter(|&marker| marker == FRAME_MARKER)?;
    let profile = bits.read(1)? | bits.read(1)? << 1;
    bits.skip((profile == 3).into())?;
    if bits.flag()? {
        let slot = bits.read(3)? as u8;
        return Some(Frame::Repeat { slot });
    }
    let (predicted, shown, resilient) = (bits.flag()?, bits.flag()?, bits.flag()?);
    if !predicted {
        return (bits.read(24)? == SYNC_CODE).then_some(Frame::Key);
    }
    let intra_only = !shown && bits.flag()?;
    bits.skip(if resilient { 0 } else { 2 })?;
    if intra_only {
        bits.skip(24)?;
    }
    if intra_only && profile > 0 {
        bits.skip((profile >= 2).into())?;
        let states_sampling = profile % 2;
        let rgb = bits.read(3)? == RGB;
        bits.skip(if rgb {
            states_sampling
        } else {
            1 + 3 * states_sampling
        })?;
    }
    let stores = bits.read(8)? as u8;
    Some(Frame::Predicted { stores })
}
