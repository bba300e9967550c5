//! What parallel decoding gains and costs, and what live streams cost.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gst::prelude::*;
use gst_hw_tests::Usage;

use crate::clips::{H264_1080P, HEVC_4K, HEVC_4K_LONG_GOP};
use crate::gstreamer::{Run, Source};
use crate::jobs::TO_SYSTEM;
use crate::{Bench, check};

pub fn parallel(bench: &Bench) -> Result<()> {
    ensure!(bench.has_gpu, "needs an NVIDIA GPU");
    println!("\nOne 4K file decoded on the GPU. The last bound is an 8 GiB card's default");
    for clip in [HEVC_4K, HEVC_4K_LONG_GOP] {
        let (source, still) = (
            Source::file(&bench.clips, &clip)?,
            bench.clips.still(&clip)?,
        );
        for bound in ["", "max-engines=1", "max-memory=2000000000"] {
            let chain = format!("parsebin ! hwnvdec name=dec {bound} ! video/x-raw(memory:HwCuda)");
            let (idle, start) = (Usage::now().gpu_mib, Instant::now());
            let run = Run::start(&source, &chain, 1, false)?;
            run.pipeline.state(gst::ClockTime::from_seconds(40)).0?;
            let first_frame = start.elapsed().as_millis();
            let fps = run.measure(bench.window)?.fps;
            println!(
                "  groups of {:<4}{bound:<22}{fps:>6.0} fps  {:>2} sessions {:>6} MiB  first frame in {first_frame} ms",
                clip.gop,
                run.pipeline.stat("dec", "sessions"),
                Usage::now().gpu_mib - idle,
            );
            check::decoded(&run.finish(), &still)?;
        }
    }
    Ok(())
}

/// `clocksync` makes a file live. Our primary context is there beforehand, and is not counted.
pub fn live(bench: &Bench) -> Result<()> {
    ensure!(bench.has_gpu, "needs an NVIDIA GPU");
    println!("\n32 live 1080p streams decoded to system memory");
    let source = Source::file(&bench.clips, &H264_1080P)?;
    let has_peer = !bench.peers.is_empty() && gst::ElementFactory::find("nvh264dec").is_some();
    for decoder in ["hwnvdec"]
        .into_iter()
        .chain(has_peer.then_some("nvh264dec"))
    {
        let idle = Usage::now().gpu_mib;
        let chain = format!("qtdemux ! h264parse ! clocksync ! {decoder} ! {TO_SYSTEM}");
        let run = Run::start(&source, &chain, 32, false)?;
        // The streams start one by one, and then catch up with the clock.
        run.measure(Duration::from_millis(400))?;
        let rate = run.measure(bench.window)?;
        let used = Usage::now().gpu_mib - idle;
        println!(
            "  {decoder:<12}{:>6.0} fps  {:.1} cores {used:>6} MiB more",
            rate.fps, rate.cores
        );
        check::decoded(&run.finish(), &bench.clips.still(&H264_1080P)?)?;
    }
    Ok(())
}
