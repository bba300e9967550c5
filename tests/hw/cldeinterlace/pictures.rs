//! The frames' pixels, against the formula and against FFmpeg's `bwdif`.

use std::ffi::OsStr;
use std::process::Command;

use fastrand::Rng;
use gst_hw_tests::{Pipeline, rounds, stdout};
use gst_video::VideoCropMeta;

use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, every_sample_matches_the_formula);
    suite.on_each(Api::OpenCl, a_still_picture_is_whole_and_keeps_its_crop);
    suite.on_each(Api::OpenCl, single_fields_give_what_their_frames_do);
    suite.on_each_device(frames_on_a_device_stay_there);
    suite.on_each(
        Api::OpenCl,
        generated_clips_come_out_no_worse_than_from_bwdif,
    );
    let has_media = gst_hw_tests::media().is_some();
    suite.test_if(
        has_media,
        "HW_TEST_MEDIA",
        real_clips_come_out_no_worse_than_from_bwdif,
    );
}

/// The sample that a field lacks. `at` gives that of a field and a row, counted from it.
fn missing(at: impl Fn(i32, i32) -> f64, has_field: impl Fn(i32) -> bool) -> f64 {
    // At the ends of the stream, a field's counterpart stands in for it.
    let at = |field, row| at(if has_field(field) { field } else { -field }, row);
    let mean = |row| (at(-1, row) + at(1, row)) / 2.0;
    let (above, below, woven) = (at(0, -1), at(0, 1), mean(0));
    let between = (above + below) / 2.0;
    let moved = |field| ((at(field, -1) - above).abs() + (at(field, 1) - below).abs()) / 2.0;
    let motion = (at(-1, 0) - at(1, 0)).abs().max(moved(-2)).max(moved(2));

    let (over, next) = (
        [woven - above, woven - below],
        [mean(-2) - above, mean(2) - below],
    );
    let bright = over[0].min(over[1]).min(next[0].max(next[1]));
    let dark = over[0].max(over[1]).max(next[0].min(next[1]));
    let reach = 0.48 * motion + (1.27 * bright.max(-dark)).clamp(0.0, 14.0 * motion);

    let [fine, coarse] = [2, 4].map(|row| 2.0 * woven - mean(-row) - mean(row));
    let detail = (above - below).abs() + 1.06 * fine.abs();
    let share = detail / (detail + 3.4 * motion + 1e-3);
    let lent = share * (0.54 * fine - 0.125 * coarse + 0.4 * (woven - between)) - 0.11 * fine;
    let own = between + 0.1 * (2.0 * between - at(0, -3) - at(0, 3));
    let estimate = if has_field(-1) && has_field(1) {
        own + lent
    } else {
        own
    };
    estimate.clamp(woven - reach, woven + reach)
}

/// Noise that stands still in some columns, moves a little in others, and changes freely in the rest.
fn restless(format: VideoFormat, size: (u32, u32), frame: u64) -> Codes {
    let top = f64::from((1 << gst_video::VideoFormatInfo::from_format(format).depth()[0]) - 1);
    Codes::new(format, size, |x, y| {
        let noise = |seed: u64| Rng::with_seed(seed << 32 | u64::from(y << 16 | x)).f64();
        let change = [0.0, 0.05, 1.0][x as usize / 4 % 3];
        [1, 2, 3].map(|c| top * (noise(c) * (1.0 - change) + noise(c + 4 + 4 * frame) * change))
    })
}

