//! Devices, the memory on them, and the transfers between them.
//!
//! Dependencies point one way: [`transfer`], then [`memory`], then the devices at the top level.
//! This crate registers GTypes, so only the `hw` plugin may link it.

mod device;
pub mod error;
pub mod memory;
pub mod transfer;

pub use device::*;
