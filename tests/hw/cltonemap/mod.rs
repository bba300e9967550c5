//! `cltonemap`, and what its tests share.

mod accuracy;
mod geometry;
mod negotiation;
mod scenes;

use gst::prelude::*;
use gst_hw_tests::{Errors, Picture, Suite, TestDevice, bare_harness, element_of};
use gst_video::{VideoFormat, VideoFormatInfo};
use gsthw::color::transfer::pq;
use gsthw::color::{
    Coding, Conversion, Curve, Mode, Primaries, Rgb, Scene, Space, ToneMap, Transfer,
};

pub fn add(suite: &mut Suite) {
    accuracy::add(suite);
    geometry::add(suite);
    negotiation::add(suite);
    scenes::add(suite);
}

const PQ: &str = "colorimetry=bt2100-pq";
/// Settings under which each pixel depends on nothing but itself.
const PLAIN: &str = "peak-detect=false dither=none";
const P010: VideoFormat = VideoFormat::P01010le;

const HDR10: Space = Space {
    coding: Coding {
        luma_weights: Some([0.2627, 0.0593]),
        full_range: false,
        depth: 10,
    },
    transfer: Transfer::Pq,
    primaries: Primaries::BT2020,
};
const SDR10: Space = Space {
    coding: Coding {
        luma_weights: Some([0.2126, 0.0722]),
        ..HDR10.coding
    },
    transfer: Transfer::BT1886,
    primaries: Primaries::BT709,
};
/// What the element assumes with no metadata and no measurement.
const USUAL_SCENE: Scene = Scene {
    peak: 1000.0 / 203.0,
    average: 20.0 / 203.0,
};

fn with_depth(mut space: Space, depth: u32) -> Space {
    space.coding.depth = depth;
    space
}

/// With the element's default curve and mode.
fn conversion(from: Space, to: Space) -> Conversion<'static> {
    let tone_map = ToneMap {
        curve: Curve::Auto,
        param: None,
        mode: Mode::Intensity,
        white: 203.0,
    };
    Conversion {
        from,
        reshaping: None,
        to,
        tone_map: from.transfer.hdr_peak().map(|_| tone_map),
    }
}

/// The HDR10 codes of light in nits.
fn hdr10(light: Rgb) -> Rgb {
    HDR10.coding.to_codes() * light.map(pq)
}

/// A picture whose samples are addressed by component, in that component's own grid.
#[derive(Clone, Debug, PartialEq)]
struct Codes(Picture);

impl Codes {
    /// `color` is asked for the first pixel that each sample covers.
    fn new(
        format: VideoFormat,
        (width, height): (u32, u32),
        color: impl Fn(u32, u32) -> Rgb,
    ) -> Self {
        let mut codes = Self(Picture::new(format, width, height, |_| ()));
        let info = codes.info();
        for c in 0..info.n_components().min(3) as usize {
            let (columns, rows) = codes.size(c);
            for (x, y) in grid(columns, rows) {
                let code = color(x << info.w_sub()[c], y << info.h_sub()[c])[c].round() as u16;
                let (plane, bytes) = codes.place(c, x);
                let word = (code << info.shift()[c]).to_le_bytes();
                codes.0.planes[plane][y as usize][bytes.clone()]
                    .copy_from_slice(&word[..bytes.len()]);
            }
        }
        codes
    }

    fn info(&self) -> VideoFormatInfo {
        VideoFormatInfo::from_format(self.0.format)
    }

    fn size(&self, component: usize) -> (u32, u32) {
        let (info, c) = (self.info(), component as u8);
        (
            info.scale_width(c, self.0.width),
            info.scale_height(c, self.0.height),
        )
    }

    fn place(&self, c: usize, x: u32) -> (usize, std::ops::Range<usize>) {
        let info = self.info();
        let bytes = info.depth()[c].div_ceil(8);
        // GStreamer's offset for V in P010 is a byte short.
        let start = x * info.pixel_stride()[c] as u32 + info.poffset()[c].next_multiple_of(bytes);
        (
            info.plane()[c] as usize,
            start as usize..(start + bytes) as usize,
        )
    }

