//! Buffers, metas and sizes that are wrong.

use gst::prelude::*;
use gst_hw_desktop::Desktop;
use gst_hw_meta::mb_info::{BlockMap, Grid, MbInfo};
use gst_hw_tests::{Errors, Pipeline, Suite, element_of, harness, rounds, stat};
use gst_video::VideoFormat::*;
use gst_video::{VideoCropMeta, VideoFrameFlags, VideoMeta};

use crate::meta::{add_plain, bytes};
use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(a_buffer_that_does_not_hold_its_frame_gives_one_error);
    suite.test(a_bad_meta_is_ignored);
    suite.test(a_frame_past_the_limit_is_refused_at_the_caps);
    suite.test(a_display_that_cannot_be_captured_is_named_with_the_cause);
    suite.test(a_damaged_stream_never_makes_the_splicer_panic);
}

const ELEMENTS: [&str; 5] = [
    "mbinfodetect",
    "mbinfooverlay",
    "x264mbenc",
    "x264mbenc tune=0",
    "x264mbenc bframes=0 mb-info=trust",
];

/// Buffers that claim to be 48x32 I420, with a word of the error for each.
fn broken_buffers() -> Vec<(gst::Buffer, &'static str)> {
    let whole = || backdrop(I420, 48, 32).to_buffer();
    let with_meta = |spoil: fn(&mut gst_video::ffi::GstVideoMeta)| {
        let mut buffer = whole();
        let mut meta =
            VideoMeta::add(buffer.make_mut(), VideoFrameFlags::empty(), I420, 48, 32).unwrap();
        // SAFETY: the buffer is ours, and the meta is live.
        spoil(unsafe { &mut *meta.as_mut_ptr() });
        buffer
    };
    let with_crop = |crop| {
        let mut buffer = whole();
        VideoCropMeta::add(buffer.make_mut(), crop);
        buffer
    };
    vec![
        (gst::Buffer::new(), "outside its buffer"),
        (
            gst::Buffer::from_slice(vec![0; 48 * 48 - 1]),
            "outside its buffer",
        ),
        (with_meta(|meta| meta.offset[2] += 1), "outside its buffer"),
        (
            with_meta(|meta| meta.offset[1] = usize::MAX),
            "outside its buffer",
        ),
        (
            with_meta(|meta| meta.stride[0] = i32::MAX),
            "outside its buffer",
        ),
        (with_meta(|meta| meta.stride[0] = -48), "outside its buffer"),
        (with_meta(|meta| meta.stride[1] = 23), "stride"),
        (with_meta(|meta| meta.height = 31), "video meta"),
        (with_meta(|meta| meta.n_planes = 99), "video meta"),
        (
            with_meta(|meta| meta.format = gst_video::ffi::GST_VIDEO_FORMAT_NV12),
            "video meta",
        ),
        (with_crop((2, 0, 48, 32)), "crop"),
        (with_crop((0, u32::MAX, 48, 32)), "crop"),
    ]
}

fn a_buffer_that_does_not_hold_its_frame_gives_one_error() {
    let caps = backdrop(I420, 48, 32).caps();
    for element in ELEMENTS {
        for (mut buffer, cause) in broken_buffers() {
            let unchanged = BlockMap::uniform(Grid::macroblocks(48, 32).unwrap(), false);
            MbInfo {
                frame: 0,
                since: None,
                unchanged,
            }
            .attach(buffer.make_mut());
            let mut harness = harness(element, &caps);
            let errors = Errors::watch(&harness);
            assert_eq!(
                harness.push(buffer),
                Err(gst::FlowError::Error),
                "{element}: {cause}"
            );
            let errors = errors.take();
            assert!(
                errors.len() == 1 && errors[0].contains(cause),
                "{element}: {errors:?}"
            );
        }
    }
}

