//! Keeps from the decoder the groups of pictures that end before the first wanted frame.

use std::sync::Arc;

use gst::prelude::*;
use gst_hw_container::Time;
use parking_lot::Mutex;

use crate::elements::{on_buffer, on_event, running_time};

/// With more than this between keyframes, decoding is better than waiting.
const MOST_BYTES: usize = 256 << 20;

/// The packets since the last keyframe but one. A frame may need both groups, as not every
/// keyframe is a clean start.
#[derive(Default)]
struct Held {
    packets: Vec<gst::Buffer>,
    /// The index and the time of the last keyframe.
    last_key: Option<(usize, Time)>,
    bytes: usize,
}

/// `pad` is the parser's.
pub fn skip_to(start: Time, pad: &gst::Pad) {
    let held = Arc::new(Mutex::new(Some(Held::default())));
    let waiting = held.clone();
    on_event(pad, move |pad, event| {
        use gst::EventType::{Caps, Eos, FlushStop, Segment};
        if let (FlushStop, Some(held)) = (event.type_(), &mut *waiting.lock()) {
            *held = Held::default();
        }
        let has_packets = (waiting.lock().as_ref()).is_some_and(|held| !held.packets.is_empty());
        if has_packets && matches!(event.type_(), Caps | Segment | Eos) {
            release(&waiting, pad);
        }
        true
    });
    on_buffer(pad, move |pad, packet| {
        let is_held = (held.lock().as_mut()).is_some_and(|held| held.take(pad, packet, start));
        if !is_held {
            release(&held, pad);
        }
        !is_held
    });
}

impl Held {
    fn take(&mut self, pad: &gst::Pad, packet: &gst::Buffer, start: Time) -> bool {
        let time = running_time(pad, packet.pts().or(packet.dts()));
        if time.is_some_and(|time| time >= start) || self.bytes > MOST_BYTES {
            return false;
        }
        if let Some(time) = time.filter(|_| starts_a_group(pad, packet)) {
            let (index, before) = self.last_key.unwrap_or((0, Time::MIN));
            // Times that do not rise say nothing about where a frame belongs.
            if time <= before {
                return false;
            }
            self.packets.drain(..index);
            self.last_key = Some((self.packets.len(), time));
            self.bytes = 0;
        }
        self.bytes += packet.size();
        self.packets.push(packet.clone());
        true
    }
}

/// A byte stream's decoder also needs the parameter sets, which come with only some keyframes.
fn starts_a_group(pad: &gst::Pad, packet: &gst::Buffer) -> bool {
    let caps = pad.current_caps().unwrap_or_else(gst::Caps::new_empty);
    let is_byte_stream = caps
        .iter()
        .any(|s| s.get("stream-format") == Ok("byte-stream"));
    let flags = packet.flags();
    !flags.contains(gst::BufferFlags::DELTA_UNIT)
        && (!is_byte_stream || flags.contains(gst::BufferFlags::HEADER))
}

fn release(held: &Mutex<Option<Held>>, pad: &gst::Pad) {
    let held = held.lock().take();
    if let (Some(held), Some(decoder)) = (held, pad.peer()) {
        // The next packet meets the same failure.
        let _ = (held.packets.into_iter()).try_for_each(|packet| decoder.chain(packet).map(drop));
    }
}
