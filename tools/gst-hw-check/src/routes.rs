//! Sends frames into the tone mapper and out of it by each route, and counts the copies.

use anyhow::{Context, Result, ensure};
use gst_hw_device::memory::allocate_dma_buf;
use gst_hw_device::transfer::caps::video_info;
use gst_video::VideoFrameRef;
use gst_video::prelude::*;

use crate::pipeline::{Bench, ON_DEVICE, hdr_source};

const FRAMES: u32 = 3;
const SIZE: [u32; 2] = [640, 360];
/// The counters of `stats`, and what each means.
const COPIES: [(&str, &str); 4] = [
    ("bytes-downloaded", "a download"),
    ("bytes-copied-on-host", "a copy on the host"),
    ("bytes-uploaded", "an upload"),
    ("bytes-copied-on-device", "a copy on the device"),
];

pub struct Route {
    pub name: String,
    /// What comes between the source and the tone mapper.
    way_in: String,
    output: &'static str,
}

pub fn all(has_cuda: bool) -> Vec<Route> {
    let mut kinds = vec![("system memory", "video/x-raw", "identity")];
    if has_cuda {
        kinds.push(("CUDA", "video/x-raw(memory:HwCuda)", "hwupload"));
    }
    if allocate_dma_buf(1, false).is_ok() {
        kinds.push(("a DMA-BUF", "video/x-raw(memory:DMABuf)", "hwupload"));
    }
    let mut routes = Vec::new();
    for (name, caps, mover) in kinds {
        routes.push(Route {
            name: format!("From {name}"),
            way_in: format!("{mover} ! {caps}"),
            ..Route::on_device()
        });
        routes.push(Route {
            name: format!("To {name}"),
            output: caps,
            ..Route::on_device()
        });
    }
    routes
}

impl Route {
    fn on_device() -> Self {
        Self {
            name: String::new(),
            way_in: format!("hwupload ! {ON_DEVICE}"),
            output: ON_DEVICE,
        }
    }

    /// What the route costs, in words. It fails unless the pixels are those of frames that stay on
    /// the device.
    pub fn try_on(&self, bench: &Bench) -> Result<String> {
        let (pixels, copies) = self.run(bench)?;
        ensure!(
            pixels == Self::on_device().run(bench)?.0,
            "the pixels are wrong"
        );
        Ok(match copies.as_slice() {
            [] => "no copy".into(),
            copies => copies.join(", "),
        })
    }

    fn run(&self, bench: &Bench) -> Result<(Vec<u8>, Vec<&'static str>)> {
        let (source, Self { way_in, output, .. }) = (hdr_source(FRAMES, SIZE), self);
        let pipeline = bench.pipeline(&format!(
            "{source} ! {way_in} ! cltonemap name=it ! {output} ! appsink name=out"
        ))?;
        let samples = pipeline.samples()?;
        ensure!(samples.len() == FRAMES as usize, "frames are lost");
        // Reading the pixels may count as a download.
        let copies = COPIES.iter().filter(|(field, _)| pipeline.stat(field) > 0);
        let copies = copies.map(|(_, words)| *words).collect();
        let pixels: Result<Vec<_>> = samples.iter().map(pixels).collect();
        Ok((pixels?.concat(), copies))
    }
}

/// Each component's samples, whatever the order of the planes. They must be bytes.
fn pixels(sample: &gst::Sample) -> Result<Vec<u8>> {
    let (buffer, caps) = sample
        .buffer()
        .zip(sample.caps())
        .context("a sample is empty")?;
    let frame = VideoFrameRef::from_buffer_ref_readable(buffer, &video_info(caps)?)?;
    let mut samples = Vec::new();
    for component in 0..frame.n_components() {
        let plane = frame.plane_data(frame.comp_plane(component))?;
        for row in plane.chunks(frame.comp_stride(component) as usize) {
            let own = row[frame.comp_poffset(component) as usize..].iter();
            let own = own.step_by(frame.comp_pstride(component) as usize);
            samples.extend(own.take(frame.comp_width(component) as usize));
        }
    }
    Ok(samples)
}
