//! Leaves out the pictures that no wanted one depends on, ahead of any decoder.
//!
//! An unwanted picture that nothing refers to goes at once. Any other is held back until a wanted
//! picture follows it, and goes if the next group of pictures starts first.

use gst::ClockTime;

use crate::units::{Part, Role, Unit};

/// Bounds on what is held back, for a stream whose groups never end. Beyond them it is decoded.
const MAX_HELD_UNITS: usize = 1024;
const MAX_HELD_BYTES: usize = 64 << 20;

/// Tells which buffers of a stream hold a picture that downstream wants.
#[derive(Default)]
pub struct Demand {
    /// Decoders work out missing timestamps from those around them, which must then all come.
    has_untimed_frames: bool,
    wants_first_field: bool,
}

impl Demand {
    /// A picture is wanted unless it is marked, or ends before the `segment` starts.
    pub fn wants(&mut self, buffer: &gst::BufferRef, unit: &Unit, segment: &gst::Segment) -> bool {
        if unit.part == Part::SecondField {
            return self.wants_first_field;
        }
        self.has_untimed_frames |= unit.shows_frame() && buffer.pts().is_none();
        let is_early = !self.has_untimed_frames && ends_before(buffer, unit, segment);
        self.wants_first_field = !is_early && !gst_hw_meta::unwanted::is_marked(buffer);
        self.wants_first_field
    }
}

fn ends_before(buffer: &gst::BufferRef, unit: &Unit, segment: &gst::Segment) -> bool {
    // In reverse, it is by these frames that a decoder finds the end of the segment.
    let forward = (segment.downcast_ref::<ClockTime>()).filter(|segment| segment.rate() > 0.0);
    let (Some(start), Some(pts)) = (forward.and_then(|segment| segment.start()), buffer.pts())
    else {
        return false;
    };
    let duration = buffer.duration().unwrap_or(ClockTime::SECOND);
    let buffers_in_frame = if unit.part == Part::FirstField { 2 } else { 1 };
    pts < start && pts.saturating_add(duration.saturating_mul(buffers_in_frame)) <= start
}

/// What stands for a unit that must be decoded.
#[derive(Debug, PartialEq, Eq)]
pub struct Needed<T> {
    pub item: T,
    /// It is a start, and pictures before it are missing. The decoder should begin afresh.
    pub follows_gap: bool,
}

struct Held<T> {
    needed: Needed<T>,
    role: Role,
    bytes: usize,
    is_wanted: bool,
}

/// Takes a stream's units in decoding order, and gives those that are needed in the same order.
pub struct Pruner<T> {
    may_hold: bool,
    held: Vec<Held<T>>,
    held_bytes: usize,
    /// Where in `held` an open group starts, while its leading pictures may still come. If one of
    /// them is wanted, it needs all that is held before.
    open_start: Option<usize>,
    is_first_field_disposable: bool,
}

impl<T> Pruner<T> {
    /// A `live` stream has nothing held back, as its wanted pictures would then come late.
    pub fn new(live: bool) -> Self {
        Self {
            may_hold: !live,
            held: Vec::new(),
            held_bytes: 0,
            open_start: None,
            is_first_field_disposable: false,
        }
    }

    /// Takes the next `unit`, for which `item` stands. `follows_gap` says that it is a start, and
    /// that the stream has jumped to it.
    pub fn push(
        &mut self,
        item: T,
        unit: &Unit,
        is_wanted: bool,
        follows_gap: bool,
    ) -> Vec<Needed<T>> {
        let mut needed = Vec::new();
        if !matches!(
            unit.role,
            Role::Leading | Role::DecodableLeading | Role::Empty
        ) {
            needed = self.end_leading_pictures();
        }
        let mut follows_gap = follows_gap;
        if follows_gap || unit.role == Role::ClosedGop {
            follows_gap |= !self.held.is_empty();
            self.clear();
        } else if unit.role == Role::OpenGop && !self.held.is_empty() {
            self.open_start = Some(self.held.len());
        }

        if unit.part != Part::SecondField {
            self.is_first_field_disposable = unit.disposable;
        }
        if self.is_first_field_disposable && !is_wanted && !unit.role.is_start() {
            return needed;
        }
        self.held_bytes += unit.data.len();
        self.held.push(Held {
            needed: Needed { item, follows_gap },
            role: unit.role,
            bytes: unit.data.len(),
            is_wanted,
        });

        let needs_all = is_wanted && (self.open_start.is_none() || unit.role == Role::Leading);
        let is_full = self.held.len() > MAX_HELD_UNITS || self.held_bytes > MAX_HELD_BYTES;
        if needs_all || is_full || !self.may_hold {
            needed.extend(self.release_all());
        }
        needed
    }

