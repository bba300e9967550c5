//! The streams that the tests decode. FFmpeg encodes each when it is first needed, into the folder
//! that `HW_TEST_CLIPS` names, so a machine whose FFmpeg has no encoders can be given them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use gst::prelude::*;
use gst_hw_bitstream::nal::{self, Framing};

const X264: &str = "-c:v libx264 -preset veryfast -crf 28";
const X265: &str =
    "-c:v libx265 -preset ultrafast -crf 28 -x265-params log-level=0:scenecut=0:rc-lookahead=10";
const VP9: &str = "-c:v libvpx-vp9 -b:v 300k -cpu-used 4 -g 24";
const SMALL: &str = "testsrc2=s=320x180:r=25:d=6";
const SHORT: &str = "testsrc2=s=320x180:r=25:d=2";

/// Each clip's name, source and encoder. The last string goes on from the encoder's options.
const RECIPES: &[(&str, &str, &str, &str)] = &[
    ("closed.h264.mp4", SMALL, X264, " -g 20"),
    (
        "open.h264.mkv",
        SMALL,
        X264,
        " -x264-params open-gop=1:keyint=20:b-adapt=0:scenecut=0",
    ),
    (
        "refresh.h264.mkv",
        SMALL,
        X264,
        " -tune zerolatency -g 20 -intra-refresh 1",
    ),
    ("instant.h264.mkv", SHORT, X264, " -tune zerolatency -g 20"),
    (
        "interlaced.h264.ts",
        SHORT,
        X264,
        " -g 20 -flags +ildct -x264-params tff=1",
    ),
    (
        "wide.h264.mp4",
        "testsrc2=s=322x182:r=25:d=1",
        X264,
        " -vf setsar=4/3 -colorspace bt709",
    ),
    (
        "tabled.h264.mkv",
        SHORT,
        X264,
        " -tune zerolatency -maxrate 300k -bufsize 300k -x264-params cqm4=6,9,12,15,9,12,15,18,12,15,18,21,15,18,21,24:nal-hrd=vbr:interlaced=1:chromaloc=1:overscan=show",
    ),
    (
        "cropped.h264",
        SHORT,
        X264,
        " -bsf:v h264_metadata=crop_left=8:crop_top=6",
    ),
    (
        "cropped.h265",
        SHORT,
        X265,
        " -bsf:v hevc_metadata=crop_left=8:crop_top=6",
    ),
    ("fields.h265.mkv", SHORT, X265, ":interlace=bff:bframes=0"),
    ("deep.h264.mp4", SHORT, X264, " -pix_fmt yuv422p10le"),
    (
        "open.h265.mp4",
        SMALL,
        X265,
        ":keyint=20:b-adapt=0:bframes=4",
    ),
    (
        "open.h265.mkv",
        SMALL,
        X265,
        ":keyint=21:b-adapt=0:bframes=5:temporal-layers=1",
    ),
    (
        "closed.h265.mp4",
        SMALL,
        X265,
        ":keyint=20:min-keyint=20:open-gop=0:radl=2:b-adapt=0",
    ),
    (
        "closed-hdr.h265.mp4",
        SHORT,
        X265,
        ":keyint=20:open-gop=0:colorprim=bt2020:transfer=smpte2084:colormatrix=bt2020nc -pix_fmt yuv420p10le",
    ),
    ("once.h265", SMALL, X265, ":keyint=20"),
    (
        "instant.h265.mkv",
        SHORT,
        X265,
        ":keyint=20 -tune zerolatency",
    ),
    ("444.h265.mp4", SHORT, X265, ":keyint=20 -pix_fmt yuv444p"),
    (
        "444p10.h265.mp4",
        SHORT,
        X265,
        ":keyint=20 -pix_fmt yuv444p10le",
    ),
    (
        "444p12.h265.mp4",
        SHORT,
        X265,
        ":keyint=20 -pix_fmt yuv444p12le",
    ),
    (
        "420p12.h265.mp4",
        SHORT,
        X265,
        ":keyint=20 -pix_fmt yuv420p12le",
    ),
    ("rgb.h265.mp4", SHORT, X265, ":keyint=20 -pix_fmt gbrp"),
    (
        "large10.h265",
        "testsrc2=s=640x360:r=25:d=2",
        X265,
        ":keyint=20 -pix_fmt yuv420p10le",
    ),
    (
        "large8.h265",
        "testsrc2=s=640x360:r=25:d=2",
        X265,
        ":keyint=20",
    ),
    (
        "hdr.h265.mp4",
        SHORT,
        X265,
        ":keyint=20:repeat-headers=1:colorprim=bt2020:transfer=smpte2084:colormatrix=bt2020nc\
         :max-cll=900,300:master-display=G(8500,39850)B(6550,2300)R(35400,14600)WP(15635,16450)\
         L(10000000,50) -pix_fmt yuv420p10le",
    ),
    (
        "hidden.vp8.webm",
        SMALL,
        "-c:v libvpx -b:v 300k -g 24",
        " -auto-alt-ref 1 -lag-in-frames 16",
    ),
    (
        "repeats.vp9.webm",
        SMALL,
        VP9,
        " -auto-alt-ref 6 -lag-in-frames 25",
    ),
    ("odd.vp9.webm", SHORT, VP9, " -vf scale=321:181"),
    ("420p12.vp9.webm", SHORT, VP9, " -pix_fmt yuv420p12le"),
    ("tiny.vp9.webm", "testsrc2=s=96x64:r=25:d=1", VP9, ""),
    (
        "444.vp9.webm",
        "testsrc2=s=320x180:r=25:d=1",
        VP9,
        " -pix_fmt yuv444p",
    ),
    (
        "plain.av1.mkv",
        SHORT,
        "-c:v libaom-av1 -cpu-used 8 -g 24",
        "",
    ),
    (
        "grain.av1.mkv",
        SMALL,
        "-c:v libaom-av1 -cpu-used 8 -g 48",
        " -aom-params film-grain-test=1",
    ),
    (
        "layered.av1.mkv",
        SHORT,
        "-c:v libsvtav1 -preset 10 -g 24",
        " -svtav1-params film-grain=10",
    ),
    (
        "tall.h264.mp4",
        "testsrc2=s=180x320:r=25:d=1",
        X264,
        " -refs 8",
    ),
    (
        "webcam.mjpeg",
        "gradients=s=320x180:r=25:d=1",
        "-c:v mjpeg -q:v 3 -pix_fmt yuvj422p -huffman default",
        "",
    ),
    (
        "open.mpeg2.ts",
        SMALL,
        "-c:v mpeg2video -q:v 4 -g 18 -bf 2",
        "",
    ),
    (
        "open.mpeg1.mkv",
        SHORT,
        "-c:v mpeg1video -q:v 4 -g 18 -bf 2",
        "",
    ),
    ("open.mpeg4.mp4", SHORT, "-c:v mpeg4 -q:v 4 -g 18 -bf 2", ""),
    ("instant.mpeg4.mkv", SHORT, "-c:v mpeg4 -q:v 4 -g 18", ""),
    (
        "420.mjpeg",
        SHORT,
        "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p",
        "",
    ),
    (
        "large.mjpeg",
        "testsrc2=s=1920x1080:r=25:d=0.4",
        "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p",
        "",
    ),
    (
        "422.mjpeg",
        "gradients=s=320x180:r=25:d=1",
        "-c:v mjpeg -q:v 3 -pix_fmt yuvj422p",
        "",
    ),
    (
        "444.mjpeg",
        "gradients=s=320x180:r=25:d=1",
        "-c:v mjpeg -q:v 3 -pix_fmt yuvj444p",
        "",
    ),
    (
        "audio.h264.mp4",
        "testsrc2=s=320x180:r=25:d=20[out0];sine=d=20[out1]",
        X264,
        " -g 48",
    ),
];

