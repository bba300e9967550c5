//! Collects what the container and the bitstream say about each packet.

use std::sync::Arc;

use gst_hw_bitstream::Inspector;
use gst_hw_bitstream::nal::{self, Framing};
use gst_hw_bitstream::units::{Codec, Order, Part, Role, Unit, Window};
use gst_hw_container::Time;
use gst_hw_container::mp4::Sample;

use super::{Place, Setup};
use crate::demuxer::{Container, codec_of};
use crate::error::Result;
use crate::source::Reader;
use crate::task::Stop;

/// The packets of an MP4 that are held against its table: few, unless they might be in another
/// order than it says.
const CHECKED: usize = 4;
const CHECKED_FOR_ORDER: usize = 32;
/// The longest placeholder for a picture of MPEG-4 part 2 that is not coded.
const PLACEHOLDER_BYTES: u32 = 7;

pub struct Entry {
    pub place: Place,
    pub shown_at: Option<Time>,
    pub decoded_at: Option<Time>,
    pub duration: Option<Time>,
    pub is_key: bool,
    pub shows_frame: bool,
    pub part: Part,
    /// These two are known only of a packet that has been read, in a codec that we know.
    pub role: Option<Role>,
    pub order_count: Option<i64>,
}

impl Entry {
    fn of_sample(sample: &Sample) -> Self {
        Self {
            place: Place::InFile {
                offset: sample.offset,
                size: sample.size,
            },
            shown_at: Some(sample.time),
            decoded_at: None,
            duration: Some(sample.duration),
            is_key: sample.is_sync,
            shows_frame: true,
            part: Part::Frame,
            role: None,
            order_count: None,
        }
    }
}

/// The frames after a start with this role that may not be right yet.
pub fn recovery(role: Role) -> u32 {
    match role {
        // H.264 counts only reference frames.
        Role::RecoveryPoint { frames } => frames.saturating_mul(4),
        _ => 0,
    }
}

/// The packets from the first keyframe on.
#[derive(Default)]
pub struct Survey {
    pub entries: Vec<Entry>,
    pub setups: Vec<Setup>,
    /// Whether some packets have not been read, so that only their times tell their order.
    pub is_partial: bool,
    /// The stream's own crop of its first picture.
    pub window: Option<Window>,
    /// The latest caps as they came, and as they are to be given to a decoder.
    caps: Option<(gst::Caps, gst::Caps)>,
    inspector: Option<Inspector>,
    may_reorder: bool,
}

impl Survey {
    /// Gives nothing if the packets are not what the table says.
    pub fn of_table(
        container: &Container,
        samples: &[Sample],
        caps: &gst::Caps,
        file: &Reader,
        stop: &Stop,
    ) -> Result<Option<Self>> {
        let is_small = |sample: &Sample| sample.size <= PLACEHOLDER_BYTES;
        if codec_of(caps) == Some(Codec::Mpeg4) && samples.iter().any(is_small) {
            return Ok(None);
        }
        let mut survey = Self {
            entries: Vec::with_capacity(samples.len()),
            is_partial: true,
            ..Self::default()
        };
        survey.set_caps(container, caps);
        let is_in_coded_order = samples.is_sorted_by_key(|sample| sample.time);
        let mut samples = samples.iter().filter(|sample| sample.size > 0);
        while survey.needs_checking(is_in_coded_order)
            && let Some(sample) = samples.next()
        {
            stop.check()?;
            let bytes = file.bytes_at(sample.offset, sample.size.into())?;
            survey.add(
                Entry::of_sample(sample),
                &gst::Buffer::from_slice(bytes),
                true,
            );
        }
        if !survey.agrees_with_times() {
            return Ok(None);
        }
        survey.entries.extend(samples.map(Entry::of_sample));
        Ok(Some(survey))
    }

    fn needs_checking(&self, is_in_coded_order: bool) -> bool {
        let Some(last) = self.entries.last() else {
            return true;
        };
        let least = match is_in_coded_order && self.may_reorder {
            true => CHECKED_FOR_ORDER,
            false => CHECKED,
        };
        let is_leading = matches!(last.role, Some(Role::Leading | Role::DecodableLeading));
        self.inspector.is_some() && (self.entries.len() < least || is_leading)
    }

    fn agrees_with_times(&self) -> bool {
        let mut groups = self
            .entries
            .chunk_by(|_, next| next.role != Some(Role::ClosedGop));
        let is_in_order = |group: &[Entry]| {
            let mut pictures = Vec::from_iter(group.iter().map(|e| (e.shown_at, e.order_count)));
            pictures.sort();
            pictures.is_sorted_by_key(|(_, count)| count)
        };
        self.entries.iter().all(|entry| entry.shows_frame) && groups.all(is_in_order)
    }

