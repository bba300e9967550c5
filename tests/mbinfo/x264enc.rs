//! `x264mbenc` takes the place of `x264enc`.

use std::io::Read;

use gst::prelude::*;
use gst_hw_tests::{Errors, Picture, Pipeline, Suite, element_of, harness};
use gst_video::VideoFormat::*;

use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(with_hints_off_properties_have_the_same_names_and_defaults);
    suite.test(with_hints_off_the_stream_is_the_same);
    suite.test(two_passes_give_the_same_pictures);
    suite.test(latency_is_the_same);
    suite.test(a_forced_keyframe_lands_on_its_frame);
    suite.test(the_bitrate_changes_while_playing);
    suite.test(colorimetry_is_written_into_the_stream);
    suite.test(sizes_change_within_one_mp4_with_avc3);
    suite.test(frames_without_timestamps_all_reach_the_file);
    suite.test(a_converter_upstream_learns_what_the_profile_holds);
    suite.test(impossible_settings_name_the_cause);
}

/// A clip in which everything moves.
fn film(caps: &str, frames: usize) -> Stream {
    let pipeline = Pipeline::new(&format!(
        "videotestsrc num-buffers={frames} horizontal-speed=3 ! video/x-raw,width=176,height=144,{caps} \
         ! appsink name=sink sync=false"
    ));
    pipeline.play();
    let samples: Vec<_> = std::iter::from_fn(|| pipeline.pull("sink")).collect();
    Stream {
        caps: samples[0].caps_owned().unwrap(),
        buffers: samples
            .iter()
            .map(|sample| sample.buffer_owned().unwrap())
            .collect(),
        segment: gst::FormattedSegment::new(),
    }
}

fn with_hints_off_properties_have_the_same_names_and_defaults() {
    let [ours, theirs] =
        ["x264mbenc", "x264enc"].map(|name| gst::ElementFactory::make(name).build().unwrap());
    ours.set_property_from_str("mb-info", "off");
    assert_eq!(ours.factory().unwrap().rank(), gst::Rank::NONE);
    // `frame-packing` is taken from the caps, and later versions of `x264enc` add `nal-hrd`.
    let apart = ["name", "parent", "frame-packing", "nal-hrd"];
    for spec in theirs
        .list_properties()
        .iter()
        .filter(|spec| !apart.contains(&spec.name()))
    {
        let default =
            |element: &gst::Element| element.property_value(spec.name()).serialize().unwrap();
        let spelled = |element| match glib::EnumValue::from_value(&gst::Element::property_value(
            element,
            spec.name(),
        )) {
            Some((class, value)) => format!(
                "{} of {:?}",
                value.nick(),
                class
                    .values()
                    .iter()
                    .map(|value| (value.value(), value.nick()))
                    .collect::<Vec<_>>()
            ),
            None => default(element).into(),
        };
        assert_eq!(spelled(&ours), spelled(&theirs), "{}", spec.name());
    }
}

