//! Field pictures. No free encoder writes them, so these are H.264 streams of uncoded macroblocks.

use gst::ClockTime;
use gst_video::VideoBufferFlags;
use gst_video::prelude::*;

use super::frames::Frame;
use super::{Decoding, ENGINES, replaying, samples};

/// In macroblocks, each way.
const SIDE: u32 = 4;
const GROUP: u32 = 20;
const FRAME: ClockTime = ClockTime::from_mseconds(40);

pub fn add(suite: &mut Decoding) {
    suite.on_gpu(two_fields_make_one_frame_with_the_first_ones_time);
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Coding {
    Frames,
    /// With each field in a buffer of its own.
    Fields,
    FieldPairs,
}

pub struct Stream {
    pub caps: gst::Caps,
    pub buffers: Vec<gst::Buffer>,
}

#[derive(Default)]
struct Writer(Vec<bool>);

impl Writer {
    fn bits(&mut self, count: u32, value: u32) -> &mut Self {
        self.0
            .extend((0..count).rev().map(|bit| value >> bit & 1 == 1));
        self
    }

    fn codes(&mut self, values: &[u32]) -> &mut Self {
        for value in values {
            self.bits(2 * (value + 1).ilog2() + 1, value + 1);
        }
        self
    }

    fn align(&mut self) -> &mut Self {
        self.0.resize(self.0.len().next_multiple_of(8), false);
        self
    }

    /// Nothing written here has the zeros that would need escaping.
    fn nal(&mut self, header: u8) -> Vec<u8> {
        self.bits(1, 1).align();
        let bytes = self
            .0
            .chunks(8)
            .map(|bits| bits.iter().fold(0, |byte, &bit| byte << 1 | u8::from(bit)));
        [0, 0, 0, 1, header].into_iter().chain(bytes).collect()
    }
}

/// The grey of one field of a frame.
fn shade(frame: u32, bottom: bool) -> u32 {
    20 + frame * 3 + u32::from(bottom)
}

fn parameter_sets(fields: bool) -> Vec<u8> {
    let mut sps = Writer::default();
    // Main profile at level 3; frame numbers and order counts of 8 bits; two references.
    sps.bits(24, 0x4d_00_1e).codes(&[0, 4, 0, 4, 2]).bits(1, 0);
    sps.codes(&[SIDE - 1, (SIDE >> u32::from(fields)) - 1]);
    // No adaptive frame/field coding, no crop, and no VUI.
    sps.bits(if fields { 2 } else { 1 }, u32::from(!fields))
        .bits(3, 0b100);
    let mut pps = Writer::default();
    pps.codes(&[0, 0])
        .bits(2, 0)
        .codes(&[0, 0, 0])
        .bits(3, 0)
        .codes(&[0, 0, 0])
        .bits(3, 0);
    [sps.nal(0x67), pps.nal(0x68)].concat()
}

/// `field` says whether the picture is the bottom field, if it is one.
fn picture(frame: u32, field: Option<bool>) -> Vec<u8> {
    const I_SLICE: u32 = 7;
    const UNCODED: u32 = 25;
    let (number, bottom) = (frame % GROUP, field == Some(true));
    let is_idr = number == 0 && !bottom;
    let mut slice = Writer::default();
    slice.codes(&[0, I_SLICE, 0]).bits(8, number);
    if field.is_some() {
        slice.bits(2, 2 | u32::from(bottom));
    }
    if is_idr {
        slice.codes(&[frame]);
    }
    slice
        .bits(8, 2 * number + u32::from(bottom))
        .bits(if is_idr { 2 } else { 1 }, 0)
        .codes(&[0]);
    for _ in 0..(SIDE * SIDE) >> u32::from(field.is_some()) {
        slice.codes(&[UNCODED]).align();
        for _ in 0..384 {
            slice.bits(8, shade(frame, bottom));
        }
    }
    let headers = if is_idr {
        parameter_sets(field.is_some())
    } else {
        Vec::new()
    };
    [headers, slice.nal(if is_idr { 0x65 } else { 0x61 })].concat()
}

pub fn synthesize(coding: Coding, frames: u32) -> Stream {
    let of_frame = |frame| {
        let fields = || [false, true].map(|bottom| picture(frame, Some(bottom)));
        match coding {
            Coding::Frames => vec![picture(frame, None)],
            Coding::Fields => fields().to_vec(),
            Coding::FieldPairs => vec![fields().concat()],
        }
    };
    let duration = if coding == Coding::Fields {
        FRAME / 2
    } else {
        FRAME
    };
    let buffers = (0..frames)
        .flat_map(of_frame)
        .zip(0..)
        .map(|(data, index)| {
            let mut buffer = gst::Buffer::from_mut_slice(data);
            buffer.make_mut().set_pts(duration * index);
            buffer.make_mut().set_duration(duration);
            buffer
        });
    let caps = "video/x-h264,stream-format=byte-stream,alignment=au,framerate=25/1";
    Stream {
        caps: caps.parse().unwrap(),
        buffers: buffers.collect(),
    }
}

fn two_fields_make_one_frame_with_the_first_ones_time() {
    for coding in [Coding::Fields, Coding::FieldPairs] {
        let Stream { caps, buffers } = synthesize(coding, 70);
        for properties in ENGINES.into_iter().chain(["skip-frames=non-key"]) {
            let found: Vec<_> = samples(&replaying(&caps, &buffers, properties)).collect();
            assert_eq!(found.len(), 70, "{coding:?}, {properties}");
            for (index, sample) in (0..).zip(found) {
                let what = format!("{coding:?}, {properties}, frame {index}");
                let buffer = sample.buffer().unwrap();
                assert_eq!(
                    (buffer.pts(), buffer.duration()),
                    (Some(FRAME * index as u64), Some(FRAME)),
                    "{what}"
                );
                assert_eq!(
                    buffer.video_flags(),
                    VideoBufferFlags::INTERLACED | VideoBufferFlags::TFF,
                    "{what}"
                );
                for (row, luma) in Frame::of(&sample).planes[0]
                    .chunks(16 * SIDE as usize)
                    .enumerate()
                {
                    let expected = shade(index, row % 2 == 1) << 8;
                    assert!(
                        luma.iter().all(|&y| u32::from(y) == expected),
                        "{what}, row {row}"
                    );
                }
            }
        }
    }
}
