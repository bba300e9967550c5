//! The video comes out whole, upright, on time and in SDR.

use gst_hw_tests::Suite;

use crate::clips::HEVC;
use crate::folder::{Folder, H264, OUT, SOUND, VIDEO, assert_alike, assert_says};

pub fn add(suite: &mut Suite) {
    suite.test(with_no_input_a_clip_is_generated_and_converted);
    suite.test(hdr_white_and_grey_come_out_bright_neutral_and_in_order);
    suite.test(sdr_keeps_its_colours);
    suite.test(each_container_gives_every_frame);
    suite.test(untagged_video_is_read_as_players_read_it);
    suite.test(a_variable_frame_rate_is_kept);
    suite.test(a_stream_without_times_plays_at_25_frames_a_second);
    suite.test(an_odd_size_loses_its_last_row_and_column);
    suite.test(a_tiny_size_is_enlarged_to_a_macroblock);
    suite.test(later_sizes_are_fitted_into_the_first);
    suite.test(wide_pixels_stay_wide);
    suite.test(interlaced_video_becomes_progressive_frame_for_frame);
    suite.on_gpu(the_gpu_is_used_and_named);
    let has_media = gst_hw_tests::media().is_some();
    suite.test_if(
        has_media,
        "HW_TEST_MEDIA",
        real_clips_give_every_frame_that_ffmpeg_does,
    );
}

fn every_40_ms(frames: i64) -> Vec<i64> {
    (0..frames).map(|frame| 40 * frame).collect()
}

fn with_no_input_a_clip_is_generated_and_converted() {
    let folder = Folder::new();
    folder.write("hdr.mp4", "the user's own");
    let said = folder.succeed::<&str>(&[]);
    for part in [
        "Decoding: ",
        "Tone mapping: on the ",
        "100%",
        "Wrote hdr-2-sdr.mp4",
    ] {
        assert_says(&said, part);
    }
    assert_eq!(folder.read("hdr.mp4"), b"the user's own");
    assert_eq!(folder.video("hdr-2.mp4")["color_transfer"], "smpte2084");
    folder.assert_plain_sdr("hdr-2-sdr.mp4");
    assert_eq!(folder.times("hdr-2-sdr.mp4"), folder.times("hdr-2.mp4"));
    assert_eq!(folder.streams("hdr-2-sdr.mp4", "a").len(), 1);
}

fn hdr_white_and_grey_come_out_bright_neutral_and_in_order() {
    // Each ramp runs from black to 1000 nits. Untouched, PQ's would end at a dull 191.
    for (transfer, top) in [("smpte2084", 723), ("arib-std-b67", 940)] {
        let folder = Folder::new();
        folder.ffmpeg(&format!(
            "-f lavfi -i nullsrc=s=256x144:d=0.2,format=yuv420p10le,geq=64+X*({top}-64)/255:512:512 \
             {HEVC}:max-cll=1000,200 -color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc in.mp4"
        ));
        folder.convert("in.mp4");
        let pixels = folder.pixels(OUT, "scale=32:1:flags=area");
        let ramp = &pixels.as_chunks::<3>().0[..32];
        assert!(ramp[0][1] < 16 && ramp[31][1] > 235, "{ramp:?}");
        assert!(ramp.is_sorted_by_key(|[_, green, _]| green), "{ramp:?}");
        assert!(
            ramp.iter().all(|[red, _, blue]| red.abs_diff(*blue) <= 2),
            "{ramp:?}"
        );
    }
}

fn sdr_keeps_its_colours() {
    for encoding in [
        "-vf scale=out_color_matrix=bt709 -colorspace bt709 -color_primaries bt709 -color_trc bt709 -c:v libx264",
        "-c:v mjpeg -q:v 2",
        "-c:v png",
    ] {
        let folder = Folder::new();
        folder.ffmpeg(&format!("{VIDEO} -t 0.4 {encoding} in.mov"));
        folder.convert("in.mov");
        assert_alike(
            &folder.pixels(OUT, "null"),
            &folder.pixels("in.mov", "null"),
        );
    }
}

