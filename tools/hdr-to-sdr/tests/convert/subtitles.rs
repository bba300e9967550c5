//! Subtitles and chapters are kept, and subtitles can be burned in.

use gst_hw_tests::Suite;

use crate::clips::HEVC;
use crate::folder::{Folder, H264, OUT, VIDEO, assert_says, seconds};

pub fn add(suite: &mut Suite) {
    suite.test(text_subtitles_are_kept);
    suite.test(chapters_are_kept);
    suite.test(text_is_burned_in_from_a_file_or_a_track);
    suite.test(blu_ray_subtitles_are_burned_in);
    suite.test(text_keeps_its_shape_on_wide_pixels);
}

const SRT: &str = "1\n00:00:00,400 --> 00:00:01,200\n<i>Grüße</i> & a < b\n\n\
    2\n00:00:01,000 --> 00:00:01,600\nTwo\n\n";
const PQ: &str =
    "-pix_fmt yuv420p10le -color_trc smpte2084 -color_primaries bt2020 -colorspace bt2020nc";

fn cues(folder: &Folder, name: &str) -> String {
    let text = folder.ffmpeg(&format!("-i {name} -map s -f webvtt -"));
    let text = String::from_utf8(text).unwrap().replace("00:0", "");
    Vec::from_iter(text.split_whitespace().skip(1)).join(" ")
}

fn text_subtitles_are_kept() {
    let folder = Folder::new();
    folder.write("in.srt", SRT);
    for codec in ["srt", "ass", "webvtt"] {
        folder.ffmpeg(&format!(
            "{VIDEO} -i in.srt {H264} -c:s {codec} -metadata:s:s language=spa in.mkv"
        ));
        folder.succeed(&["in.mkv", "out.mkv", "-f"]);
        assert_eq!(
            cues(&folder, "out.mkv"),
            "0.400 --> 1.200 <i>Grüße</i> & a < b 1.000 --> 1.600 Two"
        );
        let kept = if codec == "ass" { "ass" } else { "subrip" };
        assert_eq!(folder.streams("out.mkv", "s")[0]["codec_name"], kept);
        folder.convert("in.mkv");
        assert_eq!(
            cues(&folder, OUT),
            "0.400 --> 1.000 Grüße & a < b 1.000 --> 1.200 Grüße & a < b Two 1.200 --> 1.600 Two"
        );
        for name in [OUT, "out.mkv"] {
            let track = &folder.streams(name, "s")[0];
            assert_eq!(track["tags"]["language"], "spa");
            assert_eq!(track["disposition"]["default"], 0);
        }
    }
    folder.succeed(&[OUT, "cut.mkv", "--start", "1.2", "--duration", "0.2"]);
    assert_eq!(cues(&folder, "cut.mkv"), "0.000 --> 0.200 Two");
}

fn chapters_are_kept() {
    let folder = Folder::new();
    let chapter = |(start, title)| {
        format!(
            "[CHAPTER]\nTIMEBASE=1/10\nSTART={start}\nEND={}\ntitle={title}\n",
            start + 6
        )
    };
    let list = [(0, "Eins"), (6, "Zwölf"), (12, "Drei")]
        .map(chapter)
        .concat();
    folder.write("list", format!(";FFMETADATA1\n{list}"));
    for (input, output, start, expected) in [
        ("in.mkv", OUT, "0", "0 Eins 0.6 Zwölf 1.2 Drei"),
        (
            "-movflags disable_chpl in.mov",
            "out.mkv",
            "0",
            "0 Eins 0.6 Zwölf 1.2 Drei",
        ),
        ("in.mp4", "out.mov", "0.8", "0 Zwölf 0.4 Drei"),
    ] {
        folder.ffmpeg(&format!("{VIDEO} -i list {H264} {input}"));
        let said = folder.succeed(&[input.rsplit(' ').next().unwrap(), output, "--start", start]);
        assert!(!said.contains("Leaving out"), "{said}");
        let found = folder.probe("-show_chapters", output);
        let words = found["chapters"].as_array().unwrap().iter().map(|chapter| {
            format!(
                "{} {}",
                seconds(&chapter["start_time"]),
                chapter["tags"]["title"].as_str().unwrap()
            )
        });
        assert_eq!(Vec::from_iter(words).join(" "), expected);
    }
}

/// What stands out from a dark video.
#[derive(Debug)]
struct Drawn {
    frames: Vec<usize>,
    /// The left, top, right and bottom of the first frame's.
    edges: [usize; 4],
    brightest: u8,
}

fn drawn(folder: &Folder) -> Drawn {
    let [width, height] = folder.size(OUT).map(|side| side as usize);
    let pixels = folder.pixels(OUT, "null");
    let frames = Vec::from_iter(pixels.chunks(3 * width * height));
    let shown = (0..frames.len()).filter(|&n| frames[n].iter().any(|&code| code > 128));
    let shown = Vec::from_iter(shown);
    let first = frames[*shown.first().expect("nothing is drawn")];
    let mut edges = [width, height, 0, 0];
    for at in (0..width * height).filter(|at| first[3 * at] > 128) {
        let (x, y) = (at % width, at / width);
        edges = [
            edges[0].min(x),
            edges[1].min(y),
            edges[2].max(x + 1),
            edges[3].max(y + 1),
        ];
    }
    let brightest = *first.iter().max().unwrap();
    Drawn {
        frames: shown,
        edges,
        brightest,
    }
}

