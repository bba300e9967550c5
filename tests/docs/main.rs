//! Runs each `gst-launch-1.0` command that the README and `docs/` print, as it is printed.
//!
//! A command runs once for each kind of [`inputs`], in a folder that holds them, with the plugins
//! loaded from their libraries. What it writes is then held against that input by [`outputs`].

mod inputs;
mod outputs;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gst_hw_tests::Suite;
use libtest_mimic::{Arguments, Trial};

use inputs::Kind;

const LAUNCH: &str = "gst-launch-1.0 ";
const PLUGINS: [&str; 3] = ["libgsthw.so", "libgstmbinfo.so", "libgstx264mb.so"];
/// The starts of words that show that a command needs an NVIDIA GPU.
const GPU_WORDS: [&str; 5] = ["hwnvdec", "nv", "cuda", "device=cuda", "derive-device=cuda"];
/// Elements that need more than this machine, and what they need.
const OUTSIDE: [(&str, &str); 8] = [
    ("nvh264enc", "NVENC"),
    ("nvcudah264enc", "NVENC"),
    ("v4l2src", "a camera"),
    ("pipewiresrc", "a PipeWire session"),
    ("udpsrc", "a network peer"),
    ("rtspsrc", "a network peer"),
    ("tcpserversink", "a network peer"),
    ("tcpclientsink", "a network peer"),
];
const DISPLAY_WORDS: [&str; 4] = ["xdamagesrc", "ximagesink", "autovideosink", "playbin"];
const ENDLESS_SOURCES: [&str; 3] = ["xdamagesrc", "videotestsrc", "playbin"];
/// How long an endless command runs before it gets Ctrl-C, and how long any other may take.
const ENDLESS_SECONDS: &str = "6";
const LIMIT_SECONDS: &str = "120";

fn main() -> Result<ExitCode> {
    let has_gpu = Suite::start().has_gpu();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut pages = vec![PathBuf::from("README.md")];
    for entry in root.join("docs").read_dir()? {
        pages.push(Path::new("docs").join(entry?.file_name()));
    }
    pages.retain(|page| page.extension().is_some_and(|e| e == "md") && root.join(page).exists());
    pages.sort();

    let plugins = Arc::new(Plugins::new()?);
    let mut trials = Vec::new();
    for page in pages {
        for (line, command) in commands(&std::fs::read_to_string(root.join(&page))?) {
            let kinds = inputs::kinds_for(&command);
            let trial = |kind| {
                trial(
                    format!("{}:{line}", page.display()),
                    &command,
                    kind,
                    has_gpu,
                    &plugins,
                )
            };
            trials.extend(kinds.into_iter().map(trial));
        }
    }
    ensure!(!trials.is_empty(), "the manual prints no pipeline");
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(
    place: String,
    command: &str,
    kind: Option<&'static Kind>,
    has_gpu: bool,
    plugins: &Arc<Plugins>,
) -> Trial {
    let name = kind.map_or(place.clone(), |kind| format!("{place}/{}", kind.name));
    let (need, command, plugins) = (lacks(command, has_gpu), command.to_owned(), plugins.clone());
    let trial = Trial::test(name, move || {
        run(&command, kind, &plugins).map_err(|error| format!("{command}\n{error:#}").into())
    });
    match need {
        Some(need) => trial
            .with_ignored_flag(true)
            .with_kind(format!("skipped: needs {need}")),
        None => trial,
    }
}

/// Each command in an `sh` block, from `gst-launch-1.0` on, with its line number.
fn commands(page: &str) -> Vec<(usize, String)> {
    let (mut found, mut is_shell) = (Vec::new(), false);
    let mut lines = (1..).zip(page.lines().map(str::trim));
    while let Some((number, line)) = lines.next() {
        if line.starts_with("```") {
            is_shell = line == "```sh";
        } else if let Some(start) = line
            .find(LAUNCH)
            .filter(|_| is_shell && !line.starts_with('#'))
        {
            let mut command = line[start..].to_owned();
            while command.ends_with('\\') {
                command.pop();
                command.extend(lines.next().map(|(_, line)| line));
            }
            found.push((number, command));
        }
    }
    found
}

fn mentions(command: &str, starts: &[&str]) -> bool {
    let mut words = command.split_whitespace();
    words.any(|word| starts.iter().any(|start| word.starts_with(start)))
}

fn lacks(command: &str, has_gpu: bool) -> Option<&'static str> {
    let outside = OUTSIDE
        .iter()
        .find(|(element, _)| mentions(command, &[element]));
    match outside {
        Some((_, need)) => Some(need),
        None if !has_gpu && mentions(command, &GPU_WORDS) => Some("an NVIDIA GPU"),
        None if mentions(command, &DISPLAY_WORDS)
            && glib::find_program_in_path("xvfb-run").is_none() =>
        {
            Some("Xvfb")
        }
        None => None,
    }
}

/// A folder of links to the libraries that cargo built beside this program, and their registry.
struct Plugins(tempfile::TempDir);

impl Plugins {
    fn new() -> Result<Self> {
        let (folder, program) = (tempfile::tempdir()?, std::env::current_exe()?);
        for name in PLUGINS {
            std::os::unix::fs::symlink(program.with_file_name(name), folder.path().join(name))?;
        }
        let plugins = Self(folder);
        // Scanning now keeps that out of an endless command's few seconds.
        succeed(plugins.command("gst-inspect-1.0").arg("cltonemap"))?;
        Ok(plugins)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env("GST_PLUGIN_PATH", self.0.path())
            .env("GST_REGISTRY", self.0.path().join("registry.bin"))
            .env("G_DEBUG", "fatal-criticals");
        command
    }
}

fn run(command: &str, kind: Option<&Kind>, plugins: &Plugins) -> Result<()> {
    let folder = tempfile::tempdir()?;
    if let Some(kind) = kind {
        kind.link_into(folder.path())?;
    }

    // A test sends nothing to the network: packets end in a `fakesink`, and so does sound.
    let command = match command.split_once("udpsink") {
        Some((rest, _)) => format!("{rest} fakesink"),
        None if mentions(command, &["playbin"]) => format!("{command} audio-sink=fakesink"),
        None => command.into(),
    };
    let is_endless = mentions(&command, &ENDLESS_SOURCES) && !command.contains("num-buffers");
    let bound = match is_endless {
        true => format!(
            "--foreground --preserve-status --signal=INT --kill-after={LIMIT_SECONDS} {ENDLESS_SECONDS}"
        ),
        false => format!("--kill-after=5 {LIMIT_SECONDS}"),
    };
    let display = match mentions(&command, &DISPLAY_WORDS) {
        true => "xvfb-run --auto-servernum",
        false => "",
    };
    let said = succeed(
        plugins
            .command("bash")
            .args(["-c", &format!("{display} timeout {bound} {command}")])
            .current_dir(&folder),
    )?;
    ensure!(
        !said.contains("ERROR") && !said.contains("WARNING"),
        "{said}"
    );

    for entry in folder.path().read_dir()? {
        let path = entry?.path();
        if !path.is_symlink() {
            outputs::check(&path, &command, kind).with_context(|| format!("in {path:?}"))?;
        }
    }
    Ok(())
}

/// Returns all that it printed.
fn succeed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{}\n{said}", output.status);
    Ok(said)
}
