//! The whole element, with its threads, on the double.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fastrand::Rng;
use gst::prelude::*;
use gst::subclass::prelude::*;
use gst::{ClockTime, EventType};
use gst_check::Harness;

use gst_hw_nvdec::double::Double;
use gst_hw_nvdec::double::streams::{self, Coded, REORDER};

use super::HwNvDec;

const FRAME: ClockTime = ClockTime::from_mseconds(40);
const CAPS: &str = "video/x-h265,stream-format=byte-stream,alignment=au,framerate=25/1";

struct Rig {
    harness: Harness,
    decoder: HwNvDec,
    bus: gst::Bus,
}

impl Rig {
    fn new(gpu: Double, min_engines: u32, live: bool) -> Self {
        gst::init().unwrap();
        let decoder: HwNvDec = glib::Object::builder()
            .property("min-engines", min_engines)
            .build();
        assert!(decoder.imp().double.set(Arc::new(gpu)).is_ok());
        let bus = gst::Bus::new();
        decoder.set_bus(Some(&bus));
        let mut harness = Harness::with_element(&decoder, Some("sink"), Some("src"));
        harness.set_live(live);
        harness.set_src_caps_str(CAPS);
        Self {
            harness,
            decoder,
            bus,
        }
    }

    fn parallel() -> Self {
        let slowness = Duration::from_micros(300);
        Self::new(
            Double {
                slowness,
                ..Double::default()
            },
            7,
            false,
        )
    }

    fn push(&mut self, units: &[Coded]) -> Result<(), gst::FlowError> {
        units
            .iter()
            .try_for_each(|unit| self.harness.push(buffer(unit)).map(drop))
    }

    fn end(&mut self) -> bool {
        self.harness.push_event(gst::event::Eos::new())
    }

    /// The numbers of the frames that have come out, each of which must have its own time.
    fn shown(&mut self) -> Vec<u32> {
        let read = |buffer: gst::Buffer| {
            let number =
                u32::from_ne_bytes(buffer.map_readable().unwrap()[..4].try_into().unwrap());
            assert_eq!(buffer.pts(), Some(FRAME * u64::from(number)));
            number
        };
        std::iter::from_fn(|| self.harness.try_pull())
            .map(read)
            .collect()
    }

    fn stat(&self, name: &str) -> u32 {
        self.decoder
            .property::<gst::Structure>("stats")
            .get(name)
            .unwrap()
    }

    fn errors(&self) -> Vec<String> {
        let text = |message: gst::Message| match message.view() {
            gst::MessageView::Error(error) => Some(error.error().to_string()),
            _ => None,
        };
        self.bus.iter().filter_map(text).collect()
    }

    /// Calls `watch` for all that leaves the decoder.
    fn watch(&self, watch: impl Fn(&gst::PadProbeInfo) + Send + Sync + 'static) {
        let pad = self.decoder.static_pad("src").unwrap();
        pad.add_probe(gst::PadProbeType::DATA_DOWNSTREAM, move |_, info| {
            watch(info);
            gst::PadProbeReturn::Ok
        });
    }
}

fn buffer(unit: &Coded) -> gst::Buffer {
    let mut buffer = gst::Buffer::from_slice(unit.data.clone());
    buffer.make_mut().set_pts(FRAME * u64::from(unit.number));
    buffer
}

fn segment() -> gst::Event {
    gst::event::Segment::new(&gst::FormattedSegment::<ClockTime>::new())
}

fn stream(frames: u32) -> Vec<Coded> {
    streams::encode(&mut Rng::with_seed(frames.into()), frames, 30)
}

#[test]
fn many_engines_give_every_frame_in_order_and_close_their_sessions() {
    let gpu = Double {
        slowness: Duration::from_micros(500),
        ..Double::default()
    };
    let (mut rig, units) = (Rig::new(gpu.clone(), 7, false), stream(2000));
    rig.push(&units).unwrap();
    assert!(rig.end());
    assert_eq!(rig.shown(), streams::shown(&units));
    assert!(rig.stat("peak-sessions") > 2);
    drop(rig);
    assert_eq!(gpu.open_sessions.load(SeqCst), 0);
}

#[test]
fn a_waiting_downstream_earns_engines_unless_the_stream_is_live() {
    for live in [false, true] {
        let gpu = Double {
            slowness: Duration::from_millis(6),
            ..Double::default()
        };
        let (mut rig, units) = (Rig::new(gpu, 0, live), stream(300));
        rig.push(&units).unwrap();
        rig.end();
        assert_eq!(rig.shown(), streams::shown(&units));
        assert_eq!(rig.stat("peak-sessions") == 1, live);
    }
}

