//! Times the tone mapper on 4K frames that stay on the device, with no peak detection.

use std::time::Instant;

use anyhow::{Result, ensure};
use gst_app::{AppSrc, AppSrcCallbacks};

use crate::pipeline::{Bench, ON_DEVICE, Pipeline, hdr_source};

/// More than any cache holds.
const FRAMES: u32 = 8;
const WINDOW: gst::ClockTime = gst::ClockTime::SECOND;

/// The frames a second in three windows, slowest first.
pub fn measure(bench: &Bench) -> Result<[f64; 3]> {
    let source = hdr_source(FRAMES, [3840, 2160]);
    let upload = bench.pipeline(&format!(
        "{source} ! hwupload ! {ON_DEVICE} ! appsink name=out"
    ))?;
    let mut frames = upload.samples()?.into_iter().cycle();
    let pipeline = bench.pipeline(&format!(
        "appsrc name=in format=time ! cltonemap name=it peak-detect=false ! \
         {ON_DEVICE},format=NV12 ! fakesink sync=false"
    ))?;
    let feed = AppSrcCallbacks::builder().need_data(move |source, _| {
        for frame in frames.by_ref().take(FRAMES as usize) {
            let _ = source.push_sample(&frame);
        }
    });
    pipeline.get::<AppSrc>("in").set_callbacks(feed.build());

    // The element keeps a few frames unfinished. From then on, one leaves as one is finished.
    play_frames(&pipeline, 2 * FRAMES, WINDOW / 10)?;
    let mut rates = [0.0; 3];
    for rate in &mut rates {
        let (start, before) = (Instant::now(), pipeline.stat("frames"));
        play_frames(&pipeline, FRAMES, WINDOW)?;
        *rate = (pipeline.stat("frames") - before) as f64 / start.elapsed().as_secs_f64();
    }
    rates.sort_by(f64::total_cmp);
    Ok(rates)
}

/// Plays, a `step` at a time, until at least `count` more frames have left.
fn play_frames(pipeline: &Pipeline, count: u32, step: gst::ClockTime) -> Result<()> {
    let enough = pipeline.stat("frames") + u64::from(count);
    while pipeline.stat("frames") < enough {
        ensure!(!pipeline.play(step)?, "the stream ended");
    }
    Ok(())
}
