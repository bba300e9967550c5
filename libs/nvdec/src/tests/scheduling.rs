//! The splitter, the scheduler and the feeders, stepped in a seeded random order.

use std::collections::HashSet;

use fastrand::Rng;

use crate::double::streams::{self, Coded, REORDER};
use crate::double::{Double, FRAME_BYTES, PIPELINE};
use crate::feeder::Feeder;
use crate::scheduler::{FREE_FRAMES, Limits, PieceId, Scheduler, Step};
use crate::selector::{Selector, Skip};
use crate::session::{Outcome, Packet, SessionFactory};
use crate::splitter::Splitter;
use gst_hw_bitstream::units::{Codec, Reader};

const ENGINES: usize = 7;

struct Engine {
    feeder: Feeder,
    piece: Option<PieceId>,
}

struct Run<'a> {
    units: &'a [Coded],
    skip: Skip,
    /// The numbers of the pictures that are flagged `DECODE_ONLY`.
    unwanted: HashSet<u32>,
    selector: Selector,
    reader: Reader,
    splitter: Splitter,
    scheduler: Scheduler<Packet, Outcome>,
    engines: Vec<Engine>,
    /// Where the latest seek went, and the next unit.
    from: usize,
    next: usize,
    /// Since the latest seek.
    shown: Vec<u32>,
    ended: Vec<usize>,
    most_at_work: usize,
}

impl<'a> Run<'a> {
    fn new(units: &'a [Coded], limits: Limits) -> Self {
        let engine = |_| Engine {
            feeder: Feeder::new(Double::default().open().unwrap()),
            piece: None,
        };
        gst::init().unwrap();
        Self {
            units,
            skip: Skip::Nothing,
            unwanted: HashSet::new(),
            selector: Selector::new(false),
            reader: Reader::new(Codec::H265),
            splitter: Splitter::default(),
            scheduler: Scheduler::new(limits),
            engines: (0..ENGINES).map(engine).collect(),
            from: 0,
            next: 0,
            shown: Vec::new(),
            ended: Vec::new(),
            most_at_work: 0,
        }
    }

    fn submit(&mut self) -> bool {
        let Some(unit) = self
            .units
            .get(self.next)
            .filter(|_| self.scheduler.has_room())
        else {
            return false;
        };
        let mut buffer = gst::Buffer::new();
        if self.unwanted.contains(&unit.number) {
            buffer.make_mut().set_flags(gst::BufferFlags::DECODE_ONLY);
        }
        let (unit, segment) = (self.reader.read(&unit.data), gst::Segment::new());
        if !(self.selector).select(self.next as u32, &buffer, unit, &segment, self.skip) {
            self.ended.push(self.next);
        }
        self.next += 1;
        if self.next == self.units.len() {
            self.selector.end_piece();
        }
        for command in self.selector.take_commands() {
            self.splitter.apply(&mut self.scheduler, command);
        }
        true
    }

    fn work(&mut self, index: usize) -> bool {
        let at_work = self
            .engines
            .iter()
            .filter(|engine| engine.piece.is_some())
            .count();
        self.most_at_work = self.most_at_work.max(at_work);
        let (scheduler, Engine { feeder, piece }) = (&mut self.scheduler, &mut self.engines[index]);
        let Some(id) = *piece else {
            *piece = (index < scheduler.limits.sessions)
                .then(|| scheduler.claim())
                .flatten();
            return piece.is_some();
        };
        let (mut out, mut moved) = (Vec::new(), true);
        let step = scheduler.step(id);
        let is_over = matches!(step, Step::Finish | Step::Abandon);
        match step {
            Step::Decode(packet) => feeder.feed(packet, &mut out).unwrap(),
            Step::Wait => moved = feeder.collect(&mut out).unwrap(),
            Step::Finish => feeder.finish(&mut out).unwrap(),
            Step::Abandon => feeder.abandon(),
        }
        scheduler.deliver(id, &mut out);
        if is_over {
            scheduler.complete(id);
            *piece = None;
        }
        moved
    }

