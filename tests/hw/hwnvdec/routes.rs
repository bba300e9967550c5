//! Whole routes from the bitstream, on which no pixel may touch the host between elements.

use gst::prelude::*;
use gst_hw_tests::{Pipeline, TIMEOUT};

use super::frames::{self, Frame};
use super::{Decoding, clips, decoding, reading, samples};

const SINK: &str = "appsink name=sink sync=false max-buffers=4";

pub fn add(suite: &mut Decoding) {
    suite.on_real_clips(the_main_job_stays_on_the_gpu_and_matches_the_cpu);
    let has_upstream = suite.present && gst::ElementFactory::find("cudadownload").is_some();
    suite.suite.test_if(
        has_upstream,
        "upstream's CUDA elements",
        upstreams_elements_feed_us_and_we_them,
    );
}

fn assert_no_host_copy(pipeline: &Pipeline, elements: &[&str]) {
    for element in elements
        .iter()
        .filter(|name| pipeline.by_name(name).is_some())
    {
        assert!(pipeline.stat(element, "frames") > 0);
        for way in ["uploaded", "downloaded", "copied-on-host"] {
            assert_eq!(
                pipeline.stat(element, &format!("bytes-{way}")),
                0,
                "{element} {way}"
            );
        }
    }
}

fn the_main_job_stays_on_the_gpu_and_matches_the_cpu() {
    let names = "hdr10_hevc_1080p_sdr_container.mp4 hdr10plus_tos_s01.h265 hdr10plus_256x144.hevc \
                 pq_no_metadata_bear.mp4 dv81_256x144.mkv dv8_sparks.mp4";
    for clip in names.split(' ').map(clips::real) {
        let decoded: Vec<_> = samples(&decoding(&clip, ""))
            .map(|sample| Frame::of(&sample))
            .collect();
        frames::assert_same(&clip.to_string_lossy(), &decoded, &frames::reference(&clip));

        let on_gpu = "hwmap name=map derive-device=opencl ! cltonemap name=tone ! hwdownload";
        let [gpu, cpu] = [on_gpu, "video/x-raw ! cltonemap device=opencl:cpu"].map(|route| {
            reading(
                &clip,
                &format!(
                    "parsebin ! hwnvdec name=dec ! {route} ! video/x-raw,format=NV12 ! {SINK}"
                ),
            )
        });
        let (mut count, mut worst) = (0, 0);
        for (ours, expected) in samples(&gpu).zip(samples(&cpu)) {
            let [ours, expected] =
                [ours, expected].map(|sample| Frame::of(&sample).planes.concat());
            worst = ours
                .iter()
                .zip(expected)
                .map(|(a, b)| a.abs_diff(b) >> 8)
                .fold(worst, u16::max);
            count += 1;
        }
        assert_eq!(count, decoded.len(), "{clip:?}");
        assert!(
            worst <= 1,
            "{clip:?} is {worst} codes from the CPU's result"
        );
        assert_no_host_copy(&gpu, &["dec", "map", "tone"]);
        assert_eq!(
            gpu.stat("map", "bytes-copied-on-device") + gpu.stat("tone", "bytes-copied-on-device"),
            0
        );
    }
}

fn upstreams_elements_feed_us_and_we_them() {
    // After a seek into an open group of pictures, 1.22's nvh265dec loses frames of its own.
    let clip = clips::generated("closed-hdr.h265.mp4");
    let tone_map = "cltonemap name=tone peak-detect=false dither=none";
    let open = |route: &str| reading(&clip, &format!("qtdemux ! h265parse ! {route} ! {SINK}"));
    let all = |pipeline: &Pipeline| {
        samples(pipeline)
            .map(|sample| Frame::of(&sample))
            .collect::<Vec<_>>()
    };
    let (decoded, tone_mapped) = (
        frames::reference(&clip),
        all(&open(&format!("hwnvdec ! video/x-raw ! {tone_map}"))),
    );

    for (route, expected) in [
        (format!("nvh265dec ! {tone_map} ! hwdownload"), &tone_mapped),
        (
            "hwnvdec name=dec ! cudadownload ! video/x-raw".into(),
            &decoded,
        ),
        (
            format!("hwnvdec name=dec ! {tone_map} ! cudadownload ! video/x-raw"),
            &tone_mapped,
        ),
    ] {
        let pipeline = open(&route);
        frames::assert_same(&route, &all(&pipeline), expected);
        for target in [31, 4, 45, 22] {
            let time = gst::ClockTime::from_mseconds(40 * target as u64);
            pipeline
                .seek_simple(gst::SeekFlags::FLUSH | gst::SeekFlags::ACCURATE, time)
                .unwrap();
            pipeline.state(TIMEOUT).0.unwrap();
            frames::assert_same(
                &format!("{route} from {target}"),
                &all(&pipeline),
                &expected[target..],
            );
        }
        assert_no_host_copy(&pipeline, &["dec", "tone"]);
        if pipeline.by_name("dec").is_some() {
            let theirs = pipeline
                .context(gst_hw_device::gstcuda::CONTEXT_TYPE)
                .unwrap();
            let theirs = gst_hw_device::gstcuda::Context::from_gst_context(&theirs).unwrap();
            assert_eq!(
                pipeline.stat("dec", "context"),
                theirs.handle().0,
                "{route}"
            );
        }
    }
}
