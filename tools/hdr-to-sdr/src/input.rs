//! The file to convert.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gst_hw_container::{File as _, Headers};

use crate::options::Settings;

pub struct Input {
    pub path: PathBuf,
    pub file: File,
    pub headers: Headers,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        let mut file = open(path).with_context(|| format!("cannot read {name}"))?;
        let headers = gst_hw_container::read(&mut file);
        Ok(Self {
            path: path.into(),
            headers: headers.with_context(|| format!("cannot convert {name}"))?,
            file,
        })
    }
}

fn open(path: &Path) -> Result<File> {
    // Opening a pipe could block, so look first.
    let metadata = path.metadata()?;
    ensure!(
        !metadata.is_dir(),
        "it is a folder; to convert its videos, name a folder for them with --output-dir"
    );
    ensure!(
        metadata.is_file(),
        "it is a pipe or device; name a video file"
    );
    ensure!(metadata.len() > 0, "it is empty; name a video file");
    Ok(File::open(path)?)
}

/// Written into an output, so that a later run knows what it was made from. Both are hashes.
#[derive(Clone, PartialEq)]
pub struct Stamp {
    /// Of the input's size, its two ends and the settings. It survives a move or a copy.
    pub job: String,
    pub path: String,
}

impl Stamp {
    pub fn new(path: &Path, settings: &Settings) -> Result<Self> {
        const END: u64 = 64 << 10;

        let mut file = open(path)?;
        let size = file.length()?;
        let (head, tail) = (0..END, size.saturating_sub(END)..size);
        let words = format!("{size} {settings:?}").into_bytes();
        let job = [words, file.bytes(head)?, file.bytes(tail)?].concat();
        Ok(Self {
            job: hash(&job),
            path: hash(path.canonicalize()?.as_os_str().as_encoded_bytes()),
        })
    }

    /// `None` for a file that the converter did not write.
    pub fn of_output(path: &Path) -> Option<Self> {
        let text = Input::open(path).ok()?.headers.metadata.stamp?;
        let (job, path) = text.split_once('-')?;
        let (job, path) = (job.into(), path.into());
        Some(Self { job, path })
    }

    pub fn text(&self) -> String {
        format!("{}-{}", self.job, self.path)
    }
}

fn hash(bytes: &[u8]) -> String {
    let digest = glib::compute_checksum_for_data(glib::ChecksumType::Sha256, bytes);
    digest.expect("GLib has SHA-256").as_str()[..16].into()
}
