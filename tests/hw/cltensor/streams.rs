//! Which frames share a batch, and when it leaves.

use std::thread;
use std::time::Duration;

use super::*;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, one_stream_gives_its_frames_in_order);
    suite.on_each(Api::OpenCl, frames_go_to_the_slots_that_they_are_aimed_at);
    suite.on_each(Api::OpenCl, a_stream_that_stalls_holds_up_no_other);
    suite.on_each(Api::OpenCl, a_stream_that_fails_holds_up_no_other);
    suite.on_each(Api::OpenCl, streams_take_turns_when_downstream_is_slow);
    suite.on_each(Api::OpenCl, streams_come_and_go_while_downstream_is_blocked);
    suite.on_each(Api::OpenCl, a_seek_drops_the_open_batch);
    suite.on_each(Api::OpenCl, a_changed_property_starts_a_new_batch);
    suite.on_each(Api::OpenCl, a_live_stream_waits_no_longer_than_the_timeout);
}

const NEVER: &str = "timeout=18446744073709551615";

fn one_stream_gives_its_frames_in_order(device: &TestDevice) {
    let batching = Batching::new(device, "batch-size=3 timeout=0", "ANY");
    let feed = batching.feed();
    for number in 1..=7 {
        feed.push_grey(number, 16).unwrap();
        thread::sleep(Duration::from_millis(2));
    }
    feed.end();
    // The slots that are left over are zero, whatever their memory held.
    for (greys, seconds) in [([1, 2, 3], 1..4), ([4, 5, 6], 4..7), ([7, 0, 0], 7..8)] {
        let batch = batching.next().unwrap();
        assert_eq!(batch.greys(), greys);
        let times = batch
            .slots
            .iter()
            .map(|slot| slot.pts.get().unwrap().seconds());
        assert!(times.eq(seconds.clone()));
        let span =
            [batch.buffer.pts(), batch.buffer.duration()].map(|time| time.unwrap().seconds());
        assert_eq!(span, [seconds.start, seconds.end - seconds.start]);
    }
    assert!(batching.next().is_none());
}

fn frames_go_to_the_slots_that_they_are_aimed_at(device: &TestDevice) {
    let batching = Batching::new(device, "batch-size=4", "ANY");
    let feed = batching.feed();
    let push = |number: u8, slots: &[u32]| {
        let grey = Codes::new(VideoFormat::Rgbx, (16, 8), |_, _| [number.into(); 3]);
        let mut buffer = grey.0.to_buffer();
        batch::aim(buffer.make_mut(), slots);
        feed.push_buffer(buffer, &grey.caps(""))
    };
    for (number, slots) in [(1, &[1, 3][..]), (2, &[2]), (3, &[0])] {
        push(number, slots).unwrap();
    }
    assert_eq!(batching.next().unwrap().greys(), [3, 1, 2, 1]);

    // A frame with no aim follows the last slot, and one whose slot is taken starts a new batch.
    push(4, &[1]).unwrap();
    feed.push_grey(5, 16).unwrap();
    push(6, &[2]).unwrap();
    let batch = batching.next().unwrap();
    assert_eq!(batch.greys(), [0, 4, 5, 0]);
    assert!(batch.slots.iter().map(|slot| slot.index).eq([1, 2]));

    assert!(push(7, &[4]).is_err());
    let error = "sink_0: a frame is aimed at slot 4, but batch-size is 4";
    assert_eq!(batching.errors(), [error]);
}

fn a_stream_that_stalls_holds_up_no_other(device: &TestDevice) {
    let batching = Batching::new(device, "batch-size=2", "ANY");
    let [stalled, running] = [batching.feed(), batching.feed()];
    for number in 1..6 {
        running.push_grey(number, 16).unwrap();
        let batch = batching.next().unwrap();
        assert_eq!((batch.greys(), batch.pads()), (vec![number, 0], vec![1]));
    }
    // The output ends with the last stream.
    running.end();
    stalled.push_grey(9, 24).unwrap();
    stalled.end();
    assert_eq!(batching.next().unwrap().pads(), [0]);
    assert!(batching.next().is_none());
}

fn a_stream_that_fails_holds_up_no_other(device: &TestDevice) {
    let batching = Batching::new(device, &format!("batch-size=2 {NEVER}"), "ANY");
    let [good, bad] = [batching.feed(), batching.feed()];
    good.push_grey(1, 16).unwrap();
    let caps = good.0.current_caps().unwrap();
    assert!(
        bad.push_buffer(gst::Buffer::from_slice([0; 5]), &caps)
            .is_err()
    );
    let errors = batching.errors();
    assert!(
        matches!(&errors[..], [one] if one.starts_with("sink_1: the frame reaches outside")),
        "{errors:?}"
    );
    good.push_grey(2, 16).unwrap();
    assert_eq!(batching.next().unwrap().greys(), [1, 2]);
}

