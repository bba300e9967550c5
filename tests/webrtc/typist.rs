//! Types into a terminal, and times each key until a viewer shows it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gst_hw_desktop::{Desktop, Program};
use gst_hw_tests::TIMEOUT;

pub const SIZE: (usize, usize) = (640, 360);

/// The size of a character of the `fixed` font.
const CELL: (usize, usize) = (6, 13);

const KEYS: usize = 100;
const DEADLINE: Duration = Duration::from_millis(300);

/// A desktop whose top line is a terminal that echoes keys, white on black.
pub struct Typist {
    _terminal: Program,
    pub desktop: Desktop,
}

/// Where the block cursor is, which is the number of keys shown. `row` is the brightness of each
/// pixel in the terminal's top row, which no letter reaches.
pub fn cursor(row: &[u8]) -> Option<usize> {
    row.chunks(CELL.0)
        .position(|cell| cell[cell.len() / 2] > 128)
}

/// The time so far in which some task on this machine was waiting for a processor.
fn overload() -> Duration {
    let pressure = std::fs::read_to_string("/proc/pressure/cpu").unwrap_or_default();
    let total = pressure
        .split_whitespace()
        .find_map(|word| word.strip_prefix("total="));
    Duration::from_micros(total.and_then(|total| total.parse().ok()).unwrap_or(0))
}

pub fn wait_until(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(start.elapsed() < TIMEOUT.into(), "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

impl Typist {
    pub fn start() -> Result<Self> {
        let desktop = Desktop::start(SIZE.0, SIZE.1)?;
        // With no window manager, keys go to the window under the pointer.
        desktop.move_pointer(300, 5 * CELL.1 as i16)?;
        let options = "-geometry 105x10+0+0 -fn fixed -b 0 -bw 0 -bg black -fg white -e cat";
        let terminal = Program::start(desktop.command("xterm").args(options.split(' ')))?;
        wait_until("the terminal", || Ok(desktop.pixels()?[0] != 0))?;
        Ok(Self {
            _terminal: terminal,
            desktop,
        })
    }

    /// `wait_for` returns once the viewer shows this many keys.
    ///
    /// Each key must show in time, with nothing typed after it. The time for which the machine was
    /// overloaded meanwhile does not count against it.
    pub fn type_keys(
        &self,
        name: &str,
        mut wait_for: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        wait_for(0).context("the terminal does not show")?;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut delays = Vec::new();
        for key in 1..=KEYS {
            // Mostly longer than a receiver waits for a packet, and now and then than a second.
            let pause = if key % 20 == 1 {
                1500
            } else {
                rng.u64(150..450)
            };
            std::thread::sleep(Duration::from_millis(pause));
            let (start, overload_before) = (Instant::now(), overload());
            self.desktop.press('x')?;
            wait_for(key).with_context(|| format!("key {key} does not show"))?;
            let (delay, excused) = (start.elapsed(), overload() - overload_before);
            ensure!(delay <= DEADLINE + excused, "key {key} took {delay:?}");
            delays.push(delay);
        }
        delays.sort();
        let [least, median, most] = [0, KEYS / 2, KEYS - 1].map(|rank| delays[rank].as_millis());
        println!("{name}: {KEYS} keys showed in {median} ms ({least} to {most})");
        Ok(())
    }
}
