//! One set of devices for all tests, as a GPU takes a quarter of a second to open a context.

use std::sync::{Arc, LazyLock};

use gst::prelude::*;
use gst_hw_device::{Binding, Device, cuda};
use gst_hw_meta::Api;
use gst_hw_meta::context::DEVICE_CONTEXT;

struct Shared {
    context: gst::Context,
    _opencl: Option<Arc<Device>>,
    /// Kept outside the set, whose OpenCL device would otherwise always allocate through CUDA.
    _cuda: Option<cuda::Context>,
}

/// Gives an element or a bin the tests' devices.
pub fn share_devices(element: &impl IsA<gst::Element>) {
    static SHARED: LazyLock<Shared> = LazyLock::new(|| {
        let owner = gst::Bin::new();
        let binding = Binding::new(&owner, "").unwrap();
        let gpu = cuda::adapters().ok().map(|adapters| adapters[0].clone());
        Shared {
            context: owner.context(DEVICE_CONTEXT).unwrap(),
            _opencl: binding.device(Api::OpenCl, None).ok(),
            _cuda: gpu.map(|gpu| cuda::Context::primary(&gpu).unwrap()),
        }
    });
    element.set_context(&SHARED.context);
}