fn each_container_gives_every_frame() {
    for output in [
        format!("{H264} in.mp4"),
        format!("{H264} -g 20 -movflags frag_keyframe+empty_moov in.mp4"),
        format!("{HEVC} in.mov"),
        format!("{HEVC} -pix_fmt yuv420p10le -c:a flac in.mkv"),
        format!("{H264} -c:a flac -live 1 in.mkv"),
        format!("{H264} in.ts"),
        format!("{H264} -c:a aac in.flv"),
        format!("{H264} -an in.h264"),
        format!("{HEVC} -an in.hevc"),
        "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -c:a libvorbis in.webm".into(),
        "-c:v mpeg4 -bf 2 in.avi".into(),
        "-c:v prores_aw in.mov".into(),
        "-c:v v210 in.mov".into(),
        "-c:v ffv1 -pix_fmt yuv411p in.mov".into(),
    ] {
        let folder = Folder::new();
        folder.ffmpeg(&format!("{VIDEO} {SOUND} {output}"));
        folder.convert(output.rsplit(' ').next().unwrap());
        assert_eq!(folder.times(OUT), every_40_ms(50), "{output}");
        let sounds = usize::from(!output.contains("-an"));
        assert_eq!(folder.streams(OUT, "a").len(), sounds, "{output}");
    }
}

fn untagged_video_is_read_as_players_read_it() {
    for (input, name, expected) in [
        (
            "color=0x28C828:s=1280x536:d=0.1,format=rgb24 -vf scale=out_color_matrix=bt709:flags=accurate_rnd \
             -c:v libx264 -pix_fmt yuv420p -crf 5",
            "in.mp4",
            [40, 200, 40],
        ),
        (
            "color=0x28C828:s=320x240:d=0.1 -c:v libx264 -crf 5",
            "in.mp4",
            [40, 200, 40],
        ),
        (
            "color=0x141414:s=320x180:d=0.1,format=rgb24 -c:v huffyuv",
            "in.avi",
            [20, 20, 20],
        ),
    ] {
        let folder = Folder::new();
        folder.ffmpeg(&format!("-f lavfi -i {input} {name}"));
        folder.convert(name);
        let found = folder.pixels(OUT, "crop=2:2");
        let is_near = (0..3).all(|n| found[n].abs_diff(expected[n]) <= 2);
        assert!(is_near, "{name}: {found:?}");
    }
}

fn a_variable_frame_rate_is_kept() {
    let folder = Folder::new();
    for name in ["in.mp4", "in.mkv"] {
        folder.ffmpeg(&format!(
            "{VIDEO} -vf select='lt(n,9)+not(mod(n,7))' -vsync vfr -c:v libx264 -bf 0 {name}"
        ));
        folder.convert(name);
        assert_eq!(folder.times(OUT)[7..11], [280, 320, 560, 840]);
        assert_eq!(folder.times(OUT), folder.times(name));
    }
}

fn a_stream_without_times_plays_at_25_frames_a_second() {
    let folder = Folder::new();
    folder.ffmpeg(&format!("{VIDEO} in.mjpeg"));
    // An IVF in which every time is 0, in milliseconds.
    let mut ivf = folder.ffmpeg(&format!(
        "{VIDEO} -c:v libvpx-vp9 -deadline realtime -cpu-used 8 -f ivf -"
    ));
    ivf[16..20].copy_from_slice(&1000_u32.to_le_bytes());
    let mut at = 32;
    while let Some(&size) = ivf[at..].first_chunk() {
        ivf[at + 4..at + 12].fill(0);
        at += 12 + u32::from_le_bytes(size) as usize;
    }
    folder.write("in.ivf", ivf);

    for name in ["in.mjpeg", "in.ivf"] {
        assert_says(&folder.convert(name), "no timing");
        assert_eq!(folder.times(OUT), every_40_ms(50), "{name}");
    }
}

