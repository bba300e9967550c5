//! Pipelines and harnesses that fail, rather than hang, when something is wrong.

use gst::prelude::*;

/// Longer than any step takes on a busy machine.
pub const TIMEOUT: gst::ClockTime = gst::ClockTime::from_seconds(120);

/// A harness around a chain of elements, on the tests' shared devices.
pub fn bare_harness(chain: &str) -> gst_check::Harness {
    let bin =
        gst::parse::bin_from_description(chain, true).unwrap_or_else(|e| panic!("{chain}: {e}"));
    crate::share_devices(&bin);
    gst_check::Harness::with_element(&bin, Some("sink"), Some("src"))
}

/// The same, with these caps on its input.
pub fn harness(chain: &str, input: &gst::Caps) -> gst_check::Harness {
    let mut harness = bare_harness(chain);
    harness.set_src_caps(input.clone());
    harness
}

/// The element of this name in a harness's chain.
pub fn element_of(harness: &gst_check::Harness, name: &str) -> gst::Element {
    let bin = harness.element().and_downcast::<gst::Bin>().unwrap();
    bin.by_name(name)
        .unwrap_or_else(|| panic!("no element {name}"))
}

/// Collects the errors that a harness's elements post.
pub struct Errors(gst::Bus);

impl Drop for Errors {
    /// A message that stayed on the bus would hold its element, which holds the bus.
    fn drop(&mut self) {
        self.0.set_flushing(true);
    }
}

impl Errors {
    pub fn watch(harness: &gst_check::Harness) -> Self {
        let bus = gst::Bus::new();
        harness.element().unwrap().set_bus(Some(&bus));
        Self(bus)
    }

    pub fn take(&self) -> Vec<String> {
        let text = |message: gst::Message| match message.view() {
            gst::MessageView::Error(error) => Some(error.error().to_string()),
            _ => None,
        };
        self.0.iter().filter_map(text).collect()
    }
}

/// A counter in an element's `stats`.
pub fn stat(element: &gst::Element, field: &str) -> u64 {
    let stats = element.property::<gst::Structure>("stats");
    let value = stats
        .value(field)
        .unwrap_or_else(|_| panic!("no {field} in {stats}"));
    value.transform::<u64>().unwrap().get().unwrap()
}

/// Stops on drop.
pub struct Pipeline(gst::Pipeline);

impl Pipeline {
    /// Name the elements that take file names, and set those as properties.
    pub fn new(description: &str) -> Self {
        let pipeline = Self::isolated(description);
        crate::share_devices(&pipeline.0);
        pipeline
    }

    /// A pipeline that opens devices of its own.
    pub fn isolated(description: &str) -> Self {
        let element = gst::parse::launch_full(description, None, gst::ParseFlags::FATAL_ERRORS);
        Self(
            element
                .unwrap_or_else(|e| panic!("{description}: {e}"))
                .downcast()
                .unwrap(),
        )
    }

    pub fn get<T: IsA<gst::Element>>(&self, name: &str) -> T {
        let element = self
            .0
            .by_name(name)
            .unwrap_or_else(|| panic!("no element {name}"));
        element.downcast().unwrap()
    }

    pub fn element(&self, name: &str) -> gst::Element {
        self.get(name)
    }

    pub fn stat(&self, element: &str, field: &str) -> u64 {
        stat(&self.element(element), field)
    }

    pub fn play(&self) {
        if self.0.set_state(gst::State::Playing).is_err() {
            panic!("cannot start: {:?}", self.wait());
        }
    }

    /// Plays to the end, or to the first error.
    pub fn run(&self) -> Result<(), String> {
        let _ = self.0.set_state(gst::State::Playing);
        self.wait()
    }

    /// Waits for the end, or the first error.
    pub fn wait(&self) -> Result<(), String> {
        let types = [gst::MessageType::Eos, gst::MessageType::Error];
        let message = self.0.bus().unwrap().timed_pop_filtered(TIMEOUT, &types);
        match message.expect("the pipeline hangs").view() {
            gst::MessageView::Error(e) => {
                Err(format!("{} ({})", e.error(), e.debug().unwrap_or_default()))
            }
            _ => Ok(()),
        }
    }

    /// Whether `error` is what the element named `source` may post while the pipeline stops. A
    /// `capsfilter` loses its source pad first, and until its sink pad follows it refuses events.
    pub fn is_race_with_stop(&self, error: &gst::Message, source: &str) -> bool {
        self.current_state() == gst::State::Ready
            && error.src().is_some_and(|poster| poster.name() == source)
    }

    /// The next sample of an `appsink`, or `None` at the end. An error on the bus is a panic.
    pub fn pull(&self, sink: &str) -> Option<gst::Sample> {
        let (sink, step) = (
            self.get::<gst_app::AppSink>(sink),
            gst::ClockTime::from_mseconds(50),
        );
        let start = std::time::Instant::now();
        while start.elapsed() < TIMEOUT.into() {
            let sample = sink.try_pull_sample(step);
            if sample.is_some() {
                return sample;
            }
            if let Some(error) = self
                .0
                .bus()
                .unwrap()
                .pop_filtered(&[gst::MessageType::Error])
            {
                panic!("{error:?}");
            }
            if sink.is_eos() && sink.current_state() > gst::State::Ready {
                return None;
            }
        }
        panic!("the pipeline hangs");
    }
}

impl std::ops::Deref for Pipeline {
    type Target = gst::Pipeline;

    fn deref(&self) -> &gst::Pipeline {
        &self.0
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let _ = self.0.set_state(gst::State::Null);
    }
}
