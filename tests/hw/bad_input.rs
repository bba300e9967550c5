//! Buffers whose caps or metas describe bytes that are not there.

use gst_hw_tests::{Errors, Suite, harness};
use gst_video::{VideoCropMeta, VideoFormat, VideoFrameFlags, VideoMeta};

const CAPS: &str =
    "video/x-raw,format=P010_10LE,width=16,height=16,framerate=30/1,colorimetry=bt2100-pq";
const SIZE: usize = 16 * 16 * 3;
const ELEMENTS: [&str; 3] = ["cltonemap", "hwupload", "hwmap derive-device=opencl"];

pub fn add(suite: &mut Suite) {
    suite.test(each_is_an_error_that_names_the_cause);
    suite.test(caps_above_the_size_limit_are_refused);
}

fn sized(size: usize) -> gst::Buffer {
    gst::Buffer::from_mut_slice(vec![0; size])
}

fn with_meta(
    format: VideoFormat,
    (width, height): (u32, u32),
    offsets: &[usize],
    strides: &[i32],
) -> gst::Buffer {
    let mut buffer = sized(SIZE);
    VideoMeta::add_full(
        buffer.make_mut(),
        VideoFrameFlags::empty(),
        format,
        width,
        height,
        offsets,
        strides,
    )
    .unwrap();
    buffer
}

fn with_crop(crop: (u32, u32, u32, u32)) -> gst::Buffer {
    let mut buffer = sized(SIZE);
    VideoCropMeta::add(buffer.make_mut(), crop);
    buffer
}

fn each_is_an_error_that_names_the_cause() {
    let p010 = |size, offsets: &[usize], strides: &[i32]| {
        with_meta(VideoFormat::P01010le, size, offsets, strides)
    };
    let cases = [
        (gst::Buffer::new(), "has 0 bytes"),
        (sized(SIZE - 1), "needs 768"),
        (p010((16, 16), &[0, 513], &[32, 32]), "needs 769"),
        (
            p010((16, 16), &[0, usize::MAX], &[32, 32]),
            "points outside",
        ),
        (p010((16, 16), &[0, 512], &[-32, 32]), "points outside"),
        (p010((16, 16), &[0, 512], &[i32::MAX, 32]), "needs"),
        (p010((16, 16), &[0, 512], &[0, 32]), "shorter than its row"),
        (p010((16, 16), &[0], &[32]), "another format"),
        (p010((16, 8), &[0, 512], &[32, 32]), "not within"),
        (p010((16, 16385), &[0, 512], &[32, 32]), "16384x16384"),
        (
            with_meta(VideoFormat::Nv12, (16, 16), &[0, 256], &[16, 16]),
            "another format",
        ),
        (with_crop((1, 0, 16, 16)), "not within"),
        (with_crop((u32::MAX, 0, 16, 16)), "not within"),
        (with_crop((0, 0, 0, 16)), "not within"),
        (with_crop((0, 0, 1 << 20, 1 << 20)), "not within"),
    ];
    for element in ELEMENTS {
        for (buffer, cause) in &cases {
            let mut harness = harness(element, &CAPS.parse().unwrap());
            let errors = Errors::watch(&harness);
            assert_eq!(
                harness.push(buffer.clone()),
                Err(gst::FlowError::Error),
                "{element}: {cause}"
            );
            let error = errors.take().concat();
            assert!(error.contains(cause), "{element}: {error}");
        }
    }
}

fn caps_above_the_size_limit_are_refused() {
    for element in ELEMENTS {
        let mut harness = harness(
            element,
            &CAPS.replace("width=16", "width=16385").parse().unwrap(),
        );
        assert_eq!(
            harness.push(sized(SIZE)),
            Err(gst::FlowError::NotNegotiated),
            "{element}"
        );
    }
}