pub fn folder() -> PathBuf {
    let usual = || PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("hwnvdec");
    std::env::var_os("HW_TEST_CLIPS").map_or_else(usual, PathBuf::from)
}

pub fn generated(name: &str) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let folder = folder();
    let clip = folder.join(name);
    let _guard = ONE_AT_A_TIME.lock();
    if clip.exists() {
        return clip;
    }
    std::fs::create_dir_all(&folder).unwrap();
    let scratch = tempfile::tempdir_in(&folder).unwrap();
    let unfinished = scratch.path().join(name);
    match name {
        "scaled.vp9.webm" => encode_with_reference_scaling(&unfinished),
        "growing.av1.mkv" => encode_with_small_keyframes(&unfinished),
        _ => encode(name, scratch.path()),
    }
    if name == "once.h265" {
        drop_repeated_parameter_sets(&unfinished);
    }
    std::fs::rename(unfinished, &clip).unwrap();
    clip
}

fn encode(name: &str, folder: &Path) {
    let (_, source, encoder, more) = RECIPES.iter().find(|r| r.0 == name).expect("a recipe");
    // libvpx makes hidden frames only in its second pass.
    let passes: &[&str] = if more.contains("alt-ref") {
        &["-pass 1", "-pass 2"]
    } else {
        &[""]
    };
    for pass in passes {
        let status = Command::new("ffmpeg")
            .args(["-v", "error", "-nostdin", "-y", "-f", "lavfi", "-i", source])
            .args(format!("{encoder}{more} {pass} {name}").split_whitespace())
            .env("SVT_LOG", "1")
            .current_dir(folder)
            .status();
        assert!(
            status.expect("ffmpeg is installed").success(),
            "cannot make {name}"
        );
    }
}

