//! What is remembered on disk about a device: its compiled programs, and whether it works.
//!
//! An entry is named by a digest of all that it depends on, and starts with a digest of its
//! contents. So one that is stale, damaged or missing costs only time.

use std::ffi::{CString, c_char};
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{env, io};

use opencl3::device::Device;
use opencl3::error_codes::ClError;
use opencl3::platform::Platform;

use crate::device::CAT;

/// The oldest go beyond this many. A program takes some hundred kilobytes.
const MAX_ENTRIES: usize = 1000;
const DIGEST_LENGTH: usize = 64;

pub struct Cache {
    /// The device, and the version of its driver.
    owner: String,
}

impl Cache {
    pub(super) fn of(device: &Device) -> Result<Self, ClError> {
        let platform = Platform::new(device.platform()?);
        let parts = [
            platform.name()?,
            platform.version()?,
            device.name()?,
            device.version()?,
            device.driver_version()?,
        ];
        Ok(Self {
            owner: parts.join("\n"),
        })
    }

    pub fn load(&self, key: &str) -> Option<Vec<u8>> {
        let entry = fs::read(folder()?.join(self.name(key))).ok()?;
        let (stated, contents) = entry.split_at_checked(DIGEST_LENGTH)?;
        (stated == digest(contents).as_bytes()).then(|| contents.to_vec())
    }

    pub fn store(&self, key: &str, contents: &[u8]) {
        let Some(folder) = folder() else {
            return;
        };
        let entry = [digest(contents).as_bytes(), contents].concat();
        // Other processes see all of the file or none.
        let written = glib::file_set_contents(folder.join(self.name(key)), &entry);
        if let Err(cause) = written.map_err(io::Error::other).and(prune(&folder)) {
            gst::info!(CAT, "cannot keep the cache in {folder:?}: {cause}");
        }
    }

    fn name(&self, key: &str) -> String {
        digest(format!("{}\n{key}", self.owner).as_bytes())
    }
}

fn digest(bytes: &[u8]) -> String {
    let digest = glib::compute_checksum_for_data(glib::ChecksumType::Sha256, bytes);
    digest.expect("GLib knows SHA-256").into()
}

fn prune(folder: &Path) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        if let Ok(metadata) = entry.metadata()
            && metadata.is_file()
        {
            entries.push((metadata.modified()?, entry.path()));
        }
    }
    entries.sort();
    let mut oldest = entries.iter().rev().skip(MAX_ENTRIES);
    oldest.try_for_each(|(_, path)| fs::remove_file(path))
}

fn folder() -> Option<PathBuf> {
    folder_at_home().or_else(temporary_folder)
}

fn folder_at_home() -> Option<PathBuf> {
    let folder = glib::user_cache_dir().join("gst-plugins-hw");
    can_write_in(&folder).then_some(folder)
}

/// For a read-only home. What is in it gets run, so it must be ours alone.
fn temporary_folder() -> Option<PathBuf> {
    // SAFETY: the call takes nothing and cannot fail.
    let user = unsafe { libc::geteuid() };
    let folder = env::temp_dir().join(format!("gst-plugins-hw-{user}"));
    let is_private =
        |own: fs::Metadata| own.is_dir() && own.uid() == user && own.mode() & 0o77 == 0;
    (can_write_in(&folder) && folder.symlink_metadata().is_ok_and(is_private)).then_some(folder)
}

/// Makes the folder, if it is missing.
fn can_write_in(folder: &Path) -> bool {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let name = CString::new(folder.as_os_str().as_bytes()).unwrap_or_default();
    // SAFETY: the name is a C string.
    made.is_ok() && unsafe { libc::eaccess(name.as_ptr(), libc::W_OK) } == 0
}

/// PoCL compiles through files, and lists no device unless it can write some. With a read-only home
/// this gives it a folder, before it starts. Only the environment can tell it of one.
pub(super) fn make_room_for_pocl() {
    const VARIABLE: &str = "POCL_CACHE_DIR";
    if env::var_os(VARIABLE).is_none()
        && folder_at_home().is_none()
        && let Some(folder) = temporary_folder()
    {
        let value = folder.join("pocl");
        gst::info!(CAT, "home is read-only, so {VARIABLE} is now {value:?}");
        add_to_environment(&[VARIABLE.as_bytes(), value.as_os_str().as_bytes()].join(&b'='));
    }
}

/// `setenv` may free the list that another thread is reading. This leaves the old one as it is.
fn add_to_environment(assignment: &[u8]) {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    let mut list = vec![CString::new(assignment).unwrap_or_default().into_raw()];
    // SAFETY: the list is null or ends in null, as does the new one, which is never freed.
    unsafe {
        let current = AtomicPtr::from_ptr(&raw mut environ);
        let mut next = current.load(Ordering::Acquire);
        while !next.is_null() && !next.read().is_null() {
            list.push(next.read());
            next = next.add(1);
        }
        list.push(std::ptr::null_mut());
        current.store(list.leak().as_mut_ptr(), Ordering::Release);
    }
}