fn with_hints_off_the_stream_is_the_same() {
    let usual = "format=I420,framerate=30/1";
    let caps = |fields| format!("! capsfilter caps=\"video/x-h264,{fields}\"");
    // x264 repeats itself only on one thread when it has a VBV buffer, and only without its
    // AVX-512 code, which reads uninitialised memory at some sizes.
    for (input, settings) in [
        (usual, "threads=1".into()),
        (
            usual,
            "threads=1 tune=zerolatency speed-preset=veryfast bitrate=300".into(),
        ),
        (
            usual,
            "threads=3 pass=quant quantizer=30 bframes=2 b-pyramid=true weightb=true ref=2".into(),
        ),
        (
            usual,
            "threads=3 pass=quant sliced-threads=true speed-preset=ultrafast key-int-max=7".into(),
        ),
        (
            usual,
            "threads=1 pass=qual psy-tune=film tune=fastdecode vbv-buf-capacity=200".into(),
        ),
        (usual, "threads=1 speed-preset=None".into()),
        (
            usual,
            "threads=1 tune=stillimage psy-tune=film interlaced=true".into(),
        ),
        (
            usual,
            "threads=1 me=umh subme=4 analyse=i4x4+p8x8 dct8x8=false trellis=false cabac=false"
                .into(),
        ),
        (
            usual,
            "threads=1 qp-min=20 qp-max=40 qp-step=2 ip-factor=1.1 pb-factor=1.5 aud=false".into(),
        ),
        (
            usual,
            "threads=1 rc-lookahead=5 mb-tree=false noise-reduction=100 b-adapt=false sps-id=3"
                .into(),
        ),
        (
            usual,
            "threads=1 intra-refresh=true key-int-max=12 insert-vui=false".into(),
        ),
        (
            usual,
            "threads=1 option-string=no-asm:aq-mode=2:no-deblock:ref=5 ref=1".into(),
        ),
        (
            usual,
            format!(
                "threads=1 {}",
                caps("profile=constrained-baseline,stream-format=avc")
            ),
        ),
        (
            usual,
            format!(
                "threads=1 {}",
                caps("profile=main,level=(string)1.2,stream-format=byte-stream")
            ),
        ),
        (
            usual,
            format!("threads=1 speed-preset=ultrafast {}", caps("profile=high")),
        ),
        (
            "format=I420_10LE",
            format!("threads=1 {}", caps("profile=high-10-intra")),
        ),
        (usual, "threads=1 ! h264parse".into()),
        (
            "format=NV12,framerate=0/1",
            "threads=1 tune=zerolatency".into(),
        ),
        (
            "format=I420,framerate=25/1,interlace-mode=interleaved",
            String::from("threads=1"),
        ),
        (
            "format=Y444,framerate=30/1,pixel-aspect-ratio=4/3",
            "threads=1".into(),
        ),
        ("format=I422_10LE,framerate=30000/1001", "threads=1".into()),
    ] {
        let mut clip = film(&input.replace("framerate=0/1", "framerate=30/1"), 30);
        if input.contains("framerate=0/1") {
            clip.caps
                .make_mut()
                .set("framerate", gst::Fraction::new(0, 1));
        }
        let [ours, theirs] = ["x264mbenc mb-info=off", "x264enc"]
            .map(|encoder| clip.through(&format!("{encoder} option-string=no-asm {settings}")));
        assert!(
            ours.decoded().pictures() == theirs.decoded().pictures(),
            "{input} {settings}"
        );
        assert_eq!(
            (ours.frames(), ours.keyframes()),
            (theirs.frames(), theirs.keyframes())
        );
        for field in [
            "profile",
            "level",
            "stream-format",
            "colorimetry",
            "pixel-aspect-ratio",
        ] {
            assert_eq!(ours.field(field), theirs.field(field), "{settings}");
        }
        for (ours, theirs) in ours.buffers.iter().zip(&theirs.buffers) {
            assert!(ours.dts().unwrap().absdiff(theirs.dts().unwrap()) < gst::ClockTime::USECOND);
        }
    }
}

fn two_passes_give_the_same_pictures() {
    let (clip, folder) = (film("format=I420", 30), tempfile::tempdir().unwrap());
    let [ours, theirs] = ["x264mbenc", "x264enc"].map(|encoder| {
        let [_, last] = ["pass1", "pass2"].map(|pass| {
            let element = gst::ElementFactory::make(encoder)
                .property_from_str("pass", pass)
                .property_from_str("speed-preset", "medium")
                .property_from_str("tune", "0")
                .property("threads", 1u32)
                .property("option-string", "no-asm")
                .property("multipass-cache-file", folder.path().join(encoder).to_str())
                .build();
            let mut harness =
                gst_check::Harness::with_element(&element.unwrap(), Some("sink"), Some("src"));
            harness.set_src_caps(clip.caps.clone());
            Stream::finish(&mut harness, clip.buffers.clone())
        });
        last.decoded().pictures()
    });
    assert_eq!(ours, theirs);
}

fn latency_is_the_same() {
    let picture = backdrop(I420, 64, 64);
    for settings in ["threads=2 tune=0 speed-preset=medium", "tune=zerolatency"] {
        let [ours, theirs] = ["x264mbenc", "x264enc"].map(|encoder| {
            harness(&format!("{encoder} {settings}"), &picture.caps())
                .query_latency()
                .unwrap()
        });
        assert!(
            ours.absdiff(theirs) < gst::ClockTime::USECOND,
            "{ours} {theirs}"
        );
    }
}

fn a_forced_keyframe_lands_on_its_frame() {
    let clip = screen(I420, 64, 64, 20);
    for settings in ["", "tune=0", "mb-info=off"] {
        let mut harness = harness(&format!("x264mbenc {settings}"), &clip[0].caps());
        for buffer in buffers(&clip).take(11) {
            harness.push(buffer).unwrap();
        }
        assert!(harness.push_upstream_event(force_keyframe()));
        assert_eq!(
            Stream::finish(&mut harness, buffers(&clip).skip(11)).keyframes(),
            [0, 11]
        );
    }
}

fn the_bitrate_changes_while_playing() {
    let mut rng = fastrand::Rng::with_seed(1);
    let clip: Vec<_> = (0..180)
        .map(|_| Picture::random(&mut rng, I420, 128, 96))
        .collect();
    for interval in [0, 1000] {
        let chain = format!(
            "x264mbenc name=enc tune=zerolatency speed-preset=ultrafast bitrate=1200 max-idle-interval={interval}"
        );
        let mut harness = harness(&chain, &clip[0].caps());
        for buffer in buffers(&clip).take(90) {
            harness.push(buffer).unwrap();
        }
        element_of(&harness, "enc").set_property("bitrate", 300u32);
        let stream = Stream::finish(&mut harness, buffers(&clip).skip(90));
        let kbit = |second: usize| {
            stream.buffers[second * 30..][..30]
                .iter()
                .map(|b| b.size())
                .sum::<usize>()
                / 125
        };
        assert!(
            (1000..1400).contains(&kbit(2)) && (250..350).contains(&kbit(5)),
            "{} {}",
            kbit(2),
            kbit(5)
        );
    }
}

