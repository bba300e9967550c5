//! Renders frames of different sizes into slices of one allocation, with no element.

use std::sync::Arc;

use gst_hw_color::{Coding, Primaries, Space, Transfer};
use gst_hw_device::memory::{Access, Rect};
use gst_hw_device::transfer::{Engine, Frame, Output, Policy};
use gst_hw_device::{Api, Binding};
use gst_hw_render::{Element, Job, Renderer, Siting, Target, Tensor};
use gst_video::{VideoFormat, VideoInfo};

const RGB: Space = Space {
    coding: Coding {
        luma_weights: None,
        full_range: true,
        depth: 8,
    },
    transfer: Transfer::Srgb,
    primaries: Primaries::BT709,
};
/// The allocation is a frame of this many pixels each way, with four bytes to a pixel.
const SIDE: u32 = 256;
/// What it holds at first.
const BACKGROUND: [u8; 4] = [77, 77, 77, 255];

struct Bench {
    engine: Engine,
    renderer: Renderer,
    allocation: Frame,
}

fn info(width: u32, height: u32) -> VideoInfo {
    VideoInfo::builder(VideoFormat::Rgba, width, height)
        .build()
        .unwrap()
}

impl Bench {
    fn new() -> Self {
        gst::init().unwrap();
        let binding = Binding::new(&gst::Pipeline::new(), "").unwrap();
        let device = binding.device(Api::OpenCl, None).unwrap();
        let mut engine = Engine::new(Arc::new(binding), Arc::default());
        let mut bench = Self {
            allocation: engine
                .allocate(&device, VideoFormat::Rgba, SIDE, SIDE)
                .unwrap(),
            renderer: Renderer::new(device).unwrap(),
            engine,
        };
        let whole = Target::frame(&bench.allocation, Siting::MPEG2).unwrap();
        bench.draw([SIDE; 2], |_, _| BACKGROUND, None, &whole);
        bench
    }

    fn draw(
        &mut self,
        [width, height]: [u32; 2],
        color: impl Fn(u32, u32) -> [u8; 4],
        place: Option<Rect>,
        target: &Target,
    ) {
        let pixels = (0..width * height).flat_map(|n| color(n % width, n / width));
        let buffer = gst::Buffer::from_slice(Vec::from_iter(pixels));
        let frame = self
            .engine
            .receive(&buffer, &info(width, height), Access::Read)
            .unwrap();
        let job = Job {
            place,
            ..Job::new(RGB, RGB)
        };
        self.renderer
            .render(&mut self.engine, frame, &job, target)
            .unwrap();
    }

    fn bytes(mut self) -> Vec<u8> {
        let mut output = Output::new(&info(SIDE, SIDE).to_caps().unwrap()).unwrap();
        let delivery = self.engine.deliver(
            self.allocation,
            gst::Buffer::new(),
            &mut output,
            Policy::default(),
        );
        delivery
            .unwrap()
            .finish()
            .unwrap()
            .map_readable()
            .unwrap()
            .to_vec()
    }
}

/// An element as a code from 0 to 255.
fn code_of(bytes: &[u8], tensor: &Tensor, channel: usize) -> f32 {
    let value = match tensor.element {
        Element::Uint8 => return bytes[0].into(),
        Element::Float16 => half::f16::from_le_bytes([bytes[0], bytes[1]]).into(),
        Element::Float32 => f32::from_le_bytes(bytes.try_into().unwrap()),
    };
    255.0 * (value * tensor.std[channel] + tensor.mean[channel])
}

#[test]
fn frames_of_different_sizes_fill_their_slices_and_nothing_else() {
    let (width, height) = (37, 21);
    let ramps = |x: u32, y: u32| [6 * x as u8, 12 * y as u8, (x * y) as u8, 0];
    let (flat, black) = ([200, 100, 50, 0], [0; 4]);
    let between_borders = Rect {
        x: 0,
        y: 5,
        width,
        height: 11,
    };
    let mut bench = Bench::new();

    let (mut slices, mut end) = (Vec::new(), 0);
    for (element, is_planar) in [
        (Element::Uint8, true),
        (Element::Uint8, false),
        (Element::Float16, true),
        (Element::Float32, false),
    ] {
        let bytes = element.bytes();
        let row = width as usize * bytes;
        let tensor = Tensor {
            size: [width, height],
            element,
            // The interleaved ones have a gap after each row.
            strides: if is_planar {
                [row * height as usize, row, bytes]
            } else {
                [bytes, 3 * row + bytes, 3 * bytes]
            },
            mean: [0.485, 0.456, 0.406],
            std: [0.229, 0.224, 0.225],
        };
        for (size, place) in [
            ([width, height], None),
            ([640, 360], None),
            ([9, 300], None),
            ([100, 30], Some(between_borders)),
        ] {
            let start = usize::next_multiple_of(end, bytes);
            let target = Target::tensor(bench.allocation.block(), start, &tensor).unwrap();
            let is_scaled = size != tensor.size;
            bench.draw(
                size,
                |x, y| if is_scaled { flat } else { ramps(x, y) },
                place,
                &target,
            );
            slices.push((start, tensor, is_scaled, place));
            end = start + height as usize * (3 * row + if is_planar { 0 } else { bytes });
        }
    }

    let mut all = bench.bytes();
    for (start, tensor, is_scaled, place) in slices {
        for (x, y) in (0..width * height).map(|n| (n % width, n / width)) {
            let expected = match place {
                Some(place) if !(place.y..place.y + place.height).contains(&y) => black,
                _ if is_scaled => flat,
                _ => ramps(x, y),
            };
            for (channel, code) in expected.into_iter().take(3).enumerate() {
                let [plane, row, column] = tensor.strides;
                let at = start + channel * plane + y as usize * row + x as usize * column;
                let element = at..at + tensor.element.bytes();
                let off = code_of(&all[element.clone()], &tensor, channel) - f32::from(code);
                assert!(
                    off.abs() < 0.1,
                    "{tensor:?} at {start}: {off} in {channel} at {x},{y}"
                );
                element.for_each(|at| all[at] = BACKGROUND[at % 4]);
            }
        }
    }
    assert!(
        all.chunks(4).all(|pixel| pixel == BACKGROUND),
        "a byte between the elements changed"
    );
}

#[test]
fn a_slice_that_leaves_its_allocation_is_refused() {
    let block = Bench::new().allocation.block().clone();
    let tensor = Tensor {
        size: [8, 8],
        element: Element::Uint8,
        strides: [64, 8, 1],
        mean: [0.0; 3],
        std: [1.0; 3],
    };
    let fits = |offset| Target::tensor(&block, offset, &tensor).is_ok();
    assert!(fits(block.size() - 192) && !fits(block.size() - 191) && !fits(usize::MAX));
}
