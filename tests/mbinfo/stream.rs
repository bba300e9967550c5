//! Makes screen-like clips, and runs them through chains of elements.

use gst::ClockTime;
use gst::prelude::*;
use gst_check::Harness;
use gst_hw_tests::{Picture, element_of, harness, stat};
use gst_video::VideoFormat;

/// A lossless encoder with no delay, whose output shows any wrong pixel.
pub const LOSSLESS: &str = "x264mbenc name=enc pass=quant quantizer=0";

/// What `x264enc`, or `mb-info=off`, needs to match our defaults.
pub const SCREEN: &str = "tune=zerolatency speed-preset=veryfast";

/// The frames that x264 has encoded, in a chain whose encoder is named `enc`.
pub fn x264_frames(harness: &Harness) -> u64 {
    let count = |field| stat(&element_of(harness, "enc"), field);
    let spared = ["still-frames", "patched-frames", "replayed-frames"].map(count);
    count("encoded-frames") - spared.iter().sum::<u64>()
}

/// The time of a frame at 30 frames a second.
pub fn time(frame: usize) -> ClockTime {
    ClockTime::SECOND * frame as u64 / 30
}

/// Flat tiles of random colours.
pub fn backdrop(format: VideoFormat, width: u32, height: u32) -> Picture {
    let mut line = 0;
    let mut picture = Picture::new(format, width, height, |row| {
        let mut rng = fastrand::Rng::with_seed(line / 6);
        row.chunks_mut(12)
            .for_each(|tile| tile.fill(rng.u8(40..200)));
        line += 1;
    });
    if picture.info().comp_depth(0) > 8 {
        let rows = picture.planes.iter_mut().flatten();
        rows.for_each(|row| {
            row.iter_mut()
                .skip(1)
                .step_by(2)
                .for_each(|high| *high &= 3)
        });
    }
    picture
}

/// A clip in which two frames of three change one small patch of one plane, often at an edge.
pub fn screen(format: VideoFormat, width: u32, height: u32, frames: usize) -> Vec<Picture> {
    let mut rng = fastrand::Rng::with_seed(width.into());
    let mut picture = backdrop(format, width, height);
    let mut next = |frame: usize| {
        if frame % 3 != 2 {
            let plane = rng.usize(..picture.planes.len());
            let rows = &mut picture.planes[plane];
            let mut start = |length: usize| rng.usize(..length + length / 4).min(length - 1);
            let (left, top) = (start(rows[0].len()) & !3, start(rows.len()));
            for row in rows.iter_mut().skip(top).take(5) {
                // Every second byte, which leaves the high bytes of deep formats valid.
                row.iter_mut()
                    .skip(left)
                    .take(12)
                    .step_by(2)
                    .for_each(|byte| *byte ^= 0x80);
            }
        }
        picture.clone()
    };
    (0..frames).map(&mut next).collect()
}

pub fn stamped(mut buffer: gst::Buffer, frame: usize) -> gst::Buffer {
    let fields = buffer.make_mut();
    fields.set_pts(time(frame));
    fields.set_duration(time(frame + 1) - time(frame));
    buffer
}

pub fn buffers(clip: &[Picture]) -> impl Iterator<Item = gst::Buffer> {
    clip.iter()
        .enumerate()
        .map(|(frame, picture)| stamped(picture.to_buffer(), frame))
}

pub fn force_keyframe() -> gst::Event {
    gst_video::UpstreamForceKeyUnitEvent::builder()
        .all_headers(true)
        .build()
}

pub fn is_keyframe(buffer: &gst::BufferRef) -> bool {
    !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT)
}

/// What came out of a chain.
#[derive(Clone)]
pub struct Stream {
    pub caps: gst::Caps,
    pub buffers: Vec<gst::Buffer>,
    pub segment: gst::FormattedSegment<ClockTime>,
}

impl Stream {
    pub fn of(chain: &str, clip: &[Picture]) -> Self {
        Self::finish(&mut harness(chain, &clip[0].caps()), buffers(clip))
    }

    /// Pushes the last buffers and the end of the stream.
    pub fn finish(harness: &mut Harness, buffers: impl IntoIterator<Item = gst::Buffer>) -> Self {
        for buffer in buffers {
            harness.push(buffer).unwrap();
        }
        harness.push_event(gst::event::Eos::new());
        let pad = harness.sinkpad().unwrap();
        let segment = pad.sticky_event::<gst::event::Segment>(0).unwrap();
        Self {
            caps: pad.current_caps().unwrap(),
            buffers: std::iter::from_fn(|| harness.try_pull()).collect(),
            segment: segment.segment().clone().downcast().unwrap(),
        }
    }

    pub fn through(&self, chain: &str) -> Self {
        let mut harness = harness(chain, &self.caps);
        harness.push_event(gst::event::Segment::new(&self.segment));
        Self::finish(&mut harness, self.buffers.iter().cloned())
    }

    pub fn decoded(&self) -> Self {
        self.through("avdec_h264 max-threads=1")
    }

    pub fn pictures(&self) -> Vec<Picture> {
        self.buffers
            .iter()
            .map(|buffer| Picture::read(buffer, &self.caps))
            .collect()
    }

    /// The number of the input frame whose time each buffer has.
    pub fn frames(&self) -> Vec<usize> {
        let times = self
            .buffers
            .iter()
            .map(|buffer| self.segment.to_running_time(buffer.pts()));
        times
            .map(|time| (time.unwrap().seconds_f64() * 30.0).round() as usize)
            .collect()
    }

    pub fn keyframes(&self) -> Vec<usize> {
        let frames = self.frames().into_iter().zip(&self.buffers);
        frames
            .filter(|(_, buffer)| is_keyframe(buffer))
            .map(|(frame, _)| frame)
            .collect()
    }

    /// The picture that a viewer of this encoded stream sees at each of the input's frames.
    pub fn viewed(&self) -> Vec<Picture> {
        let decoded = self.decoded();
        let mut viewed: Vec<Picture> = Vec::new();
        for (frame, picture) in decoded.frames().into_iter().zip(decoded.pictures()) {
            assert!(frame >= viewed.len(), "frame {frame} is out of order");
            viewed.resize(frame, viewed.last().unwrap_or(&picture).clone());
            viewed.push(picture);
        }
        viewed
    }

    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.size()).sum()
    }

    pub fn field(&self, name: &str) -> String {
        let value = self.caps.structure(0).unwrap().value(name).unwrap();
        value.transform::<String>().unwrap().get().unwrap()
    }
}

fn differences<'a>(a: &'a Picture, b: &'a Picture) -> impl Iterator<Item = u8> + 'a {
    assert_eq!((a.format, a.width, a.height), (b.format, b.width, b.height));
    let bytes = |picture: &'a Picture| picture.planes.iter().flatten().flatten();
    bytes(a).zip(bytes(b)).map(|(a, b)| a.abs_diff(*b))
}

/// The largest difference in any byte of two clips of one length.
pub fn worst_error(a: &[Picture], b: &[Picture]) -> u8 {
    assert_eq!(a.len(), b.len(), "the clips differ in length");
    a.iter()
        .zip(b)
        .flat_map(|(a, b)| differences(a, b))
        .max()
        .unwrap()
}

pub fn psnr(a: &Picture, b: &Picture) -> f64 {
    let squares: Vec<f64> = differences(a, b)
        .map(|error| f64::from(error).powi(2))
        .collect();
    10.0 * (255.0 * 255.0 * squares.len() as f64 / squares.iter().sum::<f64>()).log10()
}
