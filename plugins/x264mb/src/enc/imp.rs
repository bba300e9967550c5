use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use gst::ClockTime;
use gst_video::prelude::*;
use gst_video::subclass::prelude::*;
use gst_video::video_codec_state::Readable;
use gst_video::{VideoCodecFrame, VideoCodecFrameFlags, VideoCodecState};
use parking_lot::Mutex;

use super::Error;
use super::config::SPS_IDS;
use super::format::{self, Format};
use super::idle;
use super::output::{self, Flow};
use super::repeater::{self, Repeater};
use super::session::Session;
use super::settings::{PROPERTIES, Settings};
use super::stats::Stats;
use super::timeline::Slot;
use crate::CAT;
use crate::h264::Headers;

/// Leaves room before the first frame for the decoding times of B-frames, as `x264enc` does.
const MIN_PTS: ClockTime = ClockTime::from_seconds(1000 * 60 * 60);

struct State {
    format: Arc<Format>,
    headers: Headers,
    /// `None` from a flush or a drain until the next frame.
    session: Option<Session>,
    delay: u32,
    has_idle_interval: bool,
}

#[derive(Default)]
pub struct X264MbEnc {
    settings: Mutex<Settings>,
    rates_changed: AtomicBool,
    state: Mutex<Option<State>>,
    stats: Arc<Stats>,
    repeater: Repeater,
    /// Where the last buffer ended, for a next one that has no timestamp.
    position: Mutex<Option<ClockTime>>,
    has_warned: AtomicBool,
}

#[glib::object_subclass]
impl ObjectSubclass for X264MbEnc {
    const NAME: &str = "GstX264MbEnc";
    type Type = super::X264MbEnc;
    type ParentType = gst_video::VideoEncoder;
}

impl ObjectImpl for X264MbEnc {
    fn properties() -> &'static [glib::ParamSpec] {
        static SPECS: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(|| {
            PROPERTIES
                .iter()
                .map(|property| property.spec.clone())
                .collect()
        });
        &SPECS
    }

    fn set_property(&self, _id: usize, value: &glib::Value, pspec: &glib::ParamSpec) {
        let changes_rates = pspec.flags().contains(gst::PARAM_FLAG_MUTABLE_PLAYING);
        if !changes_rates && self.obj().current_state() > gst::State::Ready {
            gst::warning!(
                CAT,
                imp = self,
                "{} cannot change while streaming",
                pspec.name()
            );
            return;
        }
        self.settings.lock().set(pspec, value);
        self.rates_changed.fetch_or(changes_rates, Ordering::AcqRel);
    }

    fn property(&self, _id: usize, pspec: &glib::ParamSpec) -> glib::Value {
        match pspec.name() {
            "stats" => self.stats.to_structure().to_value(),
            name => self.settings.lock().value(name),
        }
    }

    fn constructed(&self) {
        self.parent_constructed();
        // The base class reads a buffer's timestamp before it calls anything of ours.
        let this = self.downgrade();
        self.obj()
            .sink_pad()
            .add_probe(gst::PadProbeType::BUFFER, move |_, info| {
                if let (Some(this), Some(buffer)) = (this.upgrade(), info.buffer_mut()) {
                    this.stamp(buffer);
                }
                gst::PadProbeReturn::Ok
            });
    }
}

impl GstObjectImpl for X264MbEnc {}

impl ElementImpl for X264MbEnc {
    fn metadata() -> Option<&'static gst::subclass::ElementMetadata> {
        static METADATA: LazyLock<gst::subclass::ElementMetadata> = LazyLock::new(|| {
            gst::subclass::ElementMetadata::new(
                "x264 H.264 encoder for screens",
                "Codec/Encoder/Video",
                "Takes the place of x264enc, and spends time only on what changed",
                "The gst-plugins-hw developers",
            )
        });
        Some(&METADATA)
    }

    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<[gst::PadTemplate; 2]> = LazyLock::new(|| {
            [
                ("sink", gst::PadDirection::Sink, format::sink_template()),
                ("src", gst::PadDirection::Src, format::src_template()),
            ]
            .map(|(name, direction, caps)| {
                gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps)
                    .expect("the template is valid")
            })
        });
        &*TEMPLATES
    }

    fn change_state(
        &self,
        transition: gst::StateChange,
    ) -> Result<gst::StateChangeSuccess, gst::StateChangeError> {
        self.repeater
            .set_playing(transition.next() == gst::State::Playing);
        self.parent_change_state(transition)
    }

    fn post_message(&self, message: gst::Message) -> bool {
        // The base class reports each frame that is left out as dropped for lateness. None is.
        message.type_() == gst::MessageType::Qos || self.parent_post_message(message)
    }
}

