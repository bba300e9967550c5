//! The module `gsthw._native`. Its documentation and types are in `gsthw/_native.pyi`.

mod arguments;
mod frames;
mod load;
mod read_ahead;
mod video;
mod watch;

use std::ffi::CString;
use std::sync::{Arc, OnceLock};

use crossbeam_channel::RecvTimeoutError;
use pyo3::exceptions::{PyIndexError, PyOSError, PyRuntimeError, PyRuntimeWarning};
use pyo3::prelude::*;

use crate::device::{self, Choice, Device};
use crate::error::{Error, Result};
use crate::process;
use crate::task::{self, POLL, Stop, Task};

pyo3::create_exception!(
    gsthw,
    VideoError,
    PyOSError,
    "A file or a stream cannot be read."
);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Video(_) => VideoError::new_err(error.to_string()),
            Error::Index(_) => PyIndexError::new_err(error.to_string()),
            Error::System(_) | Error::Stopped => PyRuntimeError::new_err(error.to_string()),
        }
    }
}

/// Waits for the next result of `task`, or for its end. Other threads and Ctrl-C get their turn.
fn next<T: Send>(py: Python, task: &Task<T>) -> PyResult<Option<Result<T>>> {
    process::DRIVERS.check()?;
    loop {
        match py.detach(|| task.results.recv_timeout(POLL)) {
            Ok(result) => return Ok(Some(result)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
        }
    }
}

/// For a task that always gives a result.
fn wait<T: Send>(py: Python, task: &Task<T>) -> PyResult<T> {
    Ok(next(py, task)?.unwrap_or(Err(Error::Stopped))?)
}

/// Runs `work` without the GIL. Ctrl-C stops it.
fn run<T: Send>(py: Python, work: impl FnOnce(&Stop) -> Result<T> + Send) -> PyResult<T> {
    process::DRIVERS.check()?;
    let raised = Arc::new(OnceLock::new());
    let noted = raised.clone();
    let is_interrupted = move || {
        let handled = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
        handled.map_err(|error| noted.set(error)).is_err()
    };
    let outcome = py.detach(|| task::run_here(is_interrupted, work));
    match raised.get() {
        Some(error) => Err(error.clone_ref(py)),
        None => Ok(outcome?),
    }
}

fn open_device(py: Python, choice: Choice) -> PyResult<Arc<Device>> {
    process::DRIVERS.check()?;
    let device = match device::find(choice) {
        Some(device) => device,
        None => run(py, move |_| device::open(choice))?,
    };
    let warning = device.warning.lock().take();
    warning.map_or(Ok(()), |warning| warn(py, &warning))?;
    Ok(device)
}

fn warn(py: Python, message: &str) -> PyResult<()> {
    PyErr::warn(
        py,
        &py.get_type::<PyRuntimeWarning>(),
        &CString::new(message)?,
        1,
    )
}

#[pyfunction]
fn release(py: Python) {
    if !process::DRIVERS.is_parent() {
        py.detach(|| {
            read_ahead::stop_all();
            device::release();
        });
    }
}

#[pyfunction]
fn shut_down(py: Python) {
    if !process::DRIVERS.is_parent() {
        py.detach(task::stop_all);
    }
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("VideoError", py.get_type::<VideoError>())?;
    module.add_class::<frames::Frames>()?;
    module.add_class::<video::Video>()?;
    module.add_class::<load::Loader>()?;
    module.add_class::<watch::Watcher>()?;
    module.add_function(wrap_pyfunction!(load::load, module)?)?;
    module.add_function(wrap_pyfunction!(watch::watch, module)?)?;
    module.add_function(wrap_pyfunction!(release, module)?)?;
    let shut_down = wrap_pyfunction!(shut_down, module)?;
    py.import("atexit")?
        .call_method1("register", (shut_down,))?;
    Ok(())
}