    fn take(&mut self) -> bool {
        let Some(outcome) = self.scheduler.pop() else {
            return false;
        };
        let index = outcome.frame() as usize;
        self.ended.push(index);
        if let Outcome::Frame(..) = outcome {
            self.shown.push(self.units[index].number);
        }
        true
    }

    /// Lets one party act: the submitter, the taker or an engine. Returns whether it could.
    fn act(&mut self, party: usize) -> bool {
        match party {
            0 => self.submit(),
            1 => self.take(),
            _ => self.work(party - 2),
        }
    }

    /// Runs until nobody can act, some parties at many times the speed of others.
    fn play(&mut self, rng: &mut Rng, mut meddle: impl FnMut(&mut Self, &mut Rng)) {
        let speeds: Vec<_> = (0..ENGINES + 2)
            .flat_map(|party| vec![party; 1 << rng.u8(..6)])
            .collect();
        while self.act(speeds[rng.usize(..speeds.len())]) || (0..ENGINES + 2).any(|p| self.act(p)) {
            meddle(self, rng);
        }
    }

    fn seek(&mut self, to: usize) {
        assert!(streams::shown(&self.units[self.from..]).starts_with(&self.shown));
        self.scheduler.clear();
        self.splitter.forget_pieces();
        self.selector.clear();
        // A demuxer would have the parameter sets in its caps.
        self.units[..to]
            .iter()
            .for_each(|unit| drop(self.reader.read(&unit.data)));
        (self.from, self.next) = (to, to);
        self.shown.clear();
        self.ended.clear();
    }

    fn assert_each_unit_ended_once(&mut self, seed: u64) {
        self.ended.sort_unstable();
        assert!(
            self.ended.iter().copied().eq(self.from..self.units.len()),
            "seed {seed}"
        );
        assert!(self.scheduler.is_settled(), "seed {seed}");
    }
}

fn any_limits(rng: &mut Rng) -> Limits {
    Limits {
        sessions: rng.usize(1..=ENGINES),
        bytes: FRAME_BYTES * rng.choice([0, 1, 20, 100, 10_000]).unwrap(),
    }
}

fn any_stream(rng: &mut Rng) -> Vec<Coded> {
    let (frames, group) = (
        rng.u32(1..600),
        rng.choice([1, 5, 17, 48, 250, u32::MAX]).unwrap(),
    );
    streams::encode(rng, frames, group)
}

#[test]
fn any_structure_order_flush_and_budget_gives_every_frame_once_in_order() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let units = any_stream(rng);
        let (mut run, mut seeks) = (Run::new(&units, any_limits(rng)), rng.u8(..4));
        run.play(rng, |run, rng| match rng.u16(..500) {
            0 if seeks > 0 => {
                seeks -= 1;
                run.seek(rng.usize(..units.len()));
            }
            1 | 2 => run.scheduler.limits = any_limits(rng),
            _ => {}
        });
        assert_eq!(run.shown, streams::shown(&units[run.from..]), "seed {seed}");
        run.assert_each_unit_ended_once(seed);
    }
}

#[test]
fn waiting_frames_stay_within_the_budget() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (units, limits) = (any_stream(rng), any_limits(rng));
        let beside_budget = (limits.sessions + 2) * (FREE_FRAMES + PIPELINE + REORDER);
        let most = limits.bytes + beside_budget as u64 * FRAME_BYTES;
        Run::new(&units, limits).play(rng, |run, _| {
            assert!(run.scheduler.held_bytes() <= most, "seed {seed}")
        });
    }
}

#[test]
fn frames_come_out_while_input_is_stalled() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let units = any_stream(rng);
        let mut run = Run::new(&units, any_limits(rng));
        let stall_at = rng.usize(..units.len());
        while (run.next < stall_at && run.submit()) || (1..ENGINES + 2).any(|p| run.act(p)) {}
        // At an open start, both pieces hold frames back, and the later one waits for the earlier.
        assert!(run.shown.len() + 2 * REORDER + 1 >= stall_at, "seed {seed}");
    }
}

