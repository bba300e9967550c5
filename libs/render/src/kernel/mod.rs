//! Builds programs in the shape that suits a device, and launches their kernels.

mod launch;
mod listing;
mod processor;
mod table;

pub use launch::{Arguments, Kernel};
pub use listing::Listing;
pub use processor::Processor;
pub use table::{Scratch, Table};

/// A GPU loads and stores its widest vectors only at multiples of this many bytes.
pub const VECTOR_ALIGNMENT: u32 = 16;

/// A CPU shares any picture's rows among this many work items. PoCL can abort if a kernel is given
/// a larger grid than ever before while another stream runs it.
const BANDS: usize = 256;
