//! Peak detection and metadata, from frame to frame.

use fastrand::Rng;
use gst_hw_meta::Api;
use gst_hw_meta::hdr::{self, HdrMeta, Levels};

use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, a_blinking_highlight_barely_moves_the_rest);
    suite.on_each(Api::OpenCl, a_cut_is_settled_on_its_first_frame);
    suite.on_each(Api::OpenCl, a_seek_forgets_the_scene);
    suite.on_each(Api::OpenCl, highlights_keep_their_detail_through_a_fade_in);
    suite.on_each(
        Api::OpenCl,
        the_measured_curve_is_the_reference_for_that_scene,
    );
    suite.on_each(Api::OpenCl, every_size_of_a_stream_gets_the_same_curve);
    suite.on_each(Api::OpenCl, frames_in_flight_give_what_single_frames_do);
    suite.on_each(Api::OpenCl, implausible_metadata_is_ignored);
    suite.on_each(Api::OpenCl, metadata_takes_effect_on_its_own_frame);
    suite.on_each(Api::OpenCl, a_meta_of_the_wrong_size_or_type_counts_as_none);
    let has_cpu = suite.devices().iter().any(|device| device.is_cpu);
    suite.test_if(
        suite.has_gpu() && has_cpu,
        "a GPU and PoCL",
        a_gpu_is_within_one_code_of_the_cpu,
    );
}

const SIZE: (u32, u32) = (320, 180);
const TEN_BITS: &str = "format=P010_10LE";

fn grey(light: impl Fn(u32, u32) -> f64) -> Codes {
    Codes::new(P010, SIZE, |x, y| hdr10([light(x, y); 3]))
}

/// Brightens from left to right, evenly to the eye.
fn gradient(darkest: f64, peak: f64) -> Codes {
    grey(|x, _| darkest * (peak / darkest).powf(f64::from(x.min(300)) / 300.0))
}

/// Drifting colours with grain, a light that comes and goes, and a cut.
fn footage() -> Vec<Codes> {
    let frame = |n: u32| {
        Codes::new(P010, (333, 187), |x, y| {
            let grain = Rng::with_seed(u64::from(n << 20 | y << 10 | x)).f64() * 0.2;
            let wave =
                |rate: f64| (f64::from(x + 2 * n) * rate + f64::from(y) * 0.04).sin() * 2.5 + grain;
            let level = if n % 6 < 3 && x.max(y) < 12 {
                500.0
            } else if n < 20 {
                8.0
            } else {
                120.0
            };
            hdr10([0.011, 0.023, 0.017].map(|rate| level * wave(rate).exp()))
        })
    };
    (0..36).map(frame).collect()
}

fn a_blinking_highlight_barely_moves_the_rest(device: &TestDevice) {
    for (curve, top, period) in [
        ("auto", 200.0, 1),
        ("auto", 100.0, 15),
        ("auto", 900.0, 7),
        ("bt2390", 200.0, 20),
        ("linear", 200.0, 5),
    ] {
        let mut rig = Rig::new(device, &format!("curve={curve}"), TEN_BITS);
        let frames = [false, true].map(|lit| {
            grey(|x, y| {
                if lit && (20..52).contains(&x.min(y)) && x.max(y) < 52 {
                    8000.0
                } else {
                    top * f64::from(x) / 319.0
                }
            })
        });
        let outputs: Vec<_> = (0..80)
            .map(|n| rig.map(&frames[n / period % 2], PQ))
            .collect();
        for (n, pair) in outputs.windows(2).enumerate() {
            let moved = (0..SIZE.0).map(|x| (pair[0].luma(x, 100) - pair[1].luma(x, 100)).abs());
            let moved = moved.fold(0.0, f64::max);
            assert!(moved <= 4.0, "{curve}: {moved} codes after frame {n}");
        }
    }
}

