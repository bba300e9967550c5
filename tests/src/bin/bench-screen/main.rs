//! Measures `x264mbenc` and `xdamagesrc` beside their peers, and prints the manual's tables.

mod capture;
mod clip;
mod desktop;
mod encoding;
mod generated;
mod measure;
mod script;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

/// Compares the CPU time, quality and size of screen encoding with those of its peers.
#[derive(Parser)]
struct Arguments {
    /// How often to measure each row
    #[arg(default_value = "5")]
    rounds: NonZeroUsize,
    /// Run only the rows whose name contains this
    #[arg(default_value = "")]
    filter: String,
    /// Time live capture beside the pixelflux of this Python, not encoding beside x264enc
    #[arg(long, value_name = "PYTHON")]
    pixelflux: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments {
        rounds,
        filter,
        pixelflux,
    } = Arguments::parse();
    gst::init()?;
    gstmbinfo::plugin_register_static()?;
    gstx264mb::plugin_register_static()?;
    match pixelflux {
        Some(python) => capture::print_table(rounds.get(), &filter, &python),
        None => encoding::print_table(rounds.get(), &filter),
    }
}

/// A median, with its range in brackets.
fn cell(decimals: usize, values: impl Iterator<Item = f64>) -> String {
    format!("{:.decimals$}", gst_hw_tests::Spread::of(values))
}
