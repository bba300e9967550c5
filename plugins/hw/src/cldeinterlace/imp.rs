use std::sync::LazyLock;

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::prelude::*;
use gst_hw_device::Api;
use gst_hw_device::error::Result;
use gst_hw_device::transfer::caps::video_info;
use gst_hw_device::transfer::{Engine, MemoryKind, Output};
use parking_lot::Mutex;

use super::fields::Cadence;
use super::history::History;
use super::{Fields, Mode, caps};
use crate::filter::{self, Filter, FilterImpl, Stage, Stamped};

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "cldeinterlace",
        gst::DebugColorFlags::empty(),
        Some("OpenCL deinterlacing"),
    )
});

/// The most input buffers that the element holds: four single fields, and the one that comes.
const HELD_BUFFERS: u32 = 5;
/// Assumed for the latency of a stream that states no frame rate.
const USUAL_FRAME: gst::ClockTime = gst::ClockTime::from_mseconds(40);

#[derive(Clone, Copy, Default, PartialEq)]
struct Settings {
    fields: Fields,
    mode: Mode,
}

#[derive(Default)]
pub struct ClDeinterlace {
    settings: Mutex<Settings>,
    /// As of the latest buffer or event, so that one negotiation sees one set.
    applied: Mutex<Settings>,
    latency: Mutex<gst::ClockTime>,
    /// While any frame is deinterlaced.
    history: Mutex<Option<History>>,
}

impl ClDeinterlace {
    fn push_held_frames(&self) {
        self.obj().upcast_ref::<Filter>().drain();
    }

    /// Negotiates again if a property has changed.
    fn follow_settings(&self) {
        let settings = *self.settings.lock();
        if std::mem::replace(&mut *self.applied.lock(), settings) == settings {
            return;
        }
        self.push_held_frames();
        // If negotiation ends in the same caps, the base class does not call `configure`.
        if let Some(History { cadence, .. }) = &mut *self.history.lock() {
            (cadence.mode, cadence.fields) = (settings.mode, settings.fields);
        }
        self.obj().set_passthrough(false);
        self.obj().reconfigure_src();
    }

    fn set_latency(&self, latency: gst::ClockTime) {
        if std::mem::replace(&mut *self.latency.lock(), latency) != latency {
            // An element outside any bin has nobody to tell.
            let _ = self
                .obj()
                .post_message(gst::message::Latency::builder().src(&*self.obj()).build());
        }
    }
}

impl Stage for ClDeinterlace {
    fn category(&self) -> gst::DebugCategory {
        *CAT
    }

    fn computes_in(&self) -> Option<Api> {
        Some(Api::OpenCl)
    }

    fn outputs(&self, apis: &[Api]) -> Vec<MemoryKind> {
        filter::outputs_of_kernels(apis)
    }

    fn template(&self, _direction: gst::PadDirection) -> gst::Caps {
        caps::template()
    }

    fn convert_caps(&self, direction: gst::PadDirection, caps: gst::Caps) -> gst::Caps {
        let Settings { fields, mode } = *self.applied.lock();
        caps::convert(direction, caps, mode, fields)
    }

    fn configure(&self, input: &gst::Caps, output: &gst::Caps) -> Result<bool> {
        let Settings { fields, mode } = *self.applied.lock();
        let cadence = Cadence::new(video_info(input)?, &video_info(output)?, mode, fields);
        let is_active = cadence.is_active();
        let frame = cadence.frame_duration().unwrap_or(USUAL_FRAME);
        gst::info!(
            CAT,
            imp = self,
            "deinterlacing: {is_active}, showing {:?}",
            fields
        );
        match &mut *self.history.lock() {
            // Only the output has changed, so the frames that are held still count.
            Some(history) if history.cadence.input == cadence.input => history.cadence = cadence,
            history => *history = Some(History::new(cadence)),
        }
        self.set_latency(if is_active {
            frame
        } else {
            gst::ClockTime::ZERO
        });
        Ok(!is_active)
    }

    fn process(
        &self,
        engine: &mut Engine,
        input: Stamped,
        _: &gst::BufferRef,
        _: &Output,
    ) -> Result<Vec<Stamped>> {
        let is_reverse = self.obj().segment().rate() < 0.0;
        match &mut *self.history.lock() {
            Some(history) if history.cadence.is_active() => history.push(engine, input, is_reverse),
            _ => Ok(vec![input]),
        }
    }

