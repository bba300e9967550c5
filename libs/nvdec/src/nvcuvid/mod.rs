//! Decoding through NVIDIA's nvcuvid library.

mod decoder;
mod format;
mod gpu;
mod hardware;
mod idle;
mod library;
mod parser;
mod session;
mod support;
mod surfaces;

pub use format::{Geometry, Support};
pub use gpu::Nvdec;
pub use hardware::{Decoder, Hardware};
pub use library::{FILE_NAME as LIBRARY, sys};
pub use parser::Refusal;
pub use session::CuvidSession;

pub fn is_installed() -> bool {
    library::library().is_ok()
}
