//! `xdamagesrc ! x264mbenc` beside pixelflux, live and at the same time, each on a
//! desktop of its own. Each writes its packets to a file.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_hw_desktop::Program;
use gst_hw_tests::{Pipeline, Spread, cpu_time};

use crate::desktop::{Desktop, IN_EDITOR};
use crate::script::{HEIGHT, TEXT, WIDTH};
use crate::{cell, measure};

/// The first keyframe is left out of the timing. The two after it fall within it.
const WARM_UP: Duration = Duration::from_secs(8);
const TIMED: Duration = Duration::from_secs(20);
const KEYS_A_SECOND: u32 = 6;

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    /// Of each side of the screen, against 1080p.
    scale: usize,
    is_typing: bool,
    has_keyframes: bool,
}

#[rustfmt::skip]
const CASES: [Case; 5] = [
    Case { name: "Idle", scale: 1, is_typing: false, has_keyframes: true },
    Case { name: "Typing", scale: 1, is_typing: true, has_keyframes: true },
    Case { name: "Idle, no keyframes", scale: 1, is_typing: false, has_keyframes: false },
    Case { name: "Typing, no keyframes", scale: 1, is_typing: true, has_keyframes: false },
    Case { name: "Idle at 4K", scale: 2, is_typing: false, has_keyframes: true },
];

/// Shares of one core are in percent.
struct Figures {
    own_share: f64,
    server_share: f64,
    /// Of the last picture.
    psnr: f64,
}

/// Ours, pixelflux with whole frames, and pixelflux with stripes.
type Round = [Figures; 3];

pub fn print_table(rounds: usize, filter: &str, python: &Path) -> Result<()> {
    println!(
        "| Screen | Ours, % | pixelflux, % | In stripes, % | Times less \
         | X server, %: ours / pixelflux | PSNR, dB: ours / pixelflux |\n{}|",
        "|---".repeat(7)
    );
    for case in CASES.into_iter().filter(|case| case.name.contains(filter)) {
        let runs = (0..rounds)
            .map(|_| run(case, python))
            .collect::<Result<Vec<_>>>()?;
        let share = |peer: usize| cell(2, runs.iter().map(|round| round[peer].own_share));
        let ratio = |[ours, whole, striped]: &Round| {
            whole.own_share.min(striped.own_share) / ours.own_share
        };
        let pair = |figure: fn(&Figures) -> f64| {
            let median =
                |peer: usize| Spread::of(runs.iter().map(|round| figure(&round[peer]))).median;
            format!("{:.1} / {:.1}", median(0), median(1))
        };
        let cells = [
            share(0),
            share(1),
            share(2),
            cell(1, runs.iter().map(ratio)),
            pair(|figures| figures.server_share),
            pair(|figures| figures.psnr),
        ];
        println!("| {} | {} |", case.name, cells.join(" | "));
    }
    Ok(())
}

fn cpu_time_of(program: &Program) -> Duration {
    let mut clock = 0;
    // SAFETY: the pointer is live.
    unsafe { libc::clock_getcpuclockid(program.0.id() as libc::pid_t, &mut clock) };
    cpu_time(clock)
}

fn run(case: Case, python: &Path) -> Result<Round> {
    let (width, height) = (case.scale * WIDTH, case.scale * HEIGHT);
    let folder = tempfile::tempdir()?;
    let file = |peer: usize| folder.path().join(format!("{peer}.h264"));
    let start = || Desktop::start(width, height);
    let desktops = [start()?, start()?, start()?];
    for desktop in &desktops {
        desktop.x.move_pointer(IN_EDITOR.0, IN_EDITOR.1)?;
    }

    let keyframes = if case.has_keyframes { 0 } else { i32::MAX };
    let ours = Pipeline::isolated(&format!(
        "xdamagesrc name=src ! x264mbenc key-int-max={keyframes} ! video/x-h264,stream-format=byte-stream \
         ! filesink name=file async=false"
    ));
    ours.element("src")
        .set_property("display-name", &desktops[0].x.name);
    ours.element("file").set_property("location", file(0));
    ours.play();
    let pixelflux = |peer: usize, layout: &str| {
        let mut command = desktops[peer].x.command(python);
        command
            .args(["-c", include_str!("pixelflux_peer.py")])
            .arg(file(peer));
        command.args([width, height, 10 * usize::from(case.has_keyframes)].map(|n| n.to_string()));
        Program::start(command.arg(layout).stdout(Stdio::null()))
    };
    let peers = [pixelflux(1, "whole")?, pixelflux(2, "striped")?];

    let times = || {
        // This thread only types.
        let ours =
            cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID) - cpu_time(libc::CLOCK_THREAD_CPUTIME_ID);
        let servers = desktops
            .each_ref()
            .map(|desktop| cpu_time_of(&desktop.x.server));
        (
            [ours, cpu_time_of(&peers[0]), cpu_time_of(&peers[1])],
            servers,
        )
    };
    std::thread::sleep(WARM_UP);
    let (before, start) = (times(), Instant::now());
    for (tick, &key) in (1..=TIMED.as_secs() as u32 * KEYS_A_SECOND).zip(TEXT.iter().cycle()) {
        for desktop in desktops.iter().filter(|_| case.is_typing) {
            desktop.x.press(key.into())?;
        }
        std::thread::sleep(
            (Duration::from_secs(1) * tick / KEYS_A_SECOND).saturating_sub(start.elapsed()),
        );
    }
    let (after, elapsed) = (times(), start.elapsed());

    // The pointer goes to the bottom rows, which are not judged.
    for desktop in &desktops {
        desktop.x.move_pointer(0, height as i16 - 1)?;
    }
    std::thread::sleep(Duration::from_secs(1));
    drop((ours, peers));
    let share = |from: Duration, to: Duration| 100.0 * (to - from).div_duration_f64(elapsed);
    let figures = |peer: usize, is_one_stream: bool| -> Result<Figures> {
        ensure!(
            file(peer).metadata()?.len() > 0,
            "peer {peer} wrote nothing"
        );
        let mut psnr = f64::NAN;
        if is_one_stream {
            let (screen, shown) = (desktops[peer].x.pixels()?, last_luma(&file(peer))?);
            let judged = &shown[..width * (height - 32)];
            psnr = measure::psnr(measure::mean_square_error(&screen, true, judged));
        }
        Ok(Figures {
            own_share: share(before.0[peer], after.0[peer]),
            server_share: share(before.1[peer], after.1[peer]),
            psnr,
        })
    };
    Ok([figures(0, true)?, figures(1, true)?, figures(2, false)?])
}

fn last_luma(file: &Path) -> Result<Vec<u8>> {
    let player = Pipeline::isolated(
        "filesrc name=file ! h264parse ! avdec_h264 ! appsink name=sink sync=false max-buffers=2",
    );
    player.element("file").set_property("location", file);
    player.play();
    let sample = std::iter::from_fn(|| player.pull("sink")).last();
    let sample = sample.context("the stream has no picture")?;
    let (buffer, caps) = sample
        .buffer()
        .zip(sample.caps())
        .context("the sample is empty")?;
    Ok(measure::luma(buffer, caps))
}
