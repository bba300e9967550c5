//! Checks that what was timed is the right picture.

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_hw_color::Scene;
use gst_hw_tests::codes::{Codes, grid};
use gst_hw_tests::reference::{HDR10, SDR10, USUAL_SCENE, conversion, with_depth};
use gst_hw_tests::{Picture, harness};

use crate::gstreamer::Kept;

/// Decoded frames must equal the software decoder's.
pub fn decoded(streams: &[Kept], expected: &Picture) -> Result<()> {
    for sample in streams.iter().flatten() {
        let picture = Picture::of(sample.as_ref().context("too few frames to check")?);
        ensure!(
            picture == *expected,
            "a frame differs from the software decoder's"
        );
    }
    Ok(())
}

/// Tone-mapped frames are compared with `element`'s result for `input` alone on the CPU device,
/// and that with the `f64` code. A later frame has adapted to those before it.
pub fn tone_mapped(streams: &[Kept], input: &gst::Sample, element: &str) -> Result<()> {
    let (buffer, caps) = input
        .buffer_owned()
        .zip(input.caps_owned())
        .context("an empty sample")?;
    let chain = format!("{element} device=opencl:cpu ! capsfilter caps=video/x-raw,format=NV12");
    let mut reference = harness(&chain, &caps);
    let output = reference
        .push_and_pull(buffer)
        .context("the check needs PoCL")?;
    let caps = reference
        .sinkpad()
        .and_then(|pad| pad.current_caps())
        .context("no caps")?;
    let expected = Codes(Picture::read(&output, &caps));
    let is_measured = !element.contains("peak-detect=false");
    let worst = distance_from_f64(&Codes(Picture::of(input)), &expected, is_measured);
    ensure!(
        worst <= 2.0,
        "the CPU device is {worst:.1} codes from the f64 code"
    );
    let Codes(expected) = expected;

    let differences = |sample: &Option<gst::Sample>| -> Result<Vec<u8>> {
        let picture = Picture::of(sample.as_ref().context("too few frames to check")?);
        let rows = picture
            .planes
            .iter()
            .flatten()
            .zip(expected.planes.iter().flatten());
        Ok(rows
            .flat_map(|(a, b)| a.iter().zip(b).map(|(a, b)| a.abs_diff(*b)))
            .collect())
    };
    for [first, later] in streams {
        let worst = differences(first)?.into_iter().max().unwrap_or(u8::MAX);
        ensure!(
            worst <= 1,
            "the first frame is {worst} codes from the reference"
        );
        let later = differences(later)?;
        let mean = later.iter().map(|&code| f64::from(code)).sum::<f64>() / later.len() as f64;
        ensure!(
            mean <= 2.0,
            "a later frame is {mean:.1} codes from the reference on average"
        );
    }
    Ok(())
}

/// The largest error in the luma of a sample of pixels, dither and the table of curves included.
fn distance_from_f64(input: &Codes, output: &Codes, is_measured: bool) -> f64 {
    const STEP: u32 = 6;
    let reference = conversion(HDR10, with_depth(SDR10, 8));
    let pixels =
        || grid(input.0.width / STEP, input.0.height / STEP).map(|(x, y)| (STEP * x, STEP * y));
    // An even pixel lies a quarter of the way from its own row of chroma to the one above.
    let codes = |(x, y): (u32, u32)| {
        let (own, above) = (input.pixel(x, y), input.pixel(x, y.saturating_sub(1)));
        [
            own[0],
            0.75 * own[1] + 0.25 * above[1],
            0.75 * own[2] + 0.25 * above[2],
        ]
    };
    let level = |pixel| {
        let weighted = reference
            .light(codes(pixel))
            .into_iter()
            .zip(reference.level_weights().to_array());
        weighted
            .map(|(light, weight)| light * weight)
            .sum::<f64>()
            .max(0.0)
    };
    let scene = if is_measured {
        Scene {
            peak: pixels().map(level).fold(0.0, f64::max),
            average: (pixels().map(|pixel| level(pixel).powf(0.125)).sum::<f64>()
                / pixels().count() as f64)
                .powi(8),
        }
    } else {
        USUAL_SCENE
    };
    let error = |(x, y)| (reference.apply(codes((x, y)), scene)[0] - output.luma(x, y)).abs();
    pixels().map(error).fold(0.0, f64::max)
}
