//! The example `webrtc-desktop`, seen in Chromium.

use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gst_hw_desktop::Program;
use gst_hw_tests::TIMEOUT;

use crate::chromium::Chromium;
use crate::relay::Relay;
use crate::typist::{self, SIZE, Typist, wait_until};

const SERVER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../examples/webrtc-desktop/serve.py"
);

struct Viewer {
    browser: Chromium,
    relay: Relay,
    url: String,
    _server: Program,
    _plugins: tempfile::TempDir,
}

impl Viewer {
    fn start(typist: &Typist, loss: Option<u64>) -> Result<Self> {
        // Cargo builds the plugins beside the test program.
        let (plugins, program) = (tempfile::tempdir()?, std::env::current_exe()?);
        for name in ["libgstmbinfo.so", "libgstx264mb.so"] {
            std::os::unix::fs::symlink(program.with_file_name(name), plugins.path().join(name))?;
        }
        let mut server = Program::start(
            typist
                .desktop
                .command("/usr/bin/python3")
                .arg(SERVER)
                .env("GST_PLUGIN_PATH", plugins.path())
                .env("GST_REGISTRY", plugins.path().join("registry.bin"))
                .stdout(Stdio::piped()),
        )?;
        let mut viewer = Self {
            browser: Chromium::start()?,
            relay: Relay::start(loss)?,
            url: server.first_line()?,
            _server: server,
            _plugins: plugins,
        };
        let script = format!(
            "const relayPort = {}, timeout = {};\n{}",
            viewer.relay.port,
            TIMEOUT.mseconds(),
            include_str!("watcher.js")
        );
        viewer.browser.open(&viewer.url, &script)?;
        viewer.follow_offer()?;
        Ok(viewer)
    }

    fn follow_offer(&mut self) -> Result<()> {
        wait_until("an offer", || {
            let port = self.browser.evaluate("window.serverPort")?.as_u64();
            self.relay
                .link
                .sender
                .store(port.unwrap_or(0) as u16, Relaxed);
            Ok(port.is_some())
        })
    }

    fn wait_for_keys(&mut self, keys: usize) -> Result<()> {
        loop {
            let row: Vec<u8> = serde_json::from_value(self.browser.evaluate("nextRow()")?)?;
            if typist::cursor(&row) == Some(keys) {
                return Ok(());
            }
        }
    }

    /// A count from the browser's statistics for the video.
    fn count(&mut self, name: &str) -> Result<u64> {
        Ok(self.browser.evaluate("received()")?[name]
            .as_u64()
            .unwrap_or(0))
    }
}

pub fn shows_every_key(loss: Option<u64>) -> Result<()> {
    let typist = Typist::start()?;
    let mut viewer = Viewer::start(&typist, loss)?;
    let name = format!("Chromium, loss {loss:?}");
    typist.type_keys(&name, |keys| viewer.wait_for_keys(keys))?;
    ensure!(loss.is_none() || viewer.count("nackCount")? > 10);
    Ok(())
}

pub fn the_example_follows_its_page() -> Result<()> {
    let typist = Typist::start()?;
    let mut viewer = Viewer::start(&typist, None)?;
    viewer.wait_for_keys(0)?;
    stays_private(&mut viewer)?;
    answers_a_request_for_a_keyframe(&typist, &mut viewer)?;
    follows_the_bitrate(&typist, &mut viewer)?;

    typist.desktop.resize(480, 270)?;
    wait_until("the new size", || Ok(viewer.count("frameWidth")? == 480))?;
    // A page that opens late gets a picture although nothing moves.
    viewer
        .browser
        .evaluate("serverPort = undefined; location.reload()")?;
    viewer.follow_offer()?;
    viewer.wait_for_keys(1)
}

fn stays_private(viewer: &mut Viewer) -> Result<()> {
    let offer = viewer.browser.evaluate("offer")?;
    let lines = offer.as_str().context("no offer")?.lines();
    let mut candidates = lines.clone().filter(|line| line.starts_with("a=candidate"));
    ensure!(
        candidates.all(|line| line.contains(" 127.0.0.1 ")),
        "{offer}"
    );
    ensure!(
        lines.filter(|line| line.starts_with("m=")).count() == 1,
        "{offer}"
    );

    let address = viewer.url.split('/').nth(2).context("no address")?;
    ensure!(address.starts_with("127.0.0.1:"));
    for request in ["GET /", "POST /offer"] {
        let (mut socket, mut reply) = (std::net::TcpStream::connect(address)?, String::new());
        socket.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())?;
        socket.read_to_string(&mut reply)?;
        ensure!(reply.starts_with("HTTP/1.0 404"), "{request}: {reply}");
    }
    Ok(())
}

/// The browser asks for one when nothing has come for some seconds.
fn answers_a_request_for_a_keyframe(typist: &Typist, viewer: &mut Viewer) -> Result<()> {
    let (requests, keyframes) = (viewer.count("pliCount")?, viewer.count("keyFramesDecoded")?);
    viewer.relay.link.is_down.store(true, Relaxed);
    typist.desktop.press('x')?;
    wait_until("a request", || Ok(viewer.count("pliCount")? > requests))?;
    viewer.relay.link.is_down.store(false, Relaxed);
    wait_until("a keyframe", || {
        Ok(viewer.count("keyFramesDecoded")? > keyframes)
    })?;
    viewer.wait_for_keys(1)
}

fn follows_the_bitrate(typist: &Typist, viewer: &mut Viewer) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut kbit_a_frame = |setting: u32| -> Result<f64> {
        let slide = format!(
            "{{ const s = document.querySelector('input'); s.value = {setting}; s.oninput(); }}"
        );
        viewer.browser.evaluate(&slide)?;
        let mut counts = [[0; 2]; 2];
        for count in &mut counts {
            // Confetti below the terminal takes all the bits that it is given.
            let start = Instant::now();
            while start.elapsed() < Duration::from_secs(2) {
                for _ in 0..20 {
                    let (x, y) = (rng.i16(0..SIZE.0 as i16), rng.i16(140..SIZE.1 as i16));
                    typist
                        .desktop
                        .fill((x, y, rng.u16(1..60), rng.u16(1..60)), rng.u32(..1 << 24))?;
                }
                std::thread::sleep(Duration::from_millis(10));
            }
            *count = [
                viewer.count("bytesReceived")?,
                viewer.count("framesReceived")?,
            ];
        }
        let [bytes, frames] = [0, 1].map(|which| (counts[1][which] - counts[0][which]) as f64);
        Ok(bytes / 125.0 / frames)
    };
    let (high, low) = (30.0 * kbit_a_frame(1500)?, 30.0 * kbit_a_frame(200)?);
    ensure!(low < 300.0 && high > 600.0, "{high} and then {low} kbit/s");
    Ok(())
}
