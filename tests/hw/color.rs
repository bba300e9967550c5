//! Colour comes from the stream, by every route to `cltonemap`.

use std::path::{Path, PathBuf};

use gst::prelude::*;
use gst_hw_meta::Api;
use gst_hw_meta::hdr::HdrMeta;
use gst_hw_tests::tagged::{self, Bars, SDR_SINK, bars, distance, made, reading};
use gst_hw_tests::{Pipeline, Suite, TIMEOUT};

use crate::hwnvdec::clips;

pub fn add(suite: &mut Suite) {
    let has_nvdec = suite.devices().iter().any(|device| device.api == Api::Cuda);
    suite.test(equal_pixels_give_equal_output_wherever_the_tags_are);
    suite.test(full_range_hlg_by_sei_and_pq_in_an_sdr_container_give_their_codes);
    suite.test(each_stock_decoder_passes_on_what_is_stated_and_guesses_nothing);
    suite.test(a_matrix_or_transfer_that_we_lack_is_an_error_that_names_it);
    suite.test(autoplugging_adds_to_the_stock_parser_and_leaves_remuxing_alone);
    let has_media = gst_hw_tests::media().is_some();
    suite.test_if(
        has_media,
        "HW_TEST_MEDIA",
        autopluggers_reshape_dolby_vision_5,
    );
    suite.test_if(
        has_nvdec,
        "an NVIDIA GPU",
        hwnvdec_gives_equal_output_wherever_the_tags_are,
    );
    suite.test_if(
        has_nvdec,
        "an NVIDIA GPU",
        hwnvdec_reads_the_sei_and_reports_unnamed_codes,
    );
}

const NAMING_HDRPARSE: &str = "parsebin ! hdrparse ! decodebin";
const NVDEC: &str = "parsebin ! hwnvdec";
const ROUTES: [&str; 5] = [
    NAMING_HDRPARSE,
    "decodebin",
    "decodebin3",
    "playbin",
    "playbin3",
];

/// A pipeline from `file` through `route` and `filter` to [`SDR_SINK`].
fn open(file: &Path, route: &str, filter: &str) -> Pipeline {
    if !route.starts_with("playbin") {
        let (first, rest) = route.split_once(" ! ").unwrap_or((route, "identity"));
        return reading(file, first, &format!("{rest} ! {filter} ! {SDR_SINK}"));
    }
    let pipeline = Pipeline::new(&format!("{route} flags=video+native-video"));
    pipeline.set_property("video-filter", gst::parse::launch(filter).unwrap());
    pipeline.set_property("video-sink", gst::parse::launch(SDR_SINK).unwrap());
    pipeline.set_property("uri", glib::filename_to_uri(file, None).unwrap());
    pipeline
}

fn first_frame(pipeline: &Pipeline) -> gst::Sample {
    pipeline.play();
    let started = pipeline.state(TIMEOUT).0;
    assert_eq!(
        started,
        Ok(gst::StateChangeSuccess::Success),
        "{:?}",
        pipeline.wait()
    );
    pipeline.pull("sink").expect("a frame")
}

fn shown(file: &Path, route: &str) -> Bars {
    let start = |seconds| {
        let pipeline = open(file, route, "cltonemap");
        pipeline.play();
        let is_stalled = pipeline.state(gst::ClockTime::from_seconds(seconds)).0
            == Ok(gst::StateChangeSuccess::Async);
        // On a busy machine, 1.22's playbin3 stalls at one start in twenty, with stock elements too.
        (route != "playbin3" || !is_stalled).then_some(pipeline)
    };
    let pipeline = [1, 1, 2, 4, 30, 60].into_iter().find_map(start);
    bars(&first_frame(&pipeline.expect("playbin3 starts")))
}

