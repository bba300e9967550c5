//! What a slot holds, and the way back from it.

use fastrand::Rng;
use gst_hw_color::Rgb;
use gst_hw_meta::frame::DeviceMemory;
use gst_hw_tests::reference::{SDR10, with_depth};
use gst_hw_tests::rounds;
use gst_video::VideoCropMeta;

use super::*;
use crate::cltonemap::model::{catmull_rom, noise};
use crate::cltonemap::placing::tagged;
use crate::rig::Rig;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, every_element_matches_the_reference);
    suite.on_each(Api::OpenCl, a_box_maps_back_to_its_source);
    suite.on_each(Api::OpenCl, hdr_is_tone_mapped_whatever_came_before);
    suite.on_each(Api::OpenCl, an_open_side_follows_the_first_picture);
    suite.on_each(Api::OpenCl, settings_that_cannot_be_met_are_named);
    suite.on_each_device(a_batch_stays_on_the_device_that_downstream_names);
}

/// The R'G'B' codes of a slot's pixel, by where the slot's meta says that it lies in `input`.
fn expected(input: &Codes, slot: &Slot, size: (u32, u32), x: u32, y: u32) -> Rgb {
    let (x, y) = (f64::from(x), f64::from(y));
    let [left, top, right, bottom] = slot.to_source.bounds([x, y, x + 1.0, y + 1.0]);
    let (centre, scale) = (
        [(left + right) / 2.0, (top + bottom) / 2.0],
        [right - left, bottom - top],
    );
    let (shown, whole) = (
        slot.to_source
            .bounds([0.0, 0.0, size.0.into(), size.1.into()]),
        [input.0.width, input.0.height],
    );
    if (0..2).any(|axis| !(0.0..whole[axis].into()).contains(&centre[axis])) {
        return [0.0; 3];
    }
    let codes = [0, 1, 2].map(|c| {
        let halvings = [input.info().w_sub()[c], input.info().h_sub()[c]];
        let [columns, rows] = [0, 1].map(|axis| {
            let step = f64::from(1 << halvings[axis]);
            // Chroma lies on the first of its columns, and between its rows.
            let first = [0.5, step / 2.0][axis];
            let [start, end] =
                [shown[axis], shown[axis + 2]].map(|at| (at.round() as u32).min(whole[axis]));
            let inputs = start >> halvings[axis]..=(end - 1) >> halvings[axis];
            catmull_rom((centre[axis] - first) / step, scale[axis] / step, inputs)
        });
        let row = |y| {
            columns
                .iter()
                .map(|&(x, share)| input.at(c, x, y) * share)
                .sum::<f64>()
        };
        rows.iter().map(|&(y, share)| row(y) * share).sum()
    });
    let signals = with_depth(SDR10, input.info().depth()[0])
        .coding
        .decode(codes);
    signals.map(|signal| 255.0 * signal.clamp(0.0, 1.0))
}

fn every_element_matches_the_reference(device: &TestDevice) {
    use VideoFormat::{I420, Nv12, P01010le, Y444};
    const MEAN: Rgb = [0.485, 0.456, 0.406];
    const STD: Rgb = [0.229, 0.224, 0.225];
    let normalised = "mean=<0.485,0.456,0.406> std=<0.229,0.224,0.225>";
    for (properties, format, turn, size) in [
        ("fit=stretch".into(), Nv12, "rotate-0", (32, 16)),
        (
            "fit=letterbox layout=nhwc".into(),
            I420,
            "rotate-90",
            (31, 27),
        ),
        (
            format!("fit=crop dtype=float16 {normalised}"),
            P01010le,
            "rotate-180",
            (16, 32),
        ),
        (
            format!("fit=letterbox layout=nhwc dtype=float32 {normalised}"),
            Y444,
            "flip-rotate-90",
            (30, 30),
        ),
    ] {
        let properties: String = format!(
            "{properties} batch-size=3 width={} height={}",
            size.0, size.1
        );
        let batching = Batching::new(device, &properties, "ANY");
        let feed = batching.feed();
        for seed in 0..rounds(2) {
            let rng = &mut Rng::with_seed(seed);
            let inputs =
                [0, 1, 2].map(|n| noise(format, (2 * rng.u32(20..70), 2 * rng.u32(20..50)), n));
            for input in &inputs {
                feed.0
                    .push_event(gst::event::Caps::new(&input.caps("colorimetry=bt709")));
                feed.0.push_event(gst::event::Segment::new(
                    &gst::FormattedSegment::<ClockTime>::new(),
                ));
                feed.0.push_event(tagged(turn));
                feed.0.push(input.0.to_buffer()).unwrap();
            }
            let batch = batching.next().unwrap();
            let (elements, pixels) = (batch.elements(), (size.0 * size.1) as usize);
            let is_planar = !properties.contains("nhwc");
            let dimensions = match is_planar {
                true => format!("{}:{}:3:3", size.0, size.1),
                false => format!("3:{}:{}:3", size.0, size.1),
            };
            assert_eq!(
                (batch.field("dimensions"), elements.len()),
                (&*dimensions, 9 * pixels)
            );

            for ((input, slot), own) in inputs
                .iter()
                .zip(&batch.slots)
                .zip(elements.chunks(3 * pixels))
            {
                for (n, (x, y)) in grid(size.0, size.1).enumerate() {
                    for (c, expected) in expected(input, slot, size, x, y).into_iter().enumerate() {
                        let mut code = own[if is_planar { c * pixels + n } else { 3 * n + c }];
                        if properties.contains("mean") {
                            code = 255.0 * (code * STD[c] + MEAN[c]);
                        }
                        let case = format!("{properties}, {:?}", input.0);
                        assert!(
                            (code - expected).abs() <= 0.6,
                            "{case}: {code} for {expected} in {c} at {x},{y}"
                        );
                    }
                }
            }
        }
    }
}

