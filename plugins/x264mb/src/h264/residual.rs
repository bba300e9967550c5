//! Turns differences between samples into levels: the inverse of section 8.5.

use super::samples::Block;
use super::tables::{CHROMA_QUANTIZERS, MULTIPLIERS, ZIGZAG};

/// Below this quantiser, a level could be too large for the Baseline and Main profiles.
const FINEST: u8 = 4;

/// H.264's own limit, at 8 bits.
const COARSEST: u8 = 51;

/// How finely to code. Its scale is x264's, which starts 6 lower for each bit of depth above 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantizer {
    /// `None` in a lossless stream, which bypasses the transform.
    value: Option<u8>,
    depth: u8,
}

impl Quantizer {
    pub fn new(value: u8, depth: u8) -> Self {
        let offset = 6 * (depth - 8);
        let value = Some(value.clamp(FINEST + offset, COARSEST + offset));
        Self { value, depth }
    }

    pub fn lossless(depth: u8) -> Self {
        Self { value: None, depth }
    }

    pub fn depth(self) -> u8 {
        self.depth
    }

    /// The value on the scale of slice headers.
    pub fn luma(self) -> i32 {
        i32::from(self.value.unwrap_or(0)) - 6 * i32::from(self.depth - 8)
    }

    /// The quantiser that goes with this one for Cb and Cr.
    pub fn chroma(self) -> Self {
        let lowered = |value| value - self.luma() as u8 + CHROMA_QUANTIZERS[self.luma() as usize];
        let value = self.value.map(lowered);
        Self { value, ..self }
    }

    /// The block's coefficients, which are its samples if the stream is lossless.
    pub fn transform(self, mut block: Block) -> Block {
        if self.value.is_some() {
            block = transform_rows(transform_rows(block));
        }
        block
    }

    /// The levels of a block's coefficients, in the order in which they are coded.
    pub fn levels(self, coefficients: &Block) -> Block {
        let Some(value) = self.value else {
            return ZIGZAG.map(|at| coefficients[at]);
        };
        ZIGZAG.map(|at| quantize(coefficients[at], value, odd_axes(at)))
    }

    /// The levels of the first coefficients of the 4 or 8 blocks of Cb or Cr, in coded order.
    pub fn dc_levels(self, dc: &[i32]) -> Vec<i32> {
        let is_tall = dc.len() == 8;
        let order: &[usize] = match is_tall {
            true => &[0, 2, 1, 4, 6, 3, 5, 7],
            false => &[0, 1, 2, 3],
        };
        let Some(value) = self.value else {
            return order.iter().map(|&at| dc[at]).collect();
        };
        // A Hadamard transform, whose gain of 2 or of 2 times root 2 the quantiser takes out.
        const SIGNS: [[i32; 4]; 4] = [[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, -1, 1], [1, -1, 1, -1]];
        let (row_step, gain) = if is_tall { (1, 9) } else { (3, 6) };
        let level = |&at: &usize| {
            let (down, across) = (SIGNS[at / 2 * row_step], SIGNS[at % 2 * 3]);
            let terms = (0..dc.len()).map(|from| dc[from] * down[from / 2] * across[from % 2]);
            quantize(terms.sum(), value + gain, 0)
        };
        order.iter().map(level).collect()
    }
}

/// How many of a coefficient's coordinates are odd, which decides the transform's gain for it.
fn odd_axes(at: usize) -> usize {
    at % 2 + at / 4 % 2
}

/// Applies H.264's integer transform to each row, and writes the result as a column.
fn transform_rows(block: Block) -> Block {
    let mut result = [0; 16];
    for (row, &[a, b, c, d]) in block.as_chunks().0.iter().enumerate() {
        result[row] = (a + d) + (b + c);
        result[4 + row] = 2 * (a - d) + (b - c);
        result[8 + row] = (a + d) - (b + c);
        result[12 + row] = (a - d) - 2 * (b - c);
    }
    result
}

fn quantize(coefficient: i32, quantizer: u8, odd_axes: usize) -> i32 {
    let shift = 15 + quantizer / 6;
    let scaled = coefficient.abs() * MULTIPLIERS[usize::from(quantizer % 6)][odd_axes];
    // Rounding down a little more often than up saves more bits than it costs in error.
    coefficient.signum() * ((scaled + (1 << shift) / 5 * 2) >> shift)
}
