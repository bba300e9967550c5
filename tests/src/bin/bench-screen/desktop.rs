//! A real X desktop under Xvfb: two terminals and a video window.
//!
//! It is recorded one action at a time, so that a busy machine records the same clip as an idle one.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::script::{HEIGHT, Screen, WIDTH, document_line};

/// A child process that ends with its owner.
struct Program(Child);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the child has not been waited for, so the number is still its own.
        // SIGTERM lets Xvfb remove its socket.
        unsafe { libc::kill(self.0.id() as libc::pid_t, libc::SIGTERM) };
        let _ = self.0.wait();
    }
}

pub struct Desktop {
    player: Option<gst_check::Harness>,
    terminals: Vec<Program>,
    _server: Program,
    display: String,
    folder: tempfile::TempDir,
    screen: Vec<u8>,
}

impl Desktop {
    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut server = Command::new("Xvfb")
            .args([
                "-displayfd",
                "1",
                "-nocursor",
                "-nolisten",
                "tcp",
                "-noreset",
                "-screen",
                "0",
            ])
            .arg(format!("{WIDTH}x{HEIGHT}x24"))
            .arg("-fbdir")
            .arg(folder.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map(Program)
            .context("cannot start Xvfb; install xvfb, xterm and xdotool")?;
        let mut number = String::new();
        BufReader::new(server.0.stdout.take().context("no pipe")?).read_line(&mut number)?;
        ensure!(!number.trim().is_empty(), "Xvfb did not open a display");

        let display = format!(":{}", number.trim());
        let (player, terminals, screen) = Default::default();
        let mut desktop = Self {
            player,
            terminals,
            _server: server,
            display,
            folder,
            screen,
        };
        desktop.screen = desktop.read_screen()?;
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
        let terminal = Command::new("xterm")
            .args([
                "-display",
                &self.display,
                "-geometry",
                geometry,
                "-bg",
                paper,
                "-fg",
                ink,
            ])
            .args(["-fa", "Monospace", "-fs", "12", "-e", command[0], &file])
            .args(&command[1..])
            .current_dir(self.folder.path())
            .spawn()
            .context("cannot start xterm")?;
        self.terminals.push(Program(terminal));
        self.settle(Duration::from_secs(1))
    }

    /// With no window manager, keys go to the window under the pointer.
    fn press(&self, [x, y]: [&str; 2], keys: &str) -> Result<()> {
        let status = Command::new("xdotool")
            .args(["mousemove", x, y, "type", "--delay", "0", keys])
            .env("DISPLAY", &self.display)
            .status()
            .context("cannot start xdotool")?;
        ensure!(status.success(), "xdotool failed");
        Ok(())
    }

    /// Xvfb keeps the screen in an XWD file, which ends with the pixels.
    fn read_screen(&self) -> Result<Vec<u8>> {
        let mut file = std::fs::read(self.folder.path().join("Xvfb_screen0"))?;
        file.drain(..file.len() - WIDTH * HEIGHT * 4);
        Ok(file)
    }

    /// Waits for the screen to change and then to stay the same for `quiet`.
    fn settle(&mut self, quiet: Duration) -> Result<()> {
        let (start, mut changed) = (Instant::now(), None);
        while changed.is_none_or(|changed: Instant| changed.elapsed() < quiet) {
            if start.elapsed() > Duration::from_secs(30) {
                bail!("the desktop did not respond");
            }
            std::thread::sleep(quiet / 2);
            let screen = self.read_screen()?;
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
        self.press(["400", "700"], &key.to_string())?;
        self.settle(DRAWING_TIME)
    }

    fn scroll(&mut self) -> Result<()> {
        self.press(["1400", "500"], "jjj")?;
        self.settle(DRAWING_TIME)
    }

    fn show(&mut self, picture: Vec<u8>, width: usize, height: usize) -> Result<()> {
        let player = self.player.get_or_insert_with(|| {
            let sink = gst::ElementFactory::make("ximagesink")
                .property("display", &self.display)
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
