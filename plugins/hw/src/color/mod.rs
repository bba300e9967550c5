//! Colour science in plain `f64`. It gives the kernels their matrices, polynomials and tables,
//! and the tests their reference.

mod conversion;
mod curve;
pub mod fit;
mod matrix;
mod space;
#[cfg(test)]
mod tests;
pub mod transfer;

pub use conversion::{BLUE_FOR_GREEN, BLUE_FOR_RED, BLUE_WHITENING, Conversion, Mode, ToneMap};
pub use curve::{Curve, Scene};
pub use matrix::{Affine, Matrix, Rgb};
pub use space::{Coding, Primaries, Space, delta_e_itp, itp};
pub use transfer::Transfer;
