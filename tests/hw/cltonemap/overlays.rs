//! Subtitles and logos.

use fastrand::Rng;
use gst_hw_meta::Api;
use gst_hw_meta::hdr::HdrMeta;
use gst_hw_tests::{Pipeline, rounds, stat};
use gst_video::{
    VideoOverlayComposition, VideoOverlayCompositionMeta, VideoOverlayFormatFlags as Flags,
    VideoOverlayRectangle,
};

use super::model::{Direction, Layer, Model, noise};
use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, stacked_rectangles_match_the_reference);
    suite.on_each(Api::OpenCl, a_rectangle_is_scaled_with_the_picture);
    suite.on_each(Api::OpenCl, a_rectangle_is_uploaded_when_it_changes);
    suite.on_each(Api::OpenCl, an_overlay_changes_nothing_around_it);
    suite.on_each(Api::OpenCl, an_overlay_keeps_its_colour_on_any_source);
    suite.on_each(Api::OpenCl, an_overlay_that_cannot_be_used_is_an_error);
    suite.on_each_device(text_is_sharp_upright_and_at_the_bottom);
}

/// A rectangle that is shown pixel for pixel.
struct Graphic {
    /// As stored: red, green and blue, and alpha.
    pixels: Codes,
    corner: (i32, i32),
    is_premultiplied: bool,
    alpha: f32,
}

impl Graphic {
    fn flat(rgba: [u8; 4], (width, height): (u32, u32), corner: (i32, i32)) -> Self {
        let [r, g, b, a] = rgba;
        let fill = |row: &mut [u8]| row.as_chunks_mut().0.fill([b, g, r, a]);
        Self {
            pixels: Codes(Picture::new(VideoFormat::Bgra, width, height, fill)),
            corner,
            is_premultiplied: false,
            alpha: 1.0,
        }
    }

    fn random(rng: &mut Rng, (columns, rows): (u32, u32)) -> Self {
        let (width, height) = (rng.u32(1..60), rng.u32(1..12));
        let mut pixels = Picture::random(rng, VideoFormat::Bgra, width, height);
        let is_premultiplied = rng.bool();
        for row in &mut pixels.planes[0] {
            for [color @ .., alpha] in row.as_chunks_mut::<4>().0 {
                *alpha = [0, 255, *alpha, *alpha][rng.usize(..4)];
                if is_premultiplied {
                    *color = color.map(|c| (u32::from(c) * u32::from(*alpha) / 255) as u8);
                }
            }
        }
        Self {
            pixels: Codes(pixels),
            corner: (
                rng.i32(-30..columns as i32 + 5),
                rng.i32(-8..rows as i32 + 2),
            ),
            is_premultiplied,
            alpha: [1.0, rng.f32()][rng.usize(..2)],
        }
    }

    fn at(&self, x: i32, y: i32) -> (Rgb, f64) {
        let (x, y) = ((x - self.corner.0) as u32, (y - self.corner.1) as u32);
        if x >= self.pixels.0.width || y >= self.pixels.0.height {
            return ([0.0; 3], 0.0);
        }
        let alpha = self.pixels.at(3, x, y);
        let full = if self.is_premultiplied {
            alpha.max(1.0)
        } else {
            255.0
        };
        (
            self.pixels.pixel(x, y).map(|code| code / full),
            alpha / 255.0 * f64::from(self.alpha),
        )
    }

    fn rectangle(&self) -> VideoOverlayRectangle {
        let (mut buffer, (width, height)) = (self.pixels.0.to_buffer(), self.pixels.size(0));
        let flags = gst_video::VideoFrameFlags::empty();
        gst_video::VideoMeta::add(buffer.make_mut(), flags, VideoFormat::Bgra, width, height)
            .unwrap();
        let mut flags = Flags::GLOBAL_ALPHA;
        flags.set(Flags::PREMULTIPLIED_ALPHA, self.is_premultiplied);
        let (x, y) = self.corner;
        let mut rectangle = VideoOverlayRectangle::new_raw(&buffer, x, y, width, height, flags);
        rectangle.make_mut().set_global_alpha(self.alpha);
        rectangle
    }
}

fn covered(picture: &Codes, rectangles: &[VideoOverlayRectangle]) -> gst::Buffer {
    let mut buffer = picture.0.to_buffer();
    let composition = VideoOverlayComposition::new(rectangles).unwrap();
    VideoOverlayCompositionMeta::add(buffer.make_mut(), &composition);
    buffer
}

fn with_overlays(mut caps: gst::Caps) -> gst::Caps {
    let features = ["memory:SystemMemory", "meta:GstVideoOverlayComposition"];
    caps.make_mut()
        .set_features_simple(Some(gst::CapsFeatures::new(features)));
    caps
}

