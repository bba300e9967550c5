use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_hw_device::error::Error;
use gst_hw_device::memory::{self, Stats};
use gst_hw_device::transfer::{self, MemoryKind, caps};
use gst_hw_device::{answer_context_query, device_property};
use gst_hw_render::is_readable;
use parking_lot::Mutex;

use super::running::Running;
use super::settings::Settings;
use super::stream::Stream;
use super::{sender, shape};
use crate::outlet::Flow;

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "cltensor",
        gst::DebugColorFlags::empty(),
        Some("Batches for models"),
    )
});

/// What belongs to one sink pad.
#[derive(Default)]
struct Input {
    number: u32,
    stream: Mutex<Stream>,
    has_ended: AtomicBool,
    /// Whether its flush went downstream, as that of the only stream does.
    flushes_all: AtomicBool,
}

pub struct ClTensor {
    source_pad: gst::Pad,
    inputs: Mutex<BTreeMap<u32, Arc<Input>>>,
    /// Slots name their pad, so a number is not given out twice.
    next_number: Mutex<u32>,
    settings: Mutex<Settings>,
    device: Mutex<String>,
    stats: Mutex<Arc<Stats>>,
    running: Mutex<Option<Arc<Running>>>,
}

impl ClTensor {
    fn running(&self) -> Option<Arc<Running>> {
        self.running.lock().clone()
    }

    fn has_one_input(&self) -> bool {
        self.inputs.lock().len() == 1
    }

    fn chain(&self, pad: &gst::Pad, input: &Input, buffer: gst::Buffer) -> Flow {
        let running = self.running().ok_or(gst::FlowError::Flushing)?;
        let (settings, source) = (
            self.settings.lock().clone(),
            (pad, input.number, self.has_one_input()),
        );
        let added = input
            .stream
            .lock()
            .add(&running, source, &settings, &buffer);
        added.unwrap_or_else(|error| {
            self.fail(pad, error);
            Err(gst::FlowError::Error)
        })
    }

    /// Only the stream of `pad` ends with this.
    fn fail(&self, pad: &gst::Pad, mut error: Error) {
        if let Error::BadFrame(cause) = &mut error {
            *cause = format!("{}: {cause}", pad.name());
        }
        error.post(&*self.obj());
    }

    fn sink_event(&self, pad: &gst::Pad, input: &Input, event: gst::Event) -> bool {
        use gst::EventType::*;
        let Some(running) = self.running() else {
            return false;
        };
        let (batcher, is_alone) = (&running.batcher, self.has_one_input());
        if event.is_serialized() {
            let followed = input.stream.lock().follow(&event);
            if let Err(error) = followed {
                self.fail(pad, error);
                return false;
            }
        }
        match event.type_() {
            FlushStart if is_alone => {
                input.flushes_all.store(true, Relaxed);
                running.start_flushing();
                return self.source_pad.push_event(event);
            }
            FlushStart => batcher.interrupt(),
            FlushStop => {
                input.has_ended.store(false, Relaxed);
                return self.end_flush(&running, input, event);
            }
            StreamStart => {
                input.has_ended.store(false, Relaxed);
                batcher.outlet.follow(&event);
                if is_alone {
                    batcher.end_batch();
                    *running.first_size.lock() = None;
                }
            }
            Eos => self.end_stream_after(|_| input.has_ended.store(true, Relaxed)),
            SegmentDone | CustomDownstream if is_alone => batcher.send_after_batch(event),
            _ => {}
        }
        true
    }

    fn end_flush(&self, running: &Running, input: &Input, stop: gst::Event) -> bool {
        if !input.flushes_all.swap(false, Relaxed) {
            return true;
        }
        running.batcher.outlet.follow(&stop);
        self.source_pad.push_event(stop)
    }

    /// Ends the output if `change` leaves only streams that have ended.
    fn end_stream_after(&self, change: impl FnOnce(&mut BTreeMap<u32, Arc<Input>>)) {
        let have_ended = |inputs: &BTreeMap<u32, Arc<Input>>| {
            !inputs.is_empty() && inputs.values().all(|input| input.has_ended.load(Relaxed))
        };
        let mut inputs = self.inputs.lock();
        let had_ended = have_ended(&inputs);
        change(&mut inputs);
        if !had_ended
            && have_ended(&inputs)
            && let Some(running) = self.running()
        {
            running.batcher.send_after_batch(gst::event::Eos::new());
        }
    }