fn colorimetry_is_written_into_the_stream() {
    for (format, input, output) in [
        ("I420", "bt601", "bt601"),
        ("I420", "1:3:5:1", "1:3:5:1"),
        ("I420_10LE", "bt2100-pq", "bt2100-pq"),
        ("BGRx", "sRGB", "bt709"),
    ] {
        let mut stream =
            film(&format!("format={format},colorimetry=(string){input}"), 2).through("x264mbenc");
        stream.caps = "video/x-h264,stream-format=byte-stream,alignment=au"
            .parse()
            .unwrap();
        assert_eq!(stream.through("h264parse").field("colorimetry"), output);
    }
}

/// Feeds clips one after another to `x264mbenc ! {caps} ! mp4mux`, and plays the file.
fn through_mp4(caps: &str, clips: &[Vec<Picture>], is_stamped: bool) -> Vec<Picture> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let writer = Pipeline::new(&format!(
        "appsrc name=src format=time ! x264mbenc pass=quant quantizer=5 ! {caps} ! mp4mux ! filesink name=file"
    ));
    writer.element("file").set_property("location", file.path());
    writer.play();
    let source = writer.get::<gst_app::AppSrc>("src");
    for (frame, picture) in clips.iter().flatten().enumerate() {
        let buffer = if is_stamped {
            stamped(picture.to_buffer(), frame)
        } else {
            picture.to_buffer()
        };
        source.set_caps(Some(&picture.caps()));
        source.push_buffer(buffer).unwrap();
    }
    source.end_of_stream().unwrap();
    writer.wait().unwrap();

    // GStreamer's own decoders restart on the new sample entry, which `mp4mux` starts a frame early.
    let decoded = std::process::Command::new("ffmpeg")
        .args(["-v", "error", "-i"])
        .arg(file.path())
        .args([
            "-autoscale",
            "0",
            "-fps_mode",
            "passthrough",
            "-f",
            "rawvideo",
            "-",
        ])
        .output()
        .unwrap();
    let mut bytes = &decoded.stdout[..];
    let played = clips.iter().flatten().map(|source| {
        let [width, height] = [source.width, source.height].map(|size| size.next_multiple_of(2));
        let picture = Picture::new(I420, width, height, |row| bytes.read_exact(row).unwrap());
        picture.cropped((0, 0, source.width, source.height))
    });
    let played = played.collect();
    assert!(bytes.is_empty() && decoded.stderr.is_empty());
    played
}

fn sizes_change_within_one_mp4_with_avc3() {
    let clips = [
        screen(I420, 64, 48, 10),
        screen(I420, 131, 75, 10),
        screen(I420, 32, 32, 10),
    ];
    let played = through_mp4("video/x-h264,stream-format=avc3", &clips, true);
    assert!(worst_error(&played, &clips.concat()) < 8);
}

fn frames_without_timestamps_all_reach_the_file() {
    let clips = [screen(I420, 64, 48, 20)];
    assert!(worst_error(&through_mp4("video/x-h264", &clips, false), &clips[0]) < 8);
}

fn a_converter_upstream_learns_what_the_profile_holds() {
    let chain = "videoconvert ! x264mbenc ! capsfilter caps=video/x-h264,profile=main";
    assert_eq!(
        film("format=Y444_10LE", 2)
            .through(chain)
            .decoded()
            .field("format"),
        "I420"
    );
}

fn impossible_settings_name_the_cause() {
    let picture = backdrop(I420, 640, 480);
    for (settings, cause) in [
        ("option-string=speed=9", "no option `speed`"),
        ("option-string=ref=many", "`many` is not a value"),
        ("option-string=crop-rect=900,0,0,0", "crop-rect"),
        (
            "pass=pass2 multipass-cache-file=/nonexistent/log",
            "stats file",
        ),
        (
            "pass=quant quantizer=0 ! capsfilter caps=video/x-h264,profile=main",
            "lossless",
        ),
        ("! capsfilter caps=video/x-h264,level=(string)1", "level 1"),
    ] {
        let mut harness = gst_check::Harness::new_parse(&format!("x264mbenc {settings}"));
        let errors = Errors::watch(&harness);
        harness.set_src_caps(picture.caps());
        assert!(harness.push(picture.to_buffer()).is_err());
        let errors = errors.take();
        assert!(errors[0].contains(cause), "{errors:?}");
    }
}
