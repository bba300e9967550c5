//! The generated clips: one group of pictures each, repeated into a long file when it is needed.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gst_hw_tests::Picture;
use gst_video::VideoFormat;

pub const PQ: &str = "bt2100-pq";

pub struct Clip {
    pub name: &'static str,
    pub size: (u32, u32),
    /// What a decoder gives.
    pub format: VideoFormat,
    /// Frames between keyframes. Every frame whose number is a multiple of it is the same picture.
    pub gop: u64,
    encoder: &'static str,
    kbit_per_second: u32,
    /// For FFmpeg, beside the encoder's usual ones.
    options: &'static str,
    /// The long file's length, enough for every engine of a large GPU.
    groups: u32,
    /// The frame rate and the strength of the grain, for a clip that has only its own `options`.
    recipe: Option<(u32, u32)>,
}

const fn clip(
    name: &'static str,
    size: (u32, u32),
    encoder: &'static str,
    kbit_per_second: u32,
    groups: u32,
) -> Clip {
    let format = if matches!(encoder.as_bytes(), b"libx265") {
        VideoFormat::P01010le
    } else {
        VideoFormat::Nv12
    };
    Clip {
        name,
        size,
        format,
        gop: 48,
        encoder,
        kbit_per_second,
        options: "",
        groups,
        recipe: None,
    }
}

impl Clip {
    fn pixel_format(&self) -> &str {
        match self.format {
            VideoFormat::Nv12 => "nv12",
            _ => "p010le",
        }
    }

    /// What FFmpeg needs to read the clip's still.
    pub fn raw_options(&self) -> String {
        let (width, height) = self.size;
        format!(
            "-f rawvideo -pix_fmt {} -s {width}x{height}",
            self.pixel_format()
        )
    }
}

pub const HEVC_4K: Clip = clip("hevc-4k.mp4", (3840, 2160), "libx265", 28_000, 200);
pub const HEVC_4K_LONG_GOP: Clip = Clip {
    gop: 250,
    ..clip("hevc-4k-250.mp4", (3840, 2160), "libx265", 14_000, 60)
};
pub const H264_1080P: Clip = clip("h264-1080p.mp4", (1920, 1080), "libx264", 7_000, 600);
pub const HEVC_1080P: Clip = clip("hevc-1080p.mp4", (1920, 1080), "libx265", 7_000, 700);
/// With no B-frames.
pub const LIVE_1080P: Clip = Clip {
    options: "-tune zerolatency",
    ..clip("live-1080p.mp4", (1920, 1080), "libx265", 7_000, 1)
};
pub const H264_1080I: Clip = Clip {
    options: "-vf interlace,setpts=N/30/TB -r 30 -flags +ildct+ilme",
    ..clip("h264-1080i.mp4", (1920, 1080), "libx264", 9_000, 600)
};
/// The clips from which frames are sampled have their encoders' default rate control.
pub const SAMPLED_1080P: Clip = Clip {
    gop: 60,
    recipe: Some((30, 6)),
    options: "-preset veryfast -pix_fmt yuv420p",
    ..clip("sampled-1080p.mp4", (1920, 1080), "libx264", 6_000, 100)
};
pub const SAMPLED_4K: Clip = Clip {
    recipe: Some((24, 6)),
    options: "-preset ultrafast -pix_fmt yuv420p10le -x265-params log-level=error:keyint=48:open-gop=0",
    ..clip("sampled-4k.mp4", (3840, 2160), "libx265", 18_000, 50)
};
/// It has a second keyframe after 250 frames.
pub const SAMPLED_360P: Clip = Clip {
    gop: 300,
    recipe: Some((30, 4)),
    options: "-preset fast -pix_fmt yuv420p",
    ..clip("sampled-360p.mp4", (640, 360), "libx264", 700, 1)
};
pub const OTHERS: [Clip; 4] = [
    clip("h264-360p.mp4", (640, 360), "libx264", 800, 3000),
    clip("h264-4k.mp4", (3840, 2160), "libx264", 12_000, 200),
    clip("vp9-1080p.webm", (1920, 1080), "libvpx-vp9", 4_000, 700),
    clip("hevc-8k.mp4", (7680, 4320), "libx265", 12_000, 60),
];

pub struct Clips {
    folder: PathBuf,
    ffmpeg: PathBuf,
    scratch: tempfile::TempDir,
}

