//! How soon frames come, and what waiting for them costs.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_hw_tests::{Pipeline, Spread};

use crate::clips::{HEVC_4K, LIVE_1080P};
use crate::gstreamer::{Run, Source};
use crate::jobs::{TO_SYSTEM, ffmpeg_jobs};
use crate::{Bench, ffmpeg, meter};

pub fn run(bench: &Bench) -> Result<()> {
    ensure!(bench.has_gpu, "needs an NVIDIA GPU");
    println!("\nResponse");
    first_frame(bench)?;
    live_latency(bench)?;
    waiting(bench)
}

/// Whole processes that tone-map one 4K frame, so each loads its drivers and its cached kernels.
fn first_frame(bench: &Bench) -> Result<()> {
    let time = |label: String, command: &mut Command| -> Result<()> {
        let milliseconds = Spread::of_three(|| {
            let start = Instant::now();
            ensure!(command.status()?.success(), "{label} failed");
            Ok(start.elapsed().as_secs_f64() * 1e3)
        })?;
        println!("  one frame, start to exit, {label:<44}{milliseconds:>7.0} ms");
        Ok(())
    };
    let clip = bench.clips.long(&HEVC_4K)?;
    let description = format!(
        "-q filesrc location={} ! parsebin ! hwnvdec ! cltonemap ! fakesink num-buffers=1",
        HEVC_4K.name
    );
    let mut ours = Command::new("gst-launch-1.0");
    time(
        "ours".into(),
        ours.args(description.split(' '))
            .current_dir(clip.parent().context("no folder")?),
    )?;
    for program in &bench.peers {
        let peer = &ffmpeg_jobs(bench, "J1", &HEVC_4K)?[0];
        let label = format!("{} {}", ffmpeg::version(program), peer.label);
        time(
            label,
            peer.command(program)
                .args("-frames:v 1 -f null -".split(' ')),
        )?;
    }
    Ok(())
}

/// From pushing a live 1080p access unit to holding its SDR frame in system memory.
fn live_latency(bench: &Bench) -> Result<()> {
    let parser = Pipeline::new("filesrc name=in ! parsebin ! appsink name=out sync=false");
    parser
        .element("in")
        .set_property("location", bench.clips.short(&LIVE_1080P)?);
    parser.play();
    let live = Pipeline::new(&format!(
        "appsrc name=in is-live=true format=time ! hwnvdec ! cltonemap ! {TO_SYSTEM} ! appsink name=out sync=false"
    ));
    live.play();
    let mut delays = Vec::new();
    while let Some(unit) = parser.pull("out") {
        let start = Instant::now();
        live.get::<gst_app::AppSrc>("in").push_sample(&unit)?;
        let frame = live
            .get::<gst_app::AppSink>("out")
            .try_pull_sample(gst::ClockTime::from_seconds(5));
        ensure!(frame.is_some(), "a frame was held back");
        delays.push(start.elapsed().as_secs_f64() * 1e3);
        std::thread::sleep(Duration::from_millis(20));
    }
    // The first frame waits for the decoder to be created.
    let delays = Spread::of(delays.into_iter().skip(1));
    println!("  live 1080p, bitstream to SDR: {delays:.2} ms");
    Ok(())
}

fn waiting(bench: &Bench) -> Result<()> {
    let source = Source::file(&bench.clips, &HEVC_4K)?;
    let chain = format!("parsebin ! hwnvdec ! cltonemap ! {TO_SYSTEM}");
    let run = Run::start(&source, &chain, 1, true)?;
    let rate = run.measure(bench.window)?;
    println!(
        "  4K paced at {:.0} frames a second: {:.1}% of a core",
        rate.fps,
        rate.cores * 100.0
    );
    run.pipeline.set_state(gst::State::Paused)?;
    std::thread::sleep(Duration::from_millis(300));
    println!(
        "  paused: {:.2}% of a core",
        meter::cores_used(bench.window / 2) * 100.0
    );
    Ok(())
}
