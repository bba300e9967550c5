//! Pixels, metas and order through `hwupload`, `hwmap` and `hwdownload`.

use fastrand::Rng;
use gst::prelude::*;
use gst_hw_meta::Api;
use gst_hw_tests::{
    Picture, Pipeline, Suite, TestDevice, bare_harness, caps_in, harness, rounds, stat,
};
use gst_video::{VideoCropMeta, VideoFormat, VideoMeta};

pub fn add(suite: &mut Suite) {
    suite.on_each_device(any_format_size_stride_and_crop_comes_back_the_same);
    suite.on_each_device(crop_stays_a_meta_for_a_downstream_that_understands_it);
    suite.on_each_device(a_crop_smaller_than_the_caps_changes_the_output_size);
    suite.on_each_device(a_thousand_frames_arrive_whole_and_in_order);
    suite.on_each_device(timestamps_flags_and_metas_survive);
    suite.on_each_device(a_deep_copy_is_an_independent_device_frame);
    suite.on_each_device(planes_in_separate_memories_are_joined);
    suite.on_each_device(a_source_that_takes_our_pool_needs_no_staging_copy);
    suite.on_each_device(downstream_may_hold_any_number_of_frames);
    suite.on_each_device(the_size_may_change_between_any_two_frames);
    suite.test(the_promised_formats_are_offered);
}

/// Chains that take system memory to `device` and back by each route.
pub fn routes(device: &TestDevice) -> Vec<String> {
    let upload = format!("hwupload name=up device={}", device.selector);
    let mut routes = vec![
        format!("{upload} ! hwdownload"),
        format!("{upload} ! hwmap ! capsfilter caps=video/x-raw"),
        format!(
            "{upload} ! hwmap mode=read+write ! video/x-raw ! hwmap derive-device={} ! hwdownload",
            device.api
        ),
        format!(
            "hwmap device={} derive-device={} ! hwdownload",
            device.selector, device.api
        ),
        format!(
            "hwmap device={} derive-device={} mode=write ! hwmap ! capsfilter caps=video/x-raw",
            device.selector, device.api
        ),
    ];
    if !device.is_cpu && gst_hw_device::cuda::adapters().is_ok() {
        let other = if device.api == Api::Cuda {
            Api::OpenCl
        } else {
            Api::Cuda
        };
        routes.push(format!(
            "{upload} ! hwmap derive-device={other} mode=read+direct ! hwdownload"
        ));
        routes.push(format!(
            "{upload} ! hwmap derive-device={other} mode=write ! hwmap ! capsfilter caps=video/x-raw"
        ));
    }
    routes
}

fn any_format_size_stride_and_crop_comes_back_the_same(device: &TestDevice) {
    let formats: Vec<_> = gst_hw_device::memory::formats().collect();
    for (route, chain) in (0..).zip(routes(device)) {
        let mut harness = bare_harness(&chain);
        for seed in (0..rounds(150)).map(|round| route << 32 | round) {
            let rng = &mut Rng::with_seed(seed);
            let mut size =
                || [1, rng.u32(1..8), rng.u32(1..150), 64 * rng.u32(1..3)][rng.usize(..4)];
            let (width, height, format) = (size(), size(), formats[seed as usize % formats.len()]);
            let whole = Picture::random(rng, format, width, height);
            let mut buffer = whole.to_ragged_buffer(rng);
            let mut expected = whole.clone();
            if rng.bool() {
                let (x, y) = (rng.u32(..width), rng.u32(..height));
                let crop = (x, y, rng.u32(1..=width - x), rng.u32(1..=height - y));
                VideoCropMeta::add(buffer.make_mut(), crop);
                expected = whole.cropped(crop);
            } else if rng.bool() {
                buffer = whole.to_buffer();
            }
            harness.set_src_caps(expected.caps());
            let output = harness.push_and_pull(buffer).unwrap();
            assert!(
                output.meta::<VideoCropMeta>().is_none(),
                "the harness takes no crop"
            );
            assert_eq!(
                Picture::read(&output, &expected.caps()),
                expected,
                "seed {seed}: {chain}"
            );
            assert_eq!(
                output.size(),
                expected.info().size(),
                "the harness takes no strides"
            );
        }
    }
}

