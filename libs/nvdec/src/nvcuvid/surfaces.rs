//! Follows pictures from the parser's decode callback to its display callback.
//!
//! The parser's own timestamps go astray with B-frames and hidden frames, so a picture is known
//! by the surface that it was decoded into. This also makes up for two of the parser's habits: it
//! holds back as many frames as a stream might reorder, and it ignores VP9's repeated frames.

use std::collections::VecDeque;

use gst_video::VideoBufferFlags;

use crate::session::{FrameId, Outcome, References};
use gst_hw_bitstream::units::{Codec, Malformed, Order, Role, SlotUse, Unit};

pub type Surface = i32;

/// H.264 counts fields, so the next frame's order count is two more than the last one's.
const FRAME_STEP: i32 = 2;
const UNREADABLE: Malformed = Malformed("the decoder cannot read the picture");

/// What the decode callback says of a picture.
#[derive(Clone, Copy, Debug)]
pub struct Coded {
    pub surface: Surface,
    pub is_field: bool,
    pub is_second_field: bool,
    /// H.264's picture order count.
    pub order_count: Option<i32>,
    /// How to show it, should the parser not be asked.
    pub fields: VideoBufferFlags,
}

/// A picture that is to be shown.
#[derive(Clone, Copy, Debug)]
pub struct Showing {
    pub surface: Surface,
    pub frame: Option<FrameId>,
    pub fields: VideoBufferFlags,
    pub paired: bool,
    pub is_start: bool,
    pub disposable: bool,
}

struct Waiting {
    showing: Showing,
    complete: bool,
    order_count: Option<i32>,
}

/// The unit that the parser is reading.
#[derive(Default)]
struct Current {
    frame: Option<FrameId>,
    role: Role,
    order: Order,
    disposable: bool,
    slots: SlotUse,
    pictures: usize,
    /// For a codec that never reorders, what was last displayed.
    displayed: Option<Surface>,
}

impl Current {
    /// Spends the unit's frame on `surface`.
    fn showing(&mut self, surface: Surface, fields: VideoBufferFlags) -> Showing {
        Showing {
            surface,
            frame: self.frame.take(),
            fields,
            paired: false,
            is_start: self.role.is_start(),
            disposable: self.disposable,
        }
    }
}

pub struct Surfaces {
    codec: Codec,
    /// Show pictures as soon as they are known to be next, without waiting for the parser.
    eager: bool,
    current: Current,
    /// Decoded but not yet displayed.
    waiting: Vec<Waiting>,
    /// Displayed, but not yet copied out.
    pub ready: VecDeque<Showing>,
    /// What has become of the buffers that are done with.
    pub outcomes: Vec<Outcome>,
    /// The longest that `waiting` has been between units.
    pub delay: usize,
    started: bool,
    /// After starting at an open group, pictures below this order count lack their references.
    floor: Option<i32>,
    last_shown: Option<i32>,
    slots: [Option<Surface>; 8],
}

impl Surfaces {
    pub fn new(codec: Codec, eager: bool) -> Self {
        Self {
            codec,
            eager,
            current: Current::default(),
            waiting: Vec::new(),
            ready: VecDeque::new(),
            outcomes: Vec::new(),
            delay: 0,
            started: false,
            floor: None,
            last_shown: None,
            slots: [None; 8],
        }
    }

    pub fn begin(&mut self, unit: &Unit, frame: Option<FrameId>) {
        self.current = Current {
            frame,
            role: unit.role,
            order: unit.order,
            disposable: unit.disposable,
            slots: unit.slots.clone(),
            ..Current::default()
        };
    }

    /// Whether the picture to come needs none of those before it.
    pub fn is_at_start(&self) -> bool {
        self.current.role.is_start() && self.current.pictures == 0
    }

    /// Whether a picture must be copied out before `surface` is decoded into again.
    pub fn is_unread(&self, surface: Surface) -> bool {
        self.ready.iter().any(|shown| shown.surface == surface)
    }

