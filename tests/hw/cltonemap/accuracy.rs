//! The kernel's colours against the `f64` reference.

use fastrand::Rng;
use gst_hw_color::transfer::nits;
use gst_hw_color::{delta_e_itp, itp};
use gst_hw_meta::Api;
use gst_hw_meta::hdr::{HdrMeta, Piece, Reshaping, ReshapingCurve};

use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, a_grey_ramp_follows_bt2390_at_any_peak);
    suite.on_each(Api::OpenCl, every_curve_and_mode_matches_the_reference);
    suite.on_each(Api::OpenCl, greys_stay_neutral_and_in_order);
    suite.on_each(Api::OpenCl, other_colorimetries_match_the_reference);
    suite.on_each(Api::OpenCl, dolby_vision_is_reshaped_frame_by_frame);
    suite.on_each(Api::OpenCl, dither_keeps_a_gradient_smooth_and_black_clean);
}

const SIDE: u32 = 128;

const MODES: [(&str, Mode); 4] = [
    ("intensity", Mode::Intensity),
    ("luminance", Mode::Luminance),
    ("max", Mode::Max),
    ("rgb", Mode::Rgb),
];
const CURVES: [(&str, Curve); 9] = [
    ("auto", Curve::Auto),
    ("bt2390", Curve::Bt2390),
    ("bt2446a", Curve::Bt2446a),
    ("clip", Curve::Clip),
    ("linear", Curve::Linear),
    ("gamma", Curve::Gamma),
    ("reinhard", Curve::Reinhard),
    ("hable", Curve::Hable),
    ("mobius", Curve::Mobius),
];

fn ramp() -> Codes {
    Codes::new(P010, (1024, 2), |x, _| [x.into(), 512.0, 512.0])
}

/// Colours from all over `space`, with each channel's signal uniform, and often at an end.
pub fn gamut(format: VideoFormat, space: Space) -> Codes {
    Codes::new(format, (SIDE, SIDE), |x, y| {
        let mut rng = Rng::with_seed((y * SIDE + x).into());
        let (top, spread) = (rng.f64() * 1.05, rng.f64().powi(2) * 1.2);
        let mut signals = [top, top * (1.0 - spread * rng.f64()), top * (1.0 - spread)];
        rng.shuffle(&mut signals);
        space
            .coding
            .encode(signals.map(|signal| signal.clamp(0.0, 1.0)))
    })
}

/// Each colour over two by two pixels would be blurred by the chroma's interpolation. So the input
/// has full chroma, and each pair of rows is one colour, which 10-bit 4:2:0 output can hold.
pub fn stripes(colors: &Codes, count: u32) -> Codes {
    Codes::new(colors.0.format, (2, 2 * count), |_, y| {
        colors.pixel(y / 2 % SIDE, y / 2 / SIDE)
    })
}

/// The 99th percentile of Delta E ITP between `output` and the reference, on a 100-nit display.
fn error(conversion: &Conversion, input: &Codes, output: &Codes) -> f64 {
    let to = conversion.to;
    let seen = |codes: Rgb| {
        let signals = to.coding.decode(codes);
        itp(
            signals.map(|signal| 100.0 * to.transfer.decode(signal)),
            to.primaries,
        )
    };
    let mut errors: Vec<_> = (0..input.0.height)
        .step_by(2)
        .map(|y| {
            delta_e_itp(
                seen(conversion.apply(input.pixel(0, y), USUAL_SCENE)),
                seen(output.pixel(0, y)),
            )
        })
        .collect();
    errors.sort_by(f64::total_cmp);
    errors[errors.len() * 99 / 100]
}

fn a_grey_ramp_follows_bt2390_at_any_peak(device: &TestDevice) {
    let mut rig = Rig::new(device, &format!("{PLAIN} curve=bt2390"), "format=P010_10LE");
    let mut worst = 0.0f64;
    let peaks = [
        203.0, 205.0, 210.0, 230.0, 300.0, 400.0, 600.0, 1000.0, 1234.5, 4000.0, 10000.0,
    ];
    for (peak, target) in peaks
        .into_iter()
        .flat_map(|peak| [(peak, 203.0), (peak, 100.0)])
    {
        rig.set("peak", peak);
        rig.set("target-peak", target);
        let output = rig.map(&ramp(), PQ);
        for code in 0..1024 {
            let e1 = ((f64::from(code) - 64.0) / 876.0 / pq(peak)).clamp(0.0, 1.0);
            let max = pq(target) / pq(peak);
            let knee = 1.5 * max - 0.5;
            let t = (e1 - knee) / (1.0 - knee);
            let e2 = if e1 <= knee {
                e1
            } else {
                max - (max - knee) * (1.0 - t).powi(3)
            };
            let expected = 64.0 + 876.0 * (nits(e2 * pq(peak)) / target).powf(1.0 / 2.4);
            worst = worst.max((output.luma(code, 1) - expected).abs());
        }
    }
    println!("the ramp is within {worst:.2} codes");
    assert!(worst <= 2.0);
}

