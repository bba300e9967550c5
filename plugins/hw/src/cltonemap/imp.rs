use std::sync::{Arc, LazyLock};

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::prelude::*;
use gst_hw_device::Api;
use gst_hw_device::error::Result;
use gst_hw_device::transfer::{Engine, MemoryKind, Output};
use gst_hw_meta::hdr::HdrMeta;
use gst_hw_render::{Orientation, Renderer, Target};
use gst_video::{VideoOrientationMethod, VideoOverlayCompositionMeta};
use parking_lot::Mutex;

use super::input::{Hints, Input};
use super::negotiated::Negotiated;
use super::overlays::Projection;
use super::settings::Settings;
use super::{caps, metas, sticky};
use crate::filter::{self, Filter, FilterImpl, Stage, Stamped};
use crate::orientation::{self, OrientationTags};
use crate::picture::is_hdr;
use crate::unnamed_color;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "cltonemap",
        gst::DebugColorFlags::empty(),
        Some("OpenCL tone mapping"),
    )
});

const INPUT_COLORIMETRY: &str = "input-colorimetry";

/// What the stream itself has said.
#[derive(Default)]
struct Observed {
    tags: OrientationTags,
    /// With Dolby Vision's reshaping, its mastering peak.
    reshaped: Option<f32>,
    /// Whether a frame has come, or word that none will.
    has_begun: bool,
}

#[derive(Default)]
pub struct ClToneMap {
    settings: Mutex<Settings>,
    input_colorimetry: Mutex<Option<String>>,
    observed: Mutex<Observed>,
    /// As of the latest buffer or event, so that one negotiation sees one set.
    hints: Mutex<Hints>,
    negotiated: Mutex<Option<Arc<Negotiated>>>,
    renderer: Mutex<Option<Renderer>>,
}

impl ClToneMap {
    fn hints(&self) -> Hints {
        self.hints.lock().clone()
    }

    fn latest_hints(&self) -> Hints {
        let (settings, observed) = (*self.settings.lock(), self.observed.lock());
        Hints {
            colorimetry: self.input_colorimetry.lock().clone(),
            reshaped: observed.reshaped,
            orientation: match settings.direction {
                VideoOrientationMethod::Auto => observed.tags.orientation(),
                direction => Orientation::of(direction),
            },
            target_peak: settings.target_peak,
            add_borders: settings.add_borders,
        }
    }

    fn negotiated(&self) -> Option<Arc<Negotiated>> {
        self.negotiated.lock().clone()
    }

    /// Dolby Vision 5 looks like SDR until its first frame, and encoders keep the first HDR metadata
    /// that they are told. So until then, the events wait on the source pad.
    fn caps_are_a_guess(&self) -> bool {
        let makes_hdr = |n: Arc<Negotiated>| {
            is_hdr(n.output.colorimetry) && !is_hdr(n.input.picture.colorimetry)
        };
        !self.observed.lock().has_begun && self.negotiated().is_some_and(makes_hdr)
    }

    /// Lets go what [`Self::caps_are_a_guess`] has held back.
    fn begin(&self) {
        if self.caps_are_a_guess() {
            self.obj().reconfigure_src();
        }
        self.observed.lock().has_begun = true;
    }

    /// Negotiates again if a property, a tag or a meta has changed what the output should be.
    fn follow_hints(&self) {
        let hints = self.latest_hints();
        let is_new = std::mem::replace(&mut *self.hints.lock(), hints.clone()) != hints;
        let Some(old) = self.negotiated().filter(|_| is_new) else {
            return;
        };
        gst::info!(CAT, imp = self, "now with {hints:?}");
        if old.input.has_overlays {
            self.obj().reconfigure_sink();
        }
        // If negotiation ends in the same caps, the base class does not call `configure`.
        *self.negotiated.lock() = Negotiated::new(old.caps.clone(), hints).ok().map(Arc::new);
        self.obj().set_passthrough(false);
        self.obj().reconfigure_src();
    }
}

