//! The user's choice of video encoder, set to a constant quality.

use anyhow::{Context, Result, ensure};
use gst::prelude::*;

use crate::elements::{self, child, media_type, sink_pad};
use crate::mux::Container;

/// The start of an encoder's name, its default quality, its worst, and the properties that set
/// it to quality `Q`. Most encoders otherwise default to about 2 Mbit/s at any size.
#[rustfmt::skip]
const QUALITIES: [(&str, u8, u8, &str); 11] = [
    // Without `vbv-buf-capacity=0`, the default bitrate caps the quality.
    ("x264", 19, 50, "pass=qual quantizer=Q vbv-buf-capacity=0 speed-preset=veryfast"),
    ("x265enc", 21, 51, "option-string=crf=Q speed-preset=veryfast tune=0 log-level=error"),
    ("openh264enc", 21, 51, "qp-min=Q qp-max=Q bitrate=200000000"),
    ("svtav1enc", 28, 63, "crf=Q"),
    ("av1enc", 28, 63, "end-usage=q min-quantizer=Q max-quantizer=Q cpu-used=5"),
    ("vp9enc", 28, 63, "end-usage=cq cq-level=Q target-bitrate=200000000 cpu-used=4"),
    ("vp8enc", 10, 63, "end-usage=cq cq-level=Q target-bitrate=200000000 cpu-used=4"),
    ("nvh26", 21, 51, "rc-mode=constqp qp-const=Q"),
    ("nvcudah26", 21, 51, "rate-control=cqp qp-i=Q qp-p=Q qp-b=Q"),
    ("vah26", 21, 51, "rate-control=cqp qpi=Q qpp=Q qpb=Q"),
    ("qsvh26", 21, 51, "rate-control=cqp qp-i=Q qp-p=Q qp-b=Q"),
];
/// A parser gives the stream the form that a container needs.
const PARSERS: [(&str, &str); 4] = [
    ("video/x-h264", "h264parse"),
    ("video/x-h265", "h265parse"),
    ("video/x-av1", "av1parse"),
    ("video/x-vp9", "vp9parse"),
];
/// In whichever memory the encoder prefers, so frames stay on a device that it reads.
const FRAMES: &str = "video/x-raw(ANY), format={NV12, I420}, colorimetry=bt709, chroma-site=mpeg2";
/// JPEG has no way to name other colours than full-range BT.601.
const JPEG_FRAMES: &str = "video/x-raw, format=I420, colorimetry=1:4:5:1, chroma-site=jpeg";

#[derive(Debug, Clone)]
pub struct Encoder {
    name: String,
    properties: Vec<(&'static str, String)>,
}

impl Encoder {
    /// Refuses what cannot work, before any file is read.
    pub fn new(name: &str, quality: Option<u8>, container: Container) -> Result<Self> {
        let mut encoder = Self {
            name: name.into(),
            properties: Vec::new(),
        };
        let factory = encoder.factory()?;
        let klass = factory.klass();
        ensure!(
            klass.contains("Encoder") && (klass.contains("Video") || klass.contains("Image")),
            "--encoder {name} is not a video encoder; name one such as x264enc or x265enc"
        );
        ensure!(
            factory.can_src_any_caps(&elements::codec(&container.video_caps()?)),
            "a .{} file cannot hold what --encoder {name} makes; choose another of either",
            container.extension()
        );

        if let Some(&(_, usual, worst, properties)) =
            QUALITIES.iter().find(|row| name.starts_with(row.0))
        {
            let quality = quality.unwrap_or(usual);
            ensure!(
                quality <= worst,
                "--crf {quality} is out of range for {name}; give 0 to {worst}"
            );
            let pairs = properties
                .split(' ')
                .filter_map(|pair| pair.split_once('='));
            let fill = |(name, value): (_, &str)| (name, value.replace('Q', &quality.to_string()));
            encoder.properties = pairs.map(fill).collect();
        } else if let Some(quality) = quality {
            anyhow::bail!("--crf {quality} cannot be set on --encoder {name}; leave it out");
        }
        encoder.element()?;
        Ok(encoder)
    }

    fn factory(&self) -> Result<gst::ElementFactory> {
        let name = &self.name;
        gst::ElementFactory::find(name).with_context(|| {
            format!("--encoder {name} is not installed; gst-inspect-1.0 lists those that are")
        })
    }

    fn element(&self) -> Result<gst::Element> {
        let factory = self.factory()?;
        let mut builder = factory.create().name("encoder");
        for (name, value) in &self.properties {
            builder = builder.property_from_str(name, value);
        }
        let failure = || format!("--encoder {} cannot be set to a quality", self.name);
        builder.build().with_context(failure)
    }

    pub fn is_hardware(&self) -> bool {
        self.factory()
            .is_ok_and(|made| made.klass().contains("Hardware"))
    }

    /// From the tone mapper's output to packets for `container`.
    pub fn bin(&self, container: Container, threads: Option<u32>) -> Result<gst::Bin> {
        let (factory, encoder) = (self.factory()?, self.element()?);
        if let Some(threads) = threads.filter(|_| self.name.starts_with("x264")) {
            encoder.set_property("threads", threads);
        }
        let coded = elements::src_pad(&encoder).pad_template_caps();
        let frames: gst::Caps = match media_type(&coded) {
            "image/jpeg" => JPEG_FRAMES,
            _ => FRAMES,
        }
        .parse()?;
        let converter = match factory.can_sink_any_caps(&frames) {
            true => "",
            false => "! videoconvert",
        };
        let parser = PARSERS.iter().find(|(kind, _)| *kind == media_type(&coded));
        let parser = parser.map_or("identity", |(_, parser)| parser);

        let head = elements::bin(&format!(
            "capsfilter name=frames ! queue max-size-buffers=3 max-size-bytes=0 max-size-time=0 {converter}"
        ))?;
        child(&head, "frames").set_property("caps", frames);
        let tail = elements::bin(&format!("{parser} ! capsfilter name=coded"))?;
        child(&tail, "coded").set_property("caps", container.video_caps()?);
        let chain = [head.upcast_ref(), &encoder, tail.upcast_ref()];
        let bin = gst::Bin::new();
        bin.add_many(chain)?;
        gst::Element::link_many(chain)
            .with_context(|| format!("--encoder {} takes no frames that can be made", self.name))?;
        bin.add_pad(&gst::GhostPad::with_target(&sink_pad(&head))?)?;
        bin.add_pad(&gst::GhostPad::with_target(&elements::src_pad(&tail))?)?;
        Ok(bin)
    }
}
