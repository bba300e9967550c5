//! Many short files through pipelines that share their devices, some of the files damaged.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use gst::prelude::*;
use gst_hw_meta::Api;
use gst_hw_meta::context::lasting_devices;
use gst_hw_tests::{Picture, Pipeline, Suite, TestDevice, Usage, rounds};

use crate::resources::assert_no_leak;

pub fn add(suite: &mut Suite) {
    suite.on_each(
        Api::Cuda,
        hwnvdec_holds_no_more_after_many_and_nothing_at_the_end,
    );
    suite.on_each(Api::Cuda, a_failed_driver_call_never_spoils_the_next_file);
    suite.test(dropunwanted_leaks_nothing);
}

const THREADS: usize = 8;
/// On a GPU with seven engines.
const MOST_IDLE_DECODERS: usize = 16;
/// Of each file's two groups of pictures, these buffers are wanted.
const WANTED: [usize; 2] = [3, 10];

struct File {
    caps: gst::Caps,
    buffers: Vec<gst::Buffer>,
}

fn encode(encoder: &str, width: u32, height: u32) -> File {
    let pipeline = Pipeline::new(&format!(
        "videotestsrc num-buffers=16 pattern=ball ! video/x-raw,format=I420,width={width},height={height} \
         ! {encoder} speed-preset=veryfast key-int-max=8 ! appsink name=out sync=false"
    ));
    pipeline.play();
    let samples: Vec<_> = std::iter::from_fn(|| pipeline.pull("out")).collect();
    File {
        caps: samples[0].caps_owned().unwrap(),
        buffers: samples
            .iter()
            .flat_map(|sample| sample.buffer_owned())
            .collect(),
    }
}

fn open(chain: &str, file: &File, context: &gst::Context) -> (Pipeline, gst_app::AppSrc) {
    let pipeline = Pipeline::isolated(&format!(
        "appsrc name=in format=time max-bytes=0 ! {chain} ! appsink name=out sync=false wait-on-eos=false"
    ));
    pipeline.set_context(context);
    let source = pipeline.get::<gst_app::AppSrc>("in");
    source.set_caps(Some(&file.caps));
    pipeline.play();
    (pipeline, source)
}

/// The wanted frames, or nothing if the stream ends in an error.
fn play(
    chain: &str,
    file: &File,
    context: &gst::Context,
    damage: Option<u64>,
) -> Option<Vec<Picture>> {
    let (pipeline, source) = open(chain, file, context);
    for (index, buffer) in file.buffers.iter().enumerate() {
        let mut buffer = buffer.copy_deep().unwrap();
        let changed = buffer.make_mut();
        if !WANTED.contains(&index) {
            changed.set_flags(gst::BufferFlags::DECODE_ONLY);
        }
        if let Some(seed) = damage {
            let (rng, mut bytes) = (
                &mut Rng::with_seed(seed + index as u64),
                changed.map_writable().unwrap(),
            );
            let at = rng.usize(..bytes.len().min(60));
            bytes[at] ^= rng.u8(..) * u8::from(rng.u8(..3) == 0);
        }
        // A failure shows on the bus.
        let _ = source.push_buffer(buffer);
    }
    let _ = source.end_of_stream();
    pipeline.wait().ok()?;
    let sink = pipeline.get::<gst_app::AppSink>("out");
    let samples = std::iter::from_fn(|| sink.try_pull_sample(gst::ClockTime::ZERO));
    Some(samples.map(|sample| Picture::of(&sample)).collect())
}

/// Leaves the device with as many idle decoders as it keeps, which is otherwise a matter of chance.
fn fill_idle_decoders(chain: &str, file: &File, context: &gst::Context) {
    let start = |_| {
        let (pipeline, source) = open(chain, file, context);
        for buffer in &file.buffers {
            source.push_buffer(buffer.clone()).unwrap();
        }
        pipeline.pull("out").unwrap();
        pipeline
    };
    drop((0..MOST_IDLE_DECODERS).map(start).collect::<Vec<_>>());
}

/// What the process holds, and the KiB in use on its heap, once GLib's idle threads have gone.
fn at_rest() -> (Usage, usize) {
    std::thread::sleep(std::time::Duration::from_millis(700));
    glib::ThreadPool::stop_unused_threads();
    std::thread::sleep(std::time::Duration::from_millis(100));
    // SAFETY: it only reads the allocator's counts.
    let heap = unsafe { libc::mallinfo2() };
    (Usage::now(), (heap.uordblks + heap.hblkhd) >> 10)
}