    /// Gives the wanted pictures that still wait, for the end of the stream or of a piece of it.
    pub fn finish(&mut self) -> Vec<Needed<T>> {
        let needed = self.end_leading_pictures();
        self.clear();
        needed
    }

    /// Gives all that waits if a wanted picture is among it, for a pause after which more may come.
    pub fn settle(&mut self) -> Vec<Needed<T>> {
        if !self.held.iter().any(|held| held.is_wanted) {
            return Vec::new();
        }
        self.release_all()
    }

    /// Gives all that waits, wanted or not.
    pub fn release_all(&mut self) -> Vec<Needed<T>> {
        self.open_start = None;
        self.release(self.held.len())
    }

    /// Drops all that is held back.
    pub fn clear(&mut self) {
        self.held.clear();
        (self.held_bytes, self.open_start) = (0, None);
    }

    /// No leading picture was wanted, so they all go, and with them the group before.
    fn end_leading_pictures(&mut self) -> Vec<Needed<T>> {
        let Some(start) = self.open_start.take() else {
            return Vec::new();
        };
        self.held.drain(..start);
        self.held.retain(|held| held.role != Role::Leading);
        self.held_bytes = self.held.iter().map(|held| held.bytes).sum();
        self.held[0].needed.follows_gap = true;
        let last_wanted = self.held.iter().rposition(|held| held.is_wanted);
        self.release(last_wanted.map_or(0, |last| last + 1))
    }

    fn release(&mut self, count: usize) -> Vec<Needed<T>> {
        let released = self.held.drain(..count);
        let released = released.inspect(|held| self.held_bytes -= held.bytes);
        released.map(|held| held.needed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a stream, `I` starts a closed group and `O` an open one. `P` is a trailing picture, `L` a
    /// leading one and `D` a decodable leading one; in lower case they are disposable. `!` marks the
    /// wanted ones. The result has the needed ones, with `|` before a gap.
    fn prune(stream: &str, live: bool) -> String {
        let (mut pruner, mut needed) = (Pruner::new(live), Vec::new());
        for word in stream.split(' ') {
            let letter = word.chars().next().unwrap();
            let unit = Unit {
                role: match letter.to_ascii_uppercase() {
                    'I' => Role::ClosedGop,
                    'O' => Role::OpenGop,
                    'L' => Role::Leading,
                    'D' => Role::DecodableLeading,
                    _ => Role::Trailing,
                },
                disposable: letter.is_lowercase(),
                ..Unit::default()
            };
            needed.extend(pruner.push(word, &unit, word.ends_with('!'), false));
        }
        needed.extend(pruner.finish());
        let show = |needed: &Needed<&str>| {
            ["", "|"][usize::from(needed.follows_gap)].to_owned() + needed.item
        };
        needed.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_what_a_wanted_picture_may_refer_to_is_needed() {
        for (stream, needed) in [
            ("I! P! p! I! P!", "I! P! p! I! P!"),
            ("I P1 p P2 p! P3 p", "I P1 P2 p!"),
            ("I1! P I2 P I3 P!", "I1! |I3 P!"),
            ("I1 P! p I2!", "I1 P! I2!"),
            ("I P O L l! P", "I P O L l!"),
            ("I! P O! L l P", "I! |O!"),
            ("I! P O D! L P1 P2!", "I! |O D! P1 P2!"),
            ("I P1 O1 L1 P2 O2 L2!", "|O1 P2 O2 L2!"),
            ("I P O1 O2!", "|O2!"),
            ("I P! O L P!", "I P! O L P!"),
            ("I P o P!", "|o P!"),
        ] {
            assert_eq!(prune(stream, false), needed, "{stream}");
        }
    }

    #[test]
    fn a_live_stream_loses_only_its_disposable_pictures() {
        assert_eq!(prune("I P p O L l P! P", true), "I P O L P! P");
    }

    #[test]
    fn a_group_that_never_ends_is_not_held_for_ever() {
        let (mut pruner, unit) = (Pruner::new(false), Unit::default());
        let released = (0..5000).map(|n| pruner.push(n, &unit, false, false).len());
        assert!(released.sum::<usize>() >= 5000 - MAX_HELD_UNITS);
    }
}