fn crop_stays_a_meta_for_a_downstream_that_understands_it(device: &TestDevice) {
    let rng = &mut Rng::with_seed(1);
    let (whole, crop) = (
        Picture::random(rng, VideoFormat::I420, 67, 45),
        (3, 5, 31, 21),
    );
    let expected = whole.cropped(crop);
    for chain in routes(device) {
        let mut harness = bare_harness(&chain);
        harness.add_propose_allocation_meta(VideoMeta::meta_api(), None);
        harness.add_propose_allocation_meta(VideoCropMeta::meta_api(), None);
        harness.set_src_caps(expected.caps());
        let mut buffer = whole.to_ragged_buffer(rng);
        VideoCropMeta::add(buffer.make_mut(), crop);

        let output = harness.push_and_pull(buffer).unwrap();
        assert_eq!(
            output.meta::<VideoCropMeta>().unwrap().rect(),
            crop,
            "{chain}"
        );
        assert_eq!(
            Picture::read(&output, &expected.caps()),
            expected,
            "{chain}"
        );
    }
}

fn a_crop_smaller_than_the_caps_changes_the_output_size(device: &TestDevice) {
    let whole = Picture::random(&mut Rng::with_seed(2), VideoFormat::Nv12, 64, 48);
    let mut harness = harness(&routes(device)[0], &whole.caps());
    for crop in [Some((1, 3, 21, 11)), Some((8, 0, 40, 48)), None] {
        let mut buffer = whole.to_buffer();
        if let Some(crop) = crop {
            VideoCropMeta::add(buffer.make_mut(), crop);
        }
        let output = harness.push_and_pull(buffer).unwrap();
        let caps = harness.sinkpad().unwrap().current_caps().unwrap();
        assert_eq!(
            Picture::read(&output, &caps),
            whole.cropped(crop.unwrap_or((0, 0, 64, 48)))
        );
    }
}

fn a_thousand_frames_arrive_whole_and_in_order(device: &TestDevice) {
    let numbered =
        |number| Picture::random(&mut Rng::with_seed(number), VideoFormat::P01010le, 320, 180);
    for chain in routes(device) {
        let pipeline = Pipeline::new(&format!(
            "appsrc name=in block=true ! {chain} ! appsink name=out sync=false max-buffers=3"
        ));
        let source: gst_app::AppSrc = pipeline.get("in");
        source.set_caps(Some(&numbered(0).caps()));
        pipeline.play();
        std::thread::spawn(move || {
            (0..1000).try_for_each(|number| {
                source.push_buffer(numbered(number).to_buffer()).map(drop)
            })?;
            source.end_of_stream()
        });
        for number in 0..1000 {
            assert_eq!(
                Picture::of(&pipeline.pull("out").unwrap()),
                numbered(number),
                "frame {number}: {chain}"
            );
        }
        assert!(pipeline.pull("out").is_none());
    }
}

fn timestamps_flags_and_metas_survive(device: &TestDevice) {
    use gst_video::VideoRegionOfInterestMeta as Region;
    let picture = Picture::random(&mut Rng::with_seed(3), VideoFormat::Nv12, 32, 32);
    let time = |ms| Some(gst::ClockTime::from_mseconds(ms));
    let flags = gst::BufferFlags::MARKER | gst::BufferFlags::GAP | gst::BufferFlags::DISCONT;
    for chain in routes(device) {
        let mut buffer = picture.to_buffer();
        let writable = buffer.make_mut();
        writable.set_pts(time(7));
        writable.set_duration(time(40));
        writable.set_offset(9);
        writable.set_flags(flags);
        Region::add(writable, "face", (1, 2, 3, 4));
        let clock = gst::Caps::new_empty_simple("timestamp/x-test");
        gst::ReferenceTimestampMeta::add(writable, &clock, time(5).unwrap(), None);

        let output = harness(&chain, &picture.caps())
            .push_and_pull(buffer)
            .unwrap();
        assert_eq!(
            (output.pts(), output.duration(), output.offset()),
            (time(7), time(40), 9)
        );
        assert!(output.flags().contains(flags), "{chain}");
        assert_eq!(output.meta::<Region>().unwrap().rect(), (1, 2, 3, 4));
        assert_eq!(
            output
                .meta::<gst::ReferenceTimestampMeta>()
                .map(|m| m.timestamp()),
            time(5)
        );
        assert_eq!(output.iter_meta::<VideoMeta>().count(), 1);
    }
}

