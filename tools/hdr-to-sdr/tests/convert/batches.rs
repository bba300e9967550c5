//! Many files and folders in one run.

use std::os::unix::fs::MetadataExt;

use gst_hw_tests::Suite;

use crate::clips::numbered;
use crate::folder::{Folder, H264, assert_says, text};

pub fn add(suite: &mut Suite) {
    suite.test(a_folder_is_converted_around_its_bad_files_and_only_once);
    suite.test(no_output_replaces_an_input_or_another_output);
    suite.test(many_files_need_no_more_descriptors_than_a_few);
}

impl Folder {
    /// Makes a clip of so many frames, and the folders that it is in.
    fn clip(&self, name: &str, frames: usize) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.ffmpeg(&format!("{} -frames:v {frames} {H264} {name}", numbered(1)));
    }

    /// Each file under `folder`, with the number that changes if it is replaced.
    fn tree(&self, folder: &str) -> Vec<(String, u64)> {
        let root = self.path(folder);
        let entries = walkdir::WalkDir::new(&root)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        Vec::from_iter(files.map(|file| {
            let name = file.path().strip_prefix(&root).unwrap().to_str().unwrap();
            (name.into(), file.metadata().unwrap().ino())
        }))
    }

    fn lengths(&self, folder: &str) -> Vec<String> {
        let length = |name| self.times(&format!("{folder}/{name}")).len();
        Vec::from_iter(
            self.tree(folder)
                .into_iter()
                .map(|(name, _)| format!("{name} {}", length(name.clone()))),
        )
    }
}

fn a_folder_is_converted_around_its_bad_files_and_only_once() {
    let folder = Folder::new();
    folder.clip("in/a.MOV", 3);
    folder.clip("in/2024/b.mkv", 4);
    folder.clip("c.ts", 5);
    for other in ["in/bad.mp4", "in/notes.txt", "in/._a.MOV"] {
        folder.write(other, "These words are no video.\n");
    }
    let arguments = ["in", "c.ts", "missing.mp4", "--output-dir", "out"];
    let output = folder.run(&arguments);
    assert_eq!(output.status.code(), Some(1));
    for part in [
        "cannot convert in/bad.mp4",
        "cannot read missing.mp4",
        "3 converted, 0 skipped as done already, 2 failed",
    ] {
        assert_says(&text(&output), part);
    }
    assert_eq!(
        folder.lengths("out"),
        ["2024/b-sdr.mp4 4", "a-sdr.mp4 3", "c-sdr.mp4 5"]
    );

    let first = folder.tree("out");
    std::fs::remove_file(folder.path("in/bad.mp4")).unwrap();
    std::fs::rename(folder.path("in"), folder.path("moved")).unwrap();
    let again = ["moved", "c.ts", "--output-dir", "out"];
    assert_says(&folder.succeed(&again), "0 converted, 3 skipped");
    assert_eq!(folder.tree("out"), first);

    folder.succeed(&[
        "c.ts",
        "--output-dir",
        "out",
        "--force",
        "--duration",
        "0.08",
        "--jobs",
        "1",
    ]);
    assert_eq!(folder.lengths("out")[2..], ["c-sdr.mp4 2"]);
}

fn no_output_replaces_an_input_or_another_output() {
    let folder = Folder::new();
    folder.clip("in/a.mp4", 3);
    folder.clip("in/a-sdr.mp4", 4);
    folder.clip("other/a.mp4", 5);
    let arguments = ["in", "other/a.mp4", "--output-dir", "in"];
    folder.succeed(&arguments);
    // A newcomer of the same name is not taken for done.
    folder.clip("in/a.mkv", 6);
    assert_says(&folder.succeed(&arguments), "1 converted, 3 skipped");
    folder.succeed(&[&arguments[..], &["--force"]].concat());
    assert_eq!(
        folder.lengths("in"),
        [
            "a-sdr-2.mp4 3",
            "a-sdr-3.mp4 5",
            "a-sdr-4.mp4 6",
            "a-sdr-sdr.mp4 4",
            "a-sdr.mp4 4",
            "a.mkv 6",
            "a.mp4 3"
        ]
    );
}

fn many_files_need_no_more_descriptors_than_a_few() {
    let folder = Folder::with("whole.mp4");
    folder.ffmpeg("-i whole.mp4 -t 0.1 -s 64x48 -c:a flac one.mkv");
    // NVIDIA's driver takes about 60 for itself.
    let has_gpu = gst_hw_tests::TestDevice::all().iter().any(|d| !d.is_cpu);
    let limit = if has_gpu { 192 } else { 64 };
    for number in 0..limit {
        folder.write(format!("{number}.mkv"), folder.read("one.mkv"));
    }
    let script = format!(r#"ulimit -n {limit}; exec "$0" [0-9]*.mkv --output-dir out --jobs 3"#);
    let output = folder.shell(&script);
    assert_says(&text(&output), &format!("{limit} converted"));
}
