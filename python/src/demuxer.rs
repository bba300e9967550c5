//! Gives a file's video packets in their order, through GStreamer's demuxers and parsers.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use gst::prelude::*;
use gst_app::{AppSink, AppSrc, AppSrcCallbacks, AppStreamType};
use gst_hw_bitstream::units::{Codec, are_whole_pictures};
use gst_hw_container::{Format, Headers};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::pipeline::{self, Failure, Pipeline, element, pad};
use crate::source::Reader;
use crate::task::{POLL, Stop};

/// Enough of a file to tell its kind.
const TYPE_BYTES: u64 = 128 << 10;
const BLOCK_BYTES: u32 = 64 << 10;
/// A packet is part of one of the last few reads, or of none.
const REMEMBERED_READS: usize = 32;
const PARSED_CAPS: &str = "video/x-h264, stream-format=byte-stream, alignment=au; \
    video/x-h265, stream-format=byte-stream, alignment=au; \
    video/x-av1, stream-format=obu-stream, alignment=tu; video/mpeg; video/x-divx; image/jpeg";

/// What it takes to demux one track of a file.
pub struct Container {
    pub headers: Arc<Headers>,
    kind: gst::Caps,
    /// A raw stream has none.
    factory: Option<gst::ElementFactory>,
    /// The position in `headers` of the track. Without one, the first video is taken.
    track: Option<usize>,
}

impl Container {
    pub fn of(file: &mut Reader) -> Result<Self> {
        static DEMUXERS: LazyLock<Vec<gst::ElementFactory>> =
            LazyLock::new(|| pipeline::factories(gst::ElementFactoryType::DEMUXER));
        let headers = gst_hw_container::read(file)?;
        let kind = match headers.format {
            Format::Mp4 => gst::Caps::new_empty_simple("video/quicktime"),
            Format::Matroska => gst::Caps::new_empty_simple("video/x-matroska"),
            _ => find_type(file)?,
        };
        let factory = DEMUXERS
            .iter()
            .find(|demuxer| demuxer.can_sink_all_caps(&kind));
        if factory.is_none() && codec_of(&kind).is_none() {
            return Err(Error::video(format_args!(
                "it is {}, which is no video or needs another demuxer, as from \
                 gstreamer1.0-plugins-good or gstreamer1.0-plugins-bad",
                media_type(&kind)
            )));
        }
        let tracks = headers.tracks.iter().enumerate();
        let videos = tracks.filter(|(_, track)| track.kind == gst_hw_container::Kind::Video);
        let track = videos.min_by_key(|(_, track)| !track.is_default);
        Ok(Self {
            track: track.map(|(position, _)| position),
            factory: factory.cloned(),
            headers: Arc::new(headers),
            kind,
        })
    }

    pub fn track(&self) -> Option<&gst_hw_container::Track> {
        self.track.map(|position| &self.headers.tracks[position])
    }

    /// The track's caps, unless a parser has a say. The demuxer finds them in an MP4's headers, which
    /// takes no pipeline and no thread.
    pub fn mp4_caps(&self, file: &mut Reader) -> Result<Option<gst::Caps>> {
        let (Some(factory), Some(track)) = (&self.factory, self.track()) else {
            return Ok(None);
        };
        let mut start = gst::Buffer::new();
        for atom in gst_hw_container::mp4::header_atoms(file)? {
            let mut bytes = file.bytes_at(atom.start, atom.end - atom.start)?;
            patch(&self.headers, atom.start, &mut bytes);
            start
                .make_mut()
                .append_memory(gst::Memory::from_mut_slice(bytes));
        }

        let (demuxer, feed) = (
            factory.create().build()?,
            gst::Pad::new(gst::PadDirection::Src),
        );
        feed.link_full(&pad(&demuxer, "sink"), gst::PadLinkCheck::empty())?;
        feed.set_active(true)?;
        let _ = demuxer.set_state(gst::State::Paused);
        feed.push_event(gst::event::StreamStart::new("gsthw"));
        feed.push_event(gst::event::Segment::new(&gst::FormattedSegment::<
            gst::format::Bytes,
        >::new()));
        // If this fails there are no pads.
        let _ = feed.push(start);
        let mut pads = demuxer.src_pads().into_iter();
        let own = pads.find(|pad| is_track(pad, &self.headers, track.id));
        let caps = own.and_then(|pad| pad.current_caps());
        let _ = demuxer.set_state(gst::State::Null);
        Ok(caps.filter(|caps| parser_for(caps, false).is_none()))
    }

    pub fn is_raw(&self) -> bool {
        self.factory.is_none()
    }

    /// Whether demuxing goes on after a part of the file that is left out.
    pub fn survives_gaps(&self) -> bool {
        self.is_raw() || matches!(media_type(&self.kind), "video/mpegts" | "video/mpeg")
    }
}