fn every_sample_matches_the_formula(device: &TestDevice) {
    use VideoFormat::*;
    for format in [Nv12, I420, Yuy2, Rgb, P01010le, I42210le, Y44416le] {
        for seed in 0..rounds(4) {
            let rng = &mut Rng::with_seed(seed);
            let (size, is_top_first) = ((rng.u32(1..100), rng.u32(4..24)), rng.bool());
            let frames: Vec<_> = (0..3).map(|n| restless(format, size, n)).collect();
            let flags = if is_top_first {
                TOP_FIRST
            } else {
                BOTTOM_FIRST
            };
            let input = (0..)
                .zip(&frames)
                .map(|(n, frame)| stamped(frame.0.to_ragged_buffer(rng), FRAME * n, flags));
            let caps = frames[0].caps("interlace-mode=interleaved");
            let output = play(&mut rig(device, ""), caps, input.collect());
            assert_eq!(output.len(), 6);

            for (time, (_, picture)) in (0..).zip(&output) {
                for c in 0..3 {
                    let (columns, rows) = picture.size(c);
                    for (x, y) in grid(columns, rows) {
                        let at = |field: i32, row: i32| {
                            let (wanted, last) = (y as i32 + row, rows as i32 - 1);
                            let row = wanted.clamp(wanted & 1, last - ((last ^ wanted) & 1));
                            frames[(time + field) as usize / 2].at(c, x, row as u32)
                        };
                        let is_kept = (y % 2 == 0) == (is_top_first == (time % 2 == 0));
                        let expected = match is_kept {
                            true => at(0, 0),
                            false => missing(at, |field| (0..6).contains(&(time + field))),
                        };
                        let top = f64::from((1 << picture.info().depth()[0]) - 1);
                        let off = (picture.at(c, x, y) - expected.clamp(0.0, top)).abs();
                        assert!(
                            off <= 0.55,
                            "{:?}, field {time}: {off} in {c} at {x},{y}",
                            picture.0
                        );
                    }
                }
            }
        }
    }
}

fn a_still_picture_is_whole_and_keeps_its_crop(device: &TestDevice) {
    let still = Codes(Picture::random(
        &mut Rng::with_seed(1),
        VideoFormat::Nv12,
        70,
        40,
    ));
    let crop = (6, 2, 48, 30);
    let input = (0..3).map(|n| {
        let mut buffer = stamped(still.0.to_buffer(), FRAME * n, TOP_FIRST);
        VideoCropMeta::add(buffer.make_mut(), crop);
        buffer
    });
    let output = play(
        &mut rig(device, ""),
        still.caps("interlace-mode=interleaved"),
        input.collect(),
    );
    assert_eq!(output.len(), 6);
    assert!(
        output
            .iter()
            .all(|(_, picture)| picture.0 == still.0.cropped(crop))
    );
}

fn single_fields_give_what_their_frames_do(device: &TestDevice) {
    let frames: Vec<_> = (0..3)
        .map(|n| restless(VideoFormat::I42010le, (40, 16), n))
        .collect();
    let woven = (0..)
        .zip(&frames)
        .map(|(n, frame)| stamped(frame.0.to_buffer(), FRAME * n, TOP_FIRST));
    let expected = play(
        &mut rig(device, ""),
        frames[0].caps("interlace-mode=interleaved"),
        woven.collect(),
    );

    let fields = (0..6).map(|n| {
        let mut field = frames[n / 2].0.clone();
        field.height /= 2;
        for rows in &mut field.planes {
            *rows = rows.iter().skip(n % 2).step_by(2).cloned().collect();
        }
        let flags = [Flags::TOP_FIELD, Flags::BOTTOM_FIELD][n % 2];
        let mut buffer = stamped(field.to_buffer(), FRAME * n as u64 / 2, flags);
        buffer.make_mut().set_duration(FRAME / 2);
        buffer
    });
    let caps = gst_hw_tests::caps_in(
        frames[0].caps("interlace-mode=alternate"),
        "format:Interlaced",
    );
    let told = |(buffer, picture): &(gst::Buffer, Codes)| {
        (buffer.pts(), buffer.duration(), picture.clone())
    };
    let all = play(&mut rig(device, ""), caps.clone(), fields.clone().collect());
    assert!(all.iter().map(told).eq(expected.iter().map(told)));
    let top = play(&mut rig(device, "fields=top"), caps, fields.collect());
    let expected = expected.iter().step_by(2).map(told);
    assert!(top.iter().map(told).eq(expected.map(|(start, _, picture)| (
        start,
        Some(FRAME),
        picture
    ))));
}

