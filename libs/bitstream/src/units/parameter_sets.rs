//! What H.264 and HEVC have in common.

use std::collections::BTreeMap;

use super::Headers;
use crate::bits::Bits;
use crate::nal;

/// `avcC` and `hvcC` records cannot hold a longer one.
const MAX_SET_BYTES: usize = u16::MAX as usize;

/// The latest parameter set of each type and number.
#[derive(Default)]
pub struct ParameterSets {
    /// Sorted by NAL type, which puts each set after those that it refers to.
    sets: BTreeMap<(u8, u32), Vec<u8>>,
    joined: Option<Headers>,
}

impl ParameterSets {
    pub fn store(&mut self, kind: u8, id: u32, unit: &[u8]) {
        let known = self.sets.get(&(kind, id)).is_some_and(|old| old == unit);
        if !known && unit.len() <= MAX_SET_BYTES {
            self.sets.insert((kind, id), unit.to_vec());
            self.joined = None;
        }
    }

    pub fn headers(&mut self) -> Headers {
        let join = || {
            let mut joined = Vec::new();
            self.sets.values().for_each(|set| append(&mut joined, set));
            joined.into()
        };
        self.joined.get_or_insert_with(join).clone()
    }
}

/// Adds a NAL unit to a byte stream.
pub fn append(stream: &mut Vec<u8>, unit: &[u8]) {
    stream.extend([0, 0, 0, 1]);
    stream.extend(unit);
}

/// Takes `count` NAL units, each after its 16-bit length, off the front of a configuration record.
pub fn take_units<'a>(record: &mut &'a [u8], count: usize) -> Vec<&'a [u8]> {
    let take = |_| {
        let length = u16::from_be_bytes(record.split_off(..2)?.try_into().ok()?);
        record.split_off(..usize::from(length))
    };
    (0..count).map_while(take).collect()
}

/// The first field of the recovery point message in an SEI unit's body, as an unsigned code.
pub fn recovery_point(body: &[u8]) -> Option<u32> {
    const RECOVERY_POINT: usize = 6;
    let body = nal::unescape(body);
    let (_, message) = nal::sei_messages(&body).find(|(kind, _)| *kind == RECOVERY_POINT)?;
    Bits::new(message).ue()
}
