//! Prints what a bug report needs to say about a machine.

mod pipeline;
mod routes;
mod speed;

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use clap::Parser;
use gst::prelude::*;
use gst_hw_device::memory::allocate_dma_buf;
use gst_hw_device::{Api, Binding, cuda, opencl};

use pipeline::Bench;

/// The plugins whose elements give or take device frames.
const PEERS: [&str; 5] = ["nvcodec", "va", "qsv", "video4linux2", "v4l2codecs"];

/// Checks each OpenCL device with a known picture, shows which routes of frames cost a copy on it,
/// and times the tone mapper. Attach the output to a bug report.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Only this device, named as for the elements' property: opencl:1, cuda:0
    #[arg(long)]
    device: Option<String>,
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    row("FAILED", format!("{error:#}"));
    ExitCode::FAILURE
}

fn row(label: &str, text: impl std::fmt::Display) {
    println!("  {label:<22}{text}");
}

fn run(arguments: Arguments) -> Result<()> {
    gst::init()?;
    gsthw::plugin_register_static()?;
    if let Some(selector) = arguments.device {
        return check(&selector);
    }
    describe_machine();
    let mut failed = Vec::new();
    for adapter in opencl::adapters()? {
        println!();
        // A driver that crashes must not take the report on the others with it.
        let mut child = Command::new(std::env::current_exe()?);
        let status = child.arg("--device").arg(adapter.selector()).status()?;
        if status.code().is_none() {
            row(
                "FAILED",
                format!("its driver ended the process, by {status}"),
            );
        }
        if !status.success() {
            failed.push(adapter.selector());
        }
    }
    if !failed.is_empty() {
        println!();
        bail!(failed.join(", "));
    }
    Ok(())
}

fn describe_machine() {
    println!("gst-plugins-hw {}", env!("CARGO_PKG_VERSION"));
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let (gstreamer, kernel, cpu) = (gst::version_string(), kernel.trim(), std::env::consts::ARCH);
    row("System", format!("{gstreamer}, Linux {kernel}, {cpu}"));
    match cuda::adapters() {
        Ok(gpus) => gpus.iter().for_each(|gpu| row("CUDA", gpu)),
        Err(cause) => row("CUDA", cause),
    }
    match allocate_dma_buf(1, false) {
        Ok(_) => row("DMA-BUFs", "the kernel gives them"),
        Err(cause) => row("DMA-BUFs", cause),
    }
    let count = |plugin| gst::Registry::get().features_by_plugin(plugin).len();
    let counts = PEERS.map(|plugin| format!("{plugin} {}", count(plugin)));
    row("Others' features", counts.join(", "));
}

fn check(selector: &str) -> Result<()> {
    let bench = Bench::new(selector);
    let owner = gst::Bin::new();
    owner.set_context(&bench.devices);
    let binding = Binding::new(&owner, selector)?;
    let device = binding.device(Api::OpenCl, None)?;
    println!("{}", device.adapter());
    let context = device
        .native::<opencl::Context>()
        .context("it is not OpenCL")?;
    let (driver, details) = (context.platform()?, context.device());
    row(
        "Driver",
        format!(
            "{driver} {}, {}",
            details.driver_version()?,
            details.version()?.trim()
        ),
    );
    row(
        "Work groups",
        format!("up to {} items", details.max_work_group_size()?),
    );
    gst_hw_render::check_device_again(&device)?;
    row("Test picture", "right");

    let mut all_work = true;
    for route in routes::all(binding.require(Api::Cuda).is_ok()) {
        let outcome = route.try_on(&bench);
        all_work &= outcome.is_ok();
        row(
            &route.name,
            outcome.unwrap_or_else(|error| format!("FAILED: {error:#}")),
        );
    }
    let [least, median, most] = speed::measure(&bench)?;
    row(
        "4K tone mapping (J5)",
        format!("{median:.1} frames a second ({least:.1} to {most:.1})"),
    );
    if !all_work {
        bail!("not every route works");
    }
    Ok(())
}