fn patch(headers: &Headers, start: u64, bytes: &mut [u8]) {
    for (at, patch) in headers.patches_in(start, bytes.len()) {
        bytes[at..][..patch.len()].copy_from_slice(patch);
    }
}

fn is_track(pad: &gst::Pad, headers: &Headers, id: u64) -> bool {
    let track = headers.track_of(&pad.stream_id().unwrap_or_default());
    track.is_some_and(|track| track.id == id)
}

fn find_type(file: &Reader) -> Result<gst::Caps> {
    // The finders are in the same package.
    element("appsrc")?;
    let start = file.bytes_at(0, TYPE_BYTES)?;
    if start.is_empty() {
        return Err(Error::video("it is empty"));
    }
    let found = gst_base::type_find_helper_for_data(gst::Object::NONE, start);
    let (kind, _) = found.map_err(|_| Error::video("it is in no format that GStreamer knows"))?;
    Ok(kind)
}

pub fn media_type(caps: &gst::CapsRef) -> &str {
    caps.structure(0).map_or("", |fields| fields.name())
}

pub fn is_video(caps: &gst::CapsRef) -> bool {
    media_type(caps).starts_with("video/") || media_type(caps).starts_with("image/")
}

pub fn codec_of(caps: &gst::CapsRef) -> Option<Codec> {
    Codec::from_caps(caps.structure(0)?)
}

/// The parser that a stream needs to come as whole pictures.
fn parser_for(caps: &gst::CapsRef, is_raw: bool) -> Option<&'static str> {
    if !is_raw && are_whole_pictures(caps.structure(0)?) {
        return None;
    }
    match codec_of(caps)? {
        Codec::H264 => Some("h264parse"),
        Codec::H265 => Some("h265parse"),
        Codec::Av1 => Some("av1parse"),
        Codec::Mpeg1 | Codec::Mpeg2 => Some("mpegvideoparse"),
        // Even a container may have two pictures in one packet.
        Codec::Mpeg4 => Some("mpeg4videoparse"),
        Codec::Jpeg => is_raw.then_some("jpegparse"),
        Codec::Vp8 | Codec::Vp9 => None,
    }
}

/// Each buffer's `offset` is where its bytes are in the file, if they lie there as they are. Its
/// `offset_end` is how far the file had been read when it came.
pub struct Demuxer {
    sink: AppSink,
    pipeline: Pipeline,
}

/// The latest reads, each with its offset.
type Reads = Arc<Mutex<VecDeque<(u64, gst::Buffer)>>>;

impl Demuxer {
    /// Reads `file` as if it lacked the bytes in `gap`, and at most `ahead` packets ahead.
    pub fn new(container: &Container, file: &Reader, gap: Range<u64>, ahead: u32) -> Result<Self> {
        let (pipeline, reads) = (Pipeline::new(), Reads::default());
        let source = source(container, file, gap, &reads, pipeline.failure.clone())?;
        let sink = AppSink::builder().sync(false).async_(false);
        let sink = sink.max_buffers(ahead).enable_last_sample(false).build();
        pipeline.bin.add_many([&source, sink.upcast_ref()])?;
        pad(sink.upcast_ref(), "sink").add_probe(gst::PadProbeType::BUFFER, move |_, probed| {
            if let Some(packet) = probed.buffer_mut() {
                locate(packet.make_mut(), &reads.lock());
            }
            gst::PadProbeReturn::Ok
        });

        match &container.factory {
            None => link(&pad(&source, "src"), &container.kind, &sink, true)?,
            Some(factory) => {
                let demuxer = factory.create().build()?;
                pipeline.bin.add(&demuxer)?;
                source.link_pads_full(None, &demuxer, None, gst::PadLinkCheck::empty())?;
                link_video(&demuxer, container, &sink, &pipeline.failure)?;
            }
        }
        pipeline.play()?;
        Ok(Self { sink, pipeline })
    }

    pub fn next(&self, stop: &Stop) -> Result<Option<gst::Sample>> {
        loop {
            stop.check()?;
            let sample = self
                .sink
                .try_pull_sample(gst::ClockTime::try_from(POLL).ok());
            if sample.is_some() {
                return Ok(sample);
            }
            self.pipeline.failure.take()?;
            if self.sink.is_eos() {
                return Ok(None);
            }
        }
    }

    /// Whether a parser, rather than the container, says which packets are keyframes.
    pub fn is_parsed(&self) -> bool {
        let last = pad(self.sink.upcast_ref(), "sink").peer();
        let factory = last.and_then(|pad| pad.parent_element()?.factory());
        factory.is_some_and(|factory| factory.has_type(gst::ElementFactoryType::PARSER))
    }
}

