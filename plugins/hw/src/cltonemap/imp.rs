use std::sync::LazyLock;

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::BaseTransformMode;
use gst_base::subclass::prelude::*;
use gst_hw_meta::hdr::{self, HdrMeta, Levels};
use gst_video::VideoInfo;
use parking_lot::Mutex;

use super::caps;
use super::mapper::{Mapper, Request};
use super::picture::{self, Picture};
use super::settings::Settings;
use crate::filter::{self, Filter, FilterImpl, Stage};
use gst_hw_device::Api;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::transfer::{self, Engine, Frame, MemoryKind};

static CAT: LazyLock<gst::DebugCategory> = LazyLock::new(|| {
    gst::DebugCategory::new(
        "cltonemap",
        gst::DebugColorFlags::empty(),
        Some("OpenCL tone mapping"),
    )
});

const INPUT_COLORIMETRY: &str = "input-colorimetry";

/// What is known of the input's colorimetry besides its caps.
#[derive(Default)]
struct Overrides {
    stated: Option<String>,
    /// Dolby Vision's profile 5 shows only in the frames' meta.
    reshaped: bool,
}

struct Negotiated {
    input_caps: gst::Caps,
    input: Picture,
    output: Picture,
    levels: Levels,
    /// The input's and the output's, if their sizes differ.
    scaling: Option<(VideoInfo, VideoInfo)>,
}

#[derive(Default)]
pub struct ClToneMap {
    settings: Mutex<Settings>,
    overrides: Mutex<Overrides>,
    negotiated: Mutex<Option<Negotiated>>,
    mapper: Mutex<Option<Mapper>>,
}

impl ClToneMap {
    /// The input's caps, with the colorimetry that its frames really have.
    fn corrected(&self, mut caps: gst::Caps) -> gst::Caps {
        let overrides = self.overrides.lock();
        let reshaped = overrides.reshaped.then_some("bt2100-pq");
        if let Some(colorimetry) = reshaped.or(overrides.stated.as_deref()) {
            caps.make_mut().set("colorimetry", colorimetry);
        }
        caps
    }

    /// Stops or starts passing frames through when Dolby Vision's reshaping starts or stops.
    fn follow_reshaping(&self, buffer: &gst::BufferRef) {
        let reshaped = HdrMeta::from_buffer(buffer).is_some_and(|meta| meta.reshaping.is_some());
        if std::mem::replace(&mut self.overrides.lock().reshaped, reshaped) == reshaped {
            return;
        }
        gst::info!(CAT, imp = self, "Dolby Vision reshaping: {reshaped}");
        // If negotiation ends in the same caps, the base class does not call `configure`.
        if let Some(negotiated) = self.negotiated.lock().as_mut()
            && let Ok(input) = read(&self.corrected(negotiated.input_caps.clone()))
        {
            negotiated.input = input;
        }
        self.obj().set_passthrough(false);
        self.obj().reconfigure_src();
    }

    fn forget_scene(&self) {
        self.mapper.lock().iter_mut().for_each(Mapper::forget_scene);
    }
}

fn read(caps: &gst::Caps) -> Result<Picture> {
    let picture = caps.structure(0).and_then(Picture::new);
    picture.ok_or_else(|| Error::BadFrame(format!("not the caps of one picture: {caps}")))
}

impl Stage for ClToneMap {
    fn category(&self) -> gst::DebugCategory {
        *CAT
    }

    fn computes_in(&self) -> Option<Api> {
        Some(Api::OpenCl)
    }

    fn outputs(&self, apis: &[Api]) -> Vec<MemoryKind> {
        // The frames are made in OpenCL.
        let mut apis = apis.to_vec();
        apis.sort_by_key(|&api| api != Api::OpenCl);
        [MemoryKind::on(&apis), vec![MemoryKind::System]].concat()
    }

    fn convert_caps(&self, direction: gst::PadDirection, caps: gst::Caps) -> gst::Caps {
        match direction {
            gst::PadDirection::Sink => caps::convert(direction, &self.corrected(caps)),
            _ => caps::convert(direction, &caps),
        }
    }

    fn fixate(&self, input: &gst::Caps, mut candidates: gst::Caps) -> gst::Caps {
        let input = self.corrected(input.clone());
        let best = input
            .structure(0)
            .and_then(|input| caps::fixate(input, &candidates));
        // `configure` says what is wrong with any other.
        best.map(Into::into).unwrap_or_else(|| {
            candidates.fixate();
            candidates
        })
    }