fn stacked_rectangles_match_the_reference(device: &TestDevice) {
    for (direction, asked, to) in [
        ("identity", "format=NV12", SDR10),
        ("180", "format=I420_10LE", SDR10),
        ("identity", "format=RGBA", SDR10),
        ("identity", "format=P010_10LE,colorimetry=bt2100-pq", HDR10),
    ] {
        let mut rig = Rig::new(
            device,
            &format!("{PLAIN} video-direction={direction}"),
            asked,
        );
        for seed in 0..rounds(12) {
            let rng = &mut Rng::with_seed(seed);
            let size = (2 * rng.u32(1..70), 2 * rng.u32(1..40));
            let input = noise(VideoFormat::Y44410le, size, seed);
            let graphics: Vec<_> = (0..rng.u32(1..9))
                .map(|_| Graphic::random(rng, size))
                .collect();
            let rectangles: Vec<_> = graphics.iter().map(Graphic::rectangle).collect();
            let output = rig.pass(covered(&input, &rectangles), with_overlays(input.caps(PQ)));
            assert!(output.meta::<VideoOverlayCompositionMeta>().is_none());

            let layers: Vec<_> = graphics
                .iter()
                .map(|graphic| |x, y| graphic.at(x, y))
                .collect();
            let model = Model {
                direction: Direction(direction),
                layers: &Vec::from_iter(layers.iter().map(|layer| layer as Layer)),
                to,
                ..Model::of(&input)
            };
            model.check(&Codes(Picture::read(&output, &rig.output_caps())));
        }
    }
}

fn black(size: (u32, u32)) -> Codes {
    Codes::new(VideoFormat::Nv12, size, |_, _| [16.0, 128.0, 128.0])
}

/// The least rectangle around all that is brighter than mid-grey: its first pixel, and its size.
fn bright_part(picture: &Codes) -> [u32; 4] {
    let (width, height) = picture.size(0);
    let (xs, ys): (Vec<_>, Vec<_>) = grid(width, height)
        .filter(|&(x, y)| picture.luma(x, y) > 128.0)
        .unzip();
    let [(x, width), (y, height)] = [xs, ys].map(|all| {
        let first = *all.iter().min().expect("something is bright");
        (first, all.iter().max().unwrap() + 1 - first)
    });
    [x, y, width, height]
}

fn a_rectangle_is_scaled_with_the_picture(device: &TestDevice) {
    let input = black((400, 200));
    let logo = [Graphic::flat([255; 4], (40, 20), (320, 20)).rectangle()];
    for (properties, asked, expected) in [
        ("", "width=100", [80, 5, 10, 5]),
        ("", "width=800", [640, 40, 80, 40]),
        (
            "",
            "width=200,height=200,pixel-aspect-ratio=1/1",
            [160, 60, 20, 10],
        ),
        // It stays in the top right corner, and keeps its shape.
        ("video-direction=90r", "", [160, 10, 20, 10]),
    ] {
        let mut rig = Rig::new(device, properties, asked);
        let output = rig.map_buffer(covered(&input, &logo), with_overlays(input.caps("")));
        assert_eq!(bright_part(&output), expected, "{properties} {asked}");
    }
}

fn a_rectangle_is_uploaded_when_it_changes(device: &TestDevice) {
    let input = black((64, 32));
    let mut rig = Rig::new(device, "", "");
    let mut uploads_for = |rectangles: &[VideoOverlayRectangle]| {
        let before = stat(&element_of(&rig.0, "map"), "bytes-uploaded");
        let output = rig.map_buffer(covered(&input, rectangles), with_overlays(input.caps("")));
        (
            stat(&element_of(&rig.0, "map"), "bytes-uploaded") - before,
            bright_part(&output),
        )
    };
    let [logo, first, second] = [(10, 0), (20, 10), (30, 20)]
        .map(|(width, y)| Graphic::flat([255; 4], (width, 4), (0, y)).rectangle());
    let (cost, _) = uploads_for(&[logo.clone(), first.clone()]);
    let (frame, shown) = uploads_for(&[logo.clone(), first]);
    assert_eq!((cost - frame, shown), (4 * 4 * 30, [0, 0, 20, 14]));
    assert_eq!(
        uploads_for(&[logo.clone(), second]),
        (frame + 4 * 4 * 30, [0, 0, 30, 24])
    );
    assert_eq!(uploads_for(&[logo]), (frame, [0, 0, 10, 4]));
    // SDR with nothing to blend needs no work.
    assert_eq!(
        rig.map_buffer(input.0.to_buffer(), with_overlays(input.caps(""))),
        input
    );
}

fn an_overlay_changes_nothing_around_it(device: &TestDevice) {
    // If the overlay were measured, it would raise this dim picture's peak and its average.
    let input = Codes::new(P010, (128, 64), |x, _| {
        [f64::from(100 + 2 * x), 512.0, 512.0]
    });
    let banner = [Graphic::flat([255; 4], (128, 32), (0, 32)).rectangle()];
    let [with, without] = [covered(&input, &banner), input.0.to_buffer()].map(|buffer| {
        Rig::new(device, "", "format=NV12").map_buffer(buffer, with_overlays(input.caps(PQ)))
    });
    assert!(grid(128, 32).all(|(x, y)| with.pixel(x, y) == without.pixel(x, y)));
    assert!(grid(128, 32).all(|(x, y)| with.pixel(x, y + 32) == [235.0, 128.0, 128.0]));
}

