//! The matrices and transfers that caps cannot name. The kernels lack them all, and read as any
//! other, they give a wrong picture.

use gst_hw_device::error::{Error, Result};
use gst_hw_meta::color::UnnamedColor;

/// Fails, with its name, if the stream of `buffer` states one.
pub fn refuse(buffer: &gst::BufferRef) -> Result<()> {
    let color = UnnamedColor::from_buffer(buffer);
    let (part, code, name) = match (color.matrix, color.transfer) {
        (Some(code), _) => ("matrix", code, matrix_name(code)),
        (_, Some(code)) => ("transfer", code, transfer_name(code)),
        _ => return Ok(()),
    };
    Err(Error::BadFrame(format!(
        "cannot convert the {name} {part} (code {code} of ITU-T H.273); if the video is mislabelled, \
         or another is close enough, name that in input-colorimetry"
    )))
}

fn matrix_name(code: u8) -> &'static str {
    match code {
        8 => "YCgCo",
        10 => "BT.2020 constant-luminance",
        11 => "SMPTE ST 2085",
        12 => "chroma-derived",
        13 => "chroma-derived constant-luminance",
        14 => "ICtCp",
        15 => "IPT-C2",
        16 => "YCgCo-Re",
        17 => "YCgCo-Ro",
        _ => "unknown",
    }
}

fn transfer_name(code: u8) -> &'static str {
    match code {
        11 => "xvYCC",
        12 => "BT.1361",
        17 => "SMPTE ST 428",
        _ => "unknown",
    }
}
