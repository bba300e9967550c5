//! The few calls to CUDA that handing its memory to other libraries takes.

use std::ffi::c_void;
use std::sync::LazyLock;

use gst_hw_meta::frame::{Access, DeviceMemory};
use libloading::Library;

use crate::error::{Error, Result};
use crate::process;

const NOT_INITIALIZED: u32 = 3;
const EVENT_WITHOUT_TIMING: u32 = 2;

// SAFETY: the driver's library does nothing at loading that could harm us, and stays for good.
static DRIVER: LazyLock<Option<Library>> =
    LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.ok());

/// Gives the driver's status, or `None` if it lacks the function. The types must be the function's.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {
        DRIVER.as_ref().and_then(|driver| {
            let function = driver.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name));
            Some(function.ok()?($($argument),*))
        })
    };
}

pub fn has_gpu() -> Result<bool> {
    // SAFETY: it takes only flags.
    match unsafe { call!(cuInit(0 => u32)) } {
        Some(NOT_INITIALIZED) => Err(process::forked("CUDA")),
        status => Ok(status == Some(0)),
    }
}

/// Leaves the thread's own context as it was.
fn in_context<T>(memory: &DeviceMemory, work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: the memory keeps its context alive, and only a push that succeeded is undone.
    unsafe {
        call!(cuCtxPushCurrent_v2(memory.context => u64)).filter(|&status| status == 0)?;
        let outcome = work();
        call!(cuCtxPopCurrent_v2(&mut 0 => &mut u64));
        Some(outcome)
    }
}

/// Keeps `memory` from being reused until all the work that its context has now is done.
///
/// The stream that a DLPack consumer names is not enough. It may have moved on to others, or have
/// destroyed that one, by the time that it lets go.
pub fn fence_all_streams(memory: &DeviceMemory) {
    // SAFETY: the context is current, and the event is ours from its creation to its destruction.
    in_context(memory, || unsafe {
        let mut event = 0;
        let mut is_fenced = false;
        if call!(cuEventCreate(&mut event => &mut u64, EVENT_WITHOUT_TIMING => u32)) == Some(0) {
            is_fenced = call!(cuCtxRecordEvent(memory.context => u64, event => u64)) == Some(0)
                && memory.add_fence(event, Access::Read).is_ok();
            call!(cuEventDestroy_v2(event => u64));
        }
        // Drivers before 555 have no such event. `cudaFree` waits like this.
        if !is_fenced {
            call!(cuCtxSynchronize());
        }
    });
}

/// The first `size` bytes of `memory`, which has that many.
pub fn download(memory: &DeviceMemory, size: usize) -> Result<Vec<u8>> {
    let (mut bytes, source) = (vec![0_u8; size], memory.handle + memory.offset);
    // SAFETY: the context is current, and both sides hold `size` bytes.
    let status = in_context(memory, || unsafe {
        call!(cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast() => *mut c_void, source => u64, size => usize))
    });
    match status.flatten() {
        Some(0) => Ok(bytes),
        status => Err(Error::System(format!(
            "copying frames from the GPU failed with CUDA's status {status:?}"
        ))),
    }
}
