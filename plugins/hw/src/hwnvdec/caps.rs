//! The caps of both pads: what a stream needs of the GPU, and what its frames then are.

use gst_video::{VideoColorimetry, VideoFormat, VideoInfo, VideoInterlaceMode};

use gst_hw_bitstream::color::{self, Color};
use gst_hw_bitstream::units::{Codec, Reader};
use gst_hw_device::Api;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::transfer::{MemoryKind, caps};
use gst_hw_nvdec::{Chroma, Format, Requirements};

/// Each buffer must be one whole picture, which for some formats only a parser ensures.
const SINK: &str = "
    video/x-h264, stream-format={avc, avc3, byte-stream}, alignment=au;
    video/x-h265, stream-format={hvc1, hev1, byte-stream}, alignment=au;
    video/x-vp8;
    video/x-vp9;
    video/x-av1, stream-format=obu-stream, alignment=tu;
    video/mpeg, mpegversion={1, 2, 4}, systemstream=false, parsed=true;
    video/x-divx, divxversion=[4, 5], parsed=true;
    image/jpeg";

/// Where frames can go, best first.
pub const OUTPUTS: [MemoryKind; 3] = [
    MemoryKind::Device(Api::Cuda),
    MemoryKind::UpstreamCuda,
    MemoryKind::System,
];

pub fn sink_template() -> gst::Caps {
    SINK.trim().parse().expect("the template is well formed")
}

pub fn src_template() -> gst::Caps {
    use VideoFormat::*;
    let formats = [Nv12, P01010le, P016Le, Y444, Y44416le, Gbr];
    let mut plain = caps::raw(formats);
    plain.merge(caps::as_single_fields(caps::raw(formats)));
    caps::with_memory(&plain, &OUTPUTS)
}

/// Reads the sink pad's caps. What they leave out is taken to be as in most streams, and is
/// checked again once the bitstream tells.
pub fn requirements(caps: &gst::CapsRef) -> Result<Requirements> {
    let refuse = |why: &str| Error::BadFrame(format!("cannot decode {caps}: {why}"));
    let fields = caps
        .structure(0)
        .ok_or_else(|| refuse("the caps are empty"))?;
    let text = |name| fields.get::<&str>(name).ok();
    let codec = Codec::from_caps(fields).ok_or_else(|| refuse("the codec is unknown"))?;

    // IVF and older demuxers give temporal units without saying so.
    let template = sink_template();
    if !caps.is_subset(&template) && (codec != Codec::Av1 || !caps.can_intersect(&template)) {
        return Err(refuse("put the codec's parser first, or parsebin"));
    }
    // A camera or a demuxer states a frame rate, and gives whole images. A file comes in chunks.
    if is_unparsed_jpeg(caps) && !fields.has_field("framerate") {
        return Err(refuse("put jpegparse first, which parsebin does not do"));
    }
    let profile = text("profile").unwrap_or_default();
    if !has_supported_tools(codec, profile, fields) {
        return Err(refuse("NVDEC lacks this profile; use a software decoder"));
    }

    let sampling = text("chroma-format")
        .or(text("sampling"))
        .unwrap_or(profile);
    let says = |names: &[&str]| names.iter().any(|name| sampling.contains(name));
    let chroma = match () {
        _ if says(&["4:0:0", "monochrome", "GRAYSCALE"]) => Chroma::Mono,
        _ if says(&["4:2:2", "422", "4:4:0"]) => Chroma::Yuv422,
        _ if says(&["4:4:4", "444"]) => Chroma::Yuv444,
        _ => Chroma::Yuv420,
    };
    let depth_in_profile = [12, 10]
        .into_iter()
        .find(|d| profile.contains(&format!("-{d}")));
    let depth = fields.get("bit-depth-luma").ok().or(depth_in_profile);
    let colorimetry = text("colorimetry").and_then(|c| c.parse::<VideoColorimetry>().ok());
    let side = |name| {
        u32::try_from(fields.get::<i32>(name).ok()?)
            .ok()
            .filter(|&n| n > 0)
    };
    let mut headers = Reader::new(codec);
    headers.set_caps(fields);
    let pictures_in_frame = 1 + u32::from(headers.has_single_fields());
    Ok(Requirements {
        codec,
        chroma,
        depth: depth.unwrap_or(8),
        rgb: chroma == Chroma::Yuv444
            && colorimetry.is_some_and(|c| c.matrix() == gst_video::VideoColorMatrix::Rgb),
        size: side("width").zip(side("height").map(|rows| rows / pictures_in_frame)),
    })
}

pub fn is_unparsed_jpeg(caps: &gst::CapsRef) -> bool {
    let is_unparsed =
        |s: &gst::StructureRef| s.name() == "image/jpeg" && s.get("parsed") != Ok(true);
    caps.structure(0).is_some_and(is_unparsed)
}

