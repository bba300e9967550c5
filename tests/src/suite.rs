//! Runs each test on every device present, and reports the tests that cannot run as skipped.

use std::any::type_name;

use gst_hw_device::{Adapter, cuda, opencl};
use gst_hw_meta::Api;
use libtest_mimic::{Arguments, Trial};

#[derive(Debug, Clone)]
pub struct TestDevice {
    /// The value for the `device` property.
    pub selector: String,
    pub api: Api,
    pub is_cpu: bool,
    /// The `CUdevice` or `cl_device_id`.
    pub handle: u64,
}

impl TestDevice {
    pub fn all() -> Vec<Self> {
        let lists = [cuda::adapters(), opencl::adapters()];
        let describe = |adapter: Adapter| Self {
            selector: adapter.selector(),
            api: adapter.api,
            is_cpu: adapter.is_cpu,
            handle: adapter.handle().0,
        };
        lists
            .into_iter()
            .flatten()
            .flatten()
            .map(describe)
            .collect()
    }
}

/// A test is named after its function.
pub struct Suite {
    devices: Vec<TestDevice>,
    trials: Vec<Trial>,
}

impl Suite {
    /// Call it first in `main`, before any thread exists.
    pub fn start() -> Self {
        // SAFETY: the process has one thread. This makes PoCL present two devices.
        unsafe { std::env::set_var("POCL_DEVICES", "pthread pthread") };
        crate::init();
        let mut suite = Self {
            devices: TestDevice::all(),
            trials: Vec::new(),
        };
        let mut needed = vec![(
            "an_opencl_device_is_present",
            suite.has(|d| d.api == Api::OpenCl),
        )];
        if std::env::var_os("HW_TEST_REQUIRE_GPU").is_some() {
            needed.push(("a_gpu_is_present", suite.has_gpu()));
        }
        for (name, is_present) in needed {
            let check = move || is_present.then_some(()).ok_or("it is missing".into());
            suite.trials.push(Trial::test(name, check));
        }
        suite
    }

    pub fn devices(&self) -> &[TestDevice] {
        &self.devices
    }

    fn has(&self, is_wanted: impl Fn(&TestDevice) -> bool) -> bool {
        self.devices.iter().any(is_wanted)
    }

    /// Whether there is a GPU with both CUDA and OpenCL.
    pub fn has_gpu(&self) -> bool {
        Api::ALL
            .into_iter()
            .all(|api| self.has(|d| d.api == api && !d.is_cpu))
    }

    pub fn test<F: FnOnce() + Send + 'static>(&mut self, test: F) {
        self.add::<F>("", None, test);
    }

    /// Skips the test unless `condition` holds. `need` says what is missing then.
    pub fn test_if<F: FnOnce() + Send + 'static>(&mut self, condition: bool, need: &str, test: F) {
        self.add::<F>("", (!condition).then_some(need), test);
    }

    pub fn on_gpu<F: FnOnce() + Send + 'static>(&mut self, test: F) {
        self.test_if(self.has_gpu(), "an NVIDIA GPU", test);
    }

    pub fn on_each_device<F: Fn(&TestDevice) + Copy + Send + 'static>(&mut self, test: F) {
        self.on_each(Api::Cuda, test);
        self.on_each(Api::OpenCl, test);
    }

    /// Runs the test on each GPU of `api`, and on one CPU device.
    pub fn on_each<F: Fn(&TestDevice) + Copy + Send + 'static>(&mut self, api: Api, test: F) {
        let of_api = self
            .devices
            .iter()
            .filter(|device| device.api == api)
            .cloned();
        let (cpus, gpus): (Vec<_>, Vec<_>) = of_api.partition(|device| device.is_cpu);
        if gpus.is_empty() {
            self.add::<F>(&format!("/{api}-gpu"), Some("a GPU"), || {
                unreachable!("it is skipped")
            });
        }
        for device in gpus.into_iter().chain(cpus.into_iter().take(1)) {
            self.add::<F>(&format!("/{}", device.selector), None, move || {
                test(&device)
            });
        }
    }

    fn add<F>(&mut self, suffix: &str, lacks: Option<&str>, test: impl FnOnce() + Send + 'static) {
        let (_crate, path) = type_name::<F>()
            .split_once("::")
            .expect("tests are in a crate");
        let trial = Trial::test(format!("{path}{suffix}"), || {
            test();
            Ok(())
        });
        self.trials.push(match lacks {
            Some(need) => trial
                .with_ignored_flag(true)
                .with_kind(format!("skipped: needs {need}")),
            None => trial,
        });
    }

    pub fn run_in_turn(self) -> std::process::ExitCode {
        let arguments = Arguments {
            test_threads: Some(1),
            ..Arguments::from_args()
        };
        libtest_mimic::run(&arguments, self.trials).exit_code()
    }

    pub fn run(self) -> std::process::ExitCode {
        libtest_mimic::run(&Arguments::from_args(), self.trials).exit_code()
    }
}
