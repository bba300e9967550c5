//! The jobs J1 to J8, which decode and tone-map, each beside its peers.

use anyhow::{Result, bail};

use crate::clips::{Clip, H264_1080P, HEVC_4K, HEVC_1080P, PQ};
use crate::ffmpeg::{
    self, CUDA, DOWNLOAD, ON_GPU, OPENCL, REPEAT, REPEAT_PLANAR, TAG_PQ, TONEMAP_CUDA,
    TONEMAP_OPENCL, ZSCALE_TONEMAP,
};
use crate::gstreamer::{Memory, Run, Source, sample};
use crate::meter::{report, report_peer};
use crate::{Bench, check};

pub const TO_SYSTEM: &str = "video/x-raw,format=NV12";
pub const ON_DEVICE: &str = "video/x-raw(memory:HwOpenCL),format=NV12";

struct Job {
    title: &'static str,
    /// In frames a second, or zero where the target is a ratio.
    target: u32,
    clip: Clip,
    /// Where raw frames come from. `None` for the compressed file.
    memory: Option<Memory>,
    streams: usize,
    /// With its properties. `None` for a job that only decodes.
    tone_mapper: Option<&'static str>,
    caps: &'static str,
}

pub fn run(bench: &Bench, name: &str) -> Result<()> {
    let job = |title, target, memory| Job {
        title,
        target,
        clip: HEVC_4K,
        memory,
        streams: 1,
        tone_mapper: Some("cltonemap"),
        caps: TO_SYSTEM,
    };
    let job = match name {
        "J1" => job(
            "one 4K file: decode, tone-map, to system memory",
            1330,
            None,
        ),
        "J2" => Job {
            streams: 7,
            ..job("seven such files in one process", 1500, None)
        },
        "J3" => job(
            "4K tone-map, system to system, from our pool",
            1560,
            Some(Memory::OurPool),
        ),
        "J4" => job(
            "4K tone-map, system to system, from other memory",
            780,
            Some(Memory::ItsOwn),
        ),
        "J5" => Job {
            tone_mapper: Some("cltonemap peak-detect=false"),
            caps: ON_DEVICE,
            ..job(
                "4K tone-map on the GPU, peak-detect off",
                15_000,
                Some(Memory::Device),
            )
        },
        "J6" => Job {
            clip: H264_1080P,
            streams: 8,
            tone_mapper: None,
            ..job("eight 1080p files decoded to system memory", 4000, None)
        },
        "J7" => Job {
            tone_mapper: None,
            caps: "video/x-raw(memory:HwCuda)",
            ..job("one 4K file decoded on the GPU", 1600, None)
        },
        "J8" => Job {
            clip: HEVC_1080P,
            tone_mapper: Some("cltonemap device=opencl:cpu"),
            ..job(
                "1080p tone-map on the CPU; the target is 8 times zscale+tonemap",
                0,
                Some(Memory::ItsOwn),
            )
        },
        _ => bail!("no such benchmark"),
    };
    println!("\n{name}: {}", job.title);
    if name != "J8" && !bench.has_gpu {
        println!("  skipped: needs an NVIDIA GPU");
        return Ok(());
    }
    let ours = job.measure(bench, "ours")?;
    if name == "J5" {
        Job {
            tone_mapper: Some("cltonemap"),
            target: 0,
            clip: HEVC_4K,
            ..job
        }
        .measure(bench, "ours, peak-detect on")?;
    }
    job.compare(bench, name, ours)
}

impl Job {
    fn measure(&self, bench: &Bench, label: &str) -> Result<f64> {
        let still = bench.clips.still(&self.clip)?;
        let (source, mut chain) = match self.memory {
            Some(memory) => (Source::Raw(sample(&still, PQ), memory), vec![]),
            None => (
                Source::file(&bench.clips, &self.clip)?,
                vec!["parsebin", "hwnvdec"],
            ),
        };
        chain.extend(self.tone_mapper.into_iter().chain([self.caps]));
        let run = Run::start(&source, &chain.join(" ! "), self.streams, false)?;
        let rate = run.measure(bench.window)?;
        report(label, &rate, self.target);
        match self.tone_mapper {
            Some(element) => check::tone_mapped(&run.finish(), &sample(&still, PQ), element)?,
            None => check::decoded(&run.finish(), &still)?,
        }
        Ok(rate.fps.median)
    }

