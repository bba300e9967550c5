//! Hints never leave a wrong picture, and the feedback about them is true.

use std::sync::Arc;

use gst_hw_meta::mb_info::{BlockMap, Grid, MbFeedback, MbInfo};
use gst_hw_tests::{Picture, Pipeline, Suite, element_of, harness, stat};
use gst_video::VideoFormat::*;

use crate::scene::Scene;
use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(one_buffer_serves_two_encoders_and_a_sink_and_is_then_freed);
    suite.test(no_filter_after_the_detector_leaves_a_stale_block);
    suite.test(trust_believes_a_meta_until_the_next_keyframe);
    suite.test(trust_ignores_a_meta_for_another_size_or_frame);
    suite.test(every_yuv_format_and_size_comes_back_exactly);
    suite.test(rgb_of_any_size_matches_the_bt709_formula);
    suite.test(rgb_stays_full_chroma_only_if_downstream_insists);
    suite.test(blocks_reported_as_skipped_keep_their_pixels);
    suite.test(hints_cost_no_quality_around_keyframes);
    suite.test(a_sealed_meta_spares_the_comparison_until_the_frame_is_drawn_on);
}

const CONSTANT_QP: &str =
    "x264mbenc name=enc pass=quant quantizer=12 speed-preset=veryfast bframes=0";
const THREADING: [&str; 2] = [
    "threads=4 sliced-threads=true",
    "threads=4 sliced-threads=false",
];

/// Coding errors at that quantiser stay below this, and every change in a clip is far above it.
const STALE: u8 = 16;

/// Flags whose owner can be watched.
struct Watched(
    Vec<u8>,
    #[expect(dead_code, reason = "it is only held")] Arc<()>,
);

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn one_buffer_serves_two_encoders_and_a_sink_and_is_then_freed() {
    let clip = screen(I420, 200, 270, 40);
    let detected = Stream::of("mbinfodetect", &clip);
    let encoder = CONSTANT_QP.replace("name=enc", "mb-info=trust");
    let branch = |name: &str, threading: &str| {
        format!(
            "t. ! queue ! {encoder} name={name}-enc {threading} ! avdec_h264 ! appsink name={name} sync=false"
        )
    };
    let both = |threading| format!("{} {}", branch("a", threading), branch("b", threading));

    for branches in [both(THREADING[0]), both(THREADING[1]), String::new()] {
        let owner = Arc::new(());
        let pipeline = Pipeline::new(&format!(
            "appsrc name=src format=time ! tee name=t ! queue ! fakesink async=false {branches}"
        ));
        let source = pipeline.get::<gst_app::AppSrc>("src");
        source.set_caps(Some(&detected.caps));
        pipeline.play();
        for buffer in &detected.buffers {
            let flags = MbInfo::from_buffer(buffer)
                .unwrap()
                .unwrap()
                .unchanged
                .flags()
                .to_vec();
            let mut buffer = buffer.copy();
            let mut meta =
                gst::meta::CustomMeta::from_mut_buffer(buffer.make_mut(), MbInfo::NAME).unwrap();
            meta.mut_structure().set(
                "unchanged",
                glib::Bytes::from_owned(Watched(flags, owner.clone())),
            );
            source.push_buffer(buffer).unwrap();
        }
        source.end_of_stream().unwrap();

        for name in ["a", "b"].into_iter().filter(|_| !branches.is_empty()) {
            let samples = std::iter::from_fn(|| pipeline.pull(name));
            let pictures: Vec<_> = samples.map(|sample| Picture::of(&sample)).collect();
            assert!(worst_error(&pictures, &clip) < STALE);
            assert!(pipeline.stat(&format!("{name}-enc"), "skipped-blocks") > 7000);
        }
        if branches.is_empty() {
            pipeline.wait().unwrap();
        }
        drop((source, pipeline));
        assert_eq!(Arc::strong_count(&owner), 1, "flags outlived their buffers");
    }
}

fn no_filter_after_the_detector_leaves_a_stale_block() {
    let clip = screen(I420, 202, 118, 45);
    for filter in [
        "videoflip video-direction=180",
        "videoflip video-direction=90r",
        "videoscale ! capsfilter caps=video/x-raw,width=150,height=90",
        "timeoverlay",
        "videorate ! capsfilter caps=video/x-raw,framerate=11/1",
        "videorate ! capsfilter caps=video/x-raw,framerate=50/1",
    ] {
        let expected = Stream::of(filter, &clip).pictures();
        assert!(expected != clip, "{filter} did nothing");
        for threading in THREADING {
            let chain = format!("mbinfodetect ! {filter} ! {CONSTANT_QP} {threading}");
            let mut harness = harness(&chain, &clip[0].caps());
            let pictures = Stream::finish(&mut harness, buffers(&clip))
                .decoded()
                .pictures();
            assert!(worst_error(&pictures, &expected) < STALE, "{chain}");
            assert!(
                stat(&element_of(&harness, "enc"), "skipped-blocks") > 0,
                "{chain}"
            );
        }
    }
}

