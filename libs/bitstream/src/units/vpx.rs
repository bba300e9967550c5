//! VP8 frames, and VP9 frames and superframes.

use super::{Malformed, Role, Syntax, Unit};
use crate::bits::Bits;
use crate::color::Description;

pub struct Vp8;

impl Syntax for Vp8 {
    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        const SHOW_FRAME: u8 = 0x10;
        let side = |bytes| u32::from(u16::from_le_bytes(bytes) & 0x3fff);
        let (role, size) = match *data {
            [] => (Role::Empty, None),
            [tag, _, _, ..] if tag & 1 == 1 => (Role::Trailing, None),
            [_, _, _, 0x9d, 0x01, 0x2a, a, b, c, d, ..] => {
                (Role::ClosedGop, Some((side([a, b]), side([c, d]))))
            }
            _ => return Err(Malformed("the frame header is damaged")),
        };
        Ok(Unit {
            data: data.to_vec(),
            role,
            size,
            hidden: data.first().is_some_and(|tag| tag & SHOW_FRAME == 0),
            ..Unit::default()
        })
    }
}

#[derive(Default)]
pub struct Vp9 {
    color: Description,
}

enum Frame {
    Coded {
        /// A keyframe's colours and size.
        key: Option<(Description, (u32, u32))>,
        is_shown: bool,
        /// The mask of the slots that it is stored in.
        stores: u8,
    },
    Repeat {
        slot: u8,
    },
}

impl Syntax for Vp9 {
    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let mut unit = Unit {
            hidden: true,
            ..Unit::default()
        };
        let frames = frames(data).ok_or(Malformed("the superframe is cut off"))?;
        for frame in frames.into_iter().filter(|frame| !frame.is_empty()) {
            let mut role = Role::Trailing;
            match read_header(frame).ok_or(Malformed("the frame header is damaged"))? {
                Frame::Coded {
                    key,
                    is_shown,
                    stores,
                } => {
                    if let Some((color, size)) = key {
                        (self.color, role, unit.size) = (color, Role::ClosedGop, Some(size));
                    }
                    if !unit.data.is_empty() {
                        unit.picture_starts.push(unit.data.len());
                    }
                    unit.data.extend(frame);
                    unit.slots.stores.push(stores);
                    unit.slots.shows.take_if(|_| is_shown);
                    unit.hidden &= !is_shown;
                }
                // It stays out of the data: NVIDIA's parser ignores one that comes alone, and takes
                // one in a superframe for a coded frame.
                Frame::Repeat { slot } => (unit.slots.shows, unit.hidden) = (Some(slot), false),
            }
            if unit.role == Role::Empty {
                unit.role = role;
            }
        }
        Ok(unit)
    }

    fn color(&self) -> Description {
        self.color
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
    let bits = &mut Bits::new(frame);
    bits.read(2).filter(|&marker| marker == FRAME_MARKER)?;
    let profile = bits.read(1)? | bits.read(1)? << 1;
    bits.skip((profile == 3).into())?;
    if bits.flag()? {
        let slot = bits.read(3)? as u8;
        return Some(Frame::Repeat { slot });
    }
    let (is_predicted, is_shown, is_resilient) = (bits.flag()?, bits.flag()?, bits.flag()?);
    let (key, stores) = if is_predicted {
        let is_intra_only = !is_shown && bits.flag()?;
        bits.skip(if is_resilient { 0 } else { 2 })?;
        if is_intra_only {
            bits.skip(24)?;
        }
        if is_intra_only && profile > 0 {
            read_color_config(bits, profile)?;
        }
        (None, bits.read(8)? as u8)
    } else {
        bits.read(24).filter(|&code| code == SYNC_CODE)?;
        let color = read_color_config(bits, profile)?;
        let size = (bits.read(16)? + 1, bits.read(16)? + 1);
        (Some((color, size)), 0xff)
    };
    Some(Frame::Coded {
        key,
        is_shown,
        stores,
    })
}

/// VP9 states a matrix and a range, and leaves the transfer and the primaries to its container.
fn read_color_config(bits: &mut Bits, profile: u32) -> Option<Description> {
    const RGB: u32 = 7;
    /// H.273's code for each `color_space`.
    const MATRICES: [u8; 8] = [2, 5, 1, 6, 7, 9, 2, 0];
    let _is_twelve_bits = profile >= 2 && bits.flag()?;
    let (space, states_sampling) = (bits.read(3)?, profile % 2);
    let full_range = space == RGB || bits.flag()?;
    bits.skip(states_sampling * if space == RGB { 1 } else { 3 })?;
    Some(Description {
        full_range: Some(full_range),
        ..Description::from_codes(2, 2, MATRICES[space as usize])
    })
}
