//! From one of the kernel's test devices to another, with real DMA-BUFs on both sides.
//! `scripts/test-drivers vivid` runs this in a virtual machine.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use gst::prelude::*;
use gst_hw_tests::{Picture, Pipeline, Suite, rounds};
use parking_lot::Mutex;

use super::peers::{TONE_MAP, copies, is_in_dma_bufs, reference_between};
use crate::stand_in::{Driver, imports};

const FRAME: &str = "video/x-raw,format=NV12,width=640,height=480";

pub fn add(suite: &mut Suite) {
    let (is_there, need) = (std::env::var_os("HW_TEST_VIVID").is_some(), "vivid");
    suite.test_if(is_there, need, mapped_frames_come_back_through_the_loop);
    suite.test_if(is_there, need, imported_frames_come_back_through_the_loop);
}

fn mapped_frames_come_back_through_the_loop() {
    run(Driver::Maps);
}

fn imported_frames_come_back_through_the_loop() {
    let [_, through_host] = run(Driver::Imports);
    println!("{} imports", imports());
    assert!((1..50).contains(&imports()) && through_host == 0);
}

/// What `note` makes of each picture that passes `pad` in so many DMA-BUFs.
fn watch<T: Send + 'static>(
    pad: gst::Pad,
    dma_bufs: usize,
    note: fn(Picture) -> T,
) -> Arc<Mutex<Vec<T>>> {
    let notes = Arc::<Mutex<Vec<T>>>::default();
    let kept = notes.clone();
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
        let buffer = info.buffer().unwrap();
        assert!(is_in_dma_bufs(buffer) && buffer.n_memory() == dma_bufs);
        let picture = Picture::read(buffer, &pad.current_caps().unwrap());
        kept.lock().push(note(picture));
        gst::PadProbeReturn::Ok
    });
    notes
}

fn digest(picture: Picture) -> u64 {
    let mut hasher = DefaultHasher::new();
    picture.planes.hash(&mut hasher);
    hasher.finish()
}

fn descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

/// Gives the element's [`copies`].
fn run(driver: Driver) -> [u64; 2] {
    let frames = rounds(1000) as usize;
    driver.install();
    // The camera has a DMA-BUF for each plane, and writes the time into each picture.
    let pipeline = Pipeline::isolated(&format!(
        "v4l2src device=/dev/video0 io-mode=dmabuf num-buffers={frames} ! {FRAME},framerate=15/1 ! \
         {TONE_MAP} ! {FRAME} ! v4l2sink device=/dev/video2 io-mode=dmabuf-import sync=false"
    ));
    let monitor = Pipeline::isolated(&format!(
        "v4l2src device=/dev/video1 io-mode=dmabuf name=loop ! {FRAME} ! videorate max-rate=10 drop-only=true name=rate ! fakesink sync=false"
    ));
    let element = pipeline.element("it");
    let pad = |name| element.static_pad(name).unwrap();
    let inputs = watch(pad("sink"), 2, |picture| picture);
    let outputs = watch(pad("src"), 1, |picture| (digest(picture), descriptors()));
    let looped = watch(
        monitor.element("rate").static_pad("src").unwrap(),
        1,
        digest,
    );
    monitor.play();
    pipeline.play();
    let endings = [gst::MessageType::Eos, gst::MessageType::Error];
    let ending =
        (pipeline.bus().unwrap()).timed_pop_filtered(gst::ClockTime::from_seconds(3600), &endings);
    assert_eq!(
        ending.as_ref().map(|ending| ending.type_()),
        Some(endings[0]),
        "{ending:?}"
    );
    let [input, output] = ["sink", "src"].map(|name| pad(name).current_caps().unwrap());
    let copies = copies(&element);
    drop((monitor, pipeline));

    let (written, descriptors): (Vec<_>, Vec<_>) = outputs.lock().iter().copied().unzip();
    let mut in_system_memory = reference_between(TONE_MAP, &input, output.clone());
    let expected = Vec::from_iter(inputs.lock().iter().map(|p| digest(in_system_memory(p))));
    let first_wrong = (0..frames).find(|&n| written[n] != expected[n]);
    assert_eq!(first_wrong, None, "from {input} to {output}");

    // Before and after the stream, the loop shows a test pattern.
    let (looped, written) = (looped.lock(), HashSet::<_>::from_iter(written));
    let is_ours = |digest| written.contains(digest);
    let (first, last) = (
        looped.iter().position(is_ours),
        looped.iter().rposition(is_ours),
    );
    let returned = HashSet::from_iter(looped[first.unwrap()..=last.unwrap()].iter().copied());
    let (early, late) = descriptors.split_at(frames / 2);
    let [early, late] = [early, late].map(|counts| *counts.iter().max().unwrap());
    println!(
        "{frames} frames, {} different; the loop gave back {}, {} of them wrong; at most {early} \
         descriptors in the first half and {late} in the second",
        written.len(),
        returned.len(),
        returned.difference(&written).count(),
    );
    assert!(returned.is_subset(&written) && returned.len() > frames / 4);
    assert!(late <= early + 2);
    copies
}
