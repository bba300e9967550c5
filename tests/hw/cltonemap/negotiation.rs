//! What is passed through, what is converted, and to what.

use gst_hw_meta::Api;
use gst_hw_meta::hdr::{HdrMeta, Levels};
use gst_hw_tests::{Pipeline, stat};
use gst_video::VideoRegionOfInterestMeta;

use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, ordinary_sdr_passes_through_untouched);
    suite.on_each(Api::OpenCl, the_output_plays_everywhere_and_claims_no_hdr);
    suite.on_each(Api::OpenCl, one_free_side_keeps_the_shape);
    suite.on_each(Api::OpenCl, reshaping_interrupts_pass_through);
    suite.on_each(Api::OpenCl, an_application_can_state_the_colorimetry);
    suite.on_each(Api::OpenCl, a_region_of_interest_is_scaled_with_the_picture);
    suite.on_each(
        Api::OpenCl,
        what_cannot_be_converted_is_an_error_that_names_it,
    );
    suite.on_each(Api::OpenCl, untagged_video_is_guessed_by_width_and_height);
    suite.on_each(Api::OpenCl, untagged_rgb_keeps_its_codes);
    suite.on_each(Api::OpenCl, a_ladder_gets_the_size_of_the_input);
    suite.on_each_device(frames_on_a_device_stay_there);
    suite.test_if(
        suite.devices().iter().any(|device| device.is_cpu)
            && std::env::var_os("FAILPOINTS").is_none(),
        "a CPU device that works in place",
        a_cpu_reads_unaligned_frames_in_place,
    );
    suite.test(an_unknown_colorimetry_is_an_error_that_names_the_known_ones);
}

fn flat(format: VideoFormat) -> Codes {
    Codes::new(format, (64, 36), |_, _| [200.0, 120.0, 140.0])
}

fn assert_output(rig: &Rig, fields: &str) {
    let (caps, expected): (_, gst::Caps) = (
        rig.output_caps(),
        format!("video/x-raw,{fields}").parse().unwrap(),
    );
    assert!(caps.is_subset(&expected), "{caps} lacks {fields}");
}

fn ordinary_sdr_passes_through_untouched(device: &TestDevice) {
    use VideoFormat::*;
    let cases = [
        (I420, "", ""),
        (Nv12, "colorimetry=bt709", "colorimetry=bt709"),
        (Y42b, "colorimetry=bt601", "format={NV12,Y42B}"),
        (I42010le, "colorimetry=(string)1:0:0:0", ""),
        (Yuy2, "", ""),
        (Bgrx, "colorimetry=sRGB", ""),
    ];
    for (format, fields, downstream) in cases {
        let (mut rig, input) = (Rig::new(device, "", downstream), flat(format));
        let buffer = input.0.to_buffer();
        assert_eq!(
            rig.pass(buffer.clone(), input.caps(fields)).as_ptr(),
            buffer.as_ptr(),
            "{format}"
        );
        assert_eq!(rig.output_caps(), input.caps(fields));
    }
}

fn the_output_plays_everywhere_and_claims_no_hdr(device: &TestDevice) {
    let hdr = format!(
        "{PQ},content-light-level=(string)1000:200,mastering-display-info=(string)1:1:1:1:1:1:1:1:9:1"
    );
    let cases = [
        (&*hdr, "", "format=NV12,colorimetry=bt709,chroma-site=mpeg2"),
        (
            &*hdr,
            "format={Y444,I420_10LE,I420}",
            "format=I420,colorimetry=bt709",
        ),
        (
            &*hdr,
            "colorimetry={bt2100-pq,bt601}",
            "format=NV12,colorimetry=bt601",
        ),
        ("colorimetry=bt2020-10", "", "format=NV12,colorimetry=bt709"),
    ];
    for (fields, downstream, expected) in cases {
        let (mut rig, input) = (Rig::new(device, "", downstream), flat(P010));
        let mut buffer = input.0.to_buffer();
        let levels = Levels {
            scene_peak: 500.0,
            ..Levels::default()
        };
        HdrMeta {
            levels,
            reshaping: None,
        }
        .attach(buffer.make_mut());
        assert_eq!(
            HdrMeta::from_buffer(&rig.pass(buffer, input.caps(fields))),
            None
        );
        assert_output(&rig, &format!("{expected},width=64,height=36"));
        let caps = rig.output_caps().to_string();
        assert!(
            !caps.contains("mastering") && !caps.contains("content-light"),
            "{caps}"
        );
    }
}

