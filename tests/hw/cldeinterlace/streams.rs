//! Which frames come out, and when.

use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, each_buffers_flags_decide_its_frames);
    suite.on_each(Api::OpenCl, the_caps_are_progressive_at_the_right_rate);
    suite.on_each(Api::OpenCl, a_progressive_stream_passes_through_untouched);
    suite.on_each(Api::OpenCl, no_frame_is_lost_or_repeated_at_a_break);
    suite.on_each(Api::OpenCl, it_reports_one_frame_of_latency);
}

/// A frame whose top field has the code `top`, and whose bottom field is ten brighter.
fn striped(width: u32, top: u32) -> Codes {
    Codes::new(VideoFormat::Nv12, (width, 8), |_, y| {
        [f64::from(top + 10 * (y % 2)), 128.0, 128.0]
    })
}

/// For each frame: its start and duration in milliseconds, and the codes of two rows.
fn told(output: &[(gst::Buffer, Codes)]) -> Vec<(u64, u64, [u32; 2])> {
    let each = |(buffer, picture): &(gst::Buffer, Codes)| {
        let [start, duration] =
            [buffer.pts(), buffer.duration()].map(|time| time.unwrap().mseconds());
        (start, duration, [4, 5].map(|y| picture.luma(0, y) as u32))
    };
    output.iter().map(each).collect()
}

fn each_buffers_flags_decide_its_frames(device: &TestDevice) {
    let flags = [
        TOP_FIRST,
        Flags::empty(),
        BOTTOM_FIRST,
        TOP_FIRST | Flags::RFF,
        Flags::RFF,
        BOTTOM_FIRST | Flags::ONEFIELD,
    ];
    let input = || {
        let each = |(n, flags): (u32, Flags)| {
            stamped(
                striped(32, 20 + 40 * n).0.to_buffer(),
                FRAME * u64::from(n),
                flags,
            )
        };
        (0u32..).zip(flags).map(each).collect()
    };
    // Of an interlaced frame only the rows of the field that is shown are known exactly.
    let check = |fields: &str, expected: &[(u64, u64, [Option<u32>; 2])]| {
        let output = play(
            &mut rig(device, fields),
            striped(32, 0).caps("interlace-mode=mixed"),
            input(),
        );
        assert_eq!(output.len(), expected.len(), "{:?}", told(&output));
        for ((start, duration, rows), expected) in told(&output).into_iter().zip(expected) {
            let known = [0, 1].map(|row| expected.2[row].and(Some(rows[row])));
            assert_eq!((start, duration, known), *expected, "{fields}");
        }
        assert!(
            !output
                .iter()
                .any(|(buffer, _)| buffer.video_flags().contains(Flags::INTERLACED))
        );
    };
    let (top, bottom) = (|code| [Some(code), None], |code| [None, Some(code)]);
    let [first, second] = [
        (60, 60, [Some(60), Some(70)]),
        (240, 60, [Some(180), Some(190)]),
    ];
    let alone = (300, 60, bottom(230));
    check(
        "",
        &[
            (0, 30, top(20)),
            (30, 30, bottom(30)),
            first,
            (120, 30, bottom(110)),
            (150, 30, top(100)),
            (180, 20, top(140)),
            (200, 20, bottom(150)),
            (220, 20, top(140)),
            second,
            alone,
        ],
    );
    let one_each = |a, b, c| [(0, 60, a), first, (120, 60, b), (180, 60, c), second, alone];
    check("fields=top", &one_each(top(20), top(100), top(140)));
    check(
        "fields=bottom",
        &one_each(bottom(30), bottom(110), bottom(150)),
    );
}

