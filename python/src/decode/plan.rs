//! The pieces of a video that must be decoded for some of its frames.

use std::collections::BTreeMap;
use std::ops::Range;

use gst::ClockTime;
use gst_hw_bitstream::units::Part;

use crate::error::Result;
use crate::index::{Index, PacketReader};

/// Packets are given times of our own, this far apart. They tell which frame is which, and always go
/// forward, as decoders would change any that do not.
pub const TICK: ClockTime = ClockTime::from_mseconds(40);

/// Packets that are decoded one after another, from a keyframe.
pub struct Piece {
    pub packets: Range<usize>,
    /// For each packet whose frame is wanted, the slots of its batch that it goes into.
    pub slots: BTreeMap<usize, Vec<u32>>,
    last_rank: usize,
    /// Added to a packet's rank, this gives its time in ticks.
    shift: i64,
}

impl Piece {
    pub fn time_of(&self, index: &Index, packet: usize) -> ClockTime {
        TICK * (index.packets[packet].rank as i64 + self.shift) as u64
    }
}

pub struct Plan {
    pub pieces: Vec<Piece>,
    /// For each frame that was asked for.
    pub times: Vec<ClockTime>,
}

/// Each batch's frames are decoded in the file's order, and once however often it has them.
pub fn make(
    index: &Index,
    frames: &[usize],
    batch_size: usize,
    reader: &mut PacketReader,
) -> Result<Plan> {
    let (mut pieces, mut piece_of_frame) = (Vec::<Piece>::new(), vec![0; frames.len()]);
    for (batch, pieces_of_batch) in frames
        .chunks(batch_size)
        .zip(piece_of_frame.chunks_mut(batch_size))
    {
        let mut pictures = BTreeMap::<_, Vec<u32>>::new();
        for (slot, &frame) in (0..).zip(batch) {
            let packet = index.frames[frame].packet;
            pictures
                .entry((index.packets[packet].rank, packet))
                .or_default()
                .push(slot);
        }
        for ((rank, packet), slots) in pictures {
            let goes_on = pieces.last().filter(|piece| piece.last_rank < rank);
            let reached = goes_on.map(|piece| piece.packets.end);
            if let Some(start) = new_start(index, packet, reached, reader)? {
                pieces.push(Piece {
                    packets: start..start,
                    slots: BTreeMap::new(),
                    last_rank: rank,
                    shift: 0,
                });
            }
            for &slot in &slots {
                pieces_of_batch[slot as usize] = pieces.len() - 1;
            }
            let piece = pieces.last_mut().expect("the first picture starts one");
            let next = index.packets.get(packet + 1);
            let fields = 1 + usize::from(next.is_some_and(|next| next.part == Part::SecondField));
            (piece.packets.end, piece.last_rank) = (piece.packets.end.max(packet + fields), rank);
            piece.slots.insert(packet, slots);
        }
    }

    let mut next_tick = 0;
    for piece in &mut pieces {
        let ranks = index.packets[piece.packets.clone()]
            .iter()
            .map(|packet| packet.rank as i64);
        piece.shift = next_tick - ranks.clone().min().unwrap_or(0);
        next_tick = ranks.max().unwrap_or(0) + piece.shift + 1;
    }
    let time =
        |(&frame, piece): (&usize, usize)| pieces[piece].time_of(index, index.frames[frame].packet);
    let times = frames.iter().zip(piece_of_frame).map(time).collect();
    Ok(Plan { pieces, times })
}

/// The keyframe from which to decode `packet`, unless it is as fast to go on from the one `reached`.
fn new_start(
    index: &Index,
    packet: usize,
    reached: Option<usize>,
    reader: &mut PacketReader,
) -> Result<Option<usize>> {
    let rank = index.packets[packet].rank;
    let earlier = &index.keyframes[..index.keyframes.partition_point(|&key| key <= packet)];
    // In an open group, the frames that are shown before a keyframe need the one before that.
    for &key in earlier
        .iter()
        .rev()
        .filter(|&&key| index.packets[key].rank <= rank)
    {
        if reached.is_some_and(|reached| key <= reached) {
            return Ok(None);
        }
        let recovery = reader.recovery_from(key)?;
        if recovery.is_some_and(|frames| index.packets[key].rank + frames as usize <= rank) {
            return Ok(Some(key));
        }
    }
    Ok(reached.is_none().then_some(0))
}
