//! Reads and checks the arguments that `Video`, `load` and `watch` share.

use std::path::PathBuf;
use std::sync::Arc;

use gst_hw_meta::MAX_DIMENSION;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyDict, PySlice};

use crate::decode::MAX_BATCH_SIZE;
use crate::device::Choice;
use crate::error::{Error, Result};
use crate::options::{DataType, FITS, LAYOUTS, Options};
use crate::source::Source;

pub fn source(given: &Bound<PyAny>) -> PyResult<Source> {
    if let Ok(bytes) = given.extract::<PyBackedBytes>() {
        return Ok(Source::Bytes(Arc::new(bytes)));
    }
    match given.extract::<PathBuf>() {
        // The file is opened again for each request, when the working directory may be another.
        Ok(path) => Ok(Source::Path(std::path::absolute(&path).unwrap_or(path))),
        Err(_) => Err(PyTypeError::new_err(format!(
            "a source is a path or bytes, not {}",
            given.get_type().name()?
        ))),
    }
}

pub fn options(given: Option<&Bound<PyDict>>) -> PyResult<(Options, Choice)> {
    let mut choice = Choice::Best;
    let mut options = Options {
        size: None,
        fit: FITS[0],
        data_type: DataType::default(),
        layout: LAYOUTS[0],
        mean: Vec::new(),
        std: Vec::new(),
    };
    for (name, value) in given.into_iter().flatten() {
        let name: String = name.extract()?;
        let bad =
            |wanted: &str| PyValueError::new_err(format!("{name} must be {wanted}, not {value:?}"));
        let one_of = |names: &[&'static str]| {
            // This also takes `torch.float16`.
            let text = value.to_string();
            let position = names
                .iter()
                .position(|name| text.trim_start_matches("torch.") == *name);
            position.ok_or_else(|| bad(&format!("one of {names:?}")))
        };
        match name.as_str() {
            "size" | "mean" | "std" | "device" if value.is_none() => {}
            "size" => {
                options.size = Some(size(&value).ok_or_else(|| {
                    bad(&format!("(height, width), each from 1 to {MAX_DIMENSION}"))
                })?)
            }
            "fit" => options.fit = FITS[one_of(&FITS)?],
            "dtype" => {
                options.data_type = DataType::ALL[one_of(&DataType::ALL.map(DataType::name))?]
            }
            "layout" => options.layout = LAYOUTS[one_of(&LAYOUTS)?],
            "mean" => {
                options.mean = channels(&value).ok_or_else(|| bad("one finite number or three"))?
            }
            "std" => {
                let divisors =
                    channels(&value).filter(|all| all.iter().all(|&each| each as f32 != 0.0));
                options.std =
                    divisors.ok_or_else(|| bad("one finite number or three, other than zero"))?;
            }
            "device" => {
                choice = device(&value.to_string())
                    .ok_or_else(|| bad("\"cpu\", \"cuda\" or \"cuda:N\""))?
            }
            _ => return Err(PyTypeError::new_err(format!("there is no option {name:?}"))),
        }
    }
    if options.data_type == DataType::Uint8 && !(options.mean.is_empty() && options.std.is_empty())
    {
        return Err(PyValueError::new_err(
            "mean and std need dtype=\"float16\" or \"float32\"",
        ));
    }
    Ok((options, choice))
}

fn size(given: &Bound<PyAny>) -> Option<[u32; 2]> {
    let [height, width]: [u32; 2] = given.extract().ok()?;
    Some([width, height])
        .filter(|sides| sides.iter().all(|side| (1..=MAX_DIMENSION).contains(side)))
}

fn channels(given: &Bound<PyAny>) -> Option<Vec<f64>> {
    let numbers = items(given).or_else(|_| given.extract().map(|one| vec![one]));
    let numbers: Vec<f64> = numbers.ok()?;
    let is_finite = numbers.iter().all(|&number| (number as f32).is_finite());
    (is_finite && [1, 3].contains(&numbers.len())).then_some(numbers)
}

fn device(name: &str) -> Option<Choice> {
    match name {
        "cpu" => Some(Choice::Cpu),
        "cuda" => Some(Choice::Gpu(0)),
        _ => name.strip_prefix("cuda:")?.parse().ok().map(Choice::Gpu),
    }
}

pub fn batch_size(given: isize) -> PyResult<usize> {
    let size = usize::try_from(given)
        .ok()
        .filter(|size| (1..=MAX_BATCH_SIZE).contains(size));
    size.ok_or_else(|| {
        PyValueError::new_err(format!(
            "a batch has 1 to {MAX_BATCH_SIZE} frames, not {given}"
        ))
    })
}

/// The members of a list, a range, an array or a tensor. One more than a tensor holds shows that there
/// are too many.
pub fn items<'py, T: FromPyObjectOwned<'py>>(given: &Bound<'py, PyAny>) -> PyResult<Vec<T>> {
    let each = given.try_iter()?.take(MAX_BATCH_SIZE + 1);
    each.map(|item| item?.extract().map_err(Into::into))
        .collect()
}

/// Frames as Python's indexing names them, before the video's length is known.
pub enum Selection {
    One(isize),
    Many(Vec<isize>),
    Slice {
        start: Option<isize>,
        stop: Option<isize>,
        step: isize,
    },
}

impl Selection {
    pub fn of(key: &Bound<PyAny>) -> PyResult<Self> {
        if key.is_instance_of::<PySlice>() {
            let part = |name| key.getattr(name)?.extract::<Option<isize>>();
            return match part("step")?.unwrap_or(1) {
                0 => Err(PyValueError::new_err("a slice's step cannot be zero")),
                step => Ok(Self::Slice {
                    start: part("start")?,
                    stop: part("stop")?,
                    step,
                }),
            };
        }
        // A tensor with one member passes for a number too.
        let Ok(members) = items::<Bound<PyAny>>(key) else {
            return Ok(Self::One(key.extract()?));
        };
        let number = |member: &Bound<PyAny>| match member.is_instance_of::<PyBool>() {
            true => Err(PyTypeError::new_err(
                "frames are chosen by their numbers, not by a mask",
            )),
            false => member.extract(),
        };
        members
            .iter()
            .map(number)
            .collect::<PyResult<_>>()
            .map(Self::Many)
    }

    pub fn is_one(&self) -> bool {
        matches!(self, Self::One(_))
    }

    pub fn frames(&self, length: usize) -> Result<Vec<usize>> {
        let length = length as isize;
        let from_start = |number: isize| if number < 0 { number + length } else { number };
        let checked = |&number: &isize| match from_start(number) {
            frame if (0..length).contains(&frame) => Ok(frame as usize),
            _ => Err(Error::Index(format!(
                "there is no frame {number}, as it has {length}"
            ))),
        };
        match *self {
            Self::One(ref number) => Ok(vec![checked(number)?]),
            Self::Many(ref numbers) => numbers.iter().map(checked).collect(),
            Self::Slice { start, stop, step } if step > 0 => {
                let bound = |given: Option<isize>, usual| {
                    given.map_or(usual, from_start).clamp(0, length) as usize
                };
                Ok((bound(start, 0)..bound(stop, length))
                    .step_by(step as usize)
                    .collect())
            }
            Self::Slice { start, stop, step } => {
                let after = |given: Option<isize>, usual| {
                    (given.map_or(usual, from_start).clamp(-1, length - 1) + 1) as usize
                };
                Ok((after(stop, -1)..after(start, length))
                    .rev()
                    .step_by(step.unsigned_abs())
                    .collect())
            }
        }
    }
}
