//! Which stream to make from the input's caps and from what downstream takes.

use gst_hw_meta::MAX_DIMENSION;
use gst_video::VideoFormat::{self, *};
use gst_video::{
    VideoChromaSite, VideoColorMatrix, VideoColorRange, VideoColorimetry, VideoFormatInfo,
    VideoInfo, VideoTransferFunction,
};

use super::Error;
use crate::h264::{Framing, Headers};

const INPUT_FORMATS: [VideoFormat; 12] = [
    I420, Yv12, Nv12, Bgrx, Rgbx, Bgra, Rgba, Y42b, Y444, I42010le, I42210le, Y44410le,
];

pub struct Profile {
    name: &'static str,
    pub x264_name: &'static str,
    /// The most chroma samples for every four pixels: 1, 2 or 4.
    chroma: u32,
    depth: u32,
}

/// In the order of `x264enc`, which decides between several that downstream takes.
static PROFILES: [Profile; 10] = [
    Profile::new("high-4:4:4", "high444", 4, 10),
    Profile::new("high-4:2:2", "high422", 2, 10),
    Profile::new("high-10", "high10", 1, 10),
    Profile::new("high", "high", 1, 8),
    Profile::new("main", "main", 1, 8),
    Profile::new("baseline", "baseline", 1, 8),
    Profile::new("constrained-baseline", "baseline", 1, 8),
    Profile::new("high-4:4:4-intra", "high444", 4, 10),
    Profile::new("high-4:2:2-intra", "high422", 2, 10),
    Profile::new("high-10-intra", "high10", 1, 10),
];

impl Profile {
    const fn new(name: &'static str, x264_name: &'static str, chroma: u32, depth: u32) -> Self {
        Self {
            name,
            x264_name,
            chroma,
            depth,
        }
    }

    pub fn is_intra(&self) -> bool {
        self.name.ends_with("-intra")
    }

    /// RGB fits every profile, as it is converted.
    fn holds(&self, format: VideoFormat) -> bool {
        let info = VideoFormatInfo::from_format(format);
        let chroma = 4 >> (info.w_sub()[1] + info.h_sub()[1]);
        info.is_rgb() || (chroma <= self.chroma && info.depth()[0] <= self.depth)
    }

    /// The profiles that `structure` allows, best first.
    fn allowed_by(structure: &gst::StructureRef) -> impl Iterator<Item = &'static Self> {
        let names = strings(structure, "profile").into_iter();
        names.filter_map(|name| PROFILES.iter().find(|profile| profile.name == name))
    }
}

/// A field that is one string or a list of them.
fn strings<'a>(structure: &'a gst::StructureRef, field: &str) -> Vec<&'a str> {
    match structure.get::<gst::ListRef>(field) {
        Ok(list) => list
            .as_slice()
            .iter()
            .filter_map(|value| value.get().ok())
            .collect(),
        Err(_) => structure.get(field).into_iter().collect(),
    }
}

pub fn sink_template() -> gst::Caps {
    gst_mbinfo_pixels::caps(INPUT_FORMATS)
}

pub fn src_template() -> gst::Caps {
    let sizes = gst::IntRange::new(1, MAX_DIMENSION as i32);
    gst::Caps::builder("video/x-h264")
        .field("framerate", gst::FractionRange::new((0, 1), (i32::MAX, 1)))
        .field("width", sizes)
        .field("height", sizes)
        .field(
            "stream-format",
            gst::List::new(["avc", "byte-stream", "avc3"]),
        )
        .field("alignment", "au")
        .field(
            "profile",
            gst::List::new(PROFILES.iter().map(|profile| profile.name)),
        )
        .build()
}