fn trust_believes_a_meta_until_the_next_keyframe() {
    let clip = screen(I420, 64, 48, 12);
    let lying = buffers(&clip).zip(0u64..).map(|(mut buffer, frame)| {
        let unchanged = BlockMap::uniform(Grid::macroblocks(64, 48).unwrap(), true);
        MbInfo {
            frame,
            since: frame.checked_sub(1),
            unchanged,
        }
        .attach(buffer.make_mut());
        buffer
    });
    let mut harness = harness(
        &format!("{LOSSLESS} mb-info=trust key-int-max=10"),
        &clip[0].caps(),
    );
    let viewed = Stream::finish(&mut harness, lying).viewed();
    assert_eq!(viewed[9], clip[0]);
    assert_eq!(viewed[10], clip[10]);
}

fn trust_ignores_a_meta_for_another_size_or_frame() {
    let clip = screen(I420, 202, 118, 45);
    for filter in [
        "videoflip video-direction=90r",
        "videoscale ! capsfilter caps=video/x-raw,width=204,height=120",
        "videorate ! capsfilter caps=video/x-raw,framerate=11/1",
        "videorate ! capsfilter caps=video/x-raw,framerate=50/1",
    ] {
        let chain = format!("mbinfodetect ! {filter} ! {LOSSLESS} mb-info=trust");
        let mut harness = harness(&chain, &clip[0].caps());
        let pictures = Stream::finish(&mut harness, buffers(&clip))
            .decoded()
            .pictures();
        assert_eq!(pictures, Stream::of(filter, &clip).pictures(), "{filter}");
        assert!(
            stat(&element_of(&harness, "enc"), "ignored-metas") > 0,
            "{filter}"
        );
    }
}

fn every_yuv_format_and_size_comes_back_exactly() {
    let mut rng = fastrand::Rng::with_seed(1);
    for format in [I420, Yv12, Nv12, Y42b, Y444, I42010le, I42210le, Y44410le] {
        for (width, height, mode) in [
            (1, 1, "auto"),
            (51, 35, "auto"),
            (51, 35, "off"),
            (50, 34, "off"),
        ] {
            let clip = screen(format, width, height, 12);
            let mut harness = harness(&format!("{LOSSLESS} mb-info={mode}"), &clip[0].caps());
            let ragged = (0..)
                .zip(&clip)
                .map(|(frame, picture)| stamped(picture.to_ragged_buffer(&mut rng), frame));
            let back = format!(
                "avdec_h264 ! videoconvert dither=none chroma-mode=none ! capsfilter caps=video/x-raw,format={format}"
            );
            let pictures = Stream::finish(&mut harness, ragged)
                .through(&back)
                .pictures();
            let visible = pictures
                .iter()
                .map(|picture| picture.cropped((0, 0, width, height)));
            assert_eq!(
                visible.collect::<Vec<_>>(),
                clip,
                "{format} {width}x{height} {mode}"
            );
        }
    }
}

/// Checks each sample against the mean of the pixels that it covers. Edges are repeated.
fn assert_bt709(rgb: &Picture, yuv: &Picture) {
    let weights = [
        [0.2126, 0.7152, 0.0722],
        [-0.1146, -0.3854, 0.5],
        [0.5, -0.4542, -0.0458],
    ];
    let order = if rgb.format == Bgrx {
        [2, 1, 0]
    } else {
        [0, 1, 2]
    };
    for (plane, rows) in yuv.planes.iter().enumerate() {
        let (offset, scale) = if plane == 0 {
            (16.0, 219.0)
        } else {
            (128.0, 224.0)
        };
        let value = |x: usize, y: usize| {
            let row = &rgb.planes[0][y.min(rgb.height as usize - 1)];
            let pixel = &row[x.min(rgb.width as usize - 1) * 4..];
            let terms = order
                .iter()
                .zip(weights[plane])
                .map(|(&at, weight)| f64::from(pixel[at]) * weight);
            offset + terms.sum::<f64>() * scale / 255.0
        };
        let side = yuv.width as usize / rows[0].len();
        for (y, row) in rows.iter().enumerate() {
            for (x, &sample) in row.iter().enumerate() {
                let covered =
                    (0..side * side).map(|at| value(x * side + at % side, y * side + at / side));
                let expected = covered.sum::<f64>() / (side * side) as f64;
                assert!(
                    (f64::from(sample) - expected).abs() < 1.5,
                    "plane {plane} at {x},{y} of {rgb:?}"
                );
            }
        }
    }
}

fn rgb_of_any_size_matches_the_bt709_formula() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (format, width, height) in [(Bgrx, 131, 53), (Rgbx, 96, 48), (Bgrx, 1, 1), (Rgbx, 17, 2)] {
        let clip = screen(format, width, height, 30);
        let mut harness = harness(LOSSLESS, &clip[0].caps());
        let ragged = (0..)
            .zip(&clip)
            .map(|(frame, picture)| stamped(picture.to_ragged_buffer(&mut rng), frame));
        let stream = Stream::finish(&mut harness, ragged);
        assert_eq!(stream.field("colorimetry"), "bt709");
        assert_eq!(stream.field("width"), width.next_multiple_of(2).to_string());
        for (rgb, yuv) in clip.iter().zip(stream.viewed()) {
            assert_eq!(yuv.format, I420);
            assert_bt709(rgb, &yuv);
        }
    }
}