fn every_curve_and_mode_matches_the_reference(device: &TestDevice) {
    let input = stripes(&gamut(VideoFormat::Y44410le, HDR10), 8000);
    let mut rig = Rig::new(device, PLAIN, "format=P010_10LE");
    let mut worst = 0.0f64;
    for (mode_nick, mode) in MODES {
        for (curve_nick, curve) in CURVES {
            for param in [None, Some(0.6)] {
                rig.set("mode", mode_nick);
                rig.set("curve", curve_nick);
                rig.set("curve-param", param.unwrap_or(-1.0));
                let mut reference = conversion(HDR10, SDR10);
                reference.tone_map = reference.tone_map.map(|map| ToneMap {
                    curve,
                    mode,
                    param,
                    ..map
                });
                let error = error(&reference, &input, &rig.map(&input, PQ));
                println!("{curve_nick} {param:?} on {mode_nick}: {error:.2}");
                worst = worst.max(error);
            }
        }
    }
    assert!(worst <= 1.0, "Delta E {worst}");
}

fn greys_stay_neutral_and_in_order(device: &TestDevice) {
    let mut rig = Rig::new(device, "dither=none", "format=P010_10LE");
    for (mode, _) in MODES {
        for (curve, _) in CURVES {
            for (detect, peak) in [(true, 0), (false, 250), (false, 1000), (false, 10000)] {
                rig.set("mode", mode);
                rig.set("curve", curve);
                rig.set("peak-detect", detect);
                rig.set("peak", peak);
                let output = rig.map(&ramp(), PQ);
                let greys: Vec<_> = (0..1024).map(|x| output.pixel(x, 0)).collect();
                let case = format!("{curve} on {mode} at {peak}");
                assert!(greys.iter().all(|grey| grey[1..] == [512.0; 2]), "{case}");
                assert!(greys.is_sorted_by_key(|grey| grey[0]), "{case}");
                assert!(
                    greys[64][0] == 64.0 && (939.0..=940.0).contains(&greys[940][0]),
                    "{case}"
                );
            }
        }
    }
}

fn other_colorimetries_match_the_reference(device: &TestDevice) {
    let p3 = Primaries {
        rgb: [[0.68, 0.32], [0.265, 0.69], [0.15, 0.06]],
        ..Primaries::BT709
    };
    let full = |mut space: Space| {
        space.coding.full_range = true;
        space
    };
    let hdr = |transfer, primaries| Space {
        transfer,
        primaries,
        ..HDR10
    };
    let wide_sdr = hdr(Transfer::BT1886, Primaries::BT2020);
    let cases = [
        (
            "bt2100-hlg",
            hdr(Transfer::Hlg, Primaries::BT2020),
            "bt709",
            SDR10,
        ),
        ("2:6:14:11", hdr(Transfer::Pq, p3), "bt709", SDR10),
        (
            "1:3:14:1",
            full(Space {
                transfer: Transfer::Pq,
                ..SDR10
            }),
            "bt709",
            SDR10,
        ),
        ("0:0:14:0", HDR10, "bt2020-10", wide_sdr),
        (
            "bt2100-pq",
            HDR10,
            "1:3:7:1",
            full(Space {
                transfer: Transfer::Srgb,
                ..SDR10
            }),
        ),
        ("bt2020-10", wide_sdr, "bt709", SDR10),
    ];
    for (from_name, from, to_name, to) in cases {
        let input = stripes(&gamut(VideoFormat::Y44410le, from), 4000);
        let mut rig = Rig::new(
            device,
            PLAIN,
            &format!("format=P010_10LE,colorimetry=(string){to_name}"),
        );
        let output = rig.map(&input, &format!("colorimetry=(string){from_name}"));
        let reference = conversion(from, to);
        // Ten bits over BT.2020's gamut are too coarse for 1, even when rounded perfectly.
        let rounded = Codes::new(P010, input.size(0), |x, y| {
            reference.apply(input.pixel(x, y), USUAL_SCENE)
        });
        let [error, least] = [output, rounded].map(|codes| error(&reference, &input, &codes));
        assert!(
            error <= (least + 0.1).max(1.0),
            "{from_name} to {to_name}: Delta E {error}"
        );
    }
}