    pub fn decoded(&mut self, coded: Coded) {
        let stores = self.current.slots.stores.get(self.current.pictures);
        for (index, slot) in self.slots.iter_mut().enumerate() {
            if stores.is_some_and(|mask| mask >> index & 1 == 1) {
                *slot = Some(coded.surface);
            }
        }
        self.current.pictures += 1;
        if !self.codec.reorders() {
            return;
        }
        if let Some(index) = self.position(coded.surface) {
            if coded.is_second_field {
                self.waiting[index].complete = true;
                self.waiting[index].showing.paired = self.current.pictures == 1;
            } else {
                let never_shown = self.waiting.remove(index).showing.frame;
                self.outcomes.extend(never_shown.map(Outcome::Lost));
            }
        }
        if coded.is_second_field || self.lacks_references(coded.order_count) {
            return;
        }
        if self.eager
            && (self.current.order, self.current.role) == (Order::Unstated, Role::ClosedGop)
        {
            self.show_in_order(|_, _| true);
            self.last_shown = None;
        }
        self.waiting.push(Waiting {
            showing: self.current.showing(coded.surface, coded.fields),
            complete: !coded.is_field,
            order_count: coded.order_count,
        });
    }

    pub fn displayed(&mut self, surface: Surface, fields: VideoBufferFlags) {
        if !self.codec.reorders() {
            self.current.displayed = Some(surface);
        } else if let Some(index) = self.position(surface) {
            self.waiting[index].showing.fields = fields;
            self.show(index);
        }
    }

    /// Ends the unit. `rejected` says that the driver refused it.
    pub fn end(&mut self, rejected: bool) -> References {
        let repeated = self.current.slots.shows;
        let repeated = repeated.and_then(|slot| self.slots[usize::from(slot)]);
        let shown = repeated.or(self.current.displayed);
        if let Some(surface) = shown.filter(|_| !rejected) {
            let showing = self.current.showing(surface, VideoBufferFlags::empty());
            self.ready.push_back(showing);
        }
        if self.eager {
            self.show_early();
        }
        self.delay = self.delay.max(self.waiting.len());

        // MPEG-4 has pictures that say "no change", and the parser drops them.
        let expected = self.current.role != Role::Empty && self.codec != Codec::Mpeg4;
        let missing = expected && self.current.pictures == 0 && shown.is_none();
        if let Some(frame) = self.current.frame.take() {
            self.outcomes.push(match rejected || missing {
                true => Outcome::Damaged(frame, UNREADABLE),
                false if self.current.pictures == 0 && !expected => Outcome::Empty(frame),
                false => Outcome::Lost(frame),
            });
        }
        match rejected || (missing && !self.current.disposable) {
            true => References::Broken,
            false => References::Intact,
        }
    }

    /// Gives up on the pictures not yet displayed, as their surfaces are going.
    pub fn drop_waiting(&mut self) {
        let frames = self.waiting.drain(..).filter_map(|w| w.showing.frame);
        self.outcomes.extend(frames.map(Outcome::Lost));
        self.slots = [None; 8];
    }

    fn position(&self, surface: Surface) -> Option<usize> {
        let same = |waiting: &Waiting| waiting.showing.surface == surface;
        self.waiting.iter().position(same)
    }

    fn show(&mut self, index: usize) {
        let waiting = self.waiting.remove(index);
        self.last_shown = waiting.order_count;
        self.ready.push_back(waiting.showing);
    }

    fn lacks_references(&mut self, order_count: Option<i32>) -> bool {
        if !std::mem::replace(&mut self.started, true) {
            self.floor = order_count.filter(|_| self.current.role != Role::ClosedGop);
            return false;
        }
        let leading = !self.current.role.is_start() && order_count < self.floor;
        self.floor = self.floor.filter(|_| leading);
        leading
    }

    fn show_early(&mut self) {
        match self.current.order {
            Order::Stated => {}
            Order::Coded => {
                while self.waiting.first().is_some_and(|first| first.complete) {
                    self.show(0);
                }
            }
            // The counts were reset, or do not step by two. From now on the parser decides.
            Order::Unstated if self.waiting.iter().any(|w| w.order_count < self.last_shown) => {
                self.eager = false;
            }
            Order::Unstated => {
                self.show_in_order(|last, next| next.saturating_sub(last) <= FRAME_STEP);
            }
        }
    }

    /// Shows the picture with the lowest order count, for as long as it `follows` the last one.
    fn show_in_order(&mut self, follows: impl Fn(i32, i32) -> bool) {
        while let Some((index, next)) =
            (self.waiting.iter().enumerate()).min_by_key(|(_, waiting)| waiting.order_count)
            && next.complete
            && (self.last_shown.zip(next.order_count)).is_none_or(|(a, b)| follows(a, b))
        {
            self.show(index);
        }
    }
}

#[cfg(test)]
mod tests;
