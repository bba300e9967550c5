//! Plays a pipeline into a file, until its end, an error or a signal.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow, bail};
use gst::prelude::*;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::progress::{Position, Progress};

const TICK: gst::ClockTime = gst::ClockTime::from_mseconds(100);
const NOTE: &str = "note";
const FAILURE: &str = "failure";

/// The error of a job that this signal stopped.
#[derive(Debug)]
pub struct Interrupted(pub i32);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted; nothing was written")
    }
}

pub struct Runner {
    signal: Arc<AtomicUsize>,
}

impl Runner {
    /// From here on Ctrl-C is an error, so that unfinished files are removed.
    pub fn new() -> Result<Self> {
        let signal = Arc::new(AtomicUsize::new(0));
        for number in [SIGINT, SIGTERM, SIGHUP] {
            // `nohup` asks for SIGHUP to stay ignored, and leaves no terminal to send it.
            if number != SIGHUP || std::io::IsTerminal::is_terminal(&std::io::stderr()) {
                signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
            }
        }
        Ok(Self { signal })
    }

    pub fn run(&self, pipeline: &gst::Pipeline, position: impl Fn() -> Position) -> Result<()> {
        // A failure to start is on the bus too, with its reason.
        let _ = pipeline.set_state(gst::State::Playing);
        let result = self.watch(&pipeline.bus().expect("a pipeline has a bus"), position);
        pipeline.set_state(gst::State::Null)?;
        result
    }

    fn watch(&self, bus: &gst::Bus, position: impl Fn() -> Position) -> Result<()> {
        use gst::MessageType::{Application, Eos, Error, Toc, Warning};

        let mut progress = Progress::new();
        let mut said = HashSet::new();
        loop {
            let message = bus.timed_pop_filtered(TICK, &[Application, Eos, Error, Toc, Warning]);
            if let signal @ 1.. = self.signal.load(Relaxed) {
                bail!(Interrupted(signal as i32));
            }
            let Some(message) = message else {
                progress.update(position());
                continue;
            };
            let line = match message.view() {
                gst::MessageView::Eos(_) => break,
                gst::MessageView::Error(error) => return Err(explain(error)),
                gst::MessageView::Warning(warning) => format!("warning: {}", warning.error()),
                gst::MessageView::Toc(_) => "Leaving out the chapters".into(),
                _ => {
                    let fields = message.structure().context("an empty message")?;
                    let text: String = fields.get("text")?;
                    if fields.has_name(FAILURE) {
                        bail!(text);
                    }
                    text
                }
            };
            if said.insert(line.clone()) {
                progress.say(&line);
            }
        }
        progress.finish(position().frames);
        Ok(())
    }
}

fn explain(message: &gst::message::Error) -> anyhow::Error {
    let error = message.error();
    // The first line of the details is a place in GStreamer's source.
    let debug = message.debug().unwrap_or_default();
    let details = debug
        .split_once('\n')
        .map_or("", |(_, details)| details.trim());
    match message.src().map(|source| source.name()).as_deref() {
        Some("typefind") => {
            anyhow!("it is not in a video format that GStreamer knows; name a video file")
        }
        Some("sink") if error.matches(gst::ResourceError::NoSpaceLeft) => {
            anyhow!("the disk is full; free some space or name another OUTPUT")
        }
        Some("sink") => anyhow!("cannot write the output: {details}"),
        _ if details.is_empty() => error.into(),
        _ => anyhow!("{error} ({details})"),
    }
}

/// Tells the user something, from any thread.
pub fn say(element: &impl IsA<gst::Element>, text: &str) {
    post(element.as_ref(), NOTE, text);
}

/// Ends the job with an error, from any thread.
pub fn fail(element: &impl IsA<gst::Element>, error: &anyhow::Error) {
    post(element.as_ref(), FAILURE, &format!("{error:#}"));
}

fn post(element: &gst::Element, name: &str, text: &str) {
    let fields = gst::Structure::builder(name).field("text", text).build();
    let _ = element.post_message(gst::message::Application::new(fields));
}
