//! What the user sees. Nobody may be reading, so a failed write is no error.

use std::collections::HashSet;
use std::io::{Write, stderr, stdout};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gst_hw_container::Time;
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

/// How often progress is printed where there is no terminal for a bar.
const LOG_INTERVAL: Duration = Duration::from_secs(5);
const STEPS: u64 = 1000;

/// Shared by all the conversions of a run.
#[derive(Default)]
pub struct Console {
    bars: MultiProgress,
    said: Mutex<HashSet<String>>,
}

impl Console {
    pub fn say(&self, line: &str) {
        let _ = self.bars.suspend(|| writeln!(stderr(), "{line}"));
    }

    pub fn say_once(&self, line: &str) {
        if self.said.lock().insert(line.into()) {
            self.say(line);
        }
    }

    /// A line for standard output.
    pub fn print(&self, line: &str) {
        let _ = self.bars.suspend(|| writeln!(stdout(), "{line}"));
    }

    pub fn clear(&self) {
        let _ = self.bars.clear();
    }
}

/// The voice of one conversion. In a batch it names its file, and leaves out the routine.
pub struct Report {
    pub console: Arc<Console>,
    prefix: String,
}

impl Report {
    pub fn alone(console: Arc<Console>) -> Self {
        let prefix = String::new();
        Self { console, prefix }
    }

    pub fn in_batch(console: Arc<Console>, input: &Path) -> Self {
        let prefix = format!("{}: ", input.display());
        Self { console, prefix }
    }

    pub fn say(&self, line: &str) {
        self.console.say(&format!("{}{line}", self.prefix));
    }

    pub fn warn(&self, line: &str) {
        self.say(&format!("warning: {line}"));
    }

    pub fn routine(&self, line: &str) {
        if self.prefix.is_empty() {
            self.say(line);
        }
    }

    pub fn progress(&self) -> Progress<'_> {
        let style = ProgressStyle::with_template("{prefix}{percent:>3}% {wide_bar} {msg}");
        let bar = self.console.bars.add(ProgressBar::new(STEPS));
        bar.set_style(style.expect("the template is well formed"));
        bar.set_prefix(self.prefix.clone());
        Progress {
            report: self,
            bar,
            last_logged: Instant::now(),
        }
    }
}

pub struct Progress<'a> {
    report: &'a Report,
    bar: ProgressBar,
    last_logged: Instant,
}

impl Progress<'_> {
    /// `fraction` is from 0 to 1.
    pub fn update(&mut self, frames: u64, fraction: f64) {
        let step = (fraction.clamp(0.0, 0.99) * STEPS as f64) as u64;
        self.bar.set_position(step);
        let left = HumanDuration(self.bar.eta());
        let message = format!("{}, {left} left", self.speed(frames));
        if self.bar.is_hidden() && self.last_logged.elapsed() >= LOG_INTERVAL {
            self.last_logged = Instant::now();
            let percent = 100 * step / STEPS;
            self.report.say(&format!("{percent:3}%  {message}"));
        }
        self.bar.set_message(message);
    }

    pub fn finish(self, frames: u64) {
        let speed = self.speed(frames);
        self.report.routine(&format!("100%  {speed}"));
    }

    fn speed(&self, frames: u64) -> String {
        let rate = frames as f64 / self.bar.elapsed().as_secs_f64();
        format!("{frames} frames, {rate:.0} a second")
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        self.report.console.bars.remove(&self.bar);
    }
}

/// Such as 0:01:30.500.
pub fn clock(time: Time) -> String {
    format!("{:.3}", gst::ClockTime::from_nseconds(time.max(0) as u64))
}
