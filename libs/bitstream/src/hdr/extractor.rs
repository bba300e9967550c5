//! Walks a frame's units, and hands each message to the reader of its kind.

use gst_hw_meta::hdr::{HdrMeta, Levels};

use super::{Damage, dolby, rpu, scenes};
use crate::nal::{self, Framing};
use crate::obu;

/// The start of an ITU-T T.35 message that holds HDR10+.
const T35_HDR10_PLUS: &[u8] = &[0xb5, 0x00, 0x3c, 0x00, 0x01, 0x04];
/// The start of an ITU-T T.35 message that holds Dolby Vision.
const T35_DOLBY: &[u8] = &[0xb5, 0x00, 0x3b, 0x00, 0x00, 0x08, 0x00];

/// A bitstream that can carry HDR metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Hevc(Framing),
    Av1,
}

/// What one frame's data gave.
#[derive(Debug, Default)]
pub struct Extracted {
    pub meta: Option<HdrMeta>,
    pub damage: Option<Damage>,
}

/// Reads the metadata of one stream, frame by frame in decoding order, and carries it forward
/// to the frames that have none.
pub struct Extractor {
    syntax: Syntax,
    mastering_peak: f32,
    content_peak: f32,
    hdr10_plus: scenes::Scenes,
    dolby: dolby::Stream,
}

impl Extractor {
    pub fn new(syntax: Syntax) -> Self {
        Self {
            syntax,
            mastering_peak: 0.0,
            content_peak: 0.0,
            hdr10_plus: Default::default(),
            dolby: Default::default(),
        }
    }

    /// An extractor for a stream of these caps, if its codec can carry HDR metadata.
    pub fn for_caps(caps: &gst::CapsRef) -> Option<Self> {
        let caps = caps.structure(0)?;
        let annex_b = caps.get("stream-format") == Ok("annexb");
        match caps.name().as_str() {
            "video/x-h265" => Some(Self::new(Syntax::Hevc(Framing::from_caps(caps)))),
            "video/x-av1" if !annex_b => Some(Self::new(Syntax::Av1)),
            _ => None,
        }
    }

    /// Takes over what `previous` knew, as new caps seldom mean a new stream.
    pub fn continuing(self, previous: Option<Self>) -> Self {
        Self {
            syntax: self.syntax,
            ..previous.unwrap_or(self)
        }
    }

    /// Forgets everything, for a new stream.
    pub fn restart(&mut self) {
        *self = Self::new(self.syntax);
    }

    /// Forgets the scene, after a seek.
    pub fn flush(&mut self) {
        self.hdr10_plus = Default::default();
        self.dolby.flush();
    }

    /// Reads one access unit or temporal unit, which is shown at `pts`.
    pub fn extract(&mut self, data: &[u8], pts: Option<gst::ClockTime>) -> Extracted {
        let damage = match self.syntax {
            Syntax::Hevc(framing) => self.read_hevc(data, framing, pts),
            Syntax::Av1 => self.read_av1(data, pts),
        };
        let mut meta = self.dolby.meta();
        let levels = &mut meta.levels;
        if let Some(scene) = self.hdr10_plus.at(pts) {
            (levels.scene_peak, levels.scene_average) = (scene.peak, scene.average);
        }
        if self.mastering_peak > 0.0 {
            levels.mastering_peak = self.mastering_peak;
        }
        levels.content_peak = self.content_peak;
        let known = meta.levels != Levels::default() || meta.reshaping.is_some();
        Extracted {
            meta: known.then_some(meta),
            damage,
        }
    }

    fn read_hevc(
        &mut self,
        data: &[u8],
        framing: Framing,
        pts: Option<gst::ClockTime>,
    ) -> Option<Damage> {
        const FIRST_RANDOM_ACCESS: u8 = 16;
        const LAST_RANDOM_ACCESS: u8 = 23;
        const PREFIX_SEI: u8 = 39;
        const SUFFIX_SEI: u8 = 40;
        const DOLBY_RPU: u8 = 62;
        const REGISTERED_USER_DATA: usize = 4;
        let (mut damage, mut random_access) = (None, false);
        for unit in nal::units(data, framing) {
            let body = || nal::unescape(unit.get(2..).unwrap_or_default());
            match nal::hevc_type(unit) {
                Some(FIRST_RANDOM_ACCESS..=LAST_RANDOM_ACCESS) => random_access = true,
                Some(PREFIX_SEI | SUFFIX_SEI) => {
                    for (kind, message) in nal::sei_messages(&body()) {
                        if kind == REGISTERED_USER_DATA && message.starts_with(T35_HDR10_PLUS) {
                            damage = damage.or(self.hdr10_plus.read(message, pts).err());
                        }
                    }
                }
                Some(DOLBY_RPU) => damage = damage.or(self.dolby.read(&body()).err()),
                _ => {}
            }
        }
        self.dolby.end_frame(random_access);
        damage
    }

    fn read_av1(&mut self, data: &[u8], pts: Option<gst::ClockTime>) -> Option<Damage> {
        const CONTENT_LIGHT: u64 = 1;
        const MASTERING_DISPLAY: u64 = 2;
        const T35: u64 = 4;
        let (mut damage, mut random_access) = (None, false);
        for unit in obu::units(data) {
            random_access |= unit.kind == obu::SEQUENCE_HEADER;
            if unit.kind != obu::METADATA {
                continue;
            }
            let mut message = unit.payload;
            match (obu::leb128(&mut message), message) {
                (Some(CONTENT_LIGHT), &[high, low, _, _, ..]) => {
                    self.content_peak = u16::from_be_bytes([high, low]).into();
                }
                (Some(MASTERING_DISPLAY), _) => {
                    // The peak follows the primaries and the white point, in 24.8 fixed point.
                    if let Some(&[a, b, c, d]) = message.get(16..20) {
                        self.mastering_peak = u32::from_be_bytes([a, b, c, d]) as f32 / 256.0;
                    }
                }
                (Some(T35), _) if message.starts_with(T35_HDR10_PLUS) => {
                    damage = damage.or(self.hdr10_plus.read(message, pts).err());
                }
                (Some(T35), _) if message.starts_with(T35_DOLBY) => {
                    // A container that cannot be opened counts as an RPU that cannot be read.
                    let rpu = rpu::from_emdf(&message[T35_DOLBY.len()..]).unwrap_or_default();
                    damage = damage.or(self.dolby.read(&rpu).err());
                }
                _ => {}
            }
        }
        self.dolby.end_frame(random_access);
        damage
    }
}
