//! The devices that the package holds, each with its batchers that are not in use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gst::prelude::*;
use parking_lot::Mutex;

use crate::batcher::Batcher;
use crate::error::{Error, Result};
use crate::pipeline::{Pipeline, element};
use crate::{cuda, process};

/// A batcher that nobody has wanted for this long goes when another comes back.
const IDLE_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Choice {
    Best,
    Cpu,
    Gpu(u32),
}

/// The plugin keeps nothing in statics, so this is what keeps the devices open.
static OPEN: Mutex<BTreeMap<Choice, Arc<Device>>> = Mutex::new(BTreeMap::new());

pub struct Device {
    /// A [`Batcher`] with its only input, and when it came back. The oldest is first.
    idle: Mutex<Vec<(Batcher, gst::Pad, Instant)>>,
    context: gst::Context,
    /// The elements' `device`.
    pub selector: String,
    /// The GPU that the tensors are on.
    pub gpu: Option<u32>,
    /// Those that `hwnvdec` can use.
    pub engines: usize,
    /// Why a GPU that is there was passed over, until the user has been told.
    pub warning: Mutex<Option<String>>,
}

/// Gives the device if it is open, without waiting.
pub fn find(choice: Choice) -> Option<Arc<Device>> {
    OPEN.try_lock()?.get(&choice).cloned()
}

pub fn open(choice: Choice) -> Result<Arc<Device>> {
    process::start()?;
    open_in(&mut OPEN.lock(), choice)
}

/// Each device closes once the work on it has ended and its last tensor has gone.
pub fn release() {
    let open = std::mem::take(&mut *OPEN.lock());
    drop(open);
}

fn open_in(open: &mut BTreeMap<Choice, Arc<Device>>, choice: Choice) -> Result<Arc<Device>> {
    if let Some(device) = open.get(&choice) {
        return Ok(device.clone());
    }
    process::DRIVERS.claim();
    let device = match choice {
        Choice::Best if cuda::has_gpu()? => open_in(open, Choice::Gpu(0)).or_else(|cause| {
            let device = Device::new("", None)?;
            *device.warning.lock() = Some(format!("gsthw is not using the GPU: {cause}"));
            Ok::<_, Error>(device)
        })?,
        Choice::Best => Device::new("", None)?,
        Choice::Cpu => Device::new("opencl:cpu", None)?,
        Choice::Gpu(number) => {
            let cure = match cuda::has_gpu()? {
                true => {
                    ". If OpenCL lacks the GPU, install nvidia-opencl-icd, or in a container write \
                         libnvidia-opencl.so.1 into /etc/OpenCL/vendors/nvidia.icd"
                }
                false => "",
            };
            let device = Device::new(&format!("cuda:{number}"), Some(number));
            device.map_err(|cause| Error::System(format!("{cause}{cure}")))?
        }
    };
    Ok(open.entry(choice).or_insert(device).clone())
}

impl Device {
    fn new(selector: &str, gpu: Option<u32>) -> Result<Arc<Self>> {
        let context = gst_hw_meta::context::lasting_devices();
        let mut device = Self {
            idle: Mutex::default(),
            context: context.ok_or_else(|| Error::System("the hw plugin is not loaded".into()))?,
            selector: selector.into(),
            gpu,
            engines: 0,
            warning: Mutex::default(),
        };
        let (batcher, input) = device.take_batcher()?;
        device.give_back(batcher, input);
        if gpu.is_some() {
            device.engines = device.hardware_decoder()?.property::<u32>("engines") as usize;
        }
        if gpu.is_some() && device.engines == 0 {
            let warning = "gsthw is decoding in software, as libnvcuvid.so.1 is missing or the GPU has \
                 no decoder; in a container, add video to NVIDIA_DRIVER_CAPABILITIES";
            *device.warning.get_mut() = Some(warning.into());
        }
        Ok(Arc::new(device))
    }

    pub fn pipeline(&self) -> Pipeline {
        let pipeline = Pipeline::new();
        pipeline.bin.set_context(&self.context);
        pipeline
    }

    pub fn hardware_decoder(&self) -> Result<gst::Element> {
        let decoder = element("hwnvdec")?;
        decoder.set_context(&self.context);
        decoder.set_property("device", &self.selector);
        Ok(decoder)
    }

    /// How many files it takes at once to keep the decoders busy.
    pub fn parallel_files(&self) -> usize {
        match self.engines {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            // The driver spreads sessions unevenly, so two for each leave some engines idle.
            engines => 3 * engines,
        }
    }

    /// A batcher and its input. One that has been used has its queues, filters and memory ready.
    pub fn take_batcher(&self) -> Result<(Batcher, gst::Pad)> {
        if let Some((batcher, input, _)) = self.idle.lock().pop() {
            return Ok((batcher, input));
        }
        let batcher = Batcher::new(self)?;
        let input = batcher.new_input()?;
        Ok((batcher, input))
    }

    pub fn give_back(&self, batcher: Batcher, input: gst::Pad) {
        let mut idle = self.idle.lock();
        idle.push((batcher, input, Instant::now()));
        let stale = idle.partition_point(|(.., since)| since.elapsed() > IDLE_LIFETIME);
        let _stopped_outside_the_lock = Vec::from_iter(idle.drain(..stale));
        drop(idle);
    }
}
