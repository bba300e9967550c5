//! Measures the `hw` plugin beside the peers that are installed. `docs/speed.md` has the method.

mod chains;
mod check;
mod clips;
mod conversion;
mod engines;
mod ffmpeg;
mod gstreamer;
mod jobs;
mod meter;
mod response;
mod sampler;
mod sampling;
mod wide;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use clips::Clips;

#[derive(Parser)]
#[command(about = "Measures the hw plugin beside the peers that are installed")]
struct Options {
    /// J1 to J11, J5+, J9-cpu, J10-cpu, T2 to T4, real, seek, folder, file, wide, decode, engines, live, launch, streams, response, or clips (only makes them)
    #[arg(default_values = ["J1", "J2", "J3", "J4", "J5", "J6", "J7", "J8", "J9", "J10", "J11"])]
    names: Vec<String>,
    /// Where the generated clips are kept between runs
    #[arg(long, default_value = "target/bench-clips")]
    clips: PathBuf,
    /// An FFmpeg to compare with; repeat it for Jellyfin's. The first also makes the clips
    #[arg(long, default_value = "ffmpeg")]
    ffmpeg: Vec<PathBuf>,
    /// Measure only our elements
    #[arg(long)]
    no_peers: bool,
    /// The length of the warm-up, and of each of the three measurements
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
}

pub struct Bench {
    clips: Clips,
    peers: Vec<PathBuf>,
    window: std::time::Duration,
    has_gpu: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    gst_hw_tests::init();
    let bench = Bench {
        clips: Clips::new(options.clips, options.ffmpeg[0].clone())?,
        peers: if options.no_peers {
            Vec::new()
        } else {
            options.ffmpeg
        },
        window: std::time::Duration::try_from_secs_f64(options.seconds)?,
        has_gpu: gst_hw_device::cuda::adapters().is_ok(),
    };
    println!("{}", gst::version_string());
    for adapter in gst_hw_device::opencl::adapters()? {
        println!("{adapter}");
    }
    let mut failures = 0;
    for name in &options.names {
        let result = match name.as_str() {
            "clips" => bench.clips.make_all(),
            "folder" => conversion::folder(&bench),
            "file" => conversion::file(&bench),
            "wide" => wide::tone_mapping(&bench),
            "decode" => wide::decoding(&bench),
            "engines" => engines::parallel(&bench),
            "live" => engines::live(&bench),
            "launch" => wide::launch(&bench),
            "streams" => wide::streams(&bench),
            "response" => response::run(&bench),
            "J5+" | "J9" | "J10" | "J11" | "J9-cpu" | "J10-cpu" => chains::run(&bench, name),
            "T2" | "T3" | "T4" | "real" => sampling::run(&bench, name),
            "seek" => sampling::seek(&bench),
            job => jobs::run(&bench, job),
        };
        if let Err(error) = result {
            println!("{name} FAILED: {error:#}");
            failures += 1;
        }
    }
    anyhow::ensure!(failures == 0, "{failures} failed");
    Ok(())
}
