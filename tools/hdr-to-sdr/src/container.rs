//! Finds out, before any work is done, what GStreamer's demuxers keep quiet about: that a file
//! is cut off.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use anyhow::{Result, bail, ensure};

use crate::mp4::Mp4;

const CURE: &str = "copy or download it again";
const TS_PACKET: u64 = 188;

/// Refuses a file that is shorter than it says it is. Returns notes for the user.
pub fn inspect(file: &File) -> Result<Vec<String>> {
    let length = file.metadata()?.len();
    let mut notes = Vec::new();
    let mp4 = Mp4::open(file)?;
    let stated = match (&mp4, read::<12>(file, 0)?.unwrap_or_default()) {
        (Some(mp4), _) => mp4.stated_length(),
        (_, [0x1a, 0x45, 0xdf, 0xa3, ..]) => matroska_length(file)?,
        (_, [b'D', b'K', b'I', b'F', ..]) => ivf_length(file)?,
        // An AVI that was written to a pipe does not know its size.
        (_, [b'R', b'I', b'F', b'F', 0xff, 0xff, 0xff, 0xff, ..]) => 0,
        (_, [b'R', b'I', b'F', b'F', a, b, c, d, b'A', b'V', b'I', _]) => {
            u64::from(u32::from_le_bytes([a, b, c, d])) + 8
        }
        // GStreamer's demuxer never comes to the end of one.
        (_, [b'G', b'I', b'F', b'8', ..]) => bail!("it is a GIF; use an image converter"),
        // A transport stream may end anywhere, and recordings often do.
        (_, [0x47, ..]) if read(file, TS_PACKET)? == Some([0x47]) && length % TS_PACKET != 0 => {
            notes.push("The file is cut off in mid-packet: converting what is there".into());
            0
        }
        _ => 0,
    };
    ensure!(
        length >= stated,
        "it is cut off, with {length} of at least {stated} bytes; {CURE}"
    );

    if let Some(mp4) = mp4 {
        ensure!(
            mp4.has(b"moov") || !mp4.has(b"meta"),
            "it is a still image (AVIF or HEIC), not a video; use an image converter"
        );
        ensure!(
            mp4.has(b"moov"),
            "it has no index, so it is cut off or its recording never finished; {CURE}"
        );
        let hidden = mp4.hidden_tracks()?.into_iter();
        notes.extend(hidden.map(|kind| format!("Leaving out a data track ({kind})")));
    }
    Ok(notes)
}

/// `None` past the end of the file.
pub fn read<const N: usize>(file: &File, offset: u64) -> Result<Option<[u8; N]>> {
    let mut bytes = [0; N];
    match file.read_exact_at(&mut bytes, offset) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::UnexpectedEof | ErrorKind::InvalidInput
            ) =>
        {
            Ok(None)
        }
        result => Ok(result.map(|()| Some(bytes))?),
    }
}

/// Where the segment that follows the EBML header ends. A live recording does not say.
fn matroska_length(file: &File) -> Result<u64> {
    let mut end = 0;
    for _element in ["EBML", "Segment"] {
        let Some([_, _, _, _, size @ ..]) = read::<12>(file, end)? else {
            return Ok(end + 12);
        };
        let width = size[0].leading_zeros().min(7) + 1;
        let unknown = (1 << (7 * width)) - 1;
        let size = (u64::from_be_bytes(size) >> (64 - 8 * width)) & unknown;
        if size == unknown {
            return Ok(0);
        }
        end += 4 + u64::from(width) + size;
    }
    Ok(end)
}

/// Where the last frame ends.
fn ivf_length(file: &File) -> Result<u64> {
    let mut end = 32;
    while let Some(size) = read(file, end)? {
        end += 12 + u64::from(u32::from_le_bytes(size));
    }
    Ok(end)
}
