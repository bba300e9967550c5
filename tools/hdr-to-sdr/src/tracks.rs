//! Gives each of the input's tracks a branch to the spool, or says why it is left out.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use gst::prelude::*;
use gst_hw_container::{self as container, Kind};
use parking_lot::Mutex;

use crate::convert::Job;
use crate::elements::{self, media_type, on_buffer, on_first_packet, running_time, sink_pad};
use crate::selection::{SNAP, Selection};
use crate::source::{Source, Stream};
use crate::spool::{Packets, Spool};
use crate::tally::Tally;
use crate::{audio, subtitles, video};

/// After this many packets in a row past its end, a track has no reordered one left.
const REORDERING: u32 = 32;
const NO_DECODER: &str = "install a GStreamer plugin that has one";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Video,
    Sound,
    Subtitles,
    BurnedIn,
    OtherVideo,
    /// Sound that cannot be decoded.
    UnknownSound,
    /// Subtitles that are pictures, and data.
    Other,
}

pub struct Track {
    pub id: String,
    /// From 1, in the file's order.
    pub number: usize,
    pub role: Role,
    pub header: container::Track,
    pub caps: gst::Caps,
    /// These two are set at the first packet.
    pub language: OnceLock<String>,
    pub selection: OnceLock<Selection>,
    pub tally: Arc<Mutex<Tally>>,
    pub packets: Mutex<Packets>,
    /// The demuxer's pad, and later the parser's.
    pad: glib::WeakRef<gst::Pad>,
}

impl Track {
    /// Such as "track 2 (Opus, fr)".
    pub fn name(&self) -> String {
        let language = self.language.get().map(String::as_str);
        format!("track {} {}", self.number, describe(&self.caps, language))
    }

    /// A track that has not started is linked to its sink by an end that comes through its pad.
    fn end(&self) {
        let end = gst::event::Eos::new();
        match self.pad.upgrade().map(|pad| (pad.peer(), pad)) {
            Some((Some(next), _)) => next.send_event(end),
            Some((None, pad)) => pad.push_event(end),
            None => false,
        };
    }

    pub fn selection(&self) -> &Selection {
        self.selection.get().expect("the track has started")
    }
}

pub struct Router {
    job: Arc<Job>,
    source: Arc<Source>,
    spool: Arc<Spool>,
    /// The ID of the video to convert, in place of the likeliest.
    video: Option<String>,
    unplanned: Mutex<Vec<Stream>>,
    tracks: Mutex<Vec<Arc<Track>>>,
    has_ended: AtomicBool,
}

impl Router {
    pub fn new(
        job: Arc<Job>,
        source: Arc<Source>,
        spool: Arc<Spool>,
        video: Option<String>,
    ) -> Arc<Self> {
        Arc::new(Self {
            job,
            source,
            spool,
            video,
            unplanned: Mutex::default(),
            tracks: Mutex::default(),
            has_ended: AtomicBool::new(false),
        })
    }

    pub fn tracks(&self) -> Vec<Arc<Track>> {
        self.tracks.lock().clone()
    }

    /// A demuxer adds all the tracks that it knows of before any flows, so the choice waits for that.
    pub fn add(self: &Arc<Self>, stream: Stream) -> Result<()> {
        let sink = elements::discarding_sink(&stream.pad)?;
        let this = self.clone();
        on_first_packet(&stream.pad, move |pad, has_packet| {
            this.start(pad, &sink, has_packet)
        });
        self.unplanned.lock().push(stream);
        Ok(())
    }

