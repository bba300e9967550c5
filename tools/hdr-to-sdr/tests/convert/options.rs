//! Each option does what it says, and each bad value is named.

use gst_hw_tests::Suite;

use crate::clips::{BT709, HEVC, beep, numbered};
use crate::folder::{Folder, H264, OUT, VIDEO, assert_alike, assert_says, seconds, text};

pub fn add(suite: &mut Suite) {
    suite.test(height_scales_the_upright_picture_to_square_pixels);
    suite.test(crf_sets_the_quality);
    suite.test(a_cut_is_exact_and_in_step);
    suite.test(a_cut_between_frames_starts_at_the_next);
    suite.test(encoder_chooses_the_codec);
    suite.test(the_extension_chooses_the_container);
    suite.test(the_date_and_the_place_are_kept);
    suite.test(each_bad_value_is_named);
}

fn height_scales_the_upright_picture_to_square_pixels() {
    let folder = Folder::new();
    folder.ffmpeg(&format!("{VIDEO} -t 0.2 {BT709} {H264} plain.mp4"));
    for (options, rows, columns) in [
        ("", 100, 178),
        ("-aspect 4:3", 240, 320),
        ("-metadata:s:v rotate=90", 160, 90),
    ] {
        folder.ffmpeg(&format!(
            "-i plain.mp4 -c copy {options} in.mkv -c copy {options} in.mp4"
        ));
        let input = if options.contains("aspect") {
            "in.mkv"
        } else {
            "in.mp4"
        };
        folder.succeed(&[
            input,
            OUT,
            "-f",
            "--crf",
            "5",
            "--height",
            &rows.to_string(),
        ]);
        assert_eq!(folder.size(OUT), [columns, rows]);
        assert_eq!(folder.video(OUT)["sample_aspect_ratio"], "1:1");
        let scale = format!("scale={columns}:{rows},format=gray");
        assert_alike(
            &folder.pixels(OUT, "format=gray"),
            &folder.pixels(input, &scale),
        );
    }
}

fn crf_sets_the_quality() {
    let folder = Folder::with("in.mp4");
    let encode = |options: &[&str], setting: &str| {
        folder.succeed(&[&["in.mp4", OUT, "-f"], options].concat());
        let video = folder.ffmpeg("-i out.mp4 -an -c copy -f rawvideo -");
        assert!(
            String::from_utf8_lossy(&video).contains(setting),
            "{options:?}"
        );
        video.len()
    };
    let usual = encode(&[], "crf=19.0");
    assert!(encode(&["--crf", "40"], "crf=40.0") < usual / 3);
    assert!(encode(&["--crf", "0"], "qp=0") > usual * 2);
    encode(&["--encoder", "x265enc", "--crf", "33"], "crf=33.0");
}

fn a_cut_is_exact_and_in_step() {
    let folder = Folder::new();
    let (video, sound) = (numbered(40), beep(35.5, 40, 8000));
    folder.ffmpeg(&format!(
        "{video} {sound} {HEVC}:keyint=40 -c:a pcm_s16le whole.mov"
    ));
    for (options, output) in [
        ("-c:a aac in.mp4", OUT),
        ("-c:a flac -output_ts_offset 3600 in.mkv", "out.mkv"),
        ("-c:a aac in.ts", "out.mov"),
    ] {
        folder.ffmpeg(&format!("-i whole.mov -c:v copy -ar 48000 {options}"));
        let input = options.rsplit(' ').next().unwrap();
        let said = folder.succeed(&[input, output, "--start", "0:35", "--duration", "2"]);
        assert!(!said.contains("warning"), "{said}");
        folder.assert_frames(output, 875..925, input);
        folder.assert_beep(output, 0.5, input);
        let length = seconds(&folder.probe("-show_format", output)["format"]["duration"]);
        assert!((length - 2.0).abs() < 0.002, "{input} lasts {length}");
    }
}

fn a_cut_between_frames_starts_at_the_next() {
    let folder = Folder::new();
    let (video, sound) = (numbered(3), beep(1.5, 3, 48_000));
    folder.ffmpeg(&format!("{video} {sound} {H264} in.mp4 {H264} in.h264"));
    folder.succeed(&["in.h264", "raw.mp4", "--start", "1.13", "--duration", "1"]);
    folder.assert_frames("raw.mp4", 29..54, "a raw stream");
    folder.succeed(&["in.mp4", OUT, "--start", "1.13"]);
    folder.assert_frames(OUT, 29..75, "an MP4");
    folder.assert_beep(OUT, 0.34, "an MP4");
    assert_eq!(seconds(&folder.video(OUT)["start_time"]), 0.0);
}