/// The driver answers only for depth, sampling and size. These are the coding tools that no
/// NVDEC has.
fn has_supported_tools(codec: Codec, profile: &str, fields: &gst::StructureRef) -> bool {
    let number = |name| fields.get::<i32>(name).unwrap_or(0);
    let is_none_of = |names: &[&str]| !names.iter().any(|name| profile.contains(name));
    match codec {
        Codec::H264 => is_none_of(&["extended", "cavlc-4:4:4"]),
        Codec::H265 => is_none_of(&["screen-extended", "high-throughput", "-16"]),
        Codec::Mpeg2 => is_none_of(&["snr", "spatial"]),
        Codec::Mpeg4 => {
            matches!(profile, "" | "simple" | "advanced-simple")
                && number("sprite-warping-points") == 0
        }
        Codec::Jpeg => {
            let sampling = fields.get::<&str>("sampling").unwrap_or_default();
            let is_yuv = !["RGB", "BGR", "4:1:"].iter().any(|s| sampling.contains(s));
            number("sof-marker") <= 1 && is_yuv
        }
        Codec::Vp8 | Codec::Vp9 | Codec::Av1 | Codec::Mpeg1 => true,
    }
}

/// GStreamer's defaults for frames of this size and pixel format.
fn usual_info(format: &Format) -> Result<VideoInfo> {
    let info = VideoInfo::builder(format.pixels, format.width, format.height).build();
    info.map_err(|cause| Error::BadFrame(cause.to_string()))
}

/// Describes the frames. But for their colour, the `input` caps know best, as a container or an
/// application may correct the bitstream, whose `format` fills in what they leave out.
pub fn describe(
    input: &gst::CapsRef,
    given: &VideoInfo,
    format: &Format,
    color: &Color,
) -> Result<VideoInfo> {
    let has = |field| input.structure(0).is_some_and(|s| s.has_field(field));
    let unless_given =
        |field, found: Option<_>, given| found.filter(|_| !has(field)).unwrap_or(given);
    let usual = usual_info(format)?;

    let interlacing = match given.interlace_mode() {
        VideoInterlaceMode::Interleaved if format.interlaced => VideoInterlaceMode::Interleaved,
        _ if format.interlaced => VideoInterlaceMode::Mixed,
        _ => VideoInterlaceMode::Progressive,
    };
    let is_jpeg = input.structure(0).is_some_and(|s| s.name() == "image/jpeg");
    let chroma_site = match usual.chroma_site() {
        site if site.is_empty() => site,
        _ if has("chroma-site") => given.chroma_site(),
        _ if is_jpeg => gst_video::VideoChromaSite::JPEG,
        _ => gst_video::VideoChromaSite::MPEG2,
    };
    VideoInfo::builder(format.pixels, format.width, format.height)
        .par(unless_given(
            "pixel-aspect-ratio",
            format.pixel_aspect,
            given.par(),
        ))
        .fps(unless_given("framerate", format.frame_rate, given.fps()))
        .colorimetry(&colorimetry(color, &usual))
        .chroma_site(color.chroma_site.unwrap_or(chroma_site))
        .interlace_mode(interlacing)
        .field_order_if(
            given.field_order(),
            interlacing == VideoInterlaceMode::Interleaved,
        )
        .multiview_mode_if(given.multiview_mode(), has("multiview-mode"))
        .multiview_flags(given.multiview_flags())
        .build()
        .map_err(|cause| Error::BadFrame(cause.to_string()))
}

pub fn allows_single_fields(downstream: &gst::CapsRef) -> bool {
    let fields = caps::as_single_fields(caps::any_raw());
    downstream.can_intersect(&caps::with_memory(&fields, &OUTPUTS))
}

/// Describes the frames of which the pictures of `info` are the fields.
pub fn of_single_fields(info: &VideoInfo) -> Result<VideoInfo> {
    let frames = VideoInfo::builder(info.format(), info.width(), 2 * info.height())
        .interlace_mode(VideoInterlaceMode::Alternate)
        .par(info.par())
        .fps(info.fps())
        .colorimetry(&info.colorimetry())
        .chroma_site(info.chroma_site())
        .build();
    frames.map_err(|cause| Error::BadFrame(cause.to_string()))
}

/// What nobody states stays unknown, unless that would cost the stream a part that it does state.
fn colorimetry(color: &Color, usual: &VideoInfo) -> VideoColorimetry {
    use gst_video::{VideoColorMatrix as Matrix, VideoColorRange as Range};
    let stated = color.colorimetry;
    let is_full = stated.range() == Range::Range0_255;
    let matrix = match stated.matrix() {
        _ if usual.is_rgb() => Matrix::Rgb,
        // Stock elements ignore all of a Y'CbCr colorimetry that has no matrix, and would crush this.
        Matrix::Unknown | Matrix::Rgb if is_full => {
            color::usual_matrix(stated, usual.width(), usual.height())
        }
        Matrix::Rgb => Matrix::Unknown,
        _ if color.is_untagged() => return color::unknown(),
        matrix => matrix,
    };
    VideoColorimetry::new(
        stated.range(),
        matrix,
        stated.transfer(),
        stated.primaries(),
    )
}
