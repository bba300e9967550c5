//! PQ and HLG output.

use gst_hw_color::transfer::nits;
use gst_hw_meta::Api;
use gst_hw_meta::hdr::{HdrMeta, Levels};
use gst_video::{VideoContentLightLevel, VideoMasteringDisplayInfo};

use super::accuracy::{gamut, reshaping, stripes};
use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, pq_keeps_its_codes);
    suite.on_each(Api::OpenCl, hlg_to_pq_agrees_with_colour_science);
    suite.on_each(Api::OpenCl, every_route_matches_the_reference);
    suite.on_each(Api::OpenCl, sdr_white_becomes_reference_white);
    suite.on_each(Api::OpenCl, a_lower_peak_keeps_all_but_the_highlights);
    suite.on_each(Api::OpenCl, static_metadata_is_true_of_the_output);
    suite.on_each(Api::OpenCl, the_first_caps_of_dolby_vision_are_already_true);
}

const HLG: &str = "colorimetry=bt2100-hlg";
const HLG10: Space = Space {
    transfer: Transfer::Hlg,
    ..HDR10
};
const GRADED: &str = "colorimetry=bt2100-pq,content-light-level=(string)3000:400,\
    mastering-display-info=(string)34000:16000:13250:34500:7500:3000:15635:16450:40000000:50";

fn pq_keeps_its_codes(device: &TestDevice) {
    // Codes outside the gamut and the nominal range too.
    let input = Codes::new(VideoFormat::I42010le, (128, 64), |x, y| {
        [7, 11, 13].map(|step| f64::from((y * 128 + x) / 2 * step % 1024))
    });
    for format in ["I420_10LE", "P010_10LE"] {
        let output = Rig::new(device, "", &format!("{PQ},format={format}")).map(&input, GRADED);
        assert_eq!(output.largest_difference(&input), 0.0, "{format}");
    }
}

/// HLG codes, and their PQ codes for a display of 1,000 nits by colour-science 0.4 (BSD-3-Clause):
/// `YCbCr_to_RGB`, `eotf_BT2100_HLG`, `eotf_inverse_BT2100_PQ` and `RGB_to_YCbCr`.
const HLG_AS_PQ: [(Rgb, Rgb); 12] = [
    ([82.0, 512.0, 512.0], [92.8, 512.0, 512.0]),
    ([397.0, 512.0, 512.0], [397.7, 512.0, 512.0]),
    ([721.0, 512.0, 512.0], [572.8, 512.0, 512.0]),
    ([940.0, 512.0, 512.0], [722.6, 512.0, 512.0]),
    ([269.0, 424.0, 826.0], [266.6, 456.8, 707.9]),
    ([524.0, 286.0, 224.0], [440.0, 367.5, 328.3]),
    ([144.0, 826.0, 487.0], [177.2, 700.0, 497.3]),
    ([852.0, 131.0, 543.0], [664.3, 288.1, 530.2]),
    ([525.0, 461.0, 569.0], [463.1, 490.9, 536.1]),
    ([221.0, 569.0, 464.0], [269.5, 550.6, 470.8]),
    ([559.0, 671.0, 412.0], [484.4, 592.6, 468.9]),
    ([491.0, 661.0, 763.0], [462.7, 581.7, 635.2]),
];

fn hlg_to_pq_agrees_with_colour_science(device: &TestDevice) {
    let input = Codes::new(VideoFormat::Y44410le, (2, 24), |_, y| {
        HLG_AS_PQ[y as usize / 2].0
    });
    let output = Rig::new(device, "", PQ).map(&input, HLG);
    for (y, (hlg, pq)) in (0..).step_by(2).zip(HLG_AS_PQ) {
        assert!(
            distance(output.pixel(0, y), pq) <= 2.0,
            "{hlg:?} gives {:?}",
            output.pixel(0, y)
        );
    }
}

