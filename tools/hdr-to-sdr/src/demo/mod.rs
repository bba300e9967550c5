//! The HDR10 clip that is generated when there is no input.

mod scene;

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use gst::prelude::*;
use gst_hw_color::transfer::pq;
use gst_video::VideoFormat;
use rayon::prelude::*;

use crate::elements::{self, child};
use crate::report::Report;
use crate::runner;
use scene::Scene;

const WIDTH: usize = 1280;
const HEIGHT: usize = 720;
const RATE: u64 = 24;
const FRAMES: u64 = 3 * RATE;

/// The sound is the sea: three seconds of quiet noise.
const DESCRIPTION: &str = "\
    appsrc name=source format=time ! videoconvert \
    ! video/x-raw, format=I420_10LE, colorimetry=bt2100-pq, chroma-site=mpeg2 \
    ! x265enc speed-preset=ultrafast qp=14 log-level=error ! h265parse \
    ! mux. \
    audiotestsrc wave=red-noise volume=0.05 samplesperbuffer=48000 num-buffers=3 \
    ! audio/x-raw, rate=48000, channels=2 ! avenc_aac ! mp4mux name=mux";

pub fn generate(report: &Report, output: &File) -> Result<()> {
    let pipeline = elements::writer(DESCRIPTION, output)?;
    let source: gst_app::AppSrc = child(&pipeline, "source").downcast().expect("an appsrc");
    let caps = gst_video::VideoCapsBuilder::new()
        .format(VideoFormat::Rgb10a2Le)
        .width(WIDTH as i32)
        .height(HEIGHT as i32)
        .framerate((RATE as i32).into())
        // Full range, RGB, PQ and BT.2020.
        .field("colorimetry", "1:1:14:7")
        // A P3 display of 4000 nits.
        .field(
            "mastering-display-info",
            "34000:16000:13250:34500:7500:3000:15635:16450:40000000:50",
        )
        .build();
    source.set_caps(Some(&caps));

    let scene = Scene::new(WIDTH, HEIGHT);
    let count = Arc::new(AtomicU64::new(0));
    let next = count.clone();
    let callbacks = gst_app::AppSrcCallbacks::builder().need_data(move |source, _| {
        // These fail only when the pipeline is stopping.
        let _ = match next.load(Relaxed) {
            FRAMES => source.end_of_stream(),
            _ => source.push_buffer(render(&scene, next.fetch_add(1, Relaxed))),
        };
    });
    source.set_callbacks(callbacks.build());

    let mut progress = report.progress();
    runner::run(&pipeline, report, || {
        let frames = count.load(Relaxed);
        progress.update(frames, frames as f64 / FRAMES as f64);
    })?;
    progress.finish(FRAMES);
    Ok(())
}

fn render(scene: &Scene, index: u64) -> gst::Buffer {
    let time = |index| gst::ClockTime::SECOND * index / RATE;
    let mut bytes = vec![0; WIDTH * HEIGHT * 4];
    let rows = bytes.par_chunks_mut(WIDTH * 4).enumerate();
    rows.for_each(|(y, row)| {
        for (x, pixel) in row.as_chunks_mut().0.iter_mut().enumerate() {
            let light = scene.light(x, y, time(index).seconds_f32());
            let [r, g, b] = light.to_array().map(code);
            *pixel = (r | g << 10 | b << 20 | 3 << 30).to_le_bytes();
        }
    });
    let mut buffer = gst::Buffer::from_mut_slice(bytes);
    let frame = buffer.make_mut();
    frame.set_pts(time(index));
    frame.set_duration(time(index + 1) - time(index));
    buffer
}

/// The 10-bit PQ code for a light level, from a table over the float's leading bits.
fn code(nits: f32) -> u32 {
    const SHIFT: u32 = 15;
    static TABLE: std::sync::LazyLock<Vec<u16>> = std::sync::LazyLock::new(|| {
        let levels = (0..=scene::PEAK.to_bits() >> SHIFT).map(|bits| f32::from_bits(bits << SHIFT));
        levels
            .map(|nits| (pq(nits.into()) * 1023.0).round() as u16)
            .collect()
    });
    TABLE[(nits.clamp(f32::MIN_POSITIVE, scene::PEAK).to_bits() >> SHIFT) as usize].into()
}
