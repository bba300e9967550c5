//! `xdamagesrc`, on an Xvfb of each test's own.

use gst::prelude::*;
use gst_hw_desktop::Desktop;
use gst_hw_meta::mb_info::{BlockMap, Grid, MbInfo};
use gst_hw_tests::{Picture, Pipeline, Suite, TIMEOUT, rounds};
use gst_video::VideoFormat::Bgrx;

pub fn add(suite: &mut Suite) {
    suite.test(frames_follow_the_screen_and_their_metas_are_exact);
    suite.test(only_damaged_blocks_are_read);
    suite.test(the_pointer_is_drawn_and_leaves_no_trail);
    suite.test(the_encoder_needs_no_comparison_and_follows_the_resolution);
    suite.test(a_display_that_goes_away_is_an_error);
    suite.test(stopping_does_not_wait_for_a_server_that_hangs);
    suite.test(frames_keep_to_the_rate_that_downstream_asks_for);
}

const WHOLE: (u32, u32, u32, u32) = (0, 0, 202, 118);

struct Rig {
    pipeline: Pipeline,
    desktop: Desktop,
    /// Every frame so far. Holding them all shows it if the source writes to one again.
    samples: Vec<gst::Sample>,
}

impl Rig {
    fn new(options: &[&str], chain: &str) -> Self {
        let desktop = Desktop::with_options(&[&["-screen", "0", "202x118x24"], options].concat());
        let desktop = desktop.unwrap();
        let pipeline = Pipeline::new(&format!(
            "xdamagesrc name=src {chain} ! appsink name=sink sync=false max-buffers=1"
        ));
        pipeline
            .element("src")
            .set_property("display-name", &desktop.name);
        pipeline.play();
        Self {
            pipeline,
            desktop,
            samples: Vec::new(),
        }
    }

    fn screen(&self) -> Picture {
        let pixels = self.desktop.pixels().unwrap();
        let mut rows = pixels.chunks(WHOLE.2 as usize * 4);
        Picture::new(Bgrx, WHOLE.2, WHOLE.3, |row| {
            row.copy_from_slice(rows.next().unwrap())
        })
    }

    fn wait_for(&mut self, what: &str, is_wanted: impl Fn(&Picture) -> bool) {
        // A few frames may have been made before the change.
        for _ in 0..10 {
            self.samples.push(self.pipeline.pull("sink").unwrap());
            if is_wanted(&Picture::of(&self.samples[self.samples.len() - 1])) {
                return;
            }
        }
        panic!("no frame shows {what}");
    }

    /// Each meta must flag the blocks that are as in the frame before, and no others.
    fn assert_exact_metas(&self) {
        let meta = |sample: &gst::Sample| {
            MbInfo::from_buffer(sample.buffer().unwrap())
                .unwrap()
                .unwrap()
        };
        assert_eq!(meta(&self.samples[0]).since, None);
        for pair in self.samples.windows(2) {
            let [before, after] = [0, 1].map(|which| Picture::of(&pair[which]));
            let grid = Grid::macroblocks(after.width, after.height).unwrap();
            let unchanged = BlockMap::from_fn(grid, |block| {
                let column = block % grid.columns();
                let area = grid.area(column..column + 1, block / grid.columns());
                let [x, y, width, height] =
                    [area.x.start, area.y.start, area.x.len(), area.y.len()].map(|at| at as u32);
                before.cropped((x, y, width, height)) == after.cropped((x, y, width, height))
            });
            assert_eq!(meta(&pair[1]).unchanged, unchanged);
            assert_eq!(meta(&pair[1]).since, Some(meta(&pair[0]).frame));
        }
    }
}

const FAST: &str = "! video/x-raw,framerate=500/1";

fn frames_follow_the_screen_and_their_metas_are_exact() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (options, settings, region) in [
        (&[][..], "", WHOLE),
        (&["-extension", "MIT-SHM"], "", WHOLE),
        (
            &[],
            "startx=7 starty=21 endx=150 endy=9999",
            (7, 21, 144, 97),
        ),
    ] {
        for holds_frames in [true, false] {
            let mut rig = Rig::new(options, &format!("show-pointer=false {settings} {FAST}"));
            for _ in 0..rounds(60) {
                for _ in 0..rng.usize(1..5) {
                    let corner = (rng.i16(-20..202), rng.i16(-20..118));
                    // With so few colours, much is drawn over with what it already shows.
                    let colour = rng.choice([0, 0, 0xff8000, 0x000001]).unwrap();
                    let area = (corner.0, corner.1, rng.u16(1..70), rng.u16(1..70));
                    rig.desktop.fill(area, colour).unwrap();
                }
                let screen = rig.screen().cropped(region);
                rig.wait_for("the screen", |frame| *frame == screen);
                if !holds_frames {
                    rig.samples.clear();
                }
            }
            if holds_frames {
                rig.assert_exact_metas();
            }
        }
    }
}

fn only_damaged_blocks_are_read() {
    let mut rig = Rig::new(&[], FAST);
    let pixels_after_some_frames = |rig: &mut Rig| {
        (0..20).for_each(|_| rig.wait_for("anything", |_| true));
        rig.pipeline.stat("src", "fetched-pixels")
    };
    let first = pixels_after_some_frames(&mut rig);
    assert_eq!(first, 202 * 118);
    rig.desktop.fill((30, 2, 4, 4), 0xffffff).unwrap();
    assert_eq!(pixels_after_some_frames(&mut rig) - first, 2 * 16 * 16);

    // The frames of a still screen are not copies.
    let address = |sample: &gst::Sample| sample.buffer().unwrap().map_readable().unwrap().as_ptr();
    assert_eq!(address(&rig.samples[0]), address(&rig.samples[19]));
}