fn frames_on_a_device_stay_there(device: &TestDevice) {
    let frames: Vec<_> = (0..3)
        .map(|n| restless(VideoFormat::Nv12, (200, 90), n))
        .collect();
    let run = |rig: &mut Rig| {
        let input = (0..)
            .zip(&frames)
            .map(|(n, frame)| stamped(frame.0.to_buffer(), FRAME * n, TOP_FIRST));
        let output = play(
            rig,
            frames[0].caps("interlace-mode=interleaved"),
            input.collect(),
        );
        Vec::from_iter(output.into_iter().map(|(_, picture)| picture))
    };
    let (selector, memory) = (&device.selector, device.api.caps_feature());
    let mut chain = Rig::of(&format!(
        "hwupload device={selector} ! video/x-raw({memory}) ! cldeinterlace name=map \
         ! video/x-raw({memory}) ! hwdownload"
    ));
    assert_eq!(run(&mut chain), run(&mut rig(device, "")));
    let element = gst_hw_tests::element_of(&chain.0, "map");
    let moved =
        ["bytes-uploaded", "bytes-downloaded"].map(|field| gst_hw_tests::stat(&element, field));
    assert_eq!(moved, [0, 0]);
}

/// Interlaces what FFmpeg makes of `source`. Gives the PSNR of our frames and of `bwdif`'s against it.
fn psnr_beside_bwdif(selector: &str, source: &[&OsStr], lowpass: &str) -> [f64; 2] {
    let folder = tempfile::tempdir().unwrap();
    let ffmpeg = |input: &[&OsStr], rest: &str| {
        let mut command = Command::new("ffmpeg");
        command
            .current_dir(&folder)
            .args(["-nostdin", "-v", "error"])
            .args(input);
        stdout(command.args(rest.split_whitespace()));
    };
    const RAW: &str = "-f rawvideo -pix_fmt yuv420p -s 640x360";
    ffmpeg(
        source,
        &format!("-vsync passthrough -frames:v 24 {RAW} original"),
    );
    ffmpeg(
        &[],
        &format!("{RAW} -i original -vf interlace=lowpass={lowpass} {RAW} fields"),
    );
    ffmpeg(
        &[],
        &format!("{RAW} -i fields -vf bwdif=send_field:tff {RAW} bwdif"),
    );
    let pipeline = Pipeline::new(&format!(
        "filesrc name=in ! rawvideoparse width=640 height=360 interlaced=true top-field-first=true \
         ! cldeinterlace device={selector} ! filesink name=out"
    ));
    pipeline
        .element("in")
        .set_property("location", folder.path().join("fields"));
    pipeline
        .element("out")
        .set_property("location", folder.path().join("ours"));
    pipeline.run().unwrap();

    let read = |name| std::fs::read(folder.path().join(name)).unwrap();
    let original = read("original");
    ["ours", "bwdif"].map(read).map(|result| {
        assert_eq!(result.len(), original.len());
        let squares = result
            .iter()
            .zip(&original)
            .map(|(&a, &b)| u64::from(a.abs_diff(b)).pow(2));
        10.0 * (255.0 * 255.0 * original.len() as f64 / squares.sum::<u64>() as f64).log10()
    })
}

fn assert_no_worse(selector: &str, source: &[&OsStr]) {
    for lowpass in ["off", "linear"] {
        let [ours, theirs] = psnr_beside_bwdif(selector, source, lowpass);
        println!("{source:?}, low-pass {lowpass}: {ours:.2} dB, and bwdif {theirs:.2}");
        assert!(ours >= theirs, "{source:?}: {ours} dB for bwdif's {theirs}");
    }
}

fn generated_clips_come_out_no_worse_than_from_bwdif(device: &TestDevice) {
    for source in [
        "mandelbrot=s=640x360",
        "testsrc2=s=640x360:r=50,noise=alls=5:allf=t",
    ] {
        assert_no_worse(
            &device.selector,
            &["-f", "lavfi", "-i", source].map(AsRef::as_ref),
        );
    }
}

fn real_clips_come_out_no_worse_than_from_bwdif() {
    let folder = gst_hw_tests::media().unwrap();
    for name in [
        "h264_720p_bear.mp4",
        "dv8_sparks.mp4",
        "hdr10_hevc_1080p_sdr_container.mp4",
        "mjpeg_cars.mjpeg",
        "mpeg4_part2.avi",
        "vp9_10bit.webm",
    ] {
        assert_no_worse("opencl:0", &["-i".as_ref(), folder.join(name).as_os_str()]);
    }
}
