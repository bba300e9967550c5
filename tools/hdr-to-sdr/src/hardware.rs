//! Chooses the processors that do the work, and tells the user.

use anyhow::{Context, Result};
use gst::prelude::*;
use gst_hw_meta::context::DEVICE_CONTEXT;

use crate::elements::{self, child};

/// Leaves `hwnvdec` as the only hardware decoder. It declines what it cannot decode, so that
/// software takes over; others may be chosen and then fail.
pub fn distrust_other_decoders() {
    // It mixes up the speakers of 6.1 and 7.1, and `avdec_flac` takes its place.
    if let Some(flacdec) = gst::ElementFactory::find("flacdec") {
        flacdec.set_rank(gst::Rank::NONE);
    }
    let kind = gst::ElementFactoryType::DECODER;
    for factory in gst::ElementFactory::factories_with_type(kind, gst::Rank::MARGINAL) {
        if factory.name() != "hwnvdec" && factory.klass().contains("Hardware") {
            factory.set_rank(gst::Rank::NONE);
        }
    }
}

/// Keeps the devices open from one file to the next. They close with their last user.
pub struct Devices {
    users: Vec<gst::Pipeline>,
    pub context: gst::Context,
}

impl Devices {
    pub fn open() -> Result<Self> {
        let (mut users, mut context) = (Vec::new(), None);
        for api in ["opencl", "cuda"] {
            let user = elements::pipeline(&format!(
                "videotestsrc ! video/x-raw, format=NV12, width=16, height=16 \
                 ! hwupload derive-device={api} ! fakesink"
            ))?;
            context.iter().for_each(|shared| user.set_context(shared));
            // A machine may lack either, and a conversion that needs it says so.
            let _ = user.set_state(gst::State::Paused);
            context = user.context(DEVICE_CONTEXT);
            users.push(user);
        }
        let context = context.context("the plugin shares no devices")?;
        Ok(Self { users, context })
    }
}

impl Drop for Devices {
    fn drop(&mut self) {
        for user in &self.users {
            let _ = user.set_state(gst::State::Null);
        }
    }
}

/// For a video branch that has given its first frame.
pub fn describe(branch: &gst::Bin) -> String {
    let decoder = elements::video_decoder(branch);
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