fn the_pointer_is_drawn_and_leaves_no_trail() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rig = Rig::new(&[], FAST);
    for step in 0..rounds(60) {
        let (side, hot_spot) = [(9, 0), (20, 13)][step as usize / 10 % 2];
        let (x, y) = (rng.i16(0..202), rng.i16(0..118));
        rig.desktop.shape_pointer(side, hot_spot).unwrap();
        rig.desktop.move_pointer(x, y).unwrap();
        // This draws under the pointer and beside it.
        rig.desktop
            .fill((x - 4, y - 4, 30, 8), rng.u32(..1 << 16))
            .unwrap();

        let mut expected = rig.screen();
        let covered = |at: i16, size: u32| {
            let start = at - hot_spot as i16;
            start.max(0) as usize..((start + side as i16) as usize).min(size as usize)
        };
        for row in &mut expected.planes[0][covered(y, WHOLE.3)] {
            for x in covered(x, WHOLE.2) {
                row[4 * x..][..3].copy_from_slice(&[0, 0, 255]);
            }
        }
        rig.wait_for("the pointer", |frame| *frame == expected);
    }
    rig.pipeline
        .element("src")
        .set_property("show-pointer", false);
    let screen = rig.screen();
    rig.wait_for("the bare screen", |frame| *frame == screen);
    rig.assert_exact_metas();
}

fn the_encoder_needs_no_comparison_and_follows_the_resolution() {
    let chain =
        format!("show-pointer=false {FAST} ! x264mbenc name=enc ! avdec_h264 max-threads=1");
    let rig = Rig::new(&[], &chain);
    for (width, height) in [(96, 64), (131, 75), (202, 118)] {
        rig.desktop.resize(width, height).unwrap();
        for (colour, luma) in [(0xffffff, 235), (0, 16)] {
            let corner = (width as i16 - 8, height as i16 - 8);
            rig.desktop
                .fill((corner.0, corner.1, 8, 8), colour)
                .unwrap();
            let size = [width, height].map(|size| u32::from(size).next_multiple_of(2));
            // The encoder repeats its last picture if the source is held up.
            let start = std::time::Instant::now();
            while {
                let frame = Picture::of(&rig.pipeline.pull("sink").unwrap());
                let last = frame.planes[0].last().unwrap().last().unwrap();
                [frame.width, frame.height] != size || last.abs_diff(luma) > 8
            } {
                assert!(start.elapsed() < TIMEOUT.into(), "no frame is {size:?}");
            }
        }
    }
    assert_eq!(rig.pipeline.stat("enc", "compared-frames"), 0);
}

fn a_display_that_goes_away_is_an_error() {
    for settings in ["", "show-pointer=false"] {
        let mut rig = Rig::new(&[], settings);
        rig.wait_for("anything", |_| true);
        let Rig {
            pipeline, desktop, ..
        } = rig;
        let name = desktop.name.clone();
        drop(desktop);
        pipeline.get::<gst_app::AppSink>("sink").set_drop(true);
        let error = pipeline.wait().unwrap_err();
        assert!(
            error.contains(&name) && error.contains("has gone away"),
            "{error}"
        );
    }
}

fn stopping_does_not_wait_for_a_server_that_hangs() {
    let mut rig = Rig::new(&[], FAST);
    rig.wait_for("anything", |_| true);
    rig.desktop.server.signal(libc::SIGSTOP);
    let sink = rig.pipeline.get::<gst_app::AppSink>("sink");
    while sink
        .try_pull_sample(gst::ClockTime::from_mseconds(100))
        .is_some()
    {}

    let (pipeline, (done, stopped)) = (
        gst::Pipeline::clone(&rig.pipeline),
        std::sync::mpsc::channel(),
    );
    std::thread::spawn(move || done.send(pipeline.set_state(gst::State::Ready)));
    let result = stopped.recv_timeout(TIMEOUT.into());
    rig.desktop.server.signal(libc::SIGCONT);
    result.unwrap().unwrap();
    assert!(
        rig.pipeline
            .bus()
            .unwrap()
            .pop_filtered(&[gst::MessageType::Error])
            .is_none()
    );
}

fn frames_keep_to_the_rate_that_downstream_asks_for() {
    for (caps, rate) in [("", 30), ("! video/x-raw,framerate=100/1", 100)] {
        let rig = Rig::new(&[], &format!("num-buffers=20 {caps}"));
        let samples: Vec<_> = std::iter::from_fn(|| rig.pipeline.pull("sink")).collect();
        let times = samples
            .iter()
            .map(|sample| sample.buffer().unwrap().pts().unwrap());
        let ticks: Vec<_> = times
            .map(|time| time.seconds_f64() * f64::from(rate))
            .collect();
        assert_eq!(ticks.len(), 20);
        assert!(ticks.is_sorted_by(|a, b| b - a > 0.99), "{ticks:?}");
        assert!(
            ticks.iter().all(|tick| (tick - tick.round()).abs() < 1e-3),
            "{ticks:?}"
        );
        let fps = gst_video::VideoInfo::from_caps(samples[0].caps().unwrap())
            .unwrap()
            .fps();
        assert_eq!(fps, gst::Fraction::new(rate, 1));
    }
}
