//! The output shows what a player shows: the right track, cropped and turned as the file says.

use gst_hw_tests::Suite;
use mkv_element::prelude::*;

use crate::clips::{BT709, HEVC, VP9, atom, numbered};
use crate::folder::{Folder, H264, OUT, VIDEO, assert_alike};

pub fn add(suite: &mut Suite) {
    suite.test(a_streams_left_and_top_margins_are_cropped);
    suite.test(a_clean_aperture_is_cropped);
    suite.test(matroskas_crop_and_rotation_are_applied);
    suite.test(each_matrix_of_an_mp4_is_applied);
    suite.test(single_fields_become_whole_frames);
    suite.test(a_cover_is_not_taken_for_the_video);
}

/// Checks the output against what `filter` makes of `plain.mp4`.
#[track_caller]
fn assert_shows(folder: &Folder, input: &str, size: [u64; 2], filter: &str) {
    folder.convert(input);
    assert_eq!(folder.size(OUT), size, "{input}, {filter}");
    assert_alike(
        &folder.pixels(OUT, "format=gray"),
        &folder.pixels("plain.mp4", &format!("{filter},format=gray")),
    );
}

fn plain(encoder: &str) -> Folder {
    let folder = Folder::new();
    folder.ffmpeg(&format!("{VIDEO} -t 0.2 {BT709} {encoder} plain.mp4"));
    folder
}

fn a_streams_left_and_top_margins_are_cropped() {
    let ten_bits = format!("{HEVC} -pix_fmt yuv420p10le");
    for (encoder, filter, left, name) in [
        (H264, "h264_mp4toannexb,h264", 8, "in.h264"),
        (H264, "h264", 70, "in.mp4"),
        (HEVC, "hevc", 8, "in.mkv"),
        (&ten_bits, "hevc", 40, "in.ts"),
    ] {
        let folder = plain(encoder);
        folder.ffmpeg(&format!(
            "-i plain.mp4 -c copy -bsf:v {filter}_metadata=crop_left={left}:crop_top=6 {name}"
        ));
        let size = [320 - left, 174];
        assert_shows(
            &folder,
            name,
            size,
            &format!("crop={}:{}:{left}:6", size[0], size[1]),
        );
    }
}

fn a_clean_aperture_is_cropped() {
    for (encoder, offset, filter) in [(H264, 0, "crop=280:140"), (VP9, -10, "crop=280:140:10:10")] {
        let folder = plain(encoder);
        folder.write("in.mp4", folder.read("plain.mp4"));
        let path = [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd"];
        folder.edit_atoms("in.mp4", &path, |list| {
            let clap = [280, 1, 140, 1, offset, 1, offset, 1].map(i32::to_be_bytes);
            let entry = [&list[16..], &atom(b"clap", clap.as_flattened())].concat();
            *list = [&list[..8], &atom(&list[12..16], &entry)].concat();
        });
        assert_shows(&folder, "in.mp4", [280, 140], filter);
    }
}

fn matroskas_crop_and_rotation_are_applied() {
    for (encoder, yaw, roll, size, turn) in [
        (H264, 0.0, 0.0, [280, 160], "null"),
        (VP9, 0.0, 90.0, [160, 280], "transpose=cclock"),
        (HEVC, 180.0, 0.0, [280, 160], "hflip"),
    ] {
        let folder = plain(encoder);
        folder.ffmpeg("-i plain.mp4 -c copy -live 1 in.mkv");
        folder.edit_matroska("in.mkv", |video| {
            video.pixel_crop_left = PixelCropLeft(10);
            video.pixel_crop_right = PixelCropRight(30);
            video.pixel_crop_top = PixelCropTop(20);
            video.display_width = Some(DisplayWidth(280));
            video.display_height = Some(DisplayHeight(160));
            video.projection = Some(Projection {
                projection_pose_yaw: ProjectionPoseYaw(yaw),
                projection_pose_roll: ProjectionPoseRoll(roll),
                ..Projection::default()
            });
        });
        assert_shows(
            &folder,
            "in.mkv",
            size,
            &format!("crop=280:160:10:20,{turn}"),
        );
        assert_eq!(folder.video(OUT)["sample_aspect_ratio"], "1:1");
    }
}

fn each_matrix_of_an_mp4_is_applied() {
    let folder = plain(H264);
    for ([a, b, c, d], filter) in [
        ([0, 1, -1, 0], "transpose=clock"),
        ([0, -1, 1, 0], "transpose=cclock"),
        ([-1, 0, 0, -1], "hflip,vflip"),
        ([-1, 0, 0, 1], "hflip"),
        ([1, 0, 0, -1], "vflip"),
        ([0, 1, 1, 0], "transpose=cclock_flip"),
        ([0, -1, -1, 0], "transpose=clock_flip"),
    ] {
        folder.write("in.mp4", folder.read("plain.mp4"));
        folder.edit_atoms("in.mp4", &[b"moov", b"trak", b"tkhd"], |header| {
            let matrix = [a, b, 0, c, d].map(|n: i32| (n << 16).to_be_bytes());
            header[40..60].copy_from_slice(matrix.as_flattened());
        });
        assert_shows(
            &folder,
            "in.mp4",
            if a == 0 { [180, 320] } else { [320, 180] },
            filter,
        );
    }
}

fn single_fields_become_whole_frames() {
    let folder = Folder::new();
    // The smaller fields are too small for NVDEC, although their frames are not.
    for (height, order, name) in [
        (240, "tff", "in.ts"),
        (320, "tff", "in.ts"),
        (320, "bff", "in.mkv"),
    ] {
        let still =
            format!("testsrc2=s=320x{height}:r=25,trim=end_frame=1,loop=9:1,format=yuv420p");
        folder.ffmpeg(&format!("-f lavfi -i {still} {BT709} {H264} plain.mp4"));
        folder.ffmpeg(&format!(
            "-i plain.mp4 -vf setfield={order},separatefields,setfield=prog -colorspace bt709 \
             -color_primaries bt709 -color_trc bt709 {HEVC}:qp=10:interlace={order} {name}"
        ));
        assert_shows(&folder, name, [320, height], "null");
        assert_eq!(folder.video(OUT)["field_order"], "progressive");
        assert_eq!(folder.times(OUT), folder.times("plain.mp4"));
    }
}

fn a_cover_is_not_taken_for_the_video() {
    let folder = Folder::new();
    for (cover, default, name) in [
        ("mjpeg", 1, "in.mkv"),
        ("libx264", 0, "in.mkv"),
        ("png", 0, "in.mov"),
    ] {
        folder.ffmpeg(&format!(
            "-f lavfi -i color=red:s=200x200:d=0.04 {} -map 0 -map 1 -c:v:0 {cover} -c:v:1 libx264 \
             -disposition:v 0 -disposition:v:{default} default {name}",
            numbered(1)
        ));
        folder.convert(name);
        folder.assert_frames(OUT, 0..25, cover);
    }
}