fn streams_take_turns_when_downstream_is_slow(device: &TestDevice) {
    let batching = Batching::new(
        device,
        &format!("batch-size=1 width=8 height=8 {NEVER}"),
        "ANY",
    );
    let feeds = [16, 32, 64, 2000].map(|width| (batching.feed(), width));
    // A first frame may have to wait for its program.
    for (feed, width) in &feeds {
        feed.push_grey(1, *width).unwrap();
        batching.next().unwrap();
    }
    let mut counts = [0u32; 4];
    thread::scope(|scope| {
        for (feed, width) in &feeds {
            scope.spawn(move || while feed.push_grey(1, *width).is_ok() {});
        }
        for _ in 0..100 {
            thread::sleep(Duration::from_millis(10));
            counts[batching.next().unwrap().pads()[0] as usize] += 1;
        }
        batching.0.set_state(gst::State::Null).unwrap();
    });
    assert!(
        counts.iter().all(|count| count.abs_diff(25) <= 8),
        "{counts:?}"
    );
}

fn streams_come_and_go_while_downstream_is_blocked(device: &TestDevice) {
    let batching = Batching::new(device, "width=8 height=8", "ANY");
    let stays = batching.feed();
    for is_released in [false, true, true] {
        let feed = batching.feed();
        thread::scope(|scope| {
            let pusher = scope
                .spawn(|| std::iter::repeat_with(|| feed.push_grey(1, 16)).find_map(Result::err));
            thread::sleep(Duration::from_millis(100));
            if is_released {
                batching.release(&feed);
            } else {
                assert!(feed.0.push_event(gst::event::FlushStart::new()));
            }
            let refusal = pusher.join().unwrap().unwrap();
            assert!([gst::FlowError::Flushing, gst::FlowError::NotLinked].contains(&refusal));
        });
        if !is_released {
            batching.release(&feed);
        }
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            stays.push_grey(7, 40).unwrap();
            stays.end();
        });
        let last = std::iter::from_fn(|| batching.next()).last().unwrap();
        assert_eq!((last.greys(), last.pads()), (vec![7], vec![0]));
    });
}

fn a_seek_drops_the_open_batch(device: &TestDevice) {
    let pipeline = Pipeline::new(&format!(
        "videotestsrc num-buffers=1000 ! video/x-raw,format=RGBx,width=16,height=8,framerate=1/1 \
         ! cltensor device={} batch-size=4 ! appsink name=out sync=false max-buffers=1",
        device.selector
    ));
    pipeline.play();
    let batching = Batching(pipeline);
    for start in [0, 501, 17] {
        let slots = [batching.next(), batching.next()]
            .map(|batch| batch.unwrap().slots)
            .concat();
        let times = slots.iter().map(|slot| {
            [slot.stream_time, slot.running_time].map(|time| time.get().unwrap().seconds())
        });
        assert!(times.eq((0..8).map(|n| [start + n, n])), "{slots:?}");
        let next = ClockTime::from_seconds(if start == 0 { 501 } else { 17 });
        batching.0.seek_simple(gst::SeekFlags::FLUSH, next).unwrap();
    }
}

fn a_changed_property_starts_a_new_batch(device: &TestDevice) {
    let batching = Batching::new(device, "batch-size=3", "ANY");
    let feed = batching.feed();
    feed.push_grey(1, 16).unwrap();
    batching.0.element("batch").set_property("batch-size", 2u32);
    feed.push_grey(2, 16).and(feed.push_grey(3, 16)).unwrap();
    assert_eq!(batching.next().unwrap().greys(), [1, 0, 0]);
    assert_eq!(batching.next().unwrap().greys(), [2, 3]);
    // So does an application's own event.
    feed.push_grey(4, 16).unwrap();
    let event = gst::event::CustomDownstream::new(gst::Structure::new_empty("enough"));
    assert!(feed.0.push_event(event));
    assert_eq!(batching.next().unwrap().greys(), [4, 0]);
}

fn a_live_stream_waits_no_longer_than_the_timeout(device: &TestDevice) {
    let pipeline = Pipeline::new(&format!(
        "videotestsrc is-live=true ! video/x-raw,format=RGBx,width=16,height=8,framerate=10/1 \
         ! cltensor name=batch device={} batch-size=1000 ! appsink name=out sync=false",
        device.selector
    ));
    pipeline.play();
    let batching = Batching(pipeline);
    assert!(batching.next().unwrap().slots.len() < 1000);
    let mut latency = gst::query::Latency::new();
    assert!(
        batching
            .0
            .element("batch")
            .static_pad("src")
            .unwrap()
            .query(&mut latency)
    );
    assert_eq!(latency.result().1.mseconds(), 100 + 40);
}
