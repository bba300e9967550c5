//! A scratch folder in which FFmpeg and the converter run.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

pub const CONVERTER: &str = env!("CARGO_BIN_EXE_hdr-to-sdr");
/// The name that [`Folder::convert`] writes.
pub const OUT: &str = "out.mp4";

/// FFmpeg inputs: 50 moving frames in two seconds, and as much sound.
pub const VIDEO: &str = "-f lavfi -i testsrc2=s=320x180:r=25:d=2";
pub const SOUND: &str = "-f lavfi -i sine=d=2:r=48000";
pub const H264: &str = "-c:v libx264 -preset ultrafast -bf 2 -pix_fmt yuv420p";

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One with `name`, an H.264 video with sound.
    pub fn with(name: &str) -> Self {
        let folder = Self::new();
        folder.ffmpeg(&format!("{VIDEO} {SOUND} {H264} -c:a aac {name}"));
        folder
    }

    pub fn path(&self, name: impl AsRef<OsStr>) -> PathBuf {
        self.0.path().join(name.as_ref())
    }

    pub fn read(&self, name: impl AsRef<OsStr>) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: impl AsRef<OsStr>, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// Hidden ones too, sorted.
    pub fn names(&self) -> Vec<OsString> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.0)
            .env("G_DEBUG", "fatal-criticals");
        command
    }

    /// Returns its standard output. `arguments` are split at spaces.
    pub fn ffmpeg(&self, arguments: &str) -> Vec<u8> {
        self.tool("ffmpeg", &format!("-y {arguments}"))
    }

    fn tool(&self, program: &str, arguments: &str) -> Vec<u8> {
        let mut command = self.command(program);
        let output = command
            .args(["-v", "error"])
            .args(arguments.split_whitespace())
            .output();
        let output = output.expect("FFmpeg is installed");
        assert!(output.status.success(), "{arguments}: {}", text(&output));
        output.stdout
    }

    pub fn run<S: AsRef<OsStr>>(&self, arguments: &[S]) -> Output {
        let mut command = self.command("timeout");
        command
            .args(["--kill-after=5", "120", CONVERTER])
            .args(arguments)
            .output()
            .unwrap()
    }

    /// Runs a script in which `$0` is the converter.
    pub fn shell(&self, script: &str) -> Output {
        self.command("bash")
            .args(["-c", script, CONVERTER])
            .output()
            .unwrap()
    }

    /// Returns what the converter said.
    pub fn succeed<S: AsRef<OsStr>>(&self, arguments: &[S]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{}", text(&output));
        text(&output)
    }

    /// Converts to [`OUT`], checks that it is whole and plain SDR, and returns what the converter said.
    pub fn convert(&self, input: impl AsRef<OsStr>) -> String {
        let said = self.succeed(&[input.as_ref(), OUT.as_ref(), "--force".as_ref()]);
        assert!(!said.contains("may be damaged"), "{said}");
        self.assert_plain_sdr(OUT);
        said
    }

    /// Checks that the converter fails, says `cause`, and leaves no new file.
    pub fn refuse(&self, arguments: &[&str], cause: &str) {
        let before = self.names();
        let output = self.run(arguments);
        assert_eq!(
            output.status.code(),
            Some(1),
            "{arguments:?}: {}",
            text(&output)
        );
        assert_says(&text(&output), cause);
        assert_eq!(self.names(), before);
    }

    pub fn assert_plain_sdr(&self, name: &str) {
        let video = self.video(name);
        for (field, value) in [
            ("codec_name", "h264"),
            ("codec_tag_string", "avc1"),
            ("pix_fmt", "yuv420p"),
            ("color_range", "tv"),
            ("color_space", "bt709"),
            ("color_transfer", "bt709"),
            ("color_primaries", "bt709"),
        ] {
            assert_eq!(video[field], value, "{field}");
        }
        assert_eq!(video["side_data_list"], Value::Null);
        let first = self.probe("-select_streams v -show_frames -read_intervals %+#1", name);
        for hdr in ["Mastering", "Content light", "Dolby", "HDR"] {
            assert!(!first.to_string().contains(hdr), "{first}");
        }
    }

    pub fn probe(&self, what: &str, name: &str) -> Value {
        serde_json::from_slice(&self.tool("ffprobe", &format!("-of json {what} {name}"))).unwrap()
    }

    /// `kind` is `v`, `a` or `s`.
    pub fn streams(&self, name: &str, kind: &str) -> Vec<Value> {
        let found = self.probe(&format!("-select_streams {kind} -show_streams"), name);
        found["streams"].as_array().unwrap().clone()
    }

    pub fn video(&self, name: &str) -> Value {
        let [video] = self.streams(name, "v").try_into().expect("one video track");
        video
    }

    pub fn size(&self, name: &str) -> [u64; 2] {
        let video = self.video(name);
        ["width", "height"].map(|side| video[side].as_u64().unwrap())
    }

    /// When each frame is shown, in milliseconds from the first.
    pub fn times(&self, name: &str) -> Vec<i64> {
        let found = self.probe("-select_streams v -show_entries frame=pts_time", name);
        let frames = found["frames"].as_array().unwrap();
        let since_first =
            |frame: &Value| seconds(&frame["pts_time"]) - seconds(&frames[0]["pts_time"]);
        frames
            .iter()
            .map(|frame| (1e3 * since_first(frame)).round() as i64)
            .collect()
    }

    /// Every frame as a player shows it, after `filter`, in RGB.
    pub fn pixels(&self, name: &str, filter: &str) -> Vec<u8> {
        self.ffmpeg(&format!(
            "-i {name} -vsync passthrough -vf {filter} -f rawvideo -pix_fmt rgb24 -"
        ))
    }
}

pub fn seconds(field: &Value) -> f64 {
    field.as_str().unwrap().parse().unwrap()
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stderr[..], &output.stdout].concat()).into()
}

#[track_caller]
pub fn assert_says(said: &str, part: &str) {
    assert!(said.contains(part), "no {part:?} in:\n{said}");
}

/// Within what two lossy encodes and a change of matrix cost.
#[track_caller]
pub fn assert_alike(ours: &[u8], theirs: &[u8]) {
    assert_eq!(ours.len(), theirs.len());
    let sum: usize = ours
        .iter()
        .zip(theirs)
        .map(|(a, b)| usize::from(a.abs_diff(*b)))
        .sum();
    let mean = sum as f64 / ours.len() as f64;
    assert!(mean < 4.0, "the pictures differ by {mean:.1} codes");
}
