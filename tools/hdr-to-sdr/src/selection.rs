//! Which stretches of a track are wanted, and where they go. An MP4's edit list and the user's cut
//! are applied together, in the same way for every kind of track.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use gst_hw_container::{Edit, FOREVER, SECOND, Time};

/// A cut that starts between two frames moves to the second, if that is no further than this.
pub const SNAP: Time = SECOND / 10;
/// Containers round times to milliseconds.
const ROUNDING: Time = SECOND / 2000;

/// The user's `--start` and `--duration`.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    pub start: Time,
    pub length: Option<Time>,
}

impl Cut {
    pub fn is_whole(&self) -> bool {
        self.start == 0 && self.length.is_none()
    }

    /// On the timeline of a file that starts at `origin`.
    pub fn window(&self, origin: Time) -> Range<Time> {
        let start = origin + self.start;
        let end = self.length.map_or(FOREVER, |length| start + length);
        (if self.start == 0 { 0 } else { start })..end
    }
}

pub struct Selection {
    /// In order, both in the track and in the output.
    parts: Vec<Edit>,
    is_passed: AtomicBool,
}

impl Selection {
    /// Without `edits`, the track plays as it is.
    pub fn new(edits: &[Edit], window: Range<Time>) -> Result<Self> {
        let whole = [Edit {
            source: 0..FOREVER,
            at: 0,
            speed: 1.0,
        }];
        let mut parts: Vec<Edit> = Vec::new();
        for (number, edit) in (1..).zip(if edits.is_empty() { &whole } else { edits }) {
            ensure!(
                edit.speed > 0.0,
                "part {number} of its edit list stands still or runs backwards"
            );
            let source = |time: Time| edit.source.start + scale(time - edit.at, edit.speed);
            let mut source = overlap(&edit.source, &(source(window.start)..source(window.end)));
            if let Some(before) = parts.last().filter(|_| !source.is_empty()) {
                ensure!(
                    source.start + 4 * ROUNDING >= before.source.end,
                    "part {number} of its edit list goes back in time"
                );
                source.start = source.start.max(before.source.end);
            }
            if !source.is_empty() {
                let (at, speed) = (place(edit, source.start), edit.speed);
                parts.push(Edit { source, at, speed });
            }
        }
        let is_passed = AtomicBool::new(false);
        Ok(Self { parts, is_passed })
    }

    /// From the first wanted time in the track to the last.
    pub fn source(&self) -> Range<Time> {
        match (self.parts.first(), self.parts.last()) {
            (Some(first), Some(last)) => first.source.start..last.source.end,
            _ => 0..0,
        }
    }

    pub fn parts(&self) -> &[Edit] {
        &self.parts
    }

    /// Each wanted piece of `span`, and when it is played.
    pub fn pieces(&self, span: Range<Time>) -> impl Iterator<Item = (Range<Time>, Range<Time>)> {
        let first = (self.parts).partition_point(|part| part.source.end <= span.start);
        self.parts[first..].iter().map_while(move |part| {
            let piece = overlap(&part.source, &span);
            let played = place(part, piece.start)..place(part, piece.end);
            (!piece.is_empty()).then_some((piece, played))
        })
    }

    /// When a frame is shown. It is wanted if it starts in a part, or stays on for long into one.
    pub fn frame(&self, span: Range<Time>) -> Option<Range<Time>> {
        let start = span.start + ROUNDING;
        let starts_inside = self.pieces(start..start + 1).next().is_some();
        let (_, played) = match starts_inside {
            true => self
                .pieces(span.start..span.end.max(start + 1))
                .find(|(piece, _)| piece.end > start),
            false => self
                .pieces(span)
                .find(|(piece, _)| piece.end - piece.start > SNAP),
        }?;
        Some(played)
    }

    /// Notes that nothing wanted is still to come.
    pub fn pass(&self) {
        self.is_passed.store(true, Relaxed);
    }

    pub fn is_passed(&self) -> bool {
        self.is_passed.load(Relaxed)
    }
}

fn scale(time: Time, factor: f64) -> Time {
    match factor {
        1.0 => time,
        _ => ((time as f64 * factor) as Time).clamp(-FOREVER, FOREVER),
    }
}

fn place(edit: &Edit, time: Time) -> Time {
    edit.at + scale(time - edit.source.start, 1.0 / edit.speed)
}

pub fn overlap(a: &Range<Time>, b: &Range<Time>) -> Range<Time> {
    a.start.max(b.start)..a.end.min(b.end)
}
