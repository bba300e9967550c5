//! A few frames from each of many files, by the interface that `docs/sampling.md` describes.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use gst::ClockTime;
use gst::prelude::*;
use gst_hw_meta::context::lasting_devices;
use gst_hw_meta::frame::DeviceMemory;
use gst_hw_tests::{Picture, Pipeline, Spread, TIMEOUT};

use crate::Bench;
use crate::clips::{SAMPLED_4K, SAMPLED_360P, SAMPLED_1080P};
use crate::sampler::Video;

const REPEATS: usize = 7;
const SEEKS: u32 = 12;
/// Clips that are read at once: two for each engine of the largest GPUs.
const THREADS: u64 = 14;

pub fn run(bench: &Bench, name: &str) -> Result<()> {
    ensure!(bench.has_gpu, "needs an NVIDIA GPU");
    let devices = &lasting_devices().context("the plugin is missing")?;
    let long = |clip| bench.clips.long(clip);
    match name {
        "T2" => {
            println!("\nT2: open, and 32 evenly spaced frames");
            check(bench, devices)?;
            spaced(
                "1080p; the target is 200 ms",
                &long(&SAMPLED_1080P)?,
                devices,
            )?;
            spaced("4K; the target is 265 ms", &long(&SAMPLED_4K)?, devices)
        }
        "T3" => {
            println!("\nT3: open, and 16 frames at a stride of 4, in {THREADS} threads");
            check(bench, devices)?;
            let short = bench.clips.repeated(&SAMPLED_1080P, 5)?;
            clips("1080p; the target is 70", &[short], devices, bench.window)?;
            let short = bench.clips.short(&SAMPLED_360P)?;
            clips("360p; the target is 210", &[short], devices, bench.window)
        }
        "T4" => {
            println!("\nT4: open, and the first frame");
            first_frame("1080p; the target is 8 ms", &long(&SAMPLED_1080P)?, devices)?;
            first_frame("4K", &long(&SAMPLED_4K)?, devices)
        }
        _ => real_clips(devices, bench.window),
    }
}

/// Scattered frames of a long file must be those that FFmpeg's software decoder gives.
fn check(bench: &Bench, devices: &gst::Context) -> Result<()> {
    let (clip, frames) = (&SAMPLED_1080P, [7, 58, 1000, 1001, 5999]);
    let video = Video::open(&bench.clips.long(clip)?)?;
    let samples = video.frames(&frames, devices)?;
    ensure!(samples.len() == frames.len(), "frames are missing");
    for (sample, frame) in samples.iter().zip(frames) {
        let expected = bench.clips.frame(clip, frame % clip.gop)?;
        ensure!(Picture::of(sample) == expected, "frame {frame} is wrong");
    }
    Ok(())
}

fn summary(values: Vec<f64>) -> String {
    format!("{:>7.1}", Spread::of(values))
}

fn milliseconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// Times `job`, with the closing of its pipelines. The first run makes the decoders.
fn time(label: &str, job: impl Fn() -> Result<()>) -> Result<()> {
    let once = |_| {
        let start = Instant::now();
        job().map(|()| milliseconds(start))
    };
    let mut times = (0..=REPEATS).map(once).collect::<Result<Vec<_>>>()?;
    let first = times.remove(0);
    println!(
        "  {label:<40}{} ms; the first took {first:.0}",
        summary(times)
    );
    Ok(())
}

fn spaced(label: &str, file: &Path, devices: &gst::Context) -> Result<()> {
    time(label, || spaced_frames(file, devices))
}

fn spaced_frames(file: &Path, devices: &gst::Context) -> Result<()> {
    let video = Video::open(file)?;
    let count = video.len.min(32);
    ensure!(count > 1, "the file is too short");
    let frames: Vec<_> = (0..count)
        .map(|n| (video.len - 1) * n / (count - 1))
        .collect();
    video.frames(&frames, devices).map(drop)
}

fn clips(label: &str, files: &[PathBuf], devices: &gst::Context, window: Duration) -> Result<()> {
    let (count, is_over) = (AtomicU32::new(0), AtomicBool::new(false));
    let work = |seed| -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(seed);
        while !is_over.load(Relaxed) {
            let video = Video::open(&files[rng.usize(..files.len())])?;
            let start = rng.u64(..video.len.saturating_sub(60).max(1));
            let frames: Vec<_> = (start..video.len).step_by(4).take(16).collect();
            video.frames(&frames, devices)?;
            count.fetch_add(1, Relaxed);
        }
        Ok(())
    };
    let rate = |_| {
        let (before, start) = (count.load(Relaxed), Instant::now());
        std::thread::sleep(window);
        f64::from(count.load(Relaxed) - before) / start.elapsed().as_secs_f64()
    };
    let rates = std::thread::scope(|scope| -> Result<Vec<f64>> {
        let threads: Vec<_> = (0..THREADS).map(|n| scope.spawn(move || work(n))).collect();
        // The first window makes the decoders.
        let rates = (0..4).map(rate).collect::<Vec<_>>().split_off(1);
        is_over.store(true, Relaxed);
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("no panic"))?;
        Ok(rates)
    })?;
    println!("  {label:<40}{} clips a second", summary(rates));
    Ok(())
}

