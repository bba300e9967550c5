//! The pictures of MPEG-1, MPEG-2 and MPEG-4 part 2.

use memchr::memmem;

use super::order::MpegCounter;
use super::{Headers, Malformed, Order, Part, Role, Syntax, Unit};
use crate::bits::Bits;
use crate::color::Description;
use crate::nal::Framing;

const CUT_OFF: Malformed = Malformed("a header is cut off");

/// Each start code's position, its value, and all that follows it.
fn start_codes(data: &[u8]) -> impl Iterator<Item = (usize, u8, &[u8])> {
    memmem::find_iter(data, &[0, 0, 1]).filter_map(|at| {
        let (&code, rest) = data[at + 3..].split_first()?;
        Some((at, code, rest))
    })
}

/// The bytes before the first start code that is one of `ends`.
fn up_to(data: &[u8], ends: [u8; 2]) -> Headers {
    let end = start_codes(data).find(|(_, code, _)| ends.contains(code));
    data[..end.map_or(data.len(), |(at, ..)| at)].into()
}

#[derive(Default)]
pub struct Mpeg2 {
    sequence_header: Headers,
    order: Order,
    /// A picture has loaded quantisation matrices that later ones inherit.
    inherits_matrices: bool,
    /// The B-pictures that come now refer to the previous group.
    leading: bool,
    /// The role that a field passes on to its other half.
    lone_field: Option<Role>,
    counter: MpegCounter,
    color: Description,
}

impl Mpeg2 {
    const PICTURE: u8 = 0x00;
    const SEQUENCE: u8 = 0xb3;
    const EXTENSION: u8 = 0xb5;
    const GROUP: u8 = 0xb8;

    fn role(&mut self, coding_type: u8, closed: bool, broken: bool) -> Role {
        match coding_type {
            1 => {
                self.leading = !closed;
                match closed || broken {
                    _ if self.inherits_matrices => Role::RecoveryPoint { frames: 0 },
                    true => Role::ClosedGop,
                    false => Role::OpenGop,
                }
            }
            3 if self.leading => Role::Leading,
            _ => {
                self.leading = false;
                Role::Trailing
            }
        }
    }
}

impl Syntax for Mpeg2 {
    fn configure(&mut self, _framing: Framing, codec_data: &[u8]) {
        // It holds headers like any others, and damage is reported when a picture needs them.
        let _ = self.read(codec_data);
    }

    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let (mut closed, mut broken, mut fields, mut coding_type) = (false, false, 0, None);
        let mut second_picture = None;
        for (at, code, body) in start_codes(data) {
            let byte = |index: usize| body.get(index).copied().ok_or(CUT_OFF);
            match code {
                Self::SEQUENCE if coding_type.is_none() => {
                    self.sequence_header = up_to(&data[at..], [Self::PICTURE, Self::GROUP]);
                    self.inherits_matrices = false;
                    self.color = Description::default();
                }
                Self::GROUP => (closed, broken) = (byte(3)? & 0x40 != 0, byte(3)? & 0x20 != 0),
                Self::PICTURE if coding_type.is_none() => coding_type = Some(byte(1)? >> 3 & 7),
                Self::PICTURE => second_picture = Some(at),
                Self::EXTENSION => match byte(0)? >> 4 {
                    1 if byte(5)? & 0x80 != 0 => self.order = Order::Coded,
                    1 => self.order = Order::Stated,
                    2 => self.color = read_display_color(&mut Bits::new(body)).ok_or(CUT_OFF)?,
                    3 => self.inherits_matrices = true,
                    8 => fields += u32::from(byte(2)? & 3 != 3),
                    _ => {}
                },
                _ => {}
            }
        }
        let mut unit = Unit {
            data: data.to_vec(),
            order: self.order,
            picture_starts: Vec::from_iter(second_picture.filter(|_| fields == 2)),
            disposable: coding_type == Some(3) && !self.inherits_matrices,
            ..Unit::default()
        };
        let Some(coding_type) = coding_type else {
            return Ok(unit);
        };
        (unit.role, unit.part) = match self.lone_field.take().filter(|_| fields == 1) {
            Some(role) => (role, Part::SecondField),
            None if fields == 1 => {
                let role = self.role(coding_type, closed, broken);
                self.lone_field = Some(if role.is_start() {
                    Role::DecodableLeading
                } else {
                    role
                });
                (role, Part::FirstField)
            }
            None => (self.role(coding_type, closed, broken), Part::Frame),
        };
        if unit.part != Part::SecondField {
            unit.order_count = Some(self.counter.count(coding_type == 3));
        }
        Ok(unit)
    }

    fn headers(&mut self) -> Headers {
        self.sequence_header.clone()
    }

    fn color(&self) -> Description {
        self.color
    }
}

