//! Reads the subtitles to burn in, from a file or from a track of the input, ahead of the video.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use gst::prelude::*;
use gst_hw_container::{Edit, SECOND, Time};
use parking_lot::Mutex;

use super::{are_subtitles, are_text, span, text};
use crate::convert::Job;
use crate::elements::{self, child, on_buffer, on_event, running_time, sink_pad};
use crate::options::time;
use crate::report::Report;
use crate::runner;
use crate::selection::Selection;
use crate::source::{Source, Stream};
use crate::tracks::{describe, language};

pub const PGS: &str = "subpicture/x-pgs";
/// How far a subtitle may lie behind the video in a file.
const INTERLEAVING: Time = 10 * SECOND;
const DIALOGUE: &str = "Dialogue:";
const NOT_SUBTITLES: &str = "it holds no subtitles, or none in SRT, WebVTT, ASS or SUP";

/// The user's `--subtitles`.
#[derive(Debug, Clone)]
pub enum Choice {
    File(PathBuf),
    /// Among the input's subtitle tracks, from 1.
    Number(usize),
    Language(String),
}

impl Choice {
    pub fn new(value: &Path) -> Result<Self> {
        let text = value.to_str().filter(|_| !value.is_file()).unwrap_or("");
        if let Ok(number) = text.parse() {
            ensure!(number > 0, "--subtitles 0 is no track; the first is 1");
            return Ok(Self::Number(number));
        }
        if (2..=3).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return Ok(Self::Language(text.into()));
        }
        ensure!(
            value.is_file(),
            "--subtitles {} is not a file, a track's number or a language",
            value.display()
        );
        Ok(Self::File(value.into()))
    }

    /// A language has a code of three letters in the file, and of two in GStreamer.
    fn fits(&self, number: usize, languages: [Option<&str>; 2]) -> bool {
        match self {
            Self::File(_) => false,
            Self::Number(wanted) => *wanted == number,
            Self::Language(wanted) => languages.contains(&Some(wanted)),
        }
    }
}

impl std::fmt::Display for Choice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Language(code) => code.fmt(f),
        }
    }
}

pub struct Cue {
    pub shown: Range<Time>,
    pub data: Vec<u8>,
}

pub struct Script {
    /// ASS or [`PGS`]. Other text is made into ASS.
    pub caps: gst::Caps,
    pub cues: Vec<Cue>,
    /// The input's track that it is, with its edits. A file's times count from the video's start.
    pub track: Option<(String, Vec<Edit>)>,
    /// The input's tags, which have its fonts.
    pub tags: gst::TagList,
}

impl Script {
    pub fn read(job: &Arc<Job>, choice: &Choice) -> Result<Self> {
        match choice {
            Choice::File(path) => read_file(path, &job.report)
                .with_context(|| format!("cannot read --subtitles {}", path.display())),
            _ => read_track(job, choice),
        }
    }

    fn new(caps: gst::Caps, codec: &str, mut cues: Vec<Cue>) -> Self {
        let is_text = elements::media_type(&caps) != PGS;
        let is_converted = is_text && !text::is_styled(&caps);
        for cue in cues.iter_mut().filter(|_| is_converted) {
            cue.data = text::ass_event(&text::markup(&cue.data, &caps, codec)).into();
        }
        cues.sort_by_key(|cue| cue.shown.start);
        Self {
            caps: if is_converted {
                ass_caps(text::ASS_HEADER)
            } else {
                caps
            },
            cues,
            track: None,
            tags: gst::TagList::new(),
        }
    }
}

fn ass_caps(header: &str) -> gst::Caps {
    let header = gst::Buffer::from_slice(header.to_owned());
    gst::Caps::builder("application/x-ass")
        .field("codec_data", header)
        .build()
}

/// The cues that have come through a pad.
#[derive(Default)]
struct Collected {
    caps: Option<gst::Caps>,
    language: Option<String>,
    cues: Vec<Cue>,
}

/// Ends `pad` in a sink, and keeps its cues if its language `is_wanted`.
fn collect(
    pad: &gst::Pad,
    is_wanted: impl Fn(Option<&str>) -> bool + Send + Sync + 'static,
) -> Result<Arc<Mutex<Collected>>> {
    pad.link(&sink_pad(&elements::discarding_sink(pad)?))?;
    let collected = Arc::new(Mutex::new(Collected::default()));
    let (described, filled) = (collected.clone(), collected.clone());
    on_event(pad, move |pad, _| {
        let mut described = described.lock();
        (described.caps, described.language) = (pad.current_caps(), language(pad));
        true
    });
    on_buffer(pad, move |pad, cue| {
        let mut filled = filled.lock();
        if is_wanted(filled.language.as_deref())
            && let (Some(shown), Ok(data)) = (span(pad, cue), cue.map_readable())
        {
            let data = data.to_vec();
            filled.cues.push(Cue { shown, data });
        }
        false
    });
    Ok(collected)
}

