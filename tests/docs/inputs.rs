//! The files that the manual's commands read, in several kinds.
//!
//! Once upright, each picture is white at the top left, red at the top right and black below.

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::Result;
use tempfile::TempDir;

use crate::succeed;

/// `hdr.mp4` has one a second, so that it lasts a little over a minute.
pub const FRAMES: u32 = 64;
const NAMES: [&str; 5] = ["hdr.mp4", "film.mkv", "tv.ts", "film.srt", "logo.png"];

pub struct Kind {
    pub name: &'static str,
    /// The width over the height, as the picture is shown.
    pub shape: f64,
    pub is_turned: bool,
    /// FFmpeg's filters from an upright picture in RGB, and its options for the encoder.
    filters: &'static str,
    encoder: &'static str,
    folder: OnceLock<TempDir>,
}

static KINDS: [Kind; 3] = [
    Kind {
        name: "hdr10",
        shape: 16.0 / 9.0,
        is_turned: false,
        filters: "scale=320:180:out_color_matrix=bt2020,setsar=1,format=yuv420p10le",
        encoder: "libx265 -x265-params log-level=error -color_trc smpte2084 -color_primaries bt2020 -colorspace bt2020nc",
        folder: OnceLock::new(),
    },
    Kind {
        name: "turned-hlg",
        shape: 9.0 / 16.0,
        is_turned: true,
        filters: "scale=180:320:out_color_matrix=bt2020,setsar=1,transpose=cclock,format=yuv420p10le",
        encoder: "libx265 -x265-params log-level=error -color_trc arib-std-b67 -color_primaries bt2020 -colorspace bt2020nc",
        folder: OnceLock::new(),
    },
    Kind {
        name: "anamorphic-full-range",
        shape: 16.0 / 9.0,
        is_turned: false,
        filters: "scale=240:180:out_color_matrix=bt709:out_range=pc,setsar=4/3,format=yuv420p",
        encoder: "libx264 -color_range pc -color_trc bt709 -color_primaries bt709 -colorspace bt709",
        folder: OnceLock::new(),
    },
];

/// Only MP4 carries a turn, and there is one kind of `tv.ts`.
pub fn kinds_for(command: &str) -> Vec<Option<&'static Kind>> {
    let reads = |name| {
        command.contains(&format!("location={name}")) || command.contains(&format!("/{name}"))
    };
    match () {
        _ if reads("hdr.mp4") && !command.contains("playbin") => KINDS.iter().map(Some).collect(),
        _ if reads("film.mkv") => KINDS
            .iter()
            .filter(|kind| !kind.is_turned)
            .map(Some)
            .collect(),
        _ if NAMES.into_iter().any(reads) => vec![Some(&KINDS[0])],
        _ => vec![None],
    }
}

impl Kind {
    pub fn link_into(&self, folder: &Path) -> Result<()> {
        let own = self
            .folder
            .get_or_init(|| self.make().expect("FFmpeg makes the inputs"));
        for name in NAMES {
            std::os::unix::fs::symlink(own.path().join(name), folder.join(name))?;
        }
        Ok(())
    }

    fn make(&self) -> Result<TempDir> {
        let folder = tempfile::tempdir()?;
        let ffmpeg = |arguments: &str| {
            let mut command = Command::new("ffmpeg");
            succeed(
                command
                    .current_dir(&folder)
                    .args(["-v", "error", "-nostdin"])
                    .args(arguments.split_whitespace()),
            )
        };
        let picture = |rate| {
            format!(
                "-f lavfi -i color=black:s=320x320:r={rate},trim=end_frame={FRAMES},format=rgb24,\
             drawbox=0:0:160:160:white:fill,drawbox=160:0:160:160:0xc00000:fill"
            )
        };
        let (picture, smooth) = (picture(1), picture(25));
        let Self {
            filters, encoder, ..
        } = self;
        ffmpeg(&format!(
            "{picture} -f lavfi -i sine=d={FRAMES}:r=8000 -vf {filters} -c:v {encoder} -g 16 -preset veryfast hdr.mp4"
        ))?;
        ffmpeg(&format!(
            "{smooth} -vf scale=320:180,setsar=1,setfield=tff -c:v mpeg2video -q:v 2 -flags +ildct+ilme tv.ts"
        ))?;
        ffmpeg("-f lavfi -i color=white:s=48x24 -frames:v 1 logo.png")?;
        std::fs::write(
            folder.path().join("film.srt"),
            "1\n00:00:00,000 --> 00:01:04,000\nHHHHHH HHHHHH\n",
        )?;
        std::fs::write(folder.path().join("film.sup"), pgs_bar())?;
        ffmpeg(&format!(
            "{smooth} -i film.sup -i film.srt -map 0 -map 1 -map 2 -vf {filters} -c:v {encoder} -preset veryfast -c:s:0 copy -c:s:1 ass film.mkv"
        ))?;
        if self.is_turned {
            turn(&folder.path().join("hdr.mp4"))?;
        }
        Ok(folder)
    }
}

/// Marks the first track as turned clockwise. FFmpeg's option for that differs between its releases.
fn turn(mp4: &Path) -> Result<()> {
    const ONE: i32 = 1 << 16;
    let mut bytes = std::fs::read(mp4)?;
    let header = bytes
        .windows(4)
        .position(|name| name == b"tkhd")
        .expect("it has a track");
    let matrix = [0, ONE, 0, -ONE, 0].map(i32::to_be_bytes).concat();
    bytes[header + 44..][..matrix.len()].copy_from_slice(&matrix);
    Ok(std::fs::write(mp4, bytes)?)
}

/// Blu-ray subtitles that show a white bar near the bottom. FFmpeg cannot encode those.
fn pgs_bar() -> Vec<u8> {
    let words = |words: &[u16]| Vec::from_iter(words.iter().flat_map(|word| word.to_be_bytes()));
    let segment = |kind: u8, parts: &[&[u8]]| {
        let body = parts.concat();
        [
            b"PG",
            &[0; 8][..],
            &[kind],
            &words(&[body.len() as u16]),
            &body,
        ]
        .concat()
    };
    let (place, size) = (words(&[660, 950]), words(&[600, 60]));
    // Each row is one run of 600 pixels of colour 1.
    let rows = [0, 0xc2, 0x58, 1, 0, 0].repeat(60);
    let length = words(&[(size.len() + rows.len()) as u16]);
    [
        segment(
            0x16,
            &[
                &words(&[1920, 1080]),
                &[0x10, 0, 0, 0x80, 0, 0, 1, 0, 0, 0, 0],
                &place,
            ],
        ),
        segment(0x17, &[&[1, 0], &place, &size]),
        segment(0x14, &[&[0, 0, 1, 235, 128, 128, 255]]),
        segment(0x15, &[&[0, 0, 0, 0xc0, 0], &length, &size, &rows]),
        segment(0x80, &[]),
    ]
    .concat()
}
