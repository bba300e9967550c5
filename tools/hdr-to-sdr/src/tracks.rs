//! Gives each of the input's tracks a branch to the muxer, or says why it is left out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};
use parking_lot::Mutex;

use crate::elements::{self, sink_pad};
use crate::tally::Tally;
use crate::{audio, runner, video};

/// Ticks a second in which milliseconds and all the usual frame rates are exact.
const VIDEO_TIMESCALE: u32 = 120_000;
/// Some containers reveal their tracks one by one. After this many packets, no video is coming.
const PATIENCE: u32 = 1000;
const NO_DECODER: &str = "no decoder for it is installed";

#[derive(Default)]
enum Plan {
    /// Until it is planned, or for good once the job has failed.
    #[default]
    None,
    Video,
    /// With its pad on the muxer, which takes no new tracks once it has started.
    Audio(gst::Pad),
    LeaveOut(&'static str),
}

#[derive(Default)]
struct Track {
    number: u32,
    language: Option<String>,
    plan: Plan,
}

impl Track {
    fn note_language(&mut self, tags: &gst::TagListRef) {
        let language = tags.get::<gst::tags::LanguageCode>();
        if let Some(language) = language.filter(|language| language.get() != "und") {
            self.language = Some(language.get().into());
        }
    }

    /// Such as "track 2 (Opus, fr)".
    fn name(&self, pad: &gst::Pad) -> String {
        let (number, codec) = (self.number, codec(&caps(pad)));
        match &self.language {
            Some(language) => format!("track {number} ({codec}, {language})"),
            None => format!("track {number} ({codec})"),
        }
    }
}

pub struct Tracks {
    pipeline: glib::WeakRef<gst::Pipeline>,
    mux: gst::Element,
    unplanned: Mutex<Vec<(gst::Pad, Arc<Mutex<Track>>)>>,
    count: AtomicU32,
    has_video: AtomicBool,
    video_pad: gst::Pad,
    video: Arc<Tally>,
}

impl Tracks {
    /// Connects the pads that `parser` will add to `mux`.
    pub fn route(
        pipeline: &gst::Pipeline,
        parser: &gst::Element,
        mux: &gst::Element,
    ) -> Result<Arc<Tally>> {
        let video_pad = mux
            .request_pad_simple("video_%u")
            .context("cannot mux video")?;
        video_pad.set_property("trak-timescale", VIDEO_TIMESCALE);
        let tracks = Arc::new(Self {
            pipeline: pipeline.downgrade(),
            mux: mux.clone(),
            unplanned: Mutex::default(),
            count: AtomicU32::default(),
            has_video: AtomicBool::default(),
            video_pad,
            video: Arc::default(),
        });
        let tally = tracks.video.clone();
        let unknown = tracks.clone();
        parser.connect("unknown-type", false, move |arguments| {
            let caps = arguments[2].get().expect("the signal gives caps");
            unknown.report(unknown.pass_over(&caps));
            None
        });
        parser.connect_pad_added(move |_, pad| tracks.add(pad));
        Ok(tally)
    }

    fn report(&self, result: Result<()>) {
        if let Err(error) = result {
            runner::fail(&self.mux, &error);
        }
    }

    /// Only a track's first packet brings its full caps, so its branch is made then.
    fn add(self: &Arc<Self>, pad: &gst::Pad) {
        let track = Arc::new(Mutex::new(Track::default()));
        self.unplanned.lock().push((pad.clone(), track.clone()));
        self.expect_video(pad);

        let tracks = self.clone();
        pad.add_probe(PadProbeType::BLOCK_DOWNSTREAM, move |pad, info| {
            tracks.report(tracks.plan_new_tracks());
            let mut track = track.lock();
            match info.event().map(|event| event.view()) {
                None => tracks.report(tracks.start(pad, &track.plan, &track.name(pad))),
                Some(gst::EventView::Eos(_)) => {
                    tracks.report(tracks.skip(&track.plan, &track.name(pad)))
                }
                Some(gst::EventView::Tag(tags)) => {
                    track.note_language(tags.tag());
                    return PadProbeReturn::Pass;
                }
                Some(_) => return PadProbeReturn::Pass,
            }
            PadProbeReturn::Remove
        });
    }

    /// `parsebin` adds all the tracks that it knows of before any flows, but in an order of its
    /// own. Their IDs have the file's order, which says which sound a player starts with.
    fn plan_new_tracks(&self) -> Result<()> {
        let mut unplanned = self.unplanned.lock();
        unplanned.sort_by_key(|(pad, _)| pad.stream().and_then(|stream| stream.stream_id()));
        for (pad, track) in unplanned.drain(..) {
            let mut track = track.lock();
            track.number = self.count.fetch_add(1, Relaxed) + 1;
            track.plan = self.plan(&pad)?;
        }
        Ok(())
    }

