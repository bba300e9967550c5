use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;

use gst::ClockTime;
use gst_base::prelude::*;
use gst_base::subclass::base_src::CreateSuccess;
use gst_base::subclass::prelude::*;
use gst_video::VideoFormat;
use parking_lot::Mutex;

use super::Error;
use super::screen::Screen;
use super::settings::Settings;
use super::ticker::Ticker;

const USUAL_FRAME_RATE: i32 = 30;
const HIGHEST_FRAME_RATE: i32 = 1000;

/// What the caps say. It has a lock of its own, so that a query never waits for the server.
#[derive(Default)]
struct Format {
    size: Option<(i32, i32)>,
    frame_rate: Option<gst::Fraction>,
}

#[derive(Default)]
struct Stats {
    frames: u64,
    fetched_pixels: u64,
}

#[derive(Default)]
pub struct XDamageSrc {
    settings: Mutex<Settings>,
    screen: Mutex<Option<Screen>>,
    /// `None` once the element is stopping.
    socket: Mutex<Option<UnixStream>>,
    format: Mutex<Format>,
    ticker: Ticker,
    stats: Mutex<Stats>,
}

#[glib::object_subclass]
impl ObjectSubclass for XDamageSrc {
    const NAME: &str = "GstXDamageSrc";
    type Type = super::XDamageSrc;
    type ParentType = gst_base::PushSrc;
}

impl ObjectImpl for XDamageSrc {
    fn properties() -> &'static [glib::ParamSpec] {
        static PROPERTIES: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(|| {
            let stats = glib::ParamSpecBoxed::builder::<gst::Structure>("stats")
                .blurb("Counts since the start: frames, fetched-pixels")
                .read_only();
            [Settings::specs(), vec![stats.build()]].concat()
        });
        &PROPERTIES
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        self.settings.lock().set(pspec.name(), value);
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        if pspec.name() != "stats" {
            return self.settings.lock().get(pspec.name());
        }
        let stats = self.stats.lock();
        gst::Structure::builder("application/x-xdamagesrc-stats")
            .field("frames", stats.frames)
            .field("fetched-pixels", stats.fetched_pixels)
            .build()
            .to_value()
    }

    fn constructed(&self) {
        self.parent_constructed();
        self.obj().set_live(true);
        self.obj().set_format(gst::Format::Time);
    }
}

impl GstObjectImpl for XDamageSrc {}

impl ElementImpl for XDamageSrc {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "X11 screen source",
                "Source/Video",
                "Captures an X11 screen, reading only what was drawn on, and attaches a \
                 GstMbInfoMeta that spares x264mbenc from comparing frames",
                "The gst-plugins-hw developers",
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 1]> = LazyLock::new(|| {
            let (direction, presence) = (gst::PadDirection::Src, gst::PadPresence::Always);
            let template = gst::PadTemplate::new("src", direction, presence, &caps(None));
            [template.expect("the template is valid")]
        });
        &*TEMPLATES
    }

    fn send_event(&self, event: gst::Event) -> bool {
        // The base class would flush before it fails to seek, and then go on without a segment.
        event.type_() != gst::EventType::Seek && self.parent_send_event(event)
    }

    fn change_state(
        &self,
        transition: gst::StateChange,
    ) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        // A server that hangs, or that another client has grabbed, must not keep us from stopping.
        if transition == gst::StateChange::PausedToReady
            && let Some(socket) = self.socket.lock().take()
        {
            let _ = socket.shutdown(Shutdown::Both);
        }
        self.parent_change_state(transition)
    }
}

impl BaseSrcImpl for XDamageSrc {
    fn start(&self) -> Result<(), gst::ErrorMessage> {
        *self.stats.lock() = Stats::default();
        self.ticker.restart();
        self.open()
            .map_err(|error| self.message(gst::ResourceError::OpenRead, &error))
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        *self.screen.lock() = None;
        *self.format.lock() = Format::default();
        Ok(())
    }

    fn caps(&self, filter: Option<&gst::Caps>) -> Option<gst::Caps> {
        let caps = caps(self.format.lock().size);
        Some(match filter {
            Some(filter) => filter.intersect_with_mode(&caps, gst::CapsIntersectMode::First),
            None => caps,
        })
    }

    fn fixate(&self, mut caps: gst::Caps) -> gst::Caps {
        for structure in caps.make_mut().iter_mut() {
            structure.fixate_field_nearest_fraction("framerate", (USUAL_FRAME_RATE, 1));
        }
        self.parent_fixate(caps)
    }

