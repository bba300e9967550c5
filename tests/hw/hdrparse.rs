//! `hdrparse`, on generated streams.

use dolby_vision::rpu::dovi_rpu::DoviRpu;
use dolby_vision::rpu::extension_metadata::blocks::{ExtMetadataBlock, ExtMetadataBlockLevel1};
use dolby_vision::rpu::generate::{GenerateConfig, GenerateProfile};
use dolby_vision::rpu::profiles::profile84::Profile84;
use dolby_vision::utils::{add_start_code_emulation_prevention_3_byte, pq_to_nits};
use fastrand::Rng;
use gst::prelude::*;
use gst_check::Harness;
use gst_hw_bitstream::hdr::fuzz;
use gst_hw_meta::hdr::HdrMeta;
use gst_hw_tests::{Pipeline, Suite, harness, rounds};
use hdr10plus::metadata::{Hdr10PlusMetadata, Hdr10PlusMetadataEncOpts};

pub fn add(suite: &mut Suite) {
    let has = |names: [&str; 2]| {
        names
            .into_iter()
            .all(|name| gst::ElementFactory::find(name).is_some())
    };
    suite.test_if(
        has(["x265enc", "avdec_h265"]),
        "HEVC codecs",
        metas_reach_their_frames_through_hevc_reordering,
    );
    suite.test_if(
        has(["av1enc", "av1dec"]),
        "AV1 codecs",
        metas_reach_their_frames_through_av1,
    );
    suite.test(hdr10_plus_is_carried_forward_in_display_order_until_a_seek);
    suite.test(only_profile_5_is_reshaped);
    suite.test(av1_gives_its_static_metadata_too);
    suite.test(a_damaged_message_is_one_warning_and_costs_no_frame);
    suite.test(profile_5_is_reshaped_even_if_its_first_rpu_is_damaged);
    suite.test(other_video_passes_through_and_audio_does_not_link);
    suite.test(seeded_fuzzing_ends_in_no_panic);
}

const HEVC: &str = "video/x-h265,stream-format=byte-stream,alignment=au";
const AV1: &str = "video/x-av1,stream-format=obu-stream,alignment=tu";
/// The start of a slice of an IDR picture, and of any other.
const KEYFRAME: &[u8] = &[0, 0, 1, 19 << 1, 1, 0x80];
const FRAME: &[u8] = &[0, 0, 1, 1 << 1, 1, 0x80];

fn hdr10_plus(nits: u32) -> Vec<u8> {
    let message = Hdr10PlusMetadata {
        itu_t_t35_country_code: 0xb5,
        itu_t_t35_terminal_provider_code: 0x3c,
        itu_t_t35_terminal_provider_oriented_code: 1,
        application_identifier: 4,
        application_version: 1,
        num_windows: 1,
        maxscl: [0, nits * 10, 5],
        average_maxrgb: nits,
        ..Default::default()
    };
    let options = Hdr10PlusMetadataEncOpts {
        validate: false,
        with_country_code: true,
    };
    message.encode_with_opts(&options).unwrap()
}

fn sei(message: &[u8]) -> Vec<u8> {
    let mut unit = [&[39 << 1, 1, 4, message.len() as u8], message, &[0x80]].concat();
    add_start_code_emulation_prevention_3_byte(&mut unit);
    [&[0, 0, 1], &unit[..]].concat()
}

fn metadata_obu(kind: u8, message: &[u8]) -> Vec<u8> {
    let size = message.len() + 2;
    [
        &[5 << 3 | 2, size as u8 | 0x80, (size >> 7) as u8, kind],
        message,
        &[0x80],
    ]
    .concat()
}

/// Its scene's peak is the 12-bit PQ code `peak`. Profile 5 gets curves of both kinds.
fn rpu(profile: u8, peak: u16) -> DoviRpu {
    let mut config = GenerateConfig::default();
    let mut rpu = match profile {
        5 => {
            config.profile = GenerateProfile::Profile5;
            let mut rpu = DoviRpu::profile5_config(&config).unwrap();
            rpu.rpu_data_mapping = Some(Profile84::rpu_data_mapping());
            rpu
        }
        _ => DoviRpu::profile81_config(&config).unwrap(),
    };
    let scene = ExtMetadataBlock::Level1(ExtMetadataBlockLevel1::new(0, peak, 1300));
    rpu.vdr_dm_data
        .as_mut()
        .unwrap()
        .replace_metadata_block(scene)
        .unwrap();
    rpu
}

fn rpu_unit(rpu: &DoviRpu) -> Vec<u8> {
    [vec![0, 0, 1], rpu.write_hevc_unspec62_nalu().unwrap()].concat()
}

fn rpu_obu(rpu: &DoviRpu) -> Vec<u8> {
    metadata_obu(4, &rpu.write_av1_rpu_metadata_obu_t35_complete().unwrap())
}

fn code_nits(code: u16) -> f32 {
    pq_to_nits(f64::from(code) / 4095.0) as f32
}

