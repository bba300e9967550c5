//! Loads and steers `stand_in.c`.

use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use gst_hw_tests::stdout;

#[repr(C)]
pub struct Controls {
    driver: AtomicI32,
    /// That of [`Driver::KeepsNoPrograms`].
    pub version: AtomicI32,
    imports: AtomicI32,
    live: AtomicI32,
    pub compilations: AtomicI32,
    pub waits: AtomicI32,
}

static CONTROLS: OnceLock<&Controls> = OnceLock::new();

/// Puts the stand-in in front of OpenCL. Call it before any thread exists.
pub fn load() {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (
        folder.path().join("stand_in.c"),
        folder.path().join("stand_in.so"),
    );
    std::fs::write(&source, include_str!("stand_in.c")).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o"]);
    stdout(compiler.args([&library, &source]).arg("-lOpenCL"));
    // SAFETY: the process has one thread. The library stays loaded, and its symbol is this struct.
    unsafe {
        std::env::set_var("OPENCL_DYLIB_PATH", &library);
        let library = Box::leak(Box::new(libloading::Library::new(&library).unwrap()));
        let controls = library.get::<*const Controls>(b"stand_in").unwrap();
        CONTROLS.get_or_init(|| &**controls);
    }
    cl3::load_library().as_ref().unwrap();
}

pub fn controls() -> &'static Controls {
    CONTROLS.get().unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    /// A CPU's, which works on a map of a DMA-BUF. All others have memory of their own.
    Maps,
    /// It imports nothing.
    Copies,
    /// It leaves the descriptor open.
    Imports,
    ImportsAndCloses,
    /// It says that it imports, but fails to.
    Refuses,
    FirstDeviceIsWrong,
    ListsOneGpuTwice,
    KeepsNoPrograms,
}

impl Driver {
    /// Each way to meet a DMA-BUF.
    pub const ALL: [Self; 4] = [Self::Imports, Self::Refuses, Self::Copies, Self::Maps];

    /// Makes the devices that are opened from now on behave so.
    pub fn install(self) {
        controls().driver.store(self as i32, SeqCst);
        controls().imports.store(0, SeqCst);
        let action = if self == Self::Maps { "off" } else { "return" };
        fail::cfg("separate-device-memory", action).unwrap();
    }
}

/// How many there have been since [`Driver::install`].
pub fn imports() -> usize {
    controls().imports.load(SeqCst) as usize
}

/// How many have not been released.
pub fn live_imports() -> usize {
    controls().live.load(SeqCst) as usize
}
