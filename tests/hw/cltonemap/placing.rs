//! Orientation and borders.

use fastrand::Rng;
use gst::tags::ImageOrientation;
use gst_hw_meta::Api;
use gst_hw_tests::rounds;
use gst_video::prelude::*;
use gst_video::{VideoBufferFlags, VideoCropMeta, VideoRegionOfInterestMeta};

use super::model::{Direction, Model, SITES, noise};
use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, every_direction_matches_the_reference);
    suite.on_each(Api::OpenCl, each_tag_turns_the_picture_as_videoflip_does);
    suite.on_each(Api::OpenCl, a_fixed_direction_leaves_the_tag_alone);
    suite.on_each(Api::OpenCl, scaling_a_turned_picture_moves_nothing);
    suite.on_each(Api::OpenCl, the_pixel_shape_and_regions_turn_too);
    suite.on_each(Api::OpenCl, upside_down_the_fields_change_places);
    suite.on_each(Api::OpenCl, borders_match_the_reference);
    suite.on_each(Api::OpenCl, a_picture_keeps_its_shape_unless_told_not_to);
}

fn every_direction_matches_the_reference(device: &TestDevice) {
    use VideoFormat::*;
    // Each line builds a program or two, so they pair things up rather than try every combination.
    let cases = [
        ("90r", P01010le, Nv12, 0, (0, 0)),
        ("90l", P01010le, P01010le, 2, (0, 0)),
        ("180", P01010le, Nv12, 0, (0, 0)),
        ("horiz", I42010le, Rgba, 1, (3, 2)),
        ("vert", Nv12, I420, 2, (16, 1)),
        ("ul-lr", I42210le, Nv12, 0, (1, 0)),
        ("ur-ll", Y44410le, I42010le, 0, (2, 5)),
        ("90r", Uyvy, Rgbp, 0, (0, 0)),
    ];
    for (direction, from, to, site, (left, top)) in cases {
        let properties = format!("{PLAIN} video-direction={direction}");
        let mut rig = Rig::new(device, &properties, &format!("format={to}"));
        for seed in 0..rounds(4) {
            let rng = &mut Rng::with_seed(seed);
            // Sizes of one parity share a program.
            let odd = u32::from(seed % 4 == 3);
            let (width, height) = (2 * rng.u32(1..50) - odd, 2 * rng.u32(1..50) - odd);
            let input = noise(from, (left + width + 2, top + height + 2), seed);
            let mut buffer = input.0.to_buffer();
            VideoCropMeta::add(buffer.make_mut(), (left, top, width, height));
            let caps = input.caps(&format!("{PQ},chroma-site={}", SITES[site].0));
            let output = rig.map_buffer(buffer, caps);
            let model = Model {
                site: SITES[site].1,
                crop: (left, top, width, height),
                direction: Direction(direction),
                ..Model::of(&input)
            };
            assert_eq!(output.size(0), model.direction.size((width, height)));
            model.check(&output);
        }
    }
}

pub fn tagged(orientation: &str) -> gst::Event {
    let mut tags = gst::TagList::new();
    tags.make_mut()
        .add::<ImageOrientation>(&orientation, gst::TagMergeMode::Replace);
    gst::event::Tag::new(tags)
}

fn tag_downstream(rig: &Rig) -> String {
    let event = rig
        .0
        .sinkpad()
        .unwrap()
        .sticky_event::<gst::event::Tag>(0)
        .unwrap();
    event.tag().get::<ImageOrientation>().unwrap().get().into()
}

fn each_tag_turns_the_picture_as_videoflip_does(device: &TestDevice) {
    let input = Codes(Picture::random(
        &mut Rng::with_seed(1),
        VideoFormat::Rgbx,
        70,
        38,
    ));
    let mut rigs = [
        Rig::new(device, "", ""),
        Rig::of("videoflip video-direction=auto"),
    ];
    // One stream has them all, one after the other.
    for flip in ["", "flip-"] {
        for angle in [90, 180, 270, 0] {
            let [ours, theirs] = rigs.each_mut().map(|rig| {
                rig.set_input(input.caps(""));
                assert!(rig.0.push_event(tagged(&format!("{flip}rotate-{angle}"))));
                rig.map(&input, "")
            });
            assert_eq!(ours.size(0), theirs.size(0), "{flip}{angle}");
            assert_eq!(ours.largest_difference(&theirs), 0.0, "{flip}{angle}");
            assert_eq!(tag_downstream(&rigs[0]), "rotate-0");
        }
    }
}

fn a_fixed_direction_leaves_the_tag_alone(device: &TestDevice) {
    let input = noise(VideoFormat::Nv12, (64, 32), 1);
    let mut rig = Rig::new(device, "video-direction=identity", "");
    rig.set_input(input.caps(""));
    assert!(rig.0.push_event(tagged("rotate-90")));
    assert_eq!(rig.map(&input, ""), input);
    assert_eq!(tag_downstream(&rig), "rotate-90");
}

