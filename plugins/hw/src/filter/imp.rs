use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use glib::translate::IntoGlibPtr;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::base_transform::GenerateOutputSuccess;
use gst_base::subclass::prelude::*;
use gst_video::{VideoCropMeta, VideoMeta, VideoOverlayCompositionMeta};
use parking_lot::Mutex;

use super::running::Running;
use super::{OVERLAYS, Stage};
use gst_hw_device as device;
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer::{self, caps};

#[repr(C)]
pub struct Class {
    parent: gst_base::ffi::GstBaseTransformClass,
    pub(super) stage: Option<fn(&super::Filter) -> &dyn Stage>,
}

// SAFETY: the struct is `repr(C)`, and starts with its parent's class.
unsafe impl ClassStruct for Class {
    type Type = Filter;
}

#[derive(Default)]
pub struct Filter {
    device: Mutex<String>,
    pub(super) stats: Mutex<Arc<Stats>>,
    /// The size of the frames' crop, where that is to replace the size in the input caps.
    pub(super) crop_size: Mutex<Option<(u32, u32)>>,
    /// Whether DMA-BUFs were negotiated for these input caps, and proved worse than system memory.
    pub(super) regrets_dma_bufs: AtomicBool,
    running: Mutex<Option<Arc<Running>>>,
}

impl Filter {
    pub(super) fn stage(&self) -> &dyn Stage {
        let filter = self.obj();
        let stage = filter
            .class()
            .as_ref()
            .stage
            .expect("the class is abstract");
        // SAFETY: the subclass's data is part of the same object as `self`.
        unsafe { &*std::ptr::from_ref(stage(&filter)) }
    }

    pub(super) fn running(&self) -> Option<Arc<Running>> {
        self.running.lock().clone()
    }

    pub(super) fn drain(&self) {
        if let Some(running) = self.running()
            && let Err(flow) = running.drain(self.stage())
        {
            running.outlet.refuse(flow);
        }
    }
}

