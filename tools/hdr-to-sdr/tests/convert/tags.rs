//! Equal pixels give equal output, wherever their colours are stated.

use gst_hw_tests::Suite;
use gst_hw_tests::tagged::{self, SDR_SINK, bars, distance, reading};

use crate::folder::{Folder, OUT};

pub fn add(suite: &mut Suite) {
    suite.test(the_output_is_that_of_the_pipelines_wherever_the_tags_are);
}

fn the_output_is_that_of_the_pipelines_wherever_the_tags_are() {
    let (inputs, mut wrong) = (Folder::new(), Vec::new());
    for case in tagged::cases(15) {
        let folder = Folder::new();
        folder.succeed(&[case.file(&inputs.path("")), OUT.into()]);
        let rest = format!("h264parse ! avdec_h264 ! cltonemap ! {SDR_SINK}");
        let output = reading(&folder.path(OUT), "qtdemux", &rest);
        output.play();
        let (found, expected) = (bars(&output.pull("sink").unwrap()), case.expected());
        // The encoder may move a flat area by one code.
        if distance(found, expected) > 2 {
            wrong.push(format!("{case}: {found:?} for {expected:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