fn scaling_a_turned_picture_moves_nothing(device: &TestDevice) {
    // A plane in each component, which a right filter keeps but for where it meets the edge.
    let color = |[u, v]: [f64; 2]| {
        [
            100.0 + 500.0 * u + 300.0 * v,
            100.0 + 800.0 * u,
            900.0 - 800.0 * v,
        ]
    };
    let place = |x: u32, y: u32, down: f64, (width, height): (u32, u32)| {
        [
            (f64::from(x) + 0.5) / f64::from(width),
            (f64::from(y) + 0.5 + down) / f64::from(height),
        ]
    };
    for direction in ["90r", "180", "90l"].map(Direction) {
        let properties = format!(
            "dither=none add-borders=false video-direction={}",
            direction.0
        );
        let mut rig = Rig::new(device, &properties, "");
        for seed in 0..rounds(6) {
            let rng = &mut Rng::with_seed(seed);
            let mut size = || (2 * rng.u32(20..40), 2 * rng.u32(20..40));
            let (from, to) = (size(), size());
            let input = Codes::new(P010, from, |x, y| {
                let [_, u, v] = color(place(x, y, 0.5, from));
                [color(place(x, y, 0.0, from))[0], u, v]
            });
            rig.ask_for(&format!("format=P010_10LE,width={},height={}", to.0, to.1));
            let output = rig.map(&input, "colorimetry=bt709,chroma-site=mpeg2");
            for (x, y) in grid(to.0 / 2 - 8, to.1 / 2 - 8).map(|(x, y)| (2 * x + 8, 2 * y + 8)) {
                let [luma, chroma] =
                    [0.0, 0.5].map(|down| color(direction.source_of(place(x, y, down, to))));
                let off = distance(output.pixel(x, y), [luma[0], chroma[1], chroma[2]]);
                assert!(
                    off <= 2.0,
                    "{from:?} {direction:?} to {to:?}: {off} codes at {x},{y}"
                );
            }
        }
    }
}

fn the_pixel_shape_and_regions_turn_too(device: &TestDevice) {
    let input = noise(VideoFormat::Nv12, (100, 40), 1);
    let mut buffer = input.0.to_buffer();
    VideoCropMeta::add(buffer.make_mut(), (10, 0, 80, 40));
    VideoRegionOfInterestMeta::add(buffer.make_mut(), "face", (20, 4, 30, 6));
    let mut rig = Rig::new(device, "video-direction=90r", "");
    let output = rig.pass(buffer, input.caps("pixel-aspect-ratio=4/3"));
    let info = gst_video::VideoInfo::from_caps(&rig.output_caps()).unwrap();
    assert_eq!(
        (info.width(), info.height(), info.par()),
        (40, 80, (3, 4).into())
    );
    let region = output.meta::<VideoRegionOfInterestMeta>().unwrap();
    assert_eq!(
        (region.roi_type(), region.rect()),
        ("face", (30, 10, 6, 30))
    );
    assert!(output.meta::<VideoCropMeta>().is_none());
}

fn upside_down_the_fields_change_places(device: &TestDevice) {
    let input = noise(VideoFormat::Nv12, (32, 16), 1);
    let mut buffer = input.0.to_buffer();
    buffer
        .make_mut()
        .set_video_flags(VideoBufferFlags::INTERLACED | VideoBufferFlags::TFF);
    let mut rig = Rig::new(device, "video-direction=180", "");
    let output = rig.pass(
        buffer,
        input.caps("interlace-mode=interleaved,field-order=top-field-first"),
    );
    let info = gst_video::VideoInfo::from_caps(&rig.output_caps()).unwrap();
    assert_eq!(
        info.field_order(),
        gst_video::VideoFieldOrder::BottomFieldFirst
    );
    assert_eq!(output.video_flags(), VideoBufferFlags::INTERLACED);
}

fn borders_match_the_reference(device: &TestDevice) {
    use VideoFormat::*;
    for (direction, from, to) in [
        ("identity", P01010le, Nv12),
        ("90r", P01010le, I42010le),
        ("horiz", Y44410le, Bgrx),
    ] {
        let mut rig = Rig::new(device, &format!("{PLAIN} video-direction={direction}"), "");
        for seed in 0..rounds(6) {
            let rng = &mut Rng::with_seed(seed);
            let input = noise(from, (2 * rng.u32(10..40), 2 * rng.u32(10..40)), seed);
            let (width, height) = Direction(direction).size(input.size(0));
            let border = 2 * rng.u32(2..30);
            let corner = [(border, 0), (0, border)][seed as usize % 2];
            let (width, height) = (width + 2 * corner.0, height + 2 * corner.1);
            rig.ask_for(&format!(
                "format={to},width={width},height={height},pixel-aspect-ratio=1/1"
            ));
            let model = Model {
                direction: Direction(direction),
                corner,
                ..Model::of(&input)
            };
            model.check(&rig.map(&input, PQ));
        }
    }
}

fn a_picture_keeps_its_shape_unless_told_not_to(device: &TestDevice) {
    let white = Codes::new(VideoFormat::Nv12, (720, 480), |_, _| [235.0, 128.0, 128.0]);
    let square = "width=320,height=320,pixel-aspect-ratio=1/1";
    for (properties, asked, size, lit) in [
        ("", square, (320, 320), 70..250),
        ("add-borders=false", square, (320, 320), 0..320),
        ("", "width=320,height=320", (320, 320), 0..320),
        ("", "width=320", (320, 180), 0..180),
    ] {
        let output = Rig::new(device, properties, asked).map(&white, "pixel-aspect-ratio=32/27");
        assert_eq!(output.size(0), size, "{asked}");
        for (x, y) in grid(size.0, size.1) {
            let luma = if lit.contains(&y) { 235.0 } else { 16.0 };
            assert_eq!(
                output.pixel(x, y),
                [luma, 128.0, 128.0],
                "{asked} at {x},{y}"
            );
        }
    }
}