impl Clips {
    pub fn new(folder: PathBuf, ffmpeg: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&folder)?;
        let scratch = tempfile::tempdir()?;
        Ok(Self {
            folder,
            ffmpeg,
            scratch,
        })
    }

    pub fn make_all(&self) -> Result<()> {
        let mut clips = [
            HEVC_4K,
            HEVC_4K_LONG_GOP,
            H264_1080P,
            H264_1080I,
            HEVC_1080P,
            LIVE_1080P,
            SAMPLED_1080P,
            SAMPLED_4K,
            SAMPLED_360P,
        ]
        .into_iter()
        .chain(OTHERS);
        clips.try_for_each(|clip| self.short(&clip).map(drop))
    }

    /// A moving pattern with grain, so that the bit rate is reached.
    pub fn short(&self, clip: &Clip) -> Result<PathBuf> {
        let (width, height) = clip.size;
        let (fps, grain) = clip.recipe.unwrap_or((30, 7));
        let source = format!("testsrc2=size={width}x{height}:rate={fps},noise=alls={grain}:allf=t");
        let tuning = match clip.encoder {
            "libx265" => {
                "-preset superfast -pix_fmt yuv420p10le -color_primaries bt2020 -color_trc smpte2084 \
                 -colorspace bt2020nc -color_range tv -x265-params log-level=error"
            }
            "libx264" => "-preset veryfast -pix_fmt yuv420p",
            _ => "-deadline realtime -cpu-used 8 -pix_fmt yuv420p",
        };
        let Clip {
            gop,
            encoder,
            kbit_per_second: rate,
            options,
            ..
        } = clip;
        let tuning = match clip.recipe {
            Some(_) => String::new(),
            None => format!("-g {gop} -maxrate {rate}k -bufsize {rate}k {tuning}"),
        };
        let options = format!("-frames:v {gop} -c:v {encoder} -b:v {rate}k {tuning} {options}");
        self.make(
            self.folder.join(clip.name),
            "-f lavfi",
            Path::new(&source),
            &options,
        )
    }

    pub fn long(&self, clip: &Clip) -> Result<PathBuf> {
        self.repeat(clip, clip.groups, self.scratch.path().join(clip.name))
    }

    pub fn repeated(&self, clip: &Clip, times: u32) -> Result<PathBuf> {
        self.repeat(
            clip,
            times,
            self.scratch.path().join(format!("{times}-{}", clip.name)),
        )
    }

    pub fn with_sound(&self, clip: &Clip, times: u32) -> Result<PathBuf> {
        let output = self
            .scratch
            .path()
            .join(format!("loud-{times}-{}", clip.name));
        let options = "-f lavfi -i sine -c:v copy -c:a aac -shortest";
        self.make(output, "", &self.repeated(clip, times)?, options)
    }

    fn repeat(&self, clip: &Clip, times: u32, output: PathBuf) -> Result<PathBuf> {
        let repeat = format!("-stream_loop {}", times - 1);
        self.make(output, &repeat, &self.short(clip)?, "-c copy")
    }

    /// The clip's first frame as a raw file, decoded in software.
    pub fn still_file(&self, clip: &Clip) -> Result<PathBuf> {
        self.frame_file(clip, 0)
    }

    fn frame_file(&self, clip: &Clip, number: u64) -> Result<PathBuf> {
        let format = clip.pixel_format();
        let options = format!(
            "-vf trim=start_frame={number} -fps_mode passthrough -frames:v 1 -pix_fmt {format} -f rawvideo"
        );
        let path = self
            .scratch
            .path()
            .join(clip.name)
            .with_extension(format!("{number}.raw"));
        self.make(path, "", &self.short(clip)?, &options)
    }

    pub fn still(&self, clip: &Clip) -> Result<Picture> {
        self.frame(clip, 0)
    }

    pub fn frame(&self, clip: &Clip, number: u64) -> Result<Picture> {
        let mut file = std::fs::File::open(self.frame_file(clip, number)?)?;
        let mut result = Ok(());
        let picture = Picture::new(clip.format, clip.size.0, clip.size.1, |row| {
            if result.is_ok() {
                result = std::io::Read::read_exact(&mut file, row);
            }
        });
        Ok(result.map(|()| picture)?)
    }

    fn make(
        &self,
        output: PathBuf,
        input_options: &str,
        input: &Path,
        options: &str,
    ) -> Result<PathBuf> {
        if !output.exists() {
            let unfinished = output
                .with_file_name("unfinished")
                .with_extension(output.extension().unwrap_or_default());
            let mut command = Command::new(&self.ffmpeg);
            command
                .args(["-v", "error", "-nostdin", "-y"])
                .args(input_options.split_whitespace());
            command
                .arg("-i")
                .arg(input)
                .args(options.split_whitespace())
                .arg(&unfinished);
            let status = command.status().context("the clips need ffmpeg")?;
            ensure!(
                status.success(),
                "ffmpeg could not make {}",
                output.display()
            );
            std::fs::rename(unfinished, &output)?;
        }
        Ok(output)
    }
}