fn a_cut_is_settled_on_its_first_frame(device: &TestDevice) {
    let mut rig = Rig::new(device, "", TEN_BITS);
    let mirrored = grey(|x, _| {
        if x < 8 {
            9000.0
        } else {
            4000.0 * 0.0025f64.powf(f64::from(x) / 300.0)
        }
    });
    // The third has the second's brightness as a whole, and another peak.
    for (scene, brightest) in [
        (gradient(0.1, 250.0), 319),
        (gradient(10.0, 4000.0), 319),
        (mirrored, 0),
        (gradient(1.0, 600.0), 319),
    ] {
        let first = rig.map(&scene, PQ);
        let settled = (0..100).map(|_| rig.map(&scene, PQ)).last().unwrap();
        assert!(first.largest_difference(&settled) <= 1.0);
        assert!(
            first.luma(brightest, 0) >= 900.0,
            "the peak is {}",
            first.luma(brightest, 0)
        );
        assert!(
            first.luma(brightest.abs_diff(40), 0) < first.luma(brightest, 0),
            "highlights are clipped"
        );
    }
}

fn a_seek_forgets_the_scene(device: &TestDevice) {
    let plain = gradient(1.0, 300.0);
    let lit = grey(|x, y| {
        if x.max(y) < 10 {
            5000.0
        } else {
            300f64.powf(f64::from(x.min(300)) / 300.0)
        }
    });
    let mut rig = Rig::new(device, "", TEN_BITS);
    let fresh = rig.map(&plain, PQ);
    assert!(rig.0.push_event(gst::event::FlushStart::new()));
    assert!(rig.0.push_event(gst::event::FlushStop::new(true)));
    assert!(
        rig.0
            .push_event(gst::event::Segment::new(&gst::FormattedSegment::<
                gst::ClockTime,
            >::new()))
    );
    let after_seek = rig.map(&lit, PQ);
    assert_eq!(after_seek, Rig::new(device, "", TEN_BITS).map(&lit, PQ));
    assert!(fresh.luma(319, 100) - after_seek.luma(319, 100) > 100.0);
}

fn highlights_keep_their_detail_through_a_fade_in(device: &TestDevice) {
    let mut rig = Rig::new(device, "", TEN_BITS);
    let gains = (1..=54).map(|n| (f64::from(n.min(48)) / 48.0).powi(2));
    let last = gains
        .map(|gain| rig.map(&gradient(2.0 * gain, 2000.0 * gain), PQ))
        .last()
        .unwrap();
    assert!(last.luma(290, 0) < 935.0, "{}", last.luma(290, 0));
}

fn the_measured_curve_is_the_reference_for_that_scene(device: &TestDevice) {
    for (darkest, peak) in [(0.05, 150.0), (0.5, 700.0), (50.0, 3000.0)] {
        let input = gradient(darkest, peak);
        let reference = conversion(HDR10, SDR10);
        let levels = (0..SIZE.0).map(|x| reference.light(input.pixel(x, 0))[1]);
        let scene = Scene {
            peak: levels.clone().fold(0.0, f64::max),
            average: (levels.map(|level| level.powf(0.125)).sum::<f64>() / 320.0).powi(8),
        };
        let expected = Codes::new(P010, SIZE, |x, y| reference.apply(input.pixel(x, y), scene));
        let off = Rig::new(device, "", TEN_BITS)
            .map(&input, PQ)
            .largest_difference(&expected);
        assert!(off <= 8.0, "{off} codes at a peak of {peak}");
    }
}

/// Shrinking dims a small light, and enlarging overshoots it.
fn every_size_of_a_stream_gets_the_same_curve(device: &TestDevice) {
    for format in [P010, VideoFormat::I42010le] {
        let frames = [500.0, 3000.0, 900.0].map(|spark| {
            Codes::new(format, SIZE, |x, y| {
                let is_spark = (20..22).contains(&x) && (20..22).contains(&y);
                hdr10([if is_spark { spark } else { 150.0 }; 3])
            })
        });
        let greys = |width: u32| {
            let mut rig = Rig::new(device, "", &format!("{TEN_BITS},width={width}"));
            let mut greys = Vec::new();
            for measures in [true, false, true] {
                rig.set("peak-detect", measures);
                greys.extend(frames.iter().map(|frame| rig.map(frame, PQ).luma(75, 40)));
            }
            greys
        };
        let unscaled = greys(SIZE.0);
        for width in [80, 500] {
            assert_eq!(greys(width), unscaled, "{format} at a width of {width}");
        }
    }
}

fn frames_in_flight_give_what_single_frames_do(device: &TestDevice) {
    let (frames, mut single, mut queued) = (
        footage(),
        Rig::new(device, "", ""),
        Rig::new(device, "", ""),
    );
    queued.set_input(frames[0].caps(PQ));
    for frame in &frames {
        queued.0.push(frame.0.to_buffer()).unwrap();
    }
    for frame in &frames {
        let output = Picture::read(&queued.0.pull().unwrap(), &queued.output_caps());
        assert_eq!(output, single.map(frame, PQ).0);
    }
}