impl Stage for ClToneMap {
    fn category(&self) -> gst::DebugCategory {
        *CAT
    }

    fn computes_in(&self) -> Option<Api> {
        Some(Api::OpenCl)
    }

    fn outputs(&self, apis: &[Api]) -> Vec<MemoryKind> {
        filter::outputs_of_kernels(apis)
    }

    fn template(&self, direction: gst::PadDirection) -> gst::Caps {
        caps::template(direction)
    }

    fn convert_caps(&self, direction: gst::PadDirection, caps: gst::Caps) -> gst::Caps {
        match direction {
            gst::PadDirection::Sink => caps::outputs_for(caps, &self.hints()),
            _ => caps::inputs_for(caps, &self.hints()),
        }
    }

    fn fixate(&self, input: &gst::Caps, mut candidates: gst::Caps) -> gst::Caps {
        let input = Input::new(input, self.hints()).ok();
        let best = input.and_then(|input| caps::fixate(&input, &candidates));
        // `configure` says what is wrong with any other.
        best.map(Into::into).unwrap_or_else(|| {
            candidates.fixate();
            candidates
        })
    }

    fn configure(&self, input: &gst::Caps, output: &gst::Caps) -> Result<bool> {
        let negotiated = Negotiated::new([input.clone(), output.clone()], self.hints())?;
        let (from, to, place) = (
            &negotiated.input.picture,
            &negotiated.output,
            negotiated.place(),
        );
        gst::info!(CAT, imp = self, "from {from:?} to {place:?} of {to:?}");
        let keeps_pixels = negotiated.keeps_pixels && !negotiated.input.has_overlays;
        if !keeps_pixels {
            negotiated.check()?;
        }
        *self.negotiated.lock() = Some(Arc::new(negotiated));
        Ok(keeps_pixels)
    }

    fn process(
        &self,
        engine: &mut Engine,
        input: Stamped,
        buffer: &gst::BufferRef,
        downstream: &Output,
    ) -> Result<Vec<Stamped>> {
        let Some(negotiated) = self.negotiated() else {
            return Ok(vec![input]);
        };
        let overlays = Projection::new(&negotiated).overlays(buffer);
        if negotiated.keeps_pixels && overlays.is_empty() {
            return Ok(vec![input]);
        }
        let Stamped { frame, mut header } = input;
        let (meta, settings) = (HdrMeta::from_buffer(buffer), *self.settings.lock());
        let job = negotiated.job(&settings, buffer, meta.as_ref(), &overlays);
        if negotiated.input.picture.is_interlaced(buffer) {
            metas::turn_fields(header.make_mut(), job.orientation);
        }

        let (device, output) = (
            engine.binding().device(Api::OpenCl, frame.holder())?,
            negotiated.output,
        );
        let mut slot = self.renderer.lock();
        let renderer = match slot
            .take()
            .filter(|kept| Arc::ptr_eq(kept.device(), &device))
        {
            Some(kept) => slot.insert(kept),
            None => slot.insert(Renderer::new(device.clone())?),
        };
        let size = [output.width, output.height];
        let result = engine.allocate_for(downstream, &device, output.format, size)?;
        renderer.render(engine, frame, &job, &Target::frame(&result, output.siting)?)?;
        Ok(vec![Stamped {
            frame: result,
            header,
        }])
    }
}

#[glib::object_subclass]
impl ObjectSubclass for ClToneMap {
    const NAME: &'static str = "GstClToneMap";
    type Type = super::ClToneMap;
    type ParentType = Filter;
}

