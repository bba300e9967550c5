//! The stress test's steps, thrown at the elements that take compressed video.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gst_hw_meta::Api;
use gst_hw_tests::{Pipeline, Suite, TestDevice};

use crate::stress::{SINK, survive};

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::Cuda, no_sequence_of_steps_upsets_hwnvdec);
    suite.test(no_sequence_of_steps_upsets_hdrparse);
    suite.test(no_sequence_of_steps_upsets_dropunwanted);
}

const HEVC: &str = "video/x-h265,stream-format=byte-stream,alignment=au";

/// Access units whose size and depth change every few groups.
fn programme() -> Vec<gst::Buffer> {
    let formats = [
        "I420,width=160,height=144",
        "I420_10LE,width=192,height=160,colorimetry=bt2100-pq",
    ];
    let encode = |format| {
        let pipeline = Pipeline::new(&format!(
            "videotestsrc num-buffers=90 pattern=ball ! video/x-raw,format={format} \
             ! x265enc speed-preset=ultrafast key-int-max=18 log-level=none \
             ! h265parse config-interval=-1 ! {HEVC} ! appsink name=out sync=false"
        ));
        pipeline.play();
        std::iter::from_fn(move || pipeline.pull("out")?.buffer_owned())
    };
    formats.into_iter().flat_map(encode).collect()
}

/// A pipeline that feeds the programme to `chain` for ever. A seek lands anywhere in it.
fn feeding(chain: &str) -> Pipeline {
    let source = format!("appsrc name=in format=time stream-type=seekable max-bytes=1 caps={HEVC}");
    let pipeline = Pipeline::new(&format!("{source} ! {chain} ! {SINK}"));
    let (buffers, position) = (programme(), Arc::new(AtomicUsize::new(0)));
    let sought = position.clone();
    let callbacks = gst_app::AppSrcCallbacks::builder()
        .need_data(move |source, _| {
            let at = position.fetch_add(1, Relaxed);
            let mut buffer = buffers[at % buffers.len()].copy();
            // In some stretches few frames are wanted, and each keyframe follows a jump.
            if at % 100 > 50 && at % 13 != 0 {
                let flags = gst::BufferFlags::DECODE_ONLY | gst::BufferFlags::DISCONT;
                buffer.make_mut().set_flags(flags);
            }
            buffer.make_mut().set_pts(None);
            buffer.make_mut().set_dts(None);
            // It is refused while the source flushes.
            let _ = source.push_buffer(buffer);
        })
        .seek_data(move |_, time| {
            sought.store(
                gst::ClockTime::from_nseconds(time).seconds() as usize * 7,
                Relaxed,
            );
            true
        });
    pipeline
        .get::<gst_app::AppSrc>("in")
        .set_callbacks(callbacks.build());
    pipeline
}

fn no_sequence_of_steps_upsets_hwnvdec(device: &TestDevice) {
    let chain = format!("hwnvdec device={} min-engines=2", device.selector);
    survive(feeding(&chain), &chain, 0);
}

fn no_sequence_of_steps_upsets_dropunwanted() {
    survive(feeding("dropunwanted"), "dropunwanted", 2);
}

fn no_sequence_of_steps_upsets_hdrparse() {
    survive(feeding("hdrparse"), "hdrparse", 1);
}
