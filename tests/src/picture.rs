//! A frame's visible bytes, free of strides and offsets. It shares no code with the plugin.

use std::fmt;

use gst_video::{
    VideoCropMeta, VideoFormat, VideoFormatInfo, VideoFrameRef, VideoInfo, VideoMeta, prelude::*,
};

#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    pub format: VideoFormat,
    pub width: u32,
    pub height: u32,
    /// Each plane's rows.
    pub planes: Vec<Vec<Vec<u8>>>,
}

/// `caps` in the memory that a caps feature names.
pub fn caps_in(mut caps: gst::Caps, feature: &str) -> gst::Caps {
    caps.make_mut()
        .set_features_simple(Some(gst::CapsFeatures::new([feature])));
    caps
}

/// For each plane: the bytes of a pixel, and the shifts of its subsampling.
fn geometry(format: VideoFormat) -> Vec<(usize, u32, u32)> {
    let info = VideoFormatInfo::from_format(format);
    let plane = |index| {
        let own = (0..info.n_components() as usize).filter(|&c| info.plane()[c] == index);
        let c = own.max_by_key(|&c| info.w_sub()[c]).unwrap();
        (
            info.pixel_stride()[c] as usize,
            info.w_sub()[c],
            info.h_sub()[c],
        )
    };
    (0..info.n_planes()).map(plane).collect()
}

impl Picture {
    /// `fill` is given each row in turn.
    pub fn new(
        format: VideoFormat,
        width: u32,
        height: u32,
        mut fill: impl FnMut(&mut [u8]),
    ) -> Self {
        let planes = geometry(format)
            .into_iter()
            .map(|(bytes, x_shift, y_shift)| {
                let row = vec![0; width.div_ceil(1 << x_shift) as usize * bytes];
                let mut rows = vec![row; height.div_ceil(1 << y_shift) as usize];
                rows.iter_mut().for_each(|row| fill(row));
                rows
            });
        let planes = planes.collect();
        Self {
            format,
            width,
            height,
            planes,
        }
    }

    pub fn random(rng: &mut fastrand::Rng, format: VideoFormat, width: u32, height: u32) -> Self {
        Self::new(format, width, height, |row| rng.fill(row))
    }

    /// Reads a buffer through a plain video frame map, and applies its crop meta.
    pub fn read(buffer: &gst::BufferRef, caps: &gst::CapsRef) -> Self {
        let info = VideoInfo::from_caps(caps).unwrap();
        let frame = VideoFrameRef::from_buffer_ref_readable(buffer, &info).unwrap();
        let mut picture = Self::new(info.format(), frame.width(), frame.height(), |_| ());
        for (plane, rows) in picture.planes.iter_mut().enumerate() {
            let (start, stride) = (frame.as_ptr(), frame.plane_stride()[plane] as isize);
            for (y, row) in (0..).zip(rows) {
                // SAFETY: the frame is mapped, and this is one of its rows.
                unsafe {
                    (*start).data[plane]
                        .cast::<u8>()
                        .offset(y * stride)
                        .copy_to(row.as_mut_ptr(), row.len())
                };
            }
        }
        let crop = buffer.meta::<VideoCropMeta>().map(|crop| crop.rect());
        picture.cropped(crop.unwrap_or((0, 0, info.width(), info.height())))
    }

    pub fn of(sample: &gst::Sample) -> Self {
        Self::read(sample.buffer().unwrap(), sample.caps().unwrap())
    }

    pub fn cropped(&self, (x, y, width, height): (u32, u32, u32, u32)) -> Self {
        let mut part = Self::new(self.format, width, height, |_| ());
        let planes = part
            .planes
            .iter_mut()
            .zip(&self.planes)
            .zip(geometry(self.format));
        for ((rows, source), (bytes, x_shift, y_shift)) in planes {
            for (row, source) in rows.iter_mut().zip(&source[(y >> y_shift) as usize..]) {
                let length = row.len();
                row.copy_from_slice(&source[(x >> x_shift) as usize * bytes..][..length]);
            }
        }
        part
    }

    pub fn info(&self) -> VideoInfo {
        VideoInfo::builder(self.format, self.width, self.height)
            .fps((30, 1))
            .build()
            .unwrap()
    }

    pub fn caps(&self) -> gst::Caps {
        self.info().to_caps().unwrap()
    }

    /// A buffer in GStreamer's default layout, with no meta.
    pub fn to_buffer(&self) -> gst::Buffer {
        let info = self.info();
        gst::Buffer::from_mut_slice(self.lay_out(info.offset(), info.stride(), info.size()))
    }

    /// A buffer whose planes lie at random offsets and strides, and end with its last byte.
    pub fn to_ragged_buffer(&self, rng: &mut fastrand::Rng) -> gst::Buffer {
        let (mut offsets, mut strides, mut end) = (Vec::new(), Vec::new(), 0);
        for rows in &self.planes {
            let stride = rows[0].len() + [0, rng.usize(..70)][rng.usize(..2)];
            let (start, above) = (end + rng.usize(..20), (rows.len() - 1) * stride);
            let is_upward = rng.u8(..12) == 0;
            offsets.push(if is_upward { start + above } else { start });
            strides.push(if is_upward {
                -(stride as i32)
            } else {
                stride as i32
            });
            end = start + above + rows[0].len();
        }
        let mut buffer = gst::Buffer::from_mut_slice(self.lay_out(&offsets, &strides, end));
        let flags = gst_video::VideoFrameFlags::empty();
        VideoMeta::add_full(
            buffer.make_mut(),
            flags,
            self.format,
            self.width,
            self.height,
            &offsets,
            &strides,
        )
        .unwrap();
        buffer
    }

    fn lay_out(&self, offsets: &[usize], strides: &[i32], size: usize) -> Vec<u8> {
        let mut bytes = vec![0xee; size];
        for ((rows, offset), &stride) in self.planes.iter().zip(offsets).zip(strides) {
            for (y, row) in (0..).zip(rows) {
                let start = offset.strict_add_signed(y * stride as isize);
                bytes[start..][..row.len()].copy_from_slice(row);
            }
        }
        bytes
    }

    /// Writes the picture into a frame of the same size, through a plain video frame map.
    pub fn write(&self, buffer: &mut gst::BufferRef) {
        let mut frame = VideoFrameRef::from_buffer_ref_writable(buffer, &self.info()).unwrap();
        for (plane, rows) in self.planes.iter().enumerate() {
            let (start, stride) = (frame.as_mut_ptr(), frame.plane_stride()[plane] as isize);
            for (y, row) in (0..).zip(rows) {
                // SAFETY: the frame is mapped for writing, and this is one of its rows.
                unsafe {
                    (*start).data[plane]
                        .cast::<u8>()
                        .offset(y * stride)
                        .copy_from(row.as_ptr(), row.len())
                };
            }
        }
    }
}

/// Short, so that a failed comparison stays readable.
impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let starts: Vec<_> = self
            .planes
            .iter()
            .map(|rows| &rows[0][..rows[0].len().min(8)])
            .collect();
        write!(
            f,
            "{}x{} {} {starts:02x?}",
            self.width, self.height, self.format
        )
    }
}
