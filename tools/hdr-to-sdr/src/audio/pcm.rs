//! Which speaker each channel of uncompressed sound is for.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use gst::prelude::*;
use gst_audio::AudioChannelPosition::{
    self as Speaker, FrontCenter as C, FrontLeft as L, FrontRight as R, Lfe1 as Lfe,
    RearCenter as Cs, RearLeft as Ls, RearRight as Rs, SideLeft as Sl, SideRight as Sr,
};
use gst_audio::{AudioFormat, AudioInfo};
use parking_lot::Mutex;

use crate::elements::{self, on_buffer, on_caps, on_event};
use crate::runner::check;

pub const BLU_RAY: &str = "audio/x-private-ts-lpcm";

/// Gives interleaved sound whose caps name no speakers those in `stated`, or else the usual ones.
pub fn place_speakers(pad: &gst::Pad, stated: Vec<Speaker>) {
    elements::hide_downstream(pad);
    let reordering = Arc::new(Mutex::new(None));
    let chosen = reordering.clone();
    on_caps(pad, move |pad, caps| {
        let info = AudioInfo::from_caps(&gst::Caps::from(caps.to_owned()));
        let Some(info) = info.ok().filter(|info| info.channels() > 2) else {
            *chosen.lock() = None;
            return;
        };
        let count = info.channels();
        let mut from = match info.positions().filter(|_| !info.is_unpositioned()) {
            Some(known) => known.to_vec(),
            None if stated.len() == count as usize => stated.clone(),
            None => usual_speakers(count),
        };
        // A single pair of surrounds is AAC's rear pair. `audioconvert` would spread it forwards.
        if !from.contains(&Ls) {
            for speaker in &mut from {
                *speaker = match *speaker {
                    Sl => Ls,
                    Sr => Rs,
                    other => other,
                };
            }
        }
        match in_order(&from).filter(|_| from.len() == count as usize) {
            Some((to, mask)) => {
                caps.set("channel-mask", gst::Bitmask::new(mask));
                *chosen.lock() = (from != to).then_some((info.format(), from, to));
            }
            None => check(
                pad,
                Err(anyhow!(
                    "its sound has {count} channels, and names no speakers for them"
                )),
            ),
        }
    });
    on_buffer(pad, move |_, buffer| {
        if let Some((format, from, to)) = &*reordering.lock() {
            let (buffer, count) = (buffer.make_mut(), from.len() as u32);
            let _ = gst_audio::buffer_reorder_channels(buffer, *format, count, from, to);
        }
        true
    });
}

/// The speakers in GStreamer's order, and their mask.
fn in_order(speakers: &[Speaker]) -> Option<(Vec<Speaker>, u64)> {
    let mut ordered = speakers.to_vec();
    Speaker::positions_to_valid_order(&mut ordered).ok()?;
    let mask = Speaker::positions_to_mask(&ordered, true).ok()?;
    Some((ordered, mask))
}

/// In WAV's order. Below 5.1 no channel is taken for the subwoofer's, which would lose it.
fn usual_speakers(count: u32) -> Vec<Speaker> {
    match count {
        3 => vec![L, R, C],
        4 => vec![L, R, Ls, Rs],
        5 => vec![L, R, C, Ls, Rs],
        6 => vec![L, R, C, Lfe, Ls, Rs],
        7 => vec![L, R, C, Lfe, Cs, Sl, Sr],
        _ => vec![L, R, C, Lfe, Ls, Rs, Sl, Sr],
    }
}

/// Turns the packets on `pad` into raw sound. `dvdlpcmdec` reads them as a DVD's, which makes
/// noise of 24 bits and of an odd number of channels.
pub fn unpack_blu_ray(pad: &gst::Pad) {
    // Only a packet has the format, and the segment must follow that.
    on_event(pad, |pad, event| match event.view() {
        gst::EventView::Caps(caps) => elements::media_type(caps.caps()) != BLU_RAY,
        gst::EventView::Segment(_) | gst::EventView::Tag(_) => pad.has_current_caps(),
        _ => true,
    });
    on_buffer(pad, |pad, packet| {
        let unpacked = unpack(pad, packet);
        check(pad, unpacked.map(|samples| *packet = samples));
        true
    });
}

fn unpack(pad: &gst::Pad, packet: &gst::Buffer) -> Result<gst::Buffer> {
    const UNKNOWN: &str = "its Blu-ray PCM has an unknown format";

    let data = packet.map_readable()?;
    let &[_, _, layout, depth] = data.first_chunk().context(UNKNOWN)?;
    let rate = match layout & 15 {
        1 => 48_000,
        4 => 96_000,
        5 => 192_000,
        _ => anyhow::bail!(UNKNOWN),
    };
    let (format, width) = match depth >> 6 {
        1 => (AudioFormat::S16be, 2),
        _ => (AudioFormat::S24be, 3),
    };
    let speakers: &[Speaker] = match layout >> 4 {
        1 => &[Speaker::Mono],
        3 => &[L, R],
        4 => &[L, R, C],
        5 => &[L, R, Cs],
        6 => &[L, R, C, Cs],
        7 => &[L, R, Ls, Rs],
        8 => &[L, R, C, Ls, Rs],
        9 => &[L, R, C, Ls, Rs, Lfe],
        10 => &[L, R, C, Sl, Ls, Rs, Sr],
        11 => &[L, R, C, Sl, Ls, Rs, Sr, Lfe],
        _ => anyhow::bail!(UNKNOWN),
    };
    let (count, (ordered, _)) = (speakers.len(), in_order(speakers).context(UNKNOWN)?);
    let info = AudioInfo::builder(format, rate, count as u32).positions(&ordered);
    let caps = info.build()?.to_caps()?;
    if pad.current_caps().as_ref() != Some(&caps) {
        let segment = pad
            .peer()
            .and_then(|peer| peer.sticky_event::<gst::event::Segment>(0));
        pad.send_event(gst::event::Caps::new(&caps));
        pad.send_event(segment.context(UNKNOWN)?);
    }

    let (mut samples, mut rest) = (Vec::new(), &data[..]);
    while let Some((&[high, low, _, _], after)) = rest.split_first_chunk() {
        let block;
        (block, rest) = after.split_at(after.len().min(u16::from_be_bytes([high, low]).into()));
        // An empty channel makes the number even.
        let frames = block.chunks_exact(count.next_multiple_of(2) * width);
        samples.extend(frames.flat_map(|frame| &frame[..count * width]));
    }
    gst_audio::reorder_channels(&mut samples, format, count as u32, speakers, &ordered)?;
    let mut buffer = gst::Buffer::from_mut_slice(samples);
    buffer.make_mut().set_pts(packet.pts());
    Ok(buffer)
}
