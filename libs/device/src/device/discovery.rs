//! How contexts, and with them the pipeline's set of devices, travel between elements.

use std::sync::{Arc, LazyLock};

use gst::prelude::*;
use gst_hw_meta::context::{DEVICE_CONTEXT, EXTERNAL_CONTEXT};
use parking_lot::Mutex;

use super::{CAT, DeviceSet};
use crate::error::{Error, Result};

const SET_FIELD: &str = "devices";

/// Answers a neighbour that asks for one of our contexts. Call it from both pads' query handlers.
pub fn answer_context_query(element: &impl IsA<gst::Element>, query: &mut gst::QueryRef) -> bool {
    let gst::QueryViewMut::Context(query) = query.view_mut() else {
        return false;
    };
    let ours = [DEVICE_CONTEXT, EXTERNAL_CONTEXT].contains(&query.context_type());
    let context = element.context(query.context_type()).filter(|_| ours);
    context.map(|context| query.set_context(&context)).is_some()
}

pub fn ask_neighbours(element: &gst::Element, name: &str) -> Option<gst::Context> {
    let pads = element.src_pads().into_iter().chain(element.sink_pads());
    pads.into_iter().find_map(|pad| {
        let mut query = gst::query::Context::new(name);
        pad.peer_query(&mut query).then(|| query.context_owned())?
    })
}

/// Looks where GStreamer says to: on the element, at its neighbours, then on the bus.
pub fn find_context(element: &gst::Element, name: &str) -> Option<gst::Context> {
    if element.context(name).is_none() {
        match ask_neighbours(element, name) {
            Some(context) => element.set_context(&context),
            None => {
                let message = gst::message::NeedContext::builder(name).src(element);
                // An element outside any bin has no bus, and nobody to ask.
                let _ = element.post_message(message.build());
            }
        }
    }
    element.context(name)
}

pub fn announce(element: &gst::Element, context: gst::Context) {
    element.set_context(&context);
    let message = gst::message::HaveContext::builder(context).src(element);
    // An element outside any bin has no bus, and nobody to tell.
    let _ = element.post_message(message.build());
}

pub fn pipeline_set(element: &gst::Element) -> Result<DeviceSet> {
    let context = find_context(element, DEVICE_CONTEXT).unwrap_or_else(|| create_set(element));
    set_in(&context)
}

pub fn set_in(context: &gst::Context) -> Result<DeviceSet> {
    context.structure().get(SET_FIELD).map_err(|_| {
        Error::Settings(format!(
            "the {DEVICE_CONTEXT} context did not come from an element; \
             to supply your own handles, use {EXTERNAL_CONTEXT}"
        ))
    })
}

/// A context for an application to set on its pipelines. It keeps their devices open while it lives.
pub fn lasting_context() -> gst::Context {
    context_of(DeviceSet::lasting())
}

fn context_of(set: DeviceSet) -> gst::Context {
    let mut context = gst::Context::new(DEVICE_CONTEXT, true);
    context.make_mut().structure_mut().set(SET_FIELD, set);
    context
}

/// Elements that start at the same moment all get here; the first one's set is everyone's.
fn create_set(element: &gst::Element) -> gst::Context {
    let parent = |e: &gst::Element| e.parent().and_downcast::<gst::Element>();
    let ancestors = std::iter::successors(parent(element), parent);
    let top = ancestors.last().unwrap_or_else(|| element.clone());

    let lock = creation_lock(&top);
    let guard = lock.lock();
    if let Some(context) = top.context(DEVICE_CONTEXT) {
        element.set_context(&context);
        return context;
    }
    let context = context_of(DeviceSet::default());
    top.set_context(&context);
    drop(guard);

    gst::debug!(CAT, obj = element, "made the device set of {}", top.name());
    announce(element, context.clone());
    context
}

/// A lock that belongs to the top-level bin. Its object lock cannot be held while setting a
/// context, and its state lock is held by whoever waits for our streaming thread to stop.
fn creation_lock(top: &gst::Element) -> Arc<Mutex<()>> {
    static KEY: LazyLock<glib::Quark> = LazyLock::new(|| glib::Quark::from_str("gst-hw-set-lock"));
    let _guard = top.object_lock();
    // SAFETY: only this function uses the key, always with this type and under the object lock.
    unsafe {
        if let Some(lock) = top.qdata::<Arc<Mutex<()>>>(*KEY) {
            return lock.as_ref().clone();
        }
        let lock = Arc::<Mutex<()>>::default();
        top.set_qdata(*KEY, lock.clone());
        lock
    }
}
