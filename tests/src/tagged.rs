//! One picture in every codec and container, with its colours stated in every place.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gst::prelude::*;
use gst_video::prelude::*;

use crate::{Pipeline, rounds, stdout};

/// Small enough to be guessed as BT.601, and large enough for NVDEC.
pub const SIZE: (usize, usize) = (256, 144);
/// The Y, Cb and Cr of four upright bars.
const BARS: [[u8; 3]; 4] = [
    [30, 128, 128],
    [90, 110, 150],
    [130, 150, 110],
    [170, 120, 120],
];

/// Each codec's name in FFmpeg's filters, and an encoder that keeps flat bars as they are.
const CODECS: [(&str, &str); 5] = [
    ("h264", "libx264 -qp 1"),
    ("hevc", "libx265 -x265-params log-level=none:qp=1"),
    ("av1", "libaom-av1 -cpu-used 8 -crf 1"),
    ("vp9", "libvpx-vp9 -lossless 1"),
    ("mpeg2", "mpeg2video -q:v 1"),
];

/// The primaries, transfer and matrix by their H.273 codes.
type Codes = [u8; 3];
const BT601: Codes = [6, 6, 6];
const BT709: Codes = [1, 1, 1];
const PQ: Codes = [9, 16, 9];
const HLG: Codes = [9, 18, 9];

/// Where the true colours are stated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Stream,
    Container,
    Both,
    /// The container states SDR of another matrix and range.
    StreamAgainstContainer,
    /// The stream states SDR.
    ContainerAgainstStream,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub codec: &'static str,
    pub container: &'static str,
    codes: Codes,
    full_range: bool,
    place: Place,
}

/// Every case that its formats can express, or a seeded `usual` number of them.
pub fn cases(usual: u64) -> Vec<Case> {
    use Place::*;
    let places = [
        Stream,
        Container,
        Both,
        StreamAgainstContainer,
        ContainerAgainstStream,
    ];
    let mut all = Vec::new();
    for (codec, _) in CODECS {
        for container in ["mp4", "mkv", "ts"] {
            for codes in [BT709, PQ, HLG] {
                for full_range in [false, true] {
                    all.extend(places.map(|place| Case {
                        codec,
                        container,
                        codes,
                        full_range,
                        place,
                    }));
                }
            }
        }
    }
    all.retain(Case::is_possible);
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    all.truncate(rounds(usual) as usize);
    all
}

impl Case {
    fn is_possible(&self) -> bool {
        let in_stream_alone = matches!(self.place, Place::Stream | Place::StreamAgainstContainer);
        let (is_hdr, is_against) = (
            self.codes != BT709,
            self.place == Place::ContainerAgainstStream,
        );
        let codec_can = match self.codec {
            // It states a matrix but no transfer.
            "vp9" => !(is_against || is_hdr && in_stream_alone),
            // It states no range.
            "mpeg2" => !(self.full_range && self.place == Place::Stream),
            _ => true,
        };
        let container_can = self.container != "ts"
            || (self.place == Place::Stream && !["vp9", "av1"].contains(&self.codec));
        codec_can && container_can && (is_hdr || !is_against)
    }

    /// Whether the truth is only in a part of MP4's `colr` box that `qtdemux` 1.22 loses: the range,
    /// and for AV1 all of it.
    pub fn is_lost_by_qtdemux(&self) -> bool {
        let is_in_container =
            [Place::Container, Place::ContainerAgainstStream].contains(&self.place);
        let is_lost = match self.codec {
            "mpeg2" => self.full_range,
            "h264" => self.full_range && self.place == Place::Container,
            "av1" => is_in_container,
            _ => false,
        };
        self.container == "mp4" && is_lost
    }

    /// Whether it takes more than the stock parser, and `parsebin` 1.22 plugs nothing after that.
    pub fn is_missed_by_parsebin(&self) -> bool {
        let has_late_caps = matches!(
            (self.codec, self.container),
            ("mpeg2", _) | ("vp9" | "av1", "mkv")
        );
        has_late_caps && [Place::Stream, Place::StreamAgainstContainer].contains(&self.place)
    }

    /// The file, which is made in `folder` unless it is there.
    pub fn file(&self, folder: &Path) -> PathBuf {
        let (_, encoder) = CODECS.iter().find(|(name, _)| *name == self.codec).unwrap();
        let [y, cb, cr] = [0, 1, 2].map(|plane| {
            let [a, b, c, d] = BARS.map(|bar| bar[plane]);
            format!("'if(lt(X,W/4),{a},if(lt(X,W/2),{b},if(lt(X,3*W/4),{c},{d})))'")
        });
        let (width, height) = SIZE;
        let source = format!("nullsrc=s={width}x{height}:d=0.2,format=yuv420p,geq={y}:{cb}:{cr}");
        let untagged = made(folder, &format!("bars.{}.mkv", self.codec), |ffmpeg| {
            ffmpeg.args(["-f", "lavfi", "-i", &source, "-c:v"]);
            ffmpeg.args(encoder.split(' '));
        });
        made(folder, &self.to_string(), |ffmpeg| {
            ffmpeg.arg("-i").arg(untagged).args(["-c", "copy"]);
            ffmpeg.args(self.stream_options().split_whitespace());
            ffmpeg.args(self.container_options().split_whitespace());
        })
    }

