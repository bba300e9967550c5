//! Names are only names, nothing of the user's is lost, and a failure leaves no file.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use gst_hw_tests::Suite;

use crate::folder::{CONVERTER, Folder, H264, OUT, SOUND, VIDEO, assert_says, text};

pub fn add(suite: &mut Suite) {
    suite.test(any_name_works);
    suite.test(the_input_is_never_written_over);
    suite.test(an_existing_output_is_replaced_only_on_request_and_on_success);
    suite.test(an_output_that_cannot_be_written_is_refused);
    suite.test(what_is_not_a_video_is_refused_with_the_reason);
    suite.test(a_cut_off_file_is_refused);
    suite.test(a_cut_off_transport_stream_is_converted_with_a_note);
    suite.test(frames_lost_to_damage_are_reported);
    suite.test(a_second_video_after_the_first_is_not_lost_quietly);
    suite.test(a_failed_write_leaves_no_file);
    suite.test(a_signal_leaves_no_file);
    suite.test(a_closed_standard_error_does_not_end_the_job);
    suite.test(a_missing_driver_is_named);
    suite.test(damaged_headers_cause_no_panic);
}

fn any_name_works() {
    let folder = Folder::with("in.mp4");
    folder.succeed(&["in.mp4"]);
    let frames = folder.pixels("in-sdr.mp4", "null").len();
    for stem in [
        &b"it's \"a\" clip ! fakesink $(x) %20 \\\n"[..],
        b"-caf\xe9",
        "\u{6d77}.2".as_bytes(),
    ] {
        let name = |suffix: &str| OsStr::from_bytes(&[stem, suffix.as_bytes()].concat()).to_owned();
        folder.write(name(".MOV"), folder.read("in.mp4"));
        folder.succeed(&["--".into(), name(".MOV")]);
        folder.write(OUT, folder.read(name("-sdr.mp4")));
        assert_eq!(folder.pixels(OUT, "null").len(), frames);
    }
}

fn the_input_is_never_written_over() {
    let folder = Folder::with("in.mp4");
    let before = folder.read("in.mp4");
    std::os::unix::fs::symlink("in.mp4", folder.path("soft.mp4")).unwrap();
    std::fs::hard_link(folder.path("in.mp4"), folder.path("hard.mp4")).unwrap();
    for name in ["in.mp4", "./in.mp4", "soft.mp4", "hard.mp4"] {
        folder.refuse(&["in.mp4", name, "--force"], "is the input");
    }
    assert!(folder.read("in.mp4") == before);
}

