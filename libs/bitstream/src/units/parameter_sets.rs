//! What H.264 and HEVC have in common.

use std::collections::BTreeMap;

use super::Headers;
use crate::bits::Bits;
use crate::color::Description;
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

/// What the SEI messages of one access unit say.
#[derive(Default)]
pub struct Messages {
    /// The first field of the recovery point message, as an unsigned code.
    pub recovery_point: Option<u32>,
    pub preferred_transfer: Option<u8>,
    /// The first four bits of the picture timing message: `pic_struct`, if an HEVC picture is a field.
    pub structure: Option<u8>,
}

impl Messages {
    /// Takes in an SEI unit, given without its header.
    pub fn read(&mut self, body: &[u8]) {
        const PICTURE_TIMING: usize = 1;
        const RECOVERY_POINT: usize = 6;
        const ALTERNATIVE_TRANSFER: usize = 147;
        for (kind, message) in nal::sei_messages(&nal::unescape(body)) {
            match kind {
                PICTURE_TIMING => self.structure = message.first().map(|byte| byte >> 4),
                RECOVERY_POINT => self.recovery_point = Bits::new(message).ue(),
                ALTERNATIVE_TRANSFER => self.preferred_transfer = message.first().copied(),
                _ => {}
            }
        }
    }
}

/// The colour description in force. Broadcasters signal HLG as BT.2020's transfer, which older sets
/// can show, and name the true one in an SEI message that not every picture repeats.
#[derive(Default)]
pub struct ActiveColor {
    stated: Description,
    pub preferred_transfer: Option<u8>,
}

impl ActiveColor {
    pub fn update(&mut self, stated: Description, messages: &Messages) {
        let earlier = self.preferred_transfer.filter(|_| stated == self.stated);
        self.preferred_transfer = messages.preferred_transfer.or(earlier);
        self.stated = stated;
    }

    pub fn get(&self) -> Description {
        self.stated.preferring(self.preferred_transfer)
    }
}
