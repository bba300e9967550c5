//! Formats, sizes, edges, chroma siting, crop and scaling.

use fastrand::Rng;
use gst_hw_meta::Api;
use gst_hw_tests::rounds;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoCropMeta};

use super::model::{Model, SITES, catmull_rom, noise};
use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, every_pixel_is_right_at_every_size);
    suite.on_each(Api::OpenCl, formats_sitings_and_crops_match_the_reference);
    suite.on_each(Api::OpenCl, sdr_is_repacked_without_loss);
    suite.on_each(Api::OpenCl, scaling_moves_nothing_and_keeps_the_edges);
    suite.on_each(Api::OpenCl, scaling_is_catmull_rom_up_to_the_largest_sizes);
    suite.on_each(Api::OpenCl, shrinking_4k_to_360p_does_not_alias);
    suite.on_each(Api::OpenCl, scaling_keeps_fields_apart);
}

fn every_pixel_is_right_at_every_size(device: &TestDevice) {
    let mut rig = Rig::new(device, PLAIN, "format=P010_10LE");
    for (width, height) in grid(70, 9)
        .map(|(x, y)| (x + 1, y + 1))
        .chain([(127, 3), (257, 35)])
    {
        let input = noise(P010, (width, height), width.into());
        Model::of(&input).check(&rig.map(&input, PQ));
    }
}

fn formats_sitings_and_crops_match_the_reference(device: &TestDevice) {
    use VideoFormat::*;
    // Each line builds a program, so they pair things up rather than try every combination.
    let cases = [
        (P01010le, Nv12, 0, (0, 0)),
        (P01010le, Rgba, 2, (3, 5)),
        (I42010le, I420, 1, (16, 2)),
        (I42012le, Bgr, 1, (1, 1)),
        (P016Le, I42010le, 0, (6, 3)),
        (Nv12, Nv21, 0, (0, 0)),
        (I42210le, Rgbp, 0, (0, 1)),
        (Y44410le, Yv12, 0, (0, 0)),
        (Y44416le, Gbr, 0, (5, 0)),
        (Uyvy, Nv12, 0, (1, 0)),
        (Ayuv, Xbgr, 0, (0, 0)),
    ];
    for (from, to, site, (left, top)) in cases {
        let mut rig = Rig::new(device, PLAIN, &format!("format={to}"));
        for seed in 0..rounds(6) {
            let rng = &mut Rng::with_seed(seed);
            let (width, height) = (rng.u32(1..140), rng.u32(1..12));
            let input = noise(
                from,
                (left + width + rng.u32(..3), top + height + rng.u32(..3)),
                seed,
            );
            let mut buffer = input.0.to_ragged_buffer(rng);
            VideoCropMeta::add(buffer.make_mut(), (left, top, width, height));
            let output = rig.map_buffer(
                buffer,
                input.caps(&format!("{PQ},chroma-site={}", SITES[site].0)),
            );
            let model = Model {
                site: SITES[site].1,
                crop: (left, top, width, height),
                ..Model::of(&input)
            };
            model.check(&output);
            if output.info().has_alpha() {
                assert!(grid(width, height).all(|(x, y)| output.at(3, x, y) == 255.0));
            }
        }
    }
}

fn sdr_is_repacked_without_loss(device: &TestDevice) {
    use VideoFormat::*;
    for (from, to) in [(I420, Nv12), (Bgrx, Rgbp)] {
        let input = Codes(Picture::random(&mut Rng::with_seed(1), from, 75, 33));
        let output = Rig::new(device, "", &format!("format={to}")).map(&input, "");
        assert_eq!(input.largest_difference(&output), 0.0, "{from} to {to}");
    }
    let input = Codes::new(I42010le, (2, 2), |_, _| [100.0, 0x101.into(), 0x302.into()]);
    let output = Rig::new(device, "", "format=P010_10LE").map(&input, "");
    assert_eq!(output.0.planes[1], [[0x40, 0x40, 0x80, 0xc0]]);
    let input = Codes(Picture::new(Vyuy, 2, 1, |row| row.copy_from_slice(b"VYUY")));
    let output = Rig::new(device, "", "format=NV12").map(&input, "");
    assert_eq!(output.0.planes, [[b"YY"], [b"UV"]]);
    let grey = Codes::new(Gray8, (256, 2), |x, _| [x.into(); 3]);
    let output = Rig::new(device, "", "format=RGBP").map(&grey, "");
    assert!((0..256).all(|x| output.pixel(x, 1) == [x.into(); 3]));
}

