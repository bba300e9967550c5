//! Inputs, outputs and interfaces that the headline jobs leave out.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_hw_tests::{Picture, Pipeline, Spread, harness};

use crate::clips::{H264_1080P, HEVC_4K, HEVC_1080P, OTHERS, PQ};
use crate::gstreamer::{Memory, Run, Source, sample};
use crate::jobs::TO_SYSTEM;
use crate::{Bench, check};

/// A conversion by `cltonemap`.
#[derive(Clone, Copy)]
struct Case {
    format: &'static str,
    size: (u32, u32),
    colorimetry: &'static str,
    output_format: &'static str,
    /// `None` keeps the size.
    output_size: Option<(u32, u32)>,
}

const FHD: (u32, u32) = (1920, 1080);
const UHD: (u32, u32) = (3840, 2160);
const DOLBY_VISION: &str = "Dolby Vision 5";
const USUAL: Case = Case {
    format: "P010_10LE",
    size: UHD,
    colorimetry: PQ,
    output_format: "NV12",
    output_size: None,
};

#[rustfmt::skip]
const CASES: [(&str, Case); 19] = [
    ("the benchmark's", USUAL),
    ("360p", Case { size: (640, 360), ..USUAL }),
    ("1080p", Case { size: FHD, ..USUAL }),
    ("1440p", Case { size: (2560, 1440), ..USUAL }),
    ("8K", Case { size: (7680, 4320), ..USUAL }),
    ("odd size", Case { size: (3837, 2159), ..USUAL }),
    ("HLG", Case { colorimetry: "bt2100-hlg", ..USUAL }),
    (DOLBY_VISION, Case { colorimetry: "1:0:0:0", ..USUAL }),
    ("planar 4:2:0", Case { format: "I420_10LE", output_format: "I420", ..USUAL }),
    ("planar 4:4:4", Case { format: "Y444_10LE", ..USUAL }),
    ("to P010", Case { output_format: "P010_10LE", ..USUAL }),
    ("to packed RGB", Case { output_format: "RGBA", ..USUAL }),
    ("to planar RGB", Case { output_format: "RGBP", ..USUAL }),
    ("scaled to 2000p", Case { output_size: Some((3556, 2000)), ..USUAL }),
    ("scaled to 1440p", Case { output_size: Some((2560, 1440)), ..USUAL }),
    ("scaled to 1080p", Case { output_size: Some(FHD), ..USUAL }),
    ("scaled to 360p", Case { output_size: Some((640, 360)), ..USUAL }),
    ("1080p to 720p", Case { size: FHD, output_size: Some((1280, 720)), ..USUAL }),
    ("1080p to 4K", Case { size: FHD, output_size: Some(UHD), ..USUAL }),
];

/// `cltonemap` with default properties, between `appsrc` and `appsink`.
pub fn tone_mapping(bench: &Bench) -> Result<()> {
    println!("\ncltonemap: frames a second, and the cost of a pixel beside the first row's");
    println!(
        "  {:<18}{:>18}{:>18}",
        "", "on the device", "system to system"
    );
    let still = sample(&bench.clips.still(&HEVC_4K)?, PQ);
    let mut first = [None; 2];
    for (name, case) in CASES {
        let Case {
            format,
            size: (width, height),
            colorimetry,
            output_format,
            ..
        } = case;
        let (output_width, output_height) = case.output_size.unwrap_or(case.size);
        let output = format!("format={output_format},width={output_width},height={output_height}");
        let larger_picture = (width * height).max(output_width * output_height);
        let mut input = convert(
            &still,
            &format!("format={format},width={width},height={height}"),
            colorimetry,
        )?;
        if name == DOLBY_VISION && !add_dolby_vision(&mut input)? {
            println!("  {name:<18}skipped: HW_DOLBY_VISION_CLIP names no clip");
            continue;
        }
        print!("  {name:<18}");
        let interfaces = [(Memory::Device, "(memory:HwOpenCL)"), (Memory::ItsOwn, "")];
        for ((memory, feature), first) in interfaces.into_iter().zip(&mut first) {
            let chain = format!("cltonemap ! video/x-raw{feature},{output}");
            let fps = Run::start(&Source::Raw(input.clone(), memory), &chain, 1, false)?
                .measure(bench.window / 6)?
                .fps;
            let pixels = fps.median * f64::from(larger_picture);
            print!("{fps:>12.0} {:>5.2}", *first.get_or_insert(pixels) / pixels);
        }
        println!();
    }
    Ok(())
}

fn convert(input: &gst::Sample, fields: &str, colorimetry: &str) -> Result<gst::Sample> {
    let chain = format!(
        "videoconvertscale method=nearest-neighbour n-threads=0 add-borders=false ! capsfilter caps=video/x-raw,{fields},colorimetry={PQ}"
    );
    let mut converter = harness(&chain, &input.caps_owned().context("no caps")?);
    let buffer = converter.push_and_pull(input.buffer_owned().context("no buffer")?)?;
    let caps = converter
        .sinkpad()
        .and_then(|pad| pad.current_caps())
        .context("no caps")?;
    Ok(sample(&Picture::read(&buffer, &caps), colorimetry))
}