    fn sink_query(&self, pad: &gst::Pad, query: &mut gst::QueryRef) -> bool {
        match query.view_mut() {
            gst::QueryViewMut::Allocation(query) => {
                let is_from_host =
                    query.get().0.map(MemoryKind::of_caps) == Some(MemoryKind::System);
                let running = self.running().filter(|_| is_from_host);
                let device = running.and_then(|running| running.device(None).ok());
                transfer::propose_allocation(query, device.as_ref());
                true
            }
            // No frame is held once its buffer has been taken.
            gst::QueryViewMut::Drain(_) => true,
            _ => {
                let answered = self.query_of_any_pad(pad, query);
                caps::rank_dma_bufs(query);
                answered
            }
        }
    }

    fn query_of_any_pad(&self, pad: &gst::Pad, query: &mut gst::QueryRef) -> bool {
        answer_context_query(&*self.obj(), query)
            || gst::Pad::query_default(pad, Some(&*self.obj()), query)
    }

    fn source_query(&self, pad: &gst::Pad, query: &mut gst::QueryRef) -> bool {
        let answered = self.query_of_any_pad(pad, query);
        let settings = self.settings.lock();
        if let gst::QueryViewMut::Latency(query) = query.view_mut()
            && answered
            && settings.batch_size > 1
            && let Ok(own) = gst::ClockTime::try_from(settings.timeout)
        {
            let (is_live, least, most) = query.result();
            query.set(
                is_live,
                least.saturating_add(own),
                most.opt_saturating_add(own),
            );
        }
        answered
    }

    fn source_event(&self, pad: &gst::Pad, event: gst::Event) -> bool {
        match event.type_() {
            // Each of many streams has a position of its own.
            gst::EventType::Seek if !self.has_one_input() => false,
            // The inputs' caps do not depend on the output's.
            gst::EventType::Reconfigure => true,
            _ => gst::Pad::event_default(pad, Some(&*self.obj()), event),
        }
    }

    fn new_sink_pad(&self, template: &gst::PadTemplate, input: &Arc<Input>) -> gst::Pad {
        let (for_buffers, for_events) = (input.clone(), input.clone());
        gst::Pad::builder_from_template(template)
            .name(format!("sink_{}", input.number))
            .flags(gst::PadFlags::ACCEPT_TEMPLATE | gst::PadFlags::ACCEPT_INTERSECT)
            .chain_function(move |pad, parent, buffer| {
                let chain = |this: &Self| this.chain(pad, &for_buffers, buffer);
                Self::catch_panic_pad_function(parent, || Err(gst::FlowError::Error), chain)
            })
            .event_function(move |pad, parent, event| {
                Self::catch_panic_pad_function(
                    parent,
                    || false,
                    |this| this.sink_event(pad, &for_events, event),
                )
            })
            .query_function(|pad, parent, query| {
                Self::catch_panic_pad_function(parent, || false, |this| this.sink_query(pad, query))
            })
            .activatemode_function(|_, parent, _, _| {
                let element = parent.and_then(|parent| parent.downcast_ref::<super::ClTensor>());
                let running = element.and_then(|element| element.imp().running());
                running.inspect(|running| running.batcher.interrupt());
                Ok(())
            })
            .build()
    }

    fn start(&self) -> Result<(), Error> {
        let (device, stats) = (self.device.lock().clone(), Arc::<Stats>::default());
        let running = Running::new(&self.obj(), &self.source_pad, &device, stats.clone())?;
        *self.stats.lock() = stats;
        *self.running.lock() = Some(Arc::new(running));
        Ok(())
    }

    fn stop(&self) {
        let running = self.running.lock().take();
        if let Some(running) = running {
            running.start_flushing();
            running.batcher.outlet.close();
        }
        for input in self.inputs.lock().values() {
            *input.stream.lock() = Stream::default();
            input.has_ended.store(false, Relaxed);
            input.flushes_all.store(false, Relaxed);
        }
    }
}

#[glib::object_subclass]
impl ObjectSubclass for ClTensor {
    const NAME: &'static str = "GstClTensor";
    type Type = super::ClTensor;
    type ParentType = gst::Element;

