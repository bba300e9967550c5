//! Streams and machines that `hwnvdec` cannot serve.

use std::path::Path;

use gst::prelude::*;
use gst_hw_tests::Pipeline;

use super::clips::{generated, real};
use super::frames::{Frame, info, reference};
use super::{Decoding, decoding, parsed, reading, replaying, samples};

const AUTOPLUGGERS: [&str; 3] = ["decodebin", "decodebin3", "playbin"];

pub fn add(suite: &mut Decoding) {
    suite.without_gpu(with_no_driver_it_has_no_rank_and_autopluggers_fall_through_even_with_one);
    suite.without_gpu(with_no_driver_decodebin3_may_start_it_before_it_asks);
    suite.without_gpu(naming_it_with_no_driver_says_what_to_install);
    suite.on_gpu(autopluggers_pick_it);
    suite.on_gpu(frames_stay_on_the_gpu_behind_an_autoplugger);
    suite.on_gpu(autopluggers_fall_through_on_a_size_or_profile_that_the_gpu_lacks);
    suite.on_real_clips(real_clips_that_the_gpu_may_lack_still_play);
    suite.on_gpu(raw_mjpeg_is_told_of_jpegparse_and_a_webcams_needs_none);
    suite.on_gpu(naming_it_for_a_stream_that_the_gpu_lacks_says_why);
}

/// The number of frames that `autoplugger` gives of `clip`, and whether `hwnvdec` made them.
fn autoplug(autoplugger: &str, clip: &Path) -> (usize, bool) {
    let sink = "appsink name=sink sync=false max-buffers=4 caps=video/x-raw";
    let pipeline = if autoplugger == "playbin" {
        let pipeline = Pipeline::new("playbin flags=video+native-video");
        pipeline.set_property("video-sink", gst::parse::launch(sink).unwrap());
        pipeline.set_property("uri", glib::filename_to_uri(clip, None).unwrap());
        pipeline.set_state(gst::State::Paused).unwrap();
        pipeline.state(gst_hw_tests::TIMEOUT).0.unwrap();
        pipeline
    } else {
        // decodebin3 opens the file as soon as it is linked, so the name must be set by then.
        let pad = if autoplugger == "decodebin3" {
            "video_0"
        } else {
            ""
        };
        let pipeline = Pipeline::new(&format!(
            "filesrc name=file {autoplugger} name=auto auto.{pad} ! {sink}"
        ));
        pipeline.element("file").set_property("location", clip);
        pipeline
            .element("file")
            .link(&pipeline.element("auto"))
            .unwrap();
        pipeline
    };
    let count = samples(&pipeline)
        .inspect(|sample| assert!(info(sample).width() > 0))
        .count();
    let ours = pipeline.iterate_all_by_element_factory_name("hwnvdec");
    (count, ours.into_iter().next().is_some())
}

fn with_no_driver_it_has_no_rank_and_autopluggers_fall_through_even_with_one() {
    let factory = gst::ElementFactory::find("hwnvdec").unwrap();
    assert_eq!(factory.rank(), gst::Rank::NONE);
    // As on a machine that has the driver's libraries but no GPU.
    factory.set_rank(gst::Rank::PRIMARY + 2);
    for autoplugger in AUTOPLUGGERS {
        for name in ["closed.h264.mp4", "open.h265.mkv"] {
            assert_eq!(
                autoplug(autoplugger, &generated(name)),
                (150, false),
                "{autoplugger}"
            );
        }
    }
    factory.set_rank(gst::Rank::NONE);
}

fn with_no_driver_decodebin3_may_start_it_before_it_asks() {
    let pipeline = Pipeline::isolated("decodebin3 name=auto fakesink");
    let decoder = gst::ElementFactory::make("hwnvdec").build().unwrap();
    pipeline.get::<gst::Bin>("auto").add(&decoder).unwrap();
    pipeline.play();
    let pad = decoder.static_pad("sink").unwrap();
    assert!(decoder.current_state() >= gst::State::Paused);
    assert!(!pad.query_accept_caps(&gst::Caps::new_empty_simple("video/x-vp8")));
}

