//! `max-idle-interval` with a source that keeps sending.

use gst::ClockTime;
use gst::prelude::*;
use gst_hw_tests::{Picture, Pipeline, Suite, element_of, harness, stat};
use gst_video::VideoFormat::*;

use crate::stream::*;

pub fn add(suite: &mut Suite) {
    suite.test(still_frames_are_left_out_but_every_change_is_seen_on_time);
    suite.test(output_and_gaps_keep_up_with_the_input);
    suite.test(a_forced_keyframe_ends_the_silence_at_once);
    suite.test(the_picture_is_sharp_before_encoding_stops);
    suite.test(saved_bits_never_overdraw_the_vbv_buffer);
    suite.test(typing_on_a_clear_picture_leaves_the_rest_alone);
    suite.test(a_muxer_keeps_running_and_the_recording_keeps_its_length);
    suite.test(a_gap_from_upstream_counts_as_a_still_frame);
    suite.test(idling_goes_on_after_a_timestamp_jumps);
}

const NO_DELAY: &str = "tune=zerolatency";
const DELAYS: [&str; 4] = [
    NO_DELAY,
    "bframes=0 threads=3",
    "threads=2",
    "bframes=1 key-int-max=9",
];

/// Ten seconds, with a few changes at the start and in the middle.
fn mostly_still() -> Vec<Picture> {
    let changes = screen(I420, 96, 64, 12);
    let change = |frame: usize| frame.min(4) + frame.saturating_sub(171).min(7);
    (0..300)
        .map(|frame| changes[change(frame)].clone())
        .collect()
}

/// Detail that takes a low bitrate many frames to draw.
fn page(seed: u64) -> Picture {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut picture = Picture::new(I420, 320, 240, |row| row.fill(128));
    for row in picture.planes[0].iter_mut().step_by(3) {
        row.chunks_mut(3)
            .for_each(|dot| dot.fill(if rng.u8(..5) == 0 { 30 } else { 128 }));
    }
    picture
}

fn still_frames_are_left_out_but_every_change_is_seen_on_time() {
    let clip = mostly_still();
    for settings in DELAYS {
        let chain =
            format!("x264mbenc name=enc pass=quant quantizer=8 max-idle-interval=1000 {settings}");
        let mut harness = harness(&chain, &clip[0].caps());
        let bus = gst::Bus::new();
        harness.element().unwrap().set_bus(Some(&bus));
        let stream = Stream::finish(&mut harness, buffers(&clip));
        assert!(worst_error(&stream.viewed(), &clip) < 12, "{settings}");

        let frames = stream.decoded().frames();
        assert!(frames.len() < 100, "{settings}: {frames:?}");
        assert_eq!(
            frames.windows(2).map(|pair| pair[1] - pair[0]).max(),
            Some(30),
            "{settings}"
        );
        assert!(
            stream.buffers.is_sorted_by(|a, b| a.dts() < b.dts()),
            "{settings}"
        );
        assert!(
            stream
                .buffers
                .iter()
                .all(|buffer| buffer.dts() <= buffer.pts()),
            "{settings}"
        );

        let count = |field| stat(&element_of(&harness, "enc"), field) as usize;
        assert_eq!(
            [count("encoded-frames"), count("idle-frames")],
            [frames.len(), 300 - frames.len()]
        );
        assert!(bus.pop_filtered(&[gst::MessageType::Qos]).is_none());
    }
}

fn output_and_gaps_keep_up_with_the_input() {
    let clip = mostly_still();
    for settings in DELAYS {
        let mut harness = harness(
            &format!("x264mbenc max-idle-interval=1000 {settings}"),
            &clip[0].caps(),
        );
        let latency = harness.query_latency().unwrap();
        let (mut origin, mut reached) = (None, ClockTime::ZERO);
        for (frame, buffer) in buffers(&clip).enumerate() {
            harness.push(buffer).unwrap();
            let mut times: Vec<_> = std::iter::from_fn(|| harness.try_pull()?.pts()).collect();
            while let Some(event) = harness.try_pull_event() {
                if let gst::EventView::Gap(gap) = event.view() {
                    times.push(gap.get().0);
                }
            }
            for time in times {
                reached = reached.max(time - *origin.get_or_insert(time));
            }
            assert!(
                reached + latency + time(2) >= time(frame),
                "{settings}: stuck at {reached}"
            );
        }
    }
}