/// Resident memory also has the gaps in glibc's arenas, which many short-lived threads go through.
fn assert_holds_no_more(before: (Usage, usize), after: (Usage, usize), spare_gpu_mib: usize) {
    let ((before, heap_before), (after, heap_after)) = (before, after);
    println!("from {before}, {heap_before} KiB of heap\nto   {after}, {heap_after} KiB of heap");
    let arenas = 8 * std::thread::available_parallelism().unwrap().get();
    assert!(heap_after <= heap_before + (8 << 10));
    assert!(after.resident_mib <= before.resident_mib + 32 + 2 * arenas);
    assert!(after.gpu_mib <= before.gpu_mib + spare_gpu_mib);
    assert!(after.threads <= before.threads + 2 && after.descriptors <= before.descriptors);
}

/// `HW_TEST_ROUNDS=500` gives 10,000 files.
fn hwnvdec_holds_no_more_after_many_and_nothing_at_the_end(device: &TestDevice) {
    let files = [
        encode("x264enc", 320, 180),
        encode("x264enc", 192, 256),
        encode("x265enc log-level=none", 160, 144),
        encode("x265enc log-level=none", 320, 180),
    ];
    let chain = format!("hwnvdec device={}", device.selector);
    let decode = |file, context: &_| play(&chain, file, context, None).expect("a sound file");
    let expected = (files.each_ref()).map(|file| decode(file, &lasting_devices().unwrap()));
    assert!(expected.iter().all(|frames| frames.len() == WANTED.len()));
    let largest = encode("x264enc", 320, 256);
    // The driver keeps some memory for good once it has had that many decoders.
    fill_idle_decoders(&chain, &largest, &lasting_devices().unwrap());
    let (unused, context) = (at_rest(), lasting_devices().unwrap());

    let play_many = |count: u64| {
        let next = AtomicU64::new(0);
        let work = || {
            for number in
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&n| n < count)
            {
                let which = Rng::with_seed(number).usize(..files.len());
                if number % 20 == 7 {
                    play(&chain, &files[which], &context, Some(number));
                } else {
                    assert!(
                        decode(&files[which], &context) == expected[which],
                        "file {number}"
                    );
                }
            }
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
        fill_idle_decoders(&chain, &largest, &context);
        at_rest()
    };
    let (before, start) = (play_many(200), std::time::Instant::now());
    let after = play_many(20 * rounds(20));
    println!("{} files in {:.1?}", 20 * rounds(20), start.elapsed());
    // The device's spare frames are as many as were ever in use at once.
    assert_holds_no_more(before, after, 256);
    drop(context);
    assert_holds_no_more(unused, at_rest(), 16);
    assert_no_leak(&chain, || {
        drop(decode(&files[0], &lasting_devices().unwrap()))
    });
}

/// The files differ in size, so that the calls include those that resize an idle decoder.
fn a_failed_driver_call_never_spoils_the_next_file(device: &TestDevice) {
    let files = [encode("x264enc", 320, 180), encode("x264enc", 192, 128)];
    let (chain, context) = (
        format!("hwnvdec device={}", device.selector),
        lasting_devices().unwrap(),
    );
    let decode = |file| play(&chain, file, &context, None);
    let expected = files.each_ref().map(|file| decode(file).unwrap());
    let mut failures = 0;
    for call in 0..70 {
        fail::cfg("driver-call", &format!("{call}*off->1*return->off")).unwrap();
        let struck = decode(&files[1]);
        fail::remove("driver-call");
        failures += usize::from(struck.is_none());
        assert!(
            struck.is_none_or(|frames| frames == expected[1]),
            "call {call}"
        );
        assert!(
            decode(&files[0]).as_ref() == Some(&expected[0]),
            "after call {call}"
        );
    }
    assert!(failures > 10, "{failures}");
}

fn dropunwanted_leaks_nothing() {
    let (chain, file) = (
        "dropunwanted ! avdec_h264 ! dropunwanted",
        encode("x264enc", 64, 48),
    );
    let play = || play(chain, &file, &lasting_devices().unwrap(), None).unwrap();
    assert_eq!(play().len(), WANTED.len());
    assert_no_leak(chain, || drop(play()));
}
