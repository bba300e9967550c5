//! The file being written. It gets its name only once it is complete.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Dropping it without [`Output::keep`] leaves nothing behind.
pub struct Output {
    temporary: NamedTempFile,
    path: PathBuf,
    replaces: bool,
}

impl Output {
    /// `named` is the user's OUTPUT: a file, a folder or nothing.
    pub fn for_input(input: &Path, named: Option<&Path>, force: bool) -> Result<Self> {
        let Some(path) = named.filter(|path| !path.is_dir()) else {
            let mut stem = input.file_stem().unwrap_or_default().to_owned();
            stem.push("-sdr");
            return Self::unused(named.unwrap_or(Path::new("")), &stem);
        };
        let name = path.display();
        let Ok(existing) = path.metadata() else {
            let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            ensure!(!is_folder, "there is no folder {name}; create it first");
            return Self::create(path.to_owned(), force);
        };
        let source = input.metadata()?;
        ensure!(
            (existing.dev(), existing.ino()) != (source.dev(), source.ino()),
            "{name} is the input; name another OUTPUT"
        );
        ensure!(
            existing.is_file(),
            "{name} is a pipe or device, and an MP4 needs a file; name another OUTPUT"
        );
        ensure!(
            force || existing.len() == 0,
            "{name} exists; name another OUTPUT, or add --force to replace it"
        );
        // Write through a symbolic link rather than over it.
        let target = path.is_symlink().then(|| path.canonicalize());
        Self::create(target.unwrap_or(Ok(path.to_owned()))?, true)
    }

    /// The first of `STEM.mp4`, `STEM-2.mp4` and so on that `folder` does not have.
    pub fn unused(folder: &Path, stem: &OsStr) -> Result<Self> {
        let suffixes = std::iter::once(".mp4".into()).chain((2..).map(|n| format!("-{n}.mp4")));
        let path = suffixes
            .map(|suffix: String| folder.join([stem, suffix.as_ref()].join(OsStr::new(""))))
            .find(|path| path.symlink_metadata().is_err());
        Self::create(path.expect("the names never run out"), false)
    }

    fn create(path: PathBuf, replaces: bool) -> Result<Self> {
        let folder = path.parent().unwrap_or(&path);
        let create = || {
            // A name that is too long must not come to light only after the work is done.
            if let Err(error) = path.symlink_metadata()
                && error.kind() != std::io::ErrorKind::NotFound
            {
                return Err(error);
            }
            tempfile::Builder::new()
                .prefix("hdr-to-sdr-")
                .suffix(".part")
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(folder)
        };
        let temporary = create()
            .map_err(|error| error.kind())
            .map_err(|kind| anyhow::anyhow!("{kind}; name an OUTPUT in a folder you can write to"))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self {
            temporary,
            path,
            replaces,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    pub fn keep(self) -> Result<PathBuf> {
        let failure = || format!("cannot write {}", self.path.display());
        self.file().sync_all().with_context(failure)?;
        match self.replaces {
            true => self.temporary.persist(&self.path),
            false => self.temporary.persist_noclobber(&self.path),
        }
        .map_err(|error| error.error)
        .with_context(failure)?;
        Ok(self.path)
    }
}
