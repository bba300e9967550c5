//! The devices that OpenCL's drivers list.

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::Platform;
use opencl3::types::cl_device_id;

use super::cache::make_room_for_pocl;
use crate::device::{Adapter, AdapterHandle, Api, Identity};
use crate::error::{Error, Result};

/// The names of drivers.
pub const NVIDIA: &str = "NVIDIA CUDA";
pub const POCL: &str = "Portable Computing Language";

/// Every platform's devices, with the CPUs last.
pub fn adapters() -> Result<Vec<Adapter>> {
    // Some drivers list no devices to a thread that asks while another one initialises them.
    static DISCOVERY: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _guard = DISCOVERY.lock();
    make_room_for_pocl();

    let missing = |cause: &str| Err(Error::NotFound(format!("OpenCL is unavailable: {cause}")));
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
        let drivers: Vec<_> = platforms.iter().flat_map(Platform::name).collect();
        return missing(&why_no_device(&drivers));
    }
    adapters.sort_by_key(|adapter| adapter.is_cpu);
    for (index, adapter) in adapters.iter_mut().enumerate() {
        adapter.index = index;
    }
    tell_drivers_apart(&mut adapters);
    Ok(adapters)
}

fn why_no_device(drivers: &[String]) -> String {
    let cure = match drivers.iter().any(|driver| driver == POCL) {
        true => "PoCL needs a folder that it can write, so name one in POCL_CACHE_DIR",
        false => "install your GPU's OpenCL driver, or pocl-opencl-icd for the CPU",
    };
    match drivers {
        [] => format!("no driver lists a device; {cure}"),
        _ => format!("no device is listed by {}; {cure}", drivers.join(" or ")),
    }
}

/// Several drivers can list one GPU. Only one entry keeps its UUID, and so joins its family: that
/// of NVIDIA's driver, which can share frames with CUDA, or else the first.
fn tell_drivers_apart(adapters: &mut [Adapter]) {
    let mut in_turn: Vec<_> = adapters.iter_mut().collect();
    in_turn.sort_by_cached_key(|adapter| {
        platform_name(&Device::new(adapter.handle.as_ptr())).is_ok_and(|name| name != NVIDIA)
    });
    let mut taken = Vec::new();
    for adapter in in_turn {
        if taken.contains(&adapter.identity) {
            adapter.identity = Identity::Other(adapter.handle);
        }
        taken.push(adapter.identity);
    }
}

pub fn platform_name(device: &Device) -> Result<String, ClError> {
    Platform::new(device.platform()?).name()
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
