//! Finds HDR metadata in HEVC and AV1, for `hdrparse` and `hwnvdec`.

mod dolby;
mod extractor;
pub mod fuzz;
mod rpu;
mod scenes;

pub use extractor::{Extracted, Extractor, Syntax};

/// A message that could not be used. The frame keeps the metadata of the one before it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("damaged {kind} metadata ({reason}); keeping that of the frame before")]
pub struct Damage {
    kind: &'static str,
    reason: String,
}