    fn stream_options(&self) -> String {
        let [primaries, transfer, matrix] = match self.place {
            Place::Container => [2; 3],
            Place::ContainerAgainstStream => BT709,
            _ => self.codes,
        };
        let full = u8::from(self.full_range);
        let codes = format!(
            "primaries={primaries}:transfer_characteristics={transfer}:matrix_coefficients={matrix}"
        );
        // VP9 and AV1 always state a range, and so does x265.
        let options = match (self.codec, matrix) {
            ("vp9", 1) => format!("color_range={full}:color_space=bt709"),
            ("vp9", 9) => format!("color_range={full}:color_space=bt2020"),
            ("vp9", _) => format!("color_range={full}"),
            ("av1", _) => format!("color_range={full}:color_{codes}"),
            ("h264" | "mpeg2", 2) => return String::new(),
            ("mpeg2", _) => format!("colour_{codes}"),
            _ => format!("video_full_range_flag={full}:colour_{codes}"),
        };
        format!("-bsf:v {}_metadata={options}", self.codec)
    }

    fn container_options(&self) -> String {
        let ([primaries, transfer, matrix], full_range) = match self.place {
            Place::Stream => return String::new(),
            Place::StreamAgainstContainer => (BT601, self.full_range == (self.codec == "mpeg2")),
            _ => (self.codes, self.full_range),
        };
        let range = if full_range { "pc" } else { "tv" };
        format!(
            "-color_primaries {primaries} -color_trc {transfer} -colorspace {matrix} \
             -color_range {range}"
        )
    }

    /// The bars in limited-range BT.709, as `cltonemap` makes them of pixels with the right caps.
    pub fn expected(&self) -> Bars {
        let (width, height) = SIZE;
        let range = if self.full_range { 1 } else { 2 };
        let rest = match self.codes {
            PQ => "6:14:7",
            HLG => "6:15:7",
            _ => "3:5:1",
        };
        let pipeline = Pipeline::new(&format!(
            "appsrc name=in format=time caps=video/x-raw,format=I420,width={width},height={height},\
             framerate=25/1,colorimetry=(string){range}:{rest} ! cltonemap ! {SDR_SINK}"
        ));
        let plane = |plane: usize, shift: usize| {
            let row = (0..width >> shift).map(move |x| BARS[(x << shift) * 4 / width][plane]);
            row.cycle().take((width * height) >> (2 * shift))
        };
        let pixels: Vec<_> = plane(0, 0).chain(plane(1, 1)).chain(plane(2, 1)).collect();
        pipeline.play();
        let source = pipeline.get::<gst_app::AppSrc>("in");
        source.push_buffer(gst::Buffer::from_slice(pixels)).unwrap();
        bars(&pipeline.pull("sink").unwrap())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = if self.full_range { "full" } else { "limited" };
        let (transfer, place) = (self.codes[1], self.place);
        let (codec, container) = (self.codec, self.container);
        write!(
            f,
            "transfer{transfer}-{range}-{place:?}.{codec}.{container}"
        )
    }
}

/// The file `name` in `folder`, which FFmpeg writes with the arguments from `job` unless it is there.
pub fn made(folder: &Path, name: &str, job: impl FnOnce(&mut Command)) -> PathBuf {
    let file = folder.join(name);
    if !file.exists() {
        std::fs::create_dir_all(folder).unwrap();
        let scratch = tempfile::tempdir_in(folder).unwrap();
        let mut ffmpeg = Command::new("ffmpeg");
        job(ffmpeg.args(["-v", "error", "-nostdin"]));
        stdout(ffmpeg.arg(scratch.path().join(name)));
        std::fs::rename(scratch.path().join(name), &file).unwrap();
    }
    file
}

/// The end of a pipeline whose frames [`bars`] reads.
pub const SDR_SINK: &str =
    "appsink name=sink sync=false caps=video/x-raw,format=I420,colorimetry=bt709";

/// The Y, Cb and Cr in the middle of each of four upright bars.
pub type Bars = [[u8; 3]; 4];

pub fn bars(sample: &gst::Sample) -> Bars {
    let info = gst_video::VideoInfo::from_caps(sample.caps().unwrap()).unwrap();
    let frame = gst_video::VideoFrameRef::from_buffer_ref_readable(sample.buffer().unwrap(), &info);
    let frame = frame.unwrap();
    let code = |bar: u32, plane: u32| {
        let (x, y) = (
            frame.comp_width(plane) * (2 * bar + 1) / 8,
            frame.comp_height(plane) / 2,
        );
        frame.comp_data(plane).unwrap()[(y * frame.comp_stride(plane) as u32 + x) as usize]
    };
    [0, 1, 2, 3].map(|bar| [0, 1, 2].map(|plane| code(bar, plane)))
}

/// The largest difference between two sets of bars.
pub fn distance(a: Bars, b: Bars) -> u8 {
    let pairs = a.as_flattened().iter().zip(b.as_flattened());
    pairs.map(|(a, b)| a.abs_diff(*b)).max().unwrap()
}

/// A pipeline that reads `file` into `rest`. `decodebin3` opens it as soon as they are linked.
pub fn reading(file: &Path, first: &str, rest: &str) -> Pipeline {
    let pipeline = Pipeline::new(&format!("filesrc name=file {first} name=first ! {rest}"));
    let source = pipeline.element("file");
    source.set_property("location", file);
    source.link(&pipeline.element("first")).unwrap();
    pipeline
}
