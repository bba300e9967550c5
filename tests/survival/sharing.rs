//! Frames between CUDA and OpenCL, when descriptors run short or a driver refuses to share.

use std::fs::File;

use gst::prelude::*;
use gst_check::Harness;
use gst_hw_meta::Api;
use gst_hw_tests::{Picture, Suite, Usage, caps_in, element_of, stat};

const DIRECTIONS: [[Api; 2]; 2] = [[Api::Cuda, Api::OpenCl], [Api::OpenCl, Api::Cuda]];

pub fn add(suite: &mut Suite) {
    suite.on_gpu(more_shared_frames_than_descriptors_leave_some_free);
    suite.on_gpu(frames_are_copied_only_while_three_quarters_of_the_descriptors_are_in_use);
    suite.on_gpu(a_cuda_consumer_that_joins_late_needs_no_copy);
    suite.on_gpu(frames_that_a_driver_refuses_to_share_cross_by_a_copy);
}

fn numbered(number: u64) -> Picture {
    let rng = &mut fastrand::Rng::with_seed(number);
    Picture::random(rng, gst_video::VideoFormat::Gray8, 64, 16)
}

/// A harness on devices of its own, or on those of `other`.
fn harness(chain: &str, caps: gst::Caps, other: Option<&Harness>) -> Harness {
    let bin = gst::parse::bin_from_description(chain, true).unwrap();
    for context in other.iter().flat_map(|o| o.element().unwrap().contexts()) {
        bin.set_context(&context);
    }
    let mut harness = Harness::with_element(&bin, Some("sink"), Some("src"));
    harness.set_src_caps(caps);
    harness
}

fn mapper([from, to]: [Api; 2]) -> Harness {
    let chain = format!("hwupload derive-device={from} ! hwmap name=map derive-device={to}");
    harness(&chain, numbered(0).caps(), None)
}

/// Whether any of a few frames is copied on its way through `mapper`. They must all be right.
fn copies(mapper: &mut Harness, mut source: impl FnMut(&Picture) -> gst::Buffer) -> bool {
    let map = element_of(mapper, "map");
    let mut has_copied = false;
    for picture in (0..5).map(numbered) {
        let before = stat(&map, "bytes-downloaded");
        let mapped = mapper.push_and_pull(source(&picture)).unwrap();
        has_copied |= stat(&map, "bytes-downloaded") > before;
        assert_eq!(Picture::read(&mapped, &picture.caps()), picture);
    }
    has_copied
}

/// Lowers the limit on descriptors until it is dropped.
struct Limit(libc::rlimit);

impl Limit {
    fn to(count: usize) -> Self {
        let mut usual = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: both calls get a live struct.
        unsafe {
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut usual);
            let rlim_cur = count as _;
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur, ..usual });
        }
        Self(usual)
    }
}

impl Drop for Limit {
    fn drop(&mut self) {
        // SAFETY: the struct is live.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &self.0) };
    }
}

fn more_shared_frames_than_descriptors_leave_some_free() {
    let _limit = Limit::to(256);
    for direction in DIRECTIONS {
        let mut mapper = mapper(direction);
        // The second round meets the allocations of the first.
        for first in [0, 1000] {
            let numbers = first..first + 400;
            let map = |number| mapper.push_and_pull(numbered(number).to_buffer()).unwrap();
            let held: Vec<_> = numbers.clone().map(map).collect();
            let usage = Usage::now();
            assert!(usage.descriptors < 220, "{direction:?}: {usage}");
            for (number, buffer) in numbers.zip(held) {
                let picture = numbered(number);
                assert_eq!(Picture::read(&buffer, &picture.caps()), picture);
            }
        }
    }
}

fn frames_are_copied_only_while_three_quarters_of_the_descriptors_are_in_use() {
    let _limit = Limit::to(1024);
    for direction in DIRECTIONS {
        let mut mapper = mapper(direction);
        for (in_use, is_copied) in [(850, true), (600, false), (850, true), (200, false)] {
            let missing = usize::saturating_sub(in_use, Usage::now().descriptors);
            let _others = Vec::from_iter((0..missing).map(|_| File::open("/dev/null").unwrap()));
            let has_copied = copies(&mut mapper, Picture::to_buffer);
            assert_eq!(has_copied, is_copied, "{direction:?} with {in_use} in use");
        }
    }
}

fn a_cuda_consumer_that_joins_late_needs_no_copy() {
    let caps = numbered(0).caps();
    let mut upload = harness("hwupload derive-device=opencl", caps.clone(), None);
    let early = [0, 1, 2].map(|number| upload.push_and_pull(numbered(number).to_buffer()));
    drop(early);
    let mut consumer = harness(
        "hwmap name=map derive-device=cuda",
        caps_in(caps, Api::OpenCl.caps_feature()),
        Some(&upload),
    );
    let source = |picture: &Picture| upload.push_and_pull(picture.to_buffer()).unwrap();
    assert!(!copies(&mut consumer, source));
}

fn frames_that_a_driver_refuses_to_share_cross_by_a_copy() {
    for call in [
        "cuMemCreate",
        "cuMemExportToShareableHandle",
        "clCreateBufferWithProperties",
    ] {
        for direction in DIRECTIONS {
            fail::cfg("driver-call", &format!("return({call})")).unwrap();
            let has_copied = copies(&mut mapper(direction), Picture::to_buffer);
            fail::remove("driver-call");
            assert!(has_copied, "{direction:?} without {call}");
        }
    }
}
