//! What the test programs and benchmarks share.

pub mod codes;
pub mod reference;
pub mod tagged;

mod app;
mod picture;
mod pipeline;
mod programs;
mod shared;
mod spread;
mod suite;
mod usage;

use std::path::PathBuf;
use std::sync::Once;

pub use app::{App, Gate};
pub use picture::{Picture, caps_in};
pub use pipeline::{Errors, Pipeline, TIMEOUT, bare_harness, element_of, harness, stat};
pub use programs::{run_c_example, stdout};
pub use shared::share_devices;
pub use spread::Spread;
pub use suite::{Suite, TestDevice};
pub use usage::{Usage, cpu_time};

/// Starts GStreamer with the `hw` plugin, and makes GLib's criticals fatal.
pub fn init() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        glib::log_set_always_fatal(glib::LogLevels::LEVEL_CRITICAL);
        gst::init().expect("GStreamer starts");
        gsthw::plugin_register_static().expect("the plugin registers");
    });
}

/// The folder of real clips that `HW_TEST_MEDIA` names.
pub fn media() -> Option<PathBuf> {
    std::env::var_os("HW_TEST_MEDIA").map(PathBuf::from)
}

/// How many rounds a seeded test runs: `usual`, unless `HW_TEST_ROUNDS` says otherwise.
pub fn rounds(usual: u64) -> u64 {
    let setting = std::env::var("HW_TEST_ROUNDS");
    setting.map_or(usual, |text| {
        text.parse().expect("HW_TEST_ROUNDS is a number")
    })
}
