//! A pipeline that keeps its first error, and stops when it is dropped.

use std::sync::Arc;

use gst::prelude::*;
use parking_lot::Mutex;

use crate::error::{Error, Result};

pub struct Pipeline {
    pub bin: gst::Pipeline,
    pub failure: Failure,
}

/// The first thing that went wrong, which is the cause of the others.
#[derive(Clone, Default)]
pub struct Failure(Arc<Mutex<Option<Error>>>);

impl Failure {
    pub fn note(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.0.lock().get_or_insert(error);
        }
    }

    /// Gives the error, and forgets it.
    pub fn take(&self) -> Result<()> {
        self.0.lock().take().map_or(Ok(()), Err)
    }
}

impl Pipeline {
    pub fn new() -> Self {
        let (bin, failure) = (gst::Pipeline::new(), Failure::default());
        let noted = failure.clone();
        let bus = bin.bus().expect("a pipeline has one");
        bus.set_sync_handler(move |_, message| {
            match message.view() {
                gst::MessageView::Error(error) => noted.note(Err(error.into())),
                gst::MessageView::StreamStatus(status) => threads::adopt(status),
                _ => {}
            }
            gst::BusSyncReply::Drop
        });
        Self { bin, failure }
    }

    pub fn play(&self) -> Result<()> {
        self.started(self.bin.set_state(gst::State::Playing).is_ok())
    }

    /// Gives the cause if an element has not started.
    pub fn started(&self, has_started: bool) -> Result<()> {
        if has_started {
            return Ok(());
        }
        self.failure.take()?;
        Err(Error::video("an element does not start"))
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let _ = self.bin.set_state(gst::State::Null);
    }
}

/// Makes a stock element, or says which Debian package has it.
pub fn element(name: &str) -> Result<gst::Element> {
    let package = match name {
        "clocksync" | "queue" => "libgstreamer1.0-0",
        _ if name.ends_with("parse") => "gstreamer1.0-plugins-bad",
        _ => "gstreamer1.0-plugins-base",
    };
    let missing = |_| Error::System(format!("GStreamer lacks {name}; install {package}"));
    gst::ElementFactory::make(name).build().map_err(missing)
}

/// The pad of an element that has exactly one in this direction.
pub fn pad(element: &gst::Element, name: &str) -> gst::Pad {
    element.static_pad(name).expect("the element always has it")
}

/// Factories of this kind, the best first.
pub fn factories(kind: gst::ElementFactoryType) -> Vec<gst::ElementFactory> {
    let mut all = Vec::from_iter(gst::ElementFactory::factories_with_type(
        kind,
        gst::Rank::MARGINAL,
    ));
    all.sort_by_key(|factory| (std::cmp::Reverse(factory.rank()), factory.name()));
    all
}

/// GStreamer's own pool counts on idle threads, which a forked child lacks. With a new thread for each
/// task, a program may open videos before it forks its workers.
mod threads {
    use gst::prelude::*;
    use gst::subclass::TaskPoolFunction;
    use gst::subclass::prelude::*;

    pub fn adopt(status: &gst::message::StreamStatus) {
        let task = status
            .stream_status_object()
            .and_then(|value| value.get::<gst::Task>().ok());
        if let (gst::StreamStatusType::Create, Some(task)) = (status.type_(), task) {
            task.set_pool(&glib::Object::new::<Pool>());
        }
    }

    glib::wrapper! {
        pub struct Pool(ObjectSubclass<NewThreads>) @extends gst::TaskPool, gst::Object;
    }

    #[derive(Default)]
    pub struct NewThreads;

    pub struct Thread(std::thread::JoinHandle<()>);

    #[glib::object_subclass]
    impl ObjectSubclass for NewThreads {
        const NAME: &'static str = "GstHwPythonTaskPool";
        type Type = Pool;
        type ParentType = gst::TaskPool;
    }

    impl ObjectImpl for NewThreads {}

    impl GstObjectImpl for NewThreads {}

    impl TaskPoolImpl for NewThreads {
        type Handle = Thread;

        fn push(&self, task: TaskPoolFunction) -> Result<Option<Thread>, glib::Error> {
            match std::thread::Builder::new().spawn(|| task.call()) {
                Ok(thread) => Ok(Some(Thread(thread))),
                Err(cause) => Err(glib::Error::new(gst::CoreError::Thread, &cause.to_string())),
            }
        }
    }

    impl gst::TaskHandle for Thread {
        fn join(self) {
            let _ = self.0.join();
        }
    }
}
