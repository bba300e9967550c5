//! Finished packets wait in a file until the input has been read.
//!
//! So the muxer starts only once every track, its format and its length are known. No track can
//! come too late for it or stall another, and memory holds only the packets' times.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};
use gst_hw_container::Time;

use crate::output::CANNOT_WRITE;

pub struct Spool {
    file: File,
    end: AtomicU64,
}

impl Spool {
    pub fn new(file: File) -> Arc<Self> {
        let end = AtomicU64::new(0);
        Arc::new(Self { file, end })
    }
}

pub struct Packet {
    pub caps: gst::Caps,
    pub shown: Range<Time>,
    pub decoded: Time,
    pub is_key: bool,
    bytes: Range<u64>,
}

/// One track's packets, in the order of decoding.
pub struct Packets {
    spool: Arc<Spool>,
    pub list: Vec<Packet>,
    /// What is to be played. Sound has more at either end, which its decoder needs.
    pub played: Option<Range<Time>>,
}

impl Packets {
    pub fn new(spool: Arc<Spool>) -> Self {
        Self {
            spool,
            list: Vec::new(),
            played: None,
        }
    }

    /// An empty track in the same spool.
    pub fn sibling(&self) -> Self {
        Self::new(self.spool.clone())
    }

    /// Adds a keyframe that is decoded as it is shown.
    pub fn add(&mut self, caps: gst::Caps, shown: Range<Time>, data: &[u8]) -> Result<&mut Packet> {
        let size = data.len() as u64;
        let start = self.spool.end.fetch_add(size, Relaxed);
        let written = self.spool.file.write_all_at(data, start);
        written.context(CANNOT_WRITE)?;
        self.list.push(Packet {
            caps,
            decoded: shown.start,
            shown,
            is_key: true,
            bytes: start..start + size,
        });
        Ok(self.list.last_mut().expect("it has just been added"))
    }

    pub fn play(&mut self, span: Range<Time>) {
        let played = self.played.get_or_insert(span.clone());
        *played = played.start.min(span.start)..played.end.max(span.end);
    }

    pub fn read(&self, packet: &Packet) -> Result<Vec<u8>> {
        let Range { start, end } = packet.bytes;
        let mut data = vec![0; (end - start) as usize];
        self.spool.file.read_exact_at(&mut data, start)?;
        Ok(data)
    }
}
