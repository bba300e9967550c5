//! Sound that is encoded again is the same sound, on the same speakers, at the same time.

use gst_hw_tests::Suite;

use crate::clips::{beep, numbered};
use crate::folder::{Folder, H264, OUT};

pub fn add(suite: &mut Suite) {
    suite.test(pcm_of_each_width_and_byte_order_is_read);
    suite.test(sound_stays_in_step_with_the_picture);
    suite.test(each_channel_keeps_its_speaker);
    suite.test(sound_that_is_stored_late_is_kept);
}

fn assert_kept(options: &str, rate: u32, output: &str) {
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "{} {} {H264} {options}",
        numbered(1),
        beep(0.5, 1, rate)
    ));
    folder.succeed(&[options.rsplit(' ').next().unwrap(), output]);
    folder.assert_beep(output, 0.5, options);
}

fn pcm_of_each_width_and_byte_order_is_read() {
    for (options, rate) in [
        ("pcm_s32le in.mov", 48_000),
        ("pcm_s32be in.mov", 48_000),
        ("pcm_f32le in.mov", 44_100),
        ("pcm_f64le in.mov", 48_000),
        ("pcm_s24le in.mov", 96_000),
        ("pcm_bluray in.m2ts", 48_000),
    ] {
        assert_kept(&format!("-c:a {options}"), rate, OUT);
    }
}

fn sound_stays_in_step_with_the_picture() {
    for (options, rate, output) in [
        ("pcm_mulaw in.mov", 8000, OUT),
        ("pcm_mulaw in.mov", 8000, "out.mkv"),
        ("aac in.mkv", 48_000, OUT),
        ("aac in.mp4", 44_100, "out.mkv"),
        ("libmp3lame in.mp4", 44_100, "out.mov"),
        ("ac3 in.ts", 48_000, OUT),
    ] {
        assert_kept(&format!("-c:a {options}"), rate, output);
    }
}

fn each_channel_keeps_its_speaker() {
    const TONES: [f32; 8] = [310.0, 530.0, 770.0, 70.0, 1010.0, 1290.0, 1570.0, 1830.0];
    for (layout, count, options, expected) in [
        ("5.1", 6, "pcm_s16le in.mov", "5.1"),
        ("5.1(side)", 6, "pcm_s16le in.avi", "5.1"),
        ("5.1(side)", 6, "pcm_bluray in.m2ts", "5.1"),
        ("7.1", 8, "flac in.mkv", "5.1"),
        ("3.0", 3, "pcm_s24le in.mkv", "3.0"),
    ] {
        let folder = Folder::new();
        let tones = TONES[..count]
            .iter()
            .map(|tone| format!("0.1*sin(2*PI*{tone}*t)"));
        let tones = Vec::from_iter(tones).join("|");
        folder.ffmpeg(&format!(
            "{} -f lavfi -i aevalsrc={tones}:c={layout}:d=1:s=48000 {H264} -c:a {options}",
            numbered(1)
        ));
        folder.convert(options.rsplit(' ').next().unwrap());
        assert_eq!(folder.streams(OUT, "a")[0]["channel_layout"], expected);

        let (samples, channels) = (folder.samples(OUT, ""), count.min(6));
        for (channel, tone) in TONES[..channels].iter().enumerate() {
            let heard = samples.iter().skip(channel).step_by(channels).take(48_000);
            let sine = |n: usize| (std::f32::consts::TAU * tone * (n as f32 / 48e3)).sin();
            let level: f32 = heard.enumerate().map(|(n, sample)| sample * sine(n)).sum();
            assert!(level / 24e3 > 0.06, "{layout} {options}: channel {channel}");
        }
    }
}

/// A program stream's first packet of sound follows seconds of such small frames.
fn sound_that_is_stored_late_is_kept() {
    let folder = Folder::new();
    for (options, delay) in [
        ("-c:v mpeg1video -q:v 31 -c:a mp2 -b:a 32k in.mpg", 0),
        ("-c:v mpeg1video -c:a mp2 in.mpg", 3),
        ("-c:v mpeg2video -g 1 -c:a ac3 in.vob", 3),
        ("-c:v libx264 -c:a aac in.flv", 3),
        ("-c:v libx264 -c:a aac in.ts", 3),
    ] {
        let sound = beep(0.5, 4, 48_000);
        folder.ffmpeg(&format!(
            "{} -itsoffset {delay} {sound} {options}",
            numbered(4)
        ));
        folder.convert(options.rsplit(' ').next().unwrap());
        folder.assert_frames(OUT, 0..100, options);
        folder.assert_beep(OUT, 0.5 + f64::from(delay), options);
    }

    // The stream's clock is on its video, so it starts late too.
    let (video, sound) = (numbered(1), beep(2.5, 3, 48_000));
    folder.ffmpeg(&format!(
        "-itsoffset 2 {video} {sound} {H264} -vsync passthrough in.ts"
    ));
    folder.convert("in.ts");
    folder.assert_beep(OUT, 0.5, "a late video");
}
