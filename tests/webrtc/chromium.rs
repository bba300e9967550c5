//! A headless Chromium with one page, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use gst_hw_desktop::Program;
use serde_json::{Value, json};

/// These keep it from every address but loopback, and let WebRTC use that.
const OPTIONS: [&str; 11] = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-features=WebRtcHideLocalIpsWithMdns,MediaRouter",
    "--allow-loopback-in-peer-connection",
];

pub struct Chromium {
    program: Program,
    replies: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    _profile: tempfile::TempDir,
}

impl Chromium {
    pub fn start() -> Result<Self> {
        let profile = tempfile::tempdir()?;
        // SAFETY: the call has no preconditions.
        let is_root = unsafe { libc::geteuid() } == 0;
        let mut program = Program::start(
            Command::new("sh")
                // It reads commands from descriptor 3, and replies on 4.
                .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"])
                .args(OPTIONS)
                .args(is_root.then_some("--no-sandbox"))
                .arg(format!("--user-data-dir={}", profile.path().display()))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null()),
        )?;
        let mut browser = Self {
            replies: BufReader::new(program.0.stdout.take().context("no pipe")?),
            program,
            session: Value::Null,
            calls: 0,
            _profile: profile,
        };
        let page = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let page = page.context("cannot start chromium")?;
        let attach = json!({ "targetId": page["targetId"], "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach)?["sessionId"].take();
        browser.call("Page.enable", json!({}))?;
        Ok(browser)
    }

    /// Opens a page, in which `script` runs first.
    pub fn open(&mut self, url: &str, script: &str) -> Result<()> {
        self.call(
            "Page.addScriptToEvaluateOnNewDocument",
            json!({ "source": script }),
        )?;
        self.call("Page.navigate", json!({ "url": url })).map(drop)
    }

    /// The value of a JavaScript expression, or that of the promise which it gives.
    pub fn evaluate(&mut self, expression: &str) -> Result<Value> {
        let request =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let mut reply = self.call("Runtime.evaluate", request)?;
        ensure!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        Ok(reply["result"]["value"].take())
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        let commands = self.program.0.stdin.as_mut().context("no pipe")?;
        commands.write_all(format!("{request}\0").as_bytes())?;
        loop {
            let mut message = Vec::new();
            self.replies.read_until(0, &mut message)?;
            ensure!(message.pop() == Some(0), "the browser has ended");
            let mut message: Value = serde_json::from_slice(&message)?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{method}: {message}");
                return Ok(message["result"].take());
            }
        }
    }
}