    fn plan_new_tracks(&self) -> Result<()> {
        let mut tracks = self.tracks.lock();
        let mut new = std::mem::take(&mut *self.unplanned.lock());
        new.sort_by(|a, b| a.id.cmp(&b.id));
        let has_video = tracks.iter().any(|track| track.role == Role::Video);
        let is_video = |stream: &&Stream| elements::is_video(&elements::caps(&stream.pad));
        let videos = new.iter().filter(is_video).filter(|_| !has_video);
        let video = videos.rev().max_by_key(|stream| self.rank(stream));
        let video = video.map(|stream| stream.pad.clone());

        let burned = self
            .job
            .script
            .get()
            .and_then(|script| script.track.as_ref());
        let known = tracks.len();
        for (
            number,
            Stream {
                pad,
                id,
                header,
                tally,
            },
        ) in (known + 1..).zip(new)
        {
            let caps = elements::caps(&pad);
            let is_sound = media_type(&caps).starts_with("audio/");
            let role = if video.as_ref() == Some(&pad) {
                Role::Video
            } else if elements::is_video(&caps) {
                Role::OtherVideo
            } else if is_sound && elements::can_decode(&caps) {
                Role::Sound
            } else if is_sound {
                Role::UnknownSound
            } else if burned.is_some_and(|(burned, _)| *burned == id) {
                Role::BurnedIn
            } else if subtitles::are_text(&caps, &header) {
                Role::Subtitles
            } else {
                Role::Other
            };
            tracks.push(Arc::new(Track {
                id,
                number,
                role,
                header,
                caps,
                language: language(&pad).map(OnceLock::from).unwrap_or_default(),
                selection: OnceLock::new(),
                tally,
                packets: Mutex::new(Packets::new(self.spool.clone())),
                pad: pad.downgrade(),
            }));
        }
        (tracks[known..].iter()).try_for_each(|track| self.announce(track, &tracks))
    }

    /// The highest is the video that a player shows, rather than a cover or a preview.
    fn rank(&self, stream: &Stream) -> impl Ord + use<> {
        let (width, height) = stream.header.picture.size;
        (
            self.video.as_ref() == Some(&stream.id),
            stream.header.packets != Some(1),
            stream.header.is_default,
            media_type(&elements::caps(&stream.pad)).starts_with("video/"),
            u64::from(width) * u64::from(height),
        )
    }

    fn announce(&self, track: &Track, all: &[Arc<Track>]) -> Result<()> {
        let name = track.name();
        // Phones add a second form of the same sound, such as Apple's spatial audio.
        let is_alike = |other: &Arc<Track>| {
            other.role == Role::Sound && other.header.language == track.header.language
        };
        let reason = match track.role {
            Role::Video if !elements::can_decode(&track.caps) => {
                bail!("no decoder for its video, {name}, is installed; {NO_DECODER}")
            }
            Role::Video | Role::Sound | Role::Subtitles | Role::BurnedIn => return Ok(()),
            Role::OtherVideo => "only one video is converted",
            Role::UnknownSound => {
                ensure!(
                    all.iter().any(is_alike),
                    "no decoder for its sound, {name}, is installed; {NO_DECODER}"
                );
                "no decoder for it is installed, and another track has its language"
            }
            // The guard names these, with those that the demuxer hides.
            Role::Other if matches!(track.header.kind, Kind::Data(_)) => return Ok(()),
            Role::Other if subtitles::are_subtitles(&track.caps) => "only text subtitles are kept",
            Role::Other => "it is neither video, sound nor subtitles",
        };
        (self.job.report).say(&format!("Leaving out {name}: {reason}"));
        Ok(())
    }

    fn start(self: &Arc<Self>, pad: &gst::Pad, sink: &gst::Bin, has_packet: bool) -> Result<()> {
        self.plan_new_tracks()?;
        let is_ours = |track: &Arc<Track>| track.pad.upgrade().as_ref() == Some(pad);
        let track = self.tracks().into_iter().find(is_ours);
        let track = track.expect("it has just been planned");
        if let Some(language) = language(pad) {
            track.language.get_or_init(|| language);
        }
        match track.role {
            Role::Subtitles => self.connect(pad, &track, sink, has_packet),
            Role::Video | Role::Sound if has_packet => {
                let parser = gst::ElementFactory::make("parsebin")
                    .property("async-handling", true)
                    .build()?;
                let (this, sink) = (self.clone(), sink.clone());
                parser.connect_pad_added(move |_, pad| {
                    let (this, track, sink) = (this.clone(), track.clone(), sink.clone());
                    track.pad.set(Some(pad));
                    on_first_packet(pad, move |pad, has_packet| {
                        this.connect(pad, &track, &sink, has_packet)
                    });
                });
                elements::insert(pad, &parser)?;
                Ok(pad.link(&sink_pad(&parser)).map(drop)?)
            }
            _ => self.connect(pad, &track, sink, false),
        }
    }

