//! The `gsthw` package: video frames as tensors.
//!
//! Opening a file makes an [`index`] of its packets. To [`decode`] some frames, a thread feeds the
//! packets that they need to a decoder, which a [`batcher`] follows. [`watch`] links live streams to
//! one batcher. Only [`python`] knows of Python: it starts each [`task`], and waits for its results.

mod batch;
mod batcher;
mod cuda;
mod decode;
mod demuxer;
mod device;
mod error;
mod index;
mod options;
mod pipeline;
mod process;
mod python;
mod source;
mod task;
mod watch;
