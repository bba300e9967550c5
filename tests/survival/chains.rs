//! The chains of elements that each test puts through its trial.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use gst::prelude::*;
use gst_hw_meta::Api;
use gst_hw_tests::{Picture, Pipeline, TestDevice};

pub const HDR: &str = "video/x-raw,format=P010_10LE,colorimetry=bt2100-pq,framerate=30/1";

/// Chains for raw HDR frames, in and out in system memory.
pub fn raw(device: &TestDevice) -> Vec<String> {
    let (device, api) = (&device.selector, device.api);
    vec![
        format!("hwupload device={device} ! hwdownload"),
        format!("hwmap device={device} derive-device={api} mode=write ! hwmap ! video/x-raw"),
        format!("cltonemap device={device}"),
        format!("cldeinterlace device={device} mode=interlaced"),
        format!("cltensor device={device} batch-size=2 width=16 height=16"),
        format!("hwupload device={device} ! hwmap derive-device=opencl ! cltonemap ! hwdownload"),
    ]
}

/// A source of `frames` frames and a chain, for each element that `device` can run.
pub fn whole(device: &TestDevice, frames: u64) -> Vec<String> {
    let source =
        format!("videotestsrc num-buffers={frames} pattern=ball ! {HDR},width=160,height=96");
    let mut chains: Vec<_> = raw(device)
        .iter()
        .map(|chain| format!("{source} ! {chain}"))
        .collect();
    chains.insert(0, format!(
        "{source} ! hwupload device={} ! textoverlay text=Hello ! cltonemap video-direction=90r \
         ! video/x-raw,width=64,height=64,pixel-aspect-ratio=1/1",
        device.selector
    ));
    if device.api == Api::Cuda {
        let groups = frames.div_ceil(CLIP_FRAMES);
        chains.push(format!("multifilesrc name=file loop=true num-buffers={groups} ! h264parse ! hdrparse ! hwnvdec ! cltonemap ! video/x-raw,format=I420"));
    }
    chains
}

/// One chain through as many elements as `device` can run.
pub fn longest(device: &TestDevice, frames: u64) -> String {
    let last = whole(device, frames).pop().unwrap();
    format!(
        "{last} ! hwupload device={} ! hwmap derive-device=opencl ! hwdownload \
         ! cldeinterlace mode=interlaced fields=top ! cltensor width=32",
        device.selector
    )
}

/// The pixels of a frame, or all of any other sample.
pub fn contents(sample: &gst::Sample) -> Vec<u8> {
    match sample
        .caps()
        .unwrap()
        .structure(0)
        .unwrap()
        .has_name("video/x-raw")
    {
        true => Picture::of(sample).planes.concat().concat(),
        false => sample.buffer().unwrap().map_readable().unwrap().to_vec(),
    }
}

const CLIP_FRAMES: u64 = 4;

/// A pipeline that ends in `sink`, and reads the generated clip if it decodes.
pub fn build(chain: &str, sink: &str) -> Pipeline {
    // The file has no name, so it goes with the process.
    static CLIP: LazyLock<File> = LazyLock::new(|| {
        let clip = tempfile::tempfile().unwrap();
        let encoder = Pipeline::new(&format!(
            "videotestsrc num-buffers={CLIP_FRAMES} pattern=ball ! video/x-raw,format=I420,width=160,height=96 ! \
             x264enc ! video/x-h264,stream-format=byte-stream ! fdsink name=file"
        ));
        encoder.element("file").set_property("fd", clip.as_raw_fd());
        encoder.run().unwrap();
        clip
    });
    let pipeline = Pipeline::new(&format!("{chain} ! {sink}"));
    if let Some(file) = pipeline.by_name("file") {
        file.set_property("location", format!("/proc/self/fd/{}", CLIP.as_raw_fd()));
    }
    pipeline
}
