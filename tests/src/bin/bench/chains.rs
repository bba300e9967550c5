//! The jobs of a media server that take more steps than tone mapping, each beside FFmpeg.

use anyhow::{Result, bail};

use crate::clips::{Clip, H264_1080I, HEVC_4K, HEVC_1080P, PQ};
use crate::ffmpeg::{self, CUDA, DOWNLOAD, ON_GPU, REPEAT, REPEAT_PLANAR, TAG_PQ, ZSCALE_TONEMAP};
use crate::gstreamer::{Memory, Run, Source, sample};
use crate::meter::{report, report_peer};
use crate::{Bench, check};

const SUBTITLES: &str =
    "textoverlay text=\"These are two lines of subtitles,\nas long as a film's usually are.\"";
const TURN: &str = "cltonemap video-direction=90r";
const TO_720P: &str = "cldeinterlace ! cltonemap";

struct Chain {
    title: &'static str,
    /// In input frames a second, or zero where the target is a ratio.
    target: u32,
    clip: Clip,
    /// Where raw frames come from. `None` for the compressed file.
    memory: Option<Memory>,
    elements: String,
    /// The output's caps, but for its kind of memory.
    fields: &'static str,
    /// FFmpeg's ways: a label, the filter that it needs, its options and its filters.
    peers: Vec<(&'static str, &'static str, &'static str, String)>,
}

fn chain(name: &str) -> Result<Chain> {
    let turning = Chain {
        title: "one 4K file: decode, turn, tone-map, blend subtitles, to system memory",
        target: 1520,
        clip: HEVC_4K,
        memory: None,
        elements: format!("{SUBTITLES} ! {TURN}"),
        fields: "format=NV12",
        peers: vec![(
            "transpose_cuda, turning only",
            "transpose_cuda",
            ON_GPU,
            "transpose_cuda=clock,hwdownload,format=p010le".into(),
        )],
    };
    let deinterlacing = Chain {
        title: "one 1080i file: decode, both fields, 720p, to system memory",
        target: 2250,
        clip: H264_1080I,
        memory: None,
        elements: TO_720P.into(),
        fields: "format=NV12,width=1280,height=720",
        peers: vec![(
            "bwdif_cuda+scale_cuda",
            "bwdif_cuda",
            ON_GPU,
            format!("bwdif_cuda=send_field,scale_cuda=1280:720,{DOWNLOAD}"),
        )],
    };
    const SWSCALE: &str = "scale=out_transfer=bt709:out_primaries=bt709:\
                           out_color_matrix=bt709:intent=perceptual,format=yuv420p";
    Ok(match name {
        "J9" => turning,
        "J5+" => Chain {
            title: "J5, turned and with subtitles; the target is 80% of J5",
            target: 0,
            memory: Some(Memory::Device),
            elements: format!("{SUBTITLES} ! {TURN} peak-detect=false"),
            peers: vec![],
            ..turning
        },
        "J9-cpu" => Chain {
            title: "J9's filters at 1080p on the CPU; the target is 5 times FFmpeg",
            target: 0,
            clip: HEVC_1080P,
            memory: Some(Memory::ItsOwn),
            peers: vec![
                (
                    "zscale+tonemap, no subtitles",
                    "zscale",
                    "",
                    format!("{TAG_PQ},{REPEAT_PLANAR},{ZSCALE_TONEMAP},transpose=clock"),
                ),
                // The scaler maps tones from the release that brought this filter on.
                (
                    "scale, no subtitles",
                    "interlace_vulkan",
                    "",
                    format!("{TAG_PQ},{REPEAT_PLANAR},{SWSCALE},transpose=clock"),
                ),
            ],
            ..turning
        },
        "J10" => deinterlacing,
        "J11" => Chain {
            title: "1080i, both fields, on the GPU",
            target: 27_500,
            memory: Some(Memory::Device),
            elements: "cldeinterlace".into(),
            fields: "format=NV12",
            peers: vec![(
                "bwdif_cuda",
                "bwdif_cuda",
                CUDA,
                format!("setfield=tff,hwupload,{REPEAT},bwdif_cuda=send_field"),
            )],
            ..deinterlacing
        },
        "J10-cpu" => Chain {
            title: "J10's filters on the CPU; the target is FFmpeg's rate",
            target: 0,
            memory: Some(Memory::ItsOwn),
            peers: vec![(
                "bwdif+scale",
                "bwdif",
                "",
                format!("setfield=tff,format=yuv420p,{REPEAT},bwdif=send_field,scale=1280:720"),
            )],
            ..deinterlacing
        },
        _ => bail!("no such benchmark"),
    })
}

pub fn run(bench: &Bench, name: &str) -> Result<()> {
    let (chain, is_on_cpu) = (chain(name)?, name.ends_with("-cpu"));
    println!("\n{name}: {}", chain.title);
    if !is_on_cpu && !bench.has_gpu {
        println!("  skipped: needs an NVIDIA GPU");
        return Ok(());
    }
    let run = chain.start(bench, is_on_cpu)?;
    let mut rate = run.measure(bench.window)?;
    rate.fps = rate.fps.times(1.0 / chain.frames_for_each());
    report("ours", &rate, chain.target);
    if !is_on_cpu {
        check::stayed_on_the_gpu(&run.pipeline)?;
    }
    let kept = run.finish().remove(0);
    check::alike(&kept, &chain.start(bench, true)?.first_frames()?)?;
    chain.compare(bench, rate.fps.median)
}

impl Chain {
    fn is_interlaced(&self) -> bool {
        self.clip.name == H264_1080I.name
    }