fn assert_equal_output(routes: &[&str], skips: impl Fn(&tagged::Case) -> bool) {
    let mut wrong = Vec::new();
    for case in tagged::cases(30) {
        if case.is_lost_by_qtdemux() || skips(&case) {
            continue;
        }
        let (file, expected) = (case.file(&clips::folder()), case.expected());
        for route in routes {
            if route.ends_with('3') && case.is_missed_by_parsebin() {
                continue;
            }
            let found = shown(&file, route);
            if distance(found, expected) > 1 {
                wrong.push(format!("{case}, {route}: {found:?} for {expected:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn equal_pixels_give_equal_output_wherever_the_tags_are() {
    assert_equal_output(&ROUTES, |_| false);
}

fn hwnvdec_gives_equal_output_wherever_the_tags_are() {
    // Not every GPU decodes AV1.
    assert_equal_output(&[NVDEC], |case| case.codec == "av1");
}

/// Four grey bars of these luma codes.
fn grey(name: &str, format: &str, [a, b, c, d]: [u16; 4], options: &str) -> PathBuf {
    let chroma = if format.contains("10") { 512 } else { 128 };
    let source = format!(
        "nullsrc=s=320x180:d=0.2,format={format},\
         geq='if(lt(X,80),{a},if(lt(X,160),{b},if(lt(X,240),{c},{d})))':{chroma}:{chroma}"
    );
    made(&clips::folder(), name, |ffmpeg| {
        ffmpeg.args(["-f", "lavfi", "-i", &source]);
        ffmpeg.args(options.split_whitespace());
    })
}

const BT709: &str = "-colorspace bt709 -color_primaries bt709 -color_trc bt709";
const BT2020_HEVC: &str = "-color_range tv -colorspace bt2020nc -color_primaries bt2020 \
    -c:v libx265 -x265-params log-level=none:lossless=1";
const HLG_CODES: [u8; 4] = [47, 101, 164, 234];

fn hlg_by_sei(container: &str) -> PathBuf {
    let options = format!("{BT2020_HEVC}:atc-sei=18 -color_trc bt2020-10");
    let name = format!("hlg-by-sei.{container}");
    grey(&name, "yuv420p10le", [240, 502, 721, 940], &options)
}

#[track_caller]
fn assert_luma(file: &Path, route: &str, expected: [u8; 4]) {
    let found = shown(file, route);
    let is_right = distance(found, expected.map(|luma| [luma, 128, 128])) <= 1;
    assert!(is_right, "{file:?}, {route}: {found:?}");
}

fn full_range_hlg_by_sei_and_pq_in_an_sdr_container_give_their_codes() {
    let options = format!("-color_range pc {BT709} -c:v libx264 -crf 5");
    let full_range = grey("full-range.mp4", "yuvj420p", [0, 20, 235, 255], &options);
    let options = format!("{BT2020_HEVC} -color_trc smpte2084");
    let pq = grey("pq.mp4", "yuv420p10le", [195, 327, 509, 723], &options);
    let mislabelled = made(&clips::folder(), "pq-tagged-bt709.mp4", |ffmpeg| {
        ffmpeg.arg("-i").arg(pq).args(["-c", "copy"]);
        ffmpeg.args(BT709.split(' '));
    });
    let options = "-colorspace bt2020nc -color_primaries bt2020 -color_trc bt2020-10 \
        -c:v libx264 -qp 1 -x264-params alternative-transfer=arib-std-b67";
    let h264 = grey(
        "hlg-by-sei.h264.mkv",
        "yuv420p10le",
        [240, 502, 721, 940],
        options,
    );
    for route in ROUTES {
        assert_luma(&full_range, route, [16, 33, 218, 235]);
        assert_luma(&mislabelled, route, [31, 62, 142, 234]);
        assert_luma(&hlg_by_sei("mp4"), route, HLG_CODES);
        assert_luma(&h264, route, HLG_CODES);
    }
    // The others expose a transport stream's video before anything can follow its parser.
    for route in [NAMING_HDRPARSE, "decodebin", "playbin"] {
        assert_luma(&hlg_by_sei("ts"), route, HLG_CODES);
    }
}

fn each_stock_decoder_passes_on_what_is_stated_and_guesses_nothing() {
    let x265 = "libx265 -x265-params log-level=none";
    for (codec, encoder, decoders) in [
        ("h264", "libx264", &["avdec_h264", "openh264dec"][..]),
        ("hevc", x265, &["avdec_h265", "libde265dec"]),
        ("av1", "libaom-av1 -cpu-used 8", &["av1dec"]),
        ("vp9", "libvpx-vp9", &["avdec_vp9", "vp9dec"]),
        ("mpeg2", "mpeg2video", &["avdec_mpeg2video"]),
    ] {
        let clip = |name, tags| {
            let (name, options) = (
                format!("{name}.{codec}.mkv"),
                format!("-c:v {encoder} {tags}"),
            );
            grey(&name, "yuv420p", [30, 90, 130, 170], &options)
        };
        let pq =
            "-colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084 -color_range tv";
        for decoder in decoders {
            let colorimetry = |file: PathBuf| {
                let rest = format!("hdrparse ! {decoder} ! appsink name=sink sync=false");
                let rest = rest.replace("! openh264dec", "! h264parse ! openh264dec");
                let frame = first_frame(&reading(&file, "parsebin", &rest));
                let fields = frame.caps().unwrap().structure(0).unwrap();
                fields.get("colorimetry").unwrap_or("2:0:0:0".to_owned())
            };
            assert_eq!(colorimetry(clip("pq", pq)), "bt2100-pq", "{decoder}");
            assert_eq!(colorimetry(clip("untagged", "")), "2:0:0:0", "{decoder}");
        }
    }
}

/// Streams whose container says BT.709, with the words of the error that each must give.
fn unconvertible() -> Vec<(PathBuf, &'static str)> {
    let options = format!("{BT709} -c:v libx264");
    let plain = grey("bt709.h264.mkv", "yuv420p", [30, 90, 130, 170], &options);
    let cases = [
        ("matrix_coefficients=8", "YCgCo matrix"),
        ("matrix_coefficients=10", "constant-luminance matrix"),
        ("matrix_coefficients=12", "chroma-derived matrix"),
        ("matrix_coefficients=14", "ICtCp matrix"),
        ("transfer_characteristics=9", "logarithmic transfer"),
        ("transfer_characteristics=11", "xvYCC transfer"),
        ("transfer_characteristics=17", "ST 428 transfer"),
    ];
    let relabel = |(change, words): (&str, _)| {
        let name = format!("{}.mkv", change.replace('=', "-"));
        let file = made(&clips::folder(), &name, |ffmpeg| {
            ffmpeg.arg("-i").arg(&plain).args(["-c", "copy", "-bsf:v"]);
            ffmpeg.arg(format!("h264_metadata={change}"));
        });
        (file, words)
    };
    cases.map(relabel).into()
}

fn assert_refused(route: &str) {
    for (file, words) in unconvertible() {
        let error = open(&file, route, "cltonemap").run().unwrap_err();
        assert!(error.contains(words), "{route}: {error}");
        let cured = open(&file, route, "cltonemap input-colorimetry=bt709");
        assert_eq!(bars(&first_frame(&cured))[1], [90, 128, 128]);
    }
}

fn a_matrix_or_transfer_that_we_lack_is_an_error_that_names_it() {
    assert_refused(NAMING_HDRPARSE);
    assert_refused("playbin");
    for (file, _) in unconvertible() {
        assert_eq!(reading(&file, "decodebin", "fakesink").run(), Ok(()));
    }
}

fn hwnvdec_reads_the_sei_and_reports_unnamed_codes() {
    assert_luma(&hlg_by_sei("ts"), NVDEC, HLG_CODES);
    assert_refused("matroskademux ! hwnvdec");
}

fn autoplugging_adds_to_the_stock_parser_and_leaves_remuxing_alone() {
    let pipeline = reading(
        &hlg_by_sei("mp4"),
        "parsebin",
        "mp4mux fragment-duration=1 ! fakesink",
    );
    assert_eq!(pipeline.run(), Ok(()));
    let only = |factory| {
        let found = pipeline.iterate_all_by_element_factory_name(factory);
        let [element] = found
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .try_into()
            .unwrap();
        element
    };
    let caps = |element: gst::Element| element.static_pad("src").unwrap().current_caps();
    assert_eq!(caps(only("h265parse")), caps(only("hdrautoparse")));
}

fn autopluggers_reshape_dolby_vision_5() {
    let file = clips::real("dv5_sparks.mp4");
    let frame = first_frame(&reading(&file, "decodebin", "appsink name=sink"));
    let meta = HdrMeta::from_buffer(frame.buffer().unwrap());
    assert!(meta.is_some_and(|meta| meta.reshaping.is_some()));
    let expected = shown(&file, NAMING_HDRPARSE);
    for route in ROUTES {
        assert_eq!(shown(&file, route), expected, "{route}");
    }
}
