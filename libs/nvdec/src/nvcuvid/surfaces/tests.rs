//! Replays the callbacks that NVIDIA's parser makes.

use super::*;

/// In a trace, `|` ends a unit, `d3@8` decodes into surface 3 with order count 8, `f3` and `g3`
/// decode a first and a second field, and `s3` displays. The result has the frames that are
/// ready after each unit.
fn replay(surfaces: &mut Surfaces, trace: &str, unit: impl Fn(FrameId) -> Unit) -> String {
    let mut ready = Vec::new();
    for (frame, callbacks) in (0..).zip(trace.split('|')) {
        surfaces.begin(&unit(frame), Some(frame));
        for callback in callbacks.split_whitespace() {
            let (kind, rest) = callback.split_at(1);
            let mut numbers = rest.split('@').map(|number| number.parse().unwrap());
            let (surface, fields) = (numbers.next().unwrap(), VideoBufferFlags::empty());
            match kind {
                "s" => surfaces.displayed(surface, fields),
                _ => surfaces.decoded(Coded {
                    surface,
                    is_field: kind != "d",
                    is_second_field: kind == "g",
                    order_count: numbers.next(),
                    fields,
                }),
            }
        }
        assert_eq!(surfaces.end(false), References::Intact);
        let frames = surfaces
            .ready
            .drain(..)
            .map(|shown| shown.frame.unwrap().to_string());
        ready.push(frames.collect::<Vec<_>>().join(" "));
    }
    ready.join("|")
}

fn starting_with(role: Role, order: Order) -> impl Fn(FrameId) -> Unit {
    move |frame| Unit {
        role: if frame == 0 { role } else { Role::Trailing },
        order,
        ..Unit::default()
    }
}

fn frameless(surfaces: &Surfaces) -> Vec<FrameId> {
    surfaces.outcomes.iter().map(Outcome::frame).collect()
}

#[test]
fn reordered_pictures_keep_their_frames_and_tell_the_delay() {
    let surfaces = &mut Surfaces::new(Codec::H264, true);
    let trace = "d0@0|d1@6|d2@4 s0|d3@2 s3|d4@12 s2|d0@10 s1";
    assert_eq!(
        replay(
            surfaces,
            trace,
            starting_with(Role::ClosedGop, Order::Stated)
        ),
        "||0|3|2|1"
    );
    assert_eq!(surfaces.delay, 2);
}

#[test]
fn a_live_stream_that_does_not_state_its_order_waits_only_for_gaps() {
    let unit = starting_with(Role::ClosedGop, Order::Unstated);
    let (plain, reordered) = ("d0@0|d1@2|d2@4|d3@6 s0", "d0@0|d1@4|d2@2|d3@8 s0|d4@6 s2");
    assert_eq!(
        replay(&mut Surfaces::new(Codec::H264, true), plain, &unit),
        "0|1|2|3"
    );
    assert_eq!(
        replay(&mut Surfaces::new(Codec::H264, true), reordered, &unit),
        "0||2 1||4 3"
    );
    assert_eq!(
        replay(&mut Surfaces::new(Codec::H264, false), plain, &unit),
        "|||0"
    );
}

#[test]
fn pictures_before_an_open_entry_are_not_shown() {
    let surfaces = &mut Surfaces::new(Codec::H264, false);
    let unit = starting_with(Role::RecoveryPoint { frames: 0 }, Order::Stated);
    assert_eq!(
        replay(surfaces, "d0@20|d1@18|d2@28 s1|d3@24 s0|d4@22 s4", unit),
        "|||0|4"
    );
    assert_eq!(frameless(surfaces), [1]);
}

#[test]
fn a_second_field_or_a_picture_never_displayed_has_no_frame() {
    let (surfaces, unit) = (
        &mut Surfaces::new(Codec::H264, true),
        starting_with(Role::ClosedGop, Order::Coded),
    );
    assert_eq!(replay(surfaces, "f0|g0|f1 g1 s0", unit), "|0|2");
    assert_eq!(frameless(surfaces), [1]);

    let surfaces = &mut Surfaces::new(Codec::H265, false);
    assert_eq!(
        replay(
            surfaces,
            "d0|d1|d1 s0",
            starting_with(Role::ClosedGop, Order::Stated)
        ),
        "||0"
    );
    assert_eq!(frameless(surfaces), [1]);
}

#[test]
fn vp9_shows_the_last_frame_of_a_unit_or_repeats_a_hidden_one() {
    let surfaces = &mut Surfaces::new(Codec::Vp9, false);
    let unit = |stores: &[u8], shows| Unit {
        role: Role::Trailing,
        slots: SlotUse {
            stores: stores.to_vec(),
            shows,
        },
        ..Unit::default()
    };
    let units = [unit(&[0xff], None), unit(&[4, 1], None), unit(&[2], None)];
    assert_eq!(
        replay(surfaces, "d0 s0|d1 d2 s2|d3", |n| units[n as usize].clone()),
        "0|1|"
    );

    surfaces.begin(&unit(&[], Some(2)), Some(3));
    assert_eq!(surfaces.end(false), References::Intact);
    assert_eq!(
        (surfaces.ready[0].surface, surfaces.ready[0].frame),
        (1, Some(3))
    );
}

#[test]
fn an_unread_reference_picture_is_damage() {
    let surfaces = &mut Surfaces::new(Codec::H265, false);
    surfaces.begin(&starting_with(Role::ClosedGop, Order::Stated)(0), Some(0));
    assert_eq!(surfaces.end(false), References::Broken);
    assert!(matches!(surfaces.outcomes[..], [Outcome::Damaged(0, _)]));
}
