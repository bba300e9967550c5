use std::sync::LazyLock;

use gst::prelude::*;
use gst::subclass::prelude::*;
use parking_lot::Mutex;

use gst_hw_bitstream::hdr::{Extracted, Extractor};

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hdrparse",
        gst::DebugColorFlags::empty(),
        Some("HDR metadata parser"),
    )
});

/// The pads name video rather than anything, so that `parsebin ! hdrparse` never picks the audio.
const CAPS: &str = "video/x-h265, alignment=au; video/x-av1; video/x-raw(ANY); video/x-h264; \
    video/x-h266; video/x-h263; video/x-h261; video/x-vp9; video/x-vp8; video/x-vp6; \
    video/x-vp6-flash; video/x-vp6-alpha; video/x-flash-video; video/mpeg; video/x-divx; \
    video/x-xvid; video/x-msmpeg; video/x-wmv; video/x-theora; video/x-prores; video/x-dnxhd; \
    video/x-cineform; video/x-dv; video/x-ffv; video/x-huffyuv; video/x-dirac; video/x-svq; \
    video/x-cinepak; video/x-indeo; video/x-pn-realvideo; video/x-rle; video/x-bayer; \
    image/jpeg; image/png; image/gif; image/webp; image/x-jpc; image/x-j2c; image/jp2";

struct State {
    extractor: Extractor,
    warned: bool,
}

pub struct HdrParse {
    sinkpad: gst::Pad,
    srcpad: gst::Pad,
    /// `None` while the video is of a kind that passes through unread.
    state: Mutex<Option<State>>,
}

impl HdrParse {
    fn chain(&self, mut buffer: gst::Buffer) -> Result<gst::FlowSuccess, gst::FlowError> {
        let (Extracted { meta, damage }, first_damage) = self.extract(&buffer).unwrap_or_default();
        match damage {
            Some(damage) if first_damage => {
                gst::element_imp_warning!(self, gst::StreamError::Decode, ("{damage}"));
            }
            Some(damage) => gst::warning!(CAT, imp = self, "{damage}"),
            None => {}
        }
        if let Some(meta) = meta {
            gst::log!(CAT, imp = self, "{:?}: {:?}", buffer.pts(), meta.levels);
            meta.attach(buffer.make_mut());
        }
        self.srcpad.push(buffer)
    }

    /// The buffer's metadata, and whether the stream had no damage before it.
    fn extract(&self, buffer: &gst::Buffer) -> Option<(Extracted, bool)> {
        let mut state = self.state.lock();
        let state = state.as_mut()?;
        let data = buffer.map_readable().ok()?;
        let extracted = state.extractor.extract(&data, buffer.pts());
        let first_damage = !state.warned;
        state.warned |= extracted.damage.is_some();
        Some((extracted, first_damage))
    }

    fn sink_event(&self, pad: &gst::Pad, event: gst::Event) -> bool {
        match event.view() {
            gst::EventView::Caps(event) => {
                let mut state = self.state.lock();
                let previous = state.take().map(|state| state.extractor);
                *state = Extractor::for_caps(event.caps()).map(|extractor| State {
                    extractor: extractor.continuing(previous),
                    warned: false,
                });
            }
            gst::EventView::FlushStop(_) => {
                if let Some(state) = self.state.lock().as_mut() {
                    state.extractor.flush();
                }
            }
            gst::EventView::StreamStart(_) => {
                if let Some(state) = self.state.lock().as_mut() {
                    state.extractor.restart();
                }
            }
            _ => {}
        }
        gst::Pad::event_default(pad, Some(&*self.obj()), event)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for HdrParse {
    const NAME: &'static str = "GstHdrParse";
    type Type = super::HdrParse;
    type ParentType = gst::Element;

    fn with_class(class: &Self::Class) -> Self {
        let pad = |name| {
            let template = class.pad_template(name).expect("the class has both pads");
            gst::Pad::builder_from_template(&template)
                .flags(gst::PadFlags::PROXY_CAPS | gst::PadFlags::PROXY_ALLOCATION)
        };
        let sinkpad = pad("sink")
            .chain_function(|_, parent, buffer| {
                Self::catch_panic_pad_function(
                    parent,
                    || Err(gst::FlowError::Error),
                    |imp| imp.chain(buffer),
                )
            })
            .event_function(|pad, parent, event| {
                Self::catch_panic_pad_function(parent, || false, |imp| imp.sink_event(pad, event))
            });
        Self {
            sinkpad: sinkpad.build(),
            srcpad: pad("src").build(),
            state: Mutex::default(),
        }
    }
}

impl ObjectImpl for HdrParse {
    fn constructed(&self) {
        self.parent_constructed();
        for pad in [&self.sinkpad, &self.srcpad] {
            self.obj().add_pad(pad).expect("the pads' names differ");
        }
    }
}

impl GstObjectImpl for HdrParse {}

impl ElementImpl for HdrParse {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "HDR metadata parser",
                "Filter/Metadata/Video",
                "Reads HDR10+ and Dolby Vision from HEVC and AV1 into a meta for cltonemap. \
                 Put it between the parser and the decoder; other video passes through",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
            let caps = CAPS.parse().expect("the caps are well formed");
            [
                ("sink", gst::PadDirection::Sink),
                ("src", gst::PadDirection::Src),
            ]
            .map(|(name, direction)| {
                gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps)
                    .expect("the template is well formed")
            })
        });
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