    /// Only a track's first parsed packet brings its full caps, so its branch is made then.
    fn connect(
        self: &Arc<Self>,
        pad: &gst::Pad,
        track: &Arc<Track>,
        sink: &gst::Bin,
        is_kept: bool,
    ) -> Result<()> {
        // After an early end, an event that is refused would be an error.
        let this = self.clone();
        elements::on_event(pad, move |_, event| {
            !this.has_ended.load(Relaxed) || event.type_() == gst::EventType::Eos
        });
        if !is_kept {
            return Ok(pad.link(&sink_pad(sink)).map(drop)?);
        }
        let mut window = self.source.window();
        if track.role != Role::Video {
            window.end += SNAP;
        }
        let cannot = || format!("{} cannot be played", track.name());
        let selection = Selection::new(&track.header.edits, window).with_context(cannot)?;
        track.selection.get_or_init(|| selection);
        self.stop_when_passed(pad, track);
        let branch = match track.role {
            Role::Video => video::branch(&self.job, track, pad, &self.source)?,
            Role::Sound => {
                audio::branch(&self.job, track, &elements::caps(pad)).with_context(cannot)?
            }
            _ => subtitles::branch(track)?,
        };
        // A seek comes long before the first wanted packet, and would upset a decoder that is starting.
        elements::on_event(pad, |_, event| {
            !matches!(
                event.type_(),
                gst::EventType::FlushStart | gst::EventType::FlushStop
            )
        });
        elements::insert(pad, &branch)?;
        branch.link(sink)?;
        Ok(pad.link(&sink_pad(&branch)).map(drop)?)
    }

    /// Ends every track once the picture and the sound are past all that is wanted of them.
    fn stop_when_passed(self: &Arc<Self>, pad: &gst::Pad, track: &Arc<Track>) {
        let (this, track, late) = (self.clone(), track.clone(), AtomicU32::new(0));
        on_buffer(pad, move |pad, packet| {
            let selection = track.selection();
            match running_time(pad, packet.pts().or(packet.dts())) {
                Some(time) if time < selection.source().end => late.store(0, Relaxed),
                Some(_) if late.fetch_add(1, Relaxed) >= REORDERING => selection.pass(),
                _ => {}
            }
            if !selection.is_passed() {
                return true;
            }
            let is_running = |track: &Arc<Track>| {
                matches!(track.role, Role::Video | Role::Sound)
                    && !track.selection.get().is_some_and(Selection::is_passed)
            };
            let tracks = this.tracks();
            if !tracks.iter().any(is_running) && !this.has_ended.swap(true, Relaxed) {
                for track in tracks {
                    track.end();
                }
            }
            false
        });
    }
}

/// Such as "(Opus, fr)".
pub fn describe(caps: &gst::Caps, language: Option<&str>) -> String {
    let codec = match caps.is_fixed() {
        true => gst_pbutils::pb_utils_get_codec_description(caps),
        false => media_type(caps).into(),
    };
    match language {
        Some(language) => format!("({codec}, {language})"),
        None => format!("({codec})"),
    }
}

pub fn language(pad: &gst::Pad) -> Option<String> {
    let mut events = (0..).map_while(|index| pad.sticky_event::<gst::event::Tag>(index));
    let code = events.find_map(|tags| {
        Some(
            tags.tag()
                .get::<gst::tags::LanguageCode>()?
                .get()
                .to_owned(),
        )
    });
    code.filter(|code| code != container::UNDETERMINED)
}
