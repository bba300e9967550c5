//! Streams of different sizes in one process.

use gst_hw_meta::Api;
use gst_hw_tests::{Pipeline, Suite, TestDevice};

use crate::chains::HDR;

pub fn add(suite: &mut Suite) {
    suite.on_each(Api::OpenCl, taller_streams_may_join_a_running_one);
}

/// PoCL can abort if a kernel is given a larger grid than ever while it runs on a smaller one.
fn taller_streams_may_join_a_running_one(device: &TestDevice) {
    for output in ["format=NV12", "format=NV12,width=32"] {
        let stream = |frames: i32, width: u32, height: u32| {
            Pipeline::new(&format!(
                "videotestsrc num-buffers=1 ! {HDR},width={width},height={height} ! \
                 imagefreeze num-buffers={frames} ! cltonemap device={} peak-detect=false ! \
                 video/x-raw,{output} ! appsink name=out sync=false max-buffers=1 drop=true \
                 wait-on-eos=false",
                device.selector
            ))
        };
        for height in (200..400).step_by(10) {
            let running = stream(-1, 8192, height);
            running.play();
            assert!(running.pull("out").is_some());
            stream(2, 64, height + 6).run().unwrap();
            assert!(running.pull("out").is_some());
        }
    }
}
