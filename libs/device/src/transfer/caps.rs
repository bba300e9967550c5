//! Kinds of memory in caps. Elements reason about plain `video/x-raw`, and this adds the rest.

use gst_hw_meta::MAX_DIMENSION;
use gst_video::{VideoFormat, VideoInfo};

use crate::device::Api;
use crate::error::{Error, Result};
use crate::memory::{self, Layout};

/// The caps feature of buffers that hold one field each.
pub const SINGLE_FIELDS: &str = "format:Interlaced";

/// The DRM names of linear layouts. A tiled one has a modifier after its name, so it never matches.
const DRM_FORMATS: [(&str, &str); 18] = [
    ("NV12", "NV12"),
    ("NV21", "NV21"),
    ("NV16", "NV16"),
    ("NV24", "NV24"),
    ("YU12", "I420"),
    ("YV12", "YV12"),
    ("YU16", "Y42B"),
    ("YU24", "Y444"),
    ("P010", "P010_10LE"),
    ("P016", "P016_LE"),
    ("XR24", "BGRx"),
    ("AR24", "BGRA"),
    ("XB24", "RGBx"),
    ("AB24", "RGBA"),
    ("BX24", "xRGB"),
    ("BA24", "ARGB"),
    ("RG24", "BGR"),
    ("BG24", "RGB"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemoryKind {
    System,
    Device(Api),
    /// The memory of upstream's `nvcodec` plugin.
    UpstreamCuda,
    DmaBuf,
}

impl MemoryKind {
    /// What our sink pads take.
    pub const INPUTS: [Self; 5] = [
        Self::System,
        Self::Device(Api::OpenCl),
        Self::Device(Api::Cuda),
        Self::UpstreamCuda,
        Self::DmaBuf,
    ];

    /// The kinds that any element can give, with no device.
    pub const OF_HOST: [Self; 2] = [Self::System, Self::DmaBuf];

    /// The kinds that live on devices of these APIs, in the same order.
    pub fn on(apis: &[Api]) -> Vec<Self> {
        let ours = apis.iter().copied().map(Self::Device);
        ours.chain(apis.contains(&Api::Cuda).then_some(Self::UpstreamCuda))
            .collect()
    }

    pub fn feature(self) -> &'static str {
        match self {
            Self::System => "memory:SystemMemory",
            Self::Device(api) => api.caps_feature(),
            Self::UpstreamCuda => "memory:CUDAMemory",
            Self::DmaBuf => "memory:DMABuf",
        }
    }

    /// The kind that `features` name. `None` for ANY, and for kinds that we do not know.
    pub fn of(features: &gst::CapsFeaturesRef) -> Option<Self> {
        if features.is_any() {
            return None;
        }
        match features.iter().find(|name| name.starts_with("memory:")) {
            Some(name) => Self::INPUTS.into_iter().find(|kind| kind.feature() == name),
            None => Some(Self::System),
        }
    }

    /// The kind of negotiated caps.
    pub fn of_caps(caps: &gst::CapsRef) -> Self {
        caps.features(0).and_then(Self::of).unwrap_or(Self::System)
    }

    /// Picks among `offered`, which is best first. Frames stay on a device only for a downstream
    /// that names its memory: one that takes anything, such as `filesink`, gets system memory.
    /// DMA-BUFs need to be named before system memory.
    pub fn choose(offered: &[Self], downstream: &gst::CapsRef) -> Option<Self> {
        let named = Vec::from_iter(named_kinds(downstream));
        offered.iter().copied().min_by_key(|kind| match kind {
            Self::System => 1,
            Self::DmaBuf if !prefers_dma_bufs(downstream) => 2,
            kind if named.contains(kind) => 0,
            _ => 2,
        })
    }
}

/// Plain caps for these formats, at every size that we take.
pub fn raw(formats: impl IntoIterator<Item = VideoFormat>) -> gst::Caps {
    gst_video::VideoCapsBuilder::new()
        .format_list(formats)
        .width_range(1..=MAX_DIMENSION as i32)
        .height_range(1..=MAX_DIMENSION as i32)
        .build()
}

/// Plain caps for all that the engine can move.
pub fn any_raw() -> gst::Caps {
    raw(memory::formats())
}

/// `features`, but for the kind of memory.
fn in_memory(features: &gst::CapsFeaturesRef, kind: MemoryKind) -> gst::CapsFeatures {
    let others = features.iter().filter(|name| !name.starts_with("memory:"));
    // Decoders do not name system memory beside this feature, and caps match only name for name.
    let is_implied = kind == MemoryKind::System && features.contains(SINGLE_FIELDS);
    let mut changed = gst::CapsFeatures::new((!is_implied).then(|| kind.feature()));
    others.for_each(|name| changed.add(name));
    changed
}

/// `plain` in each of `kinds`, in their order.
pub fn with_memory(plain: &gst::CapsRef, kinds: &[MemoryKind]) -> gst::Caps {
    let mut caps = gst::Caps::new_empty();
    for &kind in kinds {
        for (structure, features) in plain.iter_with_features() {
            let drm = (kind == MemoryKind::DmaBuf)
                .then(|| to_drm(structure))
                .flatten();
            for structure in drm.into_iter().chain([structure.to_owned()]) {
                caps.merge_structure_full(structure, Some(in_memory(features, kind)));
            }
        }
    }
    caps
}

/// Fixed `plain` caps in memory of `kind`, stated in a way that `allowed` has. DMA-BUFs have two:
/// with a `drm-format` since GStreamer 1.24, and with an ordinary format before.
pub fn fixed_in(plain: &gst::CapsRef, kind: MemoryKind, allowed: &gst::CapsRef) -> gst::Caps {
    let mut ways = split(&with_memory(plain, &[kind]));
    if gst::version() < (1, 24, 0, 0) {
        ways.reverse();
    }
    let is_allowed = |way: &&gst::Caps| {
        let alike = |other: &gst::Caps| names_modifier(other) == names_modifier(way);
        (split(allowed).iter()).any(|other| alike(other) && other.can_intersect(way))
    };
    let way = ways.iter().find(is_allowed).or(ways.first());
    way.cloned().unwrap_or_else(gst::Caps::new_empty)
}

/// Orders the answer to a caps query. Linear DMA-BUFs come first if whoever asks prefers them.
/// Those whose layout is not stated come last, as VA-API's are mostly tiled.
pub fn rank_dma_bufs(query: &mut gst::QueryRef) {
    let gst::QueryViewMut::Caps(query) = query.view_mut() else {
        return;
    };
    let Some(caps) = query.result().filter(|caps| !caps.is_any()) else {
        return;
    };
    let are_preferred = query.filter().is_some_and(prefers_dma_bufs);
    let mut parts = split(caps);
    parts.sort_by_key(|part| match MemoryKind::of_caps(part) {
        MemoryKind::DmaBuf if !names_modifier(part) => 2,
        MemoryKind::DmaBuf if are_preferred => 0,
        _ => 1,
    });
    query.set_result(&gst::Caps::from_iter(parts));
}

/// Whether `caps` name DMA-BUFs before system memory.
fn prefers_dma_bufs(caps: &gst::CapsRef) -> bool {
    named_kinds(caps).find(|kind| MemoryKind::OF_HOST.contains(kind)) == Some(MemoryKind::DmaBuf)
}

fn named_kinds(caps: &gst::CapsRef) -> impl Iterator<Item = MemoryKind> {
    (caps.iter_with_features()).filter_map(|(_, features)| MemoryKind::of(features))
}

/// Caps for each structure.
fn split(caps: &gst::CapsRef) -> Vec<gst::Caps> {
    let alone = |(structure, features): (&gst::StructureRef, &gst::CapsFeaturesRef)| {
        gst::Caps::from((structure.to_owned(), features.to_owned()))
    };
    caps.iter_with_features().map(alone).collect()
}

fn names_modifier(caps: &gst::CapsRef) -> bool {
    caps.iter().any(is_drm)
}

fn is_drm(structure: &gst::StructureRef) -> bool {
    structure.has_field("drm-format") || structure.get::<&str>("format") == Ok("DMA_DRM")
}

/// The part of `caps` that is in one of `kinds`, as plain caps: those of system memory.
pub fn without_memory(caps: &gst::CapsRef, kinds: &[MemoryKind]) -> gst::Caps {
    if caps.is_any() {
        return any_raw();
    }
    let mut plain = gst::Caps::new_empty();
    for (structure, features) in caps.iter_with_features() {
        if !features.is_any() && !MemoryKind::of(features).is_some_and(|k| kinds.contains(&k)) {
            continue;
        }
        let structure = match is_drm(structure) {
            true => from_drm(structure),
            false => Some(structure.to_owned()),
        };
        if let Some(structure) = structure {
            plain.merge_structure_full(structure, Some(in_memory(features, MemoryKind::System)));
        }
    }
    plain
}

/// Plain caps with this one `feature`, or with none.
pub fn with_feature(mut plain: gst::Caps, feature: Option<&str>) -> gst::Caps {
    let names = [MemoryKind::System.feature()].into_iter().chain(feature);
    plain
        .make_mut()
        .set_features_simple(Some(gst::CapsFeatures::new(names)));
    plain
}

/// `plain` with one field in each buffer.
pub fn as_single_fields(mut plain: gst::Caps) -> gst::Caps {
    plain.make_mut().set("interlace-mode", "alternate");
    with_feature(plain, Some(SINGLE_FIELDS))
}

pub fn has_feature(caps: &gst::CapsRef, feature: &str) -> bool {
    caps.iter_with_features()
        .any(|(_, features)| !features.is_any() && features.contains(feature))
}

/// Reads negotiated caps of any kind, and refuses what the engine cannot move.
pub fn video_info(caps: &gst::CapsRef) -> Result<VideoInfo> {
    let plain = without_memory(caps, &MemoryKind::INPUTS);
    let info = plain
        .is_fixed()
        .then(|| VideoInfo::from_caps(&plain).ok())
        .flatten();
    let info =
        info.ok_or_else(|| Error::BadFrame(format!("not raw video in a linear layout: {caps}")))?;
    Layout::of(&info)?;
    Ok(info)
}

fn to_drm(structure: &gst::StructureRef) -> Option<gst::Structure> {
    let names = translate(
        structure,
        "format",
        DRM_FORMATS.map(|(drm, gst)| (gst, drm)),
    )?;
    let mut drm = structure.to_owned();
    drm.set("format", "DMA_DRM");
    drm.set_value("drm-format", names);
    Some(drm)
}

fn from_drm(structure: &gst::StructureRef) -> Option<gst::Structure> {
    let names = translate(structure, "drm-format", DRM_FORMATS)?;
    let mut plain = structure.to_owned();
    plain.remove_field("drm-format");
    plain.set_value("format", names);
    Some(plain)
}

/// The counterparts of the names that `field` allows, if there are any.
fn translate<const N: usize>(
    structure: &gst::StructureRef,
    field: &str,
    pairs: [(&str, &str); N],
) -> Option<glib::SendValue> {
    use gst::prelude::*;
    let allowed = structure.value(field).ok();
    let is_allowed =
        |name: &str| allowed.is_none_or(|allowed| allowed.intersect(&name.to_value()).is_some());
    let names: Vec<_> = pairs
        .iter()
        .filter(|(from, _)| is_allowed(from))
        .map(|(_, to)| *to)
        .collect();
    match names.as_slice() {
        [] => None,
        [name] => Some(name.to_send_value()),
        _ => Some(gst::List::new(names).to_send_value()),
    }
}
