//! Which output goes with which input.

use gst_video::{
    VideoColorMatrix, VideoColorRange, VideoColorimetry, VideoFormat, VideoFormatInfo, VideoInfo,
};

use gst_hw_device::memory;
use gst_hw_device::transfer::caps::{raw, with_feature};
use gst_hw_render::{Orientation, is_readable};

use super::input::{Hints, Input, STATIC_METADATA};
use super::size;
use crate::filter::OVERLAYS;
use crate::picture::{self, Picture};

/// What the element writes, in the order of how widely it plays.
const OUTPUTS: [VideoFormat; 20] = {
    use VideoFormat::*;
    [
        Nv12, I420, Yv12, Nv21, P01010le, I42010le, Rgba, Bgra, Rgbx, Bgrx, Argb, Abgr, Xrgb, Xbgr,
        Rgb, Bgr, Rgbp, Bgrp, Gbr, Y444,
    ]
};

/// The fields that a conversion may change.
const CONVERTED: [&str; 8] = [
    "format",
    "width",
    "height",
    "pixel-aspect-ratio",
    "colorimetry",
    "chroma-site",
    "mastering-display-info",
    "content-light-level",
];

pub fn can_convert(input: &Picture, output: &Picture) -> bool {
    is_readable(input.format) && OUTPUTS.contains(&output.format)
}

fn inputs() -> gst::Caps {
    raw(memory::formats().filter(|&format| is_readable(format)))
}

/// Any video passes through, and what can be converted may come with overlays.
pub fn template(direction: gst::PadDirection) -> gst::Caps {
    let mut all = raw(memory::formats());
    if direction == gst::PadDirection::Sink {
        all.merge(with_feature(inputs(), Some(OVERLAYS)));
    }
    all
}

/// What the source pad can have when the sink pad has `caps`.
pub fn outputs_for(caps: gst::Caps, hints: &Hints) -> gst::Caps {
    let caps = hints.corrected(caps);
    let mut outputs = match hints.orientation == Orientation::default() {
        true => unchanged(&caps),
        false => gst::Caps::new_empty(),
    };
    let upright = hints.turned(with_feature(caps, None));
    outputs.merge(converted(&upright, &inputs(), &raw(OUTPUTS)));
    outputs
}

/// What the sink pad can have when the source pad has `caps`.
pub fn inputs_for(caps: gst::Caps, hints: &Hints) -> gst::Caps {
    let mut all = unchanged(&caps);
    let mut sources = converted(&caps, &raw(OUTPUTS), &inputs());
    if hints.orientation != Orientation::default() {
        for fields in sources.make_mut().iter_mut() {
            fields.remove_fields(["interlace-mode", "field-order"]);
        }
    }
    all.merge(sources.clone());
    all.merge(with_feature(sources, Some(OVERLAYS)));
    all
}

/// The part of `caps` that may pass through. SDR of a wide gamut is left out, as it is converted
/// unless downstream insists.
fn unchanged(caps: &gst::Caps) -> gst::Caps {
    let may_pass = |stated| picture::is_ordinary(stated) || picture::is_hdr(stated);
    let mut passing = gst::Caps::new_empty();
    for (fields, features) in caps.iter_with_features() {
        if picture::stated_colorimetry(fields).is_none_or(may_pass) && !features.contains(OVERLAYS)
        {
            passing.merge_structure(fields.to_owned());
        }
    }
    passing
}

/// All of `other_side` that a conversion leads to from the part of `caps` that is in `this_side`.
fn converted(caps: &gst::Caps, this_side: &gst::Caps, other_side: &gst::Caps) -> gst::Caps {
    let mut result = gst::Caps::new_empty();
    let convertible = caps.intersect_with_mode(this_side, gst::CapsIntersectMode::First);
    for fields in convertible.iter() {
        let mut kept = fields.to_owned();
        kept.remove_fields(CONVERTED);
        let any_shape = gst::FractionRange::new((1, i32::MAX), (i32::MAX, 1));
        kept.set("pixel-aspect-ratio", any_shape);
        result.merge(gst::Caps::from(kept).intersect(other_side));
    }
    result
}

/// The best of `candidates` for `input`: SDR before HDR, then the input's own size, then its own
/// pixels, and then the format that plays most widely.
pub fn fixate(input: &Input, candidates: &gst::Caps) -> Option<gst::Structure> {
    let pixel_shape = size::wanted_pixel_shape(&input.upright, candidates);
    let same_size = match pixel_shape == input.upright.pixel_shape {
        true => size::keeping(&input.upright, candidates),
        false => gst::Caps::new_empty(),
    };
    [false, true].into_iter().find_map(|is_hdr| {
        untouched(input, &same_size, is_hdr)
            .or_else(|| best_conversion(input, &same_size, pixel_shape, is_hdr))
            .or_else(|| best_conversion(input, candidates, pixel_shape, is_hdr))
    })
}

