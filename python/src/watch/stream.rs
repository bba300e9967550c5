//! One stream of a watch. Each connection gets a pipeline of its own, so that it can fail alone.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};
use parking_lot::Mutex;

use super::backlog::{Backlog, Fate};
use super::{Notice, Settings};
use crate::error::{Error, Result};
use crate::pipeline::{Pipeline, element, pad};
use crate::task::Stop;

/// How often a stream is looked at. There may be hundreds.
const GLANCE: Duration = Duration::from_millis(200);
/// The pause before connecting again doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The system's usual buffer is smaller than a keyframe.
const UDP_BUFFER_BYTES: i32 = 4 << 20;
/// How long RTSP waits for a late packet. Its own default is two seconds.
const JITTER_MILLISECONDS: u32 = 200;

/// Takes a URI or a path. Gives nothing if no source of GStreamer's reads it.
pub fn uri_for(location: &Path) -> Option<String> {
    let Some(uri) = location.to_str().filter(|text| text.contains("://")) else {
        let path = std::path::absolute(location).ok()?;
        return Some(glib::filename_to_uri(path, None).ok()?.into());
    };
    let (scheme, _) = uri.split_once("://")?;
    // GStreamer takes any other scheme for a programming error.
    let is_read = scheme.len() > 1
        && scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme
            .chars()
            .all(|each| each.is_ascii_alphanumeric() || "+-.".contains(each))
        && gst::Element::make_from_uri(gst::URIType::Src, uri, None).is_ok();
    is_read.then(|| uri.into())
}

pub struct Stream<'a> {
    pub uri: &'a str,
    /// Its pad of `cltensor`.
    pub input: &'a gst::Pad,
    pub settings: &'a Settings,
    pub stop: &'a Stop,
    pub dropped: &'a Arc<AtomicU64>,
}

/// What a connection's streaming thread has seen.
#[derive(Default)]
struct Signs {
    frame: AtomicBool,
    /// Packets wait for the decoder, so the stream is not silent.
    backlog: AtomicBool,
    end: AtomicBool,
}

