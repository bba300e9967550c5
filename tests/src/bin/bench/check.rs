//! Checks that what was timed is the right picture.

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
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
/// which the tests hold to the f64 reference. A later frame has adapted to those before it.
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
    let expected = Picture::read(&output, &caps);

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