fn an_odd_size_loses_its_last_row_and_column() {
    let folder = Folder::new();
    folder.ffmpeg("-f lavfi -i testsrc=s=321x181:d=0.2 -c:v png in.mov");
    folder.convert("in.mov");
    assert_eq!(folder.size(OUT), [320, 180]);
    assert_alike(
        &folder.pixels(OUT, "format=rgb24,format=gray"),
        &folder.pixels("in.mov", "crop=320:180:0:0,format=gray"),
    );
}

fn a_tiny_size_is_enlarged_to_a_macroblock() {
    for (size, expected) in [("1x1", [16, 16]), ("7x301", [16, 300])] {
        let folder = Folder::new();
        folder.ffmpeg(&format!(
            "-f lavfi -i testsrc=s={size}:d=0.2 -c:v png in.mov"
        ));
        folder.convert("in.mov");
        assert_eq!(folder.size(OUT), expected);
    }
}

fn later_sizes_are_fitted_into_the_first() {
    let folder = Folder::new();
    let part = |size| {
        folder.ffmpeg(&format!(
            "-f lavfi -i color=white:s={size}:d=0.4 {H264} -f h264 -"
        ))
    };
    folder.write(
        "in.h264",
        ["320x180", "640x360", "180x360"].map(part).concat(),
    );
    folder.convert("in.h264");
    assert_eq!(folder.size(OUT), [320, 180]);
    assert_eq!(folder.times(OUT), every_40_ms(30));
    let is_white = |x| {
        let pixels = folder.pixels(OUT, &format!("crop=2:2:{x}:90"));
        [0, 10, 20].map(|frame| pixels[frame * 12] > 200)
    };
    assert_eq!(is_white(160), [true, true, true]);
    assert_eq!(is_white(100), [true, true, false]);
}

fn wide_pixels_stay_wide() {
    let folder = Folder::new();
    folder.ffmpeg(&format!("{VIDEO} -vf setsar=4/3 {H264} in.mp4"));
    folder.convert("in.mp4");
    assert_eq!(folder.size(OUT), [320, 180]);
    assert_eq!(folder.video(OUT)["sample_aspect_ratio"], "4:3");
}

fn interlaced_video_becomes_progressive_frame_for_frame() {
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "{VIDEO} -c:v mpeg2video -flags +ilme+ildct -top 1 in.ts"
    ));
    folder.convert("in.ts");
    assert_eq!(folder.video(OUT)["field_order"], "progressive");
    assert_eq!(folder.times(OUT), every_40_ms(50));
}

fn the_gpu_is_used_and_named() {
    let folder = Folder::new();
    folder.ffmpeg(&format!(
        "{VIDEO} {HEVC} -pix_fmt yuv420p10le -color_trc smpte2084 in.mp4"
    ));
    let said = folder.convert("in.mp4");
    assert_says(&said, "Decoding: on the GPU, by hwnvdec");
    assert_says(&said, "Tone mapping: on the GPU");
}

fn real_clips_give_every_frame_that_ffmpeg_does() {
    let mut converted = 0;
    for entry in gst_hw_tests::media().unwrap().read_dir().unwrap() {
        let path = entry.unwrap().path().canonicalize().unwrap();
        if path
            .extension()
            .is_some_and(|kind| kind != "tsv" && kind != "avif")
        {
            let folder = Folder::new();
            std::os::unix::fs::symlink(&path, folder.path("in")).unwrap();
            folder.convert(&path);
            let count = |name| folder.probe("-select_streams v -count_frames -show_streams", name);
            let [ours, theirs] =
                [OUT, "in"].map(|name| count(name)["streams"][0]["nb_read_frames"].clone());
            assert_eq!(ours, theirs, "{path:?}");
            converted += 1;
        }
    }
    assert!(converted > 0, "HW_TEST_MEDIA holds no video");
}
