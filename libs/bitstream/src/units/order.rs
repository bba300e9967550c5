//! Order counts: where a picture is shown, for streams that have no timestamps.

use crate::bits::Bits;

/// The whole number nearest to `previous` that ends in these `bits` low bits.
pub fn nearest(previous: i64, low: u32, bits: u32) -> i64 {
    let period = 1 << bits;
    let ahead = (i64::from(low) - previous).rem_euclid(period);
    previous + ahead - if ahead > period / 2 { period } else { 0 }
}

/// H.264's three ways to count, by `pic_order_cnt_type`.
#[derive(Clone, Default)]
pub enum Scheme {
    /// Each slice has the count's low bits.
    LowBits(u32),
    /// The counts of reference frames go up by a cycle of steps.
    Cycle {
        has_corrections: bool,
        non_reference_offset: i64,
        steps: Vec<i64>,
    },
    #[default]
    CodedOrder,
}

impl Scheme {
    /// Reads a sequence parameter set from `pic_order_cnt_type` on.
    pub fn read(bits: &mut Bits) -> Option<Self> {
        Some(match bits.ue_up_to(2)? {
            0 => Self::LowBits(bits.ue()?.min(12) + 4),
            1 => {
                let (has_corrections, non_reference_offset) = (!bits.flag()?, bits.se()?);
                let _bottom_field_offset = bits.se()?;
                let steps = (0..bits.ue_up_to(255)?).map(|_| bits.se());
                Self::Cycle {
                    has_corrections,
                    non_reference_offset,
                    steps: steps.collect::<Option<_>>()?,
                }
            }
            _ => Self::CodedOrder,
        })
    }

    /// Reads a slice header's part of the count.
    pub fn read_slice(&self, bits: &mut Bits) -> Option<i64> {
        match self {
            Self::LowBits(count) => bits.read(*count).map(i64::from),
            Self::Cycle {
                has_corrections: true,
                ..
            } => bits.se(),
            _ => Some(0),
        }
    }
}

/// Follows an H.264 stream from an IDR picture on.
#[derive(Default)]
pub struct H264Counter {
    pictures: i64,
    last_reference: i64,
    frame_number: i64,
}

impl H264Counter {
    /// `coded` is from [`Scheme::read_slice`], and `frame_num` comes with its width.
    pub fn count(
        &mut self,
        scheme: &Scheme,
        coded: i64,
        (frame_num, width): (u32, u32),
        is_reference: bool,
    ) -> i64 {
        self.pictures += 1;
        self.frame_number += (i64::from(frame_num) - self.frame_number).rem_euclid(1 << width);
        match scheme {
            Scheme::LowBits(bits) => {
                let count = nearest(self.last_reference, coded as u32, *bits);
                if is_reference {
                    self.last_reference = count;
                }
                count
            }
            Scheme::Cycle {
                non_reference_offset,
                steps,
                ..
            } => {
                let references = (self.frame_number - i64::from(!is_reference)).max(0);
                let length = steps.len().max(1) as i64;
                let cycles = (references / length).wrapping_mul(steps.iter().sum());
                let rest: i64 = steps[..(references % length) as usize].iter().sum();
                let offset = non_reference_offset * i64::from(!is_reference);
                cycles.wrapping_add(rest + offset + coded)
            }
            Scheme::CodedOrder => self.pictures,
        }
    }
}

/// In MPEG-1, -2 and -4, B-pictures are shown just before the last other picture.
#[derive(Default)]
pub struct MpegCounter {
    anchors: i64,
    since_anchor: u16,
}

impl MpegCounter {
    pub fn count(&mut self, is_b_picture: bool) -> i64 {
        if is_b_picture {
            self.since_anchor = self.since_anchor.saturating_add(1);
            return ((self.anchors - 1) << 16) + i64::from(self.since_anchor);
        }
        (self.anchors, self.since_anchor) = (self.anchors + 1, 0);
        self.anchors << 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn low_bits_wrap_both_ways() {
        assert_eq!([nearest(14, 2, 4), nearest(18, 15, 4)], [18, 15]);
        assert_eq!([nearest(0, 8, 4), nearest(0, 9, 4)], [8, -7]);
    }

    #[test]
    fn a_cycle_puts_b_pictures_between_their_references_as_frame_numbers_wrap() {
        let scheme = Scheme::Cycle {
            has_corrections: true,
            non_reference_offset: -4,
            steps: vec![6],
        };
        let mut counter = H264Counter::default();
        let mut count = |coded, number: u32, is_reference| {
            counter.count(&scheme, coded, (number % 16, 4), is_reference)
        };
        assert_eq!(count(0, 0, true), 0);
        for group in 1..40 {
            let counts = [(0, 0, true), (0, 1, false), (2, 1, false)]
                .map(|(coded, later, is_reference)| count(coded, group + later, is_reference));
            assert_eq!(counts, [0, -4, -2].map(|n| 6 * i64::from(group) + n));
        }
    }
}
