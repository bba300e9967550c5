//! A real X desktop under Xvfb: two terminals and a video window.
//!
//! It is recorded one action at a time, so that a busy machine records the same clip as an idle one.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gst_hw_desktop::Program;

use crate::script::{Screen, document_line};

pub struct Desktop {
    player: Option<gst_check::Harness>,
    terminals: Vec<Program>,
    pub x: gst_hw_desktop::Desktop,
    folder: tempfile::TempDir,
    screen: Vec<u8>,
}

/// With no window manager, keys go to the window under the pointer.
pub const IN_EDITOR: (i16, i16) = (400, 700);
const IN_DOCUMENT: (i16, i16) = (1400, 500);

impl Desktop {
    pub fn start(width: usize, height: usize) -> Result<Self> {
        let x = gst_hw_desktop::Desktop::start(width, height)?;
        let mut desktop = Self {
            player: None,
            terminals: Vec::new(),
            screen: x.pixels()?,
            x,
            folder: tempfile::tempdir()?,
        };
        desktop.open_terminal("88x36+23+310", ["gray12", "gray85"], 18, &["cat", "-"])?;
        desktop.open_terminal("94x50+950+45", ["white", "black"], 500, &["less"])?;
        Ok(desktop)
    }

    /// Opens a terminal that runs `command` on a file of `lines` lines.
    fn open_terminal(
        &mut self,
        geometry: &str,
        [paper, ink]: [&str; 2],
        lines: usize,
        command: &[&str],
    ) -> Result<()> {
        let text: String = (0..lines)
            .map(|line| document_line(lines + line, 88) + "\n")
            .collect();
        let file = format!("{lines}.txt");
        std::fs::write(self.folder.path().join(&file), text)?;
        let mut terminal = self.x.command("xterm");
        terminal
            .args(["-geometry", geometry, "-bg", paper, "-fg", ink])
            .args(["-fa", "Monospace", "-fs", "12", "-e", command[0], &file])
            .args(&command[1..])
            .current_dir(self.folder.path());
        self.terminals.push(Program::start(&mut terminal)?);
        self.settle(Duration::from_secs(1))
    }

    fn press(&mut self, (x, y): (i16, i16), keys: &str) -> Result<()> {
        self.x.move_pointer(x, y)?;
        keys.chars().try_for_each(|key| self.x.press(key))?;
        self.settle(DRAWING_TIME)
    }

    /// Waits for the screen to change and then to stay the same for `quiet`.
    fn settle(&mut self, quiet: Duration) -> Result<()> {
        let (start, mut changed) = (Instant::now(), None);
        while changed.is_none_or(|changed: Instant| changed.elapsed() < quiet) {
            if start.elapsed() > Duration::from_secs(30) {
                bail!("the desktop did not respond");
            }
            std::thread::sleep(quiet / 2);
            let screen = self.x.pixels()?;
            if screen != self.screen {
                (self.screen, changed) = (screen, Some(Instant::now()));
            }
        }
        Ok(())
    }
}

const DRAWING_TIME: Duration = Duration::from_millis(20);

impl Screen for Desktop {
    fn type_key(&mut self, key: char) -> Result<()> {
        self.press(IN_EDITOR, &key.to_string())
    }

    fn scroll(&mut self) -> Result<()> {
        self.press(IN_DOCUMENT, "jjj")
    }

    fn show(&mut self, picture: Vec<u8>, width: usize, height: usize) -> Result<()> {
        let player = self.player.get_or_insert_with(|| {
            let sink = gst::ElementFactory::make("ximagesink")
                .property("display", &self.x.name)
                .property("sync", false)
                .build()
                .expect("ximagesink is installed");
            let mut player = gst_check::Harness::with_element(&sink, Some("sink"), None);
            let caps = gst_video::VideoCapsBuilder::new().format(gst_video::VideoFormat::Bgrx);
            let caps = caps
                .width(width as i32)
                .height(height as i32)
                .framerate((30, 1).into());
            player.set_src_caps(caps.pixel_aspect_ratio((1, 1).into()).build());
            player
        });
        player.push(gst::Buffer::from_mut_slice(picture))?;
        self.settle(DRAWING_TIME)
    }

    fn pixels(&self) -> &[u8] {
        &self.screen
    }
}
