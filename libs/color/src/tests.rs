//! Holds the colour science to values from the standards, `colour-science` 0.4.7 and FFmpeg 5.1.

use super::transfer::{nits, pq};
use super::*;

const SDR: Space = Space {
    coding: Coding {
        luma_weights: None,
        full_range: true,
        depth: 16,
    },
    transfer: Transfer::BT1886,
    primaries: Primaries::BT709,
};
const CURVES: [Curve; 9] = {
    use Curve::*;
    [
        Auto, Bt2390, Bt2446a, Clip, Linear, Gamma, Reinhard, Hable, Mobius,
    ]
};

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = actual
        .iter()
        .zip(expected)
        .all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{actual:?} is not {expected:?}");
}

fn clipping(transfer: Transfer, primaries: Primaries, white: f64) -> Conversion<'static> {
    Conversion {
        from: Space {
            transfer,
            primaries: Primaries::BT2020,
            ..SDR
        },
        reshaping: None,
        to: Space { primaries, ..SDR },
        tone_map: Some(ToneMap {
            curve: Curve::Clip,
            param: None,
            mode: Mode::Intensity,
            white,
        }),
    }
}

fn steps(count: u32) -> impl Iterator<Item = f64> {
    (0..=count).map(move |step| f64::from(step) / f64::from(count))
}

#[test]
fn pq_and_srgb_match_colour_science() {
    let signals = [0.062_336_866, 0.508_078_422, 0.580_688_881, 0.751_827_096];
    assert_near(&[0.1, 100.0, 203.0, 1000.0].map(pq), &signals, 1e-8);
    assert_near(
        &[0.02, 0.5].map(|x| Transfer::Srgb.decode(x)),
        &[0.001_548, 0.214_041_1],
        1e-7,
    );
}

#[test]
fn each_transfer_undoes_itself() {
    for transfer in [
        Transfer::Pq,
        Transfer::Hlg,
        Transfer::Srgb,
        Transfer::BT1886,
    ] {
        for signal in steps(1000) {
            assert_near(&[transfer.encode(transfer.decode(signal))], &[signal], 1e-6);
        }
    }
}

#[test]
fn hlg_has_its_system_gamma_on_luminance() {
    let conversion = clipping(Transfer::Hlg, Primaries::BT2020, 1.0);
    let light = |signals: Rgb| conversion.light(signals.map(|signal| signal * 65535.0));
    assert_near(&light([0.75; 3]), &[203.152; 3], 1e-3);
    assert_near(&light([0.7, 0.4, 0.2]), &[127.652, 33.029, 8.257], 2e-3);
}

#[test]
fn gamut_matrices_match_colour_science() {
    let from_bt2020 = [
        1.660_491, -0.587_641, -0.072_850, -0.124_551, 1.132_900, -0.008_349,
    ];
    assert_near(
        &Primaries::BT2020
            .to(Primaries::BT709)
            .transpose()
            .to_cols_array(),
        &from_bt2020,
        1e-6,
    );
    let cinema = Primaries {
        rgb: [[0.68, 0.32], [0.265, 0.69], [0.15, 0.06]],
        white: [0.314, 0.351],
    };
    let from_cinema = [
        1.157_516, -0.154_962, -0.002_554, -0.041_500, 1.045_568, -0.004_068,
    ];
    assert_near(
        &cinema.to(Primaries::BT709).transpose().to_cols_array(),
        &from_cinema,
        1e-6,
    );
}

#[test]
fn codes_match_colour_science_in_both_ranges() {
    let codes = |weights, full_range, depth| {
        let coding = Coding {
            luma_weights: Some(weights),
            full_range,
            depth,
        };
        coding.encode([0.7, 0.4, 0.2])
    };
    assert_near(
        &codes([0.2627, 0.0593], false, 10),
        &[473.0, 385.0, 654.0],
        0.5,
    );
    assert_near(
        &codes([0.2126, 0.0722], true, 8),
        &[115.0, 94.0, 169.0],
        0.5,
    );
}

#[test]
fn delta_e_itp_matches_colour_science() {
    let [a, b] =
        [[80.0, 40.0, 10.0], [78.0, 42.0, 12.0]].map(|light| itp(light, Primaries::BT2020));
    assert_near(&a, &[0.437_641_8, -0.135_647_9 / 2.0, 0.109_394], 1e-6);
    assert_near(&[delta_e_itp(a, b)], &[8.628_295], 1e-5);
}

