//! The colour description in a bitstream, and how it combines with the container's.

use gst_hw_meta::color::UnnamedColor;
use gst_video::{
    VideoChromaSite, VideoColorMatrix as Matrix, VideoColorPrimaries as Primaries,
    VideoColorRange as Range, VideoColorimetry, VideoTransferFunction as Transfer,
};

use crate::bits::Bits;

/// What a stream's headers state, with the codes of ITU-T H.273. Absent, unspecified and reserved
/// values are `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub full_range: Option<bool>,
    pub matrix: Option<u8>,
    pub transfer: Option<u8>,
    pub primaries: Option<u8>,
    pub chroma_site: Option<VideoChromaSite>,
}

/// The colour of a stream's pictures, by all that the stream and its container state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Color {
    /// What nobody states is unknown, and so is what GStreamer has no name for.
    pub colorimetry: VideoColorimetry,
    pub chroma_site: Option<VideoChromaSite>,
    pub unnamed: UnnamedColor,
}

impl Description {
    pub(crate) fn from_codes(primaries: u8, transfer: u8, matrix: u8) -> Self {
        Self {
            primaries: matches!(primaries, 1 | 4..=12 | 22).then_some(primaries),
            transfer: is_transfer(transfer).then_some(transfer),
            matrix: matches!(matrix, 0 | 1 | 4..=17).then_some(matrix),
            ..Self::default()
        }
    }

    /// Reads the optional `video_signal_type` of H.264, HEVC and MPEG-4.
    pub(crate) fn read_signal_type(bits: &mut Bits) -> Option<Self> {
        if !bits.flag()? {
            return Some(Self::default());
        }
        let _video_format = bits.read(3)?;
        let full_range = Some(bits.flag()?);
        Some(Self {
            full_range,
            ..Self::read_codes(bits)?
        })
    }

    /// Reads an optional `colour_description`.
    pub(crate) fn read_codes(bits: &mut Bits) -> Option<Self> {
        if !bits.flag()? {
            return Some(Self::default());
        }
        let [_, primaries, transfer, matrix] = bits.read(24)?.to_be_bytes();
        Some(Self::from_codes(primaries, transfer, matrix))
    }

    /// Leaves out what cannot be true of a picture with this `chroma_format_idc`. Some encoders
    /// write zeros for want of a value, which would make it RGB.
    pub(crate) fn for_chroma_format(self, chroma_format: u32) -> Self {
        Self {
            matrix: (self.matrix).filter(|&matrix| matrix != 0 || chroma_format == 3),
            chroma_site: self.chroma_site.filter(|_| chroma_format == 1),
            ..self
        }
    }

    /// With the transfer of an alternative transfer characteristics message in place of its own.
    pub(crate) fn preferring(self, transfer: Option<u8>) -> Self {
        Self {
            transfer: transfer.filter(|&code| is_transfer(code)).or(self.transfer),
            ..self
        }
    }

    /// Combines this with what the `container` states. PQ or HLG in one wins over SDR in the other,
    /// with its matrix and primaries. Otherwise the stream wins.
    pub fn over(&self, container: VideoColorimetry) -> Color {
        let code = |code: Option<u8>| code.map_or(2, u32::from);
        let stream = VideoColorimetry::new(
            match self.full_range {
                Some(true) => Range::Range0_255,
                Some(false) => Range::Range16_235,
                None => Range::Unknown,
            },
            Matrix::from_iso(code(self.matrix)),
            Transfer::from_iso(code(self.transfer)),
            Primaries::from_iso(code(self.primaries)),
        );
        let conflicts = self.transfer.is_some()
            && container.transfer() != Transfer::Unknown
            && is_hdr(stream) != is_hdr(container);
        let container_wins = conflicts && is_hdr(container);
        let light = if container_wins {
            fill_in(container, stream)
        } else if conflicts {
            stream
        } else {
            fill_in(stream, container)
        };
        let unnamed = UnnamedColor {
            matrix: self.matrix.filter(|_| stream.matrix() == Matrix::Unknown),
            transfer: (self.transfer)
                .filter(|_| stream.transfer() == Transfer::Unknown && !container_wins),
        };
        Color {
            colorimetry: VideoColorimetry::new(
                fill_in(stream, container).range(),
                unnamed.matrix.map_or(light.matrix(), |_| Matrix::Unknown),
                (unnamed.transfer).map_or(light.transfer(), |_| Transfer::Unknown),
                light.primaries(),
            ),
            chroma_site: self.chroma_site,
            unnamed,
        }
    }
}

impl Color {
    /// Whether nothing is stated, or only the limited range that everyone assumes.
    pub fn is_untagged(&self) -> bool {
        [unknown(), only_range(Range::Range16_235)].contains(&self.colorimetry)
    }

    /// Sets the colour fields of `caps`, and changes nothing else.
    pub fn write_to(&self, caps: &mut gst::StructureRef) {
        match self.is_untagged() {
            _ if colorimetry_in(caps) == self.colorimetry => {}
            true => caps.remove_field("colorimetry"),
            false => caps.set("colorimetry", self.colorimetry.to_string()),
        }
        if let Some(site) = self.chroma_site {
            caps.set("chroma-site", site.to_str().as_str());
        }
    }
}

