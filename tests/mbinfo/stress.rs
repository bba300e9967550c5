//! Seeded random state changes, flushes, seeks, renegotiation, relinking and early ends.
//!
//! `HW_TEST_ROUNDS` sets the number of steps for each chain.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use gst::prelude::*;
use gst_hw_desktop::Desktop;
use gst_hw_tests::{Pipeline, Suite, TIMEOUT, rounds};

use crate::stream::force_keyframe;

pub fn add(suite: &mut Suite) {
    suite.test(the_filters_survive_random_steps);
    suite.test(the_encoder_survives_random_steps_with_delay);
    suite.test(the_encoder_survives_random_steps_on_a_halting_live_source);
    suite.test(the_screen_source_survives_random_steps);
}

fn the_filters_survive_random_steps() {
    stress(
        1,
        BALL,
        "mbinfodetect threshold=2 ! mbinfooverlay name=last",
    );
}

fn the_encoder_survives_random_steps_with_delay() {
    stress(
        2,
        BALL,
        "x264mbenc name=last tune=0 threads=3 rc-lookahead=4 max-idle-interval=10",
    );
}

fn the_encoder_survives_random_steps_on_a_halting_live_source() {
    let chain = "mbinfodetect ! identity drop-probability=0.6 ! x264mbenc name=last mb-info=trust \
                 tune=zerolatency speed-preset=veryfast threads=3 max-idle-interval=10";
    stress(3, "videotestsrc name=src pattern=ball is-live=true", chain);
}

fn the_screen_source_survives_random_steps() {
    stress(
        4,
        SCREEN,
        "queue leaky=downstream ! x264mbenc name=last key-int-max=50",
    );
}

const BALL: &str = "videotestsrc name=src pattern=ball";
const SCREEN: &str = "xdamagesrc name=src";

/// Fails if any one step hangs.
fn stress(seed: u64, source: &'static str, chain: &'static str) {
    let (progress, steps) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        let mut rig = Rig::new(seed, source, chain);
        for step in 0..rounds(300) {
            progress.send(step).unwrap();
            rig.step();
        }
        rig.prove_alive();
    });
    let mut last = 0;
    loop {
        match steps.recv_timeout(TIMEOUT.into()) {
            Ok(step) => last = step,
            Err(RecvTimeoutError::Timeout) => panic!("step {last} hangs"),
            Err(RecvTimeoutError::Disconnected) => return worker.join().unwrap(),
        }
    }
}

struct Rig {
    rng: fastrand::Rng,
    pipeline: Pipeline,
    output: gst::Pad,
    block: Option<gst::PadProbeId>,
    /// For the screen source.
    desktop: Option<Desktop>,
}

impl Rig {
    fn new(seed: u64, source: &str, chain: &str) -> Self {
        let pipeline = Pipeline::new(&format!(
            "{source} ! capsfilter name=caps caps-change-mode=delayed \
             ! {chain} ! tee name=tee allow-not-linked=true ! fakesink name=sink async=false"
        ));
        let output = pipeline.element("last").static_pad("src").unwrap();
        let desktop = (source == SCREEN).then(|| Desktop::start(200, 200).unwrap());
        if let Some(desktop) = &desktop {
            pipeline
                .element("src")
                .set_property("display-name", &desktop.name);
        }
        let mut rig = Self {
            desktop,
            rng: fastrand::Rng::with_seed(seed),
            pipeline,
            output,
            block: None,
        };
        rig.renegotiate();
        rig
    }

    fn step(&mut self) {
        let is_running = self.pipeline.current_state() >= gst::State::Paused;
        match self.rng.u8(..12) {
            0 => self.set_state(gst::State::Null),
            1 => self.set_state(gst::State::Ready),
            2 => self.set_state(gst::State::Paused),
            3 | 4 => self.set_state(gst::State::Playing),
            5 => self.renegotiate(),
            6 if is_running => self.seek(),
            7 if is_running => self.flush(),
            8 => self.relink(),
            9 => self.toggle_block(),
            10 if is_running => self.end_early(),
            _ => self.nudge(),
        }
        if let Some(desktop) = &self.desktop {
            let (x, y) = (self.rng.i16(0..200), self.rng.i16(0..200));
            desktop
                .fill((x, y, 30, 10), self.rng.u32(..1 << 24))
                .unwrap();
            desktop.move_pointer(y, x).unwrap();
        }
        std::thread::sleep(Duration::from_micros(self.rng.u64(..4000)));
        self.expect_no_error();
    }

