//! Counts each track on its way in. Demuxers and decoders skip damage without a word, so only
//! these counts show that something is missing.

use std::ops::Range;

use gst_hw_container::Time;

use crate::elements::{duration, running_time_in};

/// Times are on the track's own timeline, before any edit or cut.
#[derive(Default)]
pub struct Tally {
    /// What the demuxer gave.
    pub segment: Option<gst::FormattedSegment<gst::ClockTime>>,
    pub packets: u64,
    /// When the packets that have a time are to be shown. Kept for video only.
    pub pictures: Vec<Time>,
    /// From the first packet's time to the end of the latest.
    pub span: Option<Range<Time>>,
    pub longest_packet: Time,
    /// The end of the latest packet by the file's own clock, which need not start at zero.
    pub latest_timestamp: Time,
    /// When the decoder says that its frames are shown.
    pub decoded: Vec<Range<Time>>,
    /// How many of those were wanted. Each may be a single field.
    pub wanted: u64,
    /// The frames that have gone to the encoder, and when the last of them ends.
    pub frames: u64,
    pub position: Time,
}

impl Tally {
    /// Returns the packet's time.
    pub fn count(&mut self, packet: &gst::BufferRef, is_video: bool) -> Option<Time> {
        self.packets += 1;
        let timestamp = packet.pts().or(packet.dts())?;
        let start = running_time_in(self.segment.as_ref()?, Some(timestamp))?;
        let length = duration(packet);
        let span = self.span.get_or_insert(start..start);
        span.end = span.end.max(start.saturating_add(length));
        self.longest_packet = self.longest_packet.max(length);
        let end = (timestamp.nseconds() as Time).saturating_add(length);
        self.latest_timestamp = self.latest_timestamp.max(end);
        if is_video {
            self.pictures.push(start);
        }
        Some(start)
    }
}