fn dark_hdr() -> Folder {
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "-f lavfi -i color=0x202020:s=640x360:d=2 {HEVC} {PQ} in.mp4"
    ));
    folder
}

fn text_is_burned_in_from_a_file_or_a_track() {
    let folder = dark_hdr();
    folder.write("it's !.srt", SRT);
    folder.write("in.srt", SRT);
    folder.write("other.srt", "1\n00:00:00,000 --> 00:00:00,200\nOther\n");
    folder.ffmpeg("-i in.srt in.ass");
    folder.ffmpeg("-i in.mp4 -c copy -metadata:s:v rotate=90 turned.mp4");
    folder.ffmpeg("-i in.mp4 -i other.srt -i in.ass -map 0 -map 1 -map 2 -c copy -metadata:s:s:1 language=fra in.mkv");
    for (input, choice, start, frames) in [
        ("in.mp4", "it's !.srt", "0", 10..40),
        ("turned.mp4", "in.ass", "0", 10..40),
        ("in.mkv", "2", "0", 10..40),
        ("in.mkv", "fr", "0.8", 0..20),
    ] {
        folder.succeed(&[
            input,
            OUT,
            "-f",
            "--subtitles",
            choice,
            "--start",
            start,
            "--height",
            "720",
        ]);
        let (drawn, [width, _]) = (drawn(&folder), folder.size(OUT));
        let [left, top, right, bottom] = drawn.edges;
        assert_eq!(drawn.frames, Vec::from_iter(frames), "{choice}");
        // Upright, at the bottom, in the middle, and as white as it was written.
        assert!(right - left > 3 * (bottom - top) && top > 600, "{drawn:?}");
        assert!((left + right).abs_diff(width as usize) < 12, "{drawn:?}");
        assert!(drawn.brightest > 245, "{drawn:?}");
        assert_eq!(
            folder.streams(OUT, "s").len(),
            usize::from(input == "in.mkv" && start == "0")
        );
    }
}

/// A grey box of 600x90 at 660, 900 of a 1080p screen, from 0.4 to 1.2 seconds.
fn sup() -> Vec<u8> {
    let words = |words: &[u16]| Vec::from_iter(words.iter().flat_map(|word| word.to_be_bytes()));
    let runs = [0, 0xc2, 0x58, 1, 0, 0].repeat(90);
    let screen =
        |state, objects| [words(&[1920, 1080]), vec![0x10, 0, 0, state, 0, 0, objects]].concat();
    let segments = [
        (
            36_000,
            0x16,
            [screen(0x80, 1), words(&[0, 0, 660, 900])].concat(),
        ),
        (36_000, 0x14, vec![0, 0, 1, 180, 128, 128, 255]),
        (
            36_000,
            0x15,
            [vec![0, 0, 0, 0xc0, 0], words(&[544, 600, 90]), runs].concat(),
        ),
        (36_000, 0x80, vec![]),
        (108_000, 0x16, screen(0, 0)),
        (108_000, 0x80, vec![]),
    ];
    let segment = |(time, kind, body): (u32, u8, Vec<u8>)| {
        [
            &b"PG"[..],
            &time.to_be_bytes(),
            &[0, 0, 0, 0, kind],
            &words(&[body.len() as u16]),
            &body,
        ]
        .concat()
    };
    segments.map(segment).concat()
}

fn blu_ray_subtitles_are_burned_in() {
    let folder = dark_hdr();
    folder.write("in.sup", sup());
    folder.ffmpeg("-copyts -i in.mp4 -i in.sup -map 0 -map 1 -c copy in.mkv");
    for (input, choice) in [("in.mp4", "in.sup"), ("in.mkv", "1")] {
        folder.succeed(&[input, OUT, "-f", "--subtitles", choice]);
        let drawn = drawn(&folder);
        assert_eq!(drawn.frames, Vec::from_iter(10..30));
        assert_eq!(drawn.edges, [220, 300, 420, 330]);
        // Blended ahead of the tone mapper, it would be a thousand nits and so white.
        assert!(drawn.brightest.abs_diff(191) < 10, "{drawn:?}");
    }
    assert_says(&folder.convert("in.mkv"), "only text subtitles are kept");
}

fn text_keeps_its_shape_on_wide_pixels() {
    let folder = Folder::new();
    folder.write("in.srt", SRT);
    let widths = ["640x360", "320x360,setsar=2"].map(|size| {
        folder.ffmpeg(&format!("-f lavfi -i color=d=0.6:s={size} {H264} in.mp4"));
        folder.succeed(&[
            "in.mp4",
            OUT,
            "-f",
            "--subtitles",
            "in.srt",
            "--height",
            "360",
        ]);
        let [left, _, right, _] = drawn(&folder).edges;
        right - left
    });
    assert!(widths[0].abs_diff(widths[1]) < widths[0] / 10, "{widths:?}");
}
