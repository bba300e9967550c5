//! NVIDIA's video decoder, with all of a GPU's engines on one stream.
//!
//! ```text
//! the submitting thread    a worker thread for each session     the taking thread
//! selector, splitter   ->  feeder, nvcuvid::session          -> frames, in order
//!                     \___ scheduler, run by ParallelDecoder ___/
//! ```
//!
//! | Term | Means |
//! |---|---|
//! | unit | One input buffer: an access unit, a frame or a temporal unit. |
//! | piece | A run of units that decodes without any other. |
//! | engine | One of a GPU's NVDEC units. The driver chooses which one a session runs on. |
//! | session | A parser and a hardware decoder, which work on one piece at a time. |
//!
//! The governor sets how many sessions run, within the budget of the GPU. Only [`nvcuvid`] knows
//! the driver; the rest sees it through the traits in `session`.

mod budget;
#[cfg(any(test, feature = "double"))]
pub mod double;
mod feeder;
mod governor;
pub mod nvcuvid;
mod parallel;
mod requirements;
mod scheduler;
mod selector;
mod session;
mod splitter;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use governor::Bounds;
pub use parallel::{ParallelDecoder, Usage};
pub use requirements::{Chroma, Requirements};
pub use selector::{Selector, Skip};
pub use session::{DecodedFrame, Format, FrameId, Gpu, Integrity, Outcome, Session};
pub use splitter::Command;

/// The element logs here too.
pub static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "hwnvdec",
        gst::DebugColorFlags::empty(),
        Some("NVDEC decoder"),
    )
});
