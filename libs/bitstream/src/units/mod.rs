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
mod parameter_sets;
mod vpx;

use std::sync::Arc;

use super::nal::Framing;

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

/// How a unit stands to the latest point at which decoding can start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Holds no picture.
    #[default]
    Empty,
    /// A start that nothing refers across, such as an IDR picture.
    Closed,
    /// A start that only its `Leading` pictures refer across, such as a CRA picture.
    Open,
    /// A start for want of a better one: the picture is right after `settle` units, and pictures
    /// shown before this one are not. Nothing promises the same bits as decoding from earlier.
    Entry { settle: u32 },
    /// Is shown before the latest start, and needs pictures from before it.
    Leading,
    /// Needs nothing from before the latest start, but `Leading` pictures may follow and need it.
    Bridge,
    /// Needs nothing from before the latest start, and no `Leading` picture follows.
    Trailing,
}

impl Role {
    pub fn is_start(self) -> bool {
        matches!(self, Self::Closed | Self::Open | Self::Entry { .. })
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

/// The headers in force at some point of a stream, ready to be sent to a fresh decoder.
pub type Headers = Arc<[u8]>;

/// One buffer of a stream, in the form that a decoder takes.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// With start codes, whatever the stream's framing.
    pub data: Vec<u8>,
    pub role: Role,
    pub part: Part,
    /// Where in `data` the second field begins, if it has both.
    pub second_field_at: Option<usize>,
    /// No other picture refers to this one.
    pub disposable: bool,
    pub order: Order,
    pub slots: SlotUse,
    /// What a decoder must know before `data`.
    pub headers_before: Headers,
    /// What it knows after `data`.
    pub headers_after: Headers,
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
}

/// Turns the buffers of one stream into units, remembering its headers.
pub struct Reader(Box<dyn Syntax>);

impl Reader {
    pub fn new(codec: Codec) -> Self {
        Self(match codec {
            Codec::H264 => Box::new(h264::H264::default()),
            Codec::H265 => Box::new(h265::H265::default()),
            Codec::Vp8 => Box::new(vpx::Vp8),
            Codec::Vp9 => Box::new(vpx::Vp9),
            Codec::Av1 => Box::new(av1::Av1::default()),
            Codec::Mpeg1 | Codec::Mpeg2 => Box::new(mpeg::Mpeg2::default()),
            Codec::Mpeg4 => Box::new(mpeg::Mpeg4::default()),
            Codec::Jpeg => Box::new(jpeg::Jpeg),
        })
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
}