fn every_route_matches_the_reference(device: &TestDevice) {
    let dolby = reshaping(0.05, true);
    for (tags, from, reshaping, peak, asked, to) in [
        (HLG, HLG10, None, 10_000.0, PQ, HDR10),
        (PQ, HDR10, None, 1000.0, HLG, HLG10),
        (PQ, HDR10, None, 600.0, PQ, HDR10),
        (PQ, HDR10, Some(&dolby), 10_000.0, PQ, HDR10),
        ("colorimetry=bt709", SDR10, None, 10_000.0, PQ, HDR10),
        ("colorimetry=bt709", SDR10, None, 1000.0, HLG, HLG10),
    ] {
        let input = stripes(&gamut(VideoFormat::Y44410le, from), 4000);
        let mut buffer = input.0.to_buffer();
        let meta = HdrMeta {
            reshaping: reshaping.map(|own| (*own).into()),
            ..HdrMeta::default()
        };
        meta.attach(buffer.make_mut());
        let mut rig = Rig::new(
            device,
            &format!("{PLAIN} peak=4000 target-peak={peak}"),
            asked,
        );
        let output = rig.map_buffer(buffer, input.caps(tags));

        let map = ToneMap {
            curve: Curve::Auto,
            param: None,
            mode: Mode::Intensity,
            white: peak,
        };
        let reference = Conversion::new(from, reshaping, to, map);
        let scene = Scene {
            peak: 4000.0 / peak,
            ..USUAL_SCENE
        };
        let error = |y| {
            distance(
                output.pixel(0, y),
                reference.apply(input.pixel(0, y), scene),
            )
        };
        let mut errors: Vec<_> = (0..8000).step_by(2).map(error).collect();
        errors.sort_by(f64::total_cmp);
        let (usual, worst) = (errors[errors.len() * 99 / 100], errors[errors.len() - 1]);
        println!("{tags} to {asked} at {peak}: {usual:.2} codes, and {worst:.2} at worst");
        assert!(
            usual <= 1.0 && worst <= 2.0,
            "{tags} to {asked} at {peak}: {usual} and {worst} codes"
        );
    }
}

fn sdr_white_becomes_reference_white(device: &TestDevice) {
    let white = Codes::new(VideoFormat::Nv12, (16, 16), |_, _| [235.0, 128.0, 128.0]);
    for (asked, code) in [(PQ, 573.0), (HLG, 721.0)] {
        let output = Rig::new(device, "", asked).map(&white, "colorimetry=bt709");
        assert_eq!(
            (output.0.format, output.pixel(8, 8)),
            (P010, [code, 512.0, 512.0])
        );
    }
}

fn a_lower_peak_keeps_all_but_the_highlights(device: &TestDevice) {
    let ramp = Codes::new(P010, (792, 2), |x, _| [f64::from(64 + x), 512.0, 512.0]);
    let output = Rig::new(device, "target-peak=1000", PQ).map(&ramp, GRADED);
    let light = |x| nits((output.luma(x, 0) - 64.0) / 876.0);
    assert!((0..500).all(|x| output.pixel(x, 0) == ramp.pixel(x, 0)));
    assert!((0..792).map(light).is_sorted());
    assert!((990.0..1010.0).contains(&light(791)) && light(680) < 950.0);
}

fn static_metadata_is_true_of_the_output(device: &TestDevice) {
    let input = Codes::new(P010, (64, 32), |_, _| [500.0, 512.0, 512.0]);
    for (tags, properties, asked, display, content) in [
        (
            GRADED,
            "",
            "colorimetry=bt2100-pq,width=32",
            Some(4000),
            Some(3000),
        ),
        (GRADED, "target-peak=600", PQ, Some(600), Some(600)),
        (GRADED, "", HLG, None, None),
        (HLG, "", PQ, Some(1000), None),
        ("colorimetry=bt709", "", PQ, Some(203), None),
    ] {
        let mut rig = Rig::new(device, properties, asked);
        rig.map(&input, tags);
        let caps = rig.output_caps();
        let stated = (
            VideoMasteringDisplayInfo::from_caps(&caps)
                .ok()
                .map(|own| own.max_display_mastering_luminance() / 10_000),
            VideoContentLightLevel::from_caps(&caps)
                .ok()
                .map(|own| own.max_content_light_level()),
        );
        assert_eq!(stated, (display, content), "{tags} to {caps}");
    }
}

fn the_first_caps_of_dolby_vision_are_already_true(device: &TestDevice) {
    let input = Codes::new(P010, (64, 32), |_, _| [500.0, 512.0, 512.0]);
    let mut buffer = input.0.to_buffer();
    let meta = HdrMeta {
        levels: Levels {
            mastering_peak: 4000.0,
            ..Levels::default()
        },
        reshaping: Some(reshaping(0.0, false).into()),
    };
    meta.attach(buffer.make_mut());
    let mut rig = Rig::new(device, "", PQ);
    rig.pass(buffer, input.caps(""));
    let peak = |event: gst::Event| match event.view() {
        gst::EventView::Caps(event) => Some(
            VideoMasteringDisplayInfo::from_caps(event.caps())
                .unwrap()
                .max_display_mastering_luminance(),
        ),
        _ => None,
    };
    let peaks: Vec<_> = std::iter::from_fn(|| rig.0.try_pull_event())
        .filter_map(peak)
        .collect();
    assert_eq!(peaks, [40_000_000]);
}