/// Gives the frame the metadata of the first frame of a real profile 5 clip.
fn add_dolby_vision(input: &mut gst::Sample) -> Result<bool> {
    let Some(clip) = std::env::var_os("HW_DOLBY_VISION_CLIP") else {
        return Ok(false);
    };
    let parser = Pipeline::new(
        "filesrc name=in ! parsebin ! hdrparse ! appsink name=out sync=false max-buffers=1",
    );
    parser
        .element("in")
        .set_property("location", std::path::Path::new(&clip));
    parser.play();
    let parsed = parser.pull("out").and_then(|sample| sample.buffer_owned());
    let (parsed, mut buffer) = parsed
        .zip(input.buffer_owned())
        .context("the clip has no frame")?;
    parsed.copy_into(buffer.make_mut(), gst::BufferCopyFlags::META, ..)?;
    input.make_mut().set_buffer(Some(&buffer));
    Ok(true)
}

/// `hwnvdec` on one file of each kind, with the frames left on the GPU.
pub fn decoding(bench: &Bench) -> Result<()> {
    ensure!(bench.has_gpu, "needs an NVIDIA GPU");
    println!("\nhwnvdec: frames a second, and the cost of a pixel beside the first row's");
    let mut first = None;
    for clip in [HEVC_4K, HEVC_1080P, H264_1080P].into_iter().chain(OTHERS) {
        let source = Source::file(&bench.clips, &clip)?;
        let run = Run::start(
            &source,
            "parsebin ! hwnvdec ! video/x-raw(memory:HwCuda)",
            1,
            false,
        )?;
        let fps = run.measure(bench.window / 2)?.fps;
        let pixels = fps.median * f64::from(clip.size.0 * clip.size.1);
        println!(
            "  {:<18}{fps:>12.0} {:>5.2}",
            clip.name,
            *first.get_or_insert(pixels) / pixels
        );
        check::decoded(&run.finish(), &bench.clips.still(&clip)?)?;
    }
    Ok(())
}

/// The same work through `gst-launch-1.0`, as the difference between a long and a short run.
/// It finds the plugin through `GST_PLUGIN_PATH`.
pub fn launch(bench: &Bench) -> Result<()> {
    println!("\ngst-launch-1.0, 4K: frames a second");
    let still = "filesrc location=hevc-4k.raw blocksize=24883200 ! \
        rawvideoparse format=p010-10le width=3840 height=2160 colorimetry=bt2100-pq ! imagefreeze";
    let file = "filesrc location=hevc-4k.mp4 ! parsebin ! hwnvdec";
    let mut cases = vec![
        (still, "cltonemap", if bench.has_gpu { 1500 } else { 150 }),
        (
            still,
            "hwupload ! hwdownload",
            if bench.has_gpu { 1000 } else { 150 },
        ),
    ];
    let raw = bench.clips.still_file(&HEVC_4K)?;
    if bench.has_gpu {
        bench.clips.long(&HEVC_4K)?;
        cases.push((
            file,
            "hwmap derive-device=opencl ! cltonemap ! hwdownload",
            3000,
        ));
    }
    for (source, chain, frames) in cases {
        let time = |frames: u32| -> Result<f64> {
            let description = format!("-q {source} ! {chain} ! fakesink num-buffers={frames}");
            let mut command = Command::new("gst-launch-1.0");
            command
                .args(description.split_whitespace())
                .current_dir(raw.parent().context("no folder")?);
            let start = Instant::now();
            ensure!(command.status()?.success(), "{description} failed");
            Ok(start.elapsed().as_secs_f64())
        };
        time(1)?;
        let fps = Spread::of_three(|| {
            Ok(f64::from(frames) / (time(frames * 3 / 2)? - time(frames / 2)?))
        })?;
        println!(
            "  {:<64}{fps:>8.0}",
            format!("{} ! {chain}", source.rsplit(' ').next().unwrap_or(source))
        );
    }
    Ok(())
}

/// Whether the total holds up as streams are added.
pub fn streams(bench: &Bench) -> Result<()> {
    ensure!(bench.has_gpu, "needs an NVIDIA GPU");
    println!("\n1080p files decoded and tone-mapped to system memory");
    let source = Source::file(&bench.clips, &HEVC_1080P)?;
    for streams in [8, 32] {
        let run = Run::start(
            &source,
            &format!("parsebin ! hwnvdec ! cltonemap ! {TO_SYSTEM}"),
            streams,
            false,
        )?;
        let rate = run.measure(bench.window)?;
        let usage = gst_hw_tests::Usage::now();
        println!(
            "  {streams:>2} streams {:>8.0} fps  {:.1} cores  {usage}",
            rate.fps, rate.cores
        );
        check::tone_mapped(
            &run.finish(),
            &sample(&bench.clips.still(&HEVC_1080P)?, PQ),
            "cltonemap",
        )?;
    }
    Ok(())
}