impl VideoEncoderImpl for X264MbEnc {
    fn start(&self) -> Result<(), gst::ErrorMessage> {
        self.obj().set_min_pts(MIN_PTS);
        self.stats.reset();
        self.has_warned.store(false, Ordering::Relaxed);
        Ok(())
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        self.repeater.stop();
        *self.state.lock() = None;
        Ok(())
    }

    fn flush(&self) -> bool {
        self.repeater.forget();
        self.take_session();
        true
    }

    fn finish(&self) -> Flow {
        self.repeater.forget();
        self.drain()
    }

    fn caps(&self, filter: Option<&gst::Caps>) -> gst::Caps {
        let proxy = |caps: &gst::Caps| self.obj().proxy_getcaps(Some(caps), None);
        let caps = format::sink_caps(&self.allowed_caps(), proxy);
        match filter {
            Some(filter) => filter.intersect_with_mode(&caps, gst::CapsIntersectMode::First),
            None => caps,
        }
    }

    fn set_format(
        &self,
        input: &VideoCodecState<'static, Readable>,
    ) -> Result<(), gst::LoggableError> {
        let is_same = |state: &State| state.format.input == *input.info();
        if self.state.lock().as_ref().is_some_and(is_same) {
            return Ok(());
        }
        // A failure downstream comes up again with the next frame, which can report it.
        let _ = self.drain();
        let previous = self.state.lock().take();

        let (caps, format) = self
            .configure(input.info(), previous.as_ref())
            .map_err(|error| {
                output::report(&self.obj(), &error);
                gst::loggable_error!(CAT, "{error}")
            })?;
        let obj = self.obj();
        let mut output = obj
            .set_output_state(caps, Some(input))
            .map_err(|_| gst::loggable_error!(CAT, "Cannot set the output state"))?;
        output.set_info(format.coded.clone());
        Ok(())
    }

    fn propose_allocation(
        &self,
        query: &mut gst::query::Allocation,
    ) -> Result<(), gst::LoggableError> {
        self.parent_propose_allocation(query)?;
        // The base class keeps each buffer until its frame goes out or is left out.
        let held = self.state.lock().as_ref().map_or(0, |state| state.delay) + 2;
        if let Some((pool, size, _, _)) = query.allocation_pools().next() {
            query.set_nth_allocation_pool(0, pool.as_ref(), size, held, 0);
        }
        Ok(())
    }

    fn handle_frame(&self, frame: VideoCodecFrame) -> Flow {
        let buffer = frame.input_buffer_owned().ok_or(gst::FlowError::Error)?;
        let mut guard = self.state.lock();
        let state = guard.as_mut().ok_or(gst::FlowError::NotNegotiated)?;
        let frame_interval = state.format.frame_interval();
        let slot = Slot {
            number: frame.system_frame_number(),
            pts: frame.pts().unwrap_or_default(),
            duration: frame.duration().unwrap_or(frame_interval),
        };
        let may_leave_out = state.has_idle_interval && !idle::leads_to_rtp(self.obj().src_pad());
        let force_keyframe = frame.flags().contains(VideoCodecFrameFlags::FORCE_KEYFRAME);
        // A frame holds the stream lock, which must be free while we push.
        drop(frame);

        let outcomes = self
            .session(state)
            .and_then(|session| session.push(slot, &buffer, force_keyframe, may_leave_out));
        let can_repeat = state.session.as_ref().is_some_and(Session::can_repeat);
        drop((guard, buffer));
        output::send(&self.obj(), outcomes)?;

        let obj = self.obj();
        if can_repeat && let Some(now) = obj.current_running_time() {
            self.repeater
                .expect_frame(obj.sink_pad(), now, frame_interval);
        }
        Ok(gst::FlowSuccess::Ok)
    }

    fn sink_event(&self, event: gst::Event) -> bool {
        match event.view() {
            gst::EventView::Segment(_) => {
                self.repeater.forget();
                *self.position.lock() = None;
            }
            // The picture stays through a gap, so the gap counts as a frame.
            gst::EventView::Gap(gap) if self.can_repeat() => {
                let (pts, duration) = gap.get();
                return self
                    .obj()
                    .sink_pad()
                    .chain(repeater::repeat_buffer(pts, duration))
                    .is_ok();
            }
            _ => {}
        }
        self.forward(event, Self::parent_sink_event)
    }

    fn src_event(&self, event: gst::Event) -> bool {
        self.forward(event, Self::parent_src_event)
    }
}

