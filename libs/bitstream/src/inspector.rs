//! Reads all that the elements want to know of each buffer of a stream.

use gst_hw_meta::hdr::HdrMeta;
use gst_video::{VideoColorMatrix, VideoColorRange, VideoColorimetry};

use crate::color::{self, Color};
use crate::hdr::{Damage, Extractor};
use crate::units::{Codec, Malformed, Reader, Unit};

/// Follows one stream, buffer by buffer in decoding order.
pub struct Inspector {
    codec: Codec,
    reader: Reader,
    hdr: Option<Extractor>,
    container: VideoColorimetry,
}

/// What one buffer holds.
pub struct Inspection {
    pub unit: Result<Unit, Malformed>,
    /// Its own metadata, or what it inherits.
    pub hdr: Option<HdrMeta>,
    pub hdr_damage: Option<Damage>,
}

impl Inspector {
    /// An inspector for a stream with these caps, if its codec is one of ours. It takes over what
    /// the `previous` one knew, as new caps seldom mean a new stream.
    pub fn new(caps: &gst::CapsRef, previous: Option<Self>) -> Option<Self> {
        let fields = caps.structure(0)?;
        let codec = Codec::from_caps(fields)?;
        let (mut reader, hdr) = match previous.filter(|previous| previous.codec == codec) {
            Some(previous) => (previous.reader, previous.hdr),
            None => (Reader::new(codec), None),
        };
        reader.set_caps(fields);
        Some(Self {
            codec,
            reader,
            hdr: Extractor::for_caps(caps).map(|new| new.continuing(hdr)),
            container: with_codec_default(codec, color::colorimetry_in(fields)),
        })
    }

    /// Reads the next buffer, which holds whole pictures.
    pub fn inspect(&mut self, buffer: &gst::BufferRef) -> Inspection {
        let data = buffer.map_readable();
        let data = data.as_deref().unwrap_or_default();
        let unit = self.reader.read(data);
        if unit.as_ref().is_ok_and(|unit| unit.follows_jump(buffer)) {
            self.flush();
        }
        let hdr = self.hdr.as_mut().map(|hdr| hdr.extract(data, buffer.pts()));
        let hdr = hdr.unwrap_or_default();
        Inspection {
            unit,
            hdr: hdr.meta,
            hdr_damage: hdr.damage,
        }
    }

    /// The colour of the latest picture, or before the first, what the caps tell of it.
    pub fn color(&self) -> Color {
        self.reader.color().over(self.container)
    }

    /// Forgets the scene, after a seek.
    pub fn flush(&mut self) {
        self.hdr.iter_mut().for_each(Extractor::flush);
    }

    /// Forgets what the pictures said, for a new stream. That may have the same caps and headers.
    pub fn restart(&mut self) {
        self.hdr.iter_mut().for_each(Extractor::restart);
        self.reader.restart();
    }
}

/// VP8 and JPEG cannot state their colours. Their standards give them, but a container knows better.
fn with_codec_default(codec: Codec, container: VideoColorimetry) -> VideoColorimetry {
    let range = match codec {
        Codec::Vp8 => VideoColorRange::Range16_235,
        Codec::Jpeg => VideoColorRange::Range0_255,
        _ => return container,
    };
    let (transfer, primaries) = (container.transfer(), container.primaries());
    let standard = VideoColorimetry::new(range, VideoColorMatrix::Bt601, transfer, primaries);
    color::fill_in(container, standard)
}