fn an_existing_output_is_replaced_only_on_request_and_on_success() {
    let folder = Folder::with("in.mp4");
    folder.write(OUT, "precious");
    folder.write("in-sdr.mp4", "precious");
    folder.write("bad.mp4", "no video");
    folder.refuse(&["in.mp4", OUT], "--force");
    folder.refuse(&["bad.mp4", OUT, "--force"], "cannot convert");
    assert_says(&folder.succeed(&["in.mp4", "."]), "in-sdr-2.mp4");
    assert_eq!(
        [folder.read(OUT), folder.read("in-sdr.mp4")],
        [b"precious"; 2]
    );
    std::fs::set_permissions(folder.path(OUT), Permissions::from_mode(0o600)).unwrap();
    folder.convert("in.mp4");
    assert_eq!(
        folder.path(OUT).metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(folder.names().len(), 5);
}

fn a_closed_standard_error_does_not_end_the_job() {
    let folder = Folder::with("in.mp4");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = folder.command(CONVERTER);
    command.stdout(writer.try_clone().unwrap()).stderr(writer);
    assert!(command.args(["in.mp4", OUT]).status().unwrap().success());
    assert_eq!(folder.times(OUT).len(), 50);
}

fn a_missing_driver_is_named() {
    let folder = Folder::with("in.mp4");
    let output = folder.shell(r#"OCL_ICD_VENDORS=$PWD/none exec "$0" in.mp4"#);
    assert_eq!(output.status.code(), Some(1), "{}", text(&output));
    assert_says(&text(&output), "OpenCL driver");
}

fn damaged_headers_cause_no_panic() {
    let folder = Folder::new();
    folder.write("in.srt", "1\n00:00:00,000 --> 00:00:00,100\nOne\n");
    folder.write(
        "list",
        ";FFMETADATA1\nlocation=+1.0+2.0/\n[CHAPTER]\nSTART=0\nEND=9\ntitle=One\n",
    );
    let mut random = fastrand::Rng::with_seed(1);
    for options in [
        "-c:a pcm_s32le -c:s mov_text in.mov",
        "-c:s mov_text in.mp4",
        "in.mkv",
        "-sn -c:a ac3 in.vob",
    ] {
        folder.ffmpeg(&format!(
            "{VIDEO} {SOUND} -i in.srt -i list -map_metadata 3 -t 0.08 -s 16x16 -ac 6 {options}"
        ));
        let whole = folder.read(options.rsplit(' ').next().unwrap());
        for _ in 0..gst_hw_tests::rounds(3000) {
            let mut bytes = whole.clone();
            for _ in 0..8 {
                // The headers are at one end or the other.
                let at = random.usize(..bytes.len().min(3000));
                let at = if random.bool() {
                    at
                } else {
                    bytes.len() - 1 - at
                };
                bytes[at] = random.choice([0, 0x7f, 0xff, !bytes[at]]).unwrap();
            }
            gst_hw_container::fuzz(&bytes);
        }
    }
}

fn an_output_that_cannot_be_written_is_refused() {
    let folder = Folder::with("in.mp4");
    assert!(
        folder
            .command("mkfifo")
            .arg("pipe.mp4")
            .status()
            .unwrap()
            .success()
    );
    folder.refuse(
        &["in.mp4", "nowhere/out.mp4"],
        "cannot write nowhere/out.mp4",
    );
    folder.refuse(&["in.mp4", "nowhere/"], "there is no folder");
    folder.refuse(&["in.mp4", &("x".repeat(300) + ".mp4")], "cannot write");
    folder.refuse(&["in.mp4", "pipe.mp4"], "is a pipe");
}

fn what_is_not_a_video_is_refused_with_the_reason() {
    let folder = Folder::new();
    folder.write("empty.mp4", "");
    folder.write("text.mp4", "These words are no video.\n");
    folder.ffmpeg(&format!("{SOUND} sound.m4a sound.mp3 sound.mka"));
    folder.ffmpeg(&format!(
        "{VIDEO} -frames:v 1 -cpu-used 8 still.avif -t 0.2 moving.gif"
    ));
    folder.ffmpeg("-f lavfi -i color=s=16400x16:d=0.04 -c:v png wide.mov");
    for (name, cause) in [
        ("missing.mp4", "cannot read missing.mp4: No such file"),
        (".", "a folder"),
        ("empty.mp4", "it is empty"),
        ("text.mp4", "not in a video format"),
        ("sound.m4a", "no video track"),
        ("sound.mp3", "no video track"),
        ("sound.mka", "no video track"),
        ("still.avif", "a still image"),
        ("moving.gif", "a GIF"),
        ("wide.mov", "the limit is 16384"),
    ] {
        folder.refuse(&[name], cause);
    }
}

fn a_cut_off_file_is_refused() {
    for output in [
        "a.mp4",
        "-movflags faststart a.mp4",
        "a.mkv",
        "a.avi",
        "-c:v libvpx -cpu-used 8 a.ivf",
    ] {
        let folder = Folder::new();
        folder.ffmpeg(&format!("{VIDEO} {H264} {output}"));
        let whole = folder.read(output.rsplit(' ').next().unwrap());
        for length in [40, whole.len() / 2, whole.len() - 1] {
            folder.write("cut", &whole[..length]);
            folder.refuse(&["cut"], "cut off");
        }
    }
}

fn a_cut_off_transport_stream_is_converted_with_a_note() {
    let folder = Folder::with("whole.ts");
    let whole = folder.read("whole.ts");
    folder.write("in.ts", &whole[..whole.len() / 2 + 1]);
    assert_says(&folder.convert("in.ts"), "cut off");
    assert!((15..35).contains(&folder.times(OUT).len()));
}

fn frames_lost_to_damage_are_reported() {
    for (name, loss) in [
        ("in.mp4", "frames cannot be decoded"),
        ("in.mkv", "the video ends at"),
    ] {
        // As an unfinished download leaves it: the full size, with zeros.
        let folder = Folder::new();
        folder.ffmpeg(&format!("{VIDEO} {H264} -movflags faststart {name}"));
        let mut bytes = folder.read(name);
        let arrived = bytes.len() / 4;
        bytes[arrived..].fill(0);
        folder.write(name, bytes);
        assert_says(&folder.succeed(&[name]), loss);
    }
}

fn a_second_video_after_the_first_is_not_lost_quietly() {
    let folder = Folder::new();
    let part = |id| {
        folder.ffmpeg(&format!(
            "{VIDEO} {H264} -mpegts_start_pid {id} -mpegts_pmt_start_pid 1{id} -f mpegts -"
        ))
    };
    folder.write("moved.ts", [256, 512].map(part).concat());
    folder.refuse(&["moved.ts"], "moves to another track");

    folder.write("joined.ts", [256, 256].map(part).concat());
    folder.convert("joined.ts");
    assert_eq!(folder.times(OUT).len(), 100);
}

fn a_failed_write_leaves_no_file() {
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "{VIDEO} -vf scale=1280:720,noise=alls=60:allf=t {H264} in.mp4"
    ));
    // No file may grow past 2 MiB, which GStreamer's and PoCL's caches stay under.
    let script = r#"trap "" XFSZ; ulimit -f 2048; exec "$0" in.mp4"#;
    let output = folder.shell(script);
    assert_eq!(output.status.code(), Some(1), "{}", text(&output));
    assert_says(&text(&output), "cannot write the output");
    assert_eq!(folder.names(), ["in.mp4"]);
}

fn a_signal_leaves_no_file() {
    let folder = Folder::with("short.mp4");
    folder.ffmpeg("-stream_loop 300 -i short.mp4 -c copy long.mp4");
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let mut command = folder.command(CONVERTER);
        let mut child = command
            .arg("long.mp4")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().starts_with("Tone mapping")));
        // SAFETY: the child has not been waited for, so the ID is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        let has_said = lines.any(|line| line.unwrap().contains("interrupted"));
        assert_eq!(has_said, signal != libc::SIGKILL);
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!(folder.names(), ["long.mp4", "short.mp4"]);
    }
}
