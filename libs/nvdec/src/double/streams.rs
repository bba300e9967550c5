//! HEVC streams of any structure, whose slices hold text that says what they are and need.

use std::fmt::Write;

use fastrand::Rng;

const TRAILING: u8 = 1;
const RADL: u8 = 7;
const RASL: u8 = 9;
const IDR: u8 = 19;
const CRA: u8 = 21;
const PPS: u8 = 34;

/// The most pictures that precede another in coded order and follow it in display order.
pub const REORDER: usize = 2;

/// One access unit.
#[derive(Clone, Debug)]
pub struct Coded {
    pub data: Vec<u8>,
    /// Its place in display order.
    pub number: u32,
    kind: u8,
}

impl Coded {
    pub fn is_start(&self) -> bool {
        self.kind >= IDR
    }
}

/// What a slice says.
pub struct Slice {
    pub number: u32,
    pub parameter_set: u32,
    pub references: Vec<u32>,
}

impl Slice {
    pub fn read(data: &[u8]) -> Self {
        let text = String::from_utf8_lossy(data);
        let mut numbers = text
            .rsplit_once("slice ")
            .unwrap()
            .1
            .split(' ')
            .map(|n| n.parse().unwrap());
        Self {
            number: numbers.next().unwrap(),
            parameter_set: numbers.next().unwrap(),
            references: numbers.collect(),
        }
    }
}

/// The version of the last parameter set in `data`.
pub fn parameter_set(data: &[u8]) -> Option<u32> {
    let text = String::from_utf8_lossy(data);
    text.rsplit_once("set ")?.1.split_once(';')?.0.parse().ok()
}

#[derive(Default)]
struct Encoder {
    units: Vec<Coded>,
    parameter_set: u32,
}

impl Encoder {
    fn add(&mut self, rng: &mut Rng, kind: u8, number: u32, references: &[u32]) {
        let mut data = Vec::new();
        // A parameter set is sent once, with any kind of picture.
        if self.units.is_empty() || rng.u8(..20) == 0 {
            self.parameter_set += 1;
            data.extend([0, 0, 1, PPS << 1, 1, 0x80]);
            data.extend(format!("set {};", self.parameter_set).bytes());
        }
        let mut text = format!("slice {number} {}", self.parameter_set);
        references
            .iter()
            .for_each(|n| write!(text, " {n}").unwrap());
        data.extend([0, 0, 1, kind << 1, 1].into_iter().chain(text.bytes()));
        self.units.push(Coded { data, number, kind });
    }
}

/// At least `frames` frames, with a start about every `group`.
pub fn encode(rng: &mut Rng, frames: u32, group: u32) -> Vec<Coded> {
    let mut encoder = Encoder::default();
    encoder.add(rng, IDR, 0, &[]);
    let (mut last, mut next_start) = (0, group);
    while last < frames {
        let anchor = last + 1 + rng.u32(..4);
        let between = last + 1..anchor;
        if anchor < next_start {
            encoder.add(rng, TRAILING, anchor, &[last]);
            between.for_each(|n| encoder.add(rng, TRAILING, n, &[last, anchor]));
        } else if rng.u8(..3) == 0 {
            encoder.add(rng, IDR, anchor, &[]);
            between.for_each(|n| encoder.add(rng, RADL, n, &[anchor]));
        } else {
            encoder.add(rng, CRA, anchor, &[]);
            // The last leading picture may be one that needs only the start, coded first.
            let radl = between.clone().next_back().filter(|_| rng.bool());
            radl.inspect(|&n| encoder.add(rng, RADL, n, &[anchor]));
            for n in between.filter(|&n| Some(n) != radl) {
                encoder.add(rng, RASL, n, &[last, anchor, radl.unwrap_or(anchor)]);
            }
        }
        if anchor >= next_start {
            next_start = anchor.saturating_add(rng.u32(group.div_ceil(2)..=group));
        }
        last = anchor;
    }
    encoder.units
}

/// The frames that a decoder shows when it is given `units`, in their order.
pub fn shown(units: &[Coded]) -> Vec<u32> {
    let units = &units[units
        .iter()
        .position(Coded::is_start)
        .unwrap_or(units.len())..];
    let lacks_references = |unit: &&Coded| unit.kind == RASL && unit.number < units[0].number;
    let mut numbers: Vec<_> = units
        .iter()
        .filter(|u| !lacks_references(u))
        .map(|u| u.number)
        .collect();
    numbers.sort_unstable();
    numbers
}
