//! Converts an HDR video to an SDR MP4 that plays everywhere. `scripts/run` builds and starts it.

mod audio;
mod container;
mod convert;
mod demo;
mod elements;
mod hardware;
mod mp4;
mod output;
mod progress;
mod runner;
mod tally;
mod timing;
mod tracks;
mod video;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use output::Output;
use runner::{Interrupted, Runner};

/// Converts an HDR video to an SDR MP4, on the GPU if there is one.
#[derive(Parser)]
#[command(name = "hdr-to-sdr", version)]
struct Arguments {
    /// The video to convert. Without it, an HDR clip is generated and converted.
    input: Option<PathBuf>,
    /// The MP4 to write, or a folder for it [default: NAME-sdr.mp4 in this folder]
    output: Option<PathBuf>,
    /// Replace OUTPUT if it exists.
    #[arg(short, long)]
    force: bool,
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    if let Some(&Interrupted(signal)) = error.downcast_ref() {
        // A shell leaves its loop only if the program dies of the signal.
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    ExitCode::FAILURE
}

fn run(arguments: Arguments) -> Result<()> {
    gst::init()?;
    gsthw::plugin_register_static()?;
    hardware::distrust_other_decoders();
    let runner = Runner::new()?;

    let path = match arguments.input {
        Some(path) => path,
        None => {
            let output = Output::unused(Path::new(""), "hdr".as_ref())?;
            eprintln!("No INPUT: generating {}", output.path().display());
            demo::generate(&runner, output.file())?;
            output.keep()?
        }
    };
    let input = open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let failure = || format!("cannot convert {}", path.display());
    let notes = container::inspect(&input).with_context(failure)?;
    let output = Output::for_input(&path, arguments.output.as_deref(), arguments.force)?;

    eprintln!("Converting {}", path.display());
    notes.iter().for_each(|note| eprintln!("{note}"));
    let frames = convert::convert(&runner, &input, output.file()).with_context(failure)?;
    let path = output.keep()?;
    println!("Wrote {}: an MP4 of {frames} frames", path.display());
    Ok(())
}

fn open(path: &Path) -> Result<File> {
    // Opening a pipe could block, so look first.
    let metadata = path.metadata()?;
    ensure!(
        metadata.is_file(),
        "it is a folder, pipe or device; name a video file"
    );
    ensure!(metadata.len() > 0, "it is empty; name a video file");
    Ok(File::open(path)?)
}
