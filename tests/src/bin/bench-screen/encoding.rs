//! `x264mbenc` beside `x264enc`, on recorded clips.

use anyhow::{Result, ensure};
use gst_hw_tests::Spread;
use gst_video::VideoFormat::{self, Bgrx, I420};

use crate::clip::Clip;
use crate::desktop::Desktop;
use crate::generated::Generated;
use crate::script::{FPS, HEIGHT, Screen, Script, WIDTH};
use crate::{cell, measure};

/// The name, the clip, and how many times as fast ours is meant to be.
const CASES: [(&str, Script, VideoFormat, f64); 6] = [
    ("Idle", Script::Idle, I420, 8.0),
    ("Typing", Script::Typing, I420, 6.0),
    ("Typing, from BGRx", Script::Typing, Bgrx, 6.0),
    ("Pointer", Script::Pointer, I420, 5.0),
    ("Mixed desktop", Script::Mixed, I420, 2.5),
    ("Full-motion video", Script::Film, I420, 0.95),
];

const RATE_CONTROLS: [(&str, &str); 2] = [("CBR", "pass=cbr"), ("CRF", "pass=qual")];

type Open = fn() -> Result<Box<dyn Screen>>;

const SCREENS: [(&str, Open); 2] = [
    ("Xvfb", || Ok(Box::new(Desktop::start(WIDTH, HEIGHT)?))),
    ("generated", || Ok(Box::new(Generated::new()))),
];

pub fn print_table(rounds: usize, filter: &str) -> Result<()> {
    println!(
        "| Content | Rate | x264enc, ms | Ours, ms | Times as fast | Target | PSNR, dB | Gain, dB \
         | Gain in mean, dB | kbit/s | More, kbit/s |\n{}|",
        "|---".repeat(11)
    );
    for (content, script, format, target) in CASES {
        for (screen, open) in SCREENS {
            let name = format!("{content} ({screen})");
            if !name.contains(filter) {
                continue;
            }
            let clip = Clip::record(&mut *open()?, script, format)?;
            for (rate, settings) in RATE_CONTROLS {
                let cells = compare(&clip, settings, target, rounds)?;
                println!("| {name} | {rate} | {cells} |");
            }
        }
    }
    Ok(())
}

struct Figures {
    milliseconds: f64,
    kbit: f64,
    quality: measure::Quality,
}

fn figures(clip: &Clip, pipeline: &str) -> Result<Figures> {
    let (run, frames) = (measure::encode(clip, pipeline)?, clip.len() as f64);
    ensure!(
        run.buffers.len() == clip.len(),
        "{pipeline} left frames out"
    );
    Ok(Figures {
        milliseconds: run.cpu.as_secs_f64() * 1e3 / frames,
        kbit: run.bytes() as f64 / 125.0 / frames * FPS as f64,
        quality: measure::quality(clip, &run)?,
    })
}

/// Runs both encoders by turns, and returns the cells of a row.
fn compare(clip: &Clip, settings: &str, target: f64, rounds: usize) -> Result<String> {
    let convert = match clip.info.is_rgb() {
        true => "videoconvert ! video/x-raw,format=I420,colorimetry=bt709 !",
        false => "",
    };
    let theirs = format!("{convert} x264enc tune=zerolatency speed-preset=veryfast {settings}");
    let ours = format!("x264mbenc {settings}");
    let round = |_| Ok((figures(clip, &theirs)?, figures(clip, &ours)?));
    let runs = (0..rounds).map(round).collect::<Result<Vec<_>>>()?;

    type Figure = fn(&Figures, &Figures) -> f64;
    let each = |figure: Figure| runs.iter().map(move |(theirs, ours)| figure(theirs, ours));
    let median = |figure: Figure| Spread::of(each(figure)).median;
    Ok([
        format!("{:.2}", median(|theirs, _| theirs.milliseconds)),
        format!("{:.2}", median(|_, ours| ours.milliseconds)),
        cell(
            2,
            each(|theirs, ours| theirs.milliseconds / ours.milliseconds),
        ),
        target.to_string(),
        format!("{:.1}", median(|_, ours| ours.quality.overall)),
        cell(
            2,
            each(|theirs, ours| ours.quality.overall - theirs.quality.overall),
        ),
        format!(
            "{:.2}",
            median(|theirs, ours| ours.quality.mean - theirs.quality.mean)
        ),
        format!("{:.0}", median(|_, ours| ours.kbit)),
        cell(0, each(|theirs, ours| ours.kbit - theirs.kbit)),
    ]
    .join(" | "))
}
