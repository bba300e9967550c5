//! HDR10+, whose messages hold until the next one in display order.

use std::collections::VecDeque;

use hdr10plus::metadata::Hdr10PlusMetadata;

use super::Damage;

/// More frames than any codec reorders.
const REMEMBERED: usize = 32;

/// A scene's levels in nits.
#[derive(Clone, Copy)]
pub struct Scene {
    pub peak: f32,
    pub average: f32,
    start: Option<gst::ClockTime>,
}

/// The latest messages, in decoding order.
#[derive(Default)]
pub struct Scenes(VecDeque<Scene>);

impl Scenes {
    /// Reads the T.35 message of the frame that is shown at `pts`.
    pub fn read(&mut self, message: &[u8], pts: Option<gst::ClockTime>) -> Result<(), Damage> {
        let damage = |reason| Damage {
            kind: "HDR10+",
            reason,
        };
        let data = Hdr10PlusMetadata::parse(message).map_err(|error| damage(error.to_string()))?;
        // Some encoders leave MaxSCL at zero and fill in only the distribution.
        let top_percentile = data.distribution_maxrgb.last().map(|top| top.percentile);
        let max_scl = data.maxscl.into_iter().max().filter(|&max| max > 0);
        let peak = max_scl.or(top_percentile).unwrap_or(0);
        let [peak, average] = [peak, data.average_maxrgb].map(|tenths| tenths as f32 / 10.0);
        if peak.max(average) > 10_000.0 {
            return Err(damage("a level above 10,000 nits".into()));
        }
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(Scene {
            peak,
            average,
            start: pts,
        });
        Ok(())
    }

    /// The scene of the frame that is shown at `pts`.
    pub fn at(&self, pts: Option<gst::ClockTime>) -> Option<&Scene> {
        let begun = self.0.iter().filter(|scene| scene.start <= pts);
        let in_display_order = pts.and(begun.max_by_key(|scene| scene.start));
        in_display_order.or(self.0.back())
    }
}