    pub fn add_demuxed(&mut self, container: &Container, sample: &gst::Sample, is_parsed: bool) {
        let (Some(packet), Some(caps)) = (sample.buffer(), sample.caps_owned()) else {
            return;
        };
        if packet.size() == 0 {
            return;
        }
        self.set_caps(container, &caps);
        // A parser makes up the times of a raw stream.
        let segment = sample.segment().filter(|_| !container.is_raw());
        let segment = segment.and_then(|segment| segment.downcast_ref::<gst::ClockTime>());
        let time = |time| Time::try_from(segment?.to_stream_time_full(time)?).ok();
        let duration = packet.duration().filter(|_| !container.is_raw());
        let entry = Entry {
            place: Place::of(packet, &caps),
            shown_at: time(packet.pts()),
            decoded_at: time(packet.dts()),
            duration: duration.map(|duration| duration.nseconds() as Time),
            is_key: !packet.flags().contains(gst::BufferFlags::DELTA_UNIT),
            // Theora has its headers in the caps too.
            shows_frame: codec_of(&caps).is_some()
                || !packet.flags().contains(gst::BufferFlags::HEADER),
            part: Part::Frame,
            role: None,
            order_count: None,
        };
        // `h264parse` flags every intra picture, although later ones may refer across it.
        let trusts_flag = !is_parsed || codec_of(&caps) != Some(Codec::H264);
        self.add(entry, packet, trusts_flag);
    }

    fn set_caps(&mut self, container: &Container, given: &gst::Caps) {
        if self
            .caps
            .as_ref()
            .is_some_and(|(old, _)| old.as_ptr() == given.as_ptr())
        {
            return;
        }
        let mut caps = given.clone();
        for fields in caps.make_mut().iter_mut() {
            if let Some(track) = container.track() {
                track.picture.correct_caps(fields);
            }
            // Demuxers give whole pictures without always saying so.
            match Codec::from_caps(fields) {
                Some(Codec::Jpeg) => fields.set("parsed", true),
                Some(Codec::Av1) => {
                    fields.set("stream-format", "obu-stream");
                    fields.set("alignment", "tu");
                }
                _ => {}
            }
        }
        self.inspector = Inspector::new(&caps, self.inspector.take());
        self.caps = Some((given.clone(), caps));
    }

    fn add(&mut self, mut entry: Entry, packet: &gst::BufferRef, trusts_key_flag: bool) {
        let (_, caps) = self.caps.as_ref().expect("they were set");
        let (codec, mut unit) = (codec_of(caps), Unit::default());
        if let Some(inspector) = &mut self.inspector {
            unit = (inspector.inspect(packet).unit).unwrap_or_else(|_| Unit::unreadable());
            let is_placeholder = codec == Some(Codec::Mpeg4) && unit.order_count.is_none();
            if unit.role == Role::Empty || (is_placeholder && !self.entries.is_empty()) {
                return;
            }
            entry.is_key = match unit.role {
                Role::RecoveryPoint { .. } if self.entries.is_empty() => true,
                Role::RecoveryPoint { .. } => {
                    unit.has_recovery_message || (entry.is_key && trusts_key_flag)
                }
                role => role.is_start(),
            };
            // A picture whose parameter sets have not come yet cannot be decoded.
            entry.is_key &= unit.order_count.is_some() || !codec.is_some_and(Codec::reorders);
            (entry.role, entry.order_count) = (Some(unit.role), unit.order_count);
            (entry.shows_frame, entry.part) = (unit.shows_frame(), unit.part);
            self.may_reorder = codec.is_some_and(Codec::reorders) && unit.order != Order::Coded;
        }
        if entry.is_key {
            self.note_setup(&unit);
        }
        if !self.setups.is_empty() {
            self.entries.push(entry);
        }
    }

    /// Takes the keyframe that comes next. New caps wait for one, as a decoder starts afresh at them.
    fn note_setup(&mut self, keyframe: &Unit) {
        let mut caps = self.caps.as_ref().expect("they were set").1.clone();
        if let Some(inspector) = &self.inspector {
            // Not every keyframe repeats all that there is to know about the colour.
            for fields in caps.make_mut().iter_mut() {
                inspector.color().write_to(fields);
                if let Some((width, height)) = keyframe.size {
                    fields.set("width", width as i32);
                    fields.set("height", height as i32);
                }
            }
        }
        if self.setups.is_empty() {
            self.window = keyframe.window;
        }
        let headers = earlier_headers(keyframe, &caps);
        let is_same = |last: &Setup| last.caps == caps && last.headers == headers;
        if !self.setups.last().is_some_and(is_same) {
            self.setups.push(Setup {
                first_packet: self.entries.len(),
                caps,
                headers,
            });
        }
    }
}

/// The headers that are in force at a keyframe, unless its caps have them.
fn earlier_headers(keyframe: &Unit, caps: &gst::CapsRef) -> Option<Arc<[u8]>> {
    let (fields, headers) = (caps.structure(0)?, &keyframe.headers_before);
    let mut fresh = gst_hw_bitstream::units::Reader::new(codec_of(caps)?);
    fresh.set_caps(fields);
    let known = fresh.read(&[]).ok()?.headers_after;
    if *headers == known {
        return None;
    }
    match (codec_of(caps)?, Framing::from_caps(fields)) {
        (Codec::H264 | Codec::H265, Framing::Length(width)) => {
            let framed =
                |unit: &[u8]| [&(unit.len() as u32).to_be_bytes()[4 - width..], unit].concat();
            Some(
                nal::units(headers, Framing::AnnexB)
                    .flat_map(framed)
                    .collect(),
            )
        }
        // Each keyframe has them, and nothing may come before its delimiter.
        (Codec::Av1, _) => None,
        _ => Some(headers.clone()),
    }
}