fn an_overlay_keeps_its_colour_on_any_source(device: &TestDevice) {
    let input = noise(P010, (64, 32), 1);
    let colors = [([255; 4], 0), ([255, 255, 0, 255], 32)];
    let rectangles = colors.map(|(color, x)| Graphic::flat(color, (32, 32), (x, 0)).rectangle());
    let shown = |is_reshaped: bool, asked: &str| {
        let mut buffer = covered(&input, &rectangles);
        let reshaping = is_reshaped.then(|| accuracy::reshaping(0.0, false).into());
        HdrMeta {
            reshaping,
            ..HdrMeta::default()
        }
        .attach(buffer.make_mut());
        let output = Rig::new(device, "dither=none", asked)
            .map_buffer(buffer, with_overlays(input.caps(PQ)));
        [output.pixel(16, 16), output.pixel(48, 16)]
    };
    for is_reshaped in [false, true] {
        assert_eq!(
            shown(is_reshaped, "format=NV12"),
            [[235.0, 128.0, 128.0], [219.0, 16.0, 138.0]]
        );
    }
    // BT.2408 puts graphics white at 58% of PQ and 75% of HLG.
    assert_eq!(shown(true, PQ)[0], [573.0, 512.0, 512.0]);
    assert_eq!(
        shown(false, "colorimetry=bt2100-hlg")[0],
        [721.0, 512.0, 512.0]
    );
}

fn an_overlay_that_cannot_be_used_is_an_error(device: &TestDevice) {
    let input = black((64, 32));
    let mut vast = Graphic::flat([255; 4], (4, 4), (0, 0)).rectangle();
    vast.make_mut().set_render_rectangle(0, 0, 1 << 30, 4);
    let wide = Graphic::flat([255; 4], (20_000, 1), (0, 0)).rectangle();
    for (rectangle, cause) in [(vast, "reaches more than"), (wide, "20000x1")] {
        let mut rig = Rig::new(device, "", "");
        rig.set_input(with_overlays(input.caps("")));
        assert!(rig.0.push(covered(&input, &[rectangle])).is_err());
        let errors = rig.1.take();
        assert!(
            matches!(&errors[..], [one] if one.contains("overlay") && one.contains(cause)),
            "{errors:?}"
        );
    }
}

fn text_is_sharp_upright_and_at_the_bottom(device: &TestDevice) {
    const TEXT: &str = "textoverlay text=HHHHHH draw-shadow=false draw-outline=false";
    let (selector, memory) = (&device.selector, device.api.caps_feature());
    let last_frame = |size: &str, chain: &str| {
        let pipeline = Pipeline::new(&format!(
            "videotestsrc pattern=black num-buffers=3 ! video/x-raw,format=NV12,{size} ! {chain} ! appsink name=out sync=false"
        ));
        pipeline.play();
        let frames = std::iter::from_fn(|| pipeline.pull("out"));
        let last = Codes(Picture::of(&frames.last().unwrap()));
        (last, pipeline)
    };
    let ours = |size, properties: &str, asked: &str| {
        let chain = format!(
            "hwupload device={selector} ! video/x-raw({memory}) ! {TEXT} ! cltonemap name=map {properties} ! video/x-raw,{asked}"
        );
        let (picture, pipeline) = last_frame(size, &chain);
        assert!(pipeline.stat("map", "bytes-uploaded") < 200_000);
        picture
    };
    let is_near = |a: [u32; 4], b: [u32; 4]| (0..4).all(|n| a[n].abs_diff(b[n]) <= 3);
    let soft_pixels = |picture: &Codes| {
        let (width, height) = picture.size(0);
        grid(width, height)
            .filter(|&(x, y)| (40.0..210.0).contains(&picture.luma(x, y)))
            .count()
    };

    // Enlarged, it looks as if it had been drawn on a frame of that size.
    let direct = last_frame("width=1280,height=720", TEXT).0;
    let enlarged = ours("width=320,height=180", "", "width=1280");
    let ([_, _, width, height], expected) = (bright_part(&enlarged), bright_part(&direct));
    assert!(
        is_near([0, 0, width, height], [0, 0, expected[2], expected[3]]),
        "{width}x{height} for {expected:?}"
    );
    assert!(soft_pixels(&enlarged) < soft_pixels(&direct) * 3 / 2);

    let [x, y, width, height] = bright_part(&ours(
        "width=2276,height=1280",
        "video-direction=90r",
        "format=NV12",
    ));
    assert!(
        is_near(
            [x, 0, width, height],
            [expected[0], 0, expected[2], expected[3]]
        ),
        "{width}x{height} at {x} for {expected:?}"
    );
    assert!(y > 2276 - 100, "{y}");
}
