//! Plays a pipeline until its end or an error.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use gst::prelude::*;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::report::{Console, Report};

const TICK: gst::ClockTime = gst::ClockTime::from_mseconds(100);

/// Unfinished files have no name, so a signal needs no cleaning up after it.
pub fn die_of_signals(console: Arc<Console>) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            let _no_file_is_being_named = crate::output::NAMING.write();
            console.say("error: interrupted; no unfinished file is left");
            console.clear();
            // A shell leaves its loop only if the program dies of the signal.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}

/// Calls `tick` now and then. Returns the elements that had a warning.
pub fn run(
    pipeline: &gst::Pipeline,
    report: &Report,
    mut tick: impl FnMut(),
) -> Result<HashSet<gst::Object>> {
    use gst::MessageType::{Application, Eos, Error, Warning};

    let bus = pipeline.bus().expect("a pipeline has a bus");
    let mut warned = HashSet::new();
    // A failure to start is on the bus too, with its reason.
    let _ = pipeline.set_state(gst::State::Playing);
    let result = loop {
        let message = bus.timed_pop_filtered(TICK, &[Application, Eos, Error, Warning]);
        match message.as_ref().map(|message| message.view()) {
            None => tick(),
            Some(gst::MessageView::Error(error)) => break Err(explain(error)),
            Some(gst::MessageView::Warning(warning)) => {
                if warning.src().is_some_and(|src| warned.insert(src.clone())) {
                    report.warn(&warning.error().to_string());
                }
            }
            Some(gst::MessageView::Application(failure)) => {
                let text = failure.structure().and_then(|s| s.get("text").ok());
                break Err(anyhow::Error::msg::<String>(text.unwrap_or_default()));
            }
            Some(_) => break Ok(warned),
        }
    };
    pipeline.set_state(gst::State::Null)?;
    result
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
            anyhow!("cannot write the output: the disk is full")
        }
        Some("sink") => anyhow!("cannot write the output: {details}"),
        Some("encoder") => anyhow!("the encoder failed: {error} ({details})"),
        Some(element) if details.is_empty() => anyhow!("{error} (from {element})"),
        _ => anyhow!("{error} ({details})"),
    }
}

/// Ends the job of this pad's pipeline if `result` is an error, from any thread.
pub fn check(pad: &gst::Pad, result: Result<()>) {
    if let (Err(error), Some(element)) = (result, pad.parent_element()) {
        let fields = gst::Structure::builder("failure").field("text", format!("{error:#}"));
        let _ = element.post_message(gst::message::Application::new(fields.build()));
    }
}
