//! The command line.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gst_hw_container::{SECOND, Time};

use crate::mux::Container;
use crate::selection::Cut;
use crate::subtitles::Choice;
use crate::video::{Encoder, LARGEST_SIDE, SMALLEST_SIDE};

/// Converts HDR videos to SDR, on the GPU if there is one.
#[derive(Parser)]
#[command(
    name = "hdr-to-sdr",
    version,
    override_usage = "hdr-to-sdr [OPTIONS] [INPUT [OUTPUT]]\n       \
                      hdr-to-sdr [OPTIONS] --output-dir FOLDER INPUT..."
)]
pub struct Arguments {
    /// The video to convert, then the MP4, MOV or MKV file to write or a folder for it
    /// [default: NAME-sdr.mp4 in this folder]. With no INPUT, an HDR clip is generated.
    #[arg(value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    /// Convert every INPUT, file or folder, into this folder. What is done already is skipped
    #[arg(long, value_name = "FOLDER", requires = "paths")]
    pub output_dir: Option<PathBuf>,
    /// The kind of file, where no OUTPUT names it [default: mp4]
    #[arg(long, value_name = "KIND")]
    container: Option<Container>,
    /// Scale to this many rows, with square pixels
    #[arg(long, value_name = "ROWS", value_parser = height, allow_negative_numbers = true)]
    height: Option<u32>,
    /// The constant quality. Lower is better and larger [default: 19 for x264enc]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    crf: Option<u8>,
    /// Any GStreamer video encoder, such as x265enc, nvh264enc or vah264enc
    #[arg(long, value_name = "ELEMENT", default_value = "x264enc")]
    encoder: String,
    /// Start this far in: seconds, or [HH:]MM:SS, with any fraction
    #[arg(long, value_name = "TIME", value_parser = time, allow_negative_numbers = true)]
    start: Option<Time>,
    /// Convert only this much
    #[arg(long, value_name = "TIME", value_parser = length, allow_negative_numbers = true)]
    duration: Option<Time>,
    /// Burn in a subtitle file, or a track of the input by its language or number, from 1
    #[arg(long, value_name = "FILE|TRACK", allow_negative_numbers = true)]
    subtitles: Option<PathBuf>,
    /// How many files to convert at once [default: enough to fill the machine]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub jobs: Option<NonZeroUsize>,
    /// Replace OUTPUT if it exists. With --output-dir, convert again what is done
    #[arg(short, long)]
    pub force: bool,
}

/// All that decides what an output holds.
#[derive(Debug, Clone)]
pub struct Settings {
    pub container: Container,
    pub encoder: Encoder,
    pub height: Option<u32>,
    pub cut: Cut,
    pub subtitles: Option<Choice>,
}

impl Settings {
    pub fn new(arguments: &Arguments, output: Option<&Path>) -> Result<Self> {
        let is_folder =
            |path: &Path| path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let named = output.filter(|path| !is_folder(path)).map(Container::of);
        let container = named.transpose()?.or(arguments.container);
        let container = container.unwrap_or(Container::Mp4);
        if let Some(asked) = arguments.container {
            ensure!(
                asked == container,
                "--container {} does not fit the OUTPUT's extension",
                asked.extension()
            );
        }
        Ok(Self {
            container,
            encoder: Encoder::new(&arguments.encoder, arguments.crf, container)?,
            height: arguments.height,
            subtitles: arguments
                .subtitles
                .as_deref()
                .map(Choice::new)
                .transpose()?,
            cut: Cut {
                start: arguments.start.unwrap_or(0),
                length: arguments.duration,
            },
        })
    }
}

fn height(text: &str) -> Result<u32> {
    let is_usable =
        |rows: &u32| (SMALLEST_SIDE..=LARGEST_SIDE).contains(rows) && rows.is_multiple_of(2);
    let rows = text.parse().ok().filter(is_usable);
    rows.with_context(|| format!("give an even number from {SMALLEST_SIDE} to {LARGEST_SIDE}"))
}

pub fn time(text: &str) -> Result<Time> {
    const FORM: &str = "give seconds, such as 90.5, or a time, such as 1:30.5 or 1:02:00";
    const YEAR: f64 = 365.0 * 86400.0;

    let mut seconds = 0.0;
    for (index, field) in text.split(':').enumerate() {
        let number: f64 = field.parse().ok().context(FORM)?;
        let limit = if index == 0 { YEAR } else { 60.0 };
        let is_in_range = number.is_sign_positive() && number < limit;
        ensure!(index < 3 && is_in_range, FORM);
        seconds = seconds * 60.0 + number;
    }
    ensure!(seconds < YEAR, FORM);
    Ok((seconds * SECOND as f64).round() as Time)
}

fn length(text: &str) -> Result<Time> {
    let length = time(text)?;
    ensure!(length > 0, "give more than zero");
    Ok(length)
}
