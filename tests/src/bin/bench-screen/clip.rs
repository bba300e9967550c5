//! A recording held in memory, which stores only the parts of each frame that changed.

use std::rc::Rc;

use anyhow::Result;
use gst::ClockTime;
use gst_video::{VideoConverter, VideoFormat, VideoFrameRef, VideoInfo};

use crate::script::{FPS, HEIGHT, Screen, Script, WIDTH, draw_pointer};

const PIECE: usize = 16 << 10;

type Frame = Rc<[Rc<[u8]>]>;

pub struct Clip {
    pub info: VideoInfo,
    frames: Vec<Frame>,
}

impl Clip {
    pub fn record(screen: &mut dyn Screen, script: Script, format: VideoFormat) -> Result<Self> {
        let info = |format| {
            VideoInfo::builder(format, WIDTH as u32, HEIGHT as u32)
                .fps((FPS as i32, 1))
                .build()
        };
        let (screen_info, info) = (info(VideoFormat::Bgrx)?, info(format)?);
        let converter = VideoConverter::new(&screen_info, &info, None)?;
        let mut converted = gst::Buffer::with_size(info.size())?;

        let mut frames: Vec<Frame> = Vec::new();
        for index in 0..script.frames() {
            let previous = frames.last().cloned();
            if !script.act(screen, index)?
                && let Some(previous) = previous
            {
                frames.push(previous);
                continue;
            }
            let mut pixels = screen.pixels().to_vec();
            if let Some(position) = script.pointer(index) {
                draw_pointer(&mut pixels, position);
            }
            let grabbed = gst::Buffer::from_slice(pixels);
            converter.frame_ref(
                &VideoFrameRef::from_buffer_ref_readable(&grabbed, &screen_info)?,
                &mut VideoFrameRef::from_buffer_ref_writable(converted.make_mut(), &info)?,
            );
            let share = |(index, piece): (usize, &[u8])| {
                let old = frames.last().map(|frame| &frame[index]);
                old.filter(|old| old[..] == *piece)
                    .cloned()
                    .unwrap_or_else(|| piece.into())
            };
            let frame = converted
                .map_readable()?
                .chunks(PIECE)
                .enumerate()
                .map(share)
                .collect();
            frames.push(frame);
        }
        Ok(Self { info, frames })
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    pub fn time(frame: usize) -> ClockTime {
        ClockTime::SECOND * frame as u64 / FPS as u64
    }

    /// Whether a frame is known to equal the one before it.
    pub fn repeats(&self, frame: usize) -> bool {
        frame > 0 && Rc::ptr_eq(&self.frames[frame], &self.frames[frame - 1])
    }

    /// Writes a whole frame, as a screen grabber does.
    pub fn render(&self, frame: usize, target: &mut [u8]) {
        for (to, from) in target.chunks_mut(PIECE).zip(self.frames[frame].iter()) {
            to.copy_from_slice(from);
        }
    }
}
