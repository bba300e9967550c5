//! Starts GStreamer, and notices a fork after which it or a driver would hang.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::error::{Error, Result};

/// The process in which something with threads of its own was first used.
pub struct Owner(AtomicU32);

pub static GSTREAMER: Owner = Owner(AtomicU32::new(0));
pub static DRIVERS: Owner = Owner(AtomicU32::new(0));

impl Owner {
    pub fn claim(&self) {
        let _ = (self.0).compare_exchange(0, std::process::id(), SeqCst, SeqCst);
    }

    pub fn is_parent(&self) -> bool {
        ![0, std::process::id()].contains(&self.0.load(SeqCst))
    }

    pub fn check(&self) -> Result<()> {
        match self.is_parent() {
            true => Err(forked("gsthw")),
            false => Ok(()),
        }
    }
}

pub fn forked(after: &str) -> Error {
    Error::System(format!(
        "this process was forked after {after} had been used, which the drivers do not survive. \
         Use gsthw.load() in the main process, or start workers afresh, as with \
         DataLoader(multiprocessing_context=\"spawn\")"
    ))
}

/// Comes before any other use of GStreamer.
pub fn start() -> Result<()> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    DRIVERS.check()?;
    GSTREAMER.claim();
    STARTED.get_or_init(start_gstreamer).clone()
}

fn start_gstreamer() -> Result<()> {
    #[cfg(feature = "failpoints")]
    std::mem::forget(fail::FailScenario::setup());
    gst::init().map_err(|error| Error::System(format!("GStreamer does not start: {error}")))?;
    // A second copy of the plugin cannot register its types.
    let installed = gst::Registry::get().find_plugin("hw");
    let Some(loaded) = installed.filter(|plugin| plugin.is_loaded()) else {
        return Ok(gsthw::plugin_register_static()?);
    };
    let (ours, theirs) = (env!("CARGO_PKG_VERSION"), loaded.version());
    let has_all = gst::ElementFactory::find("cltensor").is_some();
    if has_all && theirs.split('-').next() == Some(ours) {
        return Ok(());
    }
    Err(Error::System(format!(
        "this process has loaded version {theirs} of the hw plugin from {}, and gsthw is {ours}; \
         upgrade the older one, or use gsthw first",
        loaded.filename().unwrap_or("the program".into()).display()
    )))
}
