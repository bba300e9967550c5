//! Matroska and WebM.

mod finish;

use std::io::SeekFrom;
use std::ops::Range;

use anyhow::{Result, ensure};
use mkv_element::io::blocking_impl::ReadFrom;
use mkv_element::prelude::*;

use crate::{
    Chapter, Edit, FOREVER, File, Format, Headers, Kind, Metadata, Picture, SECOND, Time, Track,
};

pub use finish::finish;

/// The seconds from 1970 to 2001, where Matroska's dates start.
const EPOCH: i64 = 978_307_200;
const DATE_TAG: &str = "COM.APPLE.QUICKTIME.CREATIONDATE";
const LOCATION_TAG: &str = "LOCATION";
const APPLE_LOCATION_TAG: &str = "COM.APPLE.QUICKTIME.LOCATION.ISO6709";
const STAMP_TAG: &str = "HDR_TO_SDR_SOURCE";
/// The end of an element whose size a live recording left open.
const OPEN: u64 = u64::MAX;

/// Where an element is in the file.
#[derive(Clone)]
struct Place {
    id: VInt64,
    start: u64,
    body: Range<u64>,
}

impl Place {
    fn at(file: &mut impl File, start: u64) -> Option<Self> {
        file.seek(SeekFrom::Start(start)).ok()?;
        let id = VInt64::read_from(file).ok()?;
        let size_start = file.stream_position().ok()?;
        let size = VInt64::read_from(file).ok()?;
        let body = file.stream_position().ok()?;
        // A size of all ones is unknown at any width, but the crate knows that of one byte only.
        let is_open = size.value == (1 << (7 * (body - size_start))) - 1;
        let body = body..if is_open { OPEN } else { body + size.value };
        Some(Self { id, start, body })
    }

    /// Ends at the first child that is broken.
    fn children<F: File>(&self, file: &mut F) -> impl Iterator<Item = Self> {
        let (mut next, end) = (self.body.start, self.body.end);
        std::iter::from_fn(move || {
            let child = Self::at(file, next).filter(|child| child.body.end <= end)?;
            next = child.body.end;
            Some(child)
        })
    }

    fn decode<T: Element>(&self, file: &mut impl File) -> Option<T> {
        T::decode_body(&mut &file.bytes(self.body.clone()).ok()?[..]).ok()
    }
}

fn segment(file: &mut impl File) -> Option<Place> {
    let ebml = Place::at(file, 0)?;
    Place::at(file, ebml.body.end)
}

/// `matroskademux` reports any other type or version through a stray pointer.
fn has_known_type(file: &mut impl File) -> bool {
    let fields = Place::at(file, 0).map(|ebml| Vec::from_iter(ebml.children(file)));
    fields.unwrap_or_default().iter().all(|field| {
        let bytes = file.bytes(field.body.clone()).unwrap_or_default();
        match field.id {
            DocType::ID => matches!(
                bytes.split(|&byte| byte == 0).next(),
                Some(b"matroska" | b"webm")
            ),
            DocTypeReadVersion::ID => field
                .decode(file)
                .is_some_and(|DocTypeReadVersion(version)| version <= 2),
            _ => true,
        }
    })
}

/// The segment's elements ahead of its clusters, and those that they point to.
fn sections(file: &mut impl File, segment: &Place) -> Vec<Place> {
    let children = segment.children(file);
    let mut found: Vec<_> = children.take_while(|at| at.id != Cluster::ID).collect();
    let index: Option<SeekHead> = section(file, &found);
    for entry in index.unwrap_or_default().seek {
        let start = segment.body.start.saturating_add(entry.seek_position.0);
        found.extend(Place::at(file, start));
    }
    found
}

fn section<T: Element>(file: &mut impl File, sections: &[Place]) -> Option<T> {
    sections.iter().find(|at| at.id == T::ID)?.decode(file)
}

/// `matroskamux` writes tags with no target, for which the crate would refuse them all.
fn simple_tags(file: &mut impl File, sections: &[Place]) -> Vec<SimpleTag> {
    let mut places = Vec::from_iter(sections.iter().find(|at| at.id == Tags::ID).cloned());
    for id in [Tag::ID, SimpleTag::ID] {
        for parent in std::mem::take(&mut places) {
            places.extend(parent.children(file).filter(|child| child.id == id));
        }
    }
    places.iter().filter_map(|tag| tag.decode(file)).collect()
}

