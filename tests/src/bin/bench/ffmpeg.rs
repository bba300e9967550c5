//! Runs FFmpeg as a peer, and counts its frames from its progress reports.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::Result;

use crate::meter::{self, Counter, Rate};

pub const OPENCL: &str = "-init_hw_device opencl=device:,device_type=gpu -filter_hw_device device";
pub const CUDA: &str = "-init_hw_device cuda=device -filter_hw_device device";
pub const ON_GPU: &str = "-hwaccel cuda -hwaccel_output_format cuda";
pub const REPEAT: &str = "loop=-1:1";
pub const REPEAT_PLANAR: &str = "format=yuv420p10le,loop=-1:1";
pub const DOWNLOAD: &str = "hwdownload,format=nv12";
pub const ZSCALE_TONEMAP: &str = "zscale=t=linear:npl=100,format=gbrpf32le,zscale=p=bt709,\
                                  tonemap=hable:desat=0,zscale=t=bt709:m=bt709:r=tv,format=yuv420p";
pub const TONEMAP_OPENCL: &str = "tonemap_opencl=tonemap=hable:t=bt709:m=bt709:p=bt709:format=nv12";
pub const TONEMAP_CUDA: &str = "tonemap_cuda=tonemap=bt2390:t=bt709:m=bt709:p=bt709:format=nv12";
pub const TAG_PQ: &str =
    "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc:range=tv";

pub struct Job {
    pub label: &'static str,
    /// The filter without which an FFmpeg cannot run this.
    pub needs: &'static str,
    pub input_options: String,
    pub input: PathBuf,
    pub filters: String,
}

impl Job {
    pub fn runs_on(&self, ffmpeg: &Path) -> bool {
        let listed = Command::new(ffmpeg)
            .args(["-hide_banner", "-filters"])
            .output();
        listed.is_ok_and(|listed| {
            String::from_utf8_lossy(&listed.stdout).contains(&format!(" {} ", self.needs))
        })
    }

    pub fn command(&self, ffmpeg: &Path) -> Command {
        let mut command = Command::new(ffmpeg);
        command
            .args(["-v", "error", "-nostdin"])
            .args(self.input_options.split_whitespace());
        command
            .arg("-i")
            .arg(&self.input)
            .args(["-vf", &self.filters, "-fps_mode", "passthrough"]);
        command
    }

    /// Runs one process for each stream.
    pub fn measure(&self, ffmpeg: &Path, streams: usize, window: Duration) -> Result<Rate> {
        let counters: Vec<_> = (0..streams).map(|_| Counter::default()).collect();
        let started = counters
            .iter()
            .map(|counter| self.start(ffmpeg, counter.clone()));
        let _running = started.collect::<Result<Vec<_>>>()?;
        meter::measure(&counters, window)
    }

    fn start(&self, ffmpeg: &Path, counter: Counter) -> Result<Running> {
        let mut command = self.command(ffmpeg);
        command.args("-progress pipe:1 -stats_period 0.05 -f null -".split(' '));
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let reports = child.stdout.take().map(BufReader::new);
        std::thread::spawn(move || {
            for line in reports
                .into_iter()
                .flat_map(BufRead::lines)
                .map_while(Result::ok)
            {
                if let Some(Ok(frames)) = line.strip_prefix("frame=").map(str::parse) {
                    counter.reach(frames);
                }
            }
            counter.end("it stopped".into());
        });
        Ok(Running(child))
    }
}

pub fn version(ffmpeg: &Path) -> String {
    let output = Command::new(ffmpeg)
        .arg("-version")
        .output()
        .map(|output| output.stdout);
    let text = String::from_utf8_lossy(&output.unwrap_or_default()).into_owned();
    format!("FFmpeg {}", text.split(' ').nth(2).unwrap_or("?"))
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
