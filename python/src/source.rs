//! Where a video's bytes are.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use crate::error::{Error, Result};

pub type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// It holds no file open, so a data set may have any number.
#[derive(Clone)]
pub enum Source {
    Path(PathBuf),
    Bytes(Bytes),
}

/// Changes when a file does.
pub type Version = (u64, Option<SystemTime>);

impl Source {
    pub fn open(&self) -> Result<Reader> {
        let (content, version) = match self {
            Self::Bytes(bytes) => {
                let length = (**bytes).as_ref().len() as u64;
                (Content::Bytes(bytes.clone()), (length, None))
            }
            Self::Path(path) => {
                // Opening a pipe would wait for a writer.
                let facts = path.metadata()?;
                if !facts.is_file() {
                    return Err(Error::video("it is not a regular file"));
                }
                let file = Arc::new(File::open(path)?);
                (Content::File(file), (facts.len(), facts.modified().ok()))
            }
        };
        Ok(Reader {
            content,
            version,
            position: 0,
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Bytes(bytes) => write!(f, "<{} bytes>", (**bytes).as_ref().len()),
        }
    }
}

#[derive(Clone)]
enum Content {
    File(Arc<File>),
    Bytes(Bytes),
}

#[derive(Clone)]
pub struct Reader {
    content: Content,
    pub version: Version,
    position: u64,
}

impl Reader {
    pub fn size(&self) -> u64 {
        self.version.0
    }

    /// Gives fewer bytes at the end.
    pub fn bytes_at(&self, offset: u64, count: u64) -> io::Result<Vec<u8>> {
        let offset = offset.min(self.size());
        let count = count.min(self.size() - offset) as usize;
        match &self.content {
            Content::Bytes(bytes) => Ok((**bytes).as_ref()[offset as usize..][..count].to_vec()),
            Content::File(file) => {
                let mut bytes = vec![0; count];
                file.read_exact_at(&mut bytes, offset).map(|()| bytes)
            }
        }
    }
}

impl Read for Reader {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let count = match &self.content {
            Content::File(file) => file.read_at(target, self.position)?,
            Content::Bytes(_) => {
                (&self.bytes_at(self.position, target.len() as u64)?[..]).read(target)?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::Current(by) => self.position.saturating_add_signed(by),
            SeekFrom::End(by) => self.size().saturating_add_signed(by),
        };
        Ok(self.position)
    }
}
