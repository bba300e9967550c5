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
        on_device(&child(branch, "tonemap")).unwrap_or("none".into()),
    )
}

fn decoding(decoder: &gst::Element) -> Option<String> {
    let in_software = || Some(format!("in software, by {}", decoder.factory()?.name()));
    on_device(decoder).or_else(in_software)
}

/// Where one of our elements reports that it works.
fn on_device(element: &gst::Element) -> Option<String> {
    let has_stats = element.has_property_with_type("stats", gst::Structure::static_type());
    let stats: gst::Structure = has_stats.then(|| element.property("stats"))?;
    let field = |name| stats.get::<&str>(name).ok();
    Some(format!(
        "on the {}, by {} on {} ({})",
        field("device-type")?.to_uppercase(),
        element.factory()?.name(),
        field("device")?,
        field("device-name")?,
    ))
}
