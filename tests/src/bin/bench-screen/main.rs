//! Compares the CPU time, quality and size of `x264mbenc` and `x264enc` on screen content.
//!
//! Usage: `bench-screen [ROUNDS [FILTER]]`. Only rows whose name contains FILTER are run.

mod clip;
mod desktop;
mod generated;
mod measure;
mod script;

use anyhow::{Context, Result};
use gst_video::VideoFormat::{self, Bgrx, I420};

use clip::Clip;
use script::{Screen, Script};

const SETTINGS: &str = "tune=zerolatency speed-preset=veryfast";

struct Case {
    name: &'static str,
    script: Script,
    format: VideoFormat,
    max_idle_interval: u32,
    target: f64,
}

#[rustfmt::skip]
const CASES: [Case; 6] = [
    Case { name: "Idle screen", script: Script::Idle, format: I420, max_idle_interval: 1000, target: 10.0 },
    Case { name: "Typing", script: Script::Typing, format: I420, max_idle_interval: 1000, target: 4.0 },
    Case { name: "Typing, from BGRx", script: Script::Typing, format: Bgrx, max_idle_interval: 1000, target: 7.0 },
    Case { name: "Mixed desktop", script: Script::Mixed, format: I420, max_idle_interval: 1000, target: 2.5 },
    Case { name: "Typing, every frame encoded", script: Script::Typing, format: I420, max_idle_interval: 0, target: 1.1 },
    Case { name: "Full-motion video", script: Script::Film, format: I420, max_idle_interval: 1000, target: 0.95 },
];

type Open = fn() -> Result<Box<dyn Screen>>;

const SCREENS: [(&str, Open); 2] = [
    ("generated", || Ok(Box::new(generated::Generated::new()))),
    ("Xvfb", || Ok(Box::new(desktop::Desktop::start()?))),
];

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let rounds = arguments
        .next()
        .map_or(Ok(5.try_into()?), |rounds| rounds.parse());
    let rounds: std::num::NonZeroUsize = rounds.context("usage: bench-screen [ROUNDS [FILTER]]")?;
    let filter = arguments.next().unwrap_or_default();
    gst::init()?;
    gstx264mb::plugin_register_static()?;

    println!(
        "| Content | x264enc, ms | x264mbenc, ms | Times as fast | Target | Frames encoded \
         | PSNR, dB | Mean PSNR, dB | Bytes |\n|---|---|---|---|---|---|---|---|---|"
    );
    for case in &CASES {
        for (screen, open) in SCREENS {
            let name = format!("{} ({screen})", case.name);
            if name.contains(&filter) {
                let clip = Clip::record(&mut *open()?, case.script, case.format)?;
                println!("| {name} | {} |", compare(case, &clip, rounds.get())?);
            }
        }
    }
    Ok(())
}

/// Runs both encoders by turns, and returns the cells of a row.
fn compare(case: &Case, clip: &Clip, rounds: usize) -> Result<String> {
    let convert = "videoconvert ! video/x-raw,format=I420,colorimetry=bt709 !";
    let theirs = format!(
        "{} x264enc {SETTINGS}",
        if case.format == Bgrx { convert } else { "" }
    );
    let ours = format!(
        "x264mbenc {SETTINGS} max-idle-interval={}",
        case.max_idle_interval
    );

    let mut runs = (0..rounds)
        .map(|_| {
            Ok([
                measure::encode(clip, &theirs)?,
                measure::encode(clip, &ours)?,
            ])
        })
        .collect::<Result<Vec<_>>>()?;
    let ratio = |[theirs, ours]: &[measure::Run; 2]| theirs.cpu.div_duration_f64(ours.cpu);
    runs.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    let median = &runs[rounds / 2];
    let [theirs, ours] = median;

    let (their_quality, our_quality) = (
        measure::quality(clip, theirs)?,
        measure::quality(clip, ours)?,
    );
    let per_frame = |run: &measure::Run| run.cpu.as_secs_f64() * 1e3 / clip.len() as f64;
    let against = |ours: f64, theirs: f64| format!("{ours:.1} ({:+.2})", ours - theirs);
    Ok([
        format!("{:.2}", per_frame(theirs)),
        format!("{:.2}", per_frame(ours)),
        format!(
            "{:.2} ({:.2} to {:.2})",
            ratio(median),
            ratio(&runs[0]),
            ratio(&runs[rounds - 1])
        ),
        case.target.to_string(),
        format!("{} of {}", ours.buffers.len(), clip.len()),
        against(our_quality.overall, their_quality.overall),
        against(our_quality.mean, their_quality.mean),
        format!(
            "{:+.1}%",
            (ours.bytes() as f64 / theirs.bytes() as f64 - 1.0) * 100.0
        ),
    ]
    .join(" | "))
}
