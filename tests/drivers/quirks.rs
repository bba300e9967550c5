//! Drivers that compute wrong pixels, keep no programs, or list a GPU that another lists too.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use gst::prelude::*;
use gst_hw_device::{Api, Binding, Device, opencl};
use gst_hw_tests::{Picture, Pipeline, Suite};

use crate::stand_in::{Driver, controls};

pub fn add(suite: &mut Suite) {
    let has_two_cpus = matches!(suite.devices(), [first, _] if first.is_cpu);
    let need = "PoCL as the only driver";
    suite.test_if(
        has_two_cpus,
        need,
        a_device_with_wrong_pixels_is_passed_over_or_refused,
    );
    suite.test_if(has_two_cpus, need, two_drivers_of_one_gpu_are_two_devices);
    suite.test(a_program_is_compiled_once_and_a_bad_cache_costs_only_time);
    suite.test(a_download_is_synchronised_with_before_it_is_pushed);
}

/// Call it before any thread exists. GStreamer and PoCL keep the caches that they have.
pub fn use_an_empty_cache() -> tempfile::TempDir {
    let at_home = || env::home_dir().unwrap().join(".cache");
    let usual = env::var_os("XDG_CACHE_HOME").map_or_else(at_home, PathBuf::from);
    let folder = tempfile::tempdir().unwrap();
    for name in ["gstreamer-1.0", "pocl"] {
        fs::create_dir_all(usual.join(name)).unwrap();
        std::os::unix::fs::symlink(usual.join(name), folder.path().join(name)).unwrap();
    }
    // SAFETY: the process has one thread.
    unsafe { env::set_var("XDG_CACHE_HOME", folder.path()) };
    folder
}

fn open(selector: &str) -> Arc<Device> {
    let binding = Binding::new(&gst::Bin::new(), selector).unwrap();
    binding.device(Api::OpenCl, None).unwrap()
}

fn a_device_with_wrong_pixels_is_passed_over_or_refused() {
    Driver::FirstDeviceIsWrong.install();
    let pipeline = |device: &str| {
        Pipeline::isolated(&format!(
            "videotestsrc num-buffers=1 ! video/x-raw,format=I420 ! cltonemap name=it {device} ! \
             video/x-raw,format=NV12 ! fakesink"
        ))
    };
    let free = pipeline("");
    let (sender, warnings) = std::sync::mpsc::channel();
    free.bus().unwrap().set_sync_handler(move |_, message| {
        if let gst::MessageView::Warning(warning) = message.view() {
            sender.send(warning.error().to_string()).unwrap();
        }
        gst::BusSyncReply::Pass
    });
    free.run().unwrap();
    let stats: gst::Structure = free.element("it").property("stats");
    assert_eq!(stats.get("device"), Ok("opencl:1"));
    let warning = warnings.try_recv().unwrap();
    assert!(warning.starts_with("opencl:0") && warning.contains("computes wrong pixels"));

    let compiled = controls().compilations.load(SeqCst);
    let error = pipeline("device=opencl:0").run().unwrap_err();
    assert!(error.contains("computes wrong pixels"), "{error}");
    assert_eq!(
        controls().compilations.load(SeqCst),
        compiled,
        "it is checked once"
    );
}

fn two_drivers_of_one_gpu_are_two_devices() {
    Driver::ListsOneGpuTwice.install();
    for (index, adapter) in opencl::adapters().unwrap().iter().enumerate() {
        let device = open(&format!("opencl:{index}"));
        assert_eq!(device.adapter().handle(), adapter.handle());
    }
}

fn a_program_is_compiled_once_and_a_bad_cache_costs_only_time() {
    Driver::KeepsNoPrograms.install();
    let compiles = || {
        let before = controls().compilations.load(SeqCst);
        let context = open("").native::<opencl::Context>().unwrap();
        let program = context.build("kernel void one(global int *out) { *out = 1; }", "");
        opencl3::kernel::Kernel::create(&program.unwrap(), "one").unwrap();
        controls().compilations.load(SeqCst) > before
    };
    assert!(compiles() && !compiles());

    let folder = glib::user_cache_dir().join("gst-plugins-hw");
    let entries = || Vec::from_iter(folder.read_dir().unwrap().map(|e| e.unwrap().path()));
    let damages: [fn(&mut Vec<u8>); 2] = [|bytes| bytes.truncate(10), |bytes| bytes.push(0)];
    for damage in damages {
        for entry in entries() {
            let mut bytes = fs::read(&entry).unwrap();
            damage(&mut bytes);
            fs::write(entry, bytes).unwrap();
        }
        assert!(compiles() && !compiles());
    }

    controls().version.fetch_add(1, SeqCst);
    assert!(compiles() && !compiles());

    // Nobody can write a file where a folder is.
    for entry in entries() {
        fs::remove_file(&entry).and(fs::create_dir(entry)).unwrap();
    }
    assert!(compiles() && compiles());
    fs::remove_dir_all(folder).unwrap();
}

fn a_download_is_synchronised_with_before_it_is_pushed() {
    // A GPU's events are polled.
    Driver::ListsOneGpuTwice.install();
    let bin = gst::parse::bin_from_description("hwupload derive-device=opencl ! hwdownload", true)
        .unwrap();
    let mut harness = gst_check::Harness::with_element(&bin, Some("sink"), Some("src"));
    let picture = Picture::new(gst_video::VideoFormat::Nv12, 64, 48, |row| row.fill(7));
    harness.set_src_caps(picture.caps());
    for _ in 0..5 {
        let before = controls().waits.load(SeqCst);
        let _output = harness.push_and_pull(picture.to_buffer()).unwrap();
        assert!(controls().waits.load(SeqCst) > before);
    }
}