/// As in a video call, libvpx shrinks the frames with no keyframe while it is short of bits, and
/// grows them again when the picture is calm.
fn encode_with_reference_scaling(clip: &Path) {
    let pipeline = gst_hw_tests::Pipeline::new(
        "videotestsrc name=source num-buffers=400 pattern=snow \
         ! video/x-raw,format=I420,width=640,height=360,framerate=25/1 \
         ! vp9enc resize-allowed=true end-usage=cbr target-bitrate=60000 lag-in-frames=0 deadline=1 \
         cpu-used=8 keyframe-max-dist=200 ! webmmux ! filesink name=file",
    );
    pipeline.element("file").set_property("location", clip);
    let pad = pipeline.element("source").static_pad("src").unwrap();
    pad.add_probe(gst::PadProbeType::BUFFER, |pad, info| {
        if info.buffer().is_some_and(|buffer| buffer.offset() == 205) {
            pad.parent()
                .unwrap()
                .set_property_from_str("pattern", "ball");
        }
        gst::PadProbeReturn::Ok
    });
    pipeline.run().unwrap();
}

fn encode_with_small_keyframes(clip: &Path) {
    let pipeline = gst_hw_tests::Pipeline::new(
        "videotestsrc num-buffers=10 ! video/x-raw,format=I420,width=640,height=360 \
         ! av1enc cpu-used=5 resize-mode=fixed resize-kf-denominator=16 resize-denominator=8 \
         ! av1parse ! matroskamux ! filesink name=file",
    );
    pipeline.element("file").set_property("location", clip);
    pipeline.run().unwrap();
}

fn drop_repeated_parameter_sets(clip: &Path) {
    let stream = std::fs::read(clip).unwrap();
    let mut seen = HashSet::new();
    let is_news =
        |unit: &&[u8]| !matches!(nal::hevc_type(unit), Some(32..=34)) || seen.insert(unit.to_vec());
    let kept = nal::units(&stream, Framing::AnnexB).filter(is_news);
    let kept: Vec<_> = kept.flat_map(|unit| [&[0, 0, 0, 1], unit]).collect();
    std::fs::write(clip, kept.concat()).unwrap();
}

pub fn real(name: &str) -> PathBuf {
    gst_hw_tests::media()
        .expect("HW_TEST_MEDIA is set")
        .join(name)
}