    fn set_caps(&self, caps: &gst::Caps) -> Result<(), gst::LoggableError> {
        self.format.lock().frame_rate = Some(gst_video::VideoInfo::from_caps(caps)?.fps());
        Ok(())
    }

    /// Frames are in memory of our own, so a pool from downstream would only be filled in vain.
    fn decide_allocation(
        &self,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        while query.allocation_pools().next().is_some() {
            query.remove_nth_allocation_pool(0);
        }
        Ok(())
    }

    fn query(&self, query: &mut gst::QueryRef) -> bool {
        if let gst::QueryViewMut::Latency(latency) = query.view_mut() {
            // A frame has the time of its capture, and the screen can wait for any length of time.
            latency.set(true, ClockTime::ZERO, ClockTime::NONE);
            return true;
        }
        BaseSrcImplExt::parent_query(self, query)
    }

    fn unlock(&self) -> Result<(), gst::ErrorMessage> {
        self.ticker.set_flushing(true);
        Ok(())
    }

    fn unlock_stop(&self) -> Result<(), gst::ErrorMessage> {
        self.ticker.set_flushing(false);
        Ok(())
    }
}

impl PushSrcImpl for XDamageSrc {
    fn create(
        &self,
        _buffer: Option<&mut gst::BufferRef>,
    ) -> Result<CreateSuccess, gst::FlowError> {
        let rate = self.format.lock().frame_rate;
        let rate = rate.ok_or(gst::FlowError::NotNegotiated)?;
        let (pts, duration) = self.ticker.wait(self.obj().upcast_ref(), rate)?;
        let settings = self.settings.lock().clone();
        let captured = self
            .screen
            .lock()
            .as_mut()
            .map(|screen| screen.frame(&settings));
        let captured = captured.ok_or(gst::FlowError::Flushing)?;
        let mut captured = captured.map_err(|error| self.fail(&error))?;

        let size = captured.size;
        let has_new_size = self.format.lock().size.replace(size) != Some(size);
        if has_new_size && !self.obj().negotiate() {
            return Err(
                match self
                    .obj()
                    .src_pad()
                    .pad_flags()
                    .contains(gst::PadFlags::FLUSHING)
                {
                    true => gst::FlowError::Flushing,
                    false => gst::FlowError::NotNegotiated,
                },
            );
        }

        let buffer = captured.buffer.make_mut();
        buffer.set_pts(pts);
        buffer.set_duration(duration);
        let mut stats = self.stats.lock();
        stats.frames += 1;
        stats.fetched_pixels += captured.fetched_pixels as u64;
        Ok(CreateSuccess::NewBuffer(captured.buffer))
    }
}

impl XDamageSrc {
    fn open(&self) -> Result<(), Error> {
        let settings = self.settings.lock().clone();
        let screen = Screen::open(settings.display_name.as_deref())?;
        let region = settings.region(screen.display.size)?;
        self.format.lock().size = Some((region.width, region.height));
        *self.socket.lock() = Some(screen.display.socket()?);
        *self.screen.lock() = Some(screen);
        Ok(())
    }

    fn message(&self, kind: gst::ResourceError, error: &Error) -> gst::ErrorMessage {
        let name = self.settings.lock().display_name.clone();
        let name = name.or_else(|| std::env::var("DISPLAY").ok());
        let name = name.unwrap_or_default();
        gst::error_msg!(kind, ("Cannot capture the X display \"{name}\": {error}"))
    }

    fn fail(&self, error: &Error) -> gst::FlowError {
        if self.socket.lock().is_none() {
            return gst::FlowError::Flushing;
        }
        self.post_error_message(self.message(gst::ResourceError::Read, error));
        gst::FlowError::Error
    }
}

fn caps(size: Option<(i32, i32)>) -> gst::Caps {
    let mut caps = gst_mbinfo_pixels::caps([VideoFormat::Bgrx]);
    let fields = caps.make_mut();
    fields.set(
        "framerate",
        gst::FractionRange::new((1, 3600), (HIGHEST_FRAME_RATE, 1)),
    );
    fields.set("pixel-aspect-ratio", gst::Fraction::new(1, 1));
    if let Some((width, height)) = size {
        fields.set("width", width);
        fields.set("height", height);
    }
    caps
}
