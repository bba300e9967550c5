//! Converts HDR videos to SDR files that play everywhere. `scripts/run` builds and starts it.

mod audio;
mod batch;
mod convert;
mod demo;
mod elements;
mod guard;
mod hardware;
mod input;
mod mux;
mod options;
mod output;
mod report;
mod runner;
mod selection;
mod source;
mod spool;
mod subtitles;
mod tally;
mod tracks;
mod video;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Parser;

use convert::Job;
use input::Input;
use options::{Arguments, Settings};
use output::Output;
use report::{Console, Report};

fn main() -> ExitCode {
    let console = Arc::new(Console::default());
    let Err(error) = run(Arguments::parse(), &console) else {
        return ExitCode::SUCCESS;
    };
    console.say(&format!("error: {error:#}"));
    ExitCode::FAILURE
}

fn run(arguments: Arguments, console: &Arc<Console>) -> Result<()> {
    runner::die_of_signals(console.clone())?;
    gst::init()?;
    gsthw::plugin_register_static()?;
    hardware::distrust_other_decoders();

    let (input, output) = match (&arguments.paths[..], &arguments.output_dir) {
        (_, Some(folder)) => return batch::convert(&arguments, folder, console),
        ([], None) => (None, None),
        ([input], None) => (Some(input), None),
        ([input, output], None) => (Some(input), Some(output.as_path())),
        _ => bail!("to convert many files, name a folder for them with --output-dir"),
    };
    let settings = Settings::new(&arguments, output)?;
    let report = Report::alone(console.clone());
    let path = match input {
        Some(path) => path.clone(),
        None => generate(&report)?,
    };
    let input = Input::open(&path)?;
    let output = Output::for_input(&path, output, settings.container, arguments.force)?;

    report.say(&format!("Converting {}", path.display()));
    let job = Job::new(input, settings, report);
    convert::convert(job, output).with_context(|| format!("cannot convert {}", path.display()))
}

fn generate(report: &Report) -> Result<PathBuf> {
    let output = Output::unused(Path::new(""), "hdr".as_ref(), mux::Container::Mp4)?;
    report.say(&format!("No INPUT: generating {}", output.path().display()));
    demo::generate(report, output.file())?;
    output.keep()
}
