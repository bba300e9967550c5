//! The pads of an element that passes buffers on in the format in which they come.

use gst::prelude::*;
use gst::subclass::prelude::*;

use crate::outlet::Flow;

/// The pads name video rather than anything, so that `parsebin ! hdrparse` never picks the audio.
pub const VIDEO_CAPS: &str = "video/x-h265, alignment=au; video/x-av1; video/x-raw(ANY); video/x-h264; \
    video/x-h266; video/x-h263; video/x-h261; video/x-vp9; video/x-vp8; video/x-vp6; \
    video/x-vp6-flash; video/x-vp6-alpha; video/x-flash-video; video/mpeg; video/x-divx; \
    video/x-xvid; video/x-msmpeg; video/x-wmv; video/x-theora; video/x-prores; video/x-dnxhd; \
    video/x-cineform; video/x-dv; video/x-ffv; video/x-huffyuv; video/x-dirac; video/x-svq; \
    video/x-cinepak; video/x-indeo; video/x-pn-realvideo; video/x-rle; video/x-bayer; \
    image/jpeg; image/png; image/gif; image/webp; image/x-jpc; image/x-j2c; image/jp2";

pub trait Passing: ElementImpl {
    fn chain(&self, buffer: gst::Buffer) -> Flow;

    fn sink_event(&self, event: gst::Event) -> bool;
}

pub struct Pads {
    pub sink: gst::Pad,
    pub src: gst::Pad,
}

impl Pads {
    pub fn new<T: Passing>(class: &glib::Class<gst::Element>) -> Self {
        let pad = |name| {
            let template = class.pad_template(name).expect("the class has both pads");
            gst::Pad::builder_from_template(&template)
                .flags(gst::PadFlags::PROXY_CAPS | gst::PadFlags::PROXY_ALLOCATION)
        };
        let sink = pad("sink")
            .chain_function(|_, parent, buffer| {
                let failed = || Err(gst::FlowError::Error);
                T::catch_panic_pad_function(parent, failed, |imp| imp.chain(buffer))
            })
            .event_function(|_, parent, event| {
                T::catch_panic_pad_function(parent, || false, |imp| imp.sink_event(event))
            });
        Self {
            sink: sink.build(),
            src: pad("src").build(),
        }
    }

    pub fn add_to(&self, element: &impl IsA<gst::Element>) {
        for pad in [&self.sink, &self.src] {
            element.add_pad(pad).expect("the pads' names differ");
        }
    }
}

pub fn pad_templates(caps: &str) -> [gst::PadTemplate; 2] {
    let caps = caps.trim().parse().expect("the caps are well formed");
    [
        ("sink", gst::PadDirection::Sink),
        ("src", gst::PadDirection::Src),
    ]
    .map(|(name, direction)| {
        gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps)
            .expect("the template is well formed")
    })
}
