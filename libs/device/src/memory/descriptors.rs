//! Keeps imports from using up the process's file descriptors.
//!
//! A driver holds one for as long as an import lives, and pools can have thousands of frames. A new
//! descriptor is always the lowest free one, so its number tells how many are left.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// How long an import may hold its descriptor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImportLifetime {
    /// For as long as the memory is recycled.
    Allocation,
    Frame,
}

/// `None` if no descriptor can be spared, so that the frame must be copied.
pub fn import_lifetime() -> Option<ImportLifetime> {
    // SAFETY: the new descriptor is ours alone.
    let lowest_free = unsafe {
        match libc::eventfd(0, libc::EFD_CLOEXEC) {
            -1 => return None,
            probe => OwnedFd::from_raw_fd(probe).as_raw_fd() as libc::rlim_t,
        }
    };
    let limit = descriptor_limit();
    if lowest_free < limit / 2 {
        Some(ImportLifetime::Allocation)
    } else if lowest_free < limit / 4 * 3 {
        Some(ImportLifetime::Frame)
    } else {
        None
    }
}

pub fn descriptor_limit() -> libc::rlim_t {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur
}