fn a_forced_keyframe_ends_the_silence_at_once() {
    let picture = backdrop(I420, 96, 64);
    for settings in ["", "intra-refresh=true"] {
        let chain = format!("x264mbenc {NO_DELAY} pass=quant max-idle-interval=60000 {settings}");
        let mut harness = harness(&chain, &picture.caps());
        for frame in 0..60 {
            while harness.try_pull().is_some() {}
            harness.push(stamped(picture.to_buffer(), frame)).unwrap();
        }
        assert!(harness.try_pull().is_none());
        harness.push_upstream_event(force_keyframe());
        harness.push(stamped(picture.to_buffer(), 60)).unwrap();
        assert!(is_keyframe(&harness.try_pull().unwrap()));
    }
}

fn the_picture_is_sharp_before_encoding_stops() {
    let clip = [vec![page(1); 10], vec![page(2); 230]].concat();
    for settings in [
        "tune=zerolatency bitrate=150",
        "tune=zerolatency bitrate=150 pass=qual",
        "tune=zerolatency pass=quant",
        "bitrate=150 threads=2",
    ] {
        let [(idle, frames), (plain, _)] = [60_000, 0].map(|interval| {
            let chain =
                format!("x264mbenc speed-preset=veryfast {settings} max-idle-interval={interval}");
            let stream = Stream::of(&chain, &clip);
            // The frame before the last is one that the end of the stream did not refresh.
            (
                psnr(&stream.viewed()[238], &clip[238]),
                stream.buffers.len(),
            )
        });
        assert!(
            idle > plain.min(50.0) - 0.5,
            "{settings}: {idle} dB against {plain} dB"
        );
        assert!(frames < 200, "{settings}: {frames} frames");
    }
}

/// Fills a square of `picture` with noise, the dearest thing that a block can hold.
fn scribble(picture: &mut Picture, side: usize, rng: &mut fastrand::Rng) {
    let (left, top) = (16 * rng.usize(..17), 16 * rng.usize(..12));
    for row in &mut picture.planes[0][top..top + side] {
        rng.fill(&mut row[left..left + side]);
    }
}

fn saved_bits_never_overdraw_the_vbv_buffer() {
    (1..=8).for_each(stay_within_the_vbv_buffer);
}

fn stay_within_the_vbv_buffer(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut pages, mut scribbles) = (Vec::new(), vec![page(0); 200]);
    for seed in 0..80 {
        let frames = *rng.choice(&[1, 1, 1, 2, 3, 7, 32, 61]).unwrap();
        pages.extend(vec![page(seed); frames]);
    }
    for _ in 0..200 {
        let mut picture = scribbles[scribbles.len() - 1].clone();
        scribble(&mut picture, 16 * rng.usize(1..3), &mut rng);
        scribbles.extend(vec![
            picture;
            *rng.choice(&[1, 1, 1, 1, 1, 2, 5, 20]).unwrap()
        ]);
    }
    for (clip, kbit) in [(&pages, 400), (&scribbles, 400), (&scribbles, 100)] {
        let chain = format!(
            "x264mbenc {NO_DELAY} threads=1 speed-preset=veryfast bitrate={kbit} max-idle-interval=1000"
        );
        let stream = Stream::of(&chain, clip);
        let bitrate = f64::from(kbit) * 1000.0;
        let (capacity, per_frame) = (bitrate * 0.6, bitrate / 30.0);
        let (mut fill, mut previous) = (capacity, 0);
        for (frame, buffer) in stream.frames().into_iter().zip(&stream.buffers) {
            fill = f64::min(fill + (frame - previous) as f64 * per_frame, capacity);
            fill -= buffer.size() as f64 * 8.0;
            assert!(
                fill >= 0.0,
                "seed {seed} at {kbit} kbit/s: frame {frame} overdraws by {} bits",
                -fill
            );
            previous = frame;
        }
    }
}