/// As in a profile 5 stream. Luma has two pieces; with `mixed`, chroma depends on all components.
pub fn reshaping(lift: f32, mixed: bool) -> Reshaping {
    let curve = |pieces: &[Piece]| ReshapingCurve {
        count: pieces.len() as u32,
        range: [0.0, 1.0],
        pieces: std::array::from_fn(|i| pieces.get(i).copied().unwrap_or_default()),
    };
    let piece = |start, polynomial| Piece {
        start,
        polynomial,
        ..Piece::default()
    };
    let mut chroma = piece(0.0, [0.4, 0.2, 0.0]);
    if mixed {
        chroma.mmr = [
            [0.01, 0.0, 0.02, -0.03, 0.01, 0.0, 0.02],
            [-0.01; 7],
            [0.005; 7],
        ];
    }
    Reshaping {
        curves: [
            curve(&[
                piece(0.0, [lift, 0.9, 0.0]),
                piece(0.5, [lift + 0.1, 0.9, -0.4]),
            ]),
            curve(&[chroma]),
            curve(&[piece(0.0, [0.35, 0.3, 0.0])]),
        ],
        offset: [0.0, 0.5, 0.5],
        to_channels: [
            [1.0, 0.0975, 0.2052],
            [1.0, -0.1139, 0.1332],
            [1.0, 0.0326, -0.6769],
        ],
        to_cones: [
            [1.0426, -0.0213, -0.0213],
            [-0.0213, 1.0426, -0.0213],
            [-0.0213, -0.0213, 1.0426],
        ],
    }
}

fn dolby_vision_is_reshaped_frame_by_frame(device: &TestDevice) {
    let input = stripes(&gamut(VideoFormat::Y44410le, HDR10), 4000);
    let mut rig = Rig::new(device, PLAIN, "format=P010_10LE");
    for (lift, mixed) in [(0.0, false), (0.1, false), (0.1, false), (0.05, true)] {
        let meta = HdrMeta {
            reshaping: Some(reshaping(lift, mixed).into()),
            ..HdrMeta::default()
        };
        let mut buffer = input.0.to_buffer();
        meta.attach(buffer.make_mut());
        let output = rig.map_buffer(buffer, input.caps("colorimetry=(string)1:0:0:0"));
        let reference = Conversion {
            reshaping: meta.reshaping.as_deref(),
            ..conversion(HDR10, SDR10)
        };
        let error = error(&reference, &input, &output);
        assert!(error <= 1.0, "Delta E {error}");
    }
}

fn dither_keeps_a_gradient_smooth_and_black_clean(device: &TestDevice) {
    let code = |x: u32| {
        if x < 16 {
            64.0
        } else {
            f64::from(400 + x / 16)
        }
    };
    let input = Codes::new(P010, (256, 64), |x, _| [code(x), 512.0, 512.0]);
    let reference = conversion(HDR10, with_depth(SDR10, 8));
    let worst_band = |output: &Codes| {
        let errors = (0..256).step_by(16).map(|left| {
            let mean = grid(16, 64)
                .map(|(x, y)| output.luma(left + x, y))
                .sum::<f64>()
                / 1024.0;
            (mean - reference.apply(input.pixel(left, 0), USUAL_SCENE)[0]).abs()
        });
        errors.fold(0.0, f64::max)
    };
    let dithered = Rig::new(device, "peak-detect=false", "format=NV12").map(&input, PQ);
    let rounded = Rig::new(device, PLAIN, "format=NV12").map(&input, PQ);
    assert!(worst_band(&dithered) < 0.15 && worst_band(&rounded) > 0.3);
    assert!(grid(16, 64).all(|(x, y)| dithered.luma(x, y) == 16.0));
    assert!(grid(256, 64).all(|(x, y)| dithered.pixel(x, y)[1..] == [128.0; 2]));
}