pub(crate) fn read(file: &mut impl File) -> Result<Headers> {
    let length = file.length()?;
    let Some(segment) = segment(file) else {
        return crate::ensure_whole(length, length + 1).map(|()| Headers::default());
    };
    ensure!(has_known_type(file), "its Matroska header is damaged");
    if segment.body.end != OPEN {
        crate::ensure_whole(length, segment.body.end)?;
        ensure!(
            Place::at(file, segment.body.end).is_none_or(|next| next.id != Ebml::ID),
            "a second Matroska file follows it, from byte {}; convert each by itself",
            segment.body.end
        );
    }
    let sections = sections(file, &segment);
    let info: Info = section(file, &sections).unwrap_or_default();
    let tracks: Tracks = section(file, &sections).unwrap_or_default();
    let tags = simple_tags(file, &sections);
    let tag = |name: &str| {
        let found = tags
            .iter()
            .find(|tag| tag.tag_name.eq_ignore_ascii_case(name))?;
        Some(found.tag_string.clone()?.0)
    };
    let attachments = sections.iter().find(|at| at.id == Attachments::ID);
    let scale = info.timestamp_scale.0 as f64;

    Ok(Headers {
        format: Format::Matroska,
        tracks: tracks.track_entry.into_iter().map(track).collect(),
        length: info.duration.map(|ticks| (ticks.0 * scale) as Time),
        metadata: Metadata {
            created: info.date_utc.map(|date| date.0.div_euclid(SECOND) + EPOCH),
            created_locally: tag(DATE_TAG),
            location: tag(LOCATION_TAG).or_else(|| tag(APPLE_LOCATION_TAG)),
            stamp: tag(STAMP_TAG),
            tags: Vec::new(),
            chapters: chapters(section(file, &sections).unwrap_or_default()),
            attachments: match attachments {
                Some(attachments) => file.bytes(attachments.body.clone())?,
                None => Vec::new(),
            },
        },
        ..Headers::default()
    })
}

fn track(entry: TrackEntry) -> Track {
    // `matroskademux` takes the encoder's delay off Opus only.
    let delay = match entry.codec_id.0.as_str() {
        "A_OPUS" => 0,
        _ => entry.codec_delay.0.min(SECOND as u64) as Time,
    };
    Track {
        edits: vec![Edit {
            source: delay..FOREVER,
            at: 0,
            speed: 1.0,
        }],
        id: entry.track_number.0,
        kind: match entry.track_type.0 {
            1 => Kind::Video,
            2 => Kind::Audio,
            17 => Kind::Subtitles,
            _ => Kind::Data(entry.codec_id.0.clone()),
        },
        codec: entry.codec_id.0,
        name: entry.name.map(|name| name.0),
        language: entry.language.0,
        is_default: entry.flag_default.0 == 1,
        is_forced: entry.flag_forced.0 == 1,
        picture: entry.video.map(picture).unwrap_or_default(),
        ..Track::default()
    }
}

fn picture(video: Video) -> Picture {
    let (width, height) = (video.pixel_width.0 as u32, video.pixel_height.0 as u32);
    let mut picture = Picture {
        size: (width, height),
        ..Picture::default()
    };
    let (x, y) = (
        video.pixel_crop_left.0 as f64,
        video.pixel_crop_top.0 as f64,
    );
    let width = f64::from(width) - x - video.pixel_crop_right.0 as f64;
    let height = f64::from(height) - y - video.pixel_crop_bottom.0 as f64;
    picture.set_crop([x, y, width, height]);
    if let (Some(width), Some(height)) = (video.display_width, video.display_height) {
        picture.set_display_size((width.0 as u32, height.0 as u32));
    }

    // For flat video, half a turn of yaw or pitch is a mirror, and roll is anticlockwise.
    if let Some(pose) = video.projection.filter(|pose| pose.projection_type.0 == 0) {
        let across = pose.projection_pose_yaw.to_radians().cos();
        let down = pose.projection_pose_pitch.to_radians().cos();
        let (sin, cos) = pose.projection_pose_roll.to_radians().sin_cos();
        picture.set_matrix([across * cos, -across * sin, down * sin, down * cos]);
    }
    picture
}

/// Those of the default edition.
fn chapters(all: Chapters) -> Vec<Chapter> {
    let editions = all.edition_entry.into_iter();
    let edition = editions.min_by_key(|edition| edition.edition_flag_default.0 != 1);
    let mut atoms = edition.unwrap_or_default().chapter_atom;
    atoms.retain(|atom| atom.chapter_flag_hidden.0 == 0);
    let chapter = |atom: ChapterAtom| Chapter {
        start: atom.chapter_time_start.0.min(FOREVER as u64) as Time,
        title: (atom.chapter_display.into_iter().next())
            .map_or(String::new(), |display| display.chap_string.0),
    };
    atoms.into_iter().map(chapter).collect()
}

/// Whether a stretch of the file is no Matroska. `matroskademux` goes on from the next cluster
/// without a word. This looks at every block's header.
pub fn is_damaged(file: &mut impl File) -> Result<bool> {
    const EXPECTED: [VInt64; 14] = [
        SimpleBlock::ID,
        BlockGroup::ID,
        Timestamp::ID,
        Position::ID,
        PrevSize::ID,
        Crc32::ID,
        Void::ID,
        SeekHead::ID,
        Info::ID,
        Tracks::ID,
        Chapters::ID,
        Attachments::ID,
        Cues::ID,
        Tags::ID,
    ];
    let Some(segment) = segment(file) else {
        return Ok(true);
    };
    let (mut next, end) = (segment.body.start, segment.body.end.min(file.length()?));
    while next < end {
        next = match Place::at(file, next) {
            Some(place) if place.id == Cluster::ID => place.body.start,
            Some(place) if EXPECTED.contains(&place.id) => place.body.end,
            _ => return Ok(true),
        };
    }
    Ok(next > segment.body.end)
}