fn parse(parser: &mut Harness, second: u64, parts: &[&[u8]]) -> Option<HdrMeta> {
    let mut buffer = gst::Buffer::from_slice(parts.concat());
    buffer
        .make_mut()
        .set_pts(gst::ClockTime::from_seconds(second));
    let output = parser.push_and_pull(buffer).unwrap();
    assert_eq!(*output.map_readable().unwrap(), *parts.concat());
    HdrMeta::from_buffer(&output)
}

/// Encodes 24 frames, lets `mark` put each one's number into its data, and gives the decoded
/// frames' scene peaks, and whether the stream was reordered.
fn through_codec(
    encoder: &str,
    decoder: &str,
    mark: impl Fn(&[u8], u16) -> Vec<u8>,
) -> (Vec<f32>, bool) {
    let source = Pipeline::new(&format!(
        "videotestsrc num-buffers=24 pattern=ball ! video/x-raw,format=I420,width=64,height=64,framerate=1/1 ! {encoder} ! appsink name=out sync=false"
    ));
    let sink = Pipeline::new(&format!(
        "appsrc name=in format=time ! hdrparse ! {decoder} ! appsink name=out sync=false"
    ));
    source.play();
    sink.play();
    let (input, mut times) = (sink.get::<gst_app::AppSrc>("in"), Vec::new());
    while let Some(sample) = source.pull("out") {
        let (coded, segment) = (sample.buffer().unwrap(), sample.segment().unwrap());
        let segment = segment.downcast_ref::<gst::ClockTime>().unwrap();
        let pts = segment.to_running_time(coded.pts()).unwrap();
        let mut marked =
            gst::Buffer::from_slice(mark(&coded.map_readable().unwrap(), pts.seconds() as u16));
        marked.make_mut().set_pts(pts);
        input.set_caps(sample.caps_owned().as_ref());
        input.push_buffer(marked).unwrap();
        times.push(pts);
    }
    input.end_of_stream().unwrap();
    let frames = std::iter::from_fn(|| sink.pull("out"));
    let peaks = frames.map(|frame| {
        HdrMeta::from_buffer(frame.buffer().unwrap())
            .unwrap()
            .levels
            .scene_peak
    });
    (peaks.collect(), !times.is_sorted())
}

fn metas_reach_their_frames_through_hevc_reordering() {
    let encoder =
        format!("x265enc speed-preset=ultrafast option-string=bframes=3:b-adapt=0 ! {HEVC}");
    let mark = |data: &[u8], n| [data, &rpu_unit(&rpu(5, 2100 + n))].concat();
    let expected: Vec<_> = (2100..2124).map(code_nits).collect();
    assert_eq!(through_codec(&encoder, "decodebin", mark), (expected, true));
}

fn metas_reach_their_frames_through_av1() {
    // Each temporal unit starts with a delimiter of two bytes.
    let mark = |data: &[u8], n| {
        [
            &data[..2],
            &metadata_obu(4, &hdr10_plus(100 + u32::from(n))),
            &data[2..],
        ]
        .concat()
    };
    let expected: Vec<_> = (100..124u8).map(f32::from).collect();
    assert_eq!(
        through_codec("av1enc cpu-used=5", "decodebin", mark).0,
        expected
    );
}

fn hdr10_plus_is_carried_forward_in_display_order_until_a_seek() {
    let mut parser = harness("hdrparse", &HEVC.parse().unwrap());
    let mut peak = |second, nits: Option<u32>| {
        let message = nits.map(|nits| sei(&hdr10_plus(nits))).unwrap_or_default();
        parse(&mut parser, second, &[&message, FRAME]).map(|meta| meta.levels.scene_peak as u32)
    };
    let peaks = [
        peak(0, None),
        peak(1, Some(400)),
        peak(4, Some(900)),
        peak(3, None),
        peak(5, None),
    ];
    assert_eq!(peaks, [None, Some(400), Some(900), Some(400), Some(900)]);
    parser.push_event(gst::event::FlushStart::new());
    parser.push_event(gst::event::FlushStop::new(true));
    parser.push_event(gst::event::Segment::new(&gst::FormattedSegment::<
        gst::ClockTime,
    >::new()));
    assert_eq!(parse(&mut parser, 9, &[KEYFRAME]), None);
}

fn only_profile_5_is_reshaped() {
    let mut parser = harness("hdrparse", &HEVC.parse().unwrap());
    let compatible = parse(&mut parser, 0, &[KEYFRAME, &rpu_unit(&rpu(8, 3000))]).unwrap();
    assert_eq!(
        (compatible.levels.scene_peak, compatible.reshaping),
        (code_nits(3000), None)
    );

    let meta = parse(&mut parser, 1, &[KEYFRAME, &rpu_unit(&rpu(5, 3000))]);
    let reshaping = meta.clone().unwrap().reshaping.unwrap();
    assert_eq!(reshaping.curves.map(|curve| curve.count), [8, 1, 1]);
    assert_eq!(
        reshaping.curves[0].range.map(|end| (end * 1023.0).round()),
        [63.0, 942.0]
    );
    assert_ne!(reshaping.curves[1].pieces[0].mmr[2], [0.0; 7]);
    assert_eq!(
        reshaping.to_channels[2],
        [1.0, 267.0 / 8192.0, -5545.0 / 8192.0]
    );
    assert_eq!(reshaping.offset, [0.0, 512.0 / 1023.0, 512.0 / 1023.0]);

    assert_eq!(
        parse(&mut parser, 2, &[FRAME]),
        meta,
        "a frame that lost its RPU"
    );
    assert_eq!(parse(&mut parser, 3, &[KEYFRAME]), None, "other video");
    assert_eq!(
        parse(
            &mut harness("hdrparse", &AV1.parse().unwrap()),
            0,
            &[&rpu_obu(&rpu(5, 3000))]
        ),
        meta
    );
}

