//! Times an encoder on a clip, and measures what a viewer of its stream sees.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gst_check::Harness;
use gst_hw_tests::{Picture, cpu_time};
use gst_video::prelude::*;

use crate::clip::Clip;

const STREAM: &str = "video/x-h264,stream-format=byte-stream,alignment=au";

pub struct Run {
    pub cpu: Duration,
    pub buffers: Vec<gst::Buffer>,
}

impl Run {
    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.size()).sum()
    }
}

/// Counts the CPU time of all threads from start to stop, but for that spent making the frames.
pub fn encode(clip: &Clip, pipeline: &str) -> Result<Run> {
    let caps = clip.info.to_caps()?;
    let pool = gst::BufferPool::new();
    let mut config = pool.config();
    config.set_params(Some(&caps), clip.info.size() as u32, 4, 0);
    pool.set_config(config)?;
    pool.set_active(true)?;

    let mut excluded = cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID);
    let mut harness = Harness::new_parse(&format!("{pipeline} ! capsfilter caps={STREAM}"));
    harness.set_src_caps(caps);
    for frame in 0..clip.len() {
        let start = cpu_time(libc::CLOCK_THREAD_CPUTIME_ID);
        let mut buffer = pool.acquire_buffer(None)?;
        let fields = buffer.make_mut();
        clip.render(frame, &mut fields.map_writable()?);
        fields.set_pts(Clip::time(frame));
        fields.set_duration(Clip::time(frame + 1) - Clip::time(frame));
        excluded += cpu_time(libc::CLOCK_THREAD_CPUTIME_ID) - start;
        harness.push(buffer)?;
    }
    harness.push_event(gst::event::Eos::new());
    let buffers = std::iter::from_fn(|| harness.try_pull()).collect();
    drop(harness);
    let cpu = cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID) - excluded;
    pool.set_active(false)?;
    Ok(Run { cpu, buffers })
}

/// Luma PSNR of the picture on show at the time of each source frame.
pub struct Quality {
    /// From the error of the whole clip, in which the worst frames weigh most.
    pub overall: f64,
    /// The mean of the frames' own values, in which a still that stays soft weighs most.
    pub mean: f64,
}

pub fn quality(clip: &Clip, run: &Run) -> Result<Quality> {
    let mut decoder = Harness::new_parse("avdec_h264 max-threads=1");
    decoder.set_src_caps_str(STREAM);
    let origin = run
        .buffers
        .first()
        .and_then(|buffer| buffer.pts())
        .context("no output")?;
    let mut buffers = run.buffers.iter().peekable();
    let (mut source, mut shown) = (vec![0; clip.info.size()], Vec::new());
    let mut errors: Vec<f64> = Vec::new();

    for frame in 0..clip.len() {
        let due = buffers.next_if(|buffer| buffer.pts() <= Some(origin + Clip::time(frame)));
        if let Some(buffer) = due {
            let picture = decoder.push_and_pull(buffer.clone())?;
            let caps = decoder
                .sinkpad()
                .and_then(|pad| pad.current_caps())
                .context("no caps")?;
            shown = luma(&picture, &caps);
        } else if clip.repeats(frame) {
            errors.push(errors[frame - 1]);
            continue;
        }
        clip.render(frame, &mut source);
        errors.push(mean_square_error(&source, clip.info.is_rgb(), &shown));
    }
    ensure!(
        buffers.next().is_none(),
        "the stream is longer than the clip"
    );

    let frames = clip.len() as f64;
    Ok(Quality {
        overall: psnr(errors.iter().sum::<f64>() / frames),
        mean: errors.into_iter().map(psnr).sum::<f64>() / frames,
    })
}

pub fn luma(buffer: &gst::BufferRef, caps: &gst::CapsRef) -> Vec<u8> {
    Picture::read(buffer, caps).planes[0].concat()
}

/// 100 dB stands for a lossless frame.
pub fn psnr(error: f64) -> f64 {
    (10.0 * (255.0 * 255.0 / error).log10()).min(100.0)
}

/// BGRx is judged by its unrounded BT.709 luma, which favours neither converter.
pub fn mean_square_error(source: &[u8], is_bgrx: bool, shown: &[u8]) -> f64 {
    let luma = |index: usize| match is_bgrx {
        true => {
            let [blue, green, red] =
                [0, 1, 2].map(|channel| f64::from(source[index * 4 + channel]));
            16.0 + (0.0722 * blue + 0.7152 * green + 0.2126 * red) * (219.0 / 255.0)
        }
        false => f64::from(source[index]),
    };
    let errors = shown
        .iter()
        .enumerate()
        .map(|(index, &value)| (luma(index) - f64::from(value)).powi(2));
    errors.sum::<f64>() / shown.len() as f64
}