    fn at(&self, component: usize, x: u32, y: u32) -> f64 {
        let (plane, bytes) = self.place(component, x);
        let bytes = self.0.planes[plane][y as usize][bytes].iter().rev();
        f64::from(
            bytes.fold(0, |word, &byte| word << 8 | u32::from(byte))
                >> self.info().shift()[component],
        )
    }

    fn luma(&self, x: u32, y: u32) -> f64 {
        self.at(0, x, y)
    }

    /// The samples that cover a pixel.
    fn pixel(&self, x: u32, y: u32) -> Rgb {
        let info = self.info();
        [0, 1, 2].map(|c| self.at(c, x >> info.w_sub()[c], y >> info.h_sub()[c]))
    }

    fn largest_difference(&self, other: &Self) -> f64 {
        let pixels = grid(self.0.width, self.0.height);
        pixels
            .map(|(x, y)| distance(self.pixel(x, y), other.pixel(x, y)))
            .fold(0.0, f64::max)
    }

    fn caps(&self, fields: &str) -> gst::Caps {
        let Picture {
            format,
            width,
            height,
            ..
        } = &self.0;
        let caps = format!(
            "video/x-raw,format={format},width={width},height={height},framerate=30/1,{fields}"
        );
        caps.trim_end_matches(',').parse().unwrap()
    }
}

fn grid(width: u32, height: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..height).flat_map(move |y| (0..width).map(move |x| (x, y)))
}

fn distance(a: Rgb, b: Rgb) -> f64 {
    (0..3).map(|c| (a[c] - b[c]).abs()).fold(0.0, f64::max)
}

/// The element in a harness, from and to system memory.
struct Rig(gst_check::Harness, Errors);

impl Rig {
    /// `output` is what downstream asks for besides raw video.
    fn new(device: &TestDevice, properties: &str, output: &str) -> Self {
        Self::on(&device.selector, properties, output)
    }

    fn on(device: &str, properties: &str, output: &str) -> Self {
        let chain = format!("cltonemap name=map device={device} {properties}");
        let mut rig = Self::of(&chain);
        rig.ask_for(output);
        rig
    }

    fn of(chain: &str) -> Self {
        let harness = bare_harness(chain);
        let errors = Errors::watch(&harness);
        Self(harness, errors)
    }

    fn ask_for(&mut self, output: &str) {
        self.0
            .set_sink_caps_str(format!("video/x-raw,{output}").trim_end_matches(','));
    }

    fn set(&self, property: &str, value: impl ToString) {
        element_of(&self.0, "map").set_property_from_str(property, &value.to_string());
    }

    fn output_caps(&self) -> gst::Caps {
        self.0.sinkpad().unwrap().current_caps().unwrap()
    }

    /// `fields` go into the input caps.
    fn map(&mut self, input: &Codes, fields: &str) -> Codes {
        self.map_buffer(input.0.to_buffer(), input.caps(fields))
    }

    fn map_buffer(&mut self, buffer: gst::Buffer, caps: gst::Caps) -> Codes {
        let output = self.pass(buffer, caps);
        Codes(Picture::read(&output, &self.output_caps()))
    }

    fn pass(&mut self, buffer: gst::Buffer, caps: gst::Caps) -> gst::Buffer {
        self.set_input(caps);
        assert!(self.0.push(buffer).is_ok(), "{:?}", self.1.take());
        self.0.pull().unwrap()
    }

    /// Unlike the harness's own way, this starts no new segment in the middle of the stream.
    fn set_input(&mut self, caps: gst::Caps) {
        match self.0.srcpad().unwrap().current_caps() {
            None => self.0.set_src_caps(caps),
            Some(current) if current == caps => {}
            Some(_) => assert!(self.0.push_event(gst::event::Caps::new(&caps))),
        }
    }
}