fn read_track(job: &Arc<Job>, choice: &Choice) -> Result<Script> {
    let source = Source::new(job.clone(), false);
    let tracks = Arc::new(Mutex::new(Vec::new()));
    let (found, reading, wanted) = (tracks.clone(), source.clone(), choice.clone());
    let pipeline = source.pipeline(
        move |Stream {
                  pad, id, header, ..
              }| {
            let (caps, mut found) = (elements::caps(&pad), found.lock());
            if elements::is_video(&caps) {
                stop_after_cut(&pad, header.edits.clone(), reading.clone());
            }
            let (number, wanted, stated) =
                (found.len() + 1, wanted.clone(), header.language.clone());
            let is_subtitles = are_subtitles(&caps);
            let collected = collect(&pad, move |tag| {
                is_subtitles && wanted.fits(number, [Some(&stated), tag])
            })?;
            found.extend(is_subtitles.then_some((id, header, collected)));
            Ok(())
        },
    )?;
    runner::run(&pipeline, &job.report, || {})?;

    let mut names = Vec::new();
    for (number, (id, header, collected)) in (1..).zip(tracks.lock().drain(..)) {
        let Collected {
            caps,
            language,
            cues,
        } = std::mem::take(&mut *collected.lock());
        let caps = caps.unwrap_or_else(gst::Caps::new_empty);
        let name = format!("{number} {}", describe(&caps, language.as_deref()));
        if choice.fits(number, [Some(&header.language), language.as_deref()]) {
            ensure!(
                are_text(&caps, &header) || elements::media_type(&caps) == PGS,
                "--subtitles cannot burn in track {name}; it takes text and PGS"
            );
            return Ok(Script {
                track: Some((id, header.edits)),
                tags: source.tags.lock().clone(),
                ..Script::new(caps, &header.codec, cues)
            });
        }
        names.push(name);
    }
    let names = if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    };
    bail!("--subtitles {choice} is not among its subtitle tracks: {names}")
}

fn stop_after_cut(video: &gst::Pad, edits: Vec<Edit>, source: Arc<Source>) {
    let end = OnceLock::new();
    on_buffer(video, move |pad, packet| {
        let wanted = || Selection::new(&edits, source.window()).map_or(0, |all| all.source().end);
        if let Some(time) = running_time(pad, packet.pts())
            && time > end.get_or_init(wanted) + INTERLEAVING
            && let Ok(pipeline) = elements::pipeline_of(pad)
        {
            let _ = pipeline.post_message(gst::message::Eos::new());
        }
        true
    });
}

fn read_file(path: &Path, report: &Report) -> Result<Script> {
    let bytes = std::fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let script = if bytes.starts_with(b"PG") {
        Script::new(gst::Caps::new_empty_simple(PGS), "", sup_cues(&bytes))
    } else if text.contains("[Script Info]") {
        let (events, header): (Vec<_>, Vec<_>) =
            text.lines().partition(|line| line.starts_with(DIALOGUE));
        let cues = events.into_iter().filter_map(ass_cue).collect();
        Script::new(ass_caps(&header.join("\n")), "", cues)
    } else {
        let file = std::fs::File::open(path)?;
        let pipeline = elements::pipeline("filesrc name=file ! subparse name=parser")?;
        child(&pipeline, "file").set_property("location", elements::location(&file));
        let collected = collect(&elements::src_pad(&child(&pipeline, "parser")), |_| true)?;
        runner::run(&pipeline, report, || {}).context(NOT_SUBTITLES)?;
        let Collected { caps, cues, .. } = std::mem::take(&mut *collected.lock());
        Script::new(caps.context(NOT_SUBTITLES)?, "", cues)
    };
    ensure!(!script.cues.is_empty(), NOT_SUBTITLES);
    Ok(script)
}

/// A line of a file, as Matroska has it: with its order in place of its times.
fn ass_cue(line: &str) -> Option<Cue> {
    let fields: Vec<_> = line[DIALOGUE.len()..].trim().splitn(4, ',').collect();
    let [layer, start, end, rest] = fields.try_into().ok()?;
    Some(Cue {
        shown: time(start).ok()?..time(end).ok()?,
        data: format!("0,{layer},{rest}").into(),
    })
}

/// Each segment of a `.sup` file follows "PG" and two times in 90 kHz.
fn sup_cues(mut bytes: &[u8]) -> Vec<Cue> {
    let mut cues = Vec::new();
    while let [b'P', b'G', a, b, c, d, _, _, _, _, _, high, low, ..] = *bytes
        && let Some(segment) = bytes.split_off(..13 + usize::from(u16::from_be_bytes([high, low])))
    {
        let start = Time::from(u32::from_be_bytes([a, b, c, d])) * SECOND / 90_000;
        // The segments of one picture have times of their own, and must stay in order.
        let start = cues
            .last()
            .map_or(start, |last: &Cue| start.max(last.shown.start));
        let (shown, data) = (start..start, segment[10..].to_vec());
        cues.push(Cue { shown, data });
    }
    cues
}
