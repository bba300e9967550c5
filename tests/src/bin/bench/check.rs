//! Checks that what was timed is the right picture.

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_hw_color::Scene;
use gst_hw_tests::codes::{Codes, grid};
use gst_hw_tests::reference::{HDR10, SDR10, USUAL_SCENE, conversion, with_depth};
use gst_hw_tests::{Picture, Pipeline, harness, stat};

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
    streams
        .iter()
        .try_for_each(|kept| compare(kept, [&expected.0; 2]))
}

/// Frames must be those that the same chain gave on the CPU device.
pub fn alike(kept: &Kept, reference: &Kept) -> Result<()> {
    let [first, later] = pictures(reference)?;
    compare(kept, [&first, &later])
}

fn pictures([first, later]: &Kept) -> Result<[Picture; 2]> {
    let both = first.as_ref().zip(later.as_ref());
    let (first, later) = both.context("too few frames to check")?;
    Ok([first, later].map(Picture::of))
}

fn compare(kept: &Kept, expected: [&Picture; 2]) -> Result<()> {
    let differences = |picture: &Picture, expected: &Picture| -> Vec<u8> {
        let [own, other] = [picture, expected].map(|each| each.planes.iter().flatten().flatten());
        own.zip(other).map(|(a, b)| a.abs_diff(*b)).collect()
    };
    let [first, later] = pictures(kept)?;
    let worst = differences(&first, expected[0])
        .into_iter()
        .max()
        .unwrap_or(u8::MAX);
    ensure!(
        worst <= 1,
        "the first frame is {worst} codes from the reference"
    );
    let later = differences(&later, expected[1]);
    let mean = later.iter().map(|&code| f64::from(code)).sum::<f64>() / later.len() as f64;
    ensure!(
        mean <= 2.0,
        "a later frame is {mean:.1} codes from the reference on average"
    );
    Ok(())
}

/// No pixel of a frame may have been on the host, but for those that the last element downloads.
pub fn stayed_on_the_gpu(pipeline: &gst::Pipeline) -> Result<()> {
    /// More than the subtitles, which are uploaded once, and less than a frame.
    const UPLOADS: u64 = 2_000_000;
    let from_the_sink = pipeline.iterate_sorted().into_iter().flatten();
    for (place, element) in from_the_sink
        .filter(|element| element.has_property("device"))
        .enumerate()
    {
        let [up, down, on_host] = ["bytes-uploaded", "bytes-downloaded", "bytes-copied-on-host"]
            .map(|field| stat(&element, field));
        ensure!(
            up < UPLOADS && on_host == 0 && (down == 0 || place == 0),
            "{} moved pixels through the host: {}",
            element.name(),
            element.property::<gst::Structure>("stats")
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

/// The folder has so many MP4 files, each with so many frames.
pub fn converted(folder: &std::path::Path, files: usize, frames: u64) -> Result<()> {
    let mut found = 0;
    for file in std::fs::read_dir(folder)? {
        let demuxer =
            Pipeline::new("filesrc name=in ! qtdemux ! video/x-h264 ! appsink name=out sync=false");
        demuxer.element("in").set_property("location", file?.path());
        demuxer.play();
        let count = std::iter::from_fn(|| demuxer.pull("out")).count() as u64;
        ensure!(count == frames, "an output has {count} of {frames} frames");
        found += 1;
    }
    ensure!(found == files, "{found} of {files} files were written");
    Ok(())
}
