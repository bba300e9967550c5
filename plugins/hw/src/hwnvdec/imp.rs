use std::sync::{Arc, LazyLock};

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_video::prelude::*;
use gst_video::subclass::prelude::*;
use gst_video::video_codec_state::{Readable, VideoCodecState};
use parking_lot::Mutex;

use super::caps;
use super::decoding::Decoding;
use super::settings::Settings;
use super::tickets::Input;
use super::unshown::Unshown;
use crate::outlet::Flow;
use gst_hw_device::error::Result;
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer;
use gst_hw_device::{self as device, Binding};
use gst_hw_nvdec::nvcuvid::Nvdec;
use gst_hw_nvdec::{CAT, Gpu, Requirements, Usage};

/// The way to the GPU, made when caps are first offered or the element starts.
#[derive(Clone)]
struct Connection {
    binding: Arc<Binding>,
    gpu: Arc<dyn Gpu>,
}

/// What exists from `start` to `stop`.
#[derive(Default)]
struct State {
    decoding: Option<Arc<Decoding>>,
}

#[derive(Default)]
pub struct HwNvDec {
    settings: Mutex<Settings>,
    connection: Mutex<Option<Connection>>,
    /// That of the last stream. It keeps the device, with its idle decoders, until the null state.
    last_connection: Mutex<Option<Connection>>,
    state: Mutex<Option<State>>,
    unshown: Mutex<Unshown>,
    stats: Mutex<Arc<Stats>>,
    /// Of the latest stream, once it has stopped.
    last_usage: Mutex<Usage>,
    #[cfg(test)]
    pub(super) double: std::sync::OnceLock<Arc<dyn Gpu>>,
}

impl HwNvDec {
    fn connection(&self) -> Result<Connection> {
        if let Some(connection) = self.connection.lock().clone() {
            return Ok(connection);
        }
        let selector = self.settings.lock().device.clone();
        let binding = Arc::new(Binding::new(&*self.obj(), &selector)?);
        let gpu = self.find_gpu(&binding)?;
        let mut slot = self.connection.lock();
        Ok(slot.get_or_insert(Connection { binding, gpu }).clone())
    }

    fn find_gpu(&self, binding: &Arc<Binding>) -> Result<Arc<dyn Gpu>> {
        #[cfg(test)]
        if let Some(double) = self.double.get() {
            return Ok(double.clone());
        }
        Ok(Arc::new(Nvdec::new(binding.clone())?))
    }

    fn decoding(&self) -> Option<Arc<Decoding>> {
        self.state.lock().as_ref()?.decoding.clone()
    }

    fn check(&self, caps: &gst::CapsRef) -> Result<Requirements> {
        let requirements = caps::requirements(caps)?;
        self.connection()?.gpu.check(&requirements)?;
        Ok(requirements)
    }

    /// `decodebin3` adds a decoder before it asks about the stream. A state change of the pipeline
    /// can start us in between, so there being started is not being chosen.
    fn is_in_decodebin3(&self) -> bool {
        self.is_in("decodebin3")
    }

    fn is_in(&self, bin: &str) -> bool {
        let parent = self.obj().parent().and_downcast::<gst::Element>();
        let factory = parent.and_then(|parent| parent.factory());
        factory.is_some_and(|factory| factory.name() == bin)
    }

    /// Autopluggers ask before they start an element, or when its stream changes, and a refusal
    /// sends them on to another decoder. Whoever starts us without asking has no other decoder,
    /// and is better served by the error that `set_format` then gives.
    fn accepts(&self, caps: &gst::CapsRef) -> bool {
        // Only jpegparse tells whether NVDEC has an image's coding and sampling.
        if caps::is_unparsed_jpeg(caps) && (self.is_in("decodebin") || self.is_in_decodebin3()) {
            return false;
        }
        let is_committed = matches!(*self.state.lock(), Some(State { decoding: None }));
        if is_committed && !self.is_in_decodebin3() {
            return caps.can_intersect(&caps::sink_template());
        }
        let Err(reason) = self.check(caps) else {
            return true;
        };
        match self.decoding() {
            Some(_) => gst::element_imp_warning!(self, gst::StreamError::Format, ("{reason}")),
            None => gst::info!(CAT, imp = self, "refusing the stream: {reason}"),
        }
        false
    }