fn typing_on_a_clear_picture_leaves_the_rest_alone() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut clip = vec![page(1); 5];
    for _ in 0..60 {
        let mut picture = clip[clip.len() - 1].clone();
        scribble(&mut picture, 8, &mut rng);
        clip.extend(vec![picture; 5]);
    }
    // x264's sliced threads race in their rate control, and now and then one refines a few rows.
    for (threads, strays) in [(1, 0), (2, 4)] {
        let chain = format!(
            "x264mbenc {NO_DELAY} threads={threads} speed-preset=veryfast bitrate=600 \
             max-idle-interval=1000"
        );
        let stream = Stream::of(&chain, &clip);
        let frames = stream.frames().into_iter().zip(&stream.buffers);
        let settled = frames.filter(|(frame, _)| (50..300).contains(frame));
        let sizes: Vec<_> = settled.map(|(_, buffer)| buffer.size()).collect();
        let large = sizes.iter().filter(|&&size| size >= 500).count();
        assert!(sizes.len() == 50 && large <= strays, "{chain}: {sizes:?}");
        let seen = psnr(&stream.viewed()[299], &clip[299]);
        assert!(seen > 50.0, "{chain}: {seen} dB");
    }
}

fn a_muxer_keeps_running_and_the_recording_keeps_its_length() {
    // `tsdemux` takes half a second without a frame for a break in the stream.
    for (muxer, demuxer, interval) in [
        ("mp4mux", "qtdemux", 1000),
        ("matroskamux", "matroskademux", 1000),
        ("mpegtsmux", "tsdemux", 400),
    ] {
        for settings in [NO_DELAY, "speed-preset=veryfast threads=2 rc-lookahead=4"] {
            let file = tempfile::NamedTempFile::new().unwrap();
            // One thread feeds both streams, so a muxer that waits long for video blocks it.
            let writer = Pipeline::new(&format!(
                "videotestsrc num-buffers=290 pattern=smpte75 ! video/x-raw,width=96,height=64 \
                 ! tee name=t ! x264mbenc name=enc pass=quant max-idle-interval={interval} {settings} \
                 ! queue ! {muxer} name=mux ! filesink name=file \
                 t. ! queue max-size-time=2000000000 ! x264enc tune=zerolatency ! mux."
            ));
            writer.element("file").set_property("location", file.path());
            writer.run().unwrap();
            assert!(writer.stat("enc", "encoded-frames") < 60);

            let reader = Pipeline::new(&format!(
                "filesrc name=file ! {demuxer} ! h264parse ! avdec_h264 ! appsink name=sink sync=false"
            ));
            reader.element("file").set_property("location", file.path());
            reader.play();
            let samples = std::iter::from_fn(|| reader.pull("sink"));
            let times: Vec<_> = samples
                .map(|sample| sample.buffer().unwrap().pts().unwrap())
                .collect();
            assert_eq!(
                times.len() as u64,
                writer.stat("enc", "encoded-frames"),
                "{muxer} {settings}"
            );
            let length = times[times.len() - 1] - times[0];
            assert!(
                length.absdiff(time(289)) < ClockTime::from_mseconds(2),
                "{muxer} {settings}: {length}"
            );
        }
    }
}

fn a_gap_from_upstream_counts_as_a_still_frame() {
    let picture = backdrop(I420, 96, 64);
    let mut harness = harness(
        &format!("{LOSSLESS} max-idle-interval=1000"),
        &picture.caps(),
    );
    harness.push(stamped(picture.to_buffer(), 0)).unwrap();
    for frame in 1..100 {
        assert!(harness.push_event(gst::event::Gap::new(time(frame), time(1))));
    }
    let stream = Stream::finish(&mut harness, []);
    assert!(stream.buffers.len() < 10);
    assert_eq!(stream.viewed(), vec![picture; 100]);
}

fn idling_goes_on_after_a_timestamp_jumps() {
    let picture = backdrop(I420, 96, 64);
    const HOUR: usize = 30 * 3600;
    let jumps: [(&str, Vec<usize>); 3] = [
        ("back", (HOUR..HOUR + 100).chain(0..300).collect()),
        ("forward", (0..100).chain(HOUR..HOUR + 300).collect()),
        ("spike", (0..99).chain([HOUR]).chain(100..400).collect()),
    ];
    for (jump, frames) in jumps {
        for settings in [NO_DELAY, "bframes=0 threads=2"] {
            let chain = format!("x264mbenc pass=quant max-idle-interval=1000 {settings}");
            let stamp = |&frame: &usize| stamped(picture.to_buffer(), frame);
            let mut harness = harness(&chain, &picture.caps());
            let sent = Stream::finish(&mut harness, frames.iter().map(stamp)).frames();
            let five_seconds = &frames[240..390];
            let sent = sent.iter().filter(|frame| five_seconds.contains(frame));
            let sent: Vec<_> = sent.collect();
            assert_eq!(sent.len(), 5, "{jump}, {settings}: {sent:?}");
        }
    }
}