fn a_deep_copy_is_an_independent_device_frame(device: &TestDevice) {
    let rng = &mut Rng::with_seed(4);
    let [first, second] = [(); 2].map(|()| Picture::random(rng, VideoFormat::I42010le, 99, 33));
    let mut upload = harness(
        &format!("hwupload device={}", device.selector),
        &first.caps(),
    );
    let mut original = upload.push_and_pull(first.to_buffer()).unwrap();
    let copy = original.copy_deep().unwrap();
    second.write(original.get_mut().unwrap());
    drop(upload);

    assert_eq!(
        gst_hw_meta::frame::DeviceMemory::of(&copy).unwrap().api,
        device.api
    );
    let mut download = harness(
        "hwdownload",
        &caps_in(first.caps(), device.api.caps_feature()),
    );
    for (buffer, expected) in [(copy, &first), (original, &second)] {
        assert_eq!(
            &Picture::read(&download.push_and_pull(buffer).unwrap(), &first.caps()),
            expected
        );
    }
}

fn planes_in_separate_memories_are_joined(device: &TestDevice) {
    let picture = Picture::random(&mut Rng::with_seed(5), VideoFormat::Gbr, 20, 10);
    let mut buffer = gst::Buffer::new();
    for rows in &picture.planes {
        buffer
            .make_mut()
            .append_memory(gst::Memory::from_slice(rows.concat()));
    }
    let output = harness(&routes(device)[0], &picture.caps())
        .push_and_pull(buffer)
        .unwrap();
    assert_eq!(Picture::read(&output, &picture.caps()), picture);
}

fn a_source_that_takes_our_pool_needs_no_staging_copy(device: &TestDevice) {
    let source =
        "videotestsrc num-buffers=5 pattern=ball ! video/x-raw,format=NV12,width=330,height=200";
    let plain = Pipeline::new(&format!("{source} ! appsink name=out sync=false"));
    let ours = Pipeline::new(&format!(
        "{source} ! {} ! appsink name=out sync=false",
        routes(device)[0]
    ));
    plain.play();
    ours.play();
    while let Some(expected) = plain.pull("out") {
        assert_eq!(
            Picture::of(&ours.pull("out").unwrap()),
            Picture::of(&expected)
        );
    }
    let upload = ours.element("up");
    assert_eq!(stat(&upload, "frames"), 5);
    assert_eq!(stat(&upload, "bytes-uploaded"), 5 * 330 * 200 * 3 / 2);
    assert_eq!(stat(&upload, "bytes-copied-on-host"), 0);
}

fn downstream_may_hold_any_number_of_frames(device: &TestDevice) {
    let numbered =
        |number| Picture::random(&mut Rng::with_seed(number), VideoFormat::Gray8, 40, 30);
    let caps = numbered(0).caps();
    for chain in routes(device) {
        let mut harness = harness(&chain, &caps);
        let held: Vec<_> = (0..300)
            .map(|n| harness.push_and_pull(numbered(n).to_buffer()).unwrap())
            .collect();

        drop(harness);
        for (number, buffer) in (0..).zip(held) {
            assert_eq!(Picture::read(&buffer, &caps), numbered(number), "{chain}");
        }
    }
}

fn the_size_may_change_between_any_two_frames(device: &TestDevice) {
    let rng = &mut Rng::with_seed(6);
    let pictures: Vec<_> = (0..60)
        .map(|n| Picture::random(rng, VideoFormat::Nv12, 300 + n / 2 % 3, 200))
        .collect();
    let pipeline = Pipeline::new(&format!(
        "appsrc name=in ! {} ! appsink name=out sync=false",
        routes(device)[0]
    ));
    let source: gst_app::AppSrc = pipeline.get("in");
    pipeline.play();
    for picture in &pictures {
        source.set_caps(Some(&picture.caps()));
        source.push_buffer(picture.to_buffer()).unwrap();
    }
    for picture in pictures {
        assert_eq!(Picture::of(&pipeline.pull("out").unwrap()), picture);
    }
}

fn the_promised_formats_are_offered() {
    let offered: Vec<_> = gst_hw_device::memory::formats()
        .map(|format| format.to_string())
        .collect();
    let promised = "NV12 I420 YV12 P010_10LE P016_LE I420_10LE I420_12LE Y42B I422_10LE NV16 Y444 \
                    Y444_10LE Y444_16LE RGB BGR RGBx BGRA RGBA64_LE GBR RGBP GBR_10LE GRAY8";
    for format in promised.split(' ') {
        assert!(
            offered.iter().any(|offer| offer == format),
            "{format} is missing"
        );
    }
    assert!(
        !offered
            .iter()
            .any(|offer| offer.starts_with("NV12_") && offer.contains('L'))
    );
}
