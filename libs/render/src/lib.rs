//! The OpenCL programs that turn one frame into another.
//!
//! A [`Renderer`] takes a frame, a [`Job`] and a [`Target`]. It runs at most two kernels: `prepare`
//! measures and resamples the source if that is needed, and `draw` takes each block of the target
//! through the [`steps`]. Each `.cl` file lies beside the Rust file that adds it to a program.
//!
//! A [`Deinterlacer`] reads several frames for each that it writes, so it is a pass of its own.

mod check;
mod deinterlace;
mod image;
mod job;
mod kernel;
mod orientation;
mod overlay;
mod plan;
mod renderer;
mod resample;
mod steps;
mod target;
mod tone;

pub use check::{check_device, check_device_again};
pub use deinterlace::{Deinterlacer, Field, Window, can_deinterlace};
pub use image::{Siting, is_readable};
pub use job::{Job, ToneSettings};
pub use orientation::Orientation;
pub use overlay::{Area, Overlay};
pub use renderer::Renderer;
pub use target::{Element, Target, Tensor, clear};
