//! The ways in which a driver can meet a DMA-BUF, all played by the CPU's driver and `driver.c`.

use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use gst_hw_tests::stdout;

#[repr(C)]
struct Controls {
    is_on: AtomicI32,
    refuses: AtomicI32,
    closes: AtomicI32,
    imports: AtomicI32,
    live: AtomicI32,
}

static CONTROLS: OnceLock<&Controls> = OnceLock::new();

/// Puts the stand-in in front of OpenCL. Call it before any thread exists.
pub fn load() {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (
        folder.path().join("driver.c"),
        folder.path().join("driver.so"),
    );
    std::fs::write(&source, include_str!("driver.c")).unwrap();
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

fn controls() -> &'static Controls {
    CONTROLS.get().unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    /// A GPU's, which leaves the descriptor open.
    Imports,
    ImportsAndCloses,
    /// It says that it imports, but fails to.
    Refuses,
    /// A GPU's that has only its own memory.
    Copies,
    /// A CPU's, which works on a map.
    Maps,
}

impl Driver {
    pub const ALL: [Self; 4] = [Self::Imports, Self::Refuses, Self::Copies, Self::Maps];

    /// Makes the devices that are opened from now on behave so.
    pub fn install(self) {
        let controls = controls();
        let is_on = !matches!(self, Self::Copies | Self::Maps);
        controls.is_on.store(is_on.into(), SeqCst);
        controls
            .refuses
            .store((self == Self::Refuses).into(), SeqCst);
        (controls.closes).store((self == Self::ImportsAndCloses).into(), SeqCst);
        controls.imports.store(0, SeqCst);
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
