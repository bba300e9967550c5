//! The resources that this process holds.

use std::fmt;
use std::time::Duration;

use gst_hw_device::cuda;

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub resident_mib: usize,
    /// In use on the first CUDA GPU, by any process.
    pub gpu_mib: usize,
    pub threads: usize,
    pub descriptors: usize,
}

impl Usage {
    pub fn now() -> Self {
        // SAFETY: it only hands back what has been freed, which would otherwise count as resident.
        unsafe { libc::malloc_trim(0) };
        let entries = |folder| std::fs::read_dir(folder).unwrap().count();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let resident = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))
            .unwrap();
        let resident: usize = resident.trim_end_matches("kB").trim().parse().unwrap();
        Self {
            resident_mib: resident >> 10,
            gpu_mib: gpu_bytes().unwrap_or(0) >> 20,
            threads: entries("/proc/self/task"),
            descriptors: entries("/proc/self/fd"),
        }
    }
}

/// The CPU time so far of the process or of this thread, as `clock` says.
pub fn cpu_time(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is live.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn gpu_bytes() -> Option<usize> {
    let context = cuda::Context::primary(cuda::adapters().ok()?.first()?).ok()?;
    let (free, total) = context.memory().ok()?;
    Some((total - free) as usize)
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            resident_mib,
            gpu_mib,
            threads,
            descriptors,
        } = self;
        write!(
            f,
            "{resident_mib} MiB resident, {gpu_mib} MiB on the GPU, {threads} threads, {descriptors} descriptors"
        )
    }
}