fn one_free_side_keeps_the_shape(device: &TestDevice) {
    let cases = [
        (
            "1/1",
            "width=32",
            "width=32,height=18,pixel-aspect-ratio=1/1",
        ),
        (
            "1/1",
            "height=20",
            "width=36,height=20,pixel-aspect-ratio=1/1",
        ),
        ("1/1", "width=[1,1000],height=[1,18]", "width=32,height=18"),
        ("1/1", "width=36,height=36", "pixel-aspect-ratio=16/9"),
        ("3/2", "pixel-aspect-ratio=1/1", "width=96,height=36"),
        ("3/2", "width=48", "height=18,pixel-aspect-ratio=1/1"),
        ("3/2", "width=64", "height=24,pixel-aspect-ratio=1/1"),
        ("3/2", "height=36", "width=96,pixel-aspect-ratio=1/1"),
        ("3/2", "", "width=64,height=36,pixel-aspect-ratio=3/2"),
    ];
    for (par, downstream, expected) in cases {
        let mut rig = Rig::new(device, "", downstream);
        rig.map(&flat(P010), &format!("{PQ},pixel-aspect-ratio={par}"));
        assert_output(&rig, expected);
    }
}

fn reshaping_interrupts_pass_through(device: &TestDevice) {
    let input = Codes::new(VideoFormat::I42010le, (64, 36), |_, _| {
        [500.0, 512.0, 512.0]
    });
    let untagged = input.caps("colorimetry=(string)1:0:0:0");
    let meta = HdrMeta {
        reshaping: Some(accuracy::reshaping(0.0, false).into()),
        ..HdrMeta::default()
    };
    for downstream in ["", "format=NV12,colorimetry=bt709"] {
        let mut rig = Rig::new(device, "", downstream);
        let before = rig.map_buffer(input.0.to_buffer(), untagged.clone());
        let mut buffer = input.0.to_buffer();
        meta.attach(buffer.make_mut());
        let reshaped = rig.map_buffer(buffer, untagged.clone());
        assert_output(&rig, "format=NV12,colorimetry=bt709");
        assert!(
            reshaped.luma(0, 0) > 130.0 && reshaped != before,
            "{}",
            reshaped.luma(0, 0)
        );
        assert_eq!(
            rig.map_buffer(input.0.to_buffer(), untagged.clone()),
            before
        );
    }
}

fn an_application_can_state_the_colorimetry(device: &TestDevice) {
    let input = Codes::new(P010, (64, 36), |x, _| {
        hdr10([f64::from(x) * 10.0, 50.0, 20.0])
    });
    let tagged = Rig::new(device, "", "").map(&input, PQ);
    for fields in ["", "colorimetry=bt709"] {
        assert_eq!(
            Rig::new(device, "input-colorimetry=bt2100-pq", "").map(&input, fields),
            tagged
        );
    }
}

fn a_region_of_interest_is_scaled_with_the_picture(device: &TestDevice) {
    let (input, mut rig) = (flat(P010), Rig::new(device, "", "width=32"));
    let mut buffer = input.0.to_buffer();
    VideoRegionOfInterestMeta::add(buffer.make_mut(), "face", (8, 4, 20, 10));
    let output = rig.pass(buffer, input.caps(PQ));
    let regions: Vec<_> = output
        .iter_meta::<VideoRegionOfInterestMeta>()
        .map(|meta| meta.rect())
        .collect();
    assert_eq!(regions, [(4, 2, 10, 5)]);
}

fn what_cannot_be_converted_is_an_error_that_names_it(device: &TestDevice) {
    for (format, input, output, cause) in [
        (P010, "2:3:9:1", "bt709", "logarithmic transfer of 100:1"),
        (P010, "bt709", "2:3:10:1", "logarithmic transfer of 316:1"),
        (VideoFormat::Y444, "1:1:5:1", "bt709", "identity matrix"),
    ] {
        let mut rig = Rig::new(device, "", &format!("colorimetry=(string){output}"));
        rig.set_input(flat(format).caps(&format!("colorimetry=(string){input}")));
        assert!(rig.0.push(flat(format).0.to_buffer()).is_err());
        assert!(rig.1.take()[0].contains(cause), "{input} to {output}");
    }
}