fn scaling_moves_nothing_and_keeps_the_edges(device: &TestDevice) {
    let mut rig = Rig::new(device, "dither=none", "");
    let sdr = "colorimetry=bt709,chroma-site=jpeg";
    for seed in 0..rounds(60) {
        let rng = &mut Rng::with_seed(seed);
        let mut size = |least| (rng.u32(least..200), rng.u32(least..40));
        let (from, to, any) = (size(16), size(16), [size(1), (1, 1), (2, 2), (3, 1)]);
        // A plane in each component, which a right filter keeps but for where it meets the edge.
        let color = |x: f64, y: f64, (width, height): (u32, u32)| {
            let (u, v) = ((x + 0.5) / f64::from(width), (y + 0.5) / f64::from(height));
            [
                100.0 + 400.0 * (u + v),
                300.0 + 400.0 * u,
                700.0 - 400.0 * v,
            ]
        };
        let input = Codes::new(P010, from, |x, y| {
            let [_, u, v] = color(f64::from(x) + 0.5, f64::from(y) + 0.5, from);
            [color(x.into(), y.into(), from)[0], u, v]
        });
        rig.ask_for(&format!(
            "format=P010_10LE,chroma-site=mpeg2,width={},height={}",
            to.0, to.1
        ));
        let output = rig.map(&input, sdr);
        for (x, y) in grid(to.0, to.1).filter(|(x, y)| x % 2 + y % 2 == 0) {
            let [_, u, v] = color(x.into(), f64::from(y) + 0.5, to);
            let is_inner =
                |at: u32, from: u32, to: u32| at.min(to - 1 - at) >= 4 * to.div_ceil(from);
            let tolerance = if is_inner(x, from.0, to.0) && is_inner(y, from.1, to.1) {
                2.0
            } else {
                30.0
            };
            let off = distance(output.pixel(x, y), [color(x.into(), y.into(), to)[0], u, v]);
            assert!(
                off <= tolerance,
                "{from:?} to {to:?}: {off} codes at {x},{y}"
            );
        }

        let (from, to) = (any[rng.usize(..4)], any[rng.usize(..4)]);
        let flat = |size| Codes::new(P010, size, |_, _| [700.0, 300.0, 600.0]);
        rig.ask_for(&format!(
            "format=P010_10LE,chroma-site=mpeg2,width={},height={}",
            to.0, to.1
        ));
        assert_eq!(rig.map(&flat(from), sdr), flat(to), "{from:?} to {to:?}");
    }
}

/// The shares that the `from` samples of an axis have in output `at` of `to`.
fn shares(from: u32, to: u32, at: u32) -> Vec<(u32, f64)> {
    let ratio = f64::from(from) / f64::from(to);
    catmull_rom((f64::from(at) + 0.5) * ratio - 0.5, ratio, 0..=from - 1)
}

fn scaling_is_catmull_rom_up_to_the_largest_sizes(device: &TestDevice) {
    let mut rig = Rig::new(device, "dither=none", "");
    for (from, to) in [
        ((301, 37), (250, 31)),
        ((4096, 5), (16384, 7)),
        ((4097, 3), (1365, 9)),
        ((16384, 4), (9001, 3)),
        ((16384, 2), (2, 2)),
        ((3, 16384), (5, 100)),
    ] {
        let input = noise(P010, from, 1);
        rig.ask_for(&format!("format=P010_10LE,width={},height={}", to.0, to.1));
        let output = rig.map(&input, "colorimetry=bt709");
        for (x, y) in grid(to.0, to.1) {
            let columns = shares(from.0, to.0, x);
            let row = |y| {
                columns
                    .iter()
                    .map(|&(x, share)| input.luma(x, y) * share)
                    .sum::<f64>()
            };
            let rows = shares(from.1, to.1, y).into_iter();
            let expected: f64 = rows.map(|(y, share)| row(y) * share).sum();
            let actual = output.luma(x, y);
            assert!(
                (actual - expected).abs() <= 0.55,
                "{from:?} to {to:?}: {actual} for {expected} at {x},{y}"
            );
        }
    }
}

fn shrinking_4k_to_360p_does_not_alias(device: &TestDevice) {
    // Stripes of 2 to 6 pixels, which the output has no room for: across above, and down below.
    let input = Codes::new(P010, (3840, 2160), |x, y| {
        let (along, band) = if y < 1080 { (x, y / 216) } else { (y, x / 768) };
        let phase = f64::from(along) / (2.0 + f64::from(band) * 0.97) * std::f64::consts::TAU;
        [450.0 + 150.0 * phase.cos(), 512.0, 512.0]
    });
    let output = Rig::new(device, PLAIN, "format=P010_10LE,width=640").map(&input, PQ);
    assert_eq!(output.0.height, 360);
    let grey = conversion(HDR10, SDR10).apply([450.0, 512.0, 512.0], USUAL_SCENE)[0];
    let away_from_edges = grid(632, 352)
        .map(|(x, y)| (x + 4, y + 4))
        .filter(|(_, y)| y.abs_diff(180) > 3);
    let worst = away_from_edges
        .map(|(x, y)| (output.luma(x, y) - grey).abs())
        .fold(0.0, f64::max);
    assert!(worst <= 4.0, "a ripple of {worst} codes");
}

fn scaling_keeps_fields_apart(device: &TestDevice) {
    let fields = |size| {
        Codes::new(P010, size, |_, y| {
            [[200.0, 800.0][y as usize % 2], 512.0, 512.0]
        })
    };
    let mut rig = Rig::new(device, "", "format=P010_10LE,width=40,height=20");
    assert_eq!(
        rig.map(&fields((64, 48)), "interlace-mode=interleaved"),
        fields((40, 20))
    );
    // In a mixed stream, each buffer says what it is.
    let (input, caps) = (
        fields((64, 48)),
        fields((64, 48)).caps("interlace-mode=mixed"),
    );
    for is_interlaced in [true, false, true] {
        let mut buffer = input.0.to_buffer();
        if is_interlaced {
            buffer
                .make_mut()
                .set_video_flags(VideoBufferFlags::INTERLACED);
        }
        let output = rig.map_buffer(buffer, caps.clone());
        assert_eq!(output == fields((40, 20)), is_interlaced);
    }
}
