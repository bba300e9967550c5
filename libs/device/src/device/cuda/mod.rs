//! The CUDA back end, on cudarc's raw bindings: its safe layer destroys borrowed contexts and
//! leaves its own context current.

mod backend;
mod context;
mod memory;
mod stream;

use std::ffi::CStr;

pub use context::{Context, Entered};
pub use cudarc::driver::sys;
pub use stream::Stream;

use super::{Adapter, AdapterHandle, Api, Identity};
use crate::error::{Error, Result};

/// Makes a driver call, and turns its status into an error that names it.
macro_rules! cu {
    ($call:ident($($argument:expr),* $(,)?)) => {
        $crate::error::fault_point(stringify!($call)).and_then(|()| {
            let status = $crate::device::cuda::sys::$call($($argument),*);
            $crate::device::cuda::check(stringify!($call), status)
        })
    };
}
use cu;

pub fn check(call: &'static str, status: sys::CUresult) -> Result<()> {
    match status {
        sys::CUresult::CUDA_SUCCESS => Ok(()),
        sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory { call }),
        status => Err(Error::driver(call, format!("{status:?}"))),
    }
}

/// Loads the driver. cudarc panics without one, so this precedes every other call.
pub fn initialize() -> Result<()> {
    let missing = |cause: &str| Err(Error::NotFound(format!("CUDA is unavailable: {cause}")));
    // SAFETY: loading the driver runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return missing("libcuda.so.1 is missing; install the NVIDIA driver");
    }
    // SAFETY: the library is present, and the call takes no pointers.
    match unsafe { sys::cuInit(0) } {
        sys::CUresult::CUDA_SUCCESS => Ok(()),
        status => missing(&format!("{status:?}; check that nvidia-smi lists a GPU")),
    }
}

pub fn adapters() -> Result<Vec<Adapter>> {
    initialize()?;
    let mut count = 0;
    // SAFETY: the driver is initialised, and `count` is writable.
    unsafe { cu!(cuDeviceGetCount(&mut count))? };
    if count == 0 {
        let message = "CUDA lists no GPU; check CUDA_VISIBLE_DEVICES";
        return Err(Error::NotFound(message.into()));
    }
    (0..count).map(adapter).collect()
}

fn adapter(ordinal: i32) -> Result<Adapter> {
    let (mut device, mut name, mut uuid) = (0, [0u8; 256], sys::CUuuid { bytes: [0; 16] });
    // SAFETY: each output is writable, and the name's length is passed with it.
    unsafe {
        cu!(cuDeviceGet(&mut device, ordinal))?;
        cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        cu!(cuDeviceGetUuid(&mut uuid, device))?;
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    Ok(Adapter {
        api: Api::Cuda,
        index: ordinal as usize,
        handle: AdapterHandle(device as u64),
        name: name.to_string_lossy().into_owned(),
        identity: Identity::Gpu(uuid::Uuid::from_bytes(uuid.bytes.map(|byte| byte as u8))),
        is_cpu: false,
    })
}