    fn plan(&self, pad: &gst::Pad) -> Result<Plan> {
        let is_text = pad
            .stream()
            .is_some_and(|s| s.stream_type() == gst::StreamType::TEXT);
        Ok(match media(&caps(pad)) {
            _ if is_text => Plan::LeaveOut("subtitles are not kept"),
            "video" | "image" if self.video.frames() > 0 => bail!(
                "its video moves to another track part of the way in; convert each part by itself"
            ),
            "video" | "image" if self.has_video.swap(true, Relaxed) => {
                Plan::LeaveOut("only the first video is converted")
            }
            "video" | "image" => Plan::Video,
            "audio" => match self.mux.request_pad_simple("audio_%u") {
                Some(track) => Plan::Audio(track),
                None => Plan::LeaveOut("it starts too late"),
            },
            _ => Plan::LeaveOut("it is neither video nor audio"),
        })
    }

    /// Fails if `pad` ends, or runs on for long, while there is no video.
    fn expect_video(self: &Arc<Self>, pad: &gst::Pad) {
        let (tracks, packets) = (self.clone(), AtomicU32::new(0));
        pad.add_probe(PadProbeType::DATA_DOWNSTREAM, move |_, info| {
            if !tracks.has_video.load(Relaxed) {
                let is_end = info
                    .event()
                    .is_some_and(|e| e.type_() == gst::EventType::Eos);
                if !is_end && packets.fetch_add(1, Relaxed) < PATIENCE {
                    return PadProbeReturn::Ok;
                }
                tracks.report(Err(anyhow!("it has no video track; name a video file")));
            }
            PadProbeReturn::Remove
        });
    }

    fn start(&self, pad: &gst::Pad, plan: &Plan, name: &str) -> Result<()> {
        let caps = caps(pad);
        let reason = match plan {
            Plan::Video => {
                ensure!(elements::can_decode(&caps), no_decoder(&codec(&caps)));
                let branch = video::branch(&caps, self.video.clone())?;
                return self.connect(pad, &branch, &self.video_pad);
            }
            Plan::Audio(track) if elements::can_decode(&caps) => {
                let (branch, treatment) = audio::branch(&caps)?;
                runner::say(&self.mux, &format!("Audio {name}: {treatment}"));
                return self.connect(pad, &branch, track);
            }
            Plan::Audio(track) => {
                self.mux.release_request_pad(track);
                NO_DECODER
            }
            Plan::LeaveOut(reason) => reason,
            Plan::None => return Ok(()),
        };
        let data = PadProbeType::BUFFER | PadProbeType::BUFFER_LIST;
        pad.add_probe(data, |_, _| PadProbeReturn::Handled);
        runner::say(&self.mux, &format!("Leaving out {name}: {reason}"));
        Ok(())
    }

    /// For a track that `parsebin` gives no pad, as it finds no decoder.
    fn pass_over(&self, caps: &gst::Caps) -> Result<()> {
        let codec = codec(caps);
        ensure!(media(caps) != "video", no_decoder(&codec));
        runner::say(
            &self.mux,
            &format!("Leaving out a track ({codec}): {NO_DECODER}"),
        );
        Ok(())
    }

    /// For a track that ends before its first packet.
    fn skip(&self, plan: &Plan, name: &str) -> Result<()> {
        match plan {
            Plan::Video => bail!("its video track has no complete frame"),
            Plan::Audio(track) => self.mux.release_request_pad(track),
            Plan::LeaveOut(_) => {}
            Plan::None => return Ok(()),
        }
        runner::say(&self.mux, &format!("Leaving out {name}: it is empty"));
        Ok(())
    }

    fn connect(&self, pad: &gst::Pad, branch: &gst::Bin, track: &gst::Pad) -> Result<()> {
        // The muxer waits for its slowest track, and the decoder and encoder hold many frames.
        // With any limit here, another track would stall the demuxer before those came out.
        let queue = elements::bin("queue max-size-buffers=0 max-size-bytes=0 max-size-time=0")?;
        // An encoder passes a gap on even before its first packet, which the muxer cannot take.
        elements::drop_gaps(&sink_pad(&queue), |pad| !pad.has_current_caps());
        let pipeline = self.pipeline.upgrade().context("the job has ended")?;
        // A decoder that starts late must not pause the pipeline.
        branch.set_property("async-handling", true);
        pipeline.add_many([branch, &queue])?;
        queue.link_pads(None, &self.mux, Some(&track.name()))?;
        branch.link(&queue)?;
        queue.sync_state_with_parent()?;
        branch.sync_state_with_parent()?;
        pad.link(&sink_pad(branch))?;
        Ok(())
    }
}

fn caps(pad: &gst::Pad) -> gst::Caps {
    pad.current_caps().unwrap_or_else(|| pad.query_caps(None))
}

/// What comes before the slash in the media type.
fn media(caps: &gst::Caps) -> &str {
    let name = caps.structure(0).map_or("", |fields| fields.name());
    name.split('/').next().unwrap_or_default()
}

fn codec(caps: &gst::Caps) -> String {
    match caps.is_fixed() {
        true => gst_pbutils::pb_utils_get_codec_description(caps).into(),
        false => media(caps).into(),
    }
}

fn no_decoder(codec: &str) -> String {
    format!("no decoder for {codec} is installed; install a GStreamer plugin that has one")
}
