//! Which packet holds each frame of a video, and where decoding can start.
//!
//! An MP4's sample table tells that. Any other file is read once, as is an MP4 whose first packets
//! contradict its table.

mod packets;
mod survey;
mod timeline;

use std::sync::Arc;

use gst_hw_bitstream::units::{Codec, Part};
use gst_hw_container::{Format, Picture, SECOND, Time};

pub use self::packets::{PacketReader, Place};
use self::survey::Survey;
use crate::demuxer::{Container, Demuxer, codec_of, is_video};
use crate::error::{Error, Result};
use crate::source::{Reader, Source, Version};
use crate::task::Stop;

/// Enough that the demuxer's thread seldom waits.
const SCAN_AHEAD: u32 = 64;

pub struct Index {
    pub source: Source,
    version: Version,
    container: Container,
    /// In the order in which they are decoded.
    pub packets: Vec<Packet>,
    /// In the order in which they are shown. An edit list may leave some out, or repeat them.
    pub frames: Vec<Frame>,
    /// The packets that are keyframes.
    pub keyframes: Vec<usize>,
    /// The first is in force from the first keyframe.
    setups: Vec<Setup>,
    pub duration: Time,
    pub fps: f64,
    /// The width and height that the stream gives its first picture.
    coded_size: (u32, u32),
    has_left_margin: bool,
}

pub struct Packet {
    pub place: Place,
    /// Its picture's place in the order of showing. A packet that shows none has that of the one before.
    pub rank: usize,
    pub part: Part,
    pub is_key: bool,
    /// The frames that are not right yet when decoding starts here, if the packet has been read.
    pub recovery: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub packet: usize,
    /// From the first frame's.
    pub time: Time,
}

/// What a decoder must know to start at a keyframe.
#[derive(Clone)]
pub struct Setup {
    first_packet: usize,
    pub caps: gst::Caps,
    /// Those that came earlier in the stream, in its own framing.
    pub headers: Option<Arc<[u8]>>,
}

impl Index {
    pub fn new(source: Source, stop: &Stop) -> Result<Self> {
        Self::read(&source, stop).map_err(|error| error.naming(&source))
    }

    fn read(source: &Source, stop: &Stop) -> Result<Self> {
        let mut file = source.open()?;
        let container = Container::of(&mut file)?;
        let survey = match read_table(&container, &mut file, stop)? {
            Some(survey) => survey,
            None => scan(&container, &file, stop)?,
        };
        let Some(first) = survey.setups.first() else {
            return Err(Error::video("it has no video frame that can be decoded"));
        };
        if !is_video(&first.caps) {
            return Err(Error::video("it has no video"));
        }
        let timeline = timeline::make(&survey, &container, &first.caps)?;
        let side = |name| u32::try_from(first.caps.structure(0)?.get::<i32>(name).ok()?).ok();
        let stated_size = side("width").zip(side("height"));
        let size = survey.window.map(|window| (window.width, window.height));
        let size = size
            .or(stated_size)
            .filter(|&(width, height)| width > 0 && height > 0);

        let packet = |(entry, rank): (&survey::Entry, usize)| Packet {
            place: entry.place,
            rank,
            part: entry.part,
            is_key: entry.is_key,
            recovery: entry.role.map(survey::recovery),
        };
        let packets = Vec::from_iter(survey.entries.iter().zip(timeline.ranks).map(packet));
        Ok(Self {
            source: source.clone(),
            version: file.version,
            container,
            keyframes: (0..packets.len())
                .filter(|&at| packets[at].is_key)
                .collect(),
            packets,
            frames: timeline.frames,
            duration: timeline.duration,
            fps: timeline.fps,
            coded_size: size.ok_or_else(|| Error::video("its video states no size"))?,
            has_left_margin: survey.window.is_some_and(|window| window.x > 0),
            setups: survey.setups,
        })
    }

    pub fn codec(&self) -> Option<Codec> {
        codec_of(&self.setups[0].caps)
    }

    pub fn setup_at(&self, packet: usize) -> &Setup {
        &self.setups[(self.setups).partition_point(|setup| setup.first_packet <= packet) - 1]
    }

    /// The container's crop and turn.
    pub fn picture(&self) -> Picture {
        let track = self.container.track();
        track.map(|track| track.picture.clone()).unwrap_or_default()
    }

    /// The size to which a decoder should have cut the frames, if some decoders do not.
    pub fn size_without_margin(&self) -> Option<(u32, u32)> {
        self.has_left_margin.then_some(self.coded_size)
    }

    /// The width and height of the first picture, once it is upright.
    pub fn size(&self) -> [u32; 2] {
        use gst_video::VideoOrientationMethod::{_90l, _90r, UlLr, UrLl};
        let picture = self.picture();
        let shown = picture.shown_part(self.coded_size, None);
        match picture.turn {
            _90l | _90r | UlLr | UrLl => [shown.height, shown.width],
            _ => [shown.width, shown.height],
        }
    }

    /// The number of the frame that is showing at a time in seconds.
    pub fn frame_at(&self, seconds: f64) -> Result<usize> {
        // Matroska rounds its times to milliseconds.
        let slack = (self.duration / self.frames.len() as Time / 4).min(SECOND / 1000);
        let time = (seconds * SECOND as f64) as Time;
        if seconds.is_nan() || !(0..=self.duration + slack).contains(&time) {
            let duration = in_seconds(self.duration);
            let message = format!("there is no frame at {seconds} s, as it lasts {duration} s");
            return Err(Error::Index(message).naming(&self.source));
        }
        Ok((self.frames).partition_point(|frame| frame.time <= time + slack) - 1)
    }
}

pub fn in_seconds(time: Time) -> f64 {
    time as f64 / SECOND as f64
}

/// Gives nothing if there is no table that can be trusted.
fn read_table(container: &Container, file: &mut Reader, stop: &Stop) -> Result<Option<Survey>> {
    let (Format::Mp4, Some(track)) = (container.headers.format, container.track()) else {
        return Ok(None);
    };
    let Some(samples) = gst_hw_container::mp4::samples(file, track.id)? else {
        return Ok(None);
    };
    let mut caps = container.mp4_caps(file)?;
    if caps.is_none() {
        let first = Demuxer::new(container, file, 0..0, 1)?.next(stop)?;
        caps = first.and_then(|sample| sample.caps_owned());
    }
    let Some(caps) = caps else {
        return Ok(None);
    };
    Survey::of_table(container, &samples, &caps, file, stop)
}

fn scan(container: &Container, file: &Reader, stop: &Stop) -> Result<Survey> {
    let (demuxer, mut survey) = (
        Demuxer::new(container, file, 0..0, SCAN_AHEAD)?,
        Survey::default(),
    );
    while let Some(sample) = demuxer.next(stop)? {
        survey.add_demuxed(container, &sample, demuxer.is_parsed());
    }
    Ok(survey)
}
