//! Many files at once, into one folder.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::convert::{self, Job};
use crate::hardware::Devices;
use crate::input::{Input, Stamp};
use crate::options::{Arguments, Settings};
use crate::output::{self, Output};
use crate::report::{Console, Report};

/// The files in a folder that are taken for videos.
const EXTENSIONS: &str = "264 265 3g2 3gp asf avi dv flv h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mkv \
    mov mp4 mpeg mpg mts mxf ogv qt ts vob webm wmv y4m";
/// Consumer GPUs allow few encoder sessions.
const HARDWARE_JOBS: usize = 2;

/// A video to convert, and the folder for its output.
struct Found {
    input: PathBuf,
    folder: PathBuf,
}

struct Task {
    input: PathBuf,
    size: u64,
    output: PathBuf,
    replaces: bool,
}

struct Batch<'a> {
    settings: Settings,
    console: &'a Arc<Console>,
    failures: AtomicUsize,
}

pub fn convert(arguments: &Arguments, folder: &Path, console: &Arc<Console>) -> Result<()> {
    let batch = Batch {
        settings: Settings::new(arguments, None)?,
        console,
        failures: AtomicUsize::new(0),
    };
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot make --output-dir {}", folder.display()))?;
    let found = arguments
        .paths
        .iter()
        .flat_map(|path| batch.find(path, folder));
    let found: Vec<Found> = found.collect();

    let mut names = Names::new(&found, arguments.force);
    let (mut tasks, mut skipped) = (Vec::new(), 0);
    for video in &found {
        match batch.note(names.task(video, &batch.settings)) {
            Some(Some(task)) => tasks.push(task),
            Some(None) => skipped += 1,
            None => {}
        }
    }
    let converted = batch.run(tasks, arguments.jobs.map(usize::from))?;

    let failed = batch.failures.into_inner();
    console.say(&format!(
        "{converted} converted, {skipped} skipped as done already, {failed} failed"
    ));
    let all = converted + skipped + failed;
    ensure!(all > 0, "there is no video in what was named");
    ensure!(failed == 0, "{failed} of {all} files were not converted");
    Ok(())
}

