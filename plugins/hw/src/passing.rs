//! The pads of an element that passes buffers on in the format in which they come.

use gst::prelude::*;
use gst::subclass::prelude::*;

use crate::outlet::Flow;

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
