//! Keeps imports from using up the process's file descriptors.
//!
//! A driver holds one for as long as an import lives, and pools can have thousands of frames. A new
//! descriptor is always the lowest free one, so its number tells how many are left.

use std::os::fd::{AsRawFd, OwnedFd};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Supply {
    /// The import may stay with its allocation.
    Ample,
    /// The import must end with its frame.
    Short,
    /// The frame must be copied instead.
    Reserved,
}

impl Supply {
    pub fn after(newest: &OwnedFd) -> Self {
        let mut limit = libc::rlimit {
            rlim_cur: libc::RLIM_INFINITY,
            rlim_max: 0,
        };
        // SAFETY: `limit` is writable.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        match newest.as_raw_fd() as libc::rlim_t / (limit.rlim_cur / 4).max(1) {
            0 | 1 => Self::Ample,
            2 => Self::Short,
            _ => Self::Reserved,
        }
    }
}