fn the_caps_are_progressive_at_the_right_rate(device: &TestDevice) {
    let interleaved = "interlace-mode=interleaved,field-order=top-field-first";
    for (properties, input, downstream, rate, frames) in [
        ("", interleaved, "", 60, 4),
        ("fields=top", interleaved, "", 30, 2),
        ("fields=auto", interleaved, "", 60, 4),
        ("fields=auto", interleaved, "framerate=30/1", 30, 2),
        ("mode=interlaced", "", "", 60, 4),
        (
            "mode=interlaced",
            "interlace-mode=progressive",
            "framerate=60/1",
            60,
            4,
        ),
    ] {
        let (mut rig, frame) = (rig(device, properties), striped(32, 20));
        rig.ask_for(downstream);
        let buffers = (0..2).map(|n| stamped(frame.0.to_buffer(), FRAME * n, Flags::empty()));
        let output = play(&mut rig, frame.caps(input), buffers.collect());
        assert_eq!(
            (output.len(), output[0].1.luma(0, 0)),
            (frames, 20.0),
            "{properties}"
        );
        let mut expected = frame.caps("interlace-mode=progressive");
        expected
            .make_mut()
            .set("framerate", gst::Fraction::from(rate));
        assert_eq!(rig.output_caps(), expected, "{properties}");
    }
}

fn a_progressive_stream_passes_through_untouched(device: &TestDevice) {
    for (properties, fields) in [
        ("", ""),
        ("", "interlace-mode=progressive"),
        ("mode=disabled", "interlace-mode=interleaved"),
    ] {
        let (mut rig, frame) = (rig(device, properties), striped(32, 20));
        let buffer = frame.0.to_buffer();
        assert_eq!(
            rig.pass(buffer.clone(), frame.caps(fields)).as_ptr(),
            buffer.as_ptr()
        );
        assert_eq!(rig.output_caps(), frame.caps(fields));
    }
}

fn no_frame_is_lost_or_repeated_at_a_break(device: &TestDevice) {
    let mut rig = rig(device, "");
    let caps = |width| striped(width, 0).caps("interlace-mode=interleaved");
    let feed = |rig: &mut Rig, width, frames: std::ops::Range<u32>| {
        for n in frames {
            let frame = striped(width, 20 * n).0.to_buffer();
            rig.0
                .push(stamped(frame, FRAME * u64::from(n), TOP_FIRST))
                .unwrap();
        }
    };
    let assert_ends_with = |rig: &mut Rig, event, frames: std::ops::Range<u32>| {
        let fields = told(&pulled_after(rig, event)).into_iter().enumerate();
        let fields: Vec<_> = fields
            .map(|(n, (start, _, rows))| (start, rows[n % 2]))
            .collect();
        let expected = (2 * frames.start..2 * frames.end).map(|n| (30 * u64::from(n), 10 * n));
        assert_eq!(fields, Vec::from_iter(expected));
    };
    let segment = || gst::event::Segment::new(&gst::FormattedSegment::<ClockTime>::new());

    rig.set_input(caps(32));
    feed(&mut rig, 32, 0..3);
    assert_ends_with(&mut rig, gst::event::Caps::new(&caps(48)), 0..3);
    feed(&mut rig, 48, 3..4);
    assert_ends_with(&mut rig, segment(), 3..4);
    feed(&mut rig, 48, 4..6);
    assert_ends_with(&mut rig, gst::event::Gap::new(FRAME * 6, FRAME), 4..6);

    // What is held at a seek belongs to the old position.
    feed(&mut rig, 48, 7..8);
    assert!(rig.0.push_event(gst::event::FlushStart::new()));
    assert!(rig.0.push_event(gst::event::FlushStop::new(true)));
    assert!(rig.0.push_event(segment()));
    feed(&mut rig, 48, 1..3);
    // A change of property takes effect between two frames.
    rig.set("mode", "interlaced");
    feed(&mut rig, 48, 3..5);
    assert_ends_with(&mut rig, gst::event::Eos::new(), 1..5);
}

fn it_reports_one_frame_of_latency(device: &TestDevice) {
    for (fields, latency) in [("interlace-mode=interleaved", 33), ("", 0)] {
        let (mut rig, frame) = (rig(device, ""), striped(32, 20));
        rig.set_input(frame.caps(fields));
        assert_eq!(rig.0.query_latency().unwrap().mseconds(), latency);
    }
}