impl ObjectImpl for ClToneMap {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(|| {
            let colorimetry = glib::ParamSpecString::builder(INPUT_COLORIMETRY)
                .nick("Input colorimetry")
                .blurb("Replaces the colorimetry of an untagged or mislabelled stream: bt2100-pq, bt2100-hlg, or any that caps can name")
                .mutable_ready();
            [Settings::properties(), vec![colorimetry.build()]].concat()
        });
        &PROPERTIES
    }

    fn constructed(&self) {
        self.parent_constructed();
        let is_early = |pad: &gst::Pad| {
            let element = pad.parent().and_downcast::<super::ClToneMap>();
            element.is_some_and(|element| element.imp().caps_are_a_guess())
        };
        sticky::hold_back_while(self.obj().src_pad(), is_early);
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        if pspec.name() == INPUT_COLORIMETRY {
            let stated: Option<String> = value.get().expect("GObject checks the type");
            *self.input_colorimetry.lock() = stated.filter(|name| !name.is_empty());
        } else {
            self.settings.lock().set(pspec.name(), value);
        }
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        match pspec.name() {
            INPUT_COLORIMETRY => self.input_colorimetry.lock().to_value(),
            name => self.settings.lock().get(name),
        }
    }
}

impl GstObjectImpl for ClToneMap {}

impl ElementImpl for ClToneMap {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "OpenCL tone mapper",
                "Filter/Converter/Video/Scaler/Hardware",
                "Turns PQ, HLG and Dolby Vision into SDR, or into the format, colorimetry and size \
                 that the output caps ask for. It also turns the picture upright and blends \
                 overlays. SDR that needs no change passes through",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> =
            LazyLock::new(filter::pad_templates::<ClToneMap>);
        &TEMPLATES
    }
}

impl BaseTransformImpl for ClToneMap {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

    fn start(&self) -> Result<(), gst::ErrorMessage> {
        self.follow_hints();
        self.parent_start()
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        let stopped = self.parent_stop();
        *self.renderer.lock() = None;
        *self.negotiated.lock() = None;
        *self.observed.lock() = Observed::default();
        stopped
    }

    fn sink_event(&self, mut event: gst::Event) -> bool {
        use gst::EventType::{Eos, FlushStop, Gap, Segment, SegmentDone, StreamStart};
        if matches!(event.type_(), Eos | Gap | SegmentDone) {
            self.begin();
        }
        if matches!(event.type_(), FlushStop | Segment | StreamStart)
            && let Some(renderer) = &mut *self.renderer.lock()
        {
            renderer.forget_scene();
        }
        self.observed.lock().tags.follow(&event);
        if self.settings.lock().direction == VideoOrientationMethod::Auto {
            event = orientation::upright(event);
        }
        if event.is_serialized() {
            self.follow_hints();
        }
        self.parent_sink_event(event)
    }

    fn submit_input_buffer(
        &self,
        is_discont: bool,
        buffer: gst::Buffer,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        self.begin();
        let meta = HdrMeta::from_buffer(&buffer).filter(|meta| meta.reshaping.is_some());
        self.observed.lock().reshaped = meta.map(|meta| meta.levels.mastering_peak);
        self.follow_hints();
        let hints = self.hints();
        if hints.colorimetry.is_none() && hints.reshaped.is_none() {
            let filter = self.obj();
            unnamed_color::refuse(&buffer)
                .map_err(|error| filter.upcast_ref::<Filter>().fail(error))?;
        }
        self.parent_submit_input_buffer(is_discont, buffer)
    }

    fn propose_allocation(
        &self,
        decided: Option<&gst::query::Allocation>,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        self.parent_propose_allocation(decided, query)?;
        if let Some(negotiated) = self.negotiated().filter(|n| n.input.has_overlays) {
            let window = Projection::new(&negotiated).window();
            query.add_allocation_meta::<VideoOverlayCompositionMeta>(Some(&window));
        }
        Ok(())
    }

    fn transform_meta<'a>(
        &self,
        output: &mut gst::BufferRef,
        meta: gst::MetaRef<'a, gst::Meta>,
        input: &'a gst::BufferRef,
    ) -> bool {
        self.parent_transform_meta(output, meta.clone(), input)
            && (self.negotiated()).is_none_or(|n| metas::carry_over(&n, &meta, input, output))
    }
}

impl FilterImpl for ClToneMap {}
