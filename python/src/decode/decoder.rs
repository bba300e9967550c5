//! The elements between the packets and a batcher. They serve one request.

use std::sync::LazyLock;

use gst::prelude::*;
use gst_hw_container::Picture;
use gst_video::VideoCropMeta;

use crate::batcher::Batcher;
use crate::demuxer::media_type;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::index::Index;
use crate::pipeline::{self, element, pad};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It starts with this many engines, and takes more when its consumer waits.
    Hardware { engines: u32 },
    /// With this many threads, or for zero as many as it likes.
    Software { threads: i32 },
}

pub struct Decoder<'a> {
    /// Takes the packets.
    pub feed: gst::Pad,
    elements: Vec<gst::Element>,
    batcher: &'a Batcher,
    input: &'a gst::Pad,
}

impl<'a> Decoder<'a> {
    /// Links them to the batcher's `input`.
    pub fn new(
        kind: Kind,
        index: &Index,
        device: &Device,
        (batcher, input): (&'a Batcher, &'a gst::Pad),
    ) -> Result<Self> {
        let caps = &index.setup_at(0).caps;
        let elements = match kind {
            Kind::Hardware { engines } => {
                let decoder = device.hardware_decoder()?;
                decoder.set_property("min-engines", engines);
                vec![decoder]
            }
            Kind::Software { .. } if media_type(caps) == "video/x-raw" => {
                vec![element("dropunwanted")?, element("videoconvert")?]
            }
            Kind::Software { threads } => {
                let decoder = software_decoder(caps, threads)?;
                let (before, after) = (element("dropunwanted")?, element("dropunwanted")?);
                match index.codec() {
                    Some(_) => vec![element("hdrparse")?, before, decoder, after],
                    // Old and professional codecs may give palettes, or other formats that only this reads.
                    None => vec![before, decoder, after, element("videoconvert")?],
                }
            }
        };
        let this = Self {
            feed: gst::Pad::builder(gst::PadDirection::Src).build(),
            elements,
            batcher,
            input,
        };
        batcher.pipeline.bin.add_many(&this.elements)?;
        let mut last = this.feed.clone();
        for element in &this.elements {
            last.link_full(&pad(element, "sink"), gst::PadLinkCheck::empty())?;
            last = pad(element, "src");
        }
        last.link_full(input, gst::PadLinkCheck::empty())?;
        crop(&last, index.picture(), index.size_without_margin());
        for element in this.elements.iter().rev() {
            batcher
                .pipeline
                .started(element.sync_state_with_parent().is_ok())?;
        }
        this.feed.set_active(true)?;
        Ok(this)
    }
}

impl Drop for Decoder<'_> {
    /// Leaves the batcher ready for another request.
    fn drop(&mut self) {
        self.input.send_event(gst::event::FlushStart::new());
        for element in &self.elements {
            let _ = element.set_state(gst::State::Null);
            let _ = self.batcher.pipeline.bin.remove(element);
        }
        self.input.send_event(gst::event::FlushStop::new(true));
        self.batcher.reset();
    }
}

fn software_decoder(caps: &gst::Caps, threads: i32) -> Result<gst::Element> {
    static DECODERS: LazyLock<Vec<gst::ElementFactory>> = LazyLock::new(|| {
        let mut decoders = pipeline::factories(gst::ElementFactoryType::DECODER);
        decoders.retain(|decoder| !decoder.has_type(gst::ElementFactoryType::HARDWARE));
        // Some stand ahead of the real decoders, to unpack transparency or subtitles.
        decoders.retain(|decoder| !decoder.name().contains("alpha"));
        decoders
    });
    let Some(factory) = DECODERS
        .iter()
        .find(|decoder| decoder.can_sink_all_caps(caps))
    else {
        return Err(Error::video(format_args!(
            "no decoder takes its {}; install gstreamer1.0-libav, gstreamer1.0-plugins-good and \
             gstreamer1.0-plugins-bad",
            media_type(caps)
        )));
    };
    let is_libav = factory.name().starts_with("avdec_");
    let decoder = factory.create().build()?;
    if is_libav && decoder.has_property("max-threads") {
        decoder.set_property("max-threads", threads);
    }
    Ok(decoder)
}

/// Marks the part that is shown on each frame that leaves `pad`.
fn crop(pad: &gst::Pad, picture: Picture, coded_size: Option<(u32, u32)>) {
    if picture.crop.is_none() && coded_size.is_none() {
        return;
    }
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, probed| {
        let info = pad
            .current_caps()
            .map(|caps| gst_video::VideoInfo::from_caps(&caps));
        if let (Some(Ok(info)), Some(frame)) = (info, probed.buffer_mut()) {
            let (frame, mut corner) = (frame.make_mut(), (0, 0));
            if let Some(earlier) = frame.meta_mut::<VideoCropMeta>() {
                corner = (earlier.rect().0, earlier.rect().1);
                let _ = earlier.remove();
            }
            let shown = picture.shown_part((info.width(), info.height()), coded_size);
            VideoCropMeta::add(
                frame,
                (
                    corner.0 + shown.x,
                    corner.1 + shown.y,
                    shown.width,
                    shown.height,
                ),
            );
        }
        gst::PadProbeReturn::Ok
    });
}