/// The plainest pipeline, from its description to a finished frame on the GPU.
fn first_frame(label: &str, file: &Path, devices: &gst::Context) -> Result<()> {
    let once = |_| -> Result<(f64, f64)> {
        let (start, demuxer) = (Instant::now(), crate::sampler::demuxer(file));
        let pipeline = Pipeline::isolated(&format!(
            "filesrc name=file ! {demuxer} ! hwnvdec ! appsink name=out caps=video/x-raw(memory:HwCuda)"
        ));
        pipeline.element("file").set_property("location", file);
        pipeline.set_context(devices);
        pipeline.set_state(gst::State::Paused)?;
        let sample = pipeline
            .get::<gst_app::AppSink>("out")
            .try_pull_preroll(TIMEOUT);
        let buffer = sample
            .and_then(|sample| sample.buffer_owned())
            .context("no frame came")?;
        DeviceMemory::of(&buffer)
            .context("not on the GPU")?
            .wait()?;
        let (first_frame, closing) = (milliseconds(start), Instant::now());
        drop((pipeline, buffer));
        Ok((first_frame, milliseconds(closing)))
    };
    let times = (0..=3 * REPEATS).map(once).collect::<Result<Vec<_>>>()?;
    let (first_frame, closing) = times.into_iter().skip(1).unzip();
    println!(
        "  {label:<40}{} ms; closing {} ms",
        summary(first_frame),
        summary(closing)
    );
    Ok(())
}

/// The same jobs on each MP4, Matroska or WebM file in `HW_TEST_MEDIA` that has a constant frame
/// rate, and that the GPU decodes.
fn real_clips(devices: &gst::Context, window: Duration) -> Result<()> {
    let Some(folder) = gst_hw_tests::media() else {
        bail!("HW_TEST_MEDIA names no folder");
    };
    let mut files: Vec<_> = folder
        .read_dir()?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    files.retain(|file| {
        let is_known = |e| ["mp4", "mkv", "webm"].iter().any(|known| e == *known);
        let report = |error: &_| println!("  leaving out {}: {error}", file.display());
        let decodes = || spaced_frames(file, devices).inspect_err(report);
        file.extension().is_some_and(is_known) && decodes().is_ok()
    });
    ensure!(!files.is_empty(), "{} has no such file", folder.display());
    files.sort();
    println!("\nT2 and T4 on each real clip, and T3 on all of them mixed");
    for file in &files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        spaced(&name, file, devices)?;
        first_frame("", file, devices)?;
    }
    clips(&format!("{} clips", files.len()), &files, devices, window)
}

/// Accurate seeks to seeded places, in a `playbin` that knows nothing of us.
pub fn seek(bench: &Bench) -> Result<()> {
    println!("\nAn accurate seek in playbin");
    for (label, clip) in [("1080p", &SAMPLED_1080P), ("4K", &SAMPLED_4K)] {
        let player = Pipeline::isolated("playbin video-sink=fakevideosink");
        player.set_property("uri", glib::filename_to_uri(bench.clips.long(clip)?, None)?);
        player.set_state(gst::State::Paused)?;
        player.state(TIMEOUT).0?;
        let round = |pause| -> Result<f64> {
            let (mut rng, mut total) = (fastrand::Rng::with_seed(1), 0.0);
            for _ in 0..SEEKS {
                std::thread::sleep(Duration::from_millis(pause));
                let (target, start) = (ClockTime::from_mseconds(rng.u64(..60_000)), Instant::now());
                player.seek_simple(gst::SeekFlags::FLUSH | gst::SeekFlags::ACCURATE, target)?;
                player.state(TIMEOUT).0?;
                total += milliseconds(start);
            }
            Ok(total / f64::from(SEEKS))
        };
        for pause in [20, 0] {
            let times = (0..3).map(|_| round(pause)).collect::<Result<_>>()?;
            let label = format!("{label}, {pause} ms apart");
            println!("  {label:<40}{} ms", summary(times));
        }
    }
    Ok(())
}