fn encoder_chooses_the_codec() {
    let folder = Folder::new();
    folder.ffmpeg(&format!("{} {H264} in.mp4", numbered(1)));
    for (encoder, output, codec) in [
        ("x265enc", OUT, "hevc"),
        ("vp9enc", "out.mkv", "vp9"),
        ("jpegenc", "out.mov", "mjpeg"),
    ] {
        folder.succeed(&["in.mp4", output, "--encoder", encoder]);
        assert_eq!(folder.video(output)["codec_name"], codec);
        folder.assert_frames(output, 0..25, encoder);
    }
    assert_eq!(folder.video(OUT)["codec_tag_string"], "hvc1");
}

fn the_extension_chooses_the_container() {
    let folder = Folder::with("in.mp4");
    folder.succeed(&["in.mp4", "--container", "mkv"]);
    let format = |name| folder.probe("-show_format", name)["format"].clone();
    assert_eq!(format("in-sdr.mkv")["format_name"], "matroska,webm");
    for (name, brand) in [(OUT, "mp42"), ("out.MOV", "qt  ")] {
        folder.succeed(&["in.mp4", name]);
        assert_eq!(format(name)["tags"]["major_brand"], brand);
        let bytes = folder.read(name);
        let place = |atom: &[u8]| bytes.windows(4).position(|found| found == atom);
        assert!(place(b"moov") < place(b"mdat"));
    }
    // The index of a Matroska file leads to its keyframes.
    assert!(
        !folder
            .ffmpeg("-xerror -ss 1 -i in-sdr.mkv -f rawvideo -")
            .is_empty()
    );
}

fn the_date_and_the_place_are_kept() {
    const PLACE: &str = "+48.8577-002.2950/";
    const DATE: &str = "2020-02-03T04:05:06.000000Z";
    let apple = "-movflags use_metadata_tags -metadata com.apple.quicktime.location.ISO6709";
    for (key, input, output) in [
        ("-metadata location", "in.mp4", "out.mkv"),
        ("-metadata location", "in.mkv", "out.mov"),
        ("-metadata location", "in.mov", OUT),
        (apple, "in.mov", OUT),
    ] {
        let folder = Folder::new();
        folder.ffmpeg(&format!("{VIDEO} -t 0.2 {H264} {key}={PLACE} -metadata creation_time={DATE} -metadata title=A,B {input}"));
        folder.succeed(&[input, output]);
        let tags = &folder.probe("-show_format", output)["format"]["tags"];
        assert_eq!(tags["creation_time"], DATE, "{input}");
        assert_eq!(
            tags.get("location").unwrap_or(&tags["LOCATION"]),
            PLACE,
            "{input}"
        );
        assert!(key == apple || tags["title"] == "A,B", "{input}: {tags}");
    }
}

fn each_bad_value_is_named() {
    let folder = Folder::with("in.mp4");
    folder.write("bad.srt", "No cue is in here.\n");
    for (option, values) in [
        (
            "--height",
            &["0", "721", "-2", "20000", "tall", "16384"][..],
        ),
        ("--crf", &["51", "-1", "1.5"]),
        ("--start", &["-1", "1:60", "soon", "nan", "1e99", "0:00:05"]),
        ("--duration", &["0", "-1", "inf"]),
        (
            "--encoder",
            &[
                "nothing",
                "fakesink",
                "avenc_aac",
                "vp8enc",
                "x264enc ! fakesink",
            ],
        ),
        ("--subtitles", &["missing.srt", "bad.srt", "0", "3", "fr"]),
        ("--container", &["webm"]),
        ("--jobs", &["0"]),
        ("--output-dir", &["bad.srt"]),
    ] {
        for value in values {
            let output = folder.run(&["in.mp4", option, value]);
            assert!(!output.status.success(), "{option} {value}");
            let said = text(&output);
            let error = &said[said.find("error: ").expect(&said)..];
            assert_says(error, option);
            assert_says(error, value);
        }
    }
    folder.refuse(&["in.mp4", "out.webm"], "out.webm");
    folder.refuse(&["in.mp4", OUT, "--container", "mkv"], "--container mkv");
    folder.refuse(
        &["in.mp4", "out.mov", "--encoder", "jpegenc", "--crf", "9"],
        "--crf 9",
    );
    folder.refuse(&["in.mp4", "in.mp4", "in.mp4"], "--output-dir");
    assert_eq!(folder.names(), ["bad.srt", "in.mp4"]);
}
