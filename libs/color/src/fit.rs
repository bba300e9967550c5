//! Polynomials that stand in for the transfer functions in the kernels.
//!
//! A CPU's vector unit has no `pow` and is slow at table look-ups, and a GPU's `pow` differs from
//! one maker to the next. A few multiply-adds are fast on both, and give the same answer on both.
//! Each function is first put in a form that is nearly polynomial.

use nalgebra::{DMatrix, DVector};

use super::Transfer;
use super::transfer::HLG_GAMMA;

/// Coefficients, from the constant upwards.
#[derive(Clone, Debug, PartialEq)]
pub struct Polynomial(pub Vec<f64>);

impl Polynomial {
    pub fn at(&self, x: f64) -> f64 {
        self.0.iter().rfold(0.0, |sum, term| sum * x + term)
    }

    /// The least-squares fit from `from` to 1, where `sample` gives the value and the weight of
    /// an error in it.
    fn fitted(terms: usize, from: f64, sample: impl Fn(f64) -> (f64, f64)) -> Self {
        const SAMPLES: usize = 256;
        let mut powers = DMatrix::zeros(SAMPLES, terms);
        let mut values = DVector::zeros(SAMPLES);
        for row in 0..SAMPLES {
            // Chebyshev's spacing evens out the error.
            let angle = (row as f64 + 0.5) / SAMPLES as f64 * std::f64::consts::PI;
            let x = from + (1.0 - from) * (1.0 - angle.cos()) / 2.0;
            let (value, weight) = sample(x);
            values[row] = weight * value;
            for power in 0..terms {
                powers[(row, power)] = weight * x.powi(power as i32);
            }
        }
        let solution = powers.svd(true, true).solve(&values, 0.0);
        Self(solution.expect("both bases were asked for").data.into())
    }

    /// The polynomial of `1 - x`.
    fn mirrored(self) -> Self {
        let mut terms = vec![0.0; self.0.len()];
        // Horner's rule, on polynomials.
        for term in self.0.into_iter().rev() {
            for power in (1..terms.len()).rev() {
                terms[power] -= terms[power - 1];
            }
            terms[0] += term;
        }
        Self(terms)
    }

    /// Scaled to be exactly 1 at 1, so that white stays white.
    fn normalized(self) -> Self {
        Self(self.0.iter().map(|term| term / self.at(1.0)).collect())
    }
}

/// For PQ, light is `(signal * p(signal)²)²`. For the others it is `p(1 - √signal)²`, above their
/// toe. In powers of the root itself, HLG's terms would be so large that `f32` lost their sum.
pub fn decoder(transfer: Transfer) -> Polynomial {
    if transfer == Transfer::Pq {
        return Polynomial::fitted(6, 0.0, |signal| {
            let light = transfer.decode(signal);
            let value = (light.sqrt() / signal).sqrt();
            // An error counts as it shows in SDR: relative above 100 nits, less so below.
            (
                value,
                Transfer::BT1886.encode(light * 100.0) / value.max(1e-9),
            )
        })
        .normalized();
    }
    let from = transfer.toe().map_or(0.0, |toe| toe.end.sqrt());
    let sample = |root: f64| {
        let value = transfer.decode(root * root).sqrt();
        (value, value.max(1e-3).powf(-0.25))
    };
    Polynomial::fitted(6, from, sample).normalized().mirrored()
}

/// Above its toe, an SDR signal is `r * p(r)`, where r is the fourth root of light.
pub fn encoder(transfer: Transfer) -> Polynomial {
    let from = transfer
        .toe()
        .map_or(0.0, |toe| transfer.decode(toe.end).powf(0.25));
    let sample = |root: f64| (transfer.encode(root.powi(4)) / root, root);
    Polynomial::fitted(5, from, sample).normalized()
}

/// The gain of HLG's system gamma is `p(r)`, where r is the fourth root of the scene's luminance.
pub fn hlg_gain() -> Polynomial {
    let sample = |root: f64| (root.powf(4.0 * (HLG_GAMMA - 1.0)), root);
    Polynomial::fitted(4, 0.0, sample).normalized()
}