    fn with_class(class: &Self::Class) -> Self {
        let template = class.pad_template("src").expect("the class has it");
        let source_pad = gst::Pad::builder_from_template(&template)
            .event_function(|pad, parent, event| {
                Self::catch_panic_pad_function(
                    parent,
                    || false,
                    |this| this.source_event(pad, event),
                )
            })
            .query_function(|pad, parent, query| {
                Self::catch_panic_pad_function(
                    parent,
                    || false,
                    |this| this.source_query(pad, query),
                )
            });
        Self {
            source_pad: source_pad.build(),
            inputs: Mutex::default(),
            next_number: Mutex::default(),
            settings: Mutex::default(),
            device: Mutex::default(),
            stats: Mutex::default(),
            running: Mutex::default(),
        }
    }
}

impl ObjectImpl for ClTensor {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(|| {
            [
                Settings::properties(),
                vec![device_property(), Stats::property()],
            ]
            .concat()
        });
        &PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        match pspec.name() {
            "device" => *self.device.lock() = value.get().unwrap_or_default(),
            name => self.settings.lock().set(name, value),
        }
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        match pspec.name() {
            "device" => self.device.lock().to_value(),
            "stats" => self.stats.lock().to_structure().to_value(),
            name => self.settings.lock().get(name),
        }
    }

    fn constructed(&self) {
        self.parent_constructed();
        self.obj()
            .add_pad(&self.source_pad)
            .expect("it is the first pad");
    }
}

impl GstObjectImpl for ClTensor {}

impl ElementImpl for ClTensor {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "OpenCL tensor batcher",
                "Filter/Converter/Video/Hardware",
                "Draws the frames of one stream or many into batches of RGB for a model: upright, \
                 tone-mapped, resized and normalised",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
            use gst::{PadDirection, PadPresence, PadTemplate};
            let frames = caps::raw(memory::formats().filter(|&format| is_readable(format)));
            let frames = caps::with_memory(&frames, &MemoryKind::INPUTS);
            let batches = shape::any_caps(&sender::OUTPUTS);
            [
                PadTemplate::new("sink_%u", PadDirection::Sink, PadPresence::Request, &frames),
                PadTemplate::new("src", PadDirection::Src, PadPresence::Always, &batches),
            ]
            .map(|template| template.expect("the arguments are valid"))
        });
        &*TEMPLATES
    }

    fn request_new_pad(
        &self,
        template: &gst::PadTemplate,
        name: Option<&str>,
        _: Option<&gst::Caps>,
    ) -> Option<gst::Pad> {
        let asked = name.and_then(|name| name.strip_prefix("sink_")?.parse::<u32>().ok());
        let mut next_number = self.next_number.lock();
        let number = asked.unwrap_or(*next_number);
        *next_number = (*next_number).max(number.saturating_add(1));
        drop(next_number);

        let input = Arc::new(Input {
            number,
            ..Input::default()
        });
        let pad = self.new_sink_pad(template, &input);
        self.obj().add_pad(&pad).ok()?;
        self.inputs.lock().insert(number, input);
        gst::info!(CAT, obj = pad, "added");
        Some(pad)
    }

    fn release_pad(&self, pad: &gst::Pad) {
        // That waits until the pad's thread has left.
        let _ = pad.set_active(false);
        let number = pad
            .name()
            .strip_prefix("sink_")
            .and_then(|number| number.parse().ok());
        let mut released = None;
        self.end_stream_after(|inputs| released = number.and_then(|number| inputs.remove(&number)));
        if let Some((input, running)) = released.zip(self.running()) {
            self.end_flush(&running, &input, gst::event::FlushStop::new(false));
            *input.stream.lock() = Stream::default();
        }
        let _ = self.obj().remove_pad(pad);
    }

    fn change_state(
        &self,
        transition: gst::StateChange,
    ) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        if transition == gst::StateChange::ReadyToPaused {
            self.start().map_err(|error| {
                error.post(&*self.obj());
                gst::StateChangeError
            })?;
        }
        let changed = self.parent_change_state(transition);
        let is_stopped = transition == gst::StateChange::PausedToReady;
        if is_stopped || (transition == gst::StateChange::ReadyToPaused && changed.is_err()) {
            self.stop();
        }
        changed
    }
}
