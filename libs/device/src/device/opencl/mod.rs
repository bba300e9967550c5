//! The OpenCL back end.
//!
//! `backend` joins the parts. They stand on `context`, and that on the others.

mod adapters;
mod backend;
mod cache;
mod context;
mod descriptor;
mod event;
mod imports;
mod memory;
mod objects;
mod queue;
mod status;

pub use adapters::{NVIDIA, POCL, adapters};
pub use cache::Cache;
pub use context::Context;
pub use queue::CommandQueue;
pub use status::cl;