fn rgb_stays_full_chroma_only_if_downstream_insists() {
    let clip = screen(Bgrx, 67, 35, 20);
    assert_eq!(Stream::of("x264mbenc", &clip).field("profile"), "high");

    let chain = format!("{LOSSLESS} ! capsfilter caps=video/x-h264,profile=high-4:4:4");
    for (rgb, yuv) in clip.iter().zip(Stream::of(&chain, &clip).viewed()) {
        assert_eq!((yuv.format, yuv.width), (Y444, 67));
        assert_bt709(rgb, &yuv);
    }
}

fn blocks_reported_as_skipped_keep_their_pixels() {
    let clip: Vec<_> = Scene::new(1, backdrop(I420, 192, 256)).take(150).collect();
    for threading in THREADING {
        // At a constant bitrate the quantiser falls, which makes x264 reject some hints.
        let chain = format!(
            "x264mbenc name=enc bitrate=300 speed-preset=veryfast bframes=0 mb-tree=false key-int-max=25 \
             option-string=no-deblock {threading}"
        );
        let mut harness = harness(&chain, &clip[0].caps());
        let stream = Stream::finish(&mut harness, buffers(&clip));
        let pictures = stream.viewed();
        let (mut hinted, mut skipped, mut altered) = (0, 0, 0);
        for (frame, buffer) in stream.buffers.iter().enumerate() {
            let feedback = MbFeedback::from_buffer(buffer).unwrap().unwrap();
            assert!(!is_keyframe(buffer) || feedback.skipped.count() == 0);
            hinted += feedback.hinted.count() as u64;
            for block in (0..192).filter(|&block| feedback.skipped.flags()[block as usize] != 0) {
                assert_ne!(feedback.hinted.flags()[block as usize], 0);
                let area = (block % 12 * 16, block / 12 * 16, 16, 16);
                assert_eq!(clip[frame].cropped(area), clip[frame - 1].cropped(area));
                altered +=
                    u64::from(pictures[frame].cropped(area) != pictures[frame - 1].cropped(area));
                skipped += 1;
            }
        }
        assert_eq!(altered, 0);
        assert!(0 < skipped && skipped < hinted, "{skipped} of {hinted}");
        let encoder = element_of(&harness, "enc");
        assert_eq!(
            [
                stat(&encoder, "hinted-blocks"),
                stat(&encoder, "skipped-blocks")
            ],
            [hinted, skipped]
        );
    }
}

fn hints_cost_no_quality_around_keyframes() {
    let clip = screen(I420, 320, 240, 60);
    for settings in [
        "tune=zerolatency sliced-threads=false threads=2 pass=quant",
        "tune=zerolatency sliced-threads=false threads=2 bitrate=200",
        "tune=0 bframes=0 threads=3 pass=qual",
    ] {
        let [hinted, plain] = ["auto", "off"].map(|mode| {
            let chain =
                format!("x264mbenc speed-preset=veryfast key-int-max=20 {settings} mb-info={mode}");
            let stream = Stream::of(&chain, &clip);
            let total: f64 = clip
                .iter()
                .zip(stream.viewed())
                .map(|(a, b)| psnr(a, &b))
                .sum();
            (total / clip.len() as f64, stream.bytes() as f64)
        });
        assert!(
            hinted.0 > plain.0 - 0.5 && hinted.1 < plain.1 * 1.05,
            "{settings}: {hinted:?} {plain:?}"
        );
    }
}

fn a_sealed_meta_spares_the_comparison_until_the_frame_is_drawn_on() {
    let clip = screen(I420, 208, 128, 30);
    let detected = Stream::of("mbinfodetect", &clip).buffers;
    let sealed = || {
        buffers(&clip).zip(&detected).map(|(mut buffer, detected)| {
            let meta = MbInfo::from_buffer(detected).unwrap().unwrap();
            meta.attach_sealed(buffer.make_mut());
            buffer
        })
    };
    for (filter, compared) in [
        ("identity", 0),
        ("timeoverlay", 29),
        ("videoflip video-direction=180", 29),
        ("videobalance brightness=0.2", 29),
    ] {
        let mut harness = harness(&format!("{filter} ! {LOSSLESS}"), &clip[0].caps());
        let viewed = Stream::finish(&mut harness, sealed()).viewed();
        assert_eq!(
            worst_error(&viewed, &Stream::of(filter, &clip).pictures()),
            0,
            "{filter}"
        );
        assert_eq!(
            stat(&element_of(&harness, "enc"), "compared-frames"),
            compared,
            "{filter}"
        );
    }
}
