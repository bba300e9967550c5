//! OpenCL's status codes, as errors.

use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError};

use crate::error::{Error, Result, fault_point};

/// Makes a driver call, and turns its status into an error that names it.
pub fn cl<T, E: Into<ClError>>(
    call: &'static str,
    make: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    fault_point(call)?;
    make().map_err(|status| error(call, status.into()))
}

pub fn error(call: &'static str, status: ClError) -> Error {
    match status.0 {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => Error::OutOfMemory { call },
        _ => Error::driver(call, status),
    }
}