    fn configure(&self, input: Input) -> Result<()> {
        let requirements = self.check(&input.caps)?;
        if let Some(decoding) = self.decoding() {
            if decoding.codec == requirements.codec {
                decoding.set_input(input);
                return Ok(());
            }
            // Its last frames are pushed whatever downstream then says.
            self.without_stream_lock(|| {
                decoding.drain();
                self.stop_decoding();
            });
        }
        let mut latency = gst::query::Latency::new();
        let live = self.obj().sink_pad().peer_query(&mut latency) && latency.result().0;
        let bounds = self.settings.lock().bounds();
        let Connection { binding, gpu } = self.connection()?;
        let transfer = transfer::Engine::new(binding, self.stats.lock().clone());
        let (element, stream) = (self.obj(), (input, &requirements));
        let decoding =
            Decoding::start(element.upcast_ref(), &*gpu, transfer, stream, live, bounds)?;
        self.state.lock().get_or_insert_default().decoding = Some(Arc::new(decoding));
        Ok(())
    }

    fn stop_decoding(&self) {
        let decoding = self
            .state
            .lock()
            .as_mut()
            .and_then(|state| state.decoding.take());
        if let Some(decoding) = decoding {
            decoding.stop();
            *self.last_usage.lock() = decoding.shared.decoder.usage();
        }
    }

    /// Lets the emitter finish frames while this thread waits for it. The base class holds its
    /// stream lock once around each virtual method that calls this, and no frame may be in hand.
    fn without_stream_lock<T>(&self, wait: impl FnOnce() -> T) -> T {
        let decoder = self.obj().upcast_ref::<gst_video::VideoDecoder>().as_ptr();
        // SAFETY: the element is alive and this thread holds the lock, as it does again on return.
        unsafe {
            let lock = &raw mut (*decoder).stream_lock;
            glib::ffi::g_rec_mutex_unlock(lock);
            let result = wait();
            glib::ffi::g_rec_mutex_lock(lock);
            result
        }
    }

    /// Pushes the last frames. Returns whether the end of the stream may follow them.
    fn end_stream(&self, decoding: &Decoding) -> bool {
        decoding.drain();
        self.release_unshown(true);
        decoding.shared.decoder.release_extras();
        decoding.outlet.may_end_stream()
    }

    fn release_unshown(&self, is_end_of_stream: bool) {
        let unshown = *self.unshown.lock();
        unshown.release(self.obj().upcast_ref(), is_end_of_stream);
    }

    fn statistics(&self) -> gst::Structure {
        let usage = self
            .decoding()
            .map(|decoding| decoding.shared.decoder.usage());
        let usage = usage.unwrap_or_else(|| *self.last_usage.lock());
        let mut fields = self.stats.lock().to_structure();
        fields.set("sessions", usage.sessions as u32);
        fields.set("peak-sessions", usage.peak_sessions as u32);
        fields.set("decoded", usage.units);
        fields.set("pieces", usage.pieces);
        fields.set("peak-queued-bytes", usage.peak_bytes);
        fields
    }
}

#[glib::object_subclass]
impl ObjectSubclass for HwNvDec {
    const NAME: &'static str = "GstHwNvDec";
    type Type = super::HwNvDec;
    type ParentType = gst_video::VideoDecoder;
}

impl ObjectImpl for HwNvDec {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(Settings::properties);
        &PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        self.settings.lock().set(pspec.name(), value);
        if pspec.name() == "device" && self.state.lock().is_none() {
            let _to_the_old_device = self.connection.lock().take();
        }
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        if pspec.name() == "engines" {
            let engines = self.connection().and_then(|found| found.gpu.engines());
            return (engines.unwrap_or(0) as u32).to_value();
        }
        let setting = self.settings.lock().get(pspec.name());
        setting.unwrap_or_else(|| self.statistics().to_value())
    }

    fn constructed(&self) {
        self.parent_constructed();
        self.obj().set_needs_format(true);
    }
}

impl GstObjectImpl for HwNvDec {}

impl ElementImpl for HwNvDec {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "NVDEC video decoder",
                "Codec/Decoder/Video/Hardware",
                "Decodes H.264, HEVC, VP8, VP9, AV1, MPEG-1/2/4 and JPEG on an NVIDIA GPU, with \
                 all of its engines on one file. Frames stay on the GPU if downstream takes them",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
            let template = |name, direction, caps| {
                gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps)
                    .expect("the template is valid")
            };
            [
                template("sink", gst::PadDirection::Sink, caps::sink_template()),
                template("src", gst::PadDirection::Src, caps::src_template()),
            ]
        });
        &*TEMPLATES
    }

    fn change_state(
        &self,
        transition: gst::StateChange,
    ) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        // Deactivating the pads waits for the streaming thread, which may be waiting for us.
        if transition == gst::StateChange::PausedToReady {
            self.decoding()
                .inspect(|decoding| decoding.outlet.discard(gst::FlowError::Flushing));
        }
        self.parent_change_state(transition)
    }
}

