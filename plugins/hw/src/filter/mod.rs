//! The base class of the elements that take and give raw frames in any kind of memory.
//!
//! It owns `device` and `stats`, the contexts, the memory features in caps, allocation, crop and
//! pacing. A subclass implements [`Stage`], and sees only plain caps: those of system memory.

mod imp;
mod negotiation;
mod running;
mod state;

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::subclass::prelude::*;

use gst_hw_device::Api;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::transfer::{Engine, Frame, MemoryKind, Output, Policy, caps};

glib::wrapper! {
    pub struct Filter(ObjectSubclass<imp::Filter>) @extends gst_base::BaseTransform, gst::Element, gst::Object;
}

impl Filter {
    /// Pushes the frames that the stage has held back. Only the streaming thread may call it.
    pub fn drain(&self) {
        self.imp().drain();
    }

    /// Ends the stream with `error`, after the frames that are under way.
    pub fn fail(&self, error: Error) -> gst::FlowError {
        (self.imp().running()).map_or(gst::FlowError::Flushing, |running| running.fail(error))
    }
}

/// The caps feature of frames whose overlays have not been blended yet.
pub const OVERLAYS: &str = "meta:GstVideoOverlayComposition";

/// A frame, with all that its buffer says about it.
pub struct Stamped {
    pub frame: Frame,
    /// A buffer with the frame's times, flags and metas, and no memory.
    pub header: gst::Buffer,
}

/// What one element does to frames. The defaults leave the pixels as they are.
pub trait Stage: Send + Sync + 'static {
    /// The element's debug category.
    fn category(&self) -> gst::DebugCategory;

    /// The API in which [`Stage::process`] computes, if it does.
    fn computes_in(&self) -> Option<Api> {
        None
    }

    /// The API without which the element cannot start.
    fn requires(&self) -> Option<Api> {
        self.computes_in()
    }

    /// The kinds of memory to offer downstream, best first, when `apis` are usable.
    fn outputs(&self, apis: &[Api]) -> Vec<MemoryKind>;

    /// All that the pad of `direction` can have.
    fn template(&self, _direction: gst::PadDirection) -> gst::Caps {
        let mut all = caps::any_raw();
        all.merge(caps::with_feature(caps::any_raw(), Some(OVERLAYS)));
        all
    }

    /// What the other pad can have when the pad of `direction` has `caps`.
    fn convert_caps(&self, _direction: gst::PadDirection, caps: gst::Caps) -> gst::Caps {
        caps
    }

    /// Picks the output caps for fixed `input` caps.
    fn fixate(&self, input: &gst::Caps, candidates: gst::Caps) -> gst::Caps {
        let mut output = candidates.clone();
        output.fixate();
        // Untagged video must not take on the colours that downstream merely prefers.
        for name in ["colorimetry", "chroma-site"] {
            let is_open = |caps: &gst::Caps| caps.iter().any(|fields| !fields.has_field(name));
            if is_open(input) && is_open(&candidates) {
                output
                    .make_mut()
                    .iter_mut()
                    .for_each(|fields| fields.remove_field(name));
            }
        }
        output
    }

    /// Takes the negotiated caps, and says whether they leave the pixels as they are. If so, and
    /// no transfer is needed either, buffers pass through untouched.
    fn configure(&self, _input: &gst::Caps, _output: &gst::Caps) -> Result<bool> {
        Ok(true)
    }

    /// Enqueues the work on `input`, which came in `buffer`, without waiting for it. Gives the
    /// frames that are to go to `output` now.
    fn process(
        &self,
        _engine: &mut Engine,
        input: Stamped,
        _buffer: &gst::BufferRef,
        _output: &Output,
    ) -> Result<Vec<Stamped>> {
        Ok(vec![input])
    }

    /// Gives the frames that [`Stage::process`] has held back.
    fn drain(&self, _engine: &mut Engine) -> Result<Vec<Stamped>> {
        Ok(Vec::new())
    }

    fn policy(&self) -> Policy {
        Policy::default()
    }
}

pub trait FilterImpl: Stage + BaseTransformImpl + ObjectSubclass<Type: IsA<Filter>> {}

// SAFETY: `Class` starts with its parent's class, and `stage` is only called on a `T`.
unsafe impl<T: FilterImpl> IsSubclassable<T> for Filter {
    fn class_init(class: &mut glib::Class<Self>) {
        Self::parent_class_init::<T>(class);
        class.as_mut().stage = Some(|filter| {
            // SAFETY: this class is that of `T::Type`.
            T::from_obj(unsafe { filter.unsafe_cast_ref::<T::Type>() })
        });
    }
}

/// [`Stage::outputs`] for frames that are made in OpenCL.
pub fn outputs_of_kernels(apis: &[Api]) -> Vec<MemoryKind> {
    let mut apis = apis.to_vec();
    apis.sort_by_key(|&api| api != Api::OpenCl);
    [MemoryKind::on(&apis), MemoryKind::OF_HOST.into()].concat()
}

/// The pad templates of an element that takes any memory, and gives its stage's.
pub fn pad_templates<S: Stage + Default>() -> Vec<gst::PadTemplate> {
    let template = |name, direction, kinds: &[MemoryKind]| {
        let caps = caps::with_memory(&S::default().template(direction), kinds);
        gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps)
            .expect("the arguments are valid")
    };
    vec![
        template("sink", gst::PadDirection::Sink, &MemoryKind::INPUTS),
        template(
            "src",
            gst::PadDirection::Src,
            &S::default().outputs(&Api::ALL),
        ),
    ]
}

/// The `derive-device` property.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwDeriveDevice")]
pub enum DeriveDevice {
    #[default]
    #[enum_value(name = "Whatever downstream asks for", nick = "auto")]
    Auto,
    #[enum_value(name = "The device's CUDA view", nick = "cuda")]
    Cuda,
    #[enum_value(name = "The device's OpenCL view", nick = "opencl")]
    OpenCl,
}

impl DeriveDevice {
    pub fn property() -> glib::ParamSpec {
        glib::ParamSpecEnum::builder::<Self>("derive-device")
            .nick("Derive device")
            .blurb("The API through which downstream sees the frames")
            .mutable_ready()
            .build()
    }

    pub fn api(self) -> Option<Api> {
        match self {
            Self::Auto => None,
            Self::Cuda => Some(Api::Cuda),
            Self::OpenCl => Some(Api::OpenCl),
        }
    }
}