fn naming_it_with_no_driver_says_what_to_install() {
    let error = decoding(&generated("closed.h264.mp4"), "")
        .run()
        .unwrap_err();
    assert!(
        error.contains("libnvcuvid") && error.contains("install the NVIDIA driver"),
        "{error}"
    );
}

fn autopluggers_pick_it() {
    for autoplugger in AUTOPLUGGERS {
        for name in ["closed.h264.mp4", "open.h265.mkv", "repeats.vp9.webm"] {
            assert_eq!(
                autoplug(autoplugger, &generated(name)),
                (150, true),
                "{autoplugger}, {name}"
            );
        }
    }
}

fn frames_stay_on_the_gpu_behind_an_autoplugger() {
    let rest = "decodebin ! hwdownload name=down ! appsink name=sink sync=false";
    let pipeline = reading(&generated("closed.h264.mp4"), rest);
    assert_eq!(samples(&pipeline).count(), 150);
    assert_eq!(
        pipeline.stat("down", "bytes-downloaded"),
        150 * 320 * 180 * 3 / 2
    );
}

fn autopluggers_fall_through_on_a_size_or_profile_that_the_gpu_lacks() {
    for autoplugger in AUTOPLUGGERS {
        for name in ["tiny.vp9.webm", "444.vp9.webm"] {
            assert_eq!(
                autoplug(autoplugger, &generated(name)),
                (25, false),
                "{autoplugger}, {name}"
            );
        }
    }
}

fn real_clips_that_the_gpu_may_lack_still_play() {
    for (name, frames) in [
        ("av1_25fps.ivf", 250),
        ("dv10_av1_sparks.mp4", 361),
        ("hdr10_av1_1080p_mdcv_clli.mp4", 60),
        ("vp9_odd_size.webm", 30),
    ] {
        for autoplugger in ["decodebin", "decodebin3"] {
            assert_eq!(
                autoplug(autoplugger, &real(name)).0,
                frames,
                "{autoplugger}, {name}"
            );
        }
    }
}

fn raw_mjpeg_is_told_of_jpegparse_and_a_webcams_needs_none() {
    let clip = generated("webcam.mjpeg");
    let error = reading(&clip, "parsebin ! hwnvdec ! fakesink")
        .run()
        .unwrap_err();
    assert!(error.contains("put jpegparse first"), "{error}");

    // Webcams leave out the Huffman tables, which are the standard's.
    let without_tables = |buffer: gst::Buffer| {
        let mut image = buffer.map_readable().unwrap().to_vec();
        let at = image
            .windows(2)
            .position(|marker| marker == [0xff, 0xc4])
            .unwrap();
        image.drain(at..at + 2 + usize::from(u16::from_be_bytes([image[at + 2], image[at + 3]])));
        gst::Buffer::from_slice(image)
    };
    let images: Vec<_> = parsed(&clip, "jpegparse")
        .1
        .into_iter()
        .map(without_tables)
        .collect();
    let caps = "image/jpeg,width=320,height=180,framerate=25/1"
        .parse()
        .unwrap();
    let (found, expected) = (
        samples(&replaying(&caps, &images, "")).collect::<Vec<_>>(),
        reference(&clip),
    );
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        assert!(Frame::of(found).psnr(expected) > 45.0);
    }
}

fn naming_it_for_a_stream_that_the_gpu_lacks_says_why() {
    for (name, cause) in [
        ("tiny.vp9.webm", "VP9 at 96x64"),
        ("deep.h264.mp4", "10-bit 4:2:2 H.264"),
    ] {
        let error = decoding(&generated(name), "").run().unwrap_err();
        assert!(
            error.contains(cause) && error.contains("software decoder"),
            "{error}"
        );
    }
}