/// The matrix that players take for Y'CbCr video of this size that states none.
pub fn usual_matrix(stated: VideoColorimetry, width: u32, height: u32) -> Matrix {
    match stated.primaries() {
        Primaries::Bt2020 => Matrix::Bt2020,
        Primaries::Unknown if is_hdr(stated) => Matrix::Bt2020,
        _ if width >= 1280 || height > 576 => Matrix::Bt709,
        _ => Matrix::Bt601,
    }
}

/// What `caps` state, with no default for what they do not.
pub fn colorimetry_in(caps: &gst::StructureRef) -> VideoColorimetry {
    let name = caps.get::<&str>("colorimetry").ok();
    let stated = name.and_then(|name| name.parse().ok());
    stated.unwrap_or(unknown())
}

pub fn unknown() -> VideoColorimetry {
    only_range(Range::Unknown)
}

/// `first`, with each part that it does not know from `second`.
pub fn fill_in(first: VideoColorimetry, second: VideoColorimetry) -> VideoColorimetry {
    fn known<T: PartialEq>(first: T, second: T, unknown: T) -> T {
        if first == unknown { second } else { first }
    }
    VideoColorimetry::new(
        known(first.range(), second.range(), Range::Unknown),
        known(first.matrix(), second.matrix(), Matrix::Unknown),
        known(first.transfer(), second.transfer(), Transfer::Unknown),
        known(first.primaries(), second.primaries(), Primaries::Unknown),
    )
}

fn only_range(range: Range) -> VideoColorimetry {
    let (matrix, transfer) = (Matrix::Unknown, Transfer::Unknown);
    VideoColorimetry::new(range, matrix, transfer, Primaries::Unknown)
}

fn is_transfer(code: u8) -> bool {
    matches!(code, 1 | 4..=18)
}

fn is_hdr(colorimetry: VideoColorimetry) -> bool {
    [Transfer::Smpte2084, Transfer::AribStdB67].contains(&colorimetry.transfer())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The colorimetry, and the unnamed matrix and transfer, of a stream with these codes.
    fn combine(codes: [u8; 3], full: Option<bool>, container: &str) -> (String, [Option<u8>; 2]) {
        gst::init().unwrap();
        let stream = Description {
            full_range: full,
            ..Description::from_codes(codes[0], codes[1], codes[2])
        };
        let mut caps = gst::Structure::new_empty("video/x-h265");
        caps.set_if("colorimetry", container, !container.is_empty());
        let color = stream.over(colorimetry_in(&caps));
        color.write_to(&mut caps);
        let unnamed = [color.unnamed.matrix, color.unnamed.transfer];
        (caps.get("colorimetry").unwrap_or_default(), unnamed)
    }

    #[test]
    fn hdr_wins_over_sdr_and_otherwise_the_stream_wins() {
        for (codes, full, container, expected) in [
            ([9, 16, 9], Some(false), "bt709", "bt2100-pq"),
            ([1, 1, 1], Some(false), "bt2100-hlg", "bt2100-hlg"),
            ([9, 16, 9], Some(false), "bt2100-hlg", "bt2100-pq"),
            ([1, 1, 1], Some(false), "bt601", "bt709"),
            ([1, 1, 1], Some(true), "bt709", "1:3:5:1"),
            ([1, 1, 1], Some(true), "bt2100-pq", "1:6:14:7"),
            // The matrix and primaries of a description that lost say nothing about PQ.
            ([2, 16, 2], Some(false), "bt709", "2:0:14:0"),
        ] {
            assert_eq!(combine(codes, full, container).0, expected, "{codes:?}");
        }
    }

    #[test]
    fn absent_and_reserved_values_state_nothing() {
        for (codes, full, container, expected) in [
            ([2, 2, 2], None, "1:3:5:1", "1:3:5:1"),
            ([0, 0, 3], Some(false), "bt2100-pq", "bt2100-pq"),
            ([3, 19, 200], None, "bt601", "bt601"),
            ([2, 2, 1], Some(false), "", "2:3:0:0"),
            ([2, 2, 2], Some(true), "", "1:0:0:0"),
            ([2, 2, 2], Some(false), "", ""),
            ([2, 2, 2], Some(false), "1:0:0:0", ""),
        ] {
            let expected = (expected.to_owned(), [None; 2]);
            assert_eq!(combine(codes, full, container), expected, "{codes:?}");
        }
    }

    #[test]
    fn a_code_with_no_name_is_never_replaced_by_the_containers() {
        for (codes, container, expected, unnamed) in [
            ([1, 1, 8], "bt709", "2:0:5:1", [Some(8), None]),
            ([9, 16, 14], "bt2100-pq", "2:0:14:7", [Some(14), None]),
            ([1, 11, 1], "bt709", "2:3:0:1", [None, Some(11)]),
            ([9, 17, 9], "bt2100-pq", "bt2100-pq", [None, None]),
        ] {
            let expected = (expected.to_owned(), unnamed);
            assert_eq!(combine(codes, Some(false), container), expected);
        }
    }
}
