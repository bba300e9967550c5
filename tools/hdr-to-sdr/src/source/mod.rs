//! Splits the input into tracks.
//!
//! `parsebin` would find the demuxer too, but it takes a track's first events past any probe, and
//! gives no pad for a track that it finds no decoder for.

mod repair;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use gst::prelude::*;
use gst_hw_container::{Format, Kind, SECOND, TS_PACKET, TS_SYNC, Time, Track};
use parking_lot::Mutex;

use crate::convert::Job;
use crate::elements::{self, child, on_buffer, on_caps, on_event, sink_pad, src_pad};
use crate::runner::check;
use crate::selection::Selection;
use crate::tally::Tally;

/// A seek aims this far ahead of what is wanted, for a subtitle that is showing by then.
const LEAD_IN: Time = 30 * SECOND;
/// A parser loses its codec's headers to a seek that comes sooner than this into the file.
const SETTLING: Time = 2 * SECOND;

/// A track as the demuxer gives it.
pub struct Stream {
    pub pad: gst::Pad,
    /// The same from one reading of a file to the next, and in the file's order.
    pub id: String,
    pub header: Track,
    pub tally: Arc<Mutex<Tally>>,
}

type OnStream = Arc<dyn Fn(Stream) -> Result<()> + Send + Sync>;

pub struct Source {
    job: Arc<Job>,
    /// For a transport stream that [`Source::lacks_clock`].
    ignores_clock: bool,
    /// A raw stream has none.
    demuxer: OnceLock<glib::WeakRef<gst::Element>>,
    /// The time of the first packet that has one.
    first: OnceLock<Time>,
    has_settled: AtomicBool,
    pub tags: Mutex<gst::TagList>,
    /// How long the demuxer takes the file to be, once it has come to the end.
    pub estimated_length: Mutex<Option<Time>>,
    /// Whether a transport stream has something else in place of a packet.
    pub has_lost_sync: AtomicBool,
}

impl Source {
    pub fn new(job: Arc<Job>, ignores_clock: bool) -> Arc<Self> {
        Arc::new(Self {
            job,
            ignores_clock,
            demuxer: OnceLock::new(),
            first: OnceLock::new(),
            has_settled: AtomicBool::new(false),
            tags: Mutex::default(),
            estimated_length: Mutex::default(),
            has_lost_sync: AtomicBool::new(false),
        })
    }

    /// A pipeline that calls `on_stream` for each track, to link it.
    pub fn pipeline(
        self: &Arc<Self>,
        on_stream: impl Fn(Stream) -> Result<()> + Send + Sync + 'static,
    ) -> Result<gst::Pipeline> {
        let queue = if self.ignores_clock { "! queue" } else { "" };
        let pipeline = elements::pipeline(&format!(
            "filesrc name=file {queue} ! typefind name=typefind"
        ))?;
        let (file, input) = (child(&pipeline, "file"), &self.job.input);
        file.set_property("location", elements::location(&input.file));
        repair::patch(&src_pad(&file), self.job.clone());
        if input.headers.format == Format::TransportStream {
            self.watch_sync(&src_pad(&file));
        }
        if self.ignores_clock {
            repair::pose_as_live(&src_pad(&file));
        }
        if let Some(devices) = &self.job.devices {
            pipeline.set_context(devices);
        }
        self.split_when_known(&child(&pipeline, "typefind"), Arc::new(on_stream));
        Ok(pipeline)
    }

    pub fn demuxer(&self) -> Option<gst::Element> {
        self.demuxer.get()?.upgrade()
    }

    /// The stretch of the file's timeline to convert.
    pub fn window(&self) -> Range<Time> {
        self.job.settings.cut.window(self.origin())
    }

    /// Where the file starts on its own timeline.
    pub fn origin(&self) -> Time {
        let first = self.first.get().copied().unwrap_or(0);
        let edits = self.played().filter_map(|track| track.edits.first());
        let starts = edits.map(|edit| edit.at + (first - edit.source.start).max(0));
        starts.min().unwrap_or(first).max(0)
    }

    /// Whether `tsdemux` has given up waiting for the stream's clock. It then gives no times at all.
    pub fn lacks_clock(&self) -> bool {
        let demuxer = self
            .demuxer()
            .filter(|made| made.has_property("ignore-pcr"));
        demuxer.is_some_and(|tsdemux| tsdemux.property("ignore-pcr"))
    }

    fn played(&self) -> impl Iterator<Item = &Track> {
        let tracks = self.job.input.headers.tracks.iter();
        tracks.filter(|track| matches!(track.kind, Kind::Video | Kind::Audio))
    }

    fn split_when_known(self: &Arc<Self>, typefind: &gst::Element, on_stream: OnStream) {
        let this = self.clone();
        typefind.connect("have-type", true, move |values| {
            let typefind: gst::Element = values[0].get().expect("the signal is an element's");
            let caps = values[2].get().expect("the signal gives caps");
            let pad = src_pad(&typefind);
            check(&pad, this.split(&pad, &caps, &on_stream));
            None
        });
    }

