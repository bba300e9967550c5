//! Colour science in plain `f64`. It gives the kernels their matrices, polynomials and tables,
//! and the tests their reference.

mod conversion;
mod curve;
pub mod fit;
mod space;
#[cfg(test)]
mod tests;
pub mod transfer;

pub use conversion::{BLUE_FOR_GREEN, BLUE_FOR_RED, BLUE_WHITENING, Conversion, Mode, ToneMap};
pub use curve::{Curve, Scene};
pub use space::{Coding, Primaries, Space, delta_e_itp, itp};
pub use transfer::Transfer;

/// Any three components of a colour.
pub type Rgb = [f64; 3];

/// The matrix with these rows, as the standards print them.
fn from_rows<T: Into<f64>>(rows: [[T; 3]; 3]) -> glam::DMat3 {
    glam::DMat3::from_cols_array_2d(&rows.map(|row| row.map(Into::into))).transpose()
}