    fn expect_no_error(&self) {
        let bus = self.pipeline.bus().unwrap();
        for error in bus.iter_filtered(&[gst::MessageType::Error]) {
            let is_fair = self.pipeline.is_race_with_stop(&error, "src");
            assert!(is_fair, "{error:?}");
        }
    }

    fn set_state(&mut self, state: gst::State) {
        self.pipeline.set_state(state).unwrap();
        if state <= gst::State::Ready && self.desktop.is_none() {
            // `videotestsrc` can change its pattern safely only while it is stopped.
            let pattern = if self.rng.bool() { "ball" } else { "smpte75" };
            self.pipeline
                .element("src")
                .set_property_from_str("pattern", pattern);
        }
    }

    fn renegotiate(&mut self) {
        // `videotestsrc` draws its ball out of bounds in a narrower picture.
        let (width, height) = (self.rng.i32(48..200), self.rng.i32(48..200));
        let rate = gst::Fraction::new(self.rng.i32(300..1000), 1);
        let mut caps = gst::Caps::builder("video/x-raw").field("framerate", rate);
        if let Some(desktop) = &self.desktop {
            desktop.resize(width as u16, height as u16).unwrap();
        } else {
            let format = self.rng.choice(["I420", "NV12", "BGRx", "Y444"]).unwrap();
            caps = caps
                .field("format", format)
                .field("width", width)
                .field("height", height);
        }
        self.pipeline
            .element("caps")
            .set_property("caps", caps.build());
    }

    fn seek(&mut self) {
        let position = gst::ClockTime::from_mseconds(self.rng.u64(..20));
        // A live source refuses.
        let _ = self
            .pipeline
            .element("src")
            .seek_simple(gst::SeekFlags::FLUSH, position);
    }

    fn flush(&self) {
        let source = self.pipeline.element("src");
        source.send_event(gst::event::FlushStart::new());
        source.send_event(gst::event::FlushStop::new(false));
    }

    fn end_early(&mut self) {
        // A source waits for its streaming thread before it ends.
        self.unblock();
        self.set_state(gst::State::Playing);
        self.pipeline
            .element("src")
            .send_event(gst::event::Eos::new());
    }

    /// Takes the output from its peer and gives it back, between two buffers.
    fn relink(&self) {
        self.output.add_probe(gst::PadProbeType::IDLE, |pad, _| {
            if let Some(peer) = pad.peer() {
                pad.unlink(&peer).unwrap();
                pad.link(&peer).unwrap();
            }
            gst::PadProbeReturn::Remove
        });
    }

    fn toggle_block(&mut self) {
        if !self.unblock() {
            let kind = gst::PadProbeType::BLOCK | gst::PadProbeType::BUFFER;
            self.block = self.output.add_probe(kind, |_, _| gst::PadProbeReturn::Ok);
        }
    }

    fn unblock(&mut self) -> bool {
        self.block
            .take()
            .map(|block| self.output.remove_probe(block))
            .is_some()
    }

    fn nudge(&mut self) {
        self.output.send_event(force_keyframe());
        let last = self.pipeline.element("last");
        if last.has_property("bitrate") {
            last.set_property("bitrate", self.rng.u32(50..5000));
        }
    }

    fn prove_alive(&mut self) {
        self.unblock();
        self.set_state(gst::State::Null);
        self.pipeline.element("src").set_property("num-buffers", 50);
        self.pipeline.run().unwrap();
        assert!(
            self.pipeline
                .element("sink")
                .property::<Option<gst::Sample>>("last-sample")
                .is_some()
        );
    }
}
