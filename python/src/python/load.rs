//! `gsthw.load`: many requests at once, given back in their order.

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_channel::Sender;
use parking_lot::{Mutex, MutexGuard};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};

use super::arguments::{self, Selection};
use super::frames::Frames;
use super::video::Video;
use crate::batch::Batch;
use crate::decode::Request;
use crate::device::{Choice, Device};
use crate::error::Error;
use crate::index::Index;
use crate::options::Options;
use crate::source::Source;
use crate::task::{self, POLL, Task, Work};

/// Requests differ in length, so workers need others to go on with while the oldest is not done.
const REQUESTS_A_WORKER: usize = 3;

#[pyclass(frozen, module = "gsthw")]
pub struct Loader {
    options: Options,
    choice: Choice,
    read_ahead: usize,
    /// The workers end once this is gone.
    work: Sender<Work>,
    state: Mutex<State>,
}

struct State {
    /// `None` once there are no more.
    requests: Option<Py<PyIterator>>,
    /// Each with whether it is for a single frame. A request that made no sense waits for its turn too.
    started: VecDeque<PyResult<(Task<Batch>, bool)>>,
}

enum Input {
    Open(Arc<Index>),
    Closed(Source),
}

#[pyfunction]
#[pyo3(signature = (requests, *, read_ahead = None, **options))]
pub fn load(
    py: Python,
    requests: &Bound<PyAny>,
    read_ahead: Option<isize>,
    options: Option<&Bound<PyDict>>,
) -> PyResult<Loader> {
    let (requests, (options, choice)) = (requests.try_iter()?, arguments::options(options)?);
    if read_ahead.is_some_and(|count| count < 1) {
        return Err(PyValueError::new_err("read_ahead must be at least 1"));
    }
    let workers = super::open_device(py, choice)?.parallel_files();
    let read_ahead = read_ahead.map_or(REQUESTS_A_WORKER * workers, isize::unsigned_abs);
    let (work, queue) = crossbeam_channel::unbounded::<Work>();
    for _ in 0..workers.min(read_ahead) {
        let queue = queue.clone();
        task::spawn(move || queue.iter().for_each(|work| work()))?;
    }
    let state = State {
        requests: Some(requests.unbind()),
        started: VecDeque::new(),
    };
    Ok(Loader {
        options,
        choice,
        read_ahead,
        work,
        state: Mutex::new(state),
    })
}

impl Loader {
    /// Its holder may be waiting for the interpreter, or for a batch.
    fn lock(&self, py: Python) -> PyResult<MutexGuard<'_, State>> {
        loop {
            if let Some(state) = self.state.try_lock() {
                return Ok(state);
            }
            py.detach(|| drop(self.state.try_lock_for(POLL)));
            py.check_signals()?;
        }
    }

    /// Starts requests until enough are under way.
    fn top_up(&self, py: Python, state: &mut State) -> PyResult<()> {
        let device = super::open_device(py, self.choice)?;
        while state.started.len() < self.read_ahead
            && let Some(requests) = &state.requests
        {
            match requests.bind(py).clone().next() {
                None => state.requests = None,
                Some(Err(interrupt))
                    if !interrupt.is_instance_of::<pyo3::exceptions::PyException>(py) =>
                {
                    return Err(interrupt);
                }
                Some(request) => state
                    .started
                    .push_back(request.and_then(|request| self.start(&request, &device))),
            }
        }
        Ok(())
    }

    fn start(&self, request: &Bound<PyAny>, device: &Arc<Device>) -> PyResult<(Task<Batch>, bool)> {
        let no_pair = |_| PyTypeError::new_err("a request is a pair of a source and its indices");
        let [source, key]: [Bound<PyAny>; 2] = request.extract().map_err(no_pair)?;
        let input = match source.cast::<Video>() {
            Ok(video) => Input::Open(video.get().index.clone()),
            Err(_) => Input::Closed(arguments::source(&source)?),
        };
        let (selection, options, device) =
            (Selection::of(&key)?, self.options.clone(), device.clone());
        let is_single = selection.is_one();
        let (task, work) = Task::new(move |outbox| {
            let index = match input {
                Input::Open(index) => index,
                Input::Closed(source) => Arc::new(Index::new(source, &outbox.stop)?),
            };
            let frames = selection.frames(index.frames.len());
            let frames = frames.map_err(|error| error.naming(&index.source))?;
            let request = Request {
                batch_size: frames.len(),
                index,
                frames,
                options,
                device,
                shares_cores: true,
            };
            request.run(outbox)
        });
        self.work.send(work).map_err(|_| Error::Stopped)?;
        Ok((task, is_single))
    }
}

#[pymethods]
impl Loader {
    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Frames>> {
        crate::process::DRIVERS.check()?;
        let mut state = self.lock(py)?;
        self.top_up(py, &mut state)?;
        // Ctrl-C leaves the request in its place.
        let batch = match state.started.front() {
            Some(Ok((task, _))) => super::next(py, task)?,
            _ => None,
        };
        let Some((_, is_single)) = state.started.pop_front().transpose()? else {
            return Ok(None);
        };
        Ok(Some(Frames::new(
            batch.unwrap_or(Err(Error::Stopped))?,
            is_single,
        )))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        let mut state = self.lock(py)?;
        (state.requests, state.started) = Default::default();
        Ok(())
    }

    /// The requests often come from a generator of the object that holds the loader.
    fn __traverse__(&self, visit: pyo3::PyVisit) -> Result<(), pyo3::PyTraverseError> {
        self.state
            .try_lock()
            .map_or(Ok(()), |state| visit.call(&state.requests))
    }
}