fn untouched(input: &Input, candidates: &gst::Caps, is_hdr: bool) -> Option<gst::Structure> {
    let (own, colorimetry) = (input.upright_caps.structure(0)?, input.upright.colorimetry);
    if !(picture::is_ordinary(colorimetry) || (is_hdr && picture::is_hdr(colorimetry))) {
        return None;
    }
    // GStreamer guesses by the height alone, so downstream must be told where we guess otherwise.
    let mut own = own.to_owned();
    let usual = VideoInfo::from_caps(&input.upright_caps).map(|info| info.colorimetry().matrix());
    if input.upright.info().is_yuv() && usual.is_ok_and(|usual| usual != colorimetry.matrix()) {
        own.set("colorimetry", colorimetry.to_string());
    }
    candidates.iter().find_map(|candidate| {
        let mut output = fixed(&own.intersect(candidate)?);
        if !own.has_field("pixel-aspect-ratio") {
            output.remove_field("pixel-aspect-ratio");
        }
        let caps = gst::Caps::from(output.clone());
        input
            .keeps_pixels(&Picture::new(&output)?, &caps)
            .then_some(output)
    })
}

fn best_conversion(
    input: &Input,
    candidates: &gst::Caps,
    pixel_shape: gst::Fraction,
    is_hdr: bool,
) -> Option<gst::Structure> {
    let (source, own) = (&input.upright, input.upright_caps.structure(0)?);
    let is_ordinary = picture::is_ordinary(source.colorimetry);
    let mut formats = OUTPUTS;
    formats.sort_by_key(|&format| {
        let info = VideoFormatInfo::from_format(format);
        match (is_hdr, is_ordinary) {
            (true, _) => (info.depth()[0] == 8, format != source.format),
            (_, true) => (
                format != source.format,
                info.is_rgb() != source.info().is_rgb(),
            ),
            _ => (false, false),
        }
    });
    let mut output = formats.into_iter().find_map(|format| {
        candidates.iter().find_map(|candidate| {
            let output = with(candidate, "format", format.to_str())?;
            with_colorimetry(&output, preferred_colorimetry(source, format, is_hdr))
        })
    })?;

    let is_subsampled = Picture::new(&fixed(&output))?.is_subsampled();
    if is_subsampled {
        let is_kept = (is_ordinary || is_hdr) && input.hints.orientation == Orientation::default();
        let site = own
            .get("chroma-site")
            .ok()
            .filter(|_| is_kept)
            .unwrap_or("mpeg2");
        output = with(&output, "chroma-site", site).unwrap_or(output);
    }
    size::fixate(&mut output, source, pixel_shape, is_subsampled);
    output.fixate();

    // What is left of the input's metadata goes, and what downstream named stays.
    for name in STATIC_METADATA {
        if output.get::<&str>(name).ok() == own.get(name).ok() {
            output.remove_field(name);
        }
    }
    let metadata = input.static_metadata(&Picture::new(&output)?, &gst::Caps::from(output.clone()));
    for (name, value) in metadata.structure(0)?.iter() {
        if !output.has_field(name) {
            output.set_value(name, value.clone());
        }
    }
    Some(output)
}

fn fixed(structure: &gst::Structure) -> gst::Structure {
    let mut structure = structure.clone();
    structure.fixate();
    structure
}

/// `structure` with `field` set to `value`, if it allows that.
fn with(structure: &gst::StructureRef, field: &str, value: &str) -> Option<gst::Structure> {
    structure.intersect(
        &gst::Structure::builder(structure.name())
            .field(field, value)
            .build(),
    )
}

/// Ordinary SDR keeps its light, so that converting it is a change of matrix at most. So does HDR,
/// where that is wanted.
fn preferred_colorimetry(source: &Picture, format: VideoFormat, is_hdr: bool) -> VideoColorimetry {
    let own = source.colorimetry;
    let (is_kept, usual) = match is_hdr {
        true => (picture::is_hdr(own), "bt2100-pq"),
        false => (picture::is_ordinary(own), "bt709"),
    };
    let usual = usual.parse().expect("GStreamer knows both");
    let light = if is_kept { own } else { usual };
    let coding = if source.info().is_yuv() { light } else { usual };
    let (range, matrix) = match VideoFormatInfo::from_format(format).is_rgb() {
        true => (VideoColorRange::Range0_255, VideoColorMatrix::Rgb),
        false => (coding.range(), coding.matrix()),
    };
    VideoColorimetry::new(range, matrix, light.transfer(), light.primaries())
}

/// `candidate` with the `preferred` colorimetry, or else with the first that it names of the same
/// kind, SDR or HDR.
fn with_colorimetry(
    candidate: &gst::StructureRef,
    preferred: VideoColorimetry,
) -> Option<gst::Structure> {
    let named = match candidate.get::<gst::List>("colorimetry") {
        Ok(list) => list.to_vec(),
        Err(_) => Vec::from_iter(candidate.value("colorimetry").cloned()),
    };
    let named = named.iter().filter_map(|name| name.get::<String>().ok());
    let is_alike = |name: &String| {
        picture::colorimetry_named(name).map(picture::is_hdr) == Some(picture::is_hdr(preferred))
    };
    let mut names = [preferred.to_string()]
        .into_iter()
        .chain(named.filter(is_alike));
    names.find_map(|name| with(candidate, "colorimetry", &name))
}