    /// Output frames for each input frame.
    fn frames_for_each(&self) -> f64 {
        1.0 + f64::from(self.is_interlaced())
    }

    fn start(&self, bench: &Bench, is_on_cpu: bool) -> Result<Run> {
        let mut elements = self.elements.clone();
        let (mut memory, mut decoder) = (self.memory, "parsebin ! hwnvdec".to_owned());
        if is_on_cpu {
            for name in ["cltonemap", "cldeinterlace"] {
                elements = elements.replace(name, &format!("{name} device=opencl:cpu"));
            }
            memory = memory.map(|_| Memory::ItsOwn);
        }
        let feature = match memory {
            Some(Memory::Device) => "(memory:HwOpenCL)",
            _ => "",
        };
        let source = match memory {
            Some(memory) => {
                decoder = "identity".into();
                Source::Raw(self.still(bench)?, memory)
            }
            None => Source::file(&bench.clips, &self.clip)?,
        };
        let chain = format!(
            "{decoder} ! {elements} ! video/x-raw{feature},{}",
            self.fields
        );
        Run::start(&source, &chain, 1, false)
    }

    fn still(&self, bench: &Bench) -> Result<gst::Sample> {
        let picture = bench.clips.still(&self.clip)?;
        if !self.is_interlaced() {
            return Ok(sample(&picture, PQ));
        }
        let (mut still, mut caps) = (sample(&picture, "bt709"), picture.caps());
        caps.make_mut().set("interlace-mode", "interleaved");
        caps.make_mut().set("field-order", "top-field-first");
        still.make_mut().set_caps(Some(&caps));
        Ok(still)
    }

    fn compare(&self, bench: &Bench, ours: f64) -> Result<()> {
        let (input, raw) = match self.memory {
            Some(_) => (bench.clips.still_file(&self.clip)?, self.clip.raw_options()),
            None => (bench.clips.long(&self.clip)?, String::new()),
        };
        for (label, needs, options, filters) in self.peers.clone() {
            let peer = ffmpeg::Job {
                label,
                needs,
                input_options: format!("{options} {raw}"),
                input: input.clone(),
                filters,
            };
            for program in bench.peers.iter().filter(|program| peer.runs_on(program)) {
                let rate = peer.measure(program, 1, bench.window);
                let fps = rate.map(|rate| rate.fps.times(1.0 / self.frames_for_each()));
                report_peer(&format!("{} {label}", ffmpeg::version(program)), fps, ours);
            }
        }
        Ok(())
    }
}
