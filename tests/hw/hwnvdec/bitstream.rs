//! What the bitstream reader makes of real encoders' streams. None of this needs a GPU.

use fastrand::Rng;
use gst_hw_bitstream::nal::Framing;
use gst_hw_bitstream::units::{Codec, Order, Part, Reader, Role, Unit, fuzz};
use gst_hw_tests::{Suite, rounds};

use super::clips::generated;
use super::fields::{Coding, synthesize};
use super::parsed;

const CLIPS: [(Codec, &str); 9] = [
    (Codec::H264, "tabled.h264.mkv"),
    (Codec::H265, "open.h265.mkv"),
    (Codec::Vp8, "hidden.vp8.webm"),
    (Codec::Vp9, "repeats.vp9.webm"),
    (Codec::Av1, "plain.av1.mkv"),
    (Codec::Mpeg1, "open.mpeg1.mkv"),
    (Codec::Mpeg2, "open.mpeg2.ts"),
    (Codec::Mpeg4, "open.mpeg4.mp4"),
    (Codec::Jpeg, "420.mjpeg"),
];

pub fn add(suite: &mut Suite) {
    suite.test(starts_are_the_keyframes_and_leading_pictures_are_shown_before_them);
    suite.test(order_counts_agree_with_the_containers_times);
    suite.test(only_clean_starts_allow_a_cut);
    suite.test(parameter_sets_sent_once_reach_every_start);
    suite.test(both_framings_give_the_same_pictures);
    suite.test(streams_without_b_frames_are_known_as_such);
    suite.test(fields_are_paired);
    suite.test(single_fields_are_known_from_the_caps_on);
    suite.test(vp9_repeats_a_slot_that_has_been_stored);
    suite.test(vp9_repeats_stay_out_of_the_decoders_data);
    suite.test(a_crop_has_its_offsets);
    suite.test(mutated_streams_never_panic);
}

fn load(name: &str) -> (gst::Caps, Vec<gst::Buffer>) {
    let parser = match name.rsplit('.').next() {
        Some("mjpeg") => "jpegparse",
        // vp9parse flags a repeated frame as a keyframe.
        Some("webm") => "matroskademux",
        _ => "parsebin",
    };
    parsed(&generated(name), parser)
}

fn configuration(caps: &gst::Caps) -> (Framing, Vec<u8>) {
    let fields = caps.structure(0).unwrap();
    let codec_data = fields.get::<gst::Buffer>("codec_data").unwrap_or_default();
    (
        Framing::from_caps(fields),
        codec_data.map_readable().unwrap().to_vec(),
    )
}

fn read(codec: Codec, (caps, buffers): &(gst::Caps, Vec<gst::Buffer>)) -> Vec<Unit> {
    let (mut reader, (framing, codec_data)) = (Reader::new(codec), configuration(caps));
    reader.configure(framing, &codec_data);
    let read = |buffer: &gst::Buffer| reader.read(&buffer.map_readable().unwrap()).unwrap();
    buffers.iter().map(read).collect()
}

fn starts_are_the_keyframes_and_leading_pictures_are_shown_before_them() {
    for (codec, name) in CLIPS.into_iter().chain([(Codec::H265, "closed.h265.mp4")]) {
        let stream = load(name);
        let mut start = None;
        for (index, (unit, buffer)) in read(codec, &stream).iter().zip(&stream.1).enumerate() {
            let is_key = !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT);
            assert_eq!(unit.role.is_start(), is_key, "{name}, unit {index}");
            start = if is_key { buffer.pts() } else { start };
            let is_early = buffer.pts().is_some() && buffer.pts() < start;
            // RADL pictures are shown early too, but need nothing from before.
            if name != "closed.h265.mp4" {
                assert_eq!(unit.role == Role::Leading, is_early, "{name}, unit {index}");
            } else {
                assert_eq!(
                    unit.role == Role::DecodableLeading,
                    is_early,
                    "{name}, unit {index}"
                );
            }
        }
    }
}