    fn compare(&self, bench: &Bench, name: &str, ours: f64) -> Result<()> {
        let upstream = match name {
            "J6" => Some(("h264parse", "nvh264dec", TO_SYSTEM)),
            "J7" => Some(("h265parse", "nvh265dec", "video/x-raw(memory:CUDAMemory)")),
            _ => None,
        };
        if let Some((parser, decoder, caps)) = upstream
            && gst::ElementFactory::find(decoder).is_some()
            && !bench.peers.is_empty()
        {
            let (source, chain) = (
                Source::file(&bench.clips, &self.clip)?,
                // Upstream takes only byte streams, to which parsebin does not convert.
                format!("qtdemux ! {parser} ! {decoder} ! {caps}"),
            );
            let run = Run::start(&source, &chain, self.streams, false);
            let rate = run.and_then(|run| run.measure(bench.window));
            report_peer(decoder, rate.map(|rate| rate.fps), ours);
        }
        for program in &bench.peers {
            for peer in ffmpeg_jobs(bench, name, &self.clip)?
                .iter()
                .filter(|peer| peer.runs_on(program))
            {
                let label = format!("{} {}", ffmpeg::version(program), peer.label);
                let rate = peer.measure(program, self.streams, bench.window);
                report_peer(&label, rate.map(|rate| rate.fps), ours);
            }
        }
        Ok(())
    }
}

/// FFmpeg's ways to do a job. `tonemap_cuda` and `tonemapx` are in Jellyfin's FFmpeg only.
pub fn ffmpeg_jobs(bench: &Bench, name: &str, clip: &Clip) -> Result<Vec<ffmpeg::Job>> {
    const TONEMAPX: &str = "tonemapx=tonemap=bt2390:t=bt709:m=bt709:p=bt709:format=nv12";

    let is_raw = matches!(name, "J3" | "J4" | "J5" | "J8");
    let input = if is_raw {
        bench.clips.still_file(clip)?
    } else {
        bench.clips.long(clip)?
    };
    let raw = clip.raw_options();
    let job = |label, needs, options: &[&str], filters: &[&str]| ffmpeg::Job {
        label,
        needs,
        input_options: options.join(" "),
        input: input.clone(),
        filters: filters.join(","),
    };
    let opencl = |options: &[&str], filters: &[&str]| {
        job("tonemap_opencl", "tonemap_opencl", options, filters)
    };
    let cuda =
        |options: &[&str], filters: &[&str]| job("tonemap_cuda", "tonemap_cuda", options, filters);
    Ok(match name {
        "J1" | "J2" => vec![
            opencl(
                &[OPENCL, "-hwaccel cuda"],
                &["hwupload", TONEMAP_OPENCL, DOWNLOAD],
            ),
            cuda(&[ON_GPU], &[TONEMAP_CUDA, DOWNLOAD]),
        ],
        "J3" | "J4" => vec![opencl(
            &[OPENCL, &raw],
            &[TAG_PQ, REPEAT, "hwupload", TONEMAP_OPENCL, DOWNLOAD],
        )],
        "J5" => vec![
            opencl(
                &[OPENCL, &raw],
                &[TAG_PQ, "hwupload", REPEAT, TONEMAP_OPENCL],
            ),
            cuda(&[CUDA, &raw], &[TAG_PQ, "hwupload", REPEAT, TONEMAP_CUDA]),
        ],
        "J6" => vec![job("NVDEC", "null", &["-hwaccel cuda"], &["null"])],
        "J7" => vec![job("NVDEC", "null", &[ON_GPU], &["null"])],
        _ => vec![
            job(
                "zscale+tonemap",
                "zscale",
                &[&raw],
                &[TAG_PQ, REPEAT_PLANAR, ZSCALE_TONEMAP],
            ),
            job("tonemapx", "tonemapx", &[&raw], &[TAG_PQ, REPEAT, TONEMAPX]),
        ],
    })
}
