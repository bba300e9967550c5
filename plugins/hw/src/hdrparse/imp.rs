use std::sync::LazyLock;

use gst::prelude::*;
use gst::subclass::prelude::*;
use parking_lot::Mutex;

use crate::outlet::Flow;
use crate::passing::{self, Pads, Passing};
use gst_hw_bitstream::color::Color;
use gst_hw_bitstream::hdr::Damage;
use gst_hw_bitstream::{Inspector, units};
use gst_hw_meta::hdr::HdrMeta;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hdrparse",
        gst::DebugColorFlags::empty(),
        Some("Colour and HDR metadata parser"),
    )
});

struct State {
    inspector: Inspector,
    input_caps: gst::Caps,
    /// What the source pad's caps say.
    announced: Color,
    has_warned: bool,
}

impl State {
    /// The input's caps with the colour of the latest picture.
    fn announce(&mut self) -> gst::Caps {
        self.announced = self.inspector.color();
        let mut caps = self.input_caps.clone();
        (caps.make_mut().iter_mut()).for_each(|fields| self.announced.write_to(fields));
        caps
    }
}

pub struct HdrParse {
    pads: Pads,
    /// `None` while the video is of a kind that passes through unread.
    state: Mutex<Option<State>>,
}

impl HdrParse {
    fn is_autoplugged(&self) -> bool {
        self.obj().is::<super::HdrAutoParse>()
    }

    /// A `parsebin` that is no part of a decoding bin may feed a muxer, which refuses new caps.
    fn may_feed_a_muxer(&self) -> bool {
        let parent = |element: &gst::Element| element.parent().and_downcast::<gst::Element>();
        let is_decoding = |bin: gst::Element| {
            let class = bin
                .metadata(gst::ELEMENT_METADATA_KLASS)
                .unwrap_or_default();
            class.contains("Bin/Decoder") || class.contains("Bin/Source")
        };
        let mut bins = std::iter::successors(parent(self.obj().upcast_ref()), parent);
        self.is_autoplugged() && !bins.any(is_decoding)
    }

    fn set_caps(&self, caps: gst::Caps) -> gst::Caps {
        let mut state = self.state.lock();
        let previous = state.take().map(|state| state.inspector);
        let is_readable = caps.structure(0).is_some_and(units::are_whole_pictures);
        let Some(inspector) = Inspector::new(&caps, previous).filter(|_| is_readable) else {
            return caps;
        };
        let state = state.insert(State {
            announced: inspector.color(),
            inspector,
            input_caps: caps,
            has_warned: false,
        });
        state.announce()
    }

    fn push_caps(&self, caps: &gst::Caps) -> bool {
        if self.pads.src.current_caps().as_ref() == Some(caps) {
            return true;
        }
        gst::debug!(CAT, imp = self, "the stream is {caps}");
        self.pads.src.push_event(gst::event::Caps::new(caps))
    }

    fn report(&self, damage: &Damage, is_first: bool) {
        // Autoplugged, we do not know whether anyone uses the metadata.
        if is_first && !self.is_autoplugged() {
            gst::element_imp_warning!(self, gst::StreamError::Decode, ("{damage}"));
        } else {
            gst::warning!(CAT, imp = self, "{damage}");
        }
    }
}

impl Passing for HdrParse {
    fn chain(&self, mut buffer: gst::Buffer) -> Flow {
        let mut guard = self.state.lock();
        let Some(state) = guard.as_mut() else {
            drop(guard);
            return self.pads.src.push(buffer);
        };
        let found = state.inspector.inspect(&buffer);
        let color = state.inspector.color();
        // Decoders start afresh at new caps.
        let is_start = found.unit.is_ok_and(|unit| unit.role.is_start());
        let new_caps = (is_start && color != state.announced).then(|| state.announce());
        let has_warned = state.has_warned;
        state.has_warned |= found.hdr_damage.is_some();
        drop(guard);

        if let Some(caps) = new_caps.filter(|_| !self.may_feed_a_muxer()) {
            // A refusal comes back as the flow of the buffer.
            self.push_caps(&caps);
        }
        if let Some(damage) = &found.hdr_damage {
            self.report(damage, !has_warned);
        }
        // An `hdrparse` upstream may have seen pictures that were dropped since.
        let keeps_meta = self.is_autoplugged() && HdrMeta::from_buffer(&buffer).is_some();
        if let Some(meta) = found.hdr.filter(|_| !keeps_meta) {
            gst::log!(CAT, imp = self, "{:?}: {:?}", buffer.pts(), meta.levels);
            meta.attach(buffer.make_mut());
        }
        color.unnamed.attach(&mut buffer);
        self.pads.src.push(buffer)
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        if let gst::EventView::Caps(caps) = event.view() {
            return self.push_caps(&self.set_caps(caps.caps_owned()));
        }
        if let Some(State { inspector, .. }) = &mut *self.state.lock() {
            match event.type_() {
                gst::EventType::FlushStop => inspector.flush(),
                gst::EventType::StreamStart => inspector.restart(),
                _ => {}
            }
        }
        gst::Pad::event_default(&self.pads.sink, Some(&*self.obj()), event)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for HdrParse {
    const NAME: &'static str = "GstHdrParse";
    type Type = super::HdrParse;
    type ParentType = gst::Element;

    fn with_class(class: &Self::Class) -> Self {
        Self {
            pads: Pads::new::<Self>(class),
            state: Mutex::default(),
        }
    }
}

impl ObjectImpl for HdrParse {
    fn constructed(&self) {
        self.parent_constructed();
        self.pads.add_to(&*self.obj());
    }
}

impl GstObjectImpl for HdrParse {}

impl ElementImpl for HdrParse {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "Colour and HDR metadata parser",
                "Filter/Metadata/Video",
                "Corrects the caps' colours from the bitstream, and reads HDR10+ and Dolby Vision \
                 into a meta for cltonemap. Put it between the parser and the decoder; other video passes through",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> =
            LazyLock::new(|| passing::pad_templates(passing::VIDEO_CAPS));
        &*TEMPLATES
    }

    fn change_state(
        &self,
        transition: gst::StateChange,
    ) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        let success = self.parent_change_state(transition)?;
        if transition == gst::StateChange::PausedToReady {
            *self.state.lock() = None;
        }
        Ok(success)
    }
}
