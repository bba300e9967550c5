use std::sync::LazyLock;

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_hw_bitstream::prune::{Demand, Needed, Pruner};
use gst_hw_bitstream::units::{self, Codec, Reader, Role, Unit};
use gst_hw_meta::unwanted;
use parking_lot::Mutex;

use crate::outlet::Flow;
use crate::passing::{self, Pads, Passing, VIDEO_CAPS};

/// Marks the still-frame events that are ours.
const DRAIN_FIELD: &str = "dropunwanted";

/// A buffer for the decoder, and whether a fresh one can start at it with no help.
type Picture = (gst::Buffer, bool);

/// What is known of a compressed stream.
struct Stream {
    codec: Codec,
    reader: Reader,
    demand: Demand,
    pruner: Pruner<Picture>,
}

impl Stream {
    fn push(&mut self, mut buffer: gst::Buffer, segment: &gst::Segment) -> Vec<Needed<Picture>> {
        let unit = (self.reader).read(buffer.map_readable().as_deref().unwrap_or_default());
        let unit = unit.unwrap_or_else(|_| Unit::unreadable());
        let is_wanted = self.demand.wants(&buffer, &unit, segment);
        if !is_wanted {
            unwanted::mark(buffer.make_mut());
        }
        // The decoder learns new headers only from the buffer that has them.
        let is_needed = is_wanted || unit.headers_before != unit.headers_after;
        let has_jumped = unit.follows_jump(&buffer);
        let picture = (buffer, unit.role == Role::ClosedGop);
        self.pruner.push(picture, &unit, is_needed, has_jumped)
    }
}

#[derive(Default)]
struct State {
    /// `None` while the video is raw, or of a kind that passes through unread.
    stream: Option<Stream>,
    is_raw: bool,
    segment: gst::Segment,
    /// The PTS of the decoder's last buffer since a flush, or zero if that had none.
    last_pts: Option<gst::ClockTime>,
}

pub struct DropUnwanted {
    pads: Pads,
    state: Mutex<State>,
}

impl DropUnwanted {
    fn push(&self, needed: Vec<Needed<Picture>>) -> Flow {
        for Needed { item, follows_gap } in needed {
            let (buffer, is_closed_start) = item;
            let pts = buffer.pts().unwrap_or_default();
            let last_pts = self.state.lock().last_pts.replace(pts);
            // A decoder that still holds later frames would move this one's time up to theirs.
            if follows_gap && last_pts.is_some_and(|last| !is_closed_start || pts <= last) {
                self.pads.src.push_event(drain_event());
            }
            self.pads.src.push(buffer)?;
        }
        Ok(gst::FlowSuccess::Ok)
    }

    /// Pushes the pictures that `release` gives. A refusal comes again with the next buffer.
    fn push_held(&self, release: fn(&mut Pruner<Picture>) -> Vec<Needed<Picture>>) {
        let mut state = self.state.lock();
        let needed = (state.stream.as_mut()).map(|stream| release(&mut stream.pruner));
        drop(state);
        let _ = self.push(needed.unwrap_or_default());
    }

    fn set_caps(&self, caps: &gst::StructureRef) {
        let mut latency = gst::query::Latency::new();
        let live = self.pads.sink.peer_query(&mut latency) && latency.result().0;
        let mut state = self.state.lock();
        state.is_raw = caps.name() == "video/x-raw";
        let codec = Codec::from_caps(caps).filter(|_| units::are_whole_pictures(caps));
        let previous = state
            .stream
            .take()
            .filter(|stream| Some(stream.codec) == codec);
        state.stream = previous.or(codec.map(|codec| Stream {
            codec,
            reader: Reader::new(codec),
            demand: Demand::default(),
            pruner: Pruner::new(live),
        }));
        (state.stream.iter_mut()).for_each(|stream| stream.reader.set_caps(caps));
    }
}

/// Makes a decoder push its last frames and start afresh. Of the events that do so, this one has the
/// least other effect.
fn drain_event() -> gst::Event {
    let mut event = gst_video::StillFrameEvent::builder(true).build();
    event.make_mut().structure_mut().set(DRAIN_FIELD, true);
    event
}

impl Passing for DropUnwanted {
    fn chain(&self, mut buffer: gst::Buffer) -> Flow {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if let Some(stream) = &mut state.stream {
            let needed = stream.push(buffer, &state.segment);
            drop(guard);
            return self.push(needed);
        }
        let is_raw = state.is_raw;
        drop(guard);
        if unwanted::is_marked(&buffer) {
            if is_raw {
                return Ok(gst::FlowSuccess::Ok);
            }
            unwanted::mark(buffer.make_mut());
        }
        self.pads.src.push(buffer)
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        match event.view() {
            gst::EventView::Eos(_)
            | gst::EventView::SegmentDone(_)
            | gst::EventView::StreamStart(_) => {
                self.push_held(Pruner::finish);
            }
            gst::EventView::FlushStop(_) => {
                let mut state = self.state.lock();
                (state.stream.iter_mut()).for_each(|stream| stream.pruner.clear());
                state.last_pts = None;
            }
            gst::EventView::Segment(segment) => {
                self.push_held(Pruner::settle);
                self.state.lock().segment = segment.segment().clone();
            }
            gst::EventView::Caps(caps) => {
                self.push_held(Pruner::release_all);
                caps.caps().iter().for_each(|caps| self.set_caps(caps));
            }
            gst::EventView::Gap(_) => self.push_held(Pruner::settle),
            _ if event.structure().is_some_and(|s| s.has_field(DRAIN_FIELD))
                && self.state.lock().is_raw =>
            {
                return true;
            }
            _ => {}
        }
        gst::Pad::event_default(&self.pads.sink, Some(&*self.obj()), event)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for DropUnwanted {
    const NAME: &'static str = "GstHwDropUnwanted";
    type Type = super::DropUnwanted;
    type ParentType = gst::Element;

    fn with_class(class: &Self::Class) -> Self {
        Self {
            pads: Pads::new::<Self>(class),
            state: Mutex::default(),
        }
    }
}

impl ObjectImpl for DropUnwanted {
    fn constructed(&self) {
        self.parent_constructed();
        self.pads.add_to(&*self.obj());
    }
}

impl GstObjectImpl for DropUnwanted {}

impl ElementImpl for DropUnwanted {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "Unwanted picture dropper",
                "Filter/Video",
                "Ahead of a software decoder, drops the DECODE_ONLY pictures and those before the \
                 segment, unless a wanted one depends on them. After it, drops the rest",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> =
            LazyLock::new(|| passing::pad_templates(VIDEO_CAPS));
        &*TEMPLATES
    }

    fn change_state(
        &self,
        transition: gst::StateChange,
    ) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        let success = self.parent_change_state(transition)?;
        if transition == gst::StateChange::PausedToReady {
            *self.state.lock() = State::default();
        }
        Ok(success)
    }
}