/// The base class's event function, with a flow for a result. An event can wait here for earlier
/// frames until a stop or a flush releases it, and upstream would take a plain refusal for an error.
fn handle_event(
    _: &gst::Pad,
    parent: Option<&gst::Object>,
    event: gst::Event,
) -> Result<gst::FlowSuccess, gst::FlowError> {
    let filter = parent.and_then(|parent| parent.downcast_ref::<super::Filter>());
    let filter = filter.ok_or(gst::FlowError::Flushing)?;
    let (sink_event, event_type) = (filter.class().as_ref().parent.sink_event, event.type_());
    let transform = filter.upcast_ref::<gst_base::BaseTransform>().as_ptr();
    // SAFETY: this is the element's own method, which takes the event.
    let accepted =
        sink_event.is_some_and(|method| unsafe { method(transform, event.into_glib_ptr()) != 0 });
    if accepted {
        Ok(gst::FlowSuccess::Ok)
    } else if filter
        .src_pad()
        .pad_flags()
        .contains(gst::PadFlags::FLUSHING)
    {
        Err(gst::FlowError::Flushing)
    } else if event_type == gst::EventType::Caps {
        Err(gst::FlowError::NotNegotiated)
    } else {
        Err(gst::FlowError::Error)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Filter {
    const NAME: &'static str = "GstHwFilter";
    const ABSTRACT: bool = true;
    type Type = super::Filter;
    type ParentType = gst_base::BaseTransform;
    type Class = Class;
}

impl ObjectImpl for Filter {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<[glib::ParamSpec; 2]> =
            LazyLock::new(|| [device::device_property(), Stats::property()]);
        &*PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, _pspec: &glib::ParamSpec) {
        *self.device.lock() = value.get().unwrap_or_default();
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        match pspec.name() {
            "device" => self.device.lock().to_value(),
            _ => self.stats.lock().to_structure().to_value(),
        }
    }

    fn constructed(&self) {
        self.parent_constructed();
        self.obj().set_gap_aware(true);
        // SAFETY: nobody else has the pad yet.
        unsafe { self.obj().sink_pad().set_event_full_function(handle_event) };
    }
}

impl GstObjectImpl for Filter {}

impl ElementImpl for Filter {}

impl BaseTransformImpl for Filter {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

    fn start(&self) -> Result<(), gst::ErrorMessage> {
        let (device, stats) = (self.device.lock().clone(), Arc::<Stats>::default());
        let running = Running::new(&self.obj(), self.stage(), &device, stats.clone())?;
        *self.stats.lock() = stats;
        *self.running.lock() = Some(Arc::new(running));
        Ok(())
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        let running = self.running.lock().take();
        running.inspect(|running| running.outlet.close());
        *self.crop_size.lock() = None;
        Ok(())
    }

    fn transform_caps(
        &self,
        direction: gst::PadDirection,
        caps: &gst::Caps,
        filter: Option<&gst::Caps>,
    ) -> Option<gst::Caps> {
        let other = self.other_caps(direction, caps);
        Some(match filter {
            Some(filter) => filter.intersect_with_mode(&other, gst::CapsIntersectMode::First),
            None => other,
        })
    }

    fn fixate_caps(
        &self,
        direction: gst::PadDirection,
        caps: &gst::Caps,
        candidates: gst::Caps,
    ) -> gst::Caps {
        let is_output = direction == gst::PadDirection::Sink;
        let best = is_output.then(|| self.best_output(caps, &candidates));
        best.flatten()
            .unwrap_or_else(|| self.parent_fixate_caps(direction, caps, candidates))
    }

    fn set_caps(&self, input: &gst::Caps, output: &gst::Caps) -> Result<(), gst::LoggableError> {
        let running = self
            .running()
            .ok_or_else(|| gst::loggable_error!(self.stage().category(), "not started"))?;
        self.configure(&running, input, output).map_err(|error| {
            running.outlet.fail(error);
            gst::loggable_error!(
                self.stage().category(),
                "cannot convert {input} to {output}"
            )
        })
    }

    fn decide_allocation(
        &self,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        if let Some(running) = self.running() {
            running.with_output(|output| {
                output.read_allocation(query);
                output.find_dma_bufs(query);
            });
        }
        // The base class would keep the first pool, and stop it when it is offered again.
        while query.allocation_pools().len() > 0 {
            query.remove_nth_allocation_pool(0);
        }
        Ok(())
    }

    fn propose_allocation(
        &self,
        decided: Option<&gst::query::Allocation>,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        if self.obj().is_passthrough() {
            return self.parent_propose_allocation(decided, query);
        }
        let output = self.obj().src_pad().current_caps();
        if let Some(decided) = decided
            && output.is_some_and(|caps| caps::has_feature(&caps, OVERLAYS))
            && let Some(index) = decided.find_allocation_meta::<VideoOverlayCompositionMeta>()
            && let Some((_, window)) = decided.allocation_metas().nth(index as usize)
        {
            query.add_allocation_meta::<VideoOverlayCompositionMeta>(window);
        }
        let device = self.running().and_then(|running| running.first_device());
        transfer::propose_allocation(query, device.as_ref());
        Ok(())
    }

    fn query(&self, direction: gst::PadDirection, query: &mut gst::QueryRef) -> bool {
        if query.is_serialized()
            && let Some(running) = self.running()
        {
            running.outlet.drain();
        }
        let answered = device::answer_context_query(&*self.obj(), query)
            || BaseTransformImplExt::parent_query(self, direction, query);
        if direction == gst::PadDirection::Sink {
            caps::rank_dma_bufs(query);
        }
        answered
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        let Some(running) = self.running() else {
            return self.parent_sink_event(event);
        };
        running.outlet.follow(&event);
        match event.type_() {
            gst::EventType::Caps => {
                *self.crop_size.lock() = None;
                self.regrets_dma_bufs.store(false, Relaxed);
            }
            gst::EventType::Eos if !running.outlet.may_end_stream() => return false,
            _ => {}
        }
        self.parent_sink_event(event)
    }

    /// Keeps every meta but those that describe the input's memory.
    fn transform_meta<'a>(
        &self,
        _: &mut gst::BufferRef,
        meta: gst::MetaRef<'a, gst::Meta>,
        _: &'a gst::BufferRef,
    ) -> bool {
        ![
            VideoMeta::meta_api(),
            VideoCropMeta::meta_api(),
            gst::ParentBufferMeta::meta_api(),
        ]
        .contains(&meta.api())
    }

    fn generate_output(&self) -> Result<GenerateOutputSuccess, gst::FlowError> {
        let (Some(input), Some(running)) = (self.take_queued_buffer(), self.running()) else {
            return Ok(GenerateOutputSuccess::NoOutput);
        };
        if !self.obj().is_passthrough() && !self.negotiate_for(&running, &input) {
            return Err(gst::FlowError::NotNegotiated);
        }
        if self.obj().is_passthrough() {
            self.stats.lock().count_frame();
            return Ok(GenerateOutputSuccess::Buffer(input));
        }
        let mut header = gst::Buffer::new();
        self.parent_copy_metadata(&input, header.make_mut())
            .map_err(|_| gst::FlowError::Error)?;

        let buffer = running.process(self.stage(), input, header)?;
        Ok(buffer.map_or(
            GenerateOutputSuccess::NoOutput,
            GenerateOutputSuccess::Buffer,
        ))
    }
}
