//! AV1 through NVIDIA's parser, which runs on the CPU, against a stand-in for the engine that the
//! GPUs at hand lack.

use std::sync::Arc;

use gst_hw_bitstream::Inspector;
use gst_hw_bitstream::units::Codec;
use gst_hw_device::error::Result;
use gst_hw_device::memory::{Layout, Pool, Rect, Residence};
use gst_hw_device::transfer::Frame;
use gst_hw_nvdec::nvcuvid::{
    self, CuvidSession, Decoder, Geometry, Hardware, Refusal, Support, sys,
};
use gst_hw_nvdec::{Chroma, Outcome, Requirements, Session};
use gst_hw_tests::Suite;
use gst_video::VideoFormat;
use parking_lot::Mutex;

use super::clips::generated;
use super::parsed;

pub fn add(suite: &mut Suite) {
    let (has_parser, need) = (nvcuvid::is_installed(), nvcuvid::LIBRARY);
    suite.test_if(
        has_parser,
        need,
        no_surface_is_written_before_its_picture_is_copied,
    );
    suite.test_if(has_parser, need, a_new_sequence_may_raise_the_largest_size);
}

/// What a surface holds while it only serves as a reference.
const WITHOUT_GRAIN: u32 = u32::MAX;

/// It writes each picture's number into its surface, and notes the numbers that are copied out.
#[derive(Default)]
struct StandIn(Mutex<Vec<u32>>);

struct Surfaces {
    geometry: Geometry,
    contents: Vec<u32>,
    pictures: u32,
}

impl Decoder for Surfaces {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn resize(&mut self, size: (u32, u32)) -> Result<()> {
        assert!(size.0 <= self.geometry.largest.0 && size.1 <= self.geometry.largest.1);
        self.geometry.size = size;
        Ok(())
    }

    fn decode(&mut self, picture: &mut sys::CUVIDPICPARAMS) -> Result<(), Refusal> {
        // SAFETY: the stream is AV1.
        let av1 = unsafe { &picture.CodecSpecific.av1 };
        assert!(av1.width <= self.geometry.largest.0);
        self.pictures += 1;
        self.contents[av1.decodePicIdx as usize] = WITHOUT_GRAIN;
        self.contents[picture.CurrPicIdx as usize] = self.pictures;
        Ok(())
    }
}

impl Hardware for StandIn {
    type Decoder = Surfaces;

    fn support(&self, _: &Requirements) -> Result<Support> {
        Ok(Support {
            pixels: VideoFormat::Nv12,
            engines: 1,
            max_macroblocks: u32::MAX,
        })
    }

    fn acquire(&self, geometry: Geometry) -> Result<Surfaces> {
        Ok(Surfaces {
            geometry,
            contents: vec![0; geometry.surfaces as usize],
            pictures: 0,
        })
    }

    fn release(&self, _: Surfaces) {}

    fn copy_out(&self, decoder: &mut Surfaces, surface: i32, _: Rect) -> Result<(Frame, bool)> {
        self.0.lock().push(decoder.contents[surface as usize]);
        let layout = Layout::aligned(VideoFormat::Nv12, 2, 2)?;
        let block = Pool::new(Residence::Heap).take(layout.size())?;
        Ok((Frame::new(block, None, layout)?, false))
    }
}

/// The pictures that the clips show, one after the other. Each buffer must give its frame. A
/// `prompt` session copies every picture before the next is decoded.
fn shown(names: &[&str], live: bool, prompt: bool) -> Vec<u32> {
    let requirements = Requirements {
        codec: Codec::Av1,
        chroma: Chroma::Yuv420,
        depth: 8,
        rgb: false,
        size: None,
    };
    let (hardware, mut out, mut frames) = (Arc::<StandIn>::default(), Vec::new(), 0);
    let mut session = CuvidSession::new(hardware.clone(), requirements, live, None);
    for name in names {
        let (caps, buffers) = parsed(&generated(name), "parsebin");
        let mut inspector = Inspector::new(&caps, None).unwrap();
        for buffer in buffers {
            let unit = inspector.inspect(&buffer).unit.unwrap();
            let _ = session.decode(&unit, Some(frames), &mut out).unwrap();
            while prompt && session.collect(&mut out).unwrap() {}
            frames += 1;
        }
    }
    session.finish(&mut out).unwrap();
    assert!(
        out.iter()
            .all(|outcome| matches!(outcome, Outcome::Frame(..))),
        "{names:?}"
    );
    assert!(out.iter().map(Outcome::frame).eq(0..frames), "{names:?}");
    hardware.0.lock().clone()
}

fn no_surface_is_written_before_its_picture_is_copied() {
    for name in ["grain.av1.mkv", "layered.av1.mkv", "plain.av1.mkv"] {
        let expected = shown(&[name], false, true);
        let mut each = expected.clone();
        each.sort_unstable();
        // Hidden frames are shown later, and every picture once.
        assert!(
            !expected.is_sorted() && each.is_sorted_by(|a, b| a < b),
            "{name}"
        );
        assert!(!expected.contains(&WITHOUT_GRAIN), "{name}");
        for live in [false, true] {
            assert_eq!(
                shown(&[name], live, false),
                expected,
                "{name}, live: {live}"
            );
        }
    }
}

/// The second clip's keyframes have the size of the first, and its other frames twice that.
fn a_new_sequence_may_raise_the_largest_size() {
    assert_eq!(
        shown(&["plain.av1.mkv", "growing.av1.mkv"], false, false).len(),
        60
    );
}
