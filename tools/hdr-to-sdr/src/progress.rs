//! A progress line: rewritten in place on a terminal, and printed now and then in a log.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

const LOG_INTERVAL: Duration = Duration::from_secs(5);
const CLEAR_LINE: &str = "\r\x1b[K";

/// How far a job has come.
#[derive(Clone, Copy)]
pub struct Position {
    pub frames: u64,
    /// From 0 to 1, where the job's length is known.
    pub fraction: Option<f64>,
}

pub struct Progress {
    start: Instant,
    last_logged: Instant,
    is_terminal: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            last_logged: Instant::now(),
            is_terminal: stderr().is_terminal(),
        }
    }

    pub fn update(&mut self, position: Position) {
        if self.is_terminal {
            eprint!("{CLEAR_LINE}{}", self.line(position));
        } else if self.last_logged.elapsed() >= LOG_INTERVAL {
            self.last_logged = Instant::now();
            eprintln!("{}", self.line(position));
        }
    }

    pub fn finish(&self, frames: u64) {
        let fraction = Some(1.0);
        self.say(&self.line(Position { frames, fraction }));
    }

    /// Prints a line that stays.
    pub fn say(&self, text: &str) {
        self.clear();
        eprintln!("{text}");
    }

    fn clear(&self) {
        if self.is_terminal {
            eprint!("{CLEAR_LINE}");
        }
    }

    fn line(&self, Position { frames, fraction }: Position) -> String {
        let seconds = self.start.elapsed().as_secs_f64();
        let speed = format!("{frames} frames, {:.0} a second", frames as f64 / seconds);
        match fraction.filter(|&fraction| fraction > 0.0) {
            None => speed,
            Some(1.0..) => format!("100%  {speed}"),
            Some(fraction) => {
                let left = (seconds * (1.0 - fraction) / fraction) as u64;
                let percent = (100.0 * fraction) as u8;
                format!("{percent:3}%  {speed}, {}:{:02} left", left / 60, left % 60)
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