#[test]
fn ffmpegs_curves_match_ffmpeg() {
    let cases = [
        (Curve::Clip, None, [0.03, 0.2, 1.0, 1.0]),
        (Curve::Linear, None, [0.006, 0.04, 0.2, 0.6]),
        (Curve::Linear, Some(1.5), [0.009, 0.06, 0.3, 0.9]),
        (Curve::Gamma, None, [0.04646, 0.16725, 0.40896, 0.75292]),
        (Curve::Gamma, Some(2.4), [0.08807, 0.26153, 0.5114, 0.80828]),
        (Curve::Reinhard, None, [0.03495, 0.2, 0.6, 0.9]),
        (Curve::Reinhard, Some(0.7), [0.07103, 0.34545, 0.76, 0.95]),
        (Curve::Hable, None, [0.01467, 0.09476, 0.38856, 0.79272]),
        (Curve::Mobius, None, [0.03, 0.2, 0.67816, 0.93045]),
        (Curve::Mobius, Some(0.6), [0.03, 0.2, 0.80952, 0.97183]),
    ];
    let scene = Scene {
        peak: 5.0,
        average: 0.1,
    };
    for (curve, param, expected) in cases {
        assert_near(
            &[0.03, 0.2, 1.0, 3.0].map(curve.for_scene(scene, 100.0, param)),
            &expected,
            1e-5,
        );
    }
}

#[test]
fn bt2446a_puts_hdr_reference_white_where_its_formula_does() {
    let scene = Scene {
        peak: 10.0,
        average: 0.1,
    };
    let mapped = Curve::Bt2446a.for_scene(scene, 100.0, None)(2.03);
    assert_near(&[Transfer::BT1886.encode(mapped)], &[0.6869], 1e-3);
}

#[test]
fn every_curve_rises_from_black_to_white() {
    for curve in CURVES {
        for (peak, average) in [
            (0.2, 1e-9),
            (1.0, 0.5),
            (1.01, 0.01),
            (5.0, 0.1),
            (49.0, 40.0),
            (208.0, 0.001),
        ] {
            let map = curve.for_scene(Scene { peak, average }, 203.0, None);
            let mapped: Vec<_> = steps(1023).map(|signal| map(nits(signal) / 48.0)).collect();
            assert_near(&[mapped[0], mapped[1023]], &[0.0, 1.0], 1e-9);
            assert!(
                mapped.is_sorted_by(|a, b| a - b < 1e-9),
                "{curve:?} at {peak}"
            );
        }
    }
}

#[test]
fn colours_outside_the_gamut_keep_their_hue_better_than_by_clipping() {
    let conversion = clipping(Transfer::Pq, Primaries::BT709, 203.0);
    let hue = |light: Rgb| {
        let [_, t, p] = itp(light.map(|channel| channel * 203.0), Primaries::BT709);
        (2.0 * t).atan2(p).to_degrees()
    };
    let scene = Scene {
        peak: 1.0,
        average: 1.0,
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut ours, mut clipped) = (0.0, 0.0);
    for _ in 0..1000 {
        let mut source = [300.0, 300.0 * rng.f64().powi(2), 30.0 * rng.f64()];
        rng.shuffle(&mut source);
        let codes = source.map(|nits| pq(nits) * 65535.0);
        let light = conversion.light(codes);
        let shift = |other| ((hue(other) - hue(light) + 540.0) % 360.0 - 180.0f64).abs() / 1000.0;
        ours += shift(
            conversion
                .apply(codes, scene)
                .map(|code| SDR.transfer.decode(code / 65535.0)),
        );
        clipped += shift(light.map(|channel| channel.clamp(0.0, 1.0)));
    }
    assert!(
        ours < 4.5 && ours < clipped * 0.6,
        "{ours}° on average, and {clipped}° by clipping"
    );
}

#[test]
fn the_polynomials_are_within_three_quarters_of_a_ten_bit_code() {
    let tolerance = 0.75 / 876.0;
    let decoder = fit::decoder(Transfer::Pq);
    for signal in steps(876) {
        let (fitted, exact) = (
            (signal * decoder.at(signal).powi(2)).powi(2),
            Transfer::Pq.decode(signal),
        );
        // As it shows where it is white, or where 203 nits is.
        let shown = |light: f64| (light / exact.max(0.0203)).powf(1.0 / 2.4);
        assert_near(&[shown(fitted)], &[shown(exact)], tolerance);
    }
    for transfer in [
        Transfer::Hlg,
        Transfer::Srgb,
        Transfer::BT1886,
        Transfer::Power(2.2),
    ] {
        let (decoder, encoder) = (fit::decoder(transfer), fit::encoder(transfer));
        for signal in steps(876).filter(|&signal| transfer.toe().is_none_or(|toe| signal > toe.end))
        {
            assert_near(
                &[transfer.encode(decoder.at(1.0 - signal.sqrt()).powi(2))],
                &[signal],
                tolerance,
            );
            let root = transfer.decode(signal).powf(0.25);
            if transfer != Transfer::Hlg {
                assert_near(&[root * encoder.at(root)], &[signal], tolerance);
            }
        }
    }
    let gain = fit::hlg_gain();
    for light in steps(876).map(|signal| Transfer::Hlg.decode(signal)) {
        let shown = |gain: f64| (light * gain * 1000.0 / 203.0).powf(1.0 / 2.4);
        assert_near(
            &[shown(gain.at(light.powf(0.25)))],
            &[shown(light.powf(0.2))],
            tolerance,
        );
    }
}
