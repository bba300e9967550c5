//! Whole conversions, from files to H.264 files, by `hdr-to-sdr` and by FFmpeg.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use gst_hw_tests::Spread;

use crate::clips::{HEVC_4K, HEVC_1080P};
use crate::ffmpeg::{self, DOWNLOAD, OPENCL, TONEMAP_OPENCL, ZSCALE_TONEMAP};
use crate::meter::report_peer;
use crate::{Bench, check};

/// The converter's own settings.
const X264: &str = "-c:v libx264 -preset veryfast -crf 19 -c:a copy -movflags +faststart -y";

/// Many short clips. FFmpeg's loops cost the same for each, so they get only a few rounds' worth.
pub fn folder(bench: &Bench) -> Result<()> {
    let count = if bench.has_gpu { 200 } else { 8 };
    println!("\nA folder of {count} short 1080p HDR clips with sound, to H.264");
    let scratch = tempfile::tempdir()?;
    let clip = std::fs::read(bench.clips.with_sound(&HEVC_1080P, 1)?)?;
    let mut files = Vec::new();
    for number in 0..count {
        // A box of padding makes each another file.
        let padding = [12, u32::from_be_bytes(*b"free"), number].map(u32::to_be_bytes);
        let file = scratch.path().join(format!("{number}.mp4"));
        std::fs::write(&file, [&clip, padding.as_flattened()].concat())?;
        files.push(file);
    }
    let ours = convert(&files, HEVC_1080P.gop)?;
    let cores = std::thread::available_parallelism()?.get();
    for (at_once, count) in [(1, 3), ((cores / 2).max(2), 2 * cores)] {
        let files = &files[..count.min(files.len())];
        compare(bench, files, HEVC_1080P.gop, at_once, ours)?;
    }
    Ok(())
}

pub fn file(bench: &Bench) -> Result<()> {
    let (clip, groups) = match bench.has_gpu {
        true => (HEVC_4K, 8),
        false => (HEVC_1080P, 4),
    };
    let frames = clip.gop * u64::from(groups);
    println!(
        "\nOne {}p HDR file of {frames} frames, to H.264",
        clip.size.1
    );
    let files = [bench.clips.with_sound(&clip, groups)?];
    let ours = convert(&files, frames)?;
    compare(bench, &files, frames, 1, ours)
}

/// Runs the converter that lies beside this program, and gives its frames a second.
fn convert(files: &[PathBuf], frames_each: u64) -> Result<f64> {
    let converter = std::env::current_exe()?.with_file_name("hdr-to-sdr");
    let fps = Spread::of_three(|| {
        let output = tempfile::tempdir()?;
        let mut command = Command::new(&converter);
        command.args(files).arg("--output-dir").arg(output.path());
        let start = Instant::now();
        run(command.stderr(Stdio::null()))?;
        let seconds = start.elapsed().as_secs_f64();
        check::converted(output.path(), files.len(), frames_each)?;
        Ok((files.len() as u64 * frames_each) as f64 / seconds)
    })?;
    println!("  {:<46}{fps:>8.0} fps", "ours");
    Ok(fps.median)
}

fn compare(
    bench: &Bench,
    files: &[PathBuf],
    frames_each: u64,
    at_once: usize,
    ours: f64,
) -> Result<()> {
    let (label, input_options, filters) = match bench.has_gpu {
        true => (
            "tonemap_opencl",
            format!("{OPENCL} -hwaccel cuda"),
            format!("hwupload,{TONEMAP_OPENCL},{DOWNLOAD}"),
        ),
        false => ("zscale", String::new(), ZSCALE_TONEMAP.into()),
    };
    let output = tempfile::tempdir()?;
    let job = |input: &Path| ffmpeg::Job {
        label,
        needs: label,
        input_options: input_options.clone(),
        input: input.into(),
        filters: filters.clone(),
    };
    let first = job(&files[0]);
    for program in bench.peers.iter().filter(|program| first.runs_on(program)) {
        let convert = |number: usize, input: &Path| {
            let mut command = job(input).command(program);
            command.args(X264.split(' '));
            run(command.arg(output.path().join(format!("{number}.mp4"))))
        };
        let fps = Spread::of_three(|| {
            let start = Instant::now();
            in_parallel(files, at_once, convert)?;
            Ok((files.len() as u64 * frames_each) as f64 / start.elapsed().as_secs_f64())
        });
        let version = ffmpeg::version(program);
        report_peer(&format!("{version} {label}, {at_once} at once"), fps, ours);
    }
    Ok(())
}

/// As `xargs -P` does.
fn in_parallel(
    files: &[PathBuf],
    at_once: usize,
    convert: impl Fn(usize, &Path) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || loop {
        let number = next.fetch_add(1, Ordering::Relaxed);
        match files.get(number) {
            Some(file) => convert(number, file)?,
            None => return Ok(()),
        }
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..at_once).map(|_| scope.spawn(work)).collect();
        let mut results = workers.into_iter().map(|worker| worker.join());
        results.try_for_each(|result| result.expect("no worker panics"))
    })
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "{:?} failed", command.get_program());
    Ok(())
}
