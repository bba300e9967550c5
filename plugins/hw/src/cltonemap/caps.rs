//! Which output goes with which input.

use gst_video::{
    VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry, VideoFormat,
    VideoFormatInfo, VideoTransferFunction,
};

use super::picture::{self, Picture};
use super::planes;
use gst_hw_device::memory;
use gst_hw_device::transfer::caps::raw;

/// What the kernel writes, in the order of how widely it plays.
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
    planes::is_readable(input.format) && OUTPUTS.contains(&output.format)
}

/// What the other pad can have: the same, if that is ordinary SDR, and else any conversion.
pub fn convert(direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
    let inputs = raw(memory::formats().filter(|&format| planes::is_readable(format)));
    let (this_side, other_side) = match direction {
        gst::PadDirection::Sink => (inputs, raw(OUTPUTS)),
        _ => (raw(OUTPUTS), inputs),
    };
    let mut result = gst::Caps::new_empty();
    for structure in caps.iter() {
        if picture::stated_colorimetry(structure).is_none_or(picture::is_ordinary) {
            result.merge_structure(structure.to_owned());
        }
    }
    for structure in caps
        .intersect_with_mode(&this_side, gst::CapsIntersectMode::First)
        .iter()
    {
        let mut kept = structure.to_owned();
        kept.remove_fields(CONVERTED);
        kept.set(
            "pixel-aspect-ratio",
            gst::FractionRange::new((1, i32::MAX), (i32::MAX, 1)),
        );
        result.merge(gst::Caps::from(kept).intersect(&other_side));
    }
    result
}

/// The best of `candidates` for `input`, if any is SDR.
pub fn fixate(input: &gst::StructureRef, candidates: &gst::Caps) -> Option<gst::Structure> {
    let source = Picture::new(input)?;
    let is_ordinary = picture::is_ordinary(source.colorimetry);
    let untouched = candidates
        .iter()
        .filter(|_| is_ordinary)
        .find_map(|candidate| {
            let mut output = input.intersect(candidate)?;
            output.fixate();
            source.is_same_as(&Picture::new(&output)?).then_some(())?;
            Some(if input.is_subset(candidate) {
                input.to_owned()
            } else {
                output
            })
        });
    if untouched.is_some() {
        return untouched;
    }

    let mut formats = OUTPUTS;
    if is_ordinary {
        let is_rgb = |format| VideoFormatInfo::from_format(format).is_rgb();
        formats.sort_by_key(|&format| {
            (
                format != source.format,
                is_rgb(format) != is_rgb(source.format),
            )
        });
    }
    let mut output = formats.into_iter().find_map(|format| {
        candidates.iter().find_map(|candidate| {
            let output = with(candidate, "format", format.to_str())?;
            with_colorimetry(&output, preferred_colorimetry(&source, format))
        })
    })?;
    let site = input.get("chroma-site").ok().filter(|_| is_ordinary);
    let is_subsampled = Picture::new(&fixed(&output))?.info().w_sub()[1] > 0;
    if is_subsampled {
        output = with(&output, "chroma-site", site.unwrap_or("mpeg2")).unwrap_or(output);
    }
    fixate_size(&mut output, input, &source, is_subsampled);
    if !is_ordinary {
        output.remove_fields(["mastering-display-info", "content-light-level"]);
    }
    Some(fixed(&output))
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

/// Ordinary SDR keeps its light, so that converting it is a change of matrix at most.
fn preferred_colorimetry(source: &Picture, format: VideoFormat) -> VideoColorimetry {
    let kept = Some(source.colorimetry).filter(|&kept| picture::is_ordinary(kept));
    let (range, matrix) = match kept {
        _ if VideoFormatInfo::from_format(format).is_rgb() => {
            (VideoColorRange::Range0_255, VideoColorMatrix::Rgb)
        }
        Some(kept) if source.info().is_yuv() => (kept.range(), kept.matrix()),
        _ => (VideoColorRange::Range16_235, VideoColorMatrix::Bt709),
    };
    VideoColorimetry::new(
        range,
        matrix,
        kept.map_or(VideoTransferFunction::Bt709, |kept| kept.transfer()),
        kept.map_or(VideoColorPrimaries::Bt709, |kept| kept.primaries()),
    )
}

/// `candidate` with the `preferred` colorimetry, or else with the first SDR one that it names.
fn with_colorimetry(
    candidate: &gst::StructureRef,
    preferred: VideoColorimetry,
) -> Option<gst::Structure> {
    let listed = candidate
        .get::<gst::List>("colorimetry")
        .map(|list| list.to_vec());
    let named = listed.unwrap_or_else(|_| {
        candidate
            .value("colorimetry")
            .into_iter()
            .cloned()
            .collect()
    });
    let named = named.iter().filter_map(|name| name.get::<String>().ok());
    [preferred.to_string()]
        .into_iter()
        .chain(named)
        .filter(|name| {
            picture::colorimetry_named(name)
                .is_some_and(|colorimetry| !picture::is_hdr(colorimetry))
        })
        .find_map(|name| with(candidate, "colorimetry", &name))
}

/// Keeps the size if it may, and the picture's shape in any case: by the side that is free, or
/// else by the pixels' shape.
fn fixate_size(
    output: &mut gst::Structure,
    input: &gst::StructureRef,
    source: &Picture,
    even: bool,
) {
    const PAR: &str = "pixel-aspect-ratio";
    let square = gst::Fraction::new(1, 1);
    let ratio = |f: gst::Fraction| f64::from(f.numer()) / f64::from(f.denom());
    let input_par = input
        .get(PAR)
        .ok()
        .filter(|&par| ratio(par) > 0.0)
        .unwrap_or(square);
    let nearest = |field: &str, wanted: f64, own: u32| {
        // Encoders refuse odd sizes of subsampled video, so make none that was not there.
        let step = if even && wanted.round() != f64::from(own) {
            2.0
        } else {
            1.0
        };
        let mut trial = output.clone();
        trial.fixate_field_nearest_int(field, ((wanted / step).round().max(1.0) * step) as i32);
        f64::from(trial.get::<i32>(field).unwrap_or(1))
    };
    let mut trial = output.clone();
    trial.fixate_field_nearest_fraction(PAR, input_par);
    let mut par = trial.get(PAR).unwrap_or(input_par);

    let shape = f64::from(source.width) / f64::from(source.height) * ratio(input_par);
    let columns_a_row = shape / ratio(par);
    let mut width = nearest(
        "width",
        f64::from(source.height) * columns_a_row,
        source.width,
    );
    let height = nearest("height", width / columns_a_row, source.height);
    let is_distorted =
        |width: f64| (width - height * columns_a_row).abs() > columns_a_row.max(1.0) + 0.01;
    if is_distorted(width) {
        width = nearest("width", height * columns_a_row, source.width);
    }
    if is_distorted(width) {
        par = gst::Fraction::approximate_f64(shape * height / width).unwrap_or(par);
    }
    output.set("width", width as i32);
    output.set("height", height as i32);
    output.fixate_field_nearest_fraction(PAR, par);
}
