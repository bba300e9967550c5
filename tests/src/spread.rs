//! Repeated measurements of one thing.

use std::fmt;

/// The median and the range. It prints with the precision and the width that its median is given.
#[derive(Clone, Copy)]
pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self {
            median: values[values.len() / 2],
            least: values[0],
            most: values[values.len() - 1],
        }
    }

    /// Measures three times.
    pub fn of_three(mut measure: impl FnMut() -> anyhow::Result<f64>) -> anyhow::Result<Self> {
        Ok(Self::of([measure()?, measure()?, measure()?]))
    }

    pub fn times(self, factor: f64) -> Self {
        Self::of([self.least, self.median, self.most].map(|value| value * factor))
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (width, digits) = (f.width().unwrap_or(0), f.precision().unwrap_or(0));
        let (median, least, most) = (self.median, self.least, self.most);
        write!(
            f,
            "{median:>width$.digits$} ({least:.digits$} to {most:.digits$})"
        )
    }
}
