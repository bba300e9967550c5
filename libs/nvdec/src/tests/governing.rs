//! How many sessions and how much memory a stream gets.

use std::sync::Arc;
use std::time::Duration;

use crate::budget::{Budget, Capacity};
use crate::governor::{Bounds, Governor, Verdict};
use crate::scheduler::Limits;

const GIB: u64 = 1 << 30;
const FRAME_4K: u64 = 24 << 20;
/// What one engine takes for such a frame.
const DECODING: Duration = Duration::from_millis(3);

fn card(free_gib: u64) -> Capacity {
    Capacity {
        engines: 7,
        free_bytes: free_gib * GIB,
        session_bytes: 17 * FRAME_4K,
        frame_bytes: FRAME_4K,
    }
}

fn bounded(budget: &Arc<Budget>, min: usize, max: usize, bytes: Option<u64>) -> Governor {
    gst::init().unwrap();
    let bounds = Bounds {
        min_sessions: min,
        max_sessions: max,
        bytes,
    };
    Governor::new(budget.clone(), bounds)
}

fn governor(budget: &Arc<Budget>) -> Governor {
    bounded(budget, 0, usize::MAX, None)
}

/// Plays `frames` to a downstream that takes `worked` for each.
fn play(
    governor: &mut Governor,
    frames: u32,
    worked: Duration,
    group: usize,
    card: &Capacity,
) -> Limits {
    for _ in 0..frames {
        let engines = governor.limits().sessions;
        match governor.observe(worked, (DECODING / engines as u32).saturating_sub(worked)) {
            Verdict::More => governor.grow(engines, Some(group), card),
            Verdict::Fewer => governor.give_one_back(),
            Verdict::Steady => {}
        }
    }
    governor.limits()
}

fn memory(limits: Limits, card: &Capacity) -> u64 {
    limits.bytes + (limits.sessions as u64 - 1) * card.session_bytes
}

#[test]
fn engines_are_added_until_downstream_stops_waiting() {
    for (microseconds, engines) in [(0, 10), (700, 5), (1600, 2), (2950, 1), (33_000, 1)] {
        let worked = Duration::from_micros(microseconds);
        let limits = play(&mut governor(&Arc::default()), 1500, worked, 48, &card(78));
        assert_eq!(limits.sessions, engines, "{worked:?} a frame");
    }
}

#[test]
fn filling_a_players_queue_earns_nothing() {
    let limits = play(
        &mut governor(&Arc::default()),
        30,
        Duration::ZERO,
        48,
        &card(78),
    );
    assert_eq!(limits, Limits::ONE_SESSION);
}

#[test]
fn engines_go_back_when_downstream_slows_down() {
    let governor = &mut governor(&Arc::default());
    assert_eq!(
        play(governor, 1000, Duration::ZERO, 48, &card(78)).sessions,
        10
    );
    assert_eq!(
        play(governor, 1500, Duration::from_millis(33), 48, &card(78)),
        Limits::ONE_SESSION
    );
}

#[test]
fn a_small_card_and_long_groups_get_fewer_engines() {
    for (free_gib, group, engines) in [(78, 250, 6), (7, 48, 3), (7, 250, 2), (1, 48, 1)] {
        let card = card(free_gib);
        let limits = play(
            &mut governor(&Arc::default()),
            3000,
            Duration::ZERO,
            group,
            &card,
        );
        assert_eq!(
            limits.sessions, engines,
            "{free_gib} GiB, groups of {group}"
        );
        assert!(memory(limits, &card) <= card.free_bytes / 4);
    }
}

#[test]
fn decoders_share_the_memory_and_the_engines() {
    let (budget, card) = (Arc::default(), card(40));
    let mut governors: Vec<_> = (0..8).map(|_| governor(&budget)).collect();
    for _ in 0..50 {
        governors
            .iter_mut()
            .for_each(|g| _ = play(g, 40, Duration::ZERO, 48, &card));
    }
    let limits = || governors.iter().map(Governor::limits);
    assert!((9..=14).contains(&limits().map(|limits| limits.sessions).sum::<usize>()));
    assert!(limits().map(|limits| memory(limits, &card)).sum::<u64>() <= 10 * GIB);

    governors.drain(..7);
    assert_eq!(
        play(&mut governors[0], 1000, Duration::ZERO, 48, &card).sessions,
        10
    );
}

#[test]
fn the_users_bounds_hold() {
    let (budget, card) = (Arc::<Budget>::default(), card(78));
    let few = &mut bounded(&budget, 0, 3, None);
    assert_eq!(play(few, 1000, Duration::ZERO, 48, &card).sessions, 3);
    let small = &mut bounded(&budget, 7, 7, Some(GIB));
    let limits = play(small, 1000, Duration::ZERO, 48, &card);
    assert!(limits.sessions == 2 && memory(limits, &card) <= GIB);
    let eager = &mut bounded(&budget, 4, 7, None);
    assert_eq!(
        play(eager, 1000, Duration::from_millis(33), 48, &card).sessions,
        4
    );
}

#[test]
fn waiting_frames_stop_growing_when_others_take_the_memory() {
    let governor = &mut governor(&Arc::default());
    let granted = play(governor, 1000, Duration::ZERO, 48, &card(78));
    governor.watch_memory(GIB, &card(40));
    assert_eq!(governor.limits(), granted);
    governor.watch_memory(2 * GIB, &card(3));
    assert_eq!(
        play(governor, 1000, Duration::ZERO, 48, &card(3)).bytes,
        2 * GIB
    );
}
