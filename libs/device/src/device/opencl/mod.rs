//! The OpenCL back end.
//!
//! `backend` joins the parts. They stand on `context`, and that on `objects` and `imports`.

mod adapters;
mod backend;
mod context;
mod event;
mod imports;
mod memory;
mod objects;
mod queue;
mod status;

pub use adapters::adapters;
pub use context::Context;
pub use queue::CommandQueue;
pub use status::cl;