    /// Gives `pad` to a demuxer, whose pads come back here, or else to `on_stream`.
    fn split(
        self: &Arc<Self>,
        pad: &gst::Pad,
        caps: &gst::Caps,
        on_stream: &OnStream,
    ) -> Result<()> {
        let (kind, rank) = (gst::ElementFactoryType::DEMUXER, gst::Rank::MARGINAL);
        let demuxers = gst::ElementFactory::factories_with_type(kind, rank).into_iter();
        let able = demuxers.filter(|demuxer| demuxer.can_sink_all_caps(caps));
        let Some(factory) = able.max_by_key(|demuxer| demuxer.rank()) else {
            return on_stream(self.watch(pad));
        };
        let demuxer = factory.create().property_if(
            "ignore-pcr",
            true,
            self.ignores_clock && factory.name() == "tsdemux",
        );
        let demuxer = demuxer.build()?;
        self.demuxer.get_or_init(|| demuxer.downgrade());
        let (this, later) = (self.clone(), on_stream.clone());
        demuxer.connect_pad_added(move |_, pad| {
            check(pad, this.split(pad, &elements::caps(pad), &later));
        });

        let pipeline = elements::pipeline_of(pad)?;
        pipeline.add(&demuxer)?;
        // The demuxer of a format with one track has its pad before it knows the caps.
        if demuxer.static_pad("src").is_some() {
            let typefind = gst::ElementFactory::make("typefind").build()?;
            self.split_when_known(&typefind, on_stream.clone());
            pipeline.add(&typefind)?;
            demuxer.link(&typefind)?;
            typefind.sync_state_with_parent()?;
        }
        pad.link(&sink_pad(&demuxer))?;
        demuxer
            .sync_state_with_parent()
            .context("its demuxer does not start")
    }

    fn watch(self: &Arc<Self>, pad: &gst::Pad) -> Stream {
        let id: String = pad.stream_id().unwrap_or_default().into();
        let header = self
            .job
            .input
            .headers
            .track_of(&id)
            .cloned()
            .unwrap_or_default();
        let stated = header.clone();
        on_caps(pad, move |_, caps| repair::correct_caps(caps, &stated));

        let tally = Arc::new(Mutex::new(Tally::default()));
        let (this, told) = (self.clone(), tally.clone());
        on_event(pad, move |pad, event| {
            this.note(pad, event);
            if let gst::EventView::Segment(event) = event.view() {
                told.lock().segment = event.segment().clone().downcast().ok();
            }
            // For a gap a parser cuts its frame short, and a decoder makes up a size or silence.
            event.type_() != gst::EventType::Gap
        });
        let (this, counted) = (self.clone(), tally.clone());
        let is_video = elements::is_video(&elements::caps(pad));
        on_buffer(pad, move |pad, packet| {
            let time = counted.lock().count(packet, is_video);
            if let Some(time) = time {
                this.first.get_or_init(|| time);
                if is_video {
                    this.skip_ahead(pad, time);
                }
            }
            true
        });
        // A parser that pulled a raw stream would go round the probes.
        pad.add_probe(gst::PadProbeType::QUERY_UPSTREAM, |_, info| {
            match info.query().map(|query| query.view()) {
                Some(gst::QueryView::Scheduling(_)) => gst::PadProbeReturn::Drop,
                _ => gst::PadProbeReturn::Ok,
            }
        });
        let pad = pad.clone();
        Stream {
            pad,
            id,
            header,
            tally,
        }
    }

    fn note(&self, pad: &gst::Pad, event: &mut gst::Event) {
        let format = self.job.input.headers.format;
        match event.view() {
            gst::EventView::Tag(tags) if tags.tag().scope() == gst::TagScope::Global => {
                let mut all = self.tags.lock();
                all.make_mut()
                    .insert(&tags.tag_owned(), gst::TagMergeMode::Keep);
            }
            gst::EventView::Eos(_) => *self.estimated_length.lock() = elements::length(pad),
            gst::EventView::Segment(given) if format.is_indexed() => {
                // A codec's headers can come ahead of Matroska's first packet, whose time this has.
                if format == Format::Matroska {
                    self.first.get_or_init(|| given.segment().start().value());
                }
                repair::open_segment(event, format);
            }
            _ => {}
        }
    }

    /// Takes the time of each video packet. Early in the file, it sends the demuxer on to near the first
    /// wanted one.
    fn skip_ahead(&self, pad: &gst::Pad, time: Time) {
        let (format, first) = (
            self.job.input.headers.format,
            *self.first.get_or_init(|| time),
        );
        if !format.is_indexed() || time < first + SETTLING || self.has_settled.swap(true, Relaxed) {
            return;
        }
        let wanted = self.played().filter_map(|track| {
            let source = Selection::new(&track.edits, self.window()).ok()?.source();
            (!source.is_empty()).then_some(source.start)
        });
        let target = wanted.min().unwrap_or(0) - LEAD_IN;
        if target <= time {
            return;
        }
        // Matroska's demuxer counts from its first packet.
        let target = target - if format == Format::Matroska { first } else { 0 };
        let (set, start) = (gst::SeekType::Set, Some(elements::timestamp(target)));
        let flags = gst::SeekFlags::FLUSH | gst::SeekFlags::ACCURATE;
        let seek = gst::event::Seek::new(1.0, flags, set, start, set, gst::ClockTime::NONE);
        // The demuxer must not get to what is wanted first, or that would come twice.
        let (pad, blocking) = (
            pad.clone(),
            gst::PadProbeType::BLOCK | gst::PadProbeType::BUFFER,
        );
        let block = pad.add_probe(blocking, |_, _| gst::PadProbeReturn::Ok);
        std::thread::spawn(move || {
            // If it cannot seek, it reads its way there.
            pad.send_event(seek);
            block.into_iter().for_each(|block| pad.remove_probe(block));
        });
    }

    fn watch_sync(self: &Arc<Self>, file: &gst::Pad) {
        let this = self.clone();
        on_buffer(file, move |_, buffer| {
            let first = buffer.offset().next_multiple_of(TS_PACKET) - buffer.offset();
            if let Ok(bytes) = buffer.map_readable() {
                let mut starts = bytes
                    .iter()
                    .skip(first as usize)
                    .step_by(TS_PACKET as usize);
                let is_lost = starts.any(|&byte| byte != TS_SYNC);
                this.has_lost_sync.fetch_or(is_lost, Relaxed);
            }
            true
        });
    }
}