impl X264MbEnc {
    fn allowed_caps(&self) -> gst::Caps {
        self.obj()
            .src_pad()
            .allowed_caps()
            .unwrap_or_else(format::src_template)
    }

    /// Opens x264 for a new input format, and returns the caps and format of its output.
    fn configure(
        &self,
        info: &gst_video::VideoInfo,
        previous: Option<&State>,
    ) -> Result<(gst::Caps, Arc<Format>), Error> {
        self.rates_changed.store(false, Ordering::Release);
        let settings = self.settings.lock().clone();
        let generation = previous.map_or(0, |state| (state.format.generation + 1) % SPS_IDS);
        // A sink that takes anything, such as a file, could not store avc's `codec_data`.
        let byte_stream =
            settings.get("byte-stream") || self.obj().src_pad().peer_query_caps(None).is_any();
        let format = Format::choose(info, &self.allowed_caps(), byte_stream, generation)?;
        let format = Arc::new(format);
        let mut session = Session::new(&settings, format.clone(), self.stats.clone())?;
        let headers = session.headers()?;
        let caps = format.src_caps(&headers, previous.map(|state| &state.headers))?;

        if let Some(obstacle) = session.obstacle()
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            gst::element_imp_warning!(
                self,
                gst::LibraryError::Settings,
                ("Unchanged frames cost as much as others, and none is left out, as \
                     {obstacle}. Set mb-info=off if that is meant")
            );
        }
        let delay = session.delay();
        let latency = format.frame_interval() * u64::from(delay);
        *self.state.lock() = Some(State {
            format: format.clone(),
            headers,
            session: Some(session),
            delay,
            has_idle_interval: settings.get::<u32>("max-idle-interval") > 0,
        });
        self.obj().set_latency(latency, latency);

        let mut tags = gst::TagList::new();
        tags.make_mut()
            .add::<gst::tags::Encoder>(&"x264", gst::TagMergeMode::Replace);
        self.obj()
            .merge_tags(Some(&tags), gst::TagMergeMode::Replace);
        Ok((caps, format))
    }

    /// The running session, opened if need be, at the bitrate that is now set.
    fn session<'a>(&self, state: &'a mut State) -> Result<&'a mut Session, Error> {
        let rates_changed = self.rates_changed.swap(false, Ordering::AcqRel);
        let settings = || self.settings.lock().clone();
        let session = match &mut state.session {
            Some(session) => session,
            none => none.insert(Session::new(
                &settings(),
                state.format.clone(),
                self.stats.clone(),
            )?),
        };
        if rates_changed {
            session.change_rates(&settings())?;
        }
        Ok(session)
    }

    fn take_session(&self) -> Option<Session> {
        self.state.lock().as_mut()?.session.take()
    }

    fn can_repeat(&self) -> bool {
        let state = self.state.lock();
        let session = state.as_ref().and_then(|state| state.session.as_ref());
        session.is_some_and(Session::can_repeat)
    }

    fn drain(&self) -> Flow {
        self.take_session()
            .map_or(Ok(gst::FlowSuccess::Ok), |session| {
                output::send(&self.obj(), session.drain())
            })
    }

    /// Gives a buffer a timestamp if it has none, or if a repeat has taken its own.
    fn stamp(&self, buffer: &mut gst::Buffer) {
        let obj = self.obj();
        let Some(interval) = self
            .state
            .lock()
            .as_ref()
            .map(|state| state.format.frame_interval())
        else {
            return;
        };
        let start = || obj.input_segment().downcast_ref::<ClockTime>()?.start();
        let position = *self.position.lock();
        let pts = buffer.pts().or(position).or_else(start).unwrap_or_default();
        let pts = self.repeater.admit(pts, obj.current_running_time());

        *self.position.lock() = pts.checked_add(buffer.duration().unwrap_or(interval));
        if buffer.pts() != Some(pts) {
            buffer.make_mut().set_pts(pts);
        }
    }

    /// Passes an event on, and sends a frame at once if it asks for a keyframe now.
    fn forward(&self, event: gst::Event, parent: fn(&Self, gst::Event) -> bool) -> bool {
        use gst_video::ForceKeyUnitEvent::{self, Downstream, Upstream};
        let is_urgent = ForceKeyUnitEvent::parse(&event).is_ok_and(|request| match request {
            Upstream(request) => request.running_time.is_none(),
            Downstream(request) => request.running_time.is_none(),
        });
        let handled = parent(self, event);
        if is_urgent {
            self.repeater.hurry();
        }
        handled
    }
}