fn untagged_video_is_guessed_by_width_and_height(device: &TestDevice) {
    // A green of 40, 200, 40 in BT.709.
    let green = |size| Codes::new(VideoFormat::I420, size, |_, _| [149.0, 74.0, 64.0]);
    for (size, rgb) in [
        ((1280, 536), [40.0, 200.0, 40.0]),
        ((720, 578), [40.0, 200.0, 40.0]),
        ((1024, 576), [53.0, 228.0, 46.0]),
    ] {
        let output = Rig::new(device, "dither=none", "format=RGB").map(&green(size), "");
        assert!(distance(output.pixel(9, 9), rgb) <= 1.0, "{size:?}");
    }
    // An encoder would guess by the height alone, and write that into its stream.
    let mut rig = Rig::new(device, "", "");
    assert_eq!(rig.map(&green((1280, 536)), ""), green((1280, 536)));
    assert!(rig.output_caps().to_string().contains("bt709"));
}

fn untagged_rgb_keeps_its_codes(device: &TestDevice) {
    let grey = Codes::new(VideoFormat::Bgrx, (16, 4), |_, _| [20.0; 3]);
    let mut rig = Rig::new(device, "dither=none", "format=I420,colorimetry=bt709");
    for fields in ["", "colorimetry=(string)0:1:0:0", "colorimetry=sRGB"] {
        // 20 of 255, in limited range.
        assert_eq!(rig.map(&grey, fields).pixel(3, 3), [33.0, 128.0, 128.0]);
    }
}

fn a_ladder_gets_the_size_of_the_input(device: &TestDevice) {
    let pipeline = Pipeline::new(&format!(
        "videotestsrc num-buffers=1 ! video/x-raw,format=P010_10LE,width=192,height=108,{PQ} \
         ! cltonemap name=map device={} ! tee name=t \
         t. ! queue ! videoscale ! video/x-raw,width=64,height=36 ! fakesink \
         t. ! queue ! videoscale ! video/x-raw,width=128,height=72 ! fakesink",
        device.selector
    ));
    pipeline.run().unwrap();
    let caps = pipeline.element("map").src_pads()[0].current_caps();
    let info = gst_video::VideoInfo::from_caps(&caps.unwrap()).unwrap();
    assert_eq!((info.width(), info.height()), (192, 108));
}

fn frames_on_a_device_stay_there(device: &TestDevice) {
    let input = Codes::new(P010, (200, 90), |x, y| hdr10([x.into(), y.into(), 30.0]));
    let memory = format!("video/x-raw({})", device.api.caps_feature());
    let chain = format!(
        "hwupload device={} ! {memory} ! cltonemap name=map ! {memory} ! hwdownload",
        device.selector
    );
    let mut rig = Rig::of(&chain);
    let output = rig.map(&input, PQ);
    assert_eq!(output, Rig::new(device, "", "").map(&input, PQ));
    let element = element_of(&rig.0, "map");
    assert_eq!(
        ["bytes-uploaded", "bytes-downloaded"].map(|field| stat(&element, field)),
        [0, 0]
    );
}

fn a_cpu_reads_unaligned_frames_in_place() {
    let input = Codes::new(P010, (70, 36), |_, _| hdr10([50.0; 3]));
    let mut rig = Rig::on("opencl:cpu", "", "");
    rig.map(&input, PQ);
    assert_eq!(stat(&element_of(&rig.0, "map"), "bytes-uploaded"), 0);
}

fn an_unknown_colorimetry_is_an_error_that_names_the_known_ones() {
    for name in ["hdr", "1:1:1:99"] {
        let error = Pipeline::new(&format!(
            "videotestsrc ! cltonemap input-colorimetry={name} ! fakesink"
        ))
        .run();
        assert!(error.unwrap_err().contains("bt2100-pq"));
    }
}