/// The input that can become a stream in `allowed`. `proxy` adds downstream's size, rate and colour.
pub fn sink_caps(allowed: &gst::Caps, proxy: impl Fn(&gst::Caps) -> gst::Caps) -> gst::Caps {
    let profiles: Vec<_> = allowed.iter().flat_map(Profile::allowed_by).collect();
    let mut caps = gst::Caps::new_empty();
    let is_rgb = |format: &VideoFormat| VideoFormatInfo::from_format(*format).is_rgb();
    for group in INPUT_FORMATS.chunk_by(|a, b| is_rgb(a) == is_rgb(b)) {
        let mut formats = group.to_vec();
        formats.retain(|&format| profiles.iter().any(|profile| profile.holds(format)));
        if formats.is_empty() {
            continue;
        }
        let mut part = proxy(&gst_mbinfo_pixels::caps(formats));
        if is_rgb(&group[0]) {
            for structure in part.make_mut().iter_mut() {
                structure.remove_fields(["colorimetry", "chroma-site"]);
            }
        }
        caps.merge(part);
    }
    caps
}

/// The stream to make.
pub struct Format {
    pub input: VideoInfo,
    /// What x264 gets: YUV, in a size that H.264 can express.
    pub coded: VideoInfo,
    pub profile: &'static Profile,
    pub level: Option<String>,
    pub stream_format: String,
    /// Counts the stream's formats, so that each one's parameter sets have their own id.
    pub generation: i32,
    /// The alternative of downstream's that all this was chosen from.
    allowed: gst::Structure,
}

impl Format {
    /// `allowed` lies within [`src_template`].
    pub fn choose(
        input: &VideoInfo,
        allowed: &gst::Caps,
        prefer_byte_stream: bool,
        generation: i32,
    ) -> Result<Self, Error> {
        let (structure, profile) = allowed
            .iter()
            .find_map(|structure| {
                let mut profiles = Profile::allowed_by(structure);
                Some((
                    structure,
                    profiles.find(|profile| profile.holds(input.format()))?,
                ))
            })
            .ok_or(Error::NoProfile(input.format()))?;

        let stream_formats = strings(structure, "stream-format");
        let stream_format = match stream_formats.contains(&"byte-stream") && prefer_byte_stream {
            true => "byte-stream",
            false => stream_formats[0],
        };

        Ok(Self {
            input: input.clone(),
            coded: coded_info(input, structure)?,
            profile,
            level: structure.get("level").ok(),
            stream_format: stream_format.into(),
            generation,
            allowed: structure.to_owned(),
        })
    }

    /// Whether x264 can read the input as it comes.
    pub fn can_pass_through(&self) -> bool {
        let shape = |info: &VideoInfo| (info.format(), info.width(), info.height());
        // x264 would misread 16-bit samples at an odd address or stride.
        self.coded.comp_depth(0) == 8 && shape(&self.input) == shape(&self.coded)
    }

    pub fn framing(&self) -> Framing {
        match self.stream_format.as_str() {
            "byte-stream" => Framing::StartCode,
            _ => Framing::Length,
        }
    }

    /// The time from one frame to the next. Without a frame rate it is a guess, as in `x264enc`.
    pub fn frame_interval(&self) -> gst::ClockTime {
        let fps = self.input.fps();
        let interval = gst::ClockTime::SECOND.nseconds() * fps.denom() as u64;
        let interval = interval
            .checked_div(fps.numer() as u64)
            .map(gst::ClockTime::from_nseconds);
        interval.unwrap_or(gst::ClockTime::from_mseconds(40))
    }

    /// The caps of a stream with these headers. The base class adds the size, rate and colour.
    pub fn src_caps(
        &self,
        headers: &Headers,
        previous: Option<&Headers>,
    ) -> Result<gst::Caps, Error> {
        let previous = previous.filter(|_| self.stream_format == "avc3");
        let codec_data = (self.framing() == Framing::Length).then(|| avc_record(headers, previous));
        let mut caps = gst::Caps::builder("video/x-h264")
            .field("stream-format", &self.stream_format)
            .field("alignment", "au")
            .field_if_some("codec_data", codec_data)
            .build();
        let fields = caps.make_mut();
        gst_pbutils::codec_utils_h264_caps_set_level_and_profile(fields, &headers.sps[1..])?;

        // x264 names the lowest profile that its stream fits, which the chosen one includes.
        let written = fields
            .structure(0)
            .and_then(|fields| fields.get::<&str>("profile").ok());
        if !Profile::allowed_by(&self.allowed).any(|profile| Some(profile.name) == written) {
            fields.set("profile", self.profile.name);
        }
        Ok(caps)
    }
}

