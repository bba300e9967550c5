//! The source text of a program, as its parts put it together.

use std::fmt::{Display, Write};

/// Constants come first, then each file once, in the order in which they were asked for.
#[derive(Default)]
pub struct Listing {
    defines: String,
    files: Vec<&'static str>,
}

impl Listing {
    pub fn include(&mut self, file: &'static str) {
        if !self.files.contains(&file) {
            self.files.push(file);
        }
    }

    pub fn define(&mut self, name: impl Display, value: impl Display) {
        writeln!(self.defines, "#define {name} {value}").expect("writing to a string succeeds");
    }

    pub fn flag(&mut self, name: &str, value: bool) {
        self.define(name, u8::from(value));
    }

    pub fn float(&mut self, name: &str, value: f64) {
        self.define(name, format_args!("({:e}f)", value as f32));
    }

    /// Defines `name(x)`, by Horner's rule.
    pub fn polynomial(&mut self, name: &str, terms: &[f64]) {
        let terms = terms
            .iter()
            .rev()
            .map(|&term| format!("{:e}f", term as f32));
        let body = terms.reduce(|inner, term| format!("({term} + x * {inner})"));
        self.define(format_args!("{name}(x)"), body.unwrap_or_default());
    }

    /// The whole text, with `prelude` between the constants and the files.
    pub(super) fn text(&self, prelude: &Self) -> String {
        let defines = [prelude.defines.as_str(), &self.defines];
        [&defines[..], &prelude.files, &self.files]
            .concat()
            .concat()
    }
}
