//! Tells what each buffer of a compressed stream depends on, without decoding it.
//!
//! That is all it takes to start in the middle of a stream, to skip pictures, and to cut a stream
//! into pieces that decode independently.

mod av1;
pub mod fuzz;
mod h264;
mod h265;
mod jpeg;
mod mpeg;
mod order;
mod parameter_sets;
mod sps;
mod vpx;

use std::sync::Arc;

use crate::color::Description;
use crate::nal::Framing;

/// A compression format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    H264,
    H265,
    Vp8,
    Vp9,
    Av1,
    Mpeg1,
    Mpeg2,
    Mpeg4,
    Jpeg,
}

impl Codec {
    pub const ALL: [Self; 9] = [
        Self::H264,
        Self::H265,
        Self::Vp8,
        Self::Vp9,
        Self::Av1,
        Self::Mpeg1,
        Self::Mpeg2,
        Self::Mpeg4,
        Self::Jpeg,
    ];

    /// The codec that caps name.
    pub fn from_caps(caps: &gst::StructureRef) -> Option<Self> {
        Some(match (caps.name().as_str(), caps.get("mpegversion")) {
            ("video/x-h264", _) => Self::H264,
            ("video/x-h265", _) => Self::H265,
            ("video/x-vp8", _) => Self::Vp8,
            ("video/x-vp9", _) => Self::Vp9,
            ("video/x-av1", _) => Self::Av1,
            ("video/mpeg", Ok(1)) => Self::Mpeg1,
            ("video/mpeg", Ok(2)) => Self::Mpeg2,
            ("video/mpeg", Ok(4)) | ("video/x-divx", _) => Self::Mpeg4,
            ("image/jpeg", _) => Self::Jpeg,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::H264 => "H.264",
            Self::H265 => "HEVC",
            Self::Vp8 => "VP8",
            Self::Vp9 => "VP9",
            Self::Av1 => "AV1",
            Self::Mpeg1 => "MPEG-1",
            Self::Mpeg2 => "MPEG-2",
            Self::Mpeg4 => "MPEG-4 part 2",
            Self::Jpeg => "JPEG",
        }
    }

    /// Whether a unit's picture may be shown after that of a later unit.
    pub fn reorders(self) -> bool {
        !matches!(self, Self::Vp8 | Self::Vp9 | Self::Av1 | Self::Jpeg)
    }
}

/// Whether each buffer of a stream with these caps holds whole pictures, as a [`Reader`] needs.
pub fn are_whole_pictures(caps: &gst::StructureRef) -> bool {
    let text = |name| caps.get::<&str>(name).unwrap_or_default();
    match Codec::from_caps(caps) {
        Some(Codec::H264 | Codec::H265) => text("alignment") == "au",
        Some(Codec::Vp8 | Codec::Vp9) => true,
        Some(Codec::Av1) => text("stream-format") != "annexb",
        Some(_) => caps.get("parsed") == Ok(true),
        None => false,
    }
}

/// How a unit stands to the latest point at which decoding can start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Holds no picture.
    #[default]
    Empty,
    /// Starts a group of pictures that nothing refers across, as an IDR picture does.
    ClosedGop,
    /// Starts a group that only its `Leading` pictures refer across, as a CRA picture does.
    OpenGop,
    /// A start for want of a better one: the picture is right after this many `frames`, and pictures
    /// shown before this one are not. Nothing promises the same bits as decoding from earlier.
    RecoveryPoint { frames: u32 },
    /// Is shown before the latest start, and needs pictures from before it: HEVC's RASL.
    Leading,
    /// Needs nothing from before the latest start, but `Leading` pictures may follow and need it:
    /// HEVC's RADL, and the start's own second field.
    DecodableLeading,
    /// Needs nothing from before the latest start, and no `Leading` picture follows.
    Trailing,
}

impl Role {
    pub fn is_start(self) -> bool {
        matches!(
            self,
            Self::ClosedGop | Self::OpenGop | Self::RecoveryPoint { .. }
        )
    }
}

/// Which part of a frame a unit holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Part {
    #[default]
    Frame,
    FirstField,
    SecondField,
}

/// What the stream says about the order in which its pictures are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// It may differ from the coded order, by as much as the headers state.
    #[default]
    Stated,
    /// It is the coded order.
    Coded,
    /// The headers do not say; only the pictures' order counts tell.
    Unstated,
}

/// What VP9's eight reference slots see of a unit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlotUse {
    /// For each coded frame, the mask of the slots that it is stored in.
    pub stores: Vec<u8>,
    /// The slot whose frame is shown again.
    pub shows: Option<u8>,
}

/// A rectangle of a picture, in luma samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

/// The headers in force at some point of a stream, ready to be sent to a fresh decoder.
pub type Headers = Arc<[u8]>;