fn order_counts_agree_with_the_containers_times() {
    for (codec, name) in [
        (Codec::H264, "closed.h264.mp4"),
        (Codec::H264, "open.h264.mkv"),
        (Codec::H265, "closed.h265.mp4"),
        (Codec::H265, "open.h265.mp4"),
        (Codec::Mpeg2, "open.mpeg2.ts"),
    ] {
        let (stream, mut groups) = (load(name), 0);
        let mut pictures = Vec::new();
        for (unit, buffer) in read(codec, &stream).iter().zip(&stream.1) {
            groups += usize::from(unit.role == Role::ClosedGop);
            pictures.push((buffer.pts().unwrap(), (groups, unit.order_count.unwrap())));
        }
        assert!(!pictures.is_sorted(), "{name}");
        pictures.sort();
        assert!(pictures.is_sorted_by(|a, b| a.1 < b.1), "{name}");
    }
}

fn only_clean_starts_allow_a_cut() {
    let later_starts = |codec, name| {
        let roles = read(codec, &load(name))
            .into_iter()
            .skip(1)
            .map(|unit| unit.role);
        let mut roles: Vec<_> = roles.filter(|role| role.is_start()).collect();
        roles.dedup();
        roles
    };
    assert_eq!(
        later_starts(Codec::H264, "closed.h264.mp4"),
        [Role::ClosedGop]
    );
    assert_eq!(
        later_starts(Codec::H264, "open.h264.mkv"),
        [Role::RecoveryPoint { frames: 0 }]
    );
    assert!(matches!(
        later_starts(Codec::H264, "refresh.h264.mkv")[..],
        [Role::RecoveryPoint { frames: 1.. }]
    ));
    assert_eq!(
        later_starts(Codec::H265, "closed.h265.mp4"),
        [Role::ClosedGop]
    );
    assert_eq!(later_starts(Codec::H265, "open.h265.mp4"), [Role::OpenGop]);
    assert_eq!(later_starts(Codec::Mpeg2, "open.mpeg2.ts"), [Role::OpenGop]);
}

fn parameter_sets_sent_once_reach_every_start() {
    let byte_stream = "h265parse ! video/x-h265,stream-format=byte-stream,alignment=au";
    let units = read(Codec::H265, &parsed(&generated("once.h265"), byte_stream));
    let sets = &units[0].headers_after;
    let holds_them = |unit: &Unit| unit.data.windows(sets.len()).any(|bytes| *bytes == **sets);
    assert!(units[0].headers_before.is_empty() && holds_them(&units[0]) && sets.len() > 50);
    assert!(
        units[1..]
            .iter()
            .all(|unit| unit.headers_before == *sets && !holds_them(unit))
    );
}

fn both_framings_give_the_same_pictures() {
    for (codec, name, parser) in [
        (Codec::H264, "closed.h264.mp4", "h264parse ! video/x-h264"),
        (Codec::H265, "open.h265.mp4", "h265parse ! video/x-h265"),
    ] {
        let converter = format!("qtdemux ! {parser},stream-format=byte-stream,alignment=au");
        let [stored, converted] =
            ["qtdemux", &converter].map(|chain| read(codec, &parsed(&generated(name), chain)));
        assert_eq!((stored.len(), converted.len()), (150, 150));
        assert!(!stored[0].headers_before.is_empty());
        for (stored, converted) in stored.iter().zip(&converted) {
            assert_eq!(
                (stored.role, &stored.headers_after),
                (converted.role, &converted.headers_after)
            );
            assert!(
                converted
                    .data
                    .ends_with(&stored.data[stored.data.len() - 12..])
            );
        }
    }
}

fn streams_without_b_frames_are_known_as_such() {
    for (codec, name, order) in [
        (Codec::H264, "instant.h264.mkv", Order::Coded),
        // This one says so only at the very end of a sequence header that has every option.
        (Codec::H264, "tabled.h264.mkv", Order::Coded),
        (Codec::H264, "closed.h264.mp4", Order::Stated),
        (Codec::Mpeg4, "instant.mpeg4.mkv", Order::Coded),
        (Codec::Mpeg4, "open.mpeg4.mp4", Order::Stated),
    ] {
        assert!(
            read(codec, &load(name))
                .iter()
                .all(|unit| unit.order == order),
            "{name}"
        );
    }
    let camera = synthesize(Coding::Frames, 1);
    assert_eq!(
        read(Codec::H264, &(camera.caps, camera.buffers))[0].order,
        Order::Unstated
    );
}

