//! Steady-state frame rates, measured in the same way for every contender.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use gst_hw_tests::{Spread, cpu_time};
use parking_lot::Mutex;

const START_LIMIT: Duration = Duration::from_secs(40);

/// One stream's progress.
#[derive(Clone, Default)]
pub struct Counter(Arc<Mutex<Progress>>);

#[derive(Default)]
struct Progress {
    latest: Option<(u64, Instant)>,
    ended: Option<String>,
}

impl Counter {
    pub fn reach(&self, frames: u64) {
        self.0.lock().latest = Some((frames, Instant::now())).filter(|_| frames > 0);
    }

    /// Streams are longer than any measurement, so even a clean end is a failure.
    pub fn end(&self, cause: String) {
        self.0.lock().ended.get_or_insert(cause);
    }

    pub fn read(&self) -> Result<Option<(u64, Instant)>> {
        let progress = self.0.lock();
        match &progress.ended {
            Some(cause) => bail!("{cause}"),
            None => Ok(progress.latest),
        }
    }
}

pub struct Rate {
    /// Frames a second, of all streams together.
    pub fps: Spread,
    /// This process's CPU time over the wall time.
    pub cores: f64,
}

/// Waits for every stream's first frame, warms up for one `window`, and measures three more.
pub fn measure(counters: &[Counter], window: Duration) -> Result<Rate> {
    let read = || {
        counters
            .iter()
            .map(Counter::read)
            .collect::<Result<Option<Vec<_>>>>()
    };
    let started = Instant::now();
    while read()?.is_none() {
        ensure!(started.elapsed() < START_LIMIT, "no frame came");
        sleep(Duration::from_millis(5));
    }
    sleep(window);
    let rate = |((from, start), (to, end)): ((u64, Instant), (u64, Instant))| {
        (to - from) as f64 / (end - start).max(window / 2).as_secs_f64()
    };
    let mut cores = 0.0;
    let fps = Spread::of_three(|| {
        let before = read()?.unwrap_or_default();
        cores += cores_used(window) / 3.0;
        let after = read()?.unwrap_or_default();
        Ok(before.into_iter().zip(after).map(rate).sum())
    })?;
    Ok(Rate { fps, cores })
}

/// Sleeps for `window`, and says how many cores this process kept busy meanwhile.
pub fn cores_used(window: Duration) -> f64 {
    let before = cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID);
    sleep(window);
    (cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID) - before).div_duration_f64(window)
}

/// `target` is in frames a second, or zero where it is a ratio.
pub fn report(label: &str, Rate { fps, cores }: &Rate, target: u32) {
    let verdict = match f64::from(target) {
        0.0 => String::new(),
        target => format!(
            ", {:.0}% of the target of {target}",
            100.0 * fps.median / target
        ),
    };
    println!("  {label:<46}{fps:>8.0} fps  {cores:.1} cores{verdict}");
}

pub fn report_peer(label: &str, fps: Result<Spread>, ours: f64) {
    match fps {
        Ok(fps) => println!(
            "  {label:<46}{fps:>8.0} fps  ours is {:.2} times",
            ours / fps.median
        ),
        Err(error) => println!("  {label:<46}did not run: {error}"),
    }
}