fn source(
    container: &Container,
    file: &Reader,
    gap: Range<u64>,
    reads: &Reads,
    failure: Failure,
) -> Result<gst::Element> {
    let source: AppSrc = element("appsrc")?.downcast().expect("that is its type");
    let skipped = gap.end - gap.start;
    source.set_caps(Some(&container.kind));
    source.set_stream_type(AppStreamType::RandomAccess);
    source.set_size((file.size() - skipped) as i64);
    source.set_property("blocksize", BLOCK_BYTES);

    let (file, reads, headers) = (file.clone(), reads.clone(), container.headers.clone());
    let read = move |start: u64, count: u64| -> Result<gst::Buffer> {
        let before_gap = gap.start.saturating_sub(start).min(count);
        let mut bytes = file.bytes_at(start, before_gap)?;
        let after_gap = file.bytes_at(start + before_gap + skipped, count - before_gap)?;
        match bytes.is_empty() {
            true => bytes = after_gap,
            false => bytes.extend(after_gap),
        }
        patch(&headers, start, &mut bytes);
        let (mut buffer, mut reads) = (gst::Buffer::from_mut_slice(bytes), reads.lock());
        buffer.make_mut().set_offset(start);
        reads.truncate(REMEMBERED_READS - 1);
        reads.push_front((
            start + if before_gap == 0 { skipped } else { 0 },
            buffer.clone(),
        ));
        Ok(buffer)
    };
    let position = Arc::new(Mutex::new(0));
    let sought = position.clone();
    let callbacks = AppSrcCallbacks::builder()
        .seek_data(move |_, offset| {
            *sought.lock() = offset;
            true
        })
        .need_data(move |source, count| {
            let mut position = position.lock();
            // A refusal means that the pipeline is stopping.
            let _ = match read(*position, count.into()) {
                Ok(bytes) if bytes.size() > 0 => {
                    *position += bytes.size() as u64;
                    source.push_buffer(bytes)
                }
                outcome => {
                    failure.note(outcome.map(drop));
                    source.end_of_stream()
                }
            };
        });
    source.set_callbacks(callbacks.build());
    Ok(source.upcast())
}

/// Most demuxers give parts of the buffers that they read, so a packet's address tells its place.
fn locate(packet: &mut gst::BufferRef, reads: &VecDeque<(u64, gst::Buffer)>) {
    let addresses = |buffer: &gst::BufferRef| {
        let bytes = buffer.map_readable().ok()?;
        Some(bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len())
    };
    let offset = addresses(packet).and_then(|packet| {
        reads.iter().find_map(|(offset, read)| {
            let read = addresses(read)?;
            let is_part = read.start <= packet.start && packet.end <= read.end;
            is_part.then(|| offset + (packet.start - read.start) as u64)
        })
    });
    packet.set_offset(offset.unwrap_or(gst::format::Buffers::OFFSET_NONE));
    let latest = reads.front();
    packet.set_offset_end(latest.map_or(0, |(offset, read)| offset + read.size() as u64));
}

/// Links the container's chosen track, or else the first video, once the demuxer has its pad.
fn link_video(
    demuxer: &gst::Element,
    container: &Container,
    sink: &AppSink,
    failure: &Failure,
) -> Result<()> {
    let sink_pad = pad(sink.upcast_ref(), "sink");
    if let Some(only) = demuxer.static_pad("src") {
        return Ok(only.link(&sink_pad).map(drop)?);
    }
    let (sink, noted) = (sink.clone(), failure.clone());
    let (headers, track) = (
        container.headers.clone(),
        container.track().map(|track| track.id),
    );
    demuxer.connect_pad_added(move |_, new| {
        let caps = new.current_caps().unwrap_or_else(|| new.query_caps(None));
        let is_chosen = match track {
            Some(id) => is_track(new, &headers, id),
            None => is_video(&caps),
        };
        if is_chosen && !pad(sink.upcast_ref(), "sink").is_linked() {
            noted.note(link(new, &caps, &sink, false));
        }
    });
    let failure = failure.clone();
    demuxer.connect_no_more_pads(move |_| {
        if !sink_pad.is_linked() {
            failure.note(Err(Error::video("it has no video")));
        }
    });
    Ok(())
}

/// Puts a parser between them if one is needed.
fn link(from: &gst::Pad, caps: &gst::Caps, sink: &AppSink, is_raw: bool) -> Result<()> {
    let mut to = pad(sink.upcast_ref(), "sink");
    if let Some(name) = parser_for(caps, is_raw) {
        let (parser, bin) = (element(name)?, sink.parent().and_downcast::<gst::Bin>());
        sink.set_caps(PARSED_CAPS.parse().ok().as_ref());
        bin.ok_or(Error::Stopped)?.add(&parser)?;
        pad(&parser, "src").link(&to)?;
        to = pad(&parser, "sink");
        from.link_full(&to, gst::PadLinkCheck::empty())?;
        return Ok(parser.sync_state_with_parent()?);
    }
    Ok(from.link_full(&to, gst::PadLinkCheck::empty()).map(drop)?)
}
