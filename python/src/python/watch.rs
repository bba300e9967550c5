//! `gsthw.watch`.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::arguments;
use super::frames::Frames;
use crate::process;
use crate::task::POLL;
use crate::watch::{Notice, Settings, Watch, uri_for};

#[pyclass(frozen, module = "gsthw")]
pub struct Watcher(Watch);

#[pyfunction]
#[pyo3(signature = (uris, *, batch_size = None, timeout = 0.04, reconnect_after = 10.0, **options))]
pub fn watch(
    py: Python,
    uris: &Bound<PyAny>,
    batch_size: Option<isize>,
    timeout: f64,
    reconnect_after: f64,
    options: Option<&Bound<PyDict>>,
) -> PyResult<Watcher> {
    if uris.is_instance_of::<PyString>() {
        return Err(PyTypeError::new_err("uris must be a list, even of one"));
    }
    let (locations, (options, choice)) = (
        arguments::items::<PathBuf>(uris)?,
        arguments::options(options)?,
    );
    if locations.is_empty() {
        return Err(PyValueError::new_err("there are no streams to watch"));
    }
    let batch_size = arguments::batch_size(batch_size.unwrap_or(locations.len() as isize))?;
    let (timeout, reconnect_after) = (
        seconds("timeout", timeout)?,
        seconds("reconnect_after", reconnect_after)?,
    );
    // Network sources use GLib's own threads.
    process::GSTREAMER.check()?;
    let device = super::open_device(py, choice)?;
    let uri =
        |(number, location): (usize, &PathBuf)| {
            uri_for(location).ok_or_else(|| PyValueError::new_err(format!(
            "GStreamer has no source for the kind of URI that stream {number} has; most are in \
             gstreamer1.0-plugins-good and gstreamer1.0-plugins-bad"
        )))
        };
    let settings = Settings {
        uris: locations
            .iter()
            .enumerate()
            .map(uri)
            .collect::<PyResult<_>>()?,
        batch_size,
        timeout,
        reconnect_after,
        options,
        device,
    };
    Ok(Watcher(Watch::start(settings)?))
}

fn seconds(name: &str, given: f64) -> PyResult<Duration> {
    let bad = |_| PyValueError::new_err(format!("{name} must be a number of seconds, not {given}"));
    Duration::try_from_secs_f64(given.min(u32::MAX.into())).map_err(bad)
}

#[pymethods]
impl Watcher {
    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Frames>> {
        process::DRIVERS.check()?;
        let (watch, mut has_ended) = (&self.0, false);
        while watch.task.stop.check().is_ok() {
            for notice in watch.notices.try_iter() {
                match notice {
                    Notice::Lost(cause) => super::warn(py, &format!("reconnecting to {cause}"))?,
                    Notice::Failed(cause) => return Err(cause.into()),
                }
            }
            if has_ended {
                super::next(py, &watch.task)?.transpose()?;
                break;
            }
            match py.detach(|| watch.batches.recv_timeout(POLL)) {
                Ok(batch) => return Ok(Some(Frames::new(batch, false))),
                Err(RecvTimeoutError::Disconnected) => has_ended = true,
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            }
        }
        Ok(None)
    }

    #[getter]
    fn dropped(&self) -> u64 {
        self.0.dropped.load(Relaxed)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.0.task.stop.set();
        while super::next(py, &self.0.task)?.is_some() {}
        self.0.batches.try_iter().count();
        Ok(())
    }

    fn __enter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __exit__(
        &self,
        py: Python,
        _kind: &Bound<PyAny>,
        _error: &Bound<PyAny>,
        _trace: &Bound<PyAny>,
    ) -> PyResult<()> {
        self.close(py)
    }
}
