//! Entry points for fuzzing, shared by the targets under `fuzz/` and the seeded tests.

use super::{Extractor, Syntax, dolby, rpu};
use crate::nal::Framing;

/// Finds the HDR metadata of a stream: the first byte picks the syntax, and the rest is read
/// as two frames.
pub fn stream(data: &[u8]) {
    let Some((&choice, data)) = data.split_first() else {
        return;
    };
    let mut extractor = Extractor::new(match choice % 6 {
        0 => Syntax::Av1,
        1 => Syntax::Hevc(Framing::AnnexB),
        n => Syntax::Hevc(Framing::Length(usize::from(n) - 1)),
    });
    extractor.extract(data, Some(gst::ClockTime::SECOND));
    extractor.extract(&data[data.len() / 2..], None);
}

/// The Dolby Vision reader, behind a right CRC, which random changes would otherwise never get past.
pub fn rpu_body(body: &[u8]) {
    let crc = rpu::CRC.checksum(body).to_be_bytes();
    let _ = dolby::Stream::default().read(&[&[0x19], body, &crc, &[0x80]].concat());
}
