//! The devices that OpenCL's drivers list.

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::types::cl_device_id;

use crate::device::{Adapter, AdapterHandle, Api, Identity};
use crate::error::{Error, Result};

/// Every platform's devices, with the CPUs last.
pub fn adapters() -> Result<Vec<Adapter>> {
    // Some drivers list no devices to a thread that asks while another one initialises them.
    static DISCOVERY: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _guard = DISCOVERY.lock();

    let missing = |cause| Err(Error::NotFound(format!("OpenCL is unavailable: {cause}")));
    let platforms = match opencl3::platform::get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
            return missing(
                "libOpenCL.so.1 is missing; install ocl-icd-libopencl1 and your GPU's OpenCL \
                 driver, or pocl-opencl-icd for the CPU",
            );
        }
        platforms => platforms.unwrap_or_default(),
    };
    // One broken driver must not hide the others.
    let devices = platforms
        .iter()
        .flat_map(|p| p.get_devices(CL_DEVICE_TYPE_ALL));
    let mut adapters: Vec<_> = devices.flatten().flat_map(adapter).collect();
    if adapters.is_empty() {
        return missing(
            "no driver lists a device; install your GPU's OpenCL driver, or pocl-opencl-icd \
             for the CPU",
        );
    }
    adapters.sort_by_key(|adapter| adapter.is_cpu);
    for (index, adapter) in adapters.iter_mut().enumerate() {
        adapter.index = index;
    }
    Ok(adapters)
}

pub fn adapter(id: cl_device_id) -> Result<Adapter, ClError> {
    let device = Device::new(id);
    let is_cpu = device.dev_type()? & CL_DEVICE_TYPE_CPU != 0;
    // Several CPU devices can report one UUID.
    let has_uuid = !is_cpu && device.extensions()?.contains("cl_khr_device_uuid");
    Ok(Adapter {
        api: Api::OpenCl,
        index: 0,
        handle: AdapterHandle::from_ptr(id),
        name: device.name()?.trim().to_owned(),
        identity: match has_uuid {
            true => Identity::Gpu(uuid::Uuid::from_bytes(device.uuid_khr()?)),
            false => Identity::Other(AdapterHandle::from_ptr(id)),
        },
        is_cpu,
    })
}
