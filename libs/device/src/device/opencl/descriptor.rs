//! A DMA-BUF's descriptor in a driver's hands.
//!
//! By the specification the driver closes it, but Intel's does not always. So we close what is left
//! after the buffer's release. That must never hit someone else's descriptor with the same number,
//! so the number is far above those in use, and must still name the same DMA-BUF.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use parking_lot::{Mutex, MutexGuard};

use crate::memory::descriptor_limit;

/// The kernel's table grows to the highest number in use.
const HIGHEST_START: u64 = 16384;

/// Keeps a number from being given out again between its check and its closing.
static NUMBERS: Mutex<()> = Mutex::new(());

pub struct LentDescriptor {
    number: RawFd,
    file: Option<(u64, u64)>,
}

impl LentDescriptor {
    /// A duplicate of `fd`. Hold the guard until the driver has imported it.
    pub fn new(fd: BorrowedFd) -> io::Result<(Self, MutexGuard<'static, ()>)> {
        let start = (descriptor_limit() / 4 * 3).min(HIGHEST_START) as RawFd;
        let guard = NUMBERS.lock();
        // SAFETY: the call takes only numbers.
        let number = unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_DUPFD_CLOEXEC, start) };
        if number < 0 {
            return Err(io::Error::last_os_error());
        }
        let file = file_of(number);
        Ok((Self { number, file }, guard))
    }

    pub fn number(&self) -> RawFd {
        self.number
    }
}

impl Drop for LentDescriptor {
    fn drop(&mut self) {
        let _guard = NUMBERS.lock();
        if file_of(self.number).is_some_and(|file| Some(file) == self.file) {
            // SAFETY: the descriptor is still the one that `new` made.
            unsafe { libc::close(self.number) };
        }
    }
}

/// The device and the inode, if the descriptor is open.
fn file_of(number: RawFd) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: a successful call fills `status`.
    let status =
        unsafe { (libc::fstat(number, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}
