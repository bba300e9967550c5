use std::sync::{Arc, LazyLock};

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_video::prelude::*;
use gst_video::subclass::prelude::*;
use gst_video::video_codec_state::{Readable, VideoCodecState};
use parking_lot::Mutex;

use super::CAT;
use super::caps::{self, Needs};
use super::engines::Usage;
use super::nvcuvid::Nvdec;
use super::session::Gpu;
use super::settings::Settings;
use super::stream::{Input, Stream};
use crate::outlet::Flow;
use gst_hw_device::error::Result;
use gst_hw_device::memory::Stats;
use gst_hw_device::transfer;
use gst_hw_device::{self as device, Binding};

/// The way to the GPU, made when caps are first offered or the element starts.
#[derive(Clone)]
struct Connection {
    binding: Arc<Binding>,
    gpu: Arc<dyn Gpu>,
}

/// What exists from `start` to `stop`.
#[derive(Default)]
struct State {
    stream: Option<Arc<Stream>>,
}

#[derive(Default)]
pub struct HwNvDec {
    settings: Mutex<Settings>,
    connection: Mutex<Option<Connection>>,
    state: Mutex<Option<State>>,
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

    fn stream(&self) -> Option<Arc<Stream>> {
        self.state.lock().as_ref()?.stream.clone()
    }

    fn check(&self, caps: &gst::CapsRef) -> Result<Needs> {
        let needs = Needs::of(caps)?;
        self.connection()?.gpu.check(&needs)?;
        Ok(needs)
    }

    /// `decodebin3` adds a decoder before it asks about the stream. A state change of the pipeline
    /// can start us in between, so there being started is not being chosen.
    fn is_in_decodebin3(&self) -> bool {
        let parent = self.obj().parent().and_downcast::<gst::Element>();
        let factory = parent.and_then(|parent| parent.factory());
        factory.is_some_and(|factory| factory.name() == "decodebin3")
    }

    /// Autopluggers ask before they start an element, or when its stream changes, and a refusal
    /// sends them on to another decoder. Whoever starts us without asking has no other decoder,
    /// and is better served by the error that `set_format` then gives.
    fn accepts(&self, caps: &gst::CapsRef) -> bool {
        let is_committed = matches!(*self.state.lock(), Some(State { stream: None }));
        if is_committed && !self.is_in_decodebin3() {
            return caps.can_intersect(&caps::sink_template());
        }
        let Err(reason) = self.check(caps) else {
            return true;
        };
        match self.stream() {
            Some(_) => gst::element_imp_warning!(self, gst::StreamError::Format, ("{reason}")),
            None => gst::info!(CAT, imp = self, "refusing the stream: {reason}"),
        }
        false
    }

    fn configure(&self, input: Input) -> Result<()> {
        let needs = self.check(&input.caps)?;
        let stream = match self.stream() {
            Some(stream) if stream.codec == needs.codec => stream,
            previous => {
                // Its last frames are pushed whatever downstream then says.
                previous.inspect(|previous| self.without_stream_lock(|| previous.drain()));
                self.without_stream_lock(|| self.stop_stream());
                self.start_stream(&needs)?
            }
        };
        stream.set_input(input);
        Ok(())
    }

    fn start_stream(&self, needs: &Needs) -> Result<Arc<Stream>> {
        let mut latency = gst::query::Latency::new();
        let live = self.obj().sink_pad().peer_query(&mut latency) && latency.result().0;
        let bounds = self.settings.lock().bounds();
        let Connection { binding, gpu } = self.connection()?;
        let transfer = transfer::Engine::new(binding, self.stats.lock().clone());
        let stream = Arc::new(Stream::start(
            &self.obj(),
            &*gpu,
            transfer,
            needs,
            live,
            bounds,
        )?);
        self.state.lock().get_or_insert_default().stream = Some(stream.clone());
        Ok(stream)
    }

    fn stop_stream(&self) {
        let stream = self
            .state
            .lock()
            .as_mut()
            .and_then(|state| state.stream.take());
        if let Some(stream) = stream {
            stream.stop();
            *self.last_usage.lock() = stream.shared.engines.usage();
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
    fn end_stream(&self, stream: &Stream) -> bool {
        stream.drain();
        stream.shared.engines.release_extras();
        stream.outlet.may_end_stream()
    }

    fn statistics(&self) -> gst::Structure {
        let usage = self.stream().map(|stream| stream.shared.engines.usage());
        let usage = usage.unwrap_or_else(|| *self.last_usage.lock());
        let mut fields = self.stats.lock().to_structure();
        fields.set("sessions", usage.engines as u32);
        fields.set("peak-sessions", usage.peak_engines as u32);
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
            self.stream()
                .inspect(|stream| stream.outlet.discard(gst::FlowError::Flushing));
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
        self.stop_stream();
        *self.state.lock() = None;
        self.close()
    }

    fn close(&self) -> Result<(), gst::ErrorMessage> {
        let _connection = self.connection.lock().take();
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
        let (Some(stream), Some(buffer)) = (self.stream(), frame.input_buffer_owned()) else {
            self.obj().release_frame(frame);
            return Err(gst::FlowError::NotNegotiated);
        };
        let id = frame.system_frame_number();
        // The base class keeps the frame until the emitter asks for it by its number.
        drop(frame);
        let flags = self.obj().input_segment().flags();
        let skip = self.settings.lock().skip_in(flags);
        self.without_stream_lock(|| stream.decode(id, &buffer, skip))
    }

    fn drain(&self) -> Flow {
        self.stream().map_or(Ok(gst::FlowSuccess::Ok), |stream| {
            self.without_stream_lock(|| stream.drain());
            stream.outlet.flow()
        })
    }

    fn finish(&self) -> Flow {
        self.drain()
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        let Some(stream) = self.stream() else {
            return self.parent_sink_event(event);
        };
        match event.view() {
            gst::EventView::StreamStart(_) => stream.begin_stream(),
            gst::EventView::Segment(_) => stream.begin_segment(),
            gst::EventView::Eos(_) if !self.end_stream(&stream) => return false,
            // The base class passes a gap on at once, and takes HDR fields from the latest caps.
            gst::EventView::Gap(_) => stream.settle(),
            gst::EventView::Caps(new)
                if self.obj().sink_pad().current_caps().as_deref() != Some(new.caps()) =>
            {
                stream.settle();
            }
            _ => {}
        }
        stream.outlet.follow(&event);
        if event.type_() == gst::EventType::FlushStop {
            stream.flush_stop();
        }
        self.parent_sink_event(event)
    }

    fn sink_query(&self, query: &mut gst::QueryRef) -> bool {
        match query.view_mut() {
            gst::QueryViewMut::AcceptCaps(query) => {
                query.set_result(self.accepts(query.caps()));
                return true;
            }
            gst::QueryViewMut::Drain(_) => drop(self.stream().inspect(|stream| stream.settle())),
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
        if let Some(stream) = self.stream() {
            *stream.shared.allocation.lock() = Some(query.copy());
        }
        self.parent_decide_allocation(query)
    }
}
