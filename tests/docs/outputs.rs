//! Holds what a command wrote against its input, as FFmpeg reads the two.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::inputs::{FRAMES, Kind};
use crate::{mentions, succeed};

const STILLS: [&str; 2] = ["png", "jpg"];
const FILMS: [&str; 3] = ["mp4", "mkv", "m3u8"];
const OVERLAYS: [&str; 4] = ["textoverlay", "assrender", "dvdspu", "gdkpixbufoverlay"];
/// Pictures are looked at in this size.
const SIDE: usize = 200;

/// What `ffprobe` says of one stream.
struct Stream(HashMap<String, String>);

impl Stream {
    fn of(path: &Path, kind: &str) -> Result<Self> {
        let mut probe = Command::new("ffprobe");
        probe.args([
            "-v",
            "error",
            "-count_frames",
            "-show_streams",
            "-select_streams",
            kind,
        ]);
        let text = succeed(probe.arg(path))?;
        let fields = text.lines().filter_map(|line| line.split_once('='));
        Ok(Self(
            fields
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        ))
    }

    fn text(&self, field: &str) -> &str {
        self.0.get(field).map_or("", String::as_str)
    }

    /// Also for a ratio.
    fn number(&self, field: &str) -> Option<f64> {
        let text = self.text(field);
        let (above, below) = text.split_once(':').unwrap_or((text, "1"));
        Some(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?)
    }
}

/// `kind` is that of the command's input, if it read a file.
pub fn check(path: &Path, command: &str, kind: Option<&Kind>) -> Result<()> {
    let bytes = std::fs::read(path)?;
    ensure!(!bytes.is_empty(), "it is empty");
    let is_any = |extensions: &[&str]| {
        extensions
            .iter()
            .any(|own| path.extension() == Some(own.as_ref()))
    };
    let is_still = is_any(&STILLS);
    if !is_still && !is_any(&FILMS) {
        return Ok(());
    }
    let pictures = pictures(path)?;
    let Some(kind) = kind else {
        return Ok(());
    };
    let holds = |text: &[u8]| {
        bytes
            .windows(text.len())
            .filter(|part| *part == text)
            .count()
    };
    ensure!(
        holds(b"bitrate=2048") + holds(b"vbv_maxrate=2048") == 0,
        "it has x264enc's default rate of 2 Mbit/s"
    );
    ensure!(holds(b"IEND") <= 1, "it holds several pictures");

    let video = Stream::of(path, "v")?;
    if !is_still {
        check_film(path, &video, command)?;
    }
    // Viewers of stills ignore the shape of the pixels.
    let pixel_shape = video
        .number("sample_aspect_ratio")
        .filter(|shape| !is_still && *shape > 0.0);
    let size = video
        .number("width")
        .zip(video.number("height"))
        .unwrap_or_default();
    let shape = size.0 / size.1 * pixel_shape.unwrap_or(1.0);
    let is_reshaped = mentions(command, &["videocrop"]) || command.contains("pixel-aspect-ratio");
    ensure!(
        is_reshaped || (shape / kind.shape - 1.0).abs() < 0.02,
        "its shape is {shape:.2}, for {:.2}",
        kind.shape
    );
    ensure!(
        video.number("rotation").unwrap_or(0.0) == 0.0,
        "it is still marked as turned"
    );
    check_picture(
        pictures.chunks(3 * SIDE * SIDE).last().unwrap_or_default(),
        command,
    )
}

/// Every frame, in RGB.
fn pictures(path: &Path) -> Result<Vec<u8>> {
    let mut decode = Command::new("ffmpeg");
    decode.args(["-v", "error", "-xerror", "-i"]).arg(path);
    let options = format!(
        "-map v -vsync passthrough -s {SIDE}x{SIDE} -sws_flags neighbor+accurate_rnd+full_chroma_int -pix_fmt rgb24 -f rawvideo -"
    );
    let output = decode.args(options.split(' ')).output()?;
    ensure!(
        output.status.success() && !output.stdout.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}

fn check_film(path: &Path, video: &Stream, command: &str) -> Result<()> {
    let frames = match () {
        _ if mentions(command, &["avwait"]) => FRAMES - 60,
        _ if mentions(command, &["cldeinterlace"]) && command.contains("tv.ts") => 2 * FRAMES,
        _ => FRAMES,
    };
    let found = video.number("nb_read_frames");
    // `dvdspu` repeats a frame where the subtitles have a gap.
    let may_have_more = mentions(command, &["dvdspu"]);
    ensure!(
        found == Some(frames.into()) || (may_have_more && found > Some(frames.into())),
        "it has {found:?} frames, for {frames}"
    );
    let transfer = video.text("color_transfer");
    let is_hdr = ["smpte2084", "arib-std-b67"].contains(&transfer);
    ensure!(
        is_hdr == command.contains("colorimetry=bt2100"),
        "its transfer is {transfer}"
    );
    if command.contains("audio") {
        let seconds = Stream::of(path, "a")?.number("duration").unwrap_or(0.0);
        ensure!(
            (seconds - f64::from(FRAMES)).abs() < 0.5,
            "its sound lasts {seconds} s"
        );
    }
    Ok(())
}

fn check_picture(rgb: &[u8], command: &str) -> Result<()> {
    let at = |across: usize, down: usize| {
        &rgb[3 * SIDE * (down * SIDE / 100) + 3 * (across * SIDE / 100)..][..3]
    };
    // These lie within the picture of any input, whatever borders it has been given.
    let (white, red, black) = (at(45, 25), at(55, 25), at(45, 60));
    let least_white = if command.contains("colorimetry=bt2100") {
        140
    } else {
        225
    };
    let is_right = white
        .iter()
        .all(|&code| code >= least_white && code.abs_diff(white[0]) <= 6)
        && red[0] > red[1].max(red[2]).saturating_add(40)
        && black.iter().all(|&code| code <= 3);
    ensure!(
        is_right,
        "white, red and black are {white:?}, {red:?} and {black:?}"
    );
    let has_overlay = rgb[rgb.len() * 2 / 3..].iter().any(|&code| code > 80);
    ensure!(
        has_overlay == mentions(command, &OVERLAYS),
        "something at the bottom: {has_overlay}"
    );
    Ok(())
}