fn coded_info(
    input: &VideoInfo,
    allowed: &gst::StructureRef,
) -> Result<VideoInfo, glib::BoolError> {
    let (format, colorimetry, chroma_site) = if input.is_rgb() {
        // Browsers refuse 4:4:4, so downstream has to insist on it.
        let full_chroma = Profile::allowed_by(allowed).all(|profile| profile.chroma == 4)
            || strings(allowed, "chroma-format") == ["4:4:4"];
        let colorimetry = colorimetry_from_rgb(input, allowed);
        // The converter averages each two by two pixels.
        (
            if full_chroma { Y444 } else { I420 },
            colorimetry,
            VideoChromaSite::JPEG,
        )
    } else {
        (input.format(), input.colorimetry(), input.chroma_site())
    };

    // H.264 crops by whole chroma samples, so an odd size grows rather than lose an edge.
    let info = VideoFormatInfo::from_format(format);
    let width = input.width().next_multiple_of(1 << info.w_sub()[1]);
    let height = input
        .height()
        .next_multiple_of(1 << (info.h_sub()[1] + u32::from(input.is_interlaced())));
    VideoInfo::builder(format, width, height)
        .flags(input.flags())
        .fps(input.fps())
        .par(input.par())
        .interlace_mode(input.interlace_mode())
        .field_order(input.field_order())
        .multiview_mode(input.multiview_mode())
        .multiview_flags(input.multiview_flags())
        .colorimetry(&colorimetry)
        .chroma_site(chroma_site)
        .build()
}

/// What downstream asks for, or else limited-range BT.709.
fn colorimetry_from_rgb(input: &VideoInfo, allowed: &gst::StructureRef) -> VideoColorimetry {
    let asked = strings(allowed, "colorimetry")
        .into_iter()
        .filter_map(|name| name.parse().ok());
    let mut asked =
        asked.filter(|asked: &VideoColorimetry| asked.matrix() != VideoColorMatrix::Rgb);
    asked.next().unwrap_or_else(|| {
        // Players show BT.709 video through a screen's sRGB curve, so the codes stay as they are.
        let transfer = match input.colorimetry().transfer() {
            VideoTransferFunction::Srgb | VideoTransferFunction::Unknown => {
                VideoTransferFunction::Bt709
            }
            other => other,
        };
        let primaries = match input.colorimetry().primaries() {
            gst_video::VideoColorPrimaries::Unknown => gst_video::VideoColorPrimaries::Bt709,
            other => other,
        };
        VideoColorimetry::new(
            VideoColorRange::Range16_235,
            VideoColorMatrix::Bt709,
            transfer,
            primaries,
        )
    })
}

/// The `AVCDecoderConfigurationRecord` of ISO/IEC 14496-15.
///
/// `mp4mux` puts the last frame before a change under the new record, so that has to hold the
/// `previous` format's parameter sets too.
fn avc_record(current: &Headers, previous: Option<&Headers>) -> gst::Buffer {
    const VERSION: u8 = 1;
    const FOUR_BYTE_LENGTHS: u8 = 0xff;
    const RESERVED_BITS: u8 = 0xe0;
    let all: Vec<_> = previous.into_iter().chain([current]).collect();
    let sized = |set: &[u8]| [&(set.len() as u16).to_be_bytes(), set].concat();

    let mut record = vec![VERSION];
    record.extend(&current.sps[1..4]);
    record.extend([FOUR_BYTE_LENGTHS, RESERVED_BITS | all.len() as u8]);
    record.extend(all.iter().flat_map(|headers| sized(&headers.sps)));
    let all_pps: Vec<_> = all.iter().flat_map(|headers| &headers.pps).collect();
    record.push(all_pps.len() as u8);
    record.extend(all_pps.iter().flat_map(|pps| sized(pps)));
    gst::Buffer::from_mut_slice(record)
}
