//! Takes frames from a display, and starts afresh whenever their size changes.

use super::capture::{Capture, Captured};
use super::display::Display;
use super::settings::Settings;
use super::{CAT, Error};

pub struct Screen {
    pub display: Display,
    /// `None` until the first frame.
    capture: Option<Capture>,
}

impl Screen {
    pub fn open(name: Option<&str>) -> Result<Self, Error> {
        Ok(Self {
            display: Display::open(name)?,
            capture: None,
        })
    }

    pub fn frame(&mut self, settings: &Settings) -> Result<Captured, Error> {
        // The reply comes behind any event that is on its way.
        let position = match settings.show_pointer {
            true => self.display.pointer_position()?,
            false => None,
        };
        let mut was_configured = self.display.read_events()?;
        loop {
            let result = self.capture(settings, position, was_configured);
            // The server refuses to read beyond a screen that has just shrunk.
            was_configured =
                matches!(result, Err(Error::Refused(_))) && self.display.read_events()?;
            if !was_configured {
                return result;
            }
        }
    }

    fn capture(
        &mut self,
        settings: &Settings,
        position: Option<(i32, i32)>,
        start_afresh: bool,
    ) -> Result<Captured, Error> {
        let display = &mut self.display;
        let region = settings.region(display.size)?;
        if let Some(old) = self
            .capture
            .take_if(|old| start_afresh || old.region != region)
        {
            old.release(display)?;
        }
        let capture = match &mut self.capture {
            Some(capture) => capture,
            none => {
                gst::info!(CAT, "Capturing {region:?}");
                none.insert(Capture::new(display, region)?)
            }
        };
        let pointer = position.map(|at| display.pointer_at(at)).transpose()?;
        capture.frame(display, pointer)
    }
}