#[test]
fn frames_come_out_without_more_input() {
    let (mut rig, units) = (Rig::parallel(), stream(200));
    rig.push(&units[..150]).unwrap();
    for _ in 0..150 - 2 * REORDER - 1 {
        rig.harness.pull().unwrap();
    }
}

#[test]
fn a_flush_from_another_thread_leaves_no_old_frame() {
    let (mut rig, units) = (Rig::parallel(), stream(600));
    let rng = &mut Rng::with_seed(7);
    let (pad, source) = (
        rig.decoder.static_pad("sink").unwrap(),
        rig.harness.srcpad().unwrap(),
    );
    for _ in 0..40 {
        let rest = &units[rng.usize(..units.len())..];
        // A demuxer would have the parameter sets in its caps.
        let sets = units[..units.len() - rest.len()]
            .iter()
            .filter(|u| streams::parameter_set(&u.data).is_some());
        let carrier = sets
            .map(|unit| {
                unit.data[..unit.data.iter().position(|&b| b == b';').unwrap() + 1].to_vec()
            })
            .next_back();
        carrier.map(|set| source.push(gst::Buffer::from_slice(set)).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                rest.iter()
                    .try_for_each(|unit| source.push(buffer(unit)).map(drop))
            });
            std::thread::sleep(Duration::from_micros(rng.u64(..15_000)));
            pad.send_event(gst::event::FlushStart::new());
        });
        rig.harness.push_event(gst::event::FlushStop::new(true));
        assert!(streams::shown(rest).starts_with(&rig.shown()));
        rig.harness.push_event(segment());
    }
    rig.push(&units).unwrap();
    rig.end();
    assert_eq!(
        (rig.shown(), rig.errors()),
        (streams::shown(&units), vec![])
    );
}

#[test]
fn events_and_caps_keep_their_place_among_the_frames() {
    let (mut rig, units) = (Rig::parallel(), stream(400));
    let seen = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let log = seen.clone();
    rig.watch(move |info| log.lock().push(info.event().map(|event| event.type_())));
    let start_after = |from| from + units[from..].iter().position(Coded::is_start).unwrap();
    let (gap, caps) = (start_after(100), start_after(250));

    rig.push(&units[..gap]).unwrap();
    rig.harness
        .push_event(gst::event::Gap::builder(ClockTime::ZERO).build());
    rig.push(&units[gap..caps]).unwrap();
    rig.harness.push_event(gst::event::Caps::new(
        &format!("{CAPS},pixel-aspect-ratio=2/1").parse().unwrap(),
    ));
    rig.push(&units[caps..]).unwrap();
    rig.end();

    let seen = seen.lock();
    let frames_before = |kind| {
        let last = seen.iter().rposition(|seen| *seen == Some(kind)).unwrap();
        seen[..last].iter().filter(|seen| seen.is_none()).count()
    };
    assert_eq!(frames_before(EventType::Gap), gap - REORDER);
    assert_eq!(frames_before(EventType::Caps), caps);
    assert_eq!(frames_before(EventType::Eos), units.len());
}

#[test]
fn it_stops_with_upstream_waiting_for_room() {
    let gpu = Double {
        slowness: Duration::from_millis(20),
        ..Double::default()
    };
    let (rig, units) = (Rig::new(gpu.clone(), 7, false), stream(5000));
    let source = rig.harness.srcpad().unwrap();
    std::thread::scope(|scope| {
        let pushing = scope.spawn(|| {
            units
                .iter()
                .try_for_each(|unit| source.push(buffer(unit)).map(drop))
        });
        std::thread::sleep(Duration::from_millis(200));
        rig.decoder.set_state(gst::State::Ready).unwrap();
        assert_eq!(pushing.join().unwrap(), Err(gst::FlowError::Flushing));
    });
    assert_eq!(gpu.open_sessions.load(SeqCst), 0);
    rig.decoder.set_state(gst::State::Playing).unwrap();
}

#[test]
fn no_memory_for_more_sessions_costs_no_frame() {
    let gpu = Double {
        session_limit: Some(2),
        slowness: Duration::from_micros(500),
        ..Double::default()
    };
    let (mut rig, units) = (Rig::new(gpu, 7, false), stream(1000));
    rig.push(&units).unwrap();
    rig.end();
    assert_eq!(
        (rig.shown(), rig.errors()),
        (streams::shown(&units), vec![])
    );
    assert_eq!(rig.stat("peak-sessions"), 2);
}