fn a_bad_meta_is_ignored() {
    let all = || ("unchanged", bytes(&[1; 6]));
    let metas = [
        vec![],
        vec![("unchanged", bytes(&[1; 5]))],
        vec![("unchanged", bytes(&[0; 7]))],
        vec![("unchanged", 7.to_send_value())],
        vec![("damage", bytes(&[0; 15]))],
        vec![all(), ("block-size", 0u32.to_send_value())],
        vec![all(), ("since", "0".to_send_value())],
        vec![
            ("unchanged", bytes(&[0; 8])),
            ("width", 64u32.to_send_value()),
        ],
        vec![("damage", bytes(&[])), ("height", u32::MAX.to_send_value())],
    ];
    let clip = screen(I420, 48, 32, metas.len());
    let spoiled = || {
        buffers(&clip)
            .zip(&metas)
            .zip(1..)
            .map(|((mut buffer, fields), frame)| {
                add_plain(buffer.make_mut(), frame, fields);
                buffer
            })
    };
    assert_eq!(
        Stream::finish(&mut harness("mbinfooverlay", &clip[0].caps()), spoiled()).pictures(),
        clip
    );

    let mut harness = harness(&format!("{LOSSLESS} mb-info=trust"), &clip[0].caps());
    assert_eq!(Stream::finish(&mut harness, spoiled()).viewed(), clip);
    assert_eq!(
        stat(&element_of(&harness, "enc"), "ignored-metas"),
        metas.len() as u64
    );
}

fn a_frame_past_the_limit_is_refused_at_the_caps() {
    let caps = |width, height| {
        gst_video::VideoCapsBuilder::new()
            .format(I420)
            .width(width)
            .height(height)
            .framerate((30, 1).into())
            .build()
    };
    for element in ELEMENTS {
        for (width, height) in [(16385, 16), (16, 16385), (40_000, 40_000)] {
            let mut harness = harness(element, &caps(width, height));
            assert_eq!(
                harness.push(gst::Buffer::new()),
                Err(gst::FlowError::NotNegotiated)
            );
        }
        for (width, height) in [(16384, 16), (16, 16384)] {
            assert_eq!(
                Stream::of(element, &[backdrop(I420, width, height)])
                    .buffers
                    .len(),
                1
            );
        }
    }
}

fn a_display_that_cannot_be_captured_is_named_with_the_cause() {
    let assert_refused = |name: &str, settings: &str, cause: &str| {
        let pipeline = Pipeline::new(&format!("xdamagesrc name=src {settings} ! fakesink"));
        pipeline.element("src").set_property("display-name", name);
        let error = pipeline.run().unwrap_err();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    };
    for name in ["no colon ! fakesink", "unix/:64000"] {
        assert_refused(name, "", "cannot be opened");
    }
    for (options, settings, cause) in [
        ("-screen 0 64x64x16", "", "depth 16"),
        ("-screen 0 64x64x30", "", "depth 30"),
        (
            "-screen 0 64x64x24 -extension DAMAGE",
            "",
            "no DAMAGE extension",
        ),
        (
            "-screen 0 64x64x24",
            "startx=64",
            "leave nothing of its 64x64",
        ),
        ("-screen 0 64x64x24", "starty=9 endy=8", "leave nothing"),
        ("-screen 0 16400x16x24", "", "16384"),
    ] {
        let desktop = Desktop::with_options(&Vec::from_iter(options.split(' '))).unwrap();
        assert_refused(&desktop.name, settings, cause);
    }
}

/// The fuzz target `splicer` runs the same entry point.
fn a_damaged_stream_never_makes_the_splicer_panic() {
    let clip: Vec<_> = crate::scene::Scene::new(1, backdrop(I420, 32, 32))
        .take(60)
        .collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for preset in ["ultrafast", "medium"] {
        let chain = format!(
            "x264mbenc mb-info=off tune=zerolatency speed-preset={preset} aud=false bitrate=20 \
             ! capsfilter caps=video/x-h264,stream-format=avc"
        );
        let buffers = Stream::of(&chain, &clip).buffers;
        let bytes = |buffer: &gst::Buffer| buffer.map_readable().unwrap().to_vec();
        let whole: Vec<u8> = buffers.iter().flat_map(bytes).collect();
        gstx264mb::fuzz(&whole).unwrap();
        let refused = (0..rounds(2000)).filter(|_| {
            let mut damaged = whole.clone();
            for _ in 0..8 {
                damaged[rng.usize(..whole.len())] ^= 1 << rng.u8(..8);
            }
            gstx264mb::fuzz(&damaged).is_err()
        });
        assert!(refused.count() > 0);
    }
}