/// Reads a sequence display extension, which cannot state a range.
fn read_display_color(bits: &mut Bits) -> Option<Description> {
    let _identifier_and_video_format = bits.read(7)?;
    Some(Description::read_codes(bits)?.for_chroma_format(1))
}

#[derive(Default)]
pub struct Mpeg4 {
    configuration: Headers,
    order: Order,
    leading: bool,
    counter: MpegCounter,
    color: Description,
}

impl Mpeg4 {
    const GROUP: u8 = 0xb3;
    const VISUAL_OBJECT: u8 = 0xb5;
    const PLANE: u8 = 0xb6;
    /// A plane that says only that it is not coded is no longer than this, and any other is.
    const UNCODED_BYTES: usize = 3;
}

impl Syntax for Mpeg4 {
    fn configure(&mut self, _framing: Framing, codec_data: &[u8]) {
        // As for MPEG-2.
        let _ = self.read(codec_data);
    }

    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let mut unit = Unit::default();
        for (_, code, body) in start_codes(data) {
            if let 0x20..=0x2f = code {
                self.configuration = up_to(data, [Self::GROUP, Self::PLANE]);
                let low_delay = is_low_delay(&mut Bits::new(body)).ok_or(CUT_OFF)?;
                self.order = if low_delay {
                    Order::Coded
                } else {
                    Order::Stated
                };
            } else if code == Self::VISUAL_OBJECT {
                self.color = read_object_color(&mut Bits::new(body)).unwrap_or_default();
            } else if code == Self::PLANE {
                let coding_type = body.first().ok_or(CUT_OFF)? >> 6;
                unit.disposable = coding_type == 2;
                unit.role = match coding_type {
                    0 => Role::RecoveryPoint { frames: 0 },
                    2 if self.leading => Role::Leading,
                    _ => Role::Trailing,
                };
                self.leading = unit.role != Role::Trailing;
                let is_coded = body.len() > Self::UNCODED_BYTES;
                unit.order_count = is_coded.then(|| self.counter.count(unit.disposable));
                break;
            }
        }
        if unit.disposable {
            self.order = Order::Stated;
        }
        unit.order = self.order;
        unit.data = data.to_vec();
        Ok(unit)
    }

    fn headers(&mut self) -> Headers {
        self.configuration.clone()
    }

    fn color(&self) -> Description {
        self.color
    }
}

fn read_object_color(bits: &mut Bits) -> Option<Description> {
    const VIDEO: u32 = 1;
    let has_version = bits.flag()?;
    bits.skip(if has_version { 7 } else { 0 })?;
    bits.read(4).filter(|&kind| kind == VIDEO)?;
    Some(Description::read_signal_type(bits)?.for_chroma_format(1))
}

/// Whether a video object layer promises to have no B-pictures.
fn is_low_delay(bits: &mut Bits) -> Option<bool> {
    const SIMPLE: u32 = 1;
    const EXTENDED_ASPECT_RATIO: u32 = 15;
    bits.skip(1)?;
    let object_type = bits.read(8)?;
    let has_version = bits.flag()?;
    bits.skip(if has_version { 7 } else { 0 })?;
    if bits.read(4)? == EXTENDED_ASPECT_RATIO {
        bits.skip(16)?;
    }
    if !bits.flag()? {
        return Some(object_type == SIMPLE);
    }
    bits.skip(2)?;
    bits.flag()
}