impl VideoDecoderImpl for HwNvDec {
    // `decodebin3` survives a failure neither here nor in `open`, so there is no `open`.
    fn start(&self) -> Result<(), gst::ErrorMessage> {
        if !self.is_in_decodebin3() {
            self.connection()?;
        }
        *self.stats.lock() = Arc::default();
        *self.last_usage.lock() = Default::default();
        *self.state.lock() = Some(State::default());
        Ok(())
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        self.stop_decoding();
        *self.state.lock() = None;
        *self.unshown.lock() = Unshown::default();
        let connection = self.connection.lock().take();
        let _older = std::mem::replace(&mut *self.last_connection.lock(), connection);
        Ok(())
    }

    fn close(&self) -> Result<(), gst::ErrorMessage> {
        let _connections = [&self.connection, &self.last_connection].map(|slot| slot.lock().take());
        Ok(())
    }

    fn set_format(
        &self,
        state: &VideoCodecState<'static, Readable>,
    ) -> Result<(), gst::LoggableError> {
        let caps = state.caps_owned().unwrap_or_else(gst::Caps::new_empty);
        let state = state.clone();
        self.configure(Input { caps, state }).map_err(|error| {
            error.clone().post(&*self.obj());
            gst::loggable_error!(CAT, "{error}")
        })
    }

    fn handle_frame(&self, frame: gst_video::VideoCodecFrame) -> Flow {
        let (Some(decoding), Some(buffer)) = (self.decoding(), frame.input_buffer_owned()) else {
            self.obj().release_frame(frame);
            return Err(gst::FlowError::NotNegotiated);
        };
        let (id, segment) = (frame.system_frame_number(), self.obj().input_segment());
        let unshown = *self.unshown.lock();
        unshown.pass_events_to(self.obj().upcast_ref(), &frame);
        // The base class keeps the frame until the emitter asks for it by its number.
        drop(frame);
        let skip = self.settings.lock().skip_in(segment.flags());
        self.without_stream_lock(|| {
            let is_awaited = decoding.submit(id, &buffer, &segment, skip);
            self.unshown.lock().note(id, is_awaited);
            decoding.wait_for_room()
        })
    }

    fn drain(&self) -> Flow {
        self.decoding()
            .map_or(Ok(gst::FlowSuccess::Ok), |decoding| {
                self.without_stream_lock(|| decoding.drain());
                self.release_unshown(false);
                decoding.outlet.flow()
            })
    }

    fn finish(&self) -> Flow {
        self.drain()
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        let Some(decoding) = self.decoding() else {
            return self.parent_sink_event(event);
        };
        match event.view() {
            gst::EventView::FlushStop(_) => *self.unshown.lock() = Unshown::default(),
            gst::EventView::Eos(_) if !self.end_stream(&decoding) => return false,
            // The base class passes a gap on at once, and takes HDR fields from the latest caps.
            gst::EventView::Gap(_) => {
                decoding.settle();
                self.release_unshown(false);
            }
            gst::EventView::Caps(new)
                if self.obj().sink_pad().current_caps().as_deref() != Some(new.caps()) =>
            {
                decoding.settle();
            }
            _ => {}
        }
        decoding.follow(&event);
        self.parent_sink_event(event)
    }

    fn sink_query(&self, query: &mut gst::QueryRef) -> bool {
        match query.view_mut() {
            gst::QueryViewMut::AcceptCaps(query) => {
                query.set_result(self.accepts(query.caps()));
                return true;
            }
            gst::QueryViewMut::Drain(_) => {
                drop(self.decoding().inspect(|decoding| decoding.settle()))
            }
            _ => {}
        }
        device::answer_context_query(&*self.obj(), query) || self.parent_sink_query(query)
    }

    fn src_query(&self, query: &mut gst::QueryRef) -> bool {
        device::answer_context_query(&*self.obj(), query) || self.parent_src_query(query)
    }

    fn decide_allocation(
        &self,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        // Frames come from the transfer engine. The base class insists on a pool, so it gets an
        // empty one of its own rather than filling downstream's.
        while query.allocation_pools().len() > 0 {
            query.remove_nth_allocation_pool(0);
        }
        if let Some(decoding) = self.decoding() {
            *decoding.shared.allocation.lock() = Some(query.copy());
        }
        self.parent_decide_allocation(query)
    }
}