fn a_box_maps_back_to_its_source(device: &TestDevice) {
    let input = noise(VideoFormat::Nv12, (220, 100), 1);
    let all = [0.0, 0.0, 50.0, 50.0];
    for (fit, turn, shape, inside, upright, source) in [
        (
            "stretch",
            "rotate-0",
            "1/1",
            all,
            [0.0, 0.0, 200.0, 100.0],
            [20.0, 0.0, 220.0, 100.0],
        ),
        (
            "crop",
            "rotate-0",
            "1/1",
            all,
            [50.0, 0.0, 150.0, 100.0],
            [70.0, 0.0, 170.0, 100.0],
        ),
        (
            "crop",
            "rotate-0",
            "2/1",
            all,
            [75.0, 0.0, 125.0, 100.0],
            [95.0, 0.0, 145.0, 100.0],
        ),
        (
            "letterbox",
            "rotate-0",
            "1/1",
            [0.0, 12.0, 10.0, 17.0],
            [0.0, 0.0, 40.0, 20.0],
            [20.0, 0.0, 60.0, 20.0],
        ),
        (
            "letterbox",
            "rotate-90",
            "1/1",
            [12.0, 0.0, 17.0, 10.0],
            [0.0, 0.0, 20.0, 40.0],
            [20.0, 80.0, 60.0, 100.0],
        ),
    ] {
        let batching = Batching::new(device, &format!("width=50 height=50 fit={fit}"), "ANY");
        let (feed, mut buffer) = (batching.feed(), input.0.to_buffer());
        VideoCropMeta::add(buffer.make_mut(), (20, 0, 200, 100));
        feed.0.push_event(tagged(turn));
        feed.push_buffer(buffer, &input.caps(&format!("pixel-aspect-ratio={shape}")))
            .unwrap();
        let slot = batching.next().unwrap().slots[0];
        let mapped = [slot.to_upright, slot.to_source].map(|transform| transform.bounds(inside));
        assert_eq!(mapped, [upright, source], "{fit} {turn} {shape}");
    }
}

fn hdr_is_tone_mapped_whatever_came_before(device: &TestDevice) {
    let ramp = |top: u32| {
        Codes::new(VideoFormat::P01010le, (128, 64), |x, y| {
            [f64::from(64 + top * x / 128), f64::from(480 + y), 520.0]
        })
    };
    let batching = Batching::new(device, "batch-size=4 width=64 layout=nhwc", "ANY");
    let feed = batching.feed();
    for input in [600, 640, 560, 600].map(ramp) {
        feed.push_buffer(input.0.to_buffer(), &input.caps("colorimetry=bt2100-pq"))
            .unwrap();
    }
    let alone = Rig::new(device, "dither=none", "format=RGB,width=64")
        .map(&ramp(600), "colorimetry=bt2100-pq");
    let (bytes, alone) = (
        batching
            .next()
            .unwrap()
            .buffer
            .into_mapped_buffer_readable()
            .unwrap(),
        alone.0.planes[0].concat(),
    );
    let slots: Vec<_> = bytes.chunks(alone.len()).collect();
    assert!(slots[0] == slots[3] && slots[0] != slots[1]);
    assert!(
        slots[0]
            .iter()
            .zip(&alone)
            .all(|(a, b)| a.abs_diff(*b) <= 1)
    );
}

fn an_open_side_follows_the_first_picture(device: &TestDevice) {
    for (properties, dimensions) in [
        ("", "32:8:3:1"),
        ("width=16", "16:4:3:1"),
        ("height=16", "64:16:3:1"),
    ] {
        let batching = Batching::new(device, properties, "ANY");
        let feed = batching.feed();
        for width in [32, 48] {
            feed.push_grey(9, width).unwrap();
            let batch = batching.next().unwrap();
            assert_eq!(
                (batch.field("dimensions"), batch.greys()),
                (dimensions, vec![9])
            );
        }
    }
}

fn settings_that_cannot_be_met_are_named(device: &TestDevice) {
    for (properties, downstream, cause) in [
        ("mean=<0.5>", "ANY", "need dtype"),
        ("dtype=float32 std=<0.0>", "ANY", "std cannot be zero"),
        (
            "dtype=float32 mean=<0.5,0.5>",
            "ANY",
            "mean takes one finite number or three",
        ),
        ("width=16384 height=16384 batch-size=64", "ANY", "32 GiB"),
        ("", "other/tensors,types=float32", "downstream takes"),
    ] {
        let batching = Batching::new(device, properties, downstream);
        let _ = batching.feed().push_grey(1, 16);
        let error = batching.0.wait().unwrap_err();
        assert!(error.contains(cause), "{properties}: {error}");
    }
}

fn a_batch_stays_on_the_device_that_downstream_names(device: &TestDevice) {
    let downstream = format!("\"other/tensors({})\"", device.api.caps_feature());
    let batching = Batching::new(device, "batch-size=2", &downstream);
    let feed = batching.feed();
    for first in [1, 3, 5] {
        feed.push_grey(first, 16)
            .and(feed.push_grey(first + 1, 16))
            .unwrap();
        let batch = batching.next().unwrap();
        let (memory, moved) = (
            DeviceMemory::of(&batch.buffer).unwrap(),
            batching.0.stat("batch", "bytes-downloaded"),
        );
        assert_eq!((memory.api, memory.wait()), (device.api, Ok(())));
        // Only this test's own maps download anything.
        assert!(first > 1 || moved == 0);
        assert_eq!(batch.greys(), [first, first + 1]);
    }
}
