//! `gsthw.Video`, and the iterator over its batches.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arguments::{self, Selection};
use super::frames::Frames;
use super::read_ahead::{self, Pattern, ReadAhead};
use crate::batch::Batch;
use crate::decode::Request;
use crate::device::Choice;
use crate::index::{Index, in_seconds};
use crate::options::Options;
use crate::process;
use crate::task::Task;

#[pyclass(frozen, module = "gsthw")]
pub struct Video {
    pub index: Arc<Index>,
    options: Options,
    choice: Choice,
    pattern: Mutex<Pattern>,
    /// What it was made from, for a worker process to open it again.
    arguments: (Py<PyAny>, Py<PyDict>),
}

impl Video {
    fn start(&self, py: Python, frames: Vec<usize>, batch_size: usize) -> PyResult<Task<Batch>> {
        let request = Request {
            index: self.index.clone(),
            frames,
            batch_size,
            options: self.options.clone(),
            device: super::open_device(py, self.choice)?,
            shares_cores: false,
        };
        Ok(Task::start(|outbox| request.run(outbox))?)
    }

    fn read(&self, py: Python, frames: Vec<usize>) -> PyResult<Batch> {
        process::DRIVERS.check()?;
        let likely = self.pattern.lock().follow(&frames, self.__len__());
        let mut ahead = read_ahead::take(&self.index).filter(|ahead| ahead.gives_next(&frames));
        let batch_size = frames.len();
        if ahead.is_none() && likely.len() > batch_size {
            ahead = Some(ReadAhead {
                task: self.start(py, likely.clone(), batch_size)?,
                frames: likely.into(),
                batch_size,
            });
        }
        if let Some(ahead) = ahead {
            if let Some(Ok(batch)) = super::next(py, &ahead.task)? {
                ahead.keep_for(&self.index);
                return Ok(batch);
            }
            // The fault may lie in frames that nobody asks for.
            *self.pattern.lock() = Pattern::default();
        }
        super::wait(py, &self.start(py, frames, batch_size)?)
    }

    fn in_batches(&self, py: Python, size: usize, is_single: bool) -> PyResult<Batches> {
        let task = self.start(py, (0..self.__len__()).collect(), size)?;
        Ok(Batches { task, is_single })
    }
}

#[pymethods]
impl Video {
    #[new]
    #[pyo3(signature = (source, **options))]
    fn new(py: Python, source: Bound<PyAny>, options: Option<Bound<PyDict>>) -> PyResult<Self> {
        let (place, (checked, choice)) = (
            arguments::source(&source)?,
            arguments::options(options.as_ref())?,
        );
        let index = super::run(py, |stop| {
            process::start().and_then(|()| Index::new(place, stop))
        })?;
        Ok(Self {
            index: Arc::new(index),
            options: checked,
            choice,
            pattern: Mutex::default(),
            arguments: (
                source.unbind(),
                options.unwrap_or_else(|| PyDict::new(py)).unbind(),
            ),
        })
    }

    fn __len__(&self) -> usize {
        self.index.frames.len()
    }

    #[getter]
    fn fps(&self) -> f64 {
        self.index.fps
    }

    #[getter]
    fn duration(&self) -> f64 {
        in_seconds(self.index.duration)
    }

    #[getter]
    fn picture_size(&self) -> (u32, u32) {
        let [width, height] = self.index.size();
        (height, width)
    }

    #[getter]
    fn times(&self) -> Vec<f64> {
        self.index
            .frames
            .iter()
            .map(|frame| in_seconds(frame.time))
            .collect()
    }

    fn __getitem__(&self, py: Python, key: &Bound<PyAny>) -> PyResult<Frames> {
        let selection = Selection::of(key)?;
        let frames = selection.frames(self.__len__());
        let batch = self.read(
            py,
            frames.map_err(|error| error.naming(&self.index.source))?,
        )?;
        Ok(Frames::new(batch, selection.is_one()))
    }

    fn at(&self, py: Python, seconds: &Bound<PyAny>) -> PyResult<Frames> {
        let (times, is_single) = match seconds.try_iter() {
            Ok(_) => (arguments::items(seconds)?, false),
            Err(_) => (vec![seconds.extract()?], true),
        };
        let frames = times.into_iter().map(|time| self.index.frame_at(time));
        let batch = self.read(py, frames.collect::<Result<_, _>>()?)?;
        Ok(Frames::new(batch, is_single))
    }

    fn batches(&self, py: Python, size: isize) -> PyResult<Batches> {
        self.in_batches(py, arguments::batch_size(size)?, false)
    }

    fn __iter__(&self, py: Python) -> PyResult<Batches> {
        self.in_batches(py, 1, true)
    }

    fn __getnewargs_ex__(&self) -> ((&Py<PyAny>,), &Py<PyDict>) {
        ((&self.arguments.0,), &self.arguments.1)
    }

    fn __repr__(&self) -> String {
        let ((height, width), source) = (self.picture_size(), &self.index.source);
        format!(
            "<gsthw.Video {source}: {} frames of {width}x{height}>",
            self.__len__()
        )
    }
}

impl Drop for Video {
    fn drop(&mut self) {
        if !process::DRIVERS.is_parent() {
            read_ahead::take(&self.index);
        }
    }
}

#[pyclass(frozen, module = "gsthw")]
pub struct Batches {
    task: Task<Batch>,
    is_single: bool,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Frames>> {
        let batch = super::next(py, &self.task)?.transpose()?;
        Ok(batch.map(|batch| Frames::new(batch, self.is_single)))
    }
}
