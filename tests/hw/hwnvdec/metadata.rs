//! What travels with the frames: caps, metas and times.

use gst_hw_meta::hdr::HdrMeta;
use gst_video::prelude::*;

use super::clips::{generated, real};
use super::exact::decode;
use super::frames::info;
use super::{Decoding, ENGINES, decoding, parsed, replaying, samples};

pub fn add(suite: &mut Decoding) {
    suite.on_real_clips(hdr_metadata_is_what_hdrparse_finds);
    suite.on_gpu(metas_and_durations_stay_with_their_frames);
    suite.on_gpu(missing_timestamps_are_counted_up);
    suite.on_gpu(caps_describe_the_frames);
}

fn metas_and_durations_stay_with_their_frames() {
    for name in [
        "open.h265.mp4",
        "closed.h264.mp4",
        "repeats.vp9.webm",
        "open.mpeg4.mp4",
    ] {
        let (caps, mut buffers) = parsed(&generated(name), "parsebin");
        let duration_at =
            |pts: gst::ClockTime| gst::ClockTime::from_useconds(30_000 + pts.mseconds());
        for buffer in buffers.iter_mut().map(gst::Buffer::make_mut) {
            let pts = buffer.pts().unwrap();
            buffer.set_duration(duration_at(pts));
            gst::ReferenceTimestampMeta::add(
                buffer,
                &gst::Caps::new_empty_simple("timestamp/x-test"),
                pts,
                None,
            );
        }
        let mut count = 0;
        for sample in samples(&replaying(&caps, &buffers, ENGINES[1])) {
            let (buffer, pts) = (
                sample.buffer().unwrap(),
                sample.buffer().unwrap().pts().unwrap(),
            );
            assert_eq!(
                buffer
                    .meta::<gst::ReferenceTimestampMeta>()
                    .unwrap()
                    .timestamp(),
                pts,
                "{name}"
            );
            assert_eq!(buffer.duration(), Some(duration_at(pts)), "{name}");
            count += 1;
        }
        assert_eq!(count, buffers.len(), "{name}");
    }
}

fn missing_timestamps_are_counted_up() {
    for engines in ENGINES {
        let found = decode(&generated("once.h265"), engines);
        for (index, frame) in found.iter().enumerate() {
            assert!(
                (frame.time - index as f64 / 25.0).abs() < 1e-6,
                "frame {index} is at {}",
                frame.time
            );
        }
    }
}

fn caps_describe_the_frames() {
    let first = |name| samples(&decoding(&generated(name), "")).next().unwrap();

    let hdr = first("hdr.h265.mp4");
    assert_eq!(info(&hdr).format(), gst_video::VideoFormat::P01010le);
    assert_eq!(info(&hdr).colorimetry().to_string(), "bt2100-pq");
    let fields = hdr.caps().unwrap().structure(0).unwrap();
    assert_eq!(fields.get("content-light-level"), Ok("900:300"));
    assert!(fields.has_field("mastering-display-info"));

    let wide = info(&first("wide.h264.mp4"));
    assert_eq!(
        (wide.width(), wide.par(), wide.fps()),
        (322, (4, 3).into(), (25, 1).into())
    );
    assert_eq!(
        wide.colorimetry().matrix(),
        gst_video::VideoColorMatrix::Bt709
    );
    assert!(!wide.is_interlaced());

    let untagged = first("closed.h264.mp4");
    assert!(
        !untagged
            .caps()
            .unwrap()
            .structure(0)
            .unwrap()
            .has_field("colorimetry")
    );

    let interlaced = first("interlaced.h264.ts");
    assert!(info(&interlaced).is_interlaced());
    let top_first = gst_video::VideoBufferFlags::INTERLACED | gst_video::VideoBufferFlags::TFF;
    assert_eq!(interlaced.buffer().unwrap().video_flags(), top_first);

    let jpeg = info(&first("420.mjpeg")).colorimetry();
    assert_eq!(jpeg.range(), gst_video::VideoColorRange::Range0_255);
    assert_eq!(jpeg.matrix(), gst_video::VideoColorMatrix::Bt601);

    // With no parser, the bitstream alone tells.
    let (_, buffers) = parsed(
        &generated("hdr.h265.mp4"),
        "qtdemux ! h265parse ! video/x-h265,stream-format=byte-stream",
    );
    let bare = "video/x-h265,stream-format=byte-stream,alignment=au"
        .parse()
        .unwrap();
    let bare = info(&samples(&replaying(&bare, &buffers, "")).next().unwrap());
    assert_eq!(
        (bare.colorimetry(), bare.fps()),
        (info(&hdr).colorimetry(), (25, 1).into())
    );
}

fn hdr_metadata_is_what_hdrparse_finds() {
    for name in ["dv5_sparks.mp4", "dv81_256x144.mkv"] {
        let (_, mut parsed) = parsed(&real(name), "parsebin ! hdrparse");
        parsed.sort_by_key(|buffer| buffer.pts());
        let expected: Vec<_> = parsed
            .iter()
            .map(|buffer| HdrMeta::from_buffer(buffer))
            .collect();
        let found = samples(&decoding(&real(name), ENGINES[1]))
            .map(|s| HdrMeta::from_buffer(s.buffer().unwrap()))
            .collect::<Vec<_>>();
        assert!(
            expected.iter().all(Option::is_some) && found == expected,
            "{name}"
        );
    }
}