#[test]
fn all_engines_work_at_once_only_if_there_are_starts() {
    let limits = Limits {
        sessions: ENGINES,
        bytes: u64::MAX,
    };
    for (group, engines) in [(48, ENGINES), (u32::MAX, 1)] {
        let units = streams::encode(&mut Rng::with_seed(1), 1000, group);
        let mut run = Run::new(&units, limits);
        while run.submit() || (1..ENGINES + 2).filter(|&party| run.act(party)).count() > 0 {}
        assert_eq!((run.most_at_work, run.shown.len()), (engines, units.len()));
    }
}

#[test]
fn scattered_pieces_go_on_behind_a_slow_one_as_far_as_the_budget() {
    let units = streams::encode(&mut Rng::with_seed(1), 2000, 20);
    let complete_within = |frames: u64| {
        let bytes = frames * FRAME_BYTES;
        let mut run = Run::new(&units, Limits { sessions: 2, bytes });
        let unwanted = units.iter().filter(|unit| !unit.is_start());
        run.unwanted.extend(unwanted.map(|unit| unit.number));
        while run.submit() {}
        // The first session claims the first piece, and never gets further.
        assert!(run.work(0));
        while run.submit() || run.work(1) {}
        run.scheduler.held_bytes() / FRAME_BYTES
    };
    assert!(complete_within(0) <= 3);
    assert!((30..=35).contains(&complete_within(30)));
}

#[test]
fn the_last_scattered_pieces_are_claimed_longest_first() {
    let limits = Limits {
        sessions: 4,
        bytes: u64::MAX,
    };
    let mut scheduler = Scheduler::<Packet, Outcome>::new(limits);
    let [first, short, long] = [2, 1, 9].map(|length| {
        let piece = scheduler.open(true);
        for _ in 0..length {
            let unit = Ok(Default::default());
            scheduler.push(piece, Packet { frame: None, unit });
        }
        scheduler.close(piece);
        Some(piece)
    });
    assert_eq!(
        [(); 4].map(|()| scheduler.claim()),
        [first, long, short, None]
    );
}

#[test]
fn skipping_to_keyframes_gives_just_those() {
    for seed in 0..50 {
        let rng = &mut Rng::with_seed(seed);
        let units = any_stream(rng);
        let mut run = Run::new(&units, any_limits(rng));
        run.skip = Skip::NonKey;
        run.play(rng, |_, _| {});
        let starts = units.iter().filter(|unit| unit.is_start());
        assert!(
            starts.map(|unit| unit.number).eq(run.shown.iter().copied()),
            "seed {seed}"
        );
        run.assert_each_unit_ended_once(seed);
    }
}

/// The double panics on any picture whose references were left out.
#[test]
fn any_set_of_wanted_frames_comes_out_and_no_other() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (units, one_in) = (any_stream(rng), rng.choice([2, 10, 100]).unwrap());
        let mut run = Run::new(&units, any_limits(rng));
        let (wanted, unwanted): (Vec<_>, _) =
            (streams::shown(&units).into_iter()).partition(|_| rng.u8(..one_in) == 0);
        run.unwanted.extend(unwanted);
        run.play(rng, |_, _| {});
        assert_eq!(run.shown, wanted, "seed {seed}");
        run.assert_each_unit_ended_once(seed);
    }
}

/// The double panics on any picture whose references were skipped.
#[test]
fn skipping_may_be_switched_at_any_frame() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let units = any_stream(rng);
        let mut run = Run::new(&units, any_limits(rng));
        run.play(rng, |run, rng| match rng.u8(..100) {
            0 => run.skip = Skip::NonKey,
            1..5 => run.skip = Skip::Nothing,
            _ => {}
        });
        assert!(run.shown.is_sorted(), "seed {seed}");
        run.assert_each_unit_ended_once(seed);
    }
}
