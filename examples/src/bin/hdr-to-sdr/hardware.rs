//! Chooses the processors that do the work, and tells the user.

use gst::prelude::*;

use crate::elements::child;

/// Leaves `hwnvdec` as the only hardware decoder. It declines what it cannot decode, so that
/// software takes over; others may be chosen and then fail.
pub fn distrust_other_decoders() {
    let kind = gst::ElementFactoryType::DECODER;
    for factory in gst::ElementFactory::factories_with_type(kind, gst::Rank::MARGINAL) {
        if factory.name() != "hwnvdec" && factory.klass().contains("Hardware") {
            factory.set_rank(gst::Rank::NONE);
        }
    }
}

/// For a video branch that has given its first frame.
pub fn describe(branch: &gst::Bin) -> String {
    let mut elements = branch.iterate_recurse().into_iter().flatten();
    let decoder = elements.find(|element| element.is::<gst_video::VideoDecoder>());
    format!(
        "Decoding: {}\nTone mapping: {}",
        decoder.as_ref().and_then(decoding).unwrap_or("none".into()),
        tone_mapping(&child(branch, "tonemap")).unwrap_or("none".into()),
    )
}

fn decoding(decoder: &gst::Element) -> Option<String> {
    let factory = decoder.factory()?;
    let name = factory.name();
    Some(match device(decoder) {
        Some((selector, model)) => format!("on the GPU, by {name} on {selector} ({model})"),
        None => format!("in software, by {name}"),
    })
}

fn tone_mapping(tonemap: &gst::Element) -> Option<String> {
    let (selector, model) = device(tonemap)?;
    let adapters = gsthw::device::opencl::adapters().unwrap_or_default();
    let is_cpu = adapters
        .iter()
        .any(|adapter| adapter.is_cpu && adapter.selector() == selector);
    let processor = if is_cpu { "CPU" } else { "GPU" };
    Some(format!(
        "on the {processor}, by cltonemap on {selector} ({model})"
    ))
}

/// The `device` value and the model that one of our elements reports.
fn device(element: &gst::Element) -> Option<(String, String)> {
    let has_stats = element.has_property_with_type("stats", gst::Structure::static_type());
    let stats: gst::Structure = has_stats.then(|| element.property("stats"))?;
    stats.get("device").ok().zip(stats.get("device-name").ok())
}
