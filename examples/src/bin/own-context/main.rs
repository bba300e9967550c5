//! Eight decoders on the application's own CUDA context.
//!
//! The application runs its own kernel on each decoded frame and downloads the result, all on its
//! own streams and without waiting for the frame. Every frame is flat, in a grey that follows from
//! its number, so a frame that is read too early or reused too soon shows.

mod gpu;

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_hw_meta::context::{CudaHandles, External};
use gst_hw_meta::frame::{Access, DeviceMemory};

use gpu::{Gpu, Slot};

const DECODERS: usize = 8;
const FRAMES: usize = 1250;
const WIDTH: usize = 640;
const HEIGHT: usize = 360;
/// How many frames each of the application's streams has in flight.
const DEPTH: usize = 4;

fn grey(number: usize) -> u8 {
    (16 + number * 7 % 220) as u8
}

fn main() -> Result<()> {
    gst::init()?;
    gsthw::plugin_register_static()?;
    let gpu = Gpu::new()?;
    let video = encode_video()?;

    let torn = decode(&gpu, &video)?;
    println!("{} frames, {torn} torn", DECODERS * FRAMES);
    ensure!(torn == 0, "some frames were torn");

    // The pipeline is gone, and the context is still the application's.
    Slot::new(&gpu, WIDTH * HEIGHT)?;
    println!("the context still works");
    Ok(())
}

fn decode(gpu: &Gpu, video: &[gst::Sample]) -> Result<usize> {
    let branch = |n| {
        format!(
            "appsrc name=in{n} format=time ! hwnvdec name=decoder{n} ! video/x-raw(memory:HwCuda) ! \
             appsink name=out{n} sync=false max-buffers=2 "
        )
    };
    let pipeline = Running::new(&(0..DECODERS).map(branch).collect::<String>())?;
    let stream = gpu.new_stream()?;
    let cuda = Some(CudaHandles {
        context: gpu.context as u64,
        stream: stream.raw as u64,
    });
    // SAFETY: the context and the stream outlive the pipeline, which is stopped below.
    pipeline
        .0
        .set_context(&unsafe { External { cuda, opencl: None }.to_context() });
    pipeline.0.set_state(gst::State::Playing)?;

    let run_branch = |n| -> Result<usize> {
        let source: gst_app::AppSrc = pipeline.get(&format!("in{n}"))?;
        video
            .iter()
            .try_for_each(|unit| source.push_sample(unit).map(drop))?;
        source.end_of_stream()?;
        let torn = consume(gpu, &pipeline.get(&format!("out{n}"))?)?;

        let stats: gst::Structure = pipeline
            .get::<gst::Element>(&format!("decoder{n}"))?
            .property("stats");
        println!("{stats}");
        ensure!(
            stats.get("context") == Ok(gpu.context as u64),
            "decoder {n} is on another context"
        );
        Ok(torn)
    };
    let torn = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..DECODERS)
            .map(|n| scope.spawn(move || run_branch(n)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("no thread panics"))
            .sum()
    });
    drop(pipeline);
    torn
}

/// Inverts and downloads each frame of one decoder, and counts those that come out wrong.
fn consume(gpu: &Gpu, sink: &gst_app::AppSink) -> Result<usize> {
    let stream = gpu.new_stream()?;
    let (mut in_flight, mut torn) = (VecDeque::new(), 0);
    let mut check = |(number, slot): (usize, Slot)| -> Result<Slot> {
        torn += usize::from(slot.wait()?.iter().any(|&pixel| pixel != !grey(number)));
        Ok(slot)
    };
    for number in 0..FRAMES {
        let mut slot = match (number >= DEPTH).then(|| in_flight.pop_front()).flatten() {
            Some(oldest) => check(oldest)?,
            None => Slot::new(gpu, WIDTH * HEIGHT)?,
        };
        let sample = sink
            .try_pull_sample(gst::ClockTime::from_seconds(10))
            .context("a frame is missing")?;
        let buffer = sample.buffer().context("an empty sample")?;
        let memory = DeviceMemory::of(buffer).context("not a device frame")?;
        let layout = buffer
            .meta::<gst_video::VideoMeta>()
            .context("no GstVideoMeta")?;
        let luma = memory.handle + memory.offset + layout.offset()[0] as u64;

        // SAFETY: the stream is of the frame's context, and the luma plane has this size.
        unsafe {
            memory.begin_access(stream.raw as u64, Access::Read)?;
            slot.invert(
                &stream,
                luma,
                layout.stride()[0] as u32,
                (WIDTH as u32, HEIGHT as u32),
            )?;
            memory.end_access(stream.raw as u64, Access::Read)?;
        }
        // The frame is dropped here, and reused only once the kernel has read it.
        slot.download(&stream)?;
        in_flight.push_back((number, slot));
    }
    in_flight
        .into_iter()
        .try_for_each(|frame| check(frame).map(drop))?;
    Ok(torn)
}

/// H.264 access units, at a quantiser so fine that flat frames decode exactly.
fn encode_video() -> Result<Vec<gst::Sample>> {
    let encoder = Running::new(&format!(
        "appsrc name=in format=time block=true caps=video/x-raw,format=I420,width={WIDTH},height={HEIGHT},framerate=30/1 ! \
         x264enc pass=quant quantizer=1 speed-preset=superfast key-int-max=50 ! appsink name=out sync=false"
    ))?;
    let (source, sink): (gst_app::AppSrc, gst_app::AppSink) =
        (encoder.get("in")?, encoder.get("out")?);
    encoder.0.set_state(gst::State::Playing)?;
    for number in 0..FRAMES {
        let mut frame = gst::Buffer::from_mut_slice(vec![grey(number); WIDTH * HEIGHT * 3 / 2]);
        frame
            .make_mut()
            .set_pts(gst::ClockTime::SECOND * number as u64 / 30);
        source.push_buffer(frame)?;
    }
    source.end_of_stream()?;
    Ok(std::iter::from_fn(|| sink.pull_sample().ok().map(|unit| unit.copy())).collect())
}

/// A pipeline that is stopped on drop.
struct Running(gst::Pipeline);

impl Running {
    fn new(description: &str) -> Result<Self> {
        let pipeline = gst::parse::launch(description)?
            .downcast()
            .ok()
            .context("not a pipeline")?;
        Ok(Self(pipeline))
    }

    fn get<T: IsA<gst::Element>>(&self, name: &str) -> Result<T> {
        self.0
            .by_name(name)
            .and_downcast()
            .with_context(|| format!("no element {name}"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.set_state(gst::State::Null);
    }
}