fn a_gpu_is_within_one_code_of_the_cpu() {
    let frames = footage();
    for (input, output) in [
        (PQ, ""),
        ("colorimetry=bt2100-hlg", ""),
        (PQ, "width=200"),
        (PQ, "width=200,format=P010_10LE"),
        (PQ, "width=500"),
        (PQ, "format=RGBA"),
    ] {
        let [mut cpu, mut gpu] =
            ["opencl:cpu", "opencl:0"].map(|device| Rig::on(device, "", output));
        for (n, frame) in frames.iter().enumerate() {
            let off = cpu
                .map(frame, input)
                .largest_difference(&gpu.map(frame, input));
            assert!(off <= 1.0, "{input} to {output}: {off} codes in frame {n}");
        }
    }
}

fn mastered_at(nits: f64) -> String {
    let primaries = "35400:14600:8500:39850:6550:2300:15635:16450";
    format!(
        "{PQ},mastering-display-info=(string){primaries}:{}:1",
        nits * 1e4
    )
}

fn implausible_metadata_is_ignored(device: &TestDevice) {
    let input = gradient(1.0, 2000.0);
    let content = |nits| format!("{PQ},content-light-level=(string){nits}:0");
    for properties in ["", PLAIN] {
        let without = Rig::new(device, properties, TEN_BITS).map(&input, PQ);
        for fields in [
            mastered_at(0.4),
            mastered_at(0.0),
            mastered_at(400_000.0),
            content(0),
            content(65535),
        ] {
            assert_eq!(
                Rig::new(device, properties, TEN_BITS).map(&input, &fields),
                without,
                "{fields}"
            );
        }
    }
}

fn metadata_takes_effect_on_its_own_frame(device: &TestDevice) {
    let (input, properties) = (gradient(1.0, 2000.0), format!("{PLAIN} curve=reinhard"));
    let content = format!(
        "{},content-light-level=(string)1500:200",
        mastered_at(4000.0)
    );
    let frames = [
        (PQ.to_owned(), 0.0, 1000.0),
        (mastered_at(4000.0), 0.0, 4000.0),
        (content.clone(), 0.0, 1500.0),
        (content.clone(), 400.0, 400.0),
        (content.clone(), 2500.0, 2500.0),
        (content, 1e6, 1500.0),
    ];
    let mut rig = Rig::new(device, &properties, TEN_BITS);
    for (fields, scene_peak, _) in &frames {
        let mut buffer = input.0.to_buffer();
        let levels = Levels {
            scene_peak: *scene_peak,
            ..Levels::default()
        };
        HdrMeta {
            levels,
            reshaping: None,
        }
        .attach(buffer.make_mut());
        rig.set_input(input.caps(fields));
        rig.0.push(buffer).unwrap();
    }
    for (.., peak) in frames {
        let output = Codes(Picture::read(&rig.0.pull().unwrap(), &rig.output_caps()));
        let expected =
            Rig::new(device, &format!("{properties} peak={peak}"), TEN_BITS).map(&input, PQ);
        assert!(output.largest_difference(&expected) <= 3.0, "at {peak}");
    }
}

fn a_meta_of_the_wrong_size_or_type_counts_as_none(device: &TestDevice) {
    let input = gradient(1.0, 2000.0);
    let mut rig = Rig::new(device, PLAIN, TEN_BITS);
    let without = rig.map(&input, PQ);
    let whole = size_of::<Levels>() + size_of::<hdr::Reshaping>();
    let bytes = |byte, size| glib::Bytes::from_owned(vec![byte; size]).to_send_value();
    let wrong = [
        "text".to_send_value(),
        bytes(0x44, 0),
        bytes(0x44, 15),
        bytes(0x44, whole - 1),
        bytes(0x44, whole),
        bytes(0, whole),
        bytes(0xff, 16),
    ];
    for value in wrong {
        let mut buffer = input.0.to_buffer();
        let mut meta = gst::meta::CustomMeta::add(buffer.make_mut(), hdr::NAME).unwrap();
        meta.mut_structure().set_value("data", value);
        assert_eq!(rig.map_buffer(buffer, input.caps(PQ)), without);
    }
}