    fn configure(&self, input_caps: &gst::Caps, output_caps: &gst::Caps) -> Result<bool> {
        let stated = self.overrides.lock().stated.clone();
        if let Some(name) = stated.filter(|name| picture::colorimetry_named(name).is_none()) {
            return Err(Error::Settings(format!(
                "{INPUT_COLORIMETRY}={name} is unknown; use bt2100-pq, bt2100-hlg, bt2020, bt709, \
                 bt601 or range:matrix:transfer:primaries"
            )));
        }
        let (input, output) = (
            read(&self.corrected(input_caps.clone()))?,
            read(output_caps)?,
        );
        gst::info!(CAT, imp = self, "from {input:?} to {output:?}");
        let keeps_pixels = input.is_same_as(&output);
        if picture::is_hdr(output.colorimetry)
            || !(keeps_pixels || caps::can_convert(&input, &output))
        {
            return Err(Error::Settings(format!(
                "cannot make {} {} of {} {}: ask for SDR, such as NV12 with colorimetry=bt709",
                output.colorimetry, output.format, input.colorimetry, input.format
            )));
        }
        let infos = (
            transfer::caps::video_info(input_caps)?,
            transfer::caps::video_info(output_caps)?,
        );
        *self.negotiated.lock() = Some(Negotiated {
            input_caps: input_caps.clone(),
            input,
            output,
            levels: picture::levels(input_caps),
            scaling: Some(infos)
                .filter(|_| (input.width, input.height) != (output.width, output.height)),
        });
        Ok(keeps_pixels)
    }

    fn process(&self, engine: &mut Engine, frame: Frame, buffer: &gst::BufferRef) -> Result<Frame> {
        let request = self.negotiated.lock().as_ref().map(|negotiated| Request {
            input: negotiated.input,
            output: negotiated.output,
            settings: *self.settings.lock(),
            meta: HdrMeta::from_buffer(buffer).unwrap_or_default(),
            caps_levels: negotiated.levels,
        });
        let Some(request) = request.filter(|request| !request.input.is_same_as(&request.output))
        else {
            return Ok(frame);
        };
        let device = engine.binding().device(Api::OpenCl, frame.holder())?;
        let mut slot = self.mapper.lock();
        let mapper = match slot
            .take()
            .filter(|mapper| mapper.device.serial() == device.serial())
        {
            Some(mapper) => mapper,
            None => Mapper::new(device)?,
        };
        slot.insert(mapper).map(engine, frame, &request)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for ClToneMap {
    const NAME: &'static str = "GstClToneMap";
    type Type = super::ClToneMap;
    type ParentType = Filter;
}

impl ObjectImpl for ClToneMap {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(|| {
            let colorimetry = glib::ParamSpecString::builder(INPUT_COLORIMETRY)
                .nick("Input colorimetry")
                .blurb("Replaces the colorimetry of an untagged or mislabelled stream: bt2100-pq, bt2100-hlg, or any that caps can name")
                .mutable_ready();
            [Settings::properties(), vec![colorimetry.build()]].concat()
        });
        &PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        if pspec.name() == INPUT_COLORIMETRY {
            let stated: Option<String> = value.get().expect("GObject checks the type");
            self.overrides.lock().stated = stated.filter(|name| !name.is_empty());
        } else {
            self.settings.lock().set(pspec.name(), value);
        }
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        match pspec.name() {
            INPUT_COLORIMETRY => self.overrides.lock().stated.to_value(),
            name => self.settings.lock().get(name),
        }
    }
}

impl GstObjectImpl for ClToneMap {}

impl ElementImpl for ClToneMap {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "OpenCL tone mapper",
                "Filter/Converter/Video/Scaler/Hardware",
                "Turns PQ, HLG and Dolby Vision into SDR, in the format, colorimetry and size that \
                 the output caps ask for. SDR that needs no change passes through",
                crate::AUTHORS,
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> =
            LazyLock::new(filter::pad_templates::<ClToneMap>);
        &TEMPLATES
    }
}

impl BaseTransformImpl for ClToneMap {
    const MODE: BaseTransformMode = BaseTransformMode::NeverInPlace;
    const PASSTHROUGH_ON_SAME_CAPS: bool = false;
    const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        let stopped = self.parent_stop();
        *self.mapper.lock() = None;
        *self.negotiated.lock() = None;
        self.overrides.lock().reshaped = false;
        stopped
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        if matches!(
            event.type_(),
            gst::EventType::FlushStop | gst::EventType::Segment | gst::EventType::StreamStart
        ) {
            self.forget_scene();
        }
        self.parent_sink_event(event)
    }

    fn submit_input_buffer(
        &self,
        is_discont: bool,
        buffer: gst::Buffer,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        self.follow_reshaping(&buffer);
        self.parent_submit_input_buffer(is_discont, buffer)
    }

    /// Leaves out the metas that describe the input's colours, and scales those that have a size.
    fn transform_meta<'a>(
        &self,
        output: &mut gst::BufferRef,
        meta: gst::MetaRef<'a, gst::Meta>,
        input: &'a gst::BufferRef,
    ) -> bool {
        let is_ours = meta
            .try_as_custom_meta()
            .is_some_and(|meta| meta.has_name(hdr::NAME));
        let has_tag = |tag: &str| meta.has_tag_by_quark(glib::Quark::from_str(tag));
        if is_ours || !self.parent_transform_meta(output, meta.clone(), input) {
            return false;
        }
        let negotiated = self.negotiated.lock();
        let Some(negotiated) = negotiated.as_ref() else {
            return true;
        };
        if has_tag("colorspace") && !negotiated.input.is_same_as(&negotiated.output) {
            return false;
        }
        match &negotiated.scaling {
            Some((from, to)) if has_tag("size") => {
                let _ = meta.transform(
                    output,
                    &gst_video::video_meta::VideoMetaTransformScale::new(from, to),
                );
                false
            }
            _ => true,
        }
    }
}

impl FilterImpl for ClToneMap {}