    fn drain(&self, engine: &mut Engine) -> Result<Vec<Stamped>> {
        match &mut *self.history.lock() {
            Some(history) => history.drain(engine),
            None => Ok(Vec::new()),
        }
    }
}

#[glib::object_subclass]
impl ObjectSubclass for ClDeinterlace {
    const NAME: &'static str = "GstClDeinterlace";
    type Type = super::ClDeinterlace;
    type ParentType = Filter;
}

impl ObjectImpl for ClDeinterlace {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<[glib::ParamSpec; 2]> = LazyLock::new(|| {
            let fields = glib::ParamSpecEnum::builder::<Fields>("fields")
                .nick("Fields")
                .blurb("The fields that become frames")
                .mutable_playing();
            let mode = glib::ParamSpecEnum::builder::<Mode>("mode")
                .nick("Mode")
                .blurb("The frames that are deinterlaced")
                .mutable_playing();
            [fields.build(), mode.build()]
        });
        &*PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        let mut settings = self.settings.lock();
        match pspec.name() {
            "fields" => settings.fields = value.get().expect("GObject checks the type"),
            _ => settings.mode = value.get().expect("GObject checks the type"),
        }
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        let settings = self.settings.lock();
        match pspec.name() {
            "fields" => settings.fields.to_value(),
            _ => settings.mode.to_value(),
        }
    }
}

impl GstObjectImpl for ClDeinterlace {}

impl ElementImpl for ClDeinterlace {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "OpenCL deinterlacer",
                "Filter/Effect/Video/Deinterlace/Hardware",
                "Makes a progressive frame of each field, or of each frame, adapting to motion. \
                 Progressive frames pass through",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> =
            LazyLock::new(filter::pad_templates::<ClDeinterlace>);
        &TEMPLATES
    }
}

impl BaseTransformImpl for ClDeinterlace {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

    fn start(&self) -> Result<(), gst::ErrorMessage> {
        *self.applied.lock() = *self.settings.lock();
        self.parent_start()
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        let stopped = self.parent_stop();
        *self.history.lock() = None;
        stopped
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        use gst::EventView::*;
        match event.view() {
            FlushStop(_) => self.history.lock().iter_mut().for_each(History::clear),
            Caps(new) if self.obj().sink_pad().current_caps().as_deref() == Some(new.caps()) => {}
            Caps(_) | Eos(_) | Gap(_) | Segment(_) | SegmentDone(_) | StreamStart(_)
            | StreamGroupDone(_) => {
                self.push_held_frames();
                self.follow_settings();
            }
            // Most tags may overtake a frame, but this one says how the next is to be shown.
            Tag(tags) if tags.tag().get::<gst::tags::ImageOrientation>().is_some() => {
                let earlier = self.obj().sink_pad().sticky_event::<gst::event::Tag>(0);
                let turn = gst_video::VideoOrientationMethod::from_tag;
                if earlier.and_then(|earlier| turn(earlier.tag())) != turn(tags.tag()) {
                    self.push_held_frames();
                }
            }
            _ => {}
        }
        self.parent_sink_event(event)
    }

    fn submit_input_buffer(
        &self,
        is_discont: bool,
        buffer: gst::Buffer,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        self.follow_settings();
        self.parent_submit_input_buffer(is_discont, buffer)
    }

    fn query(&self, direction: gst::PadDirection, query: &mut gst::QueryRef) -> bool {
        if let gst::QueryView::Drain(_) = query.view() {
            self.push_held_frames();
        }
        let answered = BaseTransformImplExt::parent_query(self, direction, query);
        if let gst::QueryViewMut::Latency(query) = query.view_mut()
            && answered
        {
            let ((is_live, least, most), own) = (query.result(), *self.latency.lock());
            query.set(is_live, least + own, most.opt_add(own));
        }
        answered
    }

    fn propose_allocation(
        &self,
        decided: Option<&gst::query::Allocation>,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        self.parent_propose_allocation(decided, query)?;
        // A camera's pool has only as many buffers as downstream asks for.
        let first = query.allocation_pools().next();
        match first {
            _ if self.obj().is_passthrough() => {}
            Some((pool, size, ..)) => {
                query.set_nth_allocation_pool(0, pool.as_ref(), size, HELD_BUFFERS, 0)
            }
            None => query.add_allocation_pool(gst::BufferPool::NONE, 0, HELD_BUFFERS, 0),
        }
        Ok(())
    }
}

impl FilterImpl for ClDeinterlace {}