impl Stream<'_> {
    /// Returns once the stream is over for good.
    pub fn run(&self, notify: &Sender<Notice>) {
        pose_as_live(self.input);
        let (mut pause, mut is_reported) = (GLANCE, false);
        loop {
            let mut has_played = false;
            let error = match self.play(&mut has_played) {
                Ok(()) | Err(Error::Stopped) => break,
                Err(error) => about(self.uri, error),
            };
            if self.is_file() {
                let _ = notify.send(Notice::Failed(error));
                break;
            }
            if has_played {
                (pause, is_reported) = (GLANCE, false);
            }
            if !std::mem::replace(&mut is_reported, true) {
                let _ = notify.send(Notice::Lost(error));
            }
            let resume = Instant::now() + pause;
            while Instant::now() < resume && self.stop.check().is_ok() {
                std::thread::sleep(GLANCE);
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        self.input.send_event(gst::event::Eos::new());
    }

    fn is_file(&self) -> bool {
        self.uri.starts_with("file:")
    }

    /// Succeeds if the stream is a recording that has come to its end.
    fn play(&self, has_played: &mut bool) -> Result<()> {
        self.stop.check()?;
        let signs = Arc::<Signs>::default();
        let (pipeline, output) = self.connect(&signs)?;
        let outcome = pipeline.play().and_then(|()| {
            let mut last_frame = Instant::now();
            while !signs.end.load(Relaxed) {
                std::thread::sleep(GLANCE);
                self.stop.check()?;
                if signs.frame.swap(false, Relaxed) {
                    (last_frame, *has_played) = (Instant::now(), true);
                }
                if signs.backlog.swap(false, Relaxed) {
                    last_frame = Instant::now();
                }
                pipeline.failure.take()?;
                let limit = self.settings.reconnect_after;
                if last_frame.elapsed() > limit && !self.is_file() {
                    return Err(Error::video(format_args!(
                        "no frame has come for {limit:?}"
                    )));
                }
            }
            match self.is_file()
                || output
                    .query_duration::<gst::ClockTime>()
                    .is_some_and(|length| !length.is_zero())
            {
                true => pipeline.failure.take(),
                false => Err(Error::video("the stream has ended")),
            }
        });
        drop(pipeline);
        let _ = output.unlink(self.input);
        outcome
    }

    /// Gives the pad that is linked to the batcher too.
    fn connect(&self, signs: &Arc<Signs>) -> Result<(Pipeline, gst::Pad)> {
        let (pipeline, pacer) = (self.settings.device.pipeline(), element("clocksync")?);
        let (source, queue, decoder) = (self.source()?, element("queue")?, self.decoder()?);
        pacer.set_property("sync-to-first", true);
        pipeline.bin.add_many([&source, &queue, &decoder, &pacer])?;
        queue.link(&decoder)?;
        let (output, pacer_input) = (pad(&pacer, "src"), pad(&pacer, "sink"));
        let failure = pipeline.failure.clone();
        decoder.connect_pad_added(move |_, frames| failure.note(link_first(frames, &pacer_input)));

        let (failure, seen, dropped) = (
            pipeline.failure.clone(),
            signs.clone(),
            self.dropped.clone(),
        );
        source.connect_pad_added(move |_, packets| {
            let (queue_input, mut latency) = (pad(&queue, "sink"), gst::query::Latency::new());
            // Files and segmented streams come faster than they play, and can wait.
            if !queue_input.is_linked() && packets.query(&mut latency) && latency.result().0 {
                pacer.set_property("sync", false);
                keep_up(&queue, seen.clone(), dropped.clone());
            }
            failure.note(link_first(packets, &queue_input));
        });

        let signs = signs.clone();
        let watched =
            PadProbeType::BUFFER | PadProbeType::EVENT_DOWNSTREAM | PadProbeType::EVENT_FLUSH;
        output.add_probe(watched, move |_, probed| {
            match probed.event().map(|event| event.type_()) {
                None => signs.frame.store(true, Relaxed),
                // The batcher's stream goes on from one connection to the next.
                Some(gst::EventType::FlushStart | gst::EventType::FlushStop) => {
                    return PadProbeReturn::Handled;
                }
                Some(gst::EventType::Eos) => {
                    signs.end.store(true, Relaxed);
                    return PadProbeReturn::Handled;
                }
                Some(_) => {}
            }
            PadProbeReturn::Ok
        });
        output.link_full(self.input, gst::PadLinkCheck::empty())?;
        Ok((pipeline, output))
    }

    /// Gives the packets of the video, parsed.
    fn source(&self) -> Result<gst::Element> {
        let source = element("uridecodebin")?;
        let frames = gst::Caps::builder("video/x-raw").any_features().build();
        source.set_property("uri", self.uri);
        source.set_property("caps", frames);
        source.set_property("expose-all-streams", false);
        on_autoplug(&source, gst::ElementFactoryType::DECODER, "expose");
        on_added(&source, |name, added| match name {
            "udpsrc" => added.set_property("buffer-size", UDP_BUFFER_BYTES),
            "rtspsrc" => added.set_property("latency", JITTER_MILLISECONDS),
            _ => {}
        });
        Ok(source)
    }

    fn decoder(&self) -> Result<gst::Element> {
        let (decoder, device) = (element("decodebin")?, &self.settings.device);
        decoder.set_property("force-sw-decoders", device.engines == 0);
        on_autoplug(&decoder, gst::ElementFactoryType::PARSER, "skip");
        let selector = device.selector.clone();
        on_added(&decoder, move |name, added| {
            if name == "hwnvdec" {
                added.set_property("device", &selector);
            }
        });
        Ok(decoder)
    }
}

fn link_first(from: &gst::Pad, to: &gst::Pad) -> Result<()> {
    if !to.is_linked() {
        from.link(to)?;
    }
    Ok(())
}

/// Has a `decodebin` do as `choice` says in place of plugging an element of this `kind`.
fn on_autoplug(bin: &gst::Element, kind: gst::ElementFactoryType, choice: &'static str) {
    bin.connect("autoplug-select", false, move |values| {
        let factory = values[3].get::<gst::ElementFactory>().ok()?;
        let choices =
            glib::EnumClass::with_type(glib::Type::from_name("GstAutoplugSelectResult")?)?;
        choices.to_value_by_nick(if factory.has_type(kind) {
            choice
        } else {
            "try"
        })
    });
}

/// Gives each element that comes into `bin`, with its factory's name.
fn on_added(bin: &gst::Element, set_up: impl Fn(&str, &gst::Element) + Send + Sync + 'static) {
    let bin: &gst::Bin = bin.downcast_ref().expect("it is one");
    bin.connect_deep_element_added(move |_, _, added| {
        added
            .factory()
            .inspect(|factory| set_up(&factory.name(), added));
    });
}

/// Drops the packets that the decoder after `queue` has no time for.
fn keep_up(queue: &gst::Element, signs: Arc<Signs>, dropped: Arc<AtomicU64>) {
    let backlog = Mutex::new(Backlog::of(queue));
    pad(queue, "sink").add_probe(PadProbeType::BUFFER, move |pad, probed| {
        let (Some(queue), Some(packet)) = (pad.parent_element(), probed.buffer_mut()) else {
            return PadProbeReturn::Ok;
        };
        match backlog.lock().admit(&queue, packet) {
            Fate::Queued => return PadProbeReturn::Ok,
            Fate::Late => signs.backlog.store(true, Relaxed),
            Fate::Orphaned => {}
        }
        dropped.fetch_add(1, Relaxed);
        // With `Drop`, GStreamer 1.22 would free the packet that the bindings have freed.
        probed.take_buffer();
        PadProbeReturn::Handled
    });
}

/// Has `cltensor` keep to its timeout even for a single file.
fn pose_as_live(input: &gst::Pad) {
    input.add_probe(PadProbeType::QUERY_UPSTREAM, |_, probed| {
        match probed.query_mut().map(|query| query.view_mut()) {
            Some(gst::QueryViewMut::Latency(latency)) => {
                latency.set(true, gst::ClockTime::ZERO, gst::ClockTime::NONE);
                PadProbeReturn::Handled
            }
            _ => PadProbeReturn::Ok,
        }
    });
}

/// Names the stream without its password, which a source's own message may repeat.
fn about(uri: &str, error: Error) -> Error {
    let host = uri.split('/').nth(2).unwrap_or_default();
    match (error.naming(uri), host.rsplit_once('@')) {
        (Error::Video(text), Some((login, _))) => {
            Error::Video(text.replace(&format!("{login}@"), ""))
        }
        (error, _) => error,
    }
}
