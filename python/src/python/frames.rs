//! `gsthw.Frames`: a batch, as other libraries take it.

use std::sync::Arc;

use dlpark::ffi::{DLDataType, DLDevice};
use dlpark::metadata::Dynamic;
use dlpark::python::ExportRequest;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::{PyBufferError, PyIndexError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::batch::Batch;
use crate::options::DataType;

#[pyclass(frozen, module = "gsthw")]
pub struct Frames(Arc<Batch>);

impl Frames {
    /// A frame that `is_single` has no dimension for the batch.
    pub fn new(mut batch: Batch, is_single: bool) -> Self {
        batch.shape.drain(..usize::from(is_single));
        Self(Arc::new(batch))
    }

    fn place(&self) -> DLDevice {
        self.0
            .gpu
            .map_or(DLDevice::CPU, |number| DLDevice::cuda(number as i32))
    }

    fn copy_to_host(&self, py: Python) -> PyResult<Self> {
        Ok(Self(Arc::new(py.detach(|| self.0.copy_to_host())?)))
    }

    fn export<M: ManagedTensorBase>(&self) -> PyResult<Managed<M>> {
        let described = Dynamic::compact(self.0.shape.clone()).initialize_as::<M>(self.0.clone());
        let mut tensor = described.map_err(|error| PyBufferError::new_err(error.to_string()))?;
        tensor.set_data(self.0.lend()).set_device(self.place());
        tensor.set_dtype(match self.0.data_type {
            DataType::Uint8 => DLDataType::U8,
            DataType::Float16 => DLDataType::F16,
            DataType::Float32 => DLDataType::F32,
        });
        // SAFETY: the tensor holds the batch, whose memory has this shape with no gaps.
        Ok(unsafe { tensor.finish() })
    }
}

#[pymethods]
impl Frames {
    /// The pixels are finished before Python sees them, so no stream has anything to wait for.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__(
        &self,
        py: Python,
        stream: Option<&Bound<PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        let request = ExportRequest::parse(stream, max_version, dl_device, copy)?;
        let is_for_host = request.device().unwrap_or(self.place()) == DLDevice::CPU;
        if is_for_host && copy.unwrap_or(self.0.gpu.is_some()) {
            return self
                .copy_to_host(py)?
                .__dlpack__(py, None, max_version, None, None);
        }
        let (legacy, versioned) = (|| self.export(), || self.export());
        request.export_zero_copy(py, self.place(), DlpackFlags::empty(), legacy, versioned)
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        (self.place().device_type.0, self.place().device_id)
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let on_host = match (self.0.gpu, copy) {
            (Some(_), Some(false)) => {
                return Err(PyValueError::new_err(
                    "frames on a GPU reach NumPy only by a copy",
                ));
            }
            (Some(_), _) | (_, Some(true)) => self.copy_to_host(py)?,
            (None, _) => Self(self.0.clone()),
        };
        let (numpy, keywords) = (py.import("numpy")?, PyDict::new(py));
        keywords.set_item("dtype", dtype)?;
        numpy.call_method(
            "asarray",
            (numpy.call_method1("from_dlpack", (on_host,))?,),
            Some(&keywords),
        )
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.shape)
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.data_type.name()
    }

    #[getter]
    fn device(&self) -> String {
        self.0
            .gpu
            .map_or("cpu".into(), |number| format!("cuda:{number}"))
    }

    #[getter]
    fn times(&self) -> Vec<f64> {
        self.0.times.clone()
    }

    #[getter]
    fn streams(&self) -> Vec<u64> {
        self.0.slots.iter().map(|slot| slot.pad).collect()
    }

    #[getter]
    fn picture_sizes(&self) -> Vec<(u32, u32)> {
        let sizes = self.0.slots.iter().map(|slot| slot.upright_size);
        sizes.map(|[width, height]| (height, width)).collect()
    }

    fn to_picture(&self, frame: usize, r#box: &Bound<PyAny>) -> PyResult<(f64, f64, f64, f64)> {
        let no_frame =
            || PyIndexError::new_err(format!("there is no frame {frame} in {}", self.__repr__()));
        let slot = self.0.slots.get(frame).ok_or_else(no_frame)?;
        let no_box = |_| PyValueError::new_err("a box is (left, top, right, bottom)");
        let corners = super::arguments::items::<f64>(r#box)?
            .try_into()
            .map_err(no_box)?;
        Ok(slot.to_upright.bounds(corners).into())
    }

    fn __len__(&self) -> usize {
        self.0.shape[0]
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(PyTypeError::new_err(
            "Frames cannot be pickled; pass on torch.from_dlpack(frames) or numpy.asarray(frames)",
        ))
    }

    fn __repr__(&self) -> String {
        format!(
            "<gsthw.Frames {:?} {} on {}>",
            self.0.shape,
            self.dtype(),
            self.device()
        )
    }
}