fn av1_gives_its_static_metadata_too() {
    let mut parser = harness("hdrparse", &AV1.parse().unwrap());
    let display = [&[0; 16][..], &(4000u32 << 8).to_be_bytes(), &[0; 4]].concat();
    parse(
        &mut parser,
        0,
        &[
            &metadata_obu(1, &[4, 76, 0, 180]),
            &metadata_obu(2, &display),
        ],
    );
    let levels = parse(&mut parser, 1, &[&[0x12, 0]]).unwrap().levels;
    assert_eq!(
        (levels.content_peak, levels.mastering_peak),
        (1100.0, 4000.0)
    );
}

fn a_damaged_message_is_one_warning_and_costs_no_frame() {
    let (mut parser, bus) = (harness("hdrparse", &HEVC.parse().unwrap()), gst::Bus::new());
    parser.element().unwrap().set_bus(Some(&bus));
    let unit = rpu_unit(&rpu(5, 3000));
    let good = parse(&mut parser, 0, &[KEYFRAME, &unit]);
    for at in 5..unit.len() {
        let mut damaged = unit.clone();
        damaged[at] ^= 0x10;
        assert_eq!(parse(&mut parser, 1, &[KEYFRAME, &damaged]), good);
        assert_eq!(parse(&mut parser, 1, &[KEYFRAME, &unit[..at]]), good);
    }
    assert_eq!(
        parse(&mut parser, 2, &[&sei(&hdr10_plus(500)[..12]), FRAME]),
        good
    );
    let types: Vec<_> = bus
        .iter_filtered(&[gst::MessageType::Warning, gst::MessageType::Error])
        .map(|m| m.type_())
        .collect();
    assert_eq!(types, [gst::MessageType::Warning]);
}

fn profile_5_is_reshaped_even_if_its_first_rpu_is_damaged() {
    let [five, eight] = [5, 8].map(|profile| {
        let cut_off = &rpu_unit(&rpu(profile, 3000))[..40];
        parse(
            &mut harness("hdrparse", &HEVC.parse().unwrap()),
            0,
            &[KEYFRAME, cut_off],
        )
    });
    let reshaping = five.unwrap().reshaping.unwrap();
    assert_eq!(reshaping.to_channels[2][2], -5545.0 / 8192.0);
    assert_eq!(eight, None);
}

fn other_video_passes_through_and_audio_does_not_link() {
    let mut parser = harness("hdrparse", &"video/x-h264".parse().unwrap());
    assert_eq!(parse(&mut parser, 0, &[&sei(&hdr10_plus(500))]), None);
    let sink = parser.element().unwrap().static_pad("sink").unwrap();
    assert!(
        !sink
            .query_caps(None)
            .can_intersect(&gst::Caps::new_empty_simple("audio/mpeg"))
    );
}

fn seeded_fuzzing_ends_in_no_panic() {
    let rpus = [rpu(5, 3000), rpu(8, 2500)];
    let streams = [
        [
            &[1],
            &sei(&hdr10_plus(500))[..],
            KEYFRAME,
            &rpu_unit(&rpus[0]),
        ]
        .concat(),
        [
            vec![0],
            metadata_obu(4, &hdr10_plus(500)),
            rpu_obu(&rpus[1]),
            metadata_obu(2, &[7; 24]),
        ]
        .concat(),
    ];
    let bodies = rpus
        .map(|rpu| rpu.write_rpu().unwrap())
        .map(|whole| whole[1..whole.len() - 5].to_vec());
    for seed in 0..rounds(200) * 100 {
        let rng = &mut Rng::with_seed(seed);
        let (mut stream, mut body) = (
            streams[rng.usize(..2)].clone(),
            bodies[rng.usize(..2)].clone(),
        );
        for data in [&mut stream, &mut body] {
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..data.len());
                match rng.u8(..8) {
                    0 => data.truncate(at + 1),
                    1 => data[at..]
                        .iter_mut()
                        .take(rng.usize(..12))
                        .for_each(|byte| *byte = 0),
                    2 => data.insert(at, rng.u8(..)),
                    _ => data[at] ^= 1 << rng.u8(..8),
                }
            }
        }
        fuzz::stream(&stream);
        fuzz::rpu_body(&body);
    }
}
