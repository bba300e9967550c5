//! Whether a GPU decodes a kind of stream, and into what.

use gst_video::VideoFormat;
use parking_lot::Mutex;

use super::format::{Support, chroma_id, codec_id, surface_format};
use super::library::{cuvid, sys};
use crate::requirements::{Chroma, Requirements};
use gst_hw_bitstream::units::Codec;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::{Adapter, cuda};

/// What the driver has said of one GPU, which its decoders share.
///
/// Each question takes the driver about 15 ms, during which it answers no other. Asking at the
/// start of every piece would hold a stream to 65 pieces a second, however many engines it has.
#[derive(Default)]
pub struct Abilities(Mutex<Vec<(Kind, sys::CUVIDDECODECAPS)>>);

/// A codec, a sampling and a depth.
type Kind = (Codec, Chroma, u32);

impl Abilities {
    /// Fails, with the reason, if `gpu` cannot decode such a stream.
    pub fn support(
        &self,
        context: &cuda::Context,
        gpu: &Adapter,
        requirements: &Requirements,
    ) -> Result<Support> {
        let refuse = |detail: String| {
            Error::BadFrame(format!(
                "{gpu} cannot decode {requirements}{detail}; use a software decoder, as decodebin would"
            ))
        };
        let pixels = requirements.pixels().ok_or_else(|| refuse(String::new()))?;
        let caps = self.caps(
            context,
            (requirements.codec, requirements.chroma, requirements.depth),
        )?;

        let gives =
            |pixels: &VideoFormat| caps.nOutputFormatMask >> surface_format(*pixels) & 1 == 1;
        // The JPEG decoder subsamples what it has no surface for.
        let subsampled = (requirements.codec == Codec::Jpeg).then_some(VideoFormat::Nv12);
        let pixels = Some(pixels).filter(gives).or(subsampled);
        let pixels = pixels.filter(|_| caps.bIsSupported != 0);
        let pixels = pixels.ok_or_else(|| refuse(String::new()))?;

        let support = Support {
            pixels,
            engines: usize::from(caps.nNumNVDECs).max(1),
            max_macroblocks: caps.nMaxMBCount,
        };
        let (min_width, min_height) = (caps.nMinWidth.into(), caps.nMinHeight.into());
        let (max_width, max_height) = (caps.nMaxWidth, caps.nMaxHeight);
        let fits = |(width, height): (u32, u32)| {
            (min_width..=max_width).contains(&width)
                && (min_height..=max_height).contains(&height)
                && support.has_room_for((width, height))
        };
        if !requirements.size.is_none_or(fits) {
            return Err(refuse(format!(
                " (its sizes go from {min_width}x{min_height} to {max_width}x{max_height})"
            )));
        }
        Ok(support)
    }

    fn caps(&self, context: &cuda::Context, kind: Kind) -> Result<sys::CUVIDDECODECAPS> {
        let mut answers = self.0.lock();
        if let Some((_, caps)) = answers.iter().find(|(asked, _)| *asked == kind) {
            return Ok(*caps);
        }
        let (codec, chroma, depth) = kind;
        let mut caps = sys::CUVIDDECODECAPS {
            eCodecType: codec_id(codec),
            eChromaFormat: chroma_id(chroma),
            nBitDepthMinus8: depth - 8,
            ..Default::default()
        };
        let _entered = context.enter()?;
        // SAFETY: the context is current, and `caps` is writable.
        unsafe { cuvid!(cuvidGetDecoderCaps(&mut caps))? };
        answers.push((kind, caps));
        Ok(caps)
    }
}