#[test]
fn running_out_of_memory_is_one_clear_error_and_no_end_of_stream() {
    for (session_limit, fatal_picture) in [(Some(0), None), (None, Some(0)), (None, Some(300))] {
        let gpu = Double {
            session_limit,
            fatal_picture,
            ..Double::default()
        };
        let (mut rig, units) = (Rig::new(gpu, 7, false), stream(5000));
        assert_eq!(rig.push(&units), Err(gst::FlowError::Error));
        assert!(!rig.end());
        assert!(matches!(&rig.errors()[..], [error] if error.contains("out of device memory")));
        assert!(streams::shown(&units).starts_with(&rig.shown()));
    }
}

fn unwanted(unit: &Coded) -> gst::Buffer {
    let mut buffer = buffer(unit);
    buffer.make_mut().set_flags(gst::BufferFlags::DECODE_ONLY);
    buffer
}

#[test]
fn scattered_pieces_run_at_once_and_keep_their_segments() {
    let gpu = Double {
        slowness: Duration::from_millis(4),
        ..Double::default()
    };
    let (mut rig, units) = (Rig::new(gpu, 0, false), stream(1500));
    let seen = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let log = seen.clone();
    rig.watch(move |info| log.lock().push(info.event().map(|event| event.type_())));
    let groups = units.chunk_by(|_, next| !next.is_start());
    let mut wanted = Vec::new();
    for group in groups.take(20) {
        rig.harness.push_event(segment());
        let last = group.iter().max_by_key(|unit| unit.number).unwrap();
        for unit in group {
            let mut buffer = if unit.number == last.number {
                buffer(unit)
            } else {
                unwanted(unit)
            };
            if unit.is_start() {
                buffer.make_mut().set_flags(gst::BufferFlags::DISCONT);
            }
            rig.harness.push(buffer).unwrap();
        }
        wanted.push(last.number);
    }
    assert!(rig.end());
    assert_eq!(rig.shown(), wanted);
    assert!(rig.stat("peak-sessions") > 3);
    let mut seen = seen.lock();
    seen.retain(|seen| [None, Some(EventType::Segment)].contains(seen));
    assert!(seen.ends_with(&[Some(EventType::Segment), None].repeat(20)));
}

#[test]
fn a_stream_with_no_wanted_frame_ends_cleanly() {
    let (mut rig, units) = (Rig::parallel(), stream(100));
    for unit in &units {
        rig.harness.push(unwanted(unit)).unwrap();
    }
    assert!(rig.end());
    assert_eq!((rig.shown(), rig.errors()), (vec![], vec![]));
}

#[test]
fn a_wanted_picture_that_is_not_output_counts_as_an_error() {
    for is_wanted in [false, true] {
        let (mut rig, units) = (Rig::parallel(), stream(100));
        rig.decoder.set_property("max-errors", 0);
        let orphan = if is_wanted { buffer } else { unwanted };
        rig.harness.push(orphan(&units[1])).unwrap();
        let _ = rig.push(&units);
        rig.end();
        assert_eq!(rig.errors().len(), usize::from(is_wanted));
    }
}

#[test]
fn a_flush_recovers_from_a_failure() {
    let gpu = Double {
        fatal_picture: Some(300),
        ..Double::default()
    };
    let (mut rig, units) = (Rig::new(gpu, 7, false), stream(5000));
    assert_eq!(rig.push(&units), Err(gst::FlowError::Error));
    rig.harness.push_event(gst::event::FlushStart::new());
    rig.harness.push_event(gst::event::FlushStop::new(true));
    rig.harness.push_event(segment());
    assert_eq!((rig.shown().is_sorted(), rig.errors().len()), (true, 1));

    rig.push(&units[..200]).unwrap();
    assert!(rig.end());
    assert_eq!(rig.shown(), streams::shown(&units[..200]));
    assert!(rig.errors().is_empty());
}

#[test]
fn an_unlinked_source_pad_is_no_error_at_the_end() {
    let (mut rig, units) = (Rig::parallel(), stream(3));
    let pad = rig.decoder.static_pad("src").unwrap();
    pad.unlink(&pad.peer().unwrap()).unwrap();
    for unit in &units {
        let flow = rig.harness.push(buffer(unit));
        assert!(matches!(flow, Ok(_) | Err(gst::FlowError::NotLinked)));
    }
    rig.end();
    assert_eq!(rig.errors(), Vec::<String>::new());
}

#[test]
fn a_downstream_that_refuses_the_format_stops_the_stream() {
    let (mut rig, units) = (Rig::parallel(), stream(1000));
    rig.harness.set_sink_caps_str("video/x-raw,format=Y444");
    assert_eq!(rig.push(&units), Err(gst::FlowError::NotNegotiated));
}