fn single_fields_are_known_from_the_caps_on() {
    use gst_video::VideoBufferFlags as Flags;
    let bottom_first = [Some(Flags::BOTTOM_FIELD), Some(Flags::TOP_FIELD)];
    for (name, pair) in [
        ("fields.h265.mkv", bottom_first),
        ("open.h265.mkv", [None; 2]),
    ] {
        let clip = load(name);
        let mut reader = Reader::new(Codec::H265);
        reader.set_caps(clip.0.structure(0).unwrap());
        assert_eq!(reader.has_single_fields(), pair[0].is_some());
        let units = read(Codec::H265, &clip);
        let found = Vec::from_iter(units.iter().map(|unit| unit.single_field));
        assert_eq!(found, pair.repeat(units.len() / 2), "{name}");
    }
}

fn fields_are_paired() {
    let parts = |coding| {
        let stream = synthesize(coding, 2);
        let units = read(Codec::H264, &(stream.caps, stream.buffers)).into_iter();
        units
            .map(|unit| {
                (
                    unit.part,
                    unit.role.is_start(),
                    unit.pictures().count() == 2,
                )
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(
        parts(Coding::Fields),
        [
            (Part::FirstField, true, false),
            (Part::SecondField, false, false)
        ]
        .repeat(2)
    );
    assert_eq!(parts(Coding::FieldPairs), [(Part::Frame, true, true); 2]);
    assert_eq!(parts(Coding::Frames), [(Part::Frame, true, false); 2]);
}

fn vp9_repeats_a_slot_that_has_been_stored() {
    let (mut since_keyframe, mut repeats) = (0, 0);
    for unit in read(Codec::Vp9, &load("repeats.vp9.webm")) {
        for &mask in &unit.slots.stores {
            since_keyframe = if mask == 0xff {
                0
            } else {
                since_keyframe | mask
            };
        }
        if let Some(slot) = unit.slots.shows {
            assert_eq!(since_keyframe >> slot & 1, 1);
            repeats += 1;
        }
    }
    assert!(repeats > 10, "{repeats}");
}

fn vp9_repeats_stay_out_of_the_decoders_data() {
    let (hidden, repeat) = ([0x84, 0x00, 0x20, 0x49], 0x89);
    let index = [0xc2, 4, 4, 1, 0xc2];
    let superframe = [&hidden[..], &hidden, &[repeat], &index].concat();
    let unit = Reader::new(Codec::Vp9).read(&superframe).unwrap();
    assert_eq!(unit.pictures().collect::<Vec<_>>(), [hidden; 2]);
    assert_eq!((unit.slots.shows, unit.shows_frame()), (Some(1), true));
}

fn a_crop_has_its_offsets() {
    for (codec, name) in [(Codec::H264, "cropped.h264"), (Codec::H265, "cropped.h265")] {
        let window = read(codec, &load(name))[0].window.unwrap();
        assert_eq!(
            (window.x, window.y, window.width, window.height),
            (8, 6, 312, 174)
        );
    }
}

fn mutated_streams_never_panic() {
    for (codec, name) in CLIPS {
        let (caps, buffers) = load(name);
        let (framing, codec_data) = configuration(&caps);
        let choices = [
            Codec::ALL.iter().position(|&other| other == codec).unwrap() as u8,
            if let Framing::Length(size) = framing {
                size as u8
            } else {
                0
            },
        ];
        for seed in 0..rounds(3000) {
            let rng = &mut Rng::with_seed(seed);
            let mut parts = vec![codec_data.clone()];
            parts.extend(
                buffers[..4]
                    .iter()
                    .map(|buffer| buffer.map_readable().unwrap().to_vec()),
            );
            for _ in 0..rng.usize(1..12) {
                let part = &mut parts[rng.usize(..5)];
                // Headers are at the start, but VP9's index is at the end.
                let near = rng.usize(..part.len().clamp(1, 80));
                let at = if rng.u8(..8) == 0 {
                    part.len().saturating_sub(near + 1)
                } else {
                    near
                };
                match rng.u8(..8) {
                    0 => part.truncate(at),
                    kind => part
                        .get_mut(at)
                        .into_iter()
                        .for_each(|b| *b = if kind == 1 { 0 } else { rng.u8(..) }),
                }
            }
            fuzz::stream(&[&choices[..], &parts.join(fuzz::CUT)].concat());
        }
    }
}
