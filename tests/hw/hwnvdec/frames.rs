//! Decoded frames in one form, whether ours or FFmpeg's.

use std::path::Path;
use std::process::Command;

use gst_video::prelude::*;
use gst_video::{VideoFormat, VideoFrameRef, VideoInfo};

#[derive(Clone)]
pub struct Frame {
    pub size: (u32, u32),
    /// In seconds from the start of the stream.
    pub time: f64,
    /// Each component's samples, scaled to 16 bits.
    pub planes: [Vec<u16>; 3],
}

impl Frame {
    pub fn of(sample: &gst::Sample) -> Self {
        let (buffer, info) = (sample.buffer().unwrap(), info(sample));
        let mapped = VideoFrameRef::from_buffer_ref_readable(buffer, &info).unwrap();
        let read = |component: u32| {
            let step = mapped.comp_pstride(component);
            // GStreamer's own offset of P010's V is in samples, not bytes.
            let start = if mapped.comp_poffset(component) > 0 {
                step as usize / 2
            } else {
                0
            };
            let data = &mapped.plane_data(mapped.comp_plane(component)).unwrap()[start..];
            let (stride, width) = (mapped.comp_stride(component), mapped.comp_width(component));
            let is_wide = mapped.comp_depth(component) > 8;
            let rows = data
                .chunks(stride as usize)
                .take(mapped.comp_height(component) as usize);
            let samples = rows.flat_map(|row| row.chunks(step as usize).take(width as usize));
            let layout = info.format_info();
            let spare_bits = 16 - layout.depth()[0] - layout.shift()[0];
            let widen =
                |s: &[u8]| u16::from_le_bytes([s[0], if is_wide { s[1] } else { 0 }]) << spare_bits;
            samples.map(widen).collect()
        };
        let order = if info.format() == VideoFormat::Gbr {
            [1, 2, 0]
        } else {
            [0, 1, 2]
        };
        let segment = sample
            .segment()
            .unwrap()
            .downcast_ref::<gst::ClockTime>()
            .unwrap();
        let time = segment.to_stream_time(buffer.pts());
        Self {
            size: (info.width(), info.height()),
            time: time.map_or(f64::NAN, gst::ClockTime::seconds_f64),
            planes: order.map(read),
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.size == other.size && self.planes == other.planes
    }

    /// Over the planes that have the same size in both.
    pub fn psnr(&self, other: &Self) -> f64 {
        assert_eq!(self.size, other.size);
        let planes = self
            .planes
            .iter()
            .zip(&other.planes)
            .filter(|(a, b)| a.len() == b.len());
        let pairs = planes.flat_map(|(a, b)| a.iter().zip(b));
        let squares: Vec<_> = pairs
            .map(|(&a, &b)| f64::from(a.abs_diff(b)).powi(2))
            .collect();
        let mean = squares.iter().sum::<f64>() / squares.len() as f64;
        10.0 * (f64::from(0xff00).powi(2) / mean).log10()
    }

    /// Where this frame is among `frames`.
    pub fn index_in(&self, frames: &[Self]) -> Option<usize> {
        frames.iter().position(|frame| frame.is(self))
    }
}

pub fn info(sample: &gst::Sample) -> VideoInfo {
    VideoInfo::from_caps(sample.caps().unwrap()).unwrap()
}

/// What FFmpeg's software decoder makes of `clip`, whose frames must all have one pixel format.
pub fn reference(clip: &Path) -> Vec<Frame> {
    reference_with(clip, &[])
}

pub fn reference_with(clip: &Path, decoder_options: &[&str]) -> Vec<Frame> {
    let output = Command::new("ffmpeg")
        .args(["-hide_banner", "-nostdin", "-nostats", "-noautorotate"])
        // Without this, a crop on the left is rounded down.
        .args(["-flags", "unaligned"])
        .args(decoder_options)
        .arg("-i")
        .arg(clip)
        .args("-an -vf showinfo=checksum=0 -fps_mode passthrough -autoscale 0".split(' '))
        .args(["-f", "rawvideo", "-"])
        .output()
        .expect("ffmpeg is installed");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");

    let mut bytes = &output.stdout[..];
    let read = |line: &str| {
        let field = |name| line.split_once(name).unwrap().1.split(' ').next().unwrap();
        let (format, (width, height)) = (field(" fmt:"), field(" s:").split_once('x').unwrap());
        let (width, height): (u32, u32) = (width.parse().unwrap(), height.parse().unwrap());
        let depth = [10, 12]
            .into_iter()
            .find(|depth| format.contains(&format!("p{depth}")));
        let chroma = match format {
            _ if format.contains("420") => width.div_ceil(2) * height.div_ceil(2),
            _ if format.contains("422") => width.div_ceil(2) * height,
            _ => width * height,
        };
        let planes = [width * height, chroma, chroma].map(|count| {
            let step = if depth.is_some() { 2 } else { 1 };
            let samples = bytes
                .split_off(..count as usize * step)
                .unwrap()
                .chunks(step);
            let widen = |s: &[u8]| match depth {
                Some(depth) => u16::from_le_bytes([s[0], s[1]]) << (16 - depth),
                None => u16::from(s[0]) << 8,
            };
            samples.map(widen).collect()
        });
        Frame {
            size: (width, height),
            time: field(" pts_time:").parse().unwrap_or(f64::NAN),
            planes,
        }
    };
    log.lines()
        .filter(|line| line.contains(" pts_time:"))
        .map(read)
        .collect()
}

/// Says which of the `expected` frames each one is, should any be out of place.
#[track_caller]
pub fn assert_same(what: &str, found: &[Frame], expected: &[Frame]) {
    let wrong = found.iter().zip(expected).position(|(a, b)| !a.is(b));
    if wrong.is_none() && found.len() == expected.len() {
        return;
    }
    let around = found.iter().skip(wrong.unwrap_or(0)).take(12);
    let around: Vec<_> = around.map(|frame| frame.index_in(expected)).collect();
    let same_size = wrong.filter(|&at| found[at].size == expected[at].size);
    panic!(
        "{what}: {} frames for {}; first wrong: {wrong:?}, at {:?} dB; from there they are {around:?}",
        found.len(),
        expected.len(),
        same_size.map(|at| found[at].psnr(&expected[at])),
    );
}
