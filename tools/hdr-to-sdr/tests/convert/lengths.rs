//! All of the input's time is in the output, and the user hears of it if some is not.

use gst_hw_tests::Suite;

use crate::clips::{HEVC, VP9, beep, numbered};
use crate::folder::{Folder, H264, OUT, SOUND, VIDEO, assert_says, seconds};

pub fn add(suite: &mut Suite) {
    suite.test(eleven_hours_all_play);
    suite.test(each_part_of_an_edit_list_is_kept);
    suite.test(an_edit_list_that_goes_back_is_an_error);
    suite.test(a_video_much_shorter_than_its_sound_is_kept);
    suite.test(a_hole_is_reported);
    suite.test(a_late_start_is_no_damage);
    suite.test(two_matroska_files_in_one_are_refused);
    suite.test(a_track_that_ends_ahead_of_its_index_is_an_error);
}

fn eleven_hours_all_play() {
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "-f lavfi -i testsrc2=s=64x48:r=1/60:d=39600 {H264} in.mp4"
    ));
    for output in [OUT, "out.mov", "out.mkv"] {
        folder.succeed(&["in.mp4", output]);
        assert_eq!(folder.times(output), folder.times("in.mp4"));
        let format = &folder.probe("-show_format", output)["format"];
        assert_eq!(seconds(&format["duration"]), 39600.0);
    }
}

fn each_part_of_an_edit_list_is_kept() {
    for encoding in [
        format!("{H264} -g 25"),
        format!("{HEVC}:keyint=25 -c:a pcm_s16le"),
    ] {
        let folder = Folder::new();
        folder.ffmpeg(&format!(
            "{} {} {encoding} in.mov",
            numbered(4),
            beep(2.5, 4, 48_000)
        ));
        folder.set_edits("in.mov", &[(0.4, 0.8), (1.36, 0.8), (2.4, 1.0)]);
        folder.convert("in.mov");
        folder.assert_frames(OUT, (10..30).chain(34..54).chain(60..85), &encoding);
        folder.assert_beep(OUT, 1.7, &encoding);
        assert_eq!(folder.times(OUT).last(), Some(&2560));
    }
}

fn an_edit_list_that_goes_back_is_an_error() {
    let folder = Folder::with("in.mp4");
    folder.set_edits("in.mp4", &[(1.0, 1.0), (0.0, 1.0)]);
    folder.refuse(&["in.mp4"], "part 2 of its edit list");
}

fn a_video_much_shorter_than_its_sound_is_kept() {
    for name in ["in.mp4", "in.mkv"] {
        let folder = Folder::new();
        folder.ffmpeg(&format!(
            "{} {} {H264} {name}",
            numbered(1),
            beep(5.5, 6, 8000)
        ));
        folder.convert(name);
        folder.assert_frames(OUT, 0..25, name);
        folder.assert_beep(OUT, 5.5, name);
    }
}

fn a_hole_is_reported() {
    for (encoder, name) in [
        (HEVC, "in.mkv"),
        (VP9, "in.webm"),
        (VP9, "in.mp4"),
        (H264, "in.ts"),
        ("", "in.mpg"),
    ] {
        let folder = Folder::new();
        folder.ffmpeg(&format!(
            "-f lavfi -i testsrc2=s=128x96:d=4 {encoder} -g 20 {name}"
        ));
        folder.convert(name);
        folder.damage(name, 40..50);
        let said = folder.succeed(&[name, OUT, "--force"]);
        let lost = 100 - folder.times(OUT).len();
        assert_says(
            &said,
            &format!("warning: {lost} of 100 frames cannot be decoded"),
        );
    }
}

fn a_late_start_is_no_damage() {
    for name in ["in.mkv", "in.mp4", "in.flv", "in.ts"] {
        let folder = Folder::new();
        folder.ffmpeg(&format!(
            "{VIDEO} {SOUND} {H264} -c:a aac -output_ts_offset 3600 {name}"
        ));
        let said = folder.convert(name);
        assert!(!said.contains("warning"), "{said}");
        assert!(seconds(&folder.video(OUT)["start_time"]) < 0.1, "{name}");
        assert_eq!(folder.times(OUT).len(), 50);
    }
}

fn two_matroska_files_in_one_are_refused() {
    let folder = Folder::with("one.mkv");
    folder.write("two.mkv", folder.read("one.mkv").repeat(2));
    folder.refuse(&["two.mkv"], "a second Matroska file follows");
}

/// The demuxer believes a header that makes the track half as long as its packets are.
fn a_track_that_ends_ahead_of_its_index_is_an_error() {
    let folder = Folder::new();
    folder.ffmpeg(&format!("{VIDEO} {H264} -use_editlist 0 in.mp4"));
    folder.edit_atoms("in.mp4", &[b"moov", b"trak", b"mdia", b"mdhd"], |header| {
        header[16..20].copy_from_slice(&12_800_u32.to_be_bytes());
    });
    folder.refuse(&["in.mp4"], "cannot read track 1");
}
