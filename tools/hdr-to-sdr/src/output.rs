//! The file being written. It gets its name only once it is complete.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, Seek};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;
use rustix::fs::{AtFlags, CWD, linkat};

use crate::mux::Container;

pub const CANNOT_WRITE: &str = "cannot write the output";
/// Read-locked while a file may have a temporary name.
pub static NAMING: RwLock<()> = RwLock::new(());

/// Until [`Output::keep`] it has no name, so not even SIGKILL leaves anything behind.
pub struct Output {
    file: File,
    path: PathBuf,
    replaces: bool,
}

impl Output {
    /// `named` is the user's OUTPUT: a file, a folder or nothing.
    pub fn for_input(
        input: &Path,
        named: Option<&Path>,
        container: Container,
        force: bool,
    ) -> Result<Self> {
        let Some(path) = named.filter(|path| !path.is_dir()) else {
            return Self::unused(named.unwrap_or(Path::new("")), &stem_for(input), container);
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
            "{name} is a pipe or device, and the output must be a file; name another OUTPUT"
        );
        ensure!(
            force || existing.len() == 0,
            "{name} exists; name another OUTPUT, or add --force to replace it"
        );
        // Write through a symbolic link rather than over it.
        let target = path.is_symlink().then(|| path.canonicalize());
        Self::create(target.unwrap_or(Ok(path.to_owned()))?, true)
    }

    /// The first of [`names`] that is free.
    pub fn unused(folder: &Path, stem: &OsStr, container: Container) -> Result<Self> {
        let path = names(folder, stem, container).find(|path| path.symlink_metadata().is_err());
        Self::create(path.expect("the names never run out"), false)
    }

    pub fn create(path: PathBuf, replaces: bool) -> Result<Self> {
        let create = || {
            // A name that is too long must not come to light only after the work is done.
            match path.symlink_metadata() {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
                _ => tempfile::tempfile_in(folder(&path)),
            }
        };
        let file = create()
            .map_err(|error| error.kind())
            .map_err(|kind| anyhow::anyhow!("{kind}; name an OUTPUT in a folder you can write to"))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self {
            file,
            path,
            replaces,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Another file with no name, on the same disk.
    pub fn scratch(&self) -> Result<File> {
        tempfile::tempfile_in(folder(&self.path)).context(CANNOT_WRITE)
    }

    pub fn keep(self) -> Result<PathBuf> {
        let failure = || format!("cannot write {}", self.path.display());
        self.name().with_context(failure)?;
        Ok(self.path)
    }

    fn name(&self) -> std::io::Result<()> {
        let replaced = self.path.metadata().ok().filter(|_| self.replaces);
        let settle = |file: &File| {
            if let Some(replaced) = &replaced {
                // Only root may give a file away, and some file systems have no modes.
                let _ = fchown(file, Some(replaced.uid()), Some(replaced.gid()));
                let _ = file.set_permissions(replaced.permissions());
            }
            file.sync_all()
        };
        settle(&self.file)?;
        let _naming = NAMING.read();
        let link = |path: &Path| {
            let source = crate::elements::location(&self.file);
            linkat(CWD, source, CWD, path, AtFlags::SYMLINK_FOLLOW)
        };
        if link(&self.path).is_ok() {
            return Ok(());
        }

        // A link replaces nothing, and some file systems cannot name an unnamed file at all.
        let link_or_copy = |path: &Path| {
            link(path).or_else(|_| {
                let (mut source, mut copy) = (&self.file, File::create_new(path)?);
                source.rewind()?;
                let copied = std::io::copy(&mut source, &mut copy).and_then(|_| settle(&copy));
                copied.inspect_err(|_| drop(std::fs::remove_file(path)))
            })
        };
        let named = tempfile::Builder::new()
            .prefix(".hdr-to-sdr-")
            .make_in(folder(&self.path), link_or_copy)?;
        match self.replaces {
            true => Ok(named.persist(&self.path)?),
            false => Ok(named.persist_noclobber(&self.path)?),
        }
    }
}

fn folder(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

pub fn stem_for(input: &Path) -> OsString {
    let mut stem = input.file_stem().unwrap_or_default().to_owned();
    stem.push("-sdr");
    stem
}

/// `STEM.mp4`, `STEM-2.mp4` and so on.
pub fn names(folder: &Path, stem: &OsStr, container: Container) -> impl Iterator<Item = PathBuf> {
    let numbers = std::iter::once(String::new()).chain((2..).map(|n| format!("-{n}")));
    numbers.map(move |number| {
        let mut name = stem.to_owned();
        name.push(format!("{number}.{}", container.extension()));
        folder.join(name)
    })
}
