//! Sound is kept, and whatever is left out is named.

use gst_hw_tests::Suite;

use crate::folder::{Folder, H264, OUT, SOUND, VIDEO, assert_says, seconds};

pub fn add(suite: &mut Suite) {
    suite.test(aac_is_copied_untouched);
    suite.test(every_audio_track_is_kept_with_its_language);
    suite.test(tracks_that_are_left_out_are_named);
    suite.test(a_track_without_a_decoder_is_an_error_unless_another_stands_in);
    suite.test(a_broadcast_may_change_its_channels);
    suite.test(late_or_short_sound_keeps_its_place);
    suite.test(a_trimmed_clip_keeps_its_end);
    suite.test(sound_cannot_stall_a_slow_frame_rate);
}

#[track_caller]
fn assert_near(field: &serde_json::Value, expected: f64) {
    assert!(
        (seconds(field) - expected).abs() < 0.07,
        "{field} is not {expected}"
    );
}

fn aac_is_copied_untouched() {
    let folder = Folder::with("in.mkv");
    assert_says(&folder.convert("in.mkv"), "(MPEG-4 AAC): copied");
    let packets = |name| folder.ffmpeg(&format!("-i {name} -map a -c copy -f data -"));
    assert!(packets("in.mkv") == packets(OUT));
    assert_near(&folder.streams(OUT, "a")[0]["duration"], 2.0);
}

fn every_audio_track_is_kept_with_its_language() {
    let tracks = [
        ("aac", 2, "eng", "aac", 2),
        ("eac3", 6, "fra", "aac", 6),
        ("flac", 8, "deu", "aac", 6),
        ("libopus", 2, "spa", "aac", 2),
        ("libmp3lame", 1, "ita", "mp3", 1),
        ("pcm_s24le", 2, "jpn", "aac", 2),
    ];
    let options = tracks.iter().enumerate().map(|(n, (codec, channels, language, ..))| {
        format!("-map 1 -c:a:{n} {codec} -ac:a:{n} {channels} -metadata:s:a:{n} language={language} ")
    });
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "{VIDEO} {SOUND} -map 0 {H264} {} in.mkv",
        String::from_iter(options)
    ));
    assert_says(&folder.convert("in.mkv"), "mixed down to 5.1");

    let written = folder.streams(OUT, "a");
    assert_eq!(written.len(), tracks.len());
    for (track, (_, _, language, codec, channels)) in written.iter().zip(tracks) {
        assert_eq!(track["tags"]["language"], language);
        assert_eq!(track["codec_name"], codec);
        assert_eq!(track["channels"], channels);
        assert_near(&track["duration"], 2.0);
        assert_eq!(
            track["disposition"]["default"],
            i32::from(language == "eng")
        );
    }
}

fn tracks_that_are_left_out_are_named() {
    let folder = Folder::new();
    let inputs = format!("{VIDEO} -map 0 -map 0 {H264}");
    folder.ffmpeg(&format!("{inputs} -timecode 01:00:00:00 in.mov"));
    let said = folder.convert("in.mov");
    assert_says(&said, "Leaving out track 2 (H.264");
    assert_says(&said, "Leaving out a data track (timecode)");
    assert_eq!(folder.times(OUT).len(), 50);
}

fn a_track_without_a_decoder_is_an_error_unless_another_stands_in() {
    let folder = Folder::new();
    let rename = |from: &[u8; 4]| {
        let mut bytes = folder.read("known.mov");
        let at = bytes.windows(4).rposition(|code| code == from).unwrap();
        bytes[at..at + 4].copy_from_slice(b"what");
        folder.write("in.mov", bytes);
    };
    let inputs = format!("{VIDEO} {SOUND} -map 0 -map 1 -map 1 {H264} -c:a:1 pcm_s16le");
    folder.ffmpeg(&format!("{inputs} known.mov"));
    rename(b"sowt");
    assert_says(&folder.convert("in.mov"), "no decoder for it is installed");
    rename(b"avc1");
    folder.refuse(&["in.mov"], "no decoder for its video");
    folder.ffmpeg(&format!("{inputs} -metadata:s:a:1 language=fra known.mov"));
    rename(b"sowt");
    folder.refuse(&["in.mov"], "no decoder for its sound, track 3");
}

fn a_broadcast_may_change_its_channels() {
    for codec in ["ac3", "aac"] {
        let folder = Folder::new();
        let part = |(start, channels)| {
            folder.ffmpeg(&format!("{VIDEO} {SOUND} {H264} -c:a {codec} -ac {channels} -output_ts_offset {start} -f mpegts -"))
        };
        folder.write("in.ts", [(2, 2), (4, 6)].map(part).concat());
        folder.convert("in.ts");
        let sound = &folder.streams(OUT, "a")[0];
        assert_eq!(sound["channels"], 2);
        assert_near(&sound["duration"], 4.0);
    }
}

fn late_or_short_sound_keeps_its_place() {
    for codec in ["aac", "flac"] {
        let folder = Folder::new();
        folder.ffmpeg(&format!(
            "{VIDEO} -itsoffset 1 -f lavfi -i sine=d=0.5 {H264} -c:a {codec} in.mkv"
        ));
        folder.convert("in.mkv");
        assert_near(&folder.video(OUT)["start_time"], 0.0);
        assert_near(&folder.streams(OUT, "a")[0]["start_time"], 1.0);
        assert_eq!(folder.times(OUT).len(), 50);
    }
}

fn a_trimmed_clip_keeps_its_end() {
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "{VIDEO} {SOUND} {H264} -force_key_frames 1.6 whole.mp4"
    ));
    folder.ffmpeg("-ss 0.8 -i whole.mp4 -c copy in.mp4");
    folder.convert("in.mp4");
    assert_eq!(folder.times(OUT).len(), 30);
    assert_near(&folder.streams(OUT, "a")[0]["duration"], 1.2);
}

/// The encoder holds more frames than this clip has, while a minute of sound goes by.
fn sound_cannot_stall_a_slow_frame_rate() {
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "-f lavfi -i testsrc2=r=0.2:d=60 -f lavfi -i sine=d=60:r=8000 {H264} in.mp4"
    ));
    folder.convert("in.mp4");
    assert_eq!(folder.times(OUT), folder.times("in.mp4"));
}