/// One buffer of a stream, in the form that a decoder takes.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// With start codes, whatever the stream's framing.
    pub data: Vec<u8>,
    pub role: Role,
    pub part: Part,
    /// Which field it is, where a decoder gives each as a picture of its own, as in HEVC.
    pub single_field: Option<gst_video::VideoBufferFlags>,
    /// Where in `data` each picture after the first begins: a second field, or the frames of a
    /// superframe or temporal unit.
    pub picture_starts: Vec<usize>,
    /// It holds only pictures that are not shown now, such as an alternate reference frame.
    pub hidden: bool,
    /// The part of the coded picture that is shown, if the headers crop it.
    pub window: Option<Window>,
    /// The width and height of a VP8 or VP9 keyframe, which a container need not state.
    pub size: Option<(u32, u32)>,
    /// No other picture refers to this one.
    pub disposable: bool,
    pub order: Order,
    /// Between two closed starts, pictures are shown in the order of these. An H.264 stream may also
    /// begin its counts anew elsewhere, so that they repeat. Codecs that do not reorder have none, nor
    /// do MPEG-4's placeholders for pictures that are not coded.
    pub order_count: Option<i64>,
    /// A message says that decoding can start here. Other intra pictures may be referred across.
    pub has_recovery_message: bool,
    pub slots: SlotUse,
    /// What a decoder must know before `data`.
    pub headers_before: Headers,
    /// What it knows after `data`.
    pub headers_after: Headers,
}

impl Unit {
    /// Stands for a buffer that cannot be read. For all we know, others refer to its picture.
    pub fn unreadable() -> Self {
        Self {
            role: Role::Trailing,
            ..Self::default()
        }
    }

    /// Whether the stream has jumped to this unit, which came in `buffer`, and goes on from it.
    pub fn follows_jump(&self, buffer: &gst::BufferRef) -> bool {
        self.role.is_start() && buffer.flags().contains(gst::BufferFlags::DISCONT)
    }

    /// `data`, cut into one part for each picture.
    pub fn pictures(&self) -> impl Iterator<Item = &[u8]> {
        let starts = self.picture_starts.iter().copied();
        let ends = starts.clone().chain([self.data.len()]);
        let bounds = [0].into_iter().chain(starts).zip(ends);
        bounds.map(|(start, end)| &self.data[start..end])
    }

    /// Whether a decoder gives a frame for this unit.
    pub fn shows_frame(&self) -> bool {
        self.role != Role::Empty && self.part != Part::SecondField && !self.hidden
    }
}

/// Data that breaks its format's rules, and what is wrong with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

/// One codec's syntax.
trait Syntax: Send {
    /// Takes in the `codec_data` of the caps.
    fn configure(&mut self, _framing: Framing, _codec_data: &[u8]) {}

    /// Fills in all but the unit's headers.
    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed>;

    fn headers(&mut self) -> Headers {
        Headers::default()
    }

    /// What the headers of the latest picture state, or before the first, those in the caps.
    fn color(&self) -> Description {
        Description::default()
    }

    fn has_single_fields(&self) -> bool {
        false
    }

    /// Forgets what earlier pictures said about later ones.
    fn restart(&mut self) {}
}

/// Turns the buffers of one stream into units, remembering its headers.
pub struct Reader(Box<dyn Syntax>);

impl Reader {
    pub fn new(codec: Codec) -> Self {
        Self(match codec {
            Codec::H264 => Box::new(h264::H264::default()),
            Codec::H265 => Box::new(h265::H265::default()),
            Codec::Vp8 => Box::new(vpx::Vp8),
            Codec::Vp9 => Box::new(vpx::Vp9::default()),
            Codec::Av1 => Box::new(av1::Av1::default()),
            Codec::Mpeg1 | Codec::Mpeg2 => Box::new(mpeg::Mpeg2::default()),
            Codec::Mpeg4 => Box::new(mpeg::Mpeg4::default()),
            Codec::Jpeg => Box::new(jpeg::Jpeg),
        })
    }

    pub fn set_caps(&mut self, caps: &gst::StructureRef) {
        let codec_data = caps.get::<gst::Buffer>("codec_data").unwrap_or_default();
        let codec_data = codec_data.map_readable();
        self.configure(
            Framing::from_caps(caps),
            codec_data.as_deref().unwrap_or_default(),
        );
    }

    /// Takes in what new caps say. Only H.264 and HEVC have a `framing`. Damaged `codec_data`
    /// gives what it can, as the stream may repeat its headers.
    pub fn configure(&mut self, framing: Framing, codec_data: &[u8]) {
        self.0.configure(framing, codec_data);
    }

    /// Reads one access unit, frame or temporal unit.
    pub fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let headers_before = self.0.headers();
        let unit = self.0.read(data)?;
        Ok(Unit {
            headers_before,
            headers_after: self.0.headers(),
            ..unit
        })
    }

    /// What the stream states about the colour of the latest picture.
    pub fn color(&self) -> Description {
        self.0.color()
    }

    /// Whether the headers so far say that a decoder gives each field as a picture of its own.
    pub fn has_single_fields(&self) -> bool {
        self.0.has_single_fields()
    }

    /// Says that another stream begins.
    pub fn restart(&mut self) {
        self.0.restart();
    }
}
