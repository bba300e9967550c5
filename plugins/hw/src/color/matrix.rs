//! Three-by-three matrices.

use std::array::from_fn;
use std::ops::Mul;

/// Any three components of a colour.
pub type Rgb = [f64; 3];

pub fn dot(a: Rgb, b: Rgb) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// Row by row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix(pub [Rgb; 3]);

impl Matrix {
    pub const IDENTITY: Self = Self::diagonal([1.0; 3]);

    pub const fn diagonal([a, b, c]: Rgb) -> Self {
        Self([[a, 0.0, 0.0], [0.0, b, 0.0], [0.0, 0.0, c]])
    }

    pub fn from_fn(entry: impl Fn(usize, usize) -> f64) -> Self {
        Self(from_fn(|row| from_fn(|column| entry(row, column))))
    }

    pub fn transposed(self) -> Self {
        Self::from_fn(|row, column| self.0[column][row])
    }

    pub fn inverse(self) -> Self {
        let at = |row: usize, column: usize| self.0[row % 3][column % 3];
        let cofactors = Self::from_fn(|r, c| {
            at(r + 1, c + 1) * at(r + 2, c + 2) - at(r + 1, c + 2) * at(r + 2, c + 1)
        });
        let determinant = dot(self.0[0], cofactors.0[0]);
        Self::from_fn(|row, column| cofactors.0[column][row] / determinant)
    }
}

impl From<[[f32; 3]; 3]> for Matrix {
    fn from(rows: [[f32; 3]; 3]) -> Self {
        Self(rows.map(|row| row.map(f64::from)))
    }
}

impl Mul<Rgb> for Matrix {
    type Output = Rgb;

    fn mul(self, color: Rgb) -> Rgb {
        self.0.map(|row| dot(row, color))
    }
}

impl Mul for Matrix {
    type Output = Self;

    fn mul(self, right: Self) -> Self {
        Self(self.0.map(|row| right.transposed() * row))
    }
}

/// A matrix, and an offset that is added after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    pub matrix: Matrix,
    pub offset: Rgb,
}

impl Affine {
    pub fn inverse(self) -> Self {
        let matrix = self.matrix.inverse();
        let offset = (matrix * self.offset).map(|x| -x);
        Self { matrix, offset }
    }

    /// Multiplies every component by `factor`.
    pub fn scaling(factor: f64) -> Self {
        Matrix::diagonal([factor; 3]).into()
    }
}

impl From<Matrix> for Affine {
    fn from(matrix: Matrix) -> Self {
        let offset = [0.0; 3];
        Self { matrix, offset }
    }
}

impl Mul<Rgb> for Affine {
    type Output = Rgb;

    fn mul(self, color: Rgb) -> Rgb {
        from_fn(|i| dot(self.matrix.0[i], color) + self.offset[i])
    }
}

impl Mul for Affine {
    type Output = Self;

    fn mul(self, right: Self) -> Self {
        Self {
            matrix: self.matrix * right.matrix,
            offset: self * right.offset,
        }
    }
}