impl Batch<'_> {
    /// Reports a failure, so that the rest can go on.
    fn note<T>(&self, result: Result<T>) -> Option<T> {
        let report = |error: &anyhow::Error| {
            self.failures.fetch_add(1, Relaxed);
            self.console.say(&format!("error: {error:#}"));
        };
        result.inspect_err(report).ok()
    }

    /// A folder's subfolders are made again under `outputs`.
    fn find(&self, path: &Path, outputs: &Path) -> Vec<Found> {
        if !path.is_dir() {
            let (input, folder) = (path.into(), outputs.into());
            return vec![Found { input, folder }];
        }
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
        let is_hidden =
            |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        let entries = walk
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry));
        let holds_outputs = is_within(outputs, path);

        let (mut found, mut others) = (Vec::new(), 0);
        for entry in
            entries.filter_map(|entry| self.note(entry.map_err(|error| anyhow::anyhow!("{error}"))))
        {
            let input = entry.path();
            let extension = input.extension().unwrap_or_default();
            if entry.file_type().is_dir() {
                continue;
            } else if !EXTENSIONS
                .split(' ')
                .any(|known| extension.eq_ignore_ascii_case(known))
            {
                others += 1;
            } else if !(holds_outputs
                && is_within(input, outputs)
                && Stamp::of_output(input).is_some())
            {
                let inner = input.strip_prefix(path).ok().and_then(Path::parent);
                let folder = outputs.join(inner.expect("the walk stays under its folder"));
                let input = input.into();
                found.push(Found { input, folder });
            }
        }
        if others > 0 {
            let path = path.display();
            (self.console).say(&format!(
                "{path}: files passed over, as their names are not a video's: {others}"
            ));
        }
        found
    }

    /// Returns how many were converted.
    fn run(&self, mut tasks: Vec<Task>, jobs: Option<usize>) -> Result<usize> {
        if tasks.is_empty() {
            return Ok(0);
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let usual = match self.settings.encoder.is_hardware() {
            true => HARDWARE_JOBS,
            false => (cores / 2).max(2),
        };
        let jobs = jobs.unwrap_or(usual).min(tasks.len());
        // The largest go first, so that none is left running by itself at the end.
        tasks.sort_by_key(|task| std::cmp::Reverse(task.size));
        let unfinished = AtomicU64::new(tasks.iter().map(|task| task.size).sum());
        let (devices, next, converted) =
            (Devices::open()?, AtomicUsize::new(0), AtomicUsize::new(0));

        let work = || {
            while let Some(task) = tasks.get(next.fetch_add(1, Relaxed)) {
                // x264 fills a core with one and a half threads. A large file gets more of them.
                let share = task.size as f64 / unfinished.load(Relaxed) as f64;
                let threads = (1.5 * cores as f64 * share.max(1.0 / jobs as f64)).ceil() as u32;
                if self.note(self.convert(task, &devices, threads)).is_some() {
                    converted.fetch_add(1, Relaxed);
                }
                unfinished.fetch_sub(task.size, Relaxed);
            }
        };
        std::thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
        Ok(converted.into_inner())
    }

    fn convert(&self, task: &Task, devices: &Devices, threads: u32) -> Result<()> {
        let report = Report::in_batch(self.console.clone(), &task.input);
        let job = Job {
            devices: Some(devices.context.clone()),
            threads: Some(threads),
            ..Job::new(Input::open(&task.input)?, self.settings.clone(), report)
        };
        let convert = || {
            std::fs::create_dir_all(task.output.parent().expect("it is in a folder"))?;
            convert::convert(job, Output::create(task.output.clone(), task.replaces)?)
        };
        convert().with_context(|| format!("cannot convert {}", task.input.display()))
    }
}

fn is_within(path: &Path, folder: &Path) -> bool {
    matches!((path.canonicalize(), folder.canonicalize()), (Ok(path), Ok(folder)) if path.starts_with(&folder))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}

/// Gives each video an output of its own: the one that an earlier run made from it, or a new one.
struct Names {
    force: bool,
    inputs: HashSet<(u64, u64)>,
    /// Each name given out, with the hash of its input's path.
    taken: HashMap<PathBuf, String>,
}

impl Names {
    fn new(videos: &[Found], force: bool) -> Self {
        let inputs = videos.iter().filter_map(|video| identity(&video.input));
        Self {
            force,
            inputs: inputs.collect(),
            taken: HashMap::new(),
        }
    }

    /// `None` if there is nothing to do.
    fn task(&mut self, video: &Found, settings: &Settings) -> Result<Option<Task>> {
        let failure = || format!("cannot read {}", video.input.display());
        let stamp = Stamp::new(&video.input, settings).with_context(failure)?;
        let stem = output::stem_for(&video.input);
        for output in output::names(&video.folder, &stem, settings.container) {
            match self.taken.get(&output) {
                Some(path) if *path == stamp.path => return Ok(None),
                Some(_) => continue,
                None => {}
            }
            let exists = output.symlink_metadata().is_ok();
            let earlier = exists.then(|| Stamp::of_output(&output)).flatten();
            let is_done = earlier
                .as_ref()
                .is_some_and(|earlier| earlier.job == stamp.job);
            let is_ours = is_done || earlier.is_some_and(|earlier| earlier.path == stamp.path);
            let is_input = identity(&output).is_some_and(|file| self.inputs.contains(&file));
            let replaces = self.force && is_ours && !is_input;
            if exists && !is_done && !replaces {
                continue;
            }
            self.taken.insert(output.clone(), stamp.path);
            return Ok((!exists || replaces).then_some(Task {
                input: video.input.clone(),
                size: video.input.metadata().with_context(failure)?.len(),
                output,
                replaces,
            }));
        }
        unreachable!("the names never run out")
    }
}
